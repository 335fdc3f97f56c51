//! Removing expired rows, and working meanwhile.

use crate::looped::{Loop, USUAL};
use crate::measure::{Bench, Cost};
use crate::operations::{ALL, CLAIM, NONCE, Operation};
use std::collections::BTreeSet;

const BACKLOG: Loop = Loop { count: 500_000, scopes: 1_000_000, ..USUAL };

fn set_interval(bench: &mut Bench, interval: &str) {
    bench.cluster.configure(&format!("idem.gc_grace = 0\nidem.gc_interval = '{interval}'"));
    bench.conn.run("SELECT pg_reload_conf()");
}

const COLLECTORS: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'idem collector'";

/// Starts one pass of the worker, and no more.
fn start_worker(bench: &mut Bench) {
    set_interval(bench, "10ms");
    bench.conn.until(COLLECTORS, "1");
    set_interval(bench, "1h");
}

/// The worker's own time for the pass that removes a backlog.
fn worker_pass(bench: &mut Bench, rows: usize) -> Cost {
    let before = bench.conn.get("SELECT clock_timestamp()");
    let cost = bench.time(|bench| {
        start_worker(bench);
        bench.conn.until(COLLECTORS, "0");
        rows
    });
    let took = bench.conn.number(&format!(
        "SELECT (extract(epoch FROM last_gc_duration) * 1e6)::bigint FROM idem.stats
         WHERE last_gc_time > '{before}' AND last_gc_rows = {rows}"
    ));
    set_interval(bench, "0");
    Cost { microseconds: took as f64 / rows as f64, ..cost }
}

/// Of claims, and of whatever else the operation stores, so that its table is as large on each side.
fn make_backlog(bench: &mut Bench, operation: &Operation, side: usize) {
    bench.empty_tables();
    for sql in BTreeSet::from([CLAIM.fill[side], operation.fill[side]]) {
        BACKLOG.fill(bench, sql, "1 ms");
    }
}

pub fn run(bench: &mut Bench) {
    let worker = |bench: &mut Bench| {
        make_backlog(bench, &CLAIM, 0);
        worker_pass(bench, BACKLOG.count)
    };
    let by_hand = |bench: &mut Bench| {
        make_backlog(bench, &CLAIM, 1);
        bench.time_sql(BACKLOG.count, "CALL baseline.collect()")
    };
    bench.compare("draining a backlog, a row", &[("", &worker), ("`baseline.collect`", &by_hand)]);

    // Each side works beside its own collector, and ends before that has drained its backlog.
    let beside = Loop { count: 8_000, first: BACKLOG.count, ..USUAL };
    let mut grid = bench.grid(&ALL);
    grid.column("While collecting", |bench, operation, side| {
        make_backlog(bench, operation, side);
        let mut collector = bench.cluster.connect("postgres");
        let cost = std::thread::scope(|scope| {
            beside.time(bench, operation, side, |bench| match side {
                0 => start_worker(bench),
                _ => _ = scope.spawn(move || collector.run("CALL baseline.collect()")),
            })
        });
        set_interval(bench, "0");
        cost
    });
    grid.print();

    for (operation, table) in [(&CLAIM, "claims"), (&NONCE, "nonces")] {
        USUAL.time_afresh(bench, operation, 0);
        let size = bench.conn.number(&format!("SELECT pg_total_relation_size('idem.{table}')"));
        println!("\nidem.{table}: {} bytes a row, with indexes", size / USUAL.count as i64);
    }
}
