//! The worker that empties one database's backlog.

use crate::pg::bgworker::{self, Kind};
use crate::pg::{Oid, catalog, export, guc, lock, system, xact};
use crate::settings;
use crate::store::collect::{self, Pass};
use crate::store::stats::LastPass;
use idem_rules::Result;

pub const KIND: Kind = Kind { name: "idem collector", function: "idem_collector_main" };

export!(worker idem_collector_main);

fn idem_collector_main(database: Oid) -> Result<()> {
    bgworker::connect(database);
    guc::set(&[
        (c"default_transaction_isolation", c"read committed"),
        (c"search_path", c""),
        // A crash only brings expired rows back, and a missing standby must not hold a batch open.
        (c"synchronous_commit", c"off"),
    ]);
    if !lock::try_become_collector() {
        return Ok(());
    }
    let (started, mut pass) = (system::now(), Pass::new());
    while !pass.is_done() && xact::run(|| batch(&mut pass))? {
        bgworker::flush_statistics();
        guc::reload();
        system::check_for_interrupts();
    }
    if pass.is_done() {
        let ended = system::now();
        LastPass { ended, took: ended - started, removed: pass.removed }.save();
    }
    Ok(())
}

/// False if the worker should leave, in silence.
fn batch(pass: &mut Pass) -> Result<bool> {
    let may_run = settings::gc_interval().is_some()
        && xact::check_writable().is_ok()
        && !lock::database_is_wanted()
        && catalog::has_extension()
        && collect::is_open_to_worker()?;
    if may_run {
        bgworker::report_activity("removing expired rows");
        pass.batch(settings::gc_batch_size())?;
    }
    Ok(may_run)
}
