//! The current transaction, and news of its end.

use super::{guc, plain_entry, system};
use idem_rules::time::Span;
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, SubXactEvent, SyncCommitLevel, XactEvent};
use std::ffi::c_void;

/// Subtransactions are numbered in the order that they begin.
pub type SubId = pg_sys::SubTransactionId;

pub(super) fn subtransaction() -> SubId {
    // SAFETY: it only reads the transaction's state.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

/// The current subtransaction, or `None` at the top level.
pub fn savepoint() -> Option<SubId> {
    Some(subtransaction()).filter(|id| *id != TOP)
}

const TOP: SubId = 1;

pub fn check_writable() -> Result<()> {
    // SAFETY: these only read the transaction's and the server's state.
    unsafe {
        // Every transaction that starts during recovery is read-only.
        match pg_sys::XactReadOnly {
            false if pg_sys::IsInParallelMode() => Err(Error::ReadOnly("in a parallel query")),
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

fn synchronous_commit() -> SyncCommitLevel::Type {
    // SAFETY: it only reads a setting.
    unsafe { pg_sys::synchronous_commit as SyncCommitLevel::Type }
}

/// Just before commit: makes it wait for the disk and for synchronous standbys, whatever was set.
/// `ForceSyncCommit` would skip the standbys, and make each of them fsync for every such commit.
pub fn commit_synchronously() {
    if synchronous_commit() < SyncCommitLevel::SYNCHRONOUS_COMMIT_REMOTE_WRITE {
        guc::set_local(&[(c"synchronous_commit", c"on")]);
    }
}

/// Waits until the synchronous standbys have all that has committed here; not until they apply it.
/// A commit whose own wait was cut short is visible although a failover would lose it.
pub fn wait_for_standbys() {
    let stage = match synchronous_commit() {
        ..SyncCommitLevel::SYNCHRONOUS_COMMIT_REMOTE_WRITE => return,
        SyncCommitLevel::SYNCHRONOUS_COMMIT_REMOTE_WRITE => pg_sys::SYNC_REP_WAIT_WRITE,
        _ => pg_sys::SYNC_REP_WAIT_FLUSH,
    };
    // SAFETY: the senders' shared state exists if there can be senders. Other processes write its
    // positions, each of which is one aligned word, hence the volatile read.
    unsafe {
        let senders = pg_sys::WalSndCtl;
        let has_standbys = || pg_sys::SyncRepStandbyNames.as_ref().is_some_and(|first| *first != 0);
        if pg_sys::max_wal_senders == 0 || !has_standbys() {
            return;
        }
        let flushed = pg_sys::GetFlushRecPtr(
            #[cfg(not(feature = "pg14"))]
            std::ptr::null_mut(),
        );
        while has_standbys()
            && (&raw const (*senders).lsn[stage as usize]).read_volatile() < flushed
        {
            system::sleep(Span(1_000));
            // An administrator may have given up on the standbys.
            guc::reload();
        }
    }
}

/// Hears of transactions' ends. Only `before_commit` may fail or call PostgreSQL.
pub trait Listener {
    /// Also before `PREPARE TRANSACTION`.
    fn before_commit() -> Result<()>;
    fn ended();
    /// A subtransaction and all that began after it were rolled back.
    fn rolled_back(first: SubId);
    /// The last subtransaction was released.
    fn back_at_top() {}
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
