//! Changing PostgreSQL's settings.

use super::Cleanup;
use pgrx::pg_sys::{self, GucAction, GucContext, GucSource};
use std::ffi::CStr;

pub type Setting = (&'static CStr, &'static CStr);

/// Makes a misspelt setting under this prefix an error or a warning.
pub fn reserve_prefix(prefix: &CStr) {
    #[cfg(feature = "pg14")]
    use pg_sys::EmitWarningsOnPlaceholders as reserve;
    #[cfg(not(feature = "pg14"))]
    use pg_sys::MarkGUCPrefixReserved as reserve;
    // SAFETY: it takes a C string, and copies what it keeps.
    unsafe { reserve(prefix.as_ptr()) }
}

/// Reads the configuration again if the server was reloaded.
pub fn reload() {
    // SAFETY: the flag is written by a signal handler, hence volatile.
    unsafe {
        let pending = &raw mut pg_sys::ConfigReloadPending;
        if pending.read_volatile() != 0 {
            pending.write_volatile(0);
            super::system::scratch(|| pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP));
        }
    }
}

/// Sets these for the rest of the process.
pub fn set(settings: &[Setting]) {
    apply(settings, GucSource::PGC_S_OVERRIDE, GucAction::GUC_ACTION_SET);
}

/// Sets these for the rest of the transaction.
pub(super) fn set_local(settings: &[Setting]) {
    apply(settings, GucSource::PGC_S_SESSION, GucAction::GUC_ACTION_LOCAL);
}

/// Sets these until the guard is dropped, as a function's `SET` clause does.
pub(super) fn pin(settings: &[Setting]) -> impl Drop + use<> {
    // SAFETY: the level is ended once: by the guard, or by an abort.
    let level = unsafe { pg_sys::NewGUCNestLevel() };
    apply(settings, GucSource::PGC_S_SESSION, GucAction::GUC_ACTION_SAVE);
    // SAFETY: as above.
    Cleanup(move || unsafe { pg_sys::AtEOXact_GUC(true, level) })
}

fn apply(settings: &[Setting], source: GucSource::Type, action: GucAction::Type) {
    for (name, value) in settings {
        let (name, value, context) = (name.as_ptr(), value.as_ptr(), GucContext::PGC_SUSET);
        // SAFETY: both are C strings, which it copies.
        unsafe { pg_sys::set_config_option(name, value, context, source, action, true, 0, false) };
    }
}
