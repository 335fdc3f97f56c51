//! Full tables, and the collector.

use crate::measure::{Bench, Cost};
use crate::server::{BASELINE, BASELINE_REPLAY, IDEM, IDEM_REPLAY, Loop, USUAL};
use std::cell::Cell;

/// Adds finished keys with no response to one side.
fn fill(bench: &mut Bench, is_idem: bool, keys: &str, range: (usize, usize), ttl: &str) {
    let (first, last) = range;
    let rows = format!(
        "(SELECT 'acct:' || n * 7919 % 1000000, {keys}(n) FROM generate_series({first}::bigint + 1, {last}) n) u(s, k)"
    );
    bench.conn.run(&match is_idem {
        true => format!("SELECT count(idem_once(s, k, ttl => '{ttl}')) FROM {rows}"),
        false => format!("INSERT INTO baseline.keys SELECT s, k, sha256(''), NULL, clock_timestamp() + '{ttl}' FROM {rows}"),
    });
}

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

pub fn collector(bench: &mut Bench) {
    const BACKLOG: usize = 500_000;
    let drain = |is_idem| {
        move |bench: &mut Bench| {
            bench.empty_tables();
            fill(bench, is_idem, "random_key", (0, BACKLOG), "1 ms");
            match is_idem {
                true => worker_pass(bench, BACKLOG),
                false => bench.time_sql(BACKLOG, "CALL baseline.collect()"),
            }
        }
    };
    bench.compare(
        "draining a backlog, a row",
        &[("", &drain(true)), ("`baseline.collect`", &drain(false))],
    );

    // Each side works beside its own collector, which has a backlog to drain.
    let beside = Loop { count: 10_000, first: BACKLOG, ..USUAL };
    beside.make_keys(bench);
    let idem = |bench: &mut Bench| {
        bench.empty_tables();
        fill(bench, true, "random_key", (0, BACKLOG), "1 ms");
        start_worker(bench);
        let cost = beside.run(bench, IDEM);
        set_interval(bench, "0");
        Cost { wal_bytes: 0.0, ..cost }
    };
    let baseline = |bench: &mut Bench| {
        bench.empty_tables();
        fill(bench, false, "random_key", (0, BACKLOG), "1 ms");
        let mut collector = bench.cluster.connect("postgres");
        std::thread::scope(|scope| {
            scope.spawn(|| collector.run("CALL baseline.collect()"));
            beside.run(bench, BASELINE)
        })
    };
    bench.compare(
        "claim + complete, while collecting",
        &[("", &idem), ("`baseline.claim`", &baseline)],
    );

    bench.empty_tables();
    USUAL.make_keys(bench);
    USUAL.run(bench, IDEM);
    Loop { keys_per_commit: 10_000, ..USUAL }.run(bench, "ok := nonce_spend(s, k, now());");
    for table in ["claims", "nonces"] {
        let size = bench.conn.number(&format!("SELECT pg_total_relation_size('idem.{table}')"));
        println!("\nidem.{table}: {} bytes a row, with indexes", size / USUAL.count as i64);
    }
}

/// `keys` is a function in setup.sql.
pub fn ten_million(bench: &mut Bench, keys: &'static str) {
    const LIVE: usize = 10_000_000;
    bench.empty_tables();
    fill(bench, true, keys, (0, LIVE / 2), "1 day");
    let call = |sql: &'static str| move |bench: &mut Bench| bench.time_sql(1, sql);
    bench.compare("idle pass, 5 million live keys", &[("", &call("SELECT idem_gc()"))]);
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
    bench.compare("`idem_recover` of 100, 5 million live keys", &[("", &recover)]);

    fill(bench, true, keys, (LIVE / 2, LIVE), "1 day");
    fill(bench, false, keys, (0, LIVE), "1 day");
    bench.conn.run("VACUUM ANALYZE");
    let first = Loop { keys, first: LIVE, count: 35_000, scopes: 1_000_000, ..USUAL };
    let after_checkpoint = |body| {
        let round = Cell::new(first.first);
        move |bench: &mut Bench| {
            let next = Loop { first: round.replace(round.get() + first.count), ..first };
            next.make_keys(bench);
            bench.conn.run("CHECKPOINT");
            next.run(bench, body)
        }
    };
    bench.compare(
        "claim + complete, 10 million live",
        &[("", &after_checkpoint(IDEM)), ("`baseline.claim`", &after_checkpoint(BASELINE))],
    );
    first.make_keys(bench);
    let replay = |body| move |bench: &mut Bench| first.run(bench, body);
    bench.compare(
        "replay, 10 million live",
        &[("", &replay(IDEM_REPLAY)), ("`baseline.claim`", &replay(BASELINE_REPLAY))],
    );
}
