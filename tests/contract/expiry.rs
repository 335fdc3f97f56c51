//! When a completed key stops counting. The collector is off unless a test calls it.

use crate::support::*;

fn expired_key() -> String {
    format!("SELECT idem_once('s', 'k', 'f', ttl => {INSTANT})")
}

#[test]
fn expired_key_is_absent_without_being_collected() {
    let [mut c] = connections();
    c.run(&expired_key());
    c.expect("SELECT count(*) FROM idem.claims", "1");
    c.probe("SELECT outcome, response FROM idem_claim('s', 'k', 'f')", "execute|NULL");
    c.expect(&format!("{CHANGED}; {COMPLETE}"), "execute\nt");
    c.steps(&[(CHANGED, "replay"), (CLAIM, "mismatch")]);
}

#[test]
fn ttl_counts_from_completion() {
    let [mut c] = connections();
    for (setting, argument, ttl) in [
        ("DEFAULT", "NULL", "24 hours"),
        ("'90min'", "NULL", "90 minutes"),
        ("'90min'", "'3 hours'", "3 hours"),
        ("DEFAULT", "'3 hours', lease => '1 hour'", "3 hours"),
    ] {
        c.run(&format!("BEGIN; SET idem.default_ttl = {setting}"));
        c.run(&format!("SELECT idem_claim('s', 'k', 'f', ttl => {argument})"));
        let (before, _, after) = (c.now(), c.run(COMPLETE), c.now());
        let check = format!(
            "SELECT expires_at - interval '{ttl}' BETWEEN {before} AND {after} FROM idem.claims"
        );
        c.steps(&[(&check, "t"), ("ROLLBACK", "")]);
    }
}

#[test]
fn expiry_follows_the_wall_clock_and_not_the_transaction() {
    let [mut early, mut late] = connections();
    early.run("BEGIN; SELECT 1");
    late.run(&expired_key());
    late.lease("lapsed", INSTANT);
    let token = late.get(&format!("SELECT nonce_issue('s', {INSTANT})"));
    early.steps(&[
        (CLAIM, "execute"),
        ("SELECT outcome FROM idem_claim('s', 'lapsed', 'f')", "recover"),
        (&format!("SELECT outcome FROM nonce_redeem('s', '{token}')"), "unknown"),
        ("SELECT nonce_try_spend('s', 'n', expires_at => now(), clock_skew => '0')", "f"),
        ("SELECT nonce_try_spend('s', 'n', clock_timestamp(), clock_skew => '0')", "t"),
    ]);
}

#[test]
fn nothing_expires_before_its_transaction_ends() {
    let [mut c, mut other] = connections();
    let collect = "SET idem.gc_grace = 0; SELECT idem_gc()";
    c.run(&format!("BEGIN; SELECT idem_claim('s', 'k', 'f', ttl => {INSTANT})"));
    let token = c.get(&format!("SELECT nonce_issue('s', {INSTANT})"));
    for (step, own_answer) in [("SELECT 1", "in_progress"), (COMPLETE, "replay")] {
        c.run(step);
        c.steps(&[(collect, "0"), (CLAIM, own_answer), (CHANGED, "mismatch")]);
        other.steps(&[(collect, "0"), (CLAIM, "in_progress"), (CHANGED, "mismatch")]);
    }
    c.steps(&[
        (&format!("SELECT outcome FROM nonce_peek('s', '{token}')"), "valid"),
        ("COMMIT", ""),
    ]);
    other.probe(CLAIM, "execute");
}

#[test]
fn reuse_of_an_expired_key_is_a_request_like_any_other() {
    let [mut c, mut other] = connections();
    c.run(&expired_key());
    c.expect(&format!("BEGIN; {CHANGED}"), "execute");
    other.steps(&[(CHANGED, "in_progress"), (CLAIM, "mismatch")]);
    other.expect("SET idem.gc_grace = 0; SET lock_timeout = '1min'; SELECT idem_gc()", "0");
    c.steps(&[(COMPLETE, "t"), ("COMMIT", "")]);
    other.steps(&[("SELECT idem_gc()", "0"), (CHANGED, "replay")]);
}

#[test]
fn key_that_is_being_collected_is_not_in_progress() {
    for end in ["COMMIT", "ROLLBACK"] {
        let [mut collector, c] = connections();
        collector.run(&expired_key());
        collector.expect("BEGIN; SET idem.gc_grace = 0; SELECT idem_gc()", "1");
        let claiming = c.block_on(ONCE);
        collector.run(end);
        assert_eq!(claiming.finish().0, "execute");
        collector.expect(ONCE, "replay");
    }
}

#[test]
fn collection_removes_only_what_has_been_expired_for_the_grace() {
    let [mut c] = connections();
    c.run(&format!(
        "SELECT idem_once('s', ttl, '', ttl::interval), nonce_issue('s', ttl::interval)
         FROM unnest(ARRAY[{INSTANT}, '1 hour']) ttl; {SPEND}"
    ));
    c.steps(&[
        ("SET idem.gc_grace = '1h'; SELECT idem_gc()", "0"),
        ("SET idem.gc_grace = 0; SELECT idem_gc(1)", "1"),
        ("SELECT idem_gc()", "1"),
        ("SELECT idem_gc(), idem_once('s', '1 hour'), nonce_try_spend('s', 'n')", "0|replay|f"),
    ]);
}

#[test]
fn longest_intervals_do_not_wrap_into_the_past() {
    let [mut c] = connections();
    let long = "'178000000 years'";
    c.steps(&[
        (
            &format!("SELECT outcome FROM idem_claim('s', 'k', 'f', {long}); {COMPLETE}"),
            "execute\nt",
        ),
        (CLAIM, "replay"),
        (&format!("SELECT nonce_spend('s', 'n', now(), {long}, {long})"), "t"),
        (SPEND, "ID003"),
    ]);
    let token = c.get(&format!("SELECT nonce_issue('s', {long})"));
    c.expect(&format!("SELECT outcome FROM nonce_peek('s', '{token}')"), "valid");
    c.lease("leased", long);
    c.expect("SELECT outcome FROM idem_claim('s', 'leased', 'f')", "in_progress");
    // Whatever was stored must be readable, or a dump would fail.
    for table in ["claims", "nonces", "tokens"] {
        c.expect(&format!("SELECT bool_and(t::text::idem.{table} = t) FROM idem.{table} t"), "t");
    }
}
