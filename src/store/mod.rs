//! Whole operations on idem's tables. Each fetches rows, asks the rules, and writes.

pub mod admin;
pub mod claim_row;
pub mod claims;
pub mod collect;
pub mod nonces;
pub mod owner;
pub mod recovery;
pub mod rows;
pub mod stats;
pub mod tokens;
pub mod transaction;
mod waiting;

use crate::pg::Layout;
use crate::pg::heap::Found;
use idem_rules::time::Time;
use idem_rules::version::Version;

/// One of idem's tables.
pub struct Table {
    layout: Layout,
    /// The column that says until when a row counts.
    expires_at: usize,
    /// The indexed column by which the collector finds rows. It is never later than `expires_at`.
    collect_at: usize,
}

const ID: usize = 0;

pub const TABLES: [&Table; 3] = [&claim_row::TABLE, &nonces::TABLE, &tokens::TABLE];

impl Table {
    pub fn name(&self) -> &'static str {
        self.layout.name
    }

    fn version(&self, found: &Found) -> Version {
        let expires_at = found.row.get(self.expires_at).as_time().unwrap_or(Time::NEVER);
        Version { standing: found.standing, expires_at }
    }
}
