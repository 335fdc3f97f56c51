//! Nonces that callers bring.

use crate::support::*;

#[test]
fn first_spend_succeeds_and_every_reuse_is_rejected() {
    let [mut c] = connections();
    c.steps(&[
        (&format!("{SPEND}; {TRY_SPEND}"), "t\nf"),
        (SPEND, "ID003"),
        (TRY_SPEND, "f"),
        ("SELECT nonce_spend('s', 'n', now())", "ID003"),
        ("SELECT nonce_spend('other', 'n')", "t"),
        ("SELECT nonce_try_spend('s', n) FROM unnest('{a,b,a}'::text[]) n", "t\nt\nf"),
    ]);
}

#[test]
fn nonces_keys_and_tokens_never_see_each_other() {
    let [mut c] = connections();
    let token = c.get("SELECT nonce_issue('s', '1 hour')");
    c.steps(&[
        ("SELECT idem_once('s', 'a'), nonce_spend('s', 'a')", "execute|t"),
        ("SELECT nonce_spend('s', 'b'), idem_once('s', 'b')", "t|execute"),
        ("SELECT outcome FROM nonce_redeem('s', 'a')", "unknown"),
        (&format!("SELECT nonce_spend('s', '{token}')"), "t"),
        (&format!("SELECT outcome FROM nonce_redeem('s', '{token}')"), "redeemed"),
    ]);
}

/// The clock moves on between the argument and the decision. So a proof can be put exactly on the
/// edge that it is entering by, or just past the one that it has left by; the others need a margin.
#[test]
fn proof_is_accepted_only_inside_its_window() {
    let [mut c] = connections();
    for (arguments, accepted) in [
        ("NOW + '30 s'", true),
        ("NOW + '1 min'", false),
        ("NOW - '5 min 1 s'", true),
        ("NOW - '5 min 30.000001 s'", false),
        ("NOW + '1 h', '2 h', '1 h'", true),
        ("NOW + '1 h 1 min', '2 h', '1 h'", false),
        ("NOW - '2 h 59 min', '2 h', '1 h'", true),
        ("NOW - '3 h 1 us', '2 h', '1 h'", false),
        ("NOW, clock_skew => '0'", true),
        ("NOW + '29 s', clock_skew => '0'", false),
        ("NOW - '5 min 1 us', clock_skew => '0'", false),
        ("expires_at => NOW - '1 s'", true),
        ("expires_at => NOW - '30.000001 s'", false),
        ("expires_at => NOW - '59 min', clock_skew => '1 h'", true),
        ("expires_at => NOW - '1 us', clock_skew => '0'", false),
        ("NOW - '1 h', expires_at => NOW + '1 h'", false),
        ("NOW, expires_at => NOW - '1 min'", false),
        ("'infinity'", false),
        ("'-infinity'", false),
        ("expires_at => 'infinity'", true),
        ("expires_at => '-infinity'", false),
    ] {
        let arguments =
            arguments.replace("NOW - ", "NOW - interval ").replace("NOW", "clock_timestamp()");
        let [strict, lenient] = if accepted { ["t", "t"] } else { ["ID004", "f"] };
        c.probe(&format!("SELECT nonce_spend('s', 'n', {arguments})"), strict);
        c.probe(&format!("SELECT nonce_try_spend('s', 'n', {arguments})"), lenient);
    }
}

#[test]
fn rejected_proof_spends_nothing() {
    let [mut c] = connections();
    c.steps(&[("SELECT nonce_try_spend('s', 'n', now() + '1 h')", "f"), (SPEND, "t")]);
}

#[test]
fn nonce_is_remembered_to_the_last_instant_of_its_window() {
    let [mut c] = connections();
    for (arguments, until) in [
        ("now()", "now() + '5 min 30 s'"),
        ("now() + '1 h', '2 h', '3 h'", "now() + '6 h'"),
        ("expires_at => now() + '1 h'", "now() + '1 h 30 s'"),
        ("now(), '2 h', expires_at => now() + '1 h'", "now() + '1 h 30 s'"),
        ("now(), '1 h', '0', now() + '2 h'", "now() + '1 h'"),
        ("NULL", "'infinity'"),
        ("clock_skew => '1 s'", "'infinity'"),
    ] {
        let spend = format!("SELECT nonce_spend('s', 'n', {arguments})");
        c.probe(&format!("{spend}; SELECT expires_at = {until} FROM idem.nonces"), "t\nt");
    }
}

