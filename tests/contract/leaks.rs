//! What a call leaves behind when it is refused, fails or is cancelled.

use crate::support::*;
use harness::{Cluster, Conn};

/// A server of its own, since PostgreSQL logs a warning for what is left held or released twice.
fn check_for_leaks(test: impl FnOnce(&Cluster, &mut Conn)) {
    let cluster = Cluster::start("idem.gc_interval = 0\nidem.gc_grace = 0\nautovacuum = off");
    let mut c = cluster.connect("postgres");
    c.run("CREATE EXTENSION idem; CREATE EXTENSION pg_buffercache");
    test(&cluster, &mut c);
    let log = cluster.log();
    assert!(!log.contains("WARNING") && !log.contains("terminated by signal"), "{log}");
}

/// Call it in the transaction, whose end would clean up.
#[track_caller]
fn assert_nothing_is_held(c: &mut Conn) {
    c.expect("SELECT count(*) FROM pg_locks WHERE locktype IN ('advisory', 'tuple', 'page')", "0");
    // The background writer may pin a page for a moment.
    c.until(
        "SELECT count(*) FROM pg_buffercache b JOIN pg_class c ON b.relfilenode = c.relfilenode
         WHERE pinning_backends > 0 AND c.oid >= 16384",
        "0",
    );
    // TRUNCATE refuses a table that this backend still has open.
    c.run("SAVEPOINT t; TRUNCATE idem.claims, idem.nonces, idem.tokens; ROLLBACK TO t");
}

#[test]
fn refusal_or_error_leaves_nothing_held() {
    check_for_leaks(|_, c| {
        c.run(&format!("{ONCE}; {SPEND}; SET idem.max_response_size = 100"));
        c.lease("leased", "'1 hour'");
        // An index of the user's can fail in the middle of a write.
        c.run("CREATE INDEX ON idem.claims ((1 / (length(key) - 3)), (1 / length(body)))");
        for (sql, expected) in [
            (CLAIM, "replay"),
            (CHANGED, "mismatch"),
            ("SELECT idem_once('s', 'leased', 'f', wait => '5 ms')", "in_progress"),
            (TRY_SPEND, "f"),
            (SPEND, "ID003"),
            ("SELECT nonce_try_spend('s', 'm', '2000-01-01')", "f"),
            ("SELECT nonce_spend('s', 'm', '2000-01-01')", "ID004"),
            ("SELECT outcome FROM nonce_redeem('s', 't')", "unknown"),
            (COMPLETE, "ID005"),
            ("SELECT idem_release('s', 'leased', 'stale')", "ID005"),
            ("SELECT idem_claim('s', 'a', ''), idem_checkpoint('s', 'a', lease => '1 h')", "22023"),
            ("SELECT nonce_issue('s', '1 hour', to_jsonb(repeat('x', 200)))", "54000"),
            ("SELECT idem_once('s', 'abc')", "22012"),
            ("SELECT idem_claim('s', 'a', ''), idem_complete('s', 'a', body => '')", "22012"),
            ("SET TRANSACTION READ ONLY; SELECT idem_once('s', 'a')", "25006"),
            ("ALTER TABLE idem.claims ADD x integer; SELECT idem_once('s', 'a')", "55000"),
        ] {
            c.steps(&[("BEGIN; SAVEPOINT s", ""), (sql, expected)]);
            if expected.contains(|c: char| c.is_ascii_digit()) {
                c.run("ROLLBACK TO s");
            }
            assert_nothing_is_held(c);
            c.run("COMMIT");
        }
    });
}

#[test]
fn cancel_at_any_point_leaves_nothing_held() {
    check_for_leaks(|_, c| {
        c.run(
            "SELECT idem_claim('lapsed', i::text, 'f', lease => '1 us'),
                    idem_once('expired', i::text, '', '1 us') FROM generate_series(1, 200) i;
             CREATE PROCEDURE churn(large jsonb) LANGUAGE plpgsql AS $$
             DECLARE key text; BEGIN
                 FOR i IN 1..2147483647 LOOP
                     key := i;
                     PERFORM idem_claim('s', key, large), idem_complete('s', key, large);
                     PERFORM idem_claim('s', key, large), idem_once('expired', key);
                     PERFORM idem_checkpoint(r.scope, r.key, r.token, large),
                             idem_release(r.scope, r.key, r.token)
                     FROM idem_recover('lapsed', '1 hour', 1) r;
                     PERFORM nonce_spend('s', key), nonce_redeem('s', nonce_issue('s', '1 hour', large));
                     PERFORM idem_gc(1), idem_fingerprint(now() - now(), large);
                 END LOOP;
             END $$;
             SET IntervalStyle = iso_8601",
        );
        let large = c.get("SELECT jsonb_agg(md5(i::text)) FROM generate_series(1, 100) i");
        for round in 0..150 {
            c.run(&format!("BEGIN; SELECT idem_claim('outer', '{round}', 'f'); SAVEPOINT s"));
            let timeout = 1 + round % 10;
            c.expect(
                &format!("SET LOCAL statement_timeout = {timeout}; CALL churn('{large}')"),
                "57014",
            );
            c.steps(&[("ROLLBACK TO s", ""), ("SHOW IntervalStyle", "iso_8601")]);
            if round % 10 == round / 10 % 10 {
                assert_nothing_is_held(c);
            }
            c.expect(&format!("SELECT idem_complete('outer', '{round}'); COMMIT"), "t");
        }
        c.expect("SELECT count(*), count(attempt) FROM idem.claims", "550|0");
    });
}

#[test]
fn cancelled_wait_leaves_nothing_held() {
    check_for_leaks(|cluster, c| {
        let lease = c.lease("k", INSTANT);
        let token = c.get("SELECT nonce_issue('s', '1 hour')");
        let redeem = format!("SELECT nonce_redeem('s', '{token}')");
        for sql in [WAIT, SPEND, &redeem, &with_token("complete", &lease)] {
            c.run(&format!("BEGIN; {LEASE}; {SPEND}; {redeem}"));
            let mut waiter = cluster.connect("postgres");
            waiter.run("BEGIN; SAVEPOINT s");
            let waiting = waiter.block_on(sql);
            c.run(&format!("SELECT pg_cancel_backend({})", waiting.pid));
            let (answer, mut waiter) = waiting.finish();
            assert_eq!(answer, "57014");
            c.run("ROLLBACK");
            waiter.run("ROLLBACK TO s");
            assert_nothing_is_held(&mut waiter);
            waiter.run("COMMIT");
        }
    });
}
