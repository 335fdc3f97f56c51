//! A lookup, and the right to act on what it found.

use super::Rows;
use crate::pg::heap::{Found, Life, Place};
use crate::pg::lock::KeyLock;
use crate::pg::seat::Stamp;
use crate::pg::{KeptRow, Row};
use idem_rules::Result;
use idem_rules::digest::Id;
use idem_rules::version::Standing;

pub struct Sight<'a> {
    pub versions: Vec<Found>,
    rows: &'a dyn Rows,
    id: Id,
    basis: Basis,
}

enum Basis {
    /// Any write may follow.
    Locked { _lock: KeyLock },
    /// There was no row, and one may be added if its seat has not been used since.
    Absent(Stamp),
    /// Nobody has looked. A row may be added, and that will tell.
    Presumed,
    /// There was one committed version that nobody was changing. It may only be read.
    Settled,
    /// There was this transaction's version, which may be updated or deleted.
    Own,
}

/// The way back to a version that this transaction wrote.
pub enum Written {
    At(Place),
    /// A statement wrote it, and asking for it would cost another.
    Sent(KeptRow),
}

impl Written {
    pub fn new(row: &Row, place: Place) -> Self {
        match place {
            Place::Unknown => Self::Sent(KeptRow::new(row)),
            place => Self::At(place),
        }
    }
}

impl<'a> Sight<'a> {
    pub fn locked(rows: &'a dyn Rows, id: Id) -> Result<Self> {
        let basis = Basis::Locked { _lock: rows.lock(id)? };
        Ok(Self { versions: rows.versions(id)?, rows, id, basis })
    }

    /// The version that this transaction wrote, if it is still current. Nobody else can write it,
    /// so its last change needs neither a lookup nor the key lock.
    pub fn own(rows: &'a dyn Rows, id: Id, written: Written) -> Option<Self> {
        let version = match written {
            Written::At(place) => rows.heap()?.own_version(id, place)?,
            Written::Sent(row) if rows.heap().is_none() => {
                Found::elsewhere(row.row(), Standing::Own)
            }
            Written::Sent(_) => return None,
        };
        Some(Self { versions: vec![version], rows, id, basis: Basis::Own })
    }

    /// Saves the lookup where that is a round trip, for a caller that would wait for a rival anyway.
    pub fn presume_absent(rows: &'a dyn Rows, id: Id) -> Option<Self> {
        let basis = Basis::Presumed;
        rows.can_insert_unseen().then_some(Self { versions: Vec::new(), rows, id, basis })
    }

    /// Looks without the key lock, which serves a new key and a replay. `None` for anything else.
    pub fn glance(rows: &'a dyn Rows, id: Id) -> Option<Self> {
        let (stamp, versions) = rows.heap()?.glance(id);
        let basis = match &versions[..] {
            [] => Basis::Absent(stamp?),
            [only] if only.standing == Standing::Settled => Basis::Settled,
            _ => return None,
        };
        Some(Self { versions, rows, id, basis })
    }

    pub fn is_locked(&self) -> bool {
        matches!(self.basis, Basis::Locked { .. })
    }

    /// Adds a row, in the place of the `expired` version if there is one. That is never an update,
    /// which a logical subscriber would skip if it had already collected the old row.
    /// `None` if nothing was written: look again, under the lock.
    pub fn add(&self, expired: Option<usize>, row: &Row, life: Life) -> Result<Option<Place>> {
        match (&self.basis, expired) {
            (Basis::Absent(stamp), _) => {
                Ok(self.rows.heap().and_then(|heap| heap.add(*stamp, self.id, row, life)))
            }
            (Basis::Settled | Basis::Own, _) => Ok(None),
            (Basis::Locked { .. }, Some(i)) if !self.rows.delete(&self.versions[i])? => Ok(None),
            (Basis::Locked { .. } | Basis::Presumed, _) => self.rows.insert(row),
        }
    }

    /// Gives up the lock, and waits until the transaction that is writing a version ends.
    pub fn wait_for(self, version: usize) -> Result<()> {
        drop(self.basis);
        self.rows.wait_for(&self.versions[version])
    }
}
