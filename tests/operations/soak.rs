//! A long run: `cargo test --test operations -- --ignored --nocapture soak`.

use crate::server::*;
use std::time::{Duration, Instant};

const TTL: u64 = 5;
const PERIODS: u64 = 24;
const TICKS_A_SECOND: u64 = 10;
const KEYS_A_TICK: u64 = 50;

const SIZES: &str = "
    SELECT sum(pg_table_size(t)) / 1024, sum(pg_indexes_size(t)) / 1024
    FROM unnest('{idem.claims,idem.nonces,idem.tokens}'::regclass[]) t";

#[test]
#[ignore = "takes two minutes"]
fn soak() {
    // The tables keep their options. The server's clocks are shortened along with the ttl.
    let clocks = "idem.gc_interval = '1s'\nidem.gc_grace = 0\nautovacuum_naptime = 1";
    let (server, mut conn) = start(&[PRELOAD, clocks]);
    let launcher = await_process(&mut conn, LAUNCHER);
    let tick = format!(
        "SELECT idem_claim('s', k, k, '{TTL} s'), idem_complete('s', k, to_jsonb(repeat(k, 5))),
                nonce_spend('s', k, clock_timestamp(), '{TTL} s', '0'), nonce_issue('s', '{TTL} s')
         FROM (SELECT gen_random_uuid()::text FROM generate_series(1, {KEYS_A_TICK})) keys(k)"
    );

    let rate = TICKS_A_SECOND * KEYS_A_TICK;
    println!("{rate} keys, nonces and tokens a second, each kept for {TTL} s");
    println!("period  tables kB  indexes kB  launcher kB");
    let (mut due, mut samples) = (Instant::now(), Vec::new());
    for period in 1..=PERIODS {
        for _ in 0..TTL * TICKS_A_SECOND {
            conn.run(&tick);
            // Lost time is not made up for, since a burst would grow the tables.
            due = Instant::now().max(due + Duration::from_millis(1000 / TICKS_A_SECOND));
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        let sizes = conn.get(SIZES);
        let size = |n| sizes.split('|').nth(n).unwrap().parse::<f64>().unwrap();
        let sample = [size(0), size(1), memory(launcher).unwrap() as f64];
        println!("{period:>6} {:>10.0} {:>11.0} {:>12.0}", sample[0], sample[1], sample[2]);
        samples.push(sample);
    }

    // Without collection or vacuum, the second half would double the sizes.
    let (middle, end) = (samples[samples.len() / 2 - 1], samples[samples.len() - 1]);
    for (i, what, limit) in [(0, "tables", 1.25), (1, "indexes", 1.25), (2, "launcher", 1.05)] {
        assert!(end[i] <= middle[i] * limit, "{what}: from {} to {} kB", middle[i], end[i]);
    }
    conn.until(ROWS, "0|0|0");
    assert_quiet(&server);
}
