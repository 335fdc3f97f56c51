//! Rows in a local heap.

use super::Rows;
use crate::pg::heap::{Found, Heap, Place};
use crate::pg::lock::{self, KeyLock};
use crate::pg::{Row, system};
use crate::store::claim_row::{LEASE_UNTIL, SCOPE};
use crate::store::{ID, Table};
use idem_rules::Result;
use idem_rules::digest::Id;
use idem_rules::time::{Span, Time};
use idem_rules::version::Standing;
use std::ops::ControlFlow::{self, Break, Continue};

pub struct Direct {
    pub table: &'static Table,
    pub heap: Heap,
}

impl Direct {
    fn scan_expired(
        &self,
        from: Time,
        cutoff: Time,
        mut visit: impl FnMut(&Found, Time) -> ControlFlow<()>,
    ) -> Result<()> {
        self.heap.scan_range(self.table.collect_at, from..cutoff, |found| {
            let version = self.table.version(found);
            if version.standing == Standing::Settled && version.expires_at < cutoff {
                visit(found, version.expires_at)
            } else {
                Continue(())
            }
        })
    }
}

impl Rows for Direct {
    fn heap(&self) -> Option<&Heap> {
        Some(&self.heap)
    }

    fn can_insert_unseen(&self) -> bool {
        false
    }

    fn lock(&self, id: Id) -> Result<KeyLock> {
        Ok(lock::key(id))
    }

    fn versions(&self, id: Id) -> Result<Vec<Found>> {
        Ok(self.heap.versions(id))
    }

    fn wait_for(&self, version: &Found) -> Result<()> {
        self.heap.wait_for(version);
        Ok(())
    }

    fn insert(&self, row: &Row) -> Result<Option<Place>> {
        Ok(Some(self.heap.insert(row)))
    }

    fn update(&self, old: &Found, row: &Row) -> Result<Option<Place>> {
        Ok(self.heap.update(old, row))
    }

    fn delete(&self, old: &Found) -> Result<bool> {
        Ok(self.heap.delete(old, true))
    }

    fn delete_expired(&self, cutoff: Time, limit: u64, resume: &mut Time) -> Result<u64> {
        let mut deleted = 0;
        self.scan_expired(*resume, cutoff, |found, _| {
            *resume = found.row.get(self.table.collect_at).as_time().unwrap_or(*resume);
            deleted += u64::from(self.heap.delete(found, false));
            if deleted < limit { Continue(()) } else { Break(()) }
        })?;
        Ok(deleted)
    }

    fn count_expired(&self, cutoff: Time) -> Result<(u64, Option<Time>)> {
        let (mut count, mut first) = (0, Time::NEVER);
        self.scan_expired(Time::DAWN, cutoff, |_, expires_at| {
            (count, first) = (count + 1, first.min(expires_at));
            Continue(())
        })?;
        Ok((count, (count > 0).then_some(first)))
    }

    fn lapsed_claims(&self, prefix: &[u8], now: Time, limit: usize) -> Result<Vec<Id>> {
        let mut ids = Vec::new();
        self.heap.scan_range(LEASE_UNTIL, Time::DAWN..now + Span(1), |found| {
            let matches = || found.row.get(SCOPE).as_bytes().is_some_and(|s| s.starts_with(prefix));
            let is_free = found.standing == Standing::Settled;
            if is_free && self.table.version(found).is_live(now) && system::scratch(matches) {
                ids.extend(found.row.get(ID).as_uuid().map(Id));
            }
            if ids.len() < limit { Continue(()) } else { Break(()) }
        })?;
        Ok(ids)
    }

    fn claims_in_scope(&self, scope: &[u8]) -> Vec<Id> {
        let mut ids = Vec::new();
        self.heap.scan_all(|row| {
            let Some(id) = row.get(ID).as_uuid().map(Id) else { return };
            let is_in_scope = |row: &Row| row.get(SCOPE).as_bytes() == Some(scope);
            // A long scope is stored out of line, and only a current version shows it.
            let look_up = || self.heap.versions(id).iter().any(|found| is_in_scope(&found.row));
            if is_in_scope(row) || row.get(SCOPE).is_null() && look_up() {
                ids.push(id);
            }
        });
        ids
    }

    fn is_collected_here(&self) -> bool {
        true
    }
}
