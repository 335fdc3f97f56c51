//! Adding a row through its seat, and reading the rows that are seated.

use super::{Found, Heap, Place};
use crate::pg::datum::allocate_copy;
use crate::pg::seat::{self, Name, Seat, Stamp};
use crate::pg::{Row, catalog};
use idem_rules::digest::Id;
use idem_rules::version::Standing;
use pgrx::pg_sys::{self, TransactionId};

/// Whether a new row can be committed as it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Lasting,
    /// Its transaction must update or delete it, and nobody waits for it. So until then it need
    /// not be in the table.
    Passing,
}

impl Heap {
    /// Looks a row up without the key lock. It overlooks a seated row, and may overlook one that
    /// is being updated, but then there is no stamp, or [`Self::add`] refuses it.
    pub fn glance(&self, id: Id) -> (Option<Stamp>, Vec<Found>) {
        (Seat::of(id).stamp(), self.stored_versions(id))
    }

    /// Adds the row that a glance did not find. `None` if that takes the key lock after all.
    pub fn add(&self, stamp: Stamp, id: Id, row: &Row, life: Life) -> Option<Place> {
        // One each, so that a large batch leaves seats for others.
        let stays = life == Life::Passing && !seat::is_sitting();
        let tuple = self.form(row);
        // SAFETY: a tuple has `t_len` bytes, and this one is formed from the row.
        unsafe {
            let writer =
                if stays { TransactionId::INVALID } else { pg_sys::GetCurrentTransactionId() };
            let bytes = std::slice::from_raw_parts((*tuple).t_data.cast(), (*tuple).t_len as usize);
            if !stamp.take(self.name(id), writer, bytes) {
                return None;
            }
            if stays {
                return Some(Place::Seated(stamp.seat));
            }
            let place = self.store(row, tuple);
            stamp.seat.leave();
            Some(place)
        }
    }

    pub(super) fn seated(&self, id: Id) -> Option<Found> {
        let name = self.name(id);
        self.read_seat(Seat::of(id), |seated| *seated == name)
    }

    pub(super) fn all_seated(&self) -> impl Iterator<Item = Found> {
        let name = self.name(Id([0; 16]));
        Seat::all()
            .filter_map(move |seat| self.read_seat(seat, |it| *it == Name { id: it.id, ..name }))
    }

    fn name(&self, id: Id) -> Name {
        Name { database: catalog::database(), table: self.table.shape.oid, id: id.0 }
    }

    /// `is_wanted` must accept only rows of this table.
    fn read_seat(&self, seat: Seat, is_wanted: impl Fn(&Name) -> bool) -> Option<Found> {
        let seated = seat.read(is_wanted)?;
        // SAFETY: the tuple was formed for this table, whose columns both sides have checked. The
        // row points into an aligned copy of it, in the current memory context.
        let row = unsafe {
            let (t_len, t_data) = (seated.tuple.len() as u32, allocate_copy(&seated.tuple).cast());
            self.row(
                &mut pg_sys::HeapTupleData { t_len, t_data, ..Default::default() },
                seated.is_own,
            )
        };
        let (standing, writer) = match seated.is_own {
            true => (Standing::Own, TransactionId::INVALID),
            false => (Standing::Arriving, seated.writer),
        };
        Some(Found { row, standing, place: Place::Seated(seat), writer })
    }
}
