//! The process that starts a collector in each database. It connects to none itself, so it never
//! stands in the way of dropping or copying one.

use super::collector;
use crate::pg::bgworker::{self, Kind};
use crate::pg::{Oid, catalog, export, guc, system, xact};
use crate::settings;
use idem_rules::Result;
use idem_rules::time::{Span, Time};

const KIND: Kind = Kind { name: "idem launcher", function: "idem_launcher_main" };
const RESTART_SECONDS: i32 = 2;

/// A collector that takes longer runs on beside the next, so one backlog delays no other database.
const PATIENCE: Span = Span::seconds(5);

pub fn register() {
    KIND.keep_running(RESTART_SECONDS);
}

export!(worker idem_launcher_main);

fn idem_launcher_main(no_database: Oid) -> Result<()> {
    bgworker::connect(no_database);
    let (mut last_round, mut was_short_of_slots) = (Time::DAWN, false);
    loop {
        guc::reload();
        let now = system::now();
        // The clock may have stepped back.
        last_round = last_round.min(now);
        let next_round =
            settings::gc_interval().map_or(Time::NEVER, |interval| last_round + interval);
        if now < next_round {
            system::sleep(next_round - now);
            continue;
        }
        last_round = now;
        let is_short_of_slots = !round()?;
        if is_short_of_slots && !was_short_of_slots {
            system::log("could not start idem's collector: all of max_worker_processes are in use");
        }
        was_short_of_slots = is_short_of_slots;
    }
}

/// False if some database got no collector.
fn round() -> Result<bool> {
    let mut all_started = true;
    for database in xact::run(|| Ok(catalog::databases()))? {
        let deadline = system::now() + PATIENCE;
        let stop_waiting = || {
            system::sleep(deadline - system::now());
            system::now() >= deadline
        };
        all_started &= !database.is_in_use || collector::KIND.run(database.oid, stop_waiting);
    }
    Ok(all_started)
}
