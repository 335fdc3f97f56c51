//! Tables with 10 million live records.

use crate::looped::{Loop, USUAL};
use crate::measure::Bench;
use crate::operations::{CLAIM, Operation};
use std::cell::Cell;
use std::collections::BTreeSet;

const LIVE: usize = 10_000_000;

/// `kinds` are kinds of key: a name, and a function in setup.sql.
pub fn run(bench: &mut Bench, operations: &[&Operation], kinds: &[(&str, &'static str)]) {
    let mut grid = bench.grid(operations);
    for &(name, keys) in kinds {
        let live = Loop { keys, count: LIVE, scopes: 1_000_000, ..USUAL };
        grid.bench.empty_tables();
        for sql in operations.iter().flat_map(|operation| operation.fill).collect::<BTreeSet<_>>() {
            live.fill(grid.bench, sql, "1 day");
        }
        grid.bench.conn.run("VACUUM ANALYZE");

        // Each side gets the same new keys in each round.
        let next = [Cell::new(LIVE), Cell::new(LIVE)];
        let time = |bench: &mut Bench, operation: &Operation, side: usize| {
            let new = Loop { first: next[side].get(), count: 35_000, ..live };
            next[side].set(new.first + new.count);
            new.time(bench, operation, side, |bench| bench.conn.run("CHECKPOINT"))
        };
        let side = |side| move |bench: &mut Bench| time(bench, &CLAIM, side);
        let work = format!("claim + complete, 10 million {name} keys");
        grid.bench.compare(&work, &[("", &side(0)), ("`baseline.claim`", &side(1))]);
        grid.column(&format!("10 million, {name}"), time);
    }
    housekeeping(grid.bench);
    grid.print();
}

fn housekeeping(bench: &mut Bench) {
    let pass = |bench: &mut Bench| bench.time_sql(1, "SELECT idem_gc()");
    bench.conn.run("SELECT idem_gc()");
    bench.compare("`idem_gc` with nothing to do", &[("", &pass)]);
    let recover = |bench: &mut Bench| {
        let scope = harness::unique("job");
        bench.conn.run(&format!(
            "SELECT idem_claim('{scope}', n::text, '', lease => '1 microsecond') FROM generate_series(1, 100) n"
        ));
        bench.time(|bench| {
            bench.conn.expect("SELECT count(*) FROM idem_recover('job', '1 day')", "100");
            1
        })
    };
    bench.compare("`idem_recover` of 100", &[("", &recover)]);
}
