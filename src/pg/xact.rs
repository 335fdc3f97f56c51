//! The current transaction, and news of its end.

use super::plain_entry;
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, PgTryBuilder, SubXactEvent, XactEvent};
use std::ffi::c_void;
use std::panic::AssertUnwindSafe;

/// Subtransactions are numbered in the order that they begin.
pub type SubId = pg_sys::SubTransactionId;

/// The current subtransaction, or `None` at the top level.
pub fn savepoint() -> Option<SubId> {
    // SAFETY: it only reads the transaction's state.
    Some(unsafe { pg_sys::GetCurrentSubTransactionId() }).filter(|id| *id != TOP)
}

const TOP: SubId = 1;

pub fn check_writable() -> Result<()> {
    // SAFETY: these only read the transaction's and the server's state.
    unsafe {
        // Every transaction that starts during recovery is read-only.
        match pg_sys::XactReadOnly {
            false => Ok(()),
            true if pg_sys::RecoveryInProgress() => Err(Error::ReadOnly("on a standby")),
            true => Err(Error::ReadOnly("in a read-only transaction")),
        }
    }
}

/// Whether every statement sees the transaction's first snapshot.
pub fn is_repeatable() -> bool {
    // SAFETY: it only reads the transaction's state.
    unsafe { pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as i32 }
}

/// Flushes this transaction's commit, whatever `synchronous_commit` says.
pub fn make_durable() {
    // SAFETY: it only sets a flag.
    unsafe { pg_sys::ForceSyncCommit() }
}

/// Hears of transactions' ends. Only `before_commit` may fail or call PostgreSQL.
pub trait Listener {
    /// Also before `PREPARE TRANSACTION`.
    fn before_commit() -> Result<()>;
    fn ended();
    /// A subtransaction and all that began after it were rolled back.
    fn rolled_back(first: SubId);
    /// The last subtransaction was released.
    fn back_at_top();
}

/// Call once in a process.
pub fn listen<L: Listener>() {
    extern "C-unwind" fn on_transaction<L: Listener>(event: XactEvent::Type, _: *mut c_void) {
        match event {
            XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PRE_PREPARE => {
                plain_entry(L::before_commit)
            }
            XactEvent::XACT_EVENT_COMMIT
            | XactEvent::XACT_EVENT_ABORT
            | XactEvent::XACT_EVENT_PREPARE => L::ended(),
            _ => {}
        }
    }
    extern "C-unwind" fn on_savepoint<L: Listener>(
        event: SubXactEvent::Type,
        id: SubId,
        parent: SubId,
        _: *mut c_void,
    ) {
        match event {
            SubXactEvent::SUBXACT_EVENT_ABORT_SUB => L::rolled_back(id),
            SubXactEvent::SUBXACT_EVENT_COMMIT_SUB if parent == TOP => L::back_at_top(),
            _ => {}
        }
    }
    // SAFETY: the callbacks live as long as the process, and take no argument.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction::<L>), std::ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(on_savepoint::<L>), std::ptr::null_mut());
    }
}

/// Runs `body` in a subtransaction. `None` if it failed for lack of a resource.
pub(super) fn attempt<T>(body: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: this is how PL/pgSQL runs an EXCEPTION block: the subtransaction is ended on both
    // paths, and the caller's memory context and resource owner are put back.
    unsafe {
        let (context, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        let result = PgTryBuilder::new(AssertUnwindSafe(|| Ok(body())))
            .catch_others(|error| Err(Box::new(error)))
            .execute();
        if result.is_ok() {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (context, owner);
        match result {
            Err(error) if super::entry::class(&error) != Some(*b"53") => error.rethrow(),
            result => result.ok(),
        }
    }
}

/// In a background worker: runs `body` in a transaction of its own, with a snapshot.
pub fn run<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: a worker is between transactions here. After an error it exits, which aborts.
    unsafe {
        pg_sys::SetCurrentStatementStartTimestamp();
        pg_sys::StartTransactionCommand();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = body()?;
        pg_sys::PopActiveSnapshot();
        pg_sys::CommitTransactionCommand();
        Ok(result)
    }
}
