//! A request that meets another one's unfinished transaction.

use crate::support::*;
use harness::{Db, ISOLATION_LEVELS};
use std::time::{Duration, Instant};

#[test]
fn duplicate_of_an_uncommitted_request_is_answered_without_blocking() {
    let [mut owner, mut other] = connections();
    other.run("SET statement_timeout = '1min'");
    for level in ISOLATION_LEVELS {
        owner.run(&format!("BEGIN ISOLATION LEVEL {level}"));
        other.run(&format!("BEGIN ISOLATION LEVEL {level}"));
        for step in [CLAIM, COMPLETE] {
            owner.run(step);
            other.steps(&[
                (
                    "SELECT outcome, retry_after >= 1 FROM idem_claim('s', 'k', 'f')",
                    "in_progress|t",
                ),
                (LEASE, "in_progress"),
                (ONCE, "in_progress"),
                (CHANGED, "mismatch"),
                ("SELECT idem_once('s', 'k', 'changed', wait => '1 hour')", "mismatch"),
            ]);
        }
        other.run("COMMIT");
        owner.run("ROLLBACK");
    }
}

#[test]
fn uncommitted_request_with_the_longest_scope_and_key_is_recognised() {
    let [mut owner, mut other] = connections();
    let noise = |n| format!("(SELECT string_agg(md5(i::text), '') FROM generate_series(1, {n}) i)");
    let claim = |f| format!("SELECT outcome FROM idem_claim({}, {}, '{f}')", noise(64), noise(32));
    owner.expect(&format!("BEGIN; {}", claim("f")), "execute");
    other.steps(&[(&claim("f"), "in_progress"), (&claim("g"), "mismatch")]);
}

