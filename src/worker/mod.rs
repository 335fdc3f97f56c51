//! Background collection.
//!
//! A collector serves one database, and exits when it has nothing left to remove. With preload a
//! launcher starts one for each database in turn; without it, the database's own backends do.

mod collector;
mod launcher;

use crate::pg::{bgworker, catalog, system};
use crate::settings;
use crate::store::stats;
use idem_rules::time::Time;
use std::cell::Cell;

thread_local! {
    /// Set in the postmaster, and inherited by every backend.
    static PRELOADED: Cell<bool> = const { Cell::new(false) };
    static LAST_LOOK: Cell<Time> = const { Cell::new(Time::DAWN) };
}

pub fn init() {
    if bgworker::is_preloading() && !bgworker::is_upgrading() {
        PRELOADED.set(true);
        launcher::register();
    }
}

pub fn is_preloaded() -> bool {
    PRELOADED.get()
}

/// Without preload, starts a collector if none was started in the last interval. If no worker slot
/// is free, the next interval tries again.
pub fn start_if_due() {
    let Some(interval) = settings::gc_interval().filter(|_| !is_preloaded()) else { return };
    let now = system::now();
    let is_due = stats::take_turn_to_start_worker(now, interval)
        .unwrap_or_else(|| now - LAST_LOOK.get() >= interval);
    if is_due && !bgworker::is_upgrading() {
        LAST_LOOK.set(now);
        let here = catalog::database();
        if catalog::databases().iter().any(|database| database.oid == here && database.is_in_use) {
            collector::KIND.start(here);
        }
    }
}
