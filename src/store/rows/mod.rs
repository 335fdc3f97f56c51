//! The two ways to fetch and write rows.

mod citus;
mod direct;
mod sight;
pub mod statements;

pub use sight::{Sight, Written};

use super::Table;
use crate::pg::heap::{self, Access, Found, Heap, Place};
use crate::pg::lock::KeyLock;
use crate::pg::{Row, seat};
use crate::settings;
use idem_rules::Result;
use idem_rules::digest::Id;
use idem_rules::time::Time;

/// A write that reports a lost race has changed nothing: the caller looks again.
pub trait Rows {
    /// The heap that has the rows, if they are read and written directly.
    fn heap(&self) -> Option<&Heap>;

    /// Whether an insert needs no lookup and no lock: it waits for a rival, and loses to any row.
    fn can_insert_unseen(&self) -> bool;

    /// Keeps this node's other transactions from deciding about a row at the same time.
    fn lock(&self, id: Id) -> Result<KeyLock>;

    /// Every version of a row that is, or may become, the current one.
    fn versions(&self, id: Id) -> Result<Vec<Found>>;

    /// Waits until the transaction that is writing `version` ends. Hold no key lock.
    fn wait_for(&self, version: &Found) -> Result<()>;

    fn insert(&self, row: &Row) -> Result<Option<Place>>;

    fn update(&self, old: &Found, row: &Row) -> Result<Option<Place>>;

    fn delete(&self, old: &Found) -> Result<bool>;

    /// Deletes up to `limit` rows that expired before `cutoff`, skipping busy ones where it can.
    /// `resume` says where in `collect_at` to start, and is moved on.
    fn delete_expired(&self, cutoff: Time, limit: u64, resume: &mut Time) -> Result<u64>;

    /// How many rows expired before `cutoff`, and when the first did.
    fn count_expired(&self, cutoff: Time) -> Result<(u64, Option<Time>)>;

    /// Up to `limit` live claims under a scope prefix whose lease has ended, longest ago first.
    fn lapsed_claims(&self, prefix: &[u8], now: Time, limit: usize) -> Result<Vec<Id>>;

    fn claims_in_scope(&self, scope: &[u8]) -> Vec<Id>;

    /// False on a node of a cluster that another node collects for.
    fn is_collected_here(&self) -> bool;
}

impl Table {
    pub(super) fn open(&'static self, access: Access) -> Result<Box<dyn Rows>> {
        let opened = heap::Table::open(&self.layout, access)?;
        // A statement cannot finish a claim that was seated before the setting changed.
        Ok(if opened.is_distributed() || settings::force_statements() && !seat::is_sitting() {
            Box::new(statements::Statements::new(self, opened))
        } else {
            Box::new(direct::Direct { table: self, heap: opened.into_heap()? })
        })
    }
}
