//! Removing what has expired, for the worker and for `idem_gc`.

use super::stats::{self, Counter};
use super::{TABLES, claim_row};
use crate::pg::heap::{self, Access};
use crate::pg::system;
use crate::settings;
use idem_rules::Result;
use idem_rules::time::Time;

/// Rows that expired before this may be removed. The grace absorbs a clock that steps back.
fn cutoff() -> Time {
    system::now() - settings::gc_grace()
}

/// One walk over the three tables, in batches that may each be a transaction.
pub struct Pass {
    cutoff: Time,
    /// For each table, where its next batch starts; `None` once it is clean.
    resume: [Option<Time>; TABLES.len()],
    turn: usize,
    pub removed: u64,
}

impl Pass {
    pub fn new() -> Self {
        Self { cutoff: cutoff(), resume: [Some(Time::DAWN); _], turn: 0, removed: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.resume.iter().all(Option::is_none)
    }

    /// Removes up to `limit` rows. The tables take turns, so that a backlog starves none.
    pub fn batch(&mut self, limit: u64) -> Result<()> {
        let turn = self.turn;
        self.turn = (turn + 1) % TABLES.len();
        if let Some(resume) = &mut self.resume[turn] {
            let removed =
                TABLES[turn].open(Access::Write)?.delete_expired(self.cutoff, limit, resume)?;
            if removed < limit {
                self.resume[turn] = None;
            }
            self.removed += removed;
            stats::add(Counter::Collected, removed);
        }
        Ok(())
    }
}

/// Whether the worker should collect here and now: it waits for no table lock, and a cluster has
/// one collector.
pub fn is_open_to_worker() -> Result<bool> {
    Ok(TABLES.iter().all(|table| heap::Table::try_lock(&table.layout))
        && claim_row::TABLE.open(Access::Write)?.is_collected_here())
}

/// How many rows are due for removal, and when the first of them expired.
pub fn backlog() -> Result<(u64, Option<Time>)> {
    let (cutoff, mut rows, mut oldest) = (cutoff(), 0, None);
    for table in TABLES {
        let (count, first) = table.open(Access::Read)?.count_expired(cutoff)?;
        rows += count;
        oldest = oldest.into_iter().chain(first).min();
    }
    Ok((rows, oldest))
}