#[test]
fn answers_do_not_depend_on_the_snapshot() {
    for level in ISOLATION_LEVELS {
        let [mut early, mut late] = connections();
        early.run(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1"));
        late.run(&format!(
            "{CLAIM}; SELECT idem_complete('s', 'k', to_jsonb(string_agg(md5(i::text), '')))
             FROM generate_series(1, 1000) i; {SPEND}"
        ));
        let token = late.get("SELECT nonce_issue('s', '1 hour')");
        early.steps(&[
            (
                "SELECT outcome, length(response #>> '{}') FROM idem_claim('s', 'k', 'f')",
                "replay|32000",
            ),
            (CHANGED, "mismatch"),
            (TRY_SPEND, "f"),
            (&format!("SELECT outcome FROM nonce_peek('s', '{token}')"), "valid"),
            ("COMMIT", ""),
        ]);
    }
}

#[test]
fn rows_newer_than_the_snapshot_can_be_taken_over() {
    let [mut early, mut late] = connections();
    for level in early.levels_for_races() {
        early.run(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1"));
        late.lease(&format!("lapsed {level}"), INSTANT);
        late.run(&format!("SELECT idem_once('s', 'expired {level}', ttl => {INSTANT})"));
        let token = late.get("SELECT nonce_issue('s', '1 hour')");
        early.steps(&[
            (&format!("SELECT outcome FROM idem_claim('s', 'lapsed {level}', 'f')"), "recover"),
            (&format!("SELECT idem_complete('s', 'lapsed {level}')"), "t"),
            (&format!("SELECT idem_once('s', 'expired {level}')"), "execute"),
            (&format!("SELECT outcome FROM nonce_redeem('s', '{token}')"), "redeemed"),
            ("COMMIT", ""),
        ]);
    }
}

#[test]
fn serializable_transactions_that_cross_keys_both_commit() {
    let [mut a, mut b] = connections();
    if a.uses_statements() {
        // A statement takes predicate locks.
        return;
    }
    for (c, key) in [(&mut a, "a"), (&mut b, "b")] {
        c.run("BEGIN ISOLATION LEVEL SERIALIZABLE");
        c.run(&format!("SELECT idem_claim('s', '{key}', 'f'), nonce_spend('s', '{key}')"));
    }
    for (c, own, other) in [(&mut a, "a", "b"), (&mut b, "b", "a")] {
        c.expect(&format!("SELECT outcome FROM idem_claim('s', '{other}', 'f')"), "in_progress");
        c.expect(&format!("SELECT idem_complete('s', '{own}')"), "t");
    }
    a.expect("COMMIT", "");
    b.expect("COMMIT", "");
}

#[test]
fn open_replay_does_not_hold_the_key() {
    let [mut a, mut b] = connections();
    a.run(ONCE);
    a.expect(&format!("BEGIN; {CLAIM}"), "replay");
    b.expect(CLAIM, "replay");
}

#[test]
fn wait_that_keeps_a_leases_owner_from_finishing_is_a_deadlock() {
    let [mut owner, waiter, mut admin] = connections();
    let token = owner.get("SELECT token FROM idem_claim('s', 'k', 'f', lease => '1 hour')");
    let waiting = waiter.block_on(WAIT);
    admin.run("VACUUM FULL idem.claims");
    assert_eq!(waiting.finish().0, "40P01");
    owner.expect(&format!("SELECT idem_complete('s', 'k', token => '{token}')"), "t");
}

#[test]
fn wait_does_not_recover_a_lease_whose_owner_it_may_have_kept_out() {
    let [mut clock, waiter, admin] = connections();
    clock.run(LEASE);
    clock.run("BEGIN; UPDATE idem.claims SET lease_until = now()");
    let waiting = waiter.block_on(WAIT);
    let queued = admin.block_on("VACUUM FULL idem.claims");
    clock.run("COMMIT");
    assert_eq!([waiting.finish().0, queued.finish().0], ["40P01", ""]);
    clock.expect(LEASE, "recover");
}

#[test]
fn wait_outlasts_a_queued_command_if_the_owner_can_finish() {
    let [mut owner, waiter, admin] = connections();
    owner.run(&format!("BEGIN; {CLAIM}"));
    let waiting = waiter.block_on(WAIT);
    let queued = admin.block_on("VACUUM FULL idem.claims");
    owner.run(&format!("SELECT pg_sleep(1.5); {COMPLETE}; COMMIT"));
    assert_eq!([waiting.finish().0, queued.finish().0], ["replay", ""]);
}

#[test]
fn wait_ends_with_the_first_request() {
    let db = Db::new();
    let once = "SELECT idem_once('s', 'k', 'f', wait => '1 hour')";
    for (sql, end, outcome) in [
        (WAIT, "SELECT idem_complete('s', 'k'); COMMIT", "replay"),
        (once, "SELECT idem_complete('s', 'k'); COMMIT", "replay"),
        (WAIT, "SELECT idem_release('s', 'k'); COMMIT", "execute"),
        (WAIT, "ROLLBACK", "execute"),
        (WAIT, "ROLLBACK TO start", "execute"),
    ] {
        for level in ISOLATION_LEVELS {
            let (mut owner, mut waiter) = (db.connect(), db.connect());
            owner.run(&format!(
                "BEGIN; TRUNCATE idem.claims; COMMIT; BEGIN; SAVEPOINT start; {CLAIM}"
            ));
            waiter.run(&format!("BEGIN ISOLATION LEVEL {level}"));
            let waiting = waiter.block_on(sql);
            owner.run(end);
            assert_eq!(waiting.finish().0, outcome, "{end} at {level}");
        }
    }
}

#[test]
fn wait_ends_within_20_ms_of_the_first_request() {
    let [mut owner, waiter] = connections();
    // A busy machine can delay any one try, so it is enough that three in a row are on time. The
    // pauses vary, so that slow polling does not manage that by luck.
    let mut streak = 0;
    let mut pause = (0..).map(|i| Duration::from_millis(150 + i % 7 * 23));
    let mut slot = Some(waiter);
    harness::eventually("a wait ends promptly", || {
        owner.run(&format!("BEGIN; {CLAIM}"));
        let sql =
            "BEGIN; SELECT clock_timestamp() FROM idem_claim('s', 'k', 'f', wait => '1 hour');
                   ROLLBACK";
        let waiting = slot.take().unwrap().block_on(sql);
        std::thread::sleep(pause.next().unwrap());
        let ended = owner.get("SELECT clock_timestamp(); ROLLBACK");
        let (woke, waiter) = waiting.finish();
        slot = Some(waiter);
        let on_time = owner.get(&format!("SELECT '{woke}'::timestamptz - '{ended}' < '20 ms'"));
        streak = if on_time == "t" { streak + 1 } else { 0 };
        streak == 3
    });
}

#[test]
fn in_progress_comes_only_after_the_whole_wait() {
    let [mut owner, mut waiter] = connections();
    owner.run(&format!("BEGIN; {CLAIM}"));
    let start = Instant::now();
    waiter.expect("SELECT outcome FROM idem_claim('s', 'k', 'f', wait => '200 ms')", "in_progress");
    assert!(start.elapsed() >= Duration::from_millis(200));
    waiter.expect("SELECT outcome FROM idem_claim('s', 'k', 'f', wait => '0')", "in_progress");
}

#[test]
fn wait_can_be_cancelled_and_does_not_hold_up_others() {
    let [mut owner, waiter, mut other] = connections();
    owner.run(&format!("BEGIN; {CLAIM}"));
    let waiting = waiter.block_on(WAIT);
    other.steps(&[("SET statement_timeout = '1min'", ""), (CLAIM, "in_progress")]);
    other.run(&format!("SELECT pg_cancel_backend({})", waiting.pid));
    assert_eq!(waiting.finish().0, "57014");
    owner.steps(&[(COMPLETE, "t"), ("COMMIT", "")]);
}

#[test]
fn one_of_many_waiters_executes_when_the_owner_aborts() {
    let db = Db::new();
    let mut owner = db.connect();
    for level in owner.levels_for_races() {
        owner.run(&format!("BEGIN; SELECT idem_claim('s', '{level}', 'f')"));
        let sql = format!(
            "BEGIN ISOLATION LEVEL {level};
             SELECT idem_once('s', '{level}', 'f', wait => '1 hour'); COMMIT"
        );
        let waiting: Vec<_> = (0..8).map(|_| db.connect().block_on(&sql)).collect();
        owner.run("ROLLBACK");
        let answers: Vec<_> = waiting.into_iter().map(|it| it.finish().0).collect();
        assert_eq!((count(&answers, "execute"), count(&answers, "replay")), (1, 7), "{answers:?}");
    }
}

#[test]
fn dropped_connection_frees_the_key() {
    let [mut owner, waiter] = connections();
    owner.run(&format!("BEGIN; {CLAIM}"));
    let waiting = waiter.block_on(&format!("BEGIN; {WAIT}"));
    drop(owner);
    assert_eq!(waiting.finish().0, "execute");
}
