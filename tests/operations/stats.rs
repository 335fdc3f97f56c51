//! `idem.stats`.

use crate::server::*;
use harness::{Conn, Db};

/// The counters that are not zero.
fn counters(conn: &mut Conn) -> String {
    conn.get(
        "SELECT coalesce(string_agg(key || '=' || value, ' ' ORDER BY key), '')
         FROM idem.stats s, jsonb_each(to_jsonb(s)) WHERE jsonb_typeof(value) = 'number' AND value <> '0'",
    )
}

#[test]
fn each_outcome_moves_its_own_counter() {
    let leased = "SELECT idem_claim('s', 'k', '', lease => '1 ms'), pg_sleep(0.002)";
    let issue = "nonce_issue('s', '1 hour')";
    for (calls, expected) in [
        (
            "SELECT idem_once('s', 'k'), idem_once('s', 'k'), idem_once('s', 'k', 'x')",
            "executed=1 mismatched=1 replayed=1",
        ),
        (
            "SELECT idem_claim('s', 'k', ''), idem_once('s', 'k'), idem_complete('s', 'k')",
            "completed=1 executed=1 in_progress=1",
        ),
        ("SELECT idem_claim('s', 'k', ''), idem_release('s', 'k')", "executed=1 released=1"),
        (
            &format!("{leased}; COMMIT; {leased}; COMMIT; SELECT idem_recover('s', '1 hour')"),
            "executed=1 recovered=2",
        ),
        (
            "SELECT nonce_spend('s', 'n'), nonce_try_spend('s', 'n'), nonce_try_spend('s', 'm', '2001-01-01')",
            "nonces_outside_window=1 nonces_reused=1 nonces_spent=1",
        ),
        (
            &format!(
                "SELECT nonce_peek('s', t), nonce_redeem('s', t), nonce_redeem('s', t) FROM {issue} t"
            ),
            "tokens_issued=1 tokens_redeemed=1 tokens_refused=1",
        ),
    ] {
        let db = Db::new();
        db.connect().run(calls);
        assert_eq!(counters(&mut db.connect()), expected, "{calls}");
    }
}

#[test]
fn no_count_is_lost_between_connections_or_to_a_rollback() {
    let db = Db::new();
    std::thread::scope(|threads| {
        for scope in 0..20 {
            let mut conn = db.connect();
            let calls = format!(
                "BEGIN; SELECT idem_once('{scope}', i::text) FROM generate_series(1, 200) i; ROLLBACK"
            );
            threads.spawn(move || conn.run(&calls));
        }
    });
    assert_eq!(counters(&mut db.connect()), "executed=4000");
}

#[test]
fn backlog_and_last_pass_are_shown() {
    let (server, mut conn) = start(&[PRELOAD, "idem.gc_interval = 0"]);
    let backlog =
        "SELECT backlog_rows, backlog_since < now() - interval '23 hours' FROM idem.stats";
    conn.expect("SELECT datname, gc_rows, last_gc_time FROM idem.stats", "postgres|0|NULL");
    add_expired(&mut conn, 4);
    conn.expect(backlog, "12|t");
    conn.expect("SELECT idem_gc(2)", "2");
    reload(&mut conn, "idem.gc_interval", "1h");
    conn.until(
        "SELECT gc_rows, last_gc_rows, last_gc_duration >= '0', last_gc_time <= clock_timestamp() FROM idem.stats",
        "12|10|t|t",
    );
    conn.expect(backlog, "0|NULL");

    server.pg_ctl(&["restart"]);
    server.connect("postgres").expect("SELECT gc_rows FROM idem.stats", "0");
}
