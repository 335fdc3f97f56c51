//! Waiting for another request. It polls, because a lock wait can only end in an error.

use super::claim_row::TABLE;
use crate::pg::heap::{self, Access};
use crate::pg::{spi, system};
use idem_rules::time::{Span, Time};
use idem_rules::{Error, Result};

const FIRST_POLL: Span = Span(1_000);
const SLOWEST_POLL: Span = Span(8_000);
const DEADLOCK_CHECK: Span = Span::seconds(1);

/// The request that is waited for.
pub(super) enum Other {
    Gone,
    InTransaction,
    /// It has a lease, and needs new locks to finish.
    BetweenTransactions,
    /// Its lease has ended, perhaps while it was queued for those.
    Lapsed,
}

/// Returns at the deadline, or once the other request is gone.
pub(super) fn wait(deadline: Time, look: impl Fn() -> Result<Other>) -> Result<()> {
    let (mut pause, mut last_check) = (FIRST_POLL, system::now());
    loop {
        system::sleep(pause.min(deadline - system::now()));
        let now = system::now();
        if now >= deadline {
            return Ok(());
        }
        match system::scratch(&look)? {
            Other::Gone => return Ok(()),
            Other::Lapsed => return check_deadlock(),
            Other::BetweenTransactions if now - last_check >= DEADLOCK_CHECK => {
                system::scratch(check_deadlock)?;
                last_check = now;
            }
            _ => {}
        }
        pause = SLOWEST_POLL.min(Span(pause.0 * 2));
    }
}

/// If a command that needs the whole table, or a Citus shard, is queued behind this transaction,
/// the other request must queue behind that, until its lease ends. PostgreSQL cannot see this
/// cycle, since we wait for no lock.
fn check_deadlock() -> Result<()> {
    let sql = "SELECT FROM pg_locks WHERE NOT granted \
               AND (relation = 'idem.claims'::regclass OR locktype = 'advisory' AND objsubid IN (4, 8)) \
               AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
    let owner = heap::Table::open(&TABLE.layout, Access::Write)?.owner();
    (spi::run(owner, sql.into(), &[]).count == 0).then_some(()).ok_or(Error::Deadlock)
}