/// Spends the nonce with a proof that is about to expire, in a transaction that is left open.
/// Returns the statement that presents that proof.
fn spend_briefly(c: &mut harness::Conn) -> String {
    let mut lifetimes = (0..).map(|doublings| 200 << doublings);
    loop {
        let (now, lifetime) = (c.now(), lifetimes.next().unwrap());
        let spend =
            format!("SELECT nonce_try_spend('s', 'n', {now}, '{lifetime} ms', clock_skew => '0')");
        if c.get(&format!("BEGIN; {spend}")) == "t" {
            return spend;
        }
        c.run("ROLLBACK");
    }
}

const EXPIRED: &str = "SELECT expires_at < clock_timestamp() FROM idem.nonces";

#[test]
fn proof_stays_rejected_when_its_nonce_is_forgotten() {
    let [mut c] = connections();
    let spend = spend_briefly(&mut c);
    c.until(EXPIRED, "t");
    c.steps(&[(TRY_SPEND, "f"), ("COMMIT", ""), (&spend, "f")]);
    c.probe(SPEND, "t");
    c.steps(&[("SET idem.gc_grace = 0; SELECT idem_gc()", "1"), (&spend, "f")]);
}

#[test]
fn proof_that_expires_during_a_wait_is_rejected() {
    let [mut first, second] = connections();
    first.run(&format!("BEGIN; {SPEND}"));
    let spend = "SELECT nonce_spend('s', 'n', clock_timestamp(), '1 s', '0')";
    let spending = second.block_on(spend);
    first.run("SELECT pg_sleep(1.01); ROLLBACK");
    assert_eq!(spending.finish().0, "ID004");
}

#[test]
fn second_spender_waits_for_the_first() {
    let db = harness::Db::new();
    let mut first = db.connect();
    for level in harness::ISOLATION_LEVELS {
        for (sql, end, answer) in [
            (SPEND, "COMMIT", "ID003"),
            (TRY_SPEND, "COMMIT", "f"),
            (SPEND, "ROLLBACK", "t"),
            (SPEND, "ROLLBACK TO s; COMMIT", "t"),
        ] {
            first.run("TRUNCATE idem.nonces");
            first.run(&format!("BEGIN; SAVEPOINT s; {SPEND}"));
            let spending = db.connect().block_on(&format!("BEGIN ISOLATION LEVEL {level}; {sql}"));
            first.run(end);
            assert_eq!(spending.finish().0, answer, "{end} at {level}");
        }
    }
}

#[test]
fn waiting_spender_obeys_lock_timeout() {
    let [mut first, mut second] = connections();
    first.run(&format!("BEGIN; {SPEND}"));
    second.steps(&[("SET lock_timeout = '10ms'", ""), (SPEND, "55P03"), (TRY_SPEND, "55P03")]);
}

#[test]
fn nonces_spent_in_opposite_orders_are_a_detected_deadlock() {
    let [mut a, mut b] = connections();
    let spend = |nonce| format!("SELECT nonce_spend('s', '{nonce}')");
    a.run(&format!("SET deadlock_timeout = '1h'; BEGIN; {}", spend(1)));
    b.run(&format!("SET deadlock_timeout = '10ms'; BEGIN; {}", spend(2)));
    let spending = a.block_on(&spend(2));
    b.expect(&spend(1), "40P01");
    assert_eq!(spending.finish().0, "t");
}

#[test]
fn only_a_digest_of_a_nonce_is_stored() {
    let [mut c] = connections();
    c.run("SELECT nonce_spend('s', 'jti-123456')");
    let row = c.get("SELECT replace(n::text, '-', '') FROM idem.nonces n");
    assert!(!row.contains("jti") && !row.contains(&hex("jti-123456")), "{row}");
}
