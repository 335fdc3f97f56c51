//! Starting background workers, and being one.

use pgrx::pg_sys::{self, AsPgCStr, Oid};
use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

pub struct Kind {
    /// Its `backend_type` in `pg_stat_activity`.
    pub name: &'static str,
    /// A function exported with `export!(worker …)`.
    pub function: &'static str,
}

impl Kind {
    fn describe(&self, database: Oid) -> pg_sys::BackgroundWorker {
        fn fill(field: &mut [c_char], text: &str) {
            field.iter_mut().zip(text.bytes()).for_each(|(to, from)| *to = from as c_char);
        }
        let flags = pg_sys::BGWORKER_SHMEM_ACCESS | pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION;
        let mut worker = pg_sys::BackgroundWorker {
            bgw_flags: flags as c_int,
            // On a standby, that is at promotion.
            bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_RecoveryFinished,
            bgw_restart_time: pg_sys::BGW_NEVER_RESTART,
            bgw_main_arg: u32::from(database).into(),
            ..Default::default()
        };
        fill(&mut worker.bgw_name, self.name);
        fill(&mut worker.bgw_type, self.name);
        fill(&mut worker.bgw_library_name, "$libdir/idem");
        fill(&mut worker.bgw_function_name, self.function);
        worker
    }

    /// While preloading: has the postmaster keep one running.
    pub fn keep_running(&self, restart_seconds: i32) {
        let mut worker = self.describe(Oid::INVALID);
        worker.bgw_restart_time = restart_seconds;
        // SAFETY: it copies the description.
        unsafe { pg_sys::RegisterBackgroundWorker(&mut worker) }
    }

    /// Starts one. False if no worker slot is free.
    pub fn start(&self, database: Oid) -> bool {
        // SAFETY: it copies the description.
        unsafe { pg_sys::RegisterDynamicBackgroundWorker(&mut self.describe(database), null_mut()) }
    }

    /// Starts one, and waits until it exits or `stop_waiting` says so. False if no slot is free.
    pub fn run(&self, database: Oid, mut stop_waiting: impl FnMut() -> bool) -> bool {
        let (mut worker, mut handle, mut pid) = (self.describe(database), null_mut(), 0);
        // SAFETY: the handle is set if the worker was registered, and is freed after its last use.
        unsafe {
            // The postmaster then wakes this process when the worker exits.
            worker.bgw_notify_pid = pg_sys::MyProcPid;
            if !pg_sys::RegisterDynamicBackgroundWorker(&mut worker, &mut handle) {
                return false;
            }
            while pg_sys::GetBackgroundWorkerPid(handle, &mut pid)
                != pg_sys::BgwHandleStatus::BGWH_STOPPED
                && !stop_waiting()
            {}
            pg_sys::pfree(handle.cast());
        }
        true
    }
}

pub fn is_preloading() -> bool {
    // SAFETY: it only reads the process's state.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

pub fn is_upgrading() -> bool {
    // SAFETY: it only reads the process's state.
    unsafe { pg_sys::IsBinaryUpgrade }
}

// A signal handler must not pass through pgrx's guard.
unsafe extern "C-unwind" {
    fn die(signal: c_int);
    fn SignalHandlerForConfigReload(signal: c_int);
}

/// A worker's first step. With an invalid OID it sees only the shared catalogs.
pub fn connect(database: Oid) {
    #[cfg(not(feature = "pg18"))]
    use pg_sys::pqsignal;
    #[cfg(feature = "pg18")]
    use pg_sys::pqsignal_be as pqsignal;
    // SAFETY: these are PostgreSQL's own handlers, set before signals are unblocked.
    unsafe {
        pqsignal(pg_sys::SIGTERM as c_int, Some(die));
        pqsignal(pg_sys::SIGHUP as c_int, Some(SignalHandlerForConfigReload));
        pg_sys::BackgroundWorkerUnblockSignals();
        pg_sys::BackgroundWorkerInitializeConnectionByOid(database, Oid::INVALID, 0);
    }
}

/// Within a transaction: shows what the worker is doing in `pg_stat_activity`.
pub fn report_activity(activity: &str) {
    // SAFETY: it copies the text.
    unsafe {
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, activity.as_pg_cstr())
    }
}

/// Between transactions: tells autovacuum about the rows that were deleted.
pub fn flush_statistics() {
    // SAFETY: no transaction is open.
    unsafe { pg_sys::pgstat_report_stat(true) };
}
