//! Claims that commit while open.

use crate::support::*;
use harness::Db;

const HOUR: &str = "'1 hour'";
const VERBS: [&str; 3] = ["complete", "release", "checkpoint"];

#[test]
fn leased_claim_commits_open_and_then_needs_its_token() {
    let [mut c, mut later] = connections();
    let (token, another) = (c.lease("k", HOUR), c.lease("another", HOUR));
    for verb in VERBS {
        c.expect(&format!("SELECT idem_{verb}('s', 'k')"), "ID005");
        for wrong in [&another, "", &token[1..], &format!("{token}0")] {
            c.expect(&with_token(verb, wrong), "ID005");
        }
        later.probe(&with_token(verb, &token), "t");
    }
    later.steps(&[
        (CLAIM, "in_progress"),
        (&with_token("complete", &token), "t"),
        (CLAIM, "replay"),
    ]);
    for verb in VERBS {
        later.expect(&with_token(verb, &token), "ID005");
    }
}

#[test]
fn released_lease_frees_the_key_and_its_token() {
    let [mut c] = connections();
    let token = c.lease("k", HOUR);
    c.steps(&[(&with_token("release", &token), "t"), (LEASE, "execute")]);
    c.expect(&with_token("complete", &token), "ID005");
}

#[test]
fn stalled_owner_is_refused_after_a_takeover_and_its_writes_roll_back() {
    let [mut owner, mut taker] = connections();
    owner.run("CREATE TABLE effects ()");
    for level in harness::ISOLATION_LEVELS {
        for verb in VERBS {
            owner.run("TRUNCATE idem.claims");
            let stale = owner.lease("k", INSTANT);
            owner
                .run(&format!("BEGIN ISOLATION LEVEL {level}; INSERT INTO effects DEFAULT VALUES"));
            let token = taker.lease("k", HOUR);
            owner.steps(&[(&with_token(verb, &stale), "ID005"), ("COMMIT", "")]);
            taker.steps(&[("SELECT count(*) FROM effects", "0"), (&with_token(verb, &token), "t")]);
        }
    }
}

#[test]
fn each_recovery_makes_all_earlier_tokens_stale() {
    let [mut c] = connections();
    let tokens = [INSTANT; 3].map(|lease| c.lease("k", lease));
    c.expect("SELECT attempt FROM idem.recovery_points", "3");
    for (token, answer) in tokens.iter().zip(["ID005", "ID005", "t"]) {
        c.expect(&with_token("complete", token), answer);
    }
}

#[test]
fn lapsed_lease_that_nobody_took_over_is_still_held() {
    let [mut c] = connections();
    let token = c.lease("k", INSTANT);
    for verb in VERBS {
        c.probe(&with_token(verb, &token), "t");
    }
}

#[test]
fn late_completion_waits_for_an_uncommitted_takeover() {
    for (end, answer, afterwards) in
        [("COMMIT", "ID005", "in_progress"), ("ROLLBACK", "t", "replay")]
    {
        let [mut owner, mut taker] = connections();
        let token = owner.lease("k", INSTANT);
        taker.expect(&format!("BEGIN; {LEASE}"), "recover");
        let completing = owner.block_on(&with_token("complete", &token));
        taker.run(end);
        assert_eq!(completing.finish().0, answer);
        taker.expect(CLAIM, afterwards);
    }
}

#[test]
fn lapsed_lease_is_not_recovered_while_its_owner_is_writing() {
    let [mut owner, mut taker] = connections();
    let token = owner.lease("k", INSTANT);
    taker.run("SET statement_timeout = '1min'");
    for verb in VERBS {
        owner.run(&format!("BEGIN; {}", with_token(verb, &token)));
        taker.steps(&[(LEASE, "in_progress"), ("SELECT key FROM idem_recover('s', '1 hour')", "")]);
        owner.run("ROLLBACK");
    }
    taker.expect(LEASE, "recover");
}

#[test]
fn lease_does_not_lapse_before_it_commits() {
    let [mut owner, mut other] = connections();
    owner.run("BEGIN");
    owner.lease("k", INSTANT);
    for c in [&mut owner, &mut other] {
        c.steps(&[(LEASE, "in_progress"), ("SELECT key FROM idem_recover('s', '1 hour')", "")]);
    }
}

#[test]
fn takeover_that_rolls_back_leaves_the_claim_as_it_was() {
    let [mut c] = connections();
    let token = c.lease("k", INSTANT);
    c.run(&format!("SELECT idem_checkpoint('s', 'k', '{token}', '1')"));
    let before = c.get("TABLE idem.claims");
    c.probe(&format!("{LEASE}; SELECT idem_checkpoint('s', 'k', progress => '2')"), "recover\nt");
    c.run(&format!("BEGIN; SAVEPOINT s; {CLAIM}; ROLLBACK TO s; COMMIT"));
    c.steps(&[("TABLE idem.claims", &before), (&with_token("complete", &token), "t")]);
}

#[test]
fn recovery_without_a_lease_must_finish_in_its_transaction() {
    let [mut c] = connections();
    let token = c.lease("k", INSTANT);
    c.expect(CLAIM, "ID006");
    c.expect(&format!("{CLAIM}; SELECT idem_checkpoint('s', 'k', progress => '1')"), "ID006");
    c.probe(&format!("{CLAIM}; {}", with_token("complete", &token)), "ID005");
    c.steps(&[(&format!("{CLAIM}; {COMPLETE}"), "recover\nt"), (CLAIM, "replay")]);
}

#[test]
fn once_never_takes_over_a_lease() {
    let [mut c] = connections();
    let token = c.lease("k", INSTANT);
    c.steps(&[
        (ONCE, "in_progress"),
        ("SELECT idem_once('s', 'k', 'f', wait => '10 ms')", "in_progress"),
        (&with_token("complete", &token), "t"),
        (ONCE, "replay"),
    ]);
}

#[test]
fn waiter_recovers_when_the_lease_ends() {
    let [mut owner, waiter] = connections();
    let token = owner.lease("k", HOUR);
    let waiting = waiter.block_on(&format!("BEGIN; {WAIT}"));
    owner.run(&format!("SELECT idem_checkpoint('s', 'k', '{token}', lease => '50 ms')"));
    assert_eq!(waiting.finish().0, "recover");
}

#[test]
fn different_request_is_a_mismatch_in_every_state() {
    let [mut c, mut other] = connections();
    let mut step = |sql: &str| {
        let answer = c.get(&format!("BEGIN; {sql}"));
        for end in ["COMMIT", "SELECT 1"] {
            for lease in ["NULL", HOUR] {
                let changed =
                    format!("SELECT outcome FROM idem_claim('s', 'k', 'g', NULL, {lease})");
                other.expect(&changed, "mismatch");
                c.expect(&changed, "mismatch");
            }
            c.run(end);
        }
        answer
    };
    let lease = "SELECT token FROM idem_claim('s', 'k', 'f', lease => '1 hour')";
    let token = step(lease);
    step(&format!("SELECT idem_checkpoint('s', 'k', '{token}', '1', {INSTANT})"));
    let token = step(lease);
    step(&with_token("complete", &token));
}

#[test]
fn checkpoint_renews_the_lease_and_null_keeps_what_there_is() {
    let [mut c] = connections();
    let token = c.lease("k", HOUR);
    for (arguments, progress, lease) in [
        ("NULL, NULL", "NULL", "1 hour"),
        ("'[1]', NULL", "[1]", "1 hour"),
        ("NULL, '2 hours'", "[1]", "2 hours"),
        ("'null', NULL", "null", "2 hours"),
        ("'[2.50]', '1 minute'", "[2.50]", "1 minute"),
    ] {
        let before = c.now();
        c.expect(&format!("SELECT idem_checkpoint('s', 'k', '{token}', {arguments})"), "t");
        let saved = format!(
            "SELECT progress, lease_end_time - interval '{lease}' BETWEEN {before} AND now()
             FROM idem.recovery_points"
        );
        c.expect(&saved, &format!("{progress}|t"));
    }
}

#[test]
fn progress_survives_every_takeover() {
    let [mut c] = connections();
    let token = c.lease("k", INSTANT);
    let large = "(SELECT jsonb_agg(md5(i::text)) FROM generate_series(1, 1000) i)";
    c.run(&format!("SELECT idem_checkpoint('s', 'k', '{token}', {large})"));
    for from in [
        format!("idem_claim('s', 'k', 'f', lease => {INSTANT})"),
        format!("idem_recover('s', {INSTANT})"),
        format!("idem_claim('s', 'k', 'f', lease => {INSTANT})"),
    ] {
        c.expect(&format!("SELECT progress = {large} FROM {from}"), "t");
    }
}

#[test]
fn recovery_point_lasts_for_the_later_of_its_ttl_and_abandon_after() {
    let [mut c] = connections();
    c.run("SET idem.gc_grace = 0");
    for (abandon_after, ttl, kept) in
        [("DEFAULT", INSTANT, "7 days"), ("0", HOUR, "01:00:00"), ("DEFAULT", "'9 days'", "9 days")]
    {
        c.run(&format!("TRUNCATE idem.claims; SET idem.abandon_after = {abandon_after}"));
        c.run(&format!("SELECT idem_claim('s', 'k', 'f', {ttl}, {INSTANT})"));
        c.expect("SELECT abandon_time - lease_end_time FROM idem.recovery_points", kept);
        c.expect("SELECT idem_gc()", "0");
        c.probe(CLAIM, "recover");
    }
}

#[test]
fn live_lease_outlasts_its_ttl() {
    let [mut c] = connections();
    c.run("SET idem.gc_grace = 0; SET idem.abandon_after = 0");
    c.run(&format!("SELECT idem_claim('s', 'k', 'f', {INSTANT}, {HOUR})"));
    c.steps(&[("SELECT idem_gc()", "0"), (CLAIM, "in_progress")]);
}

#[test]
fn abandoned_recovery_point_is_absent() {
    let [mut c] = connections();
    c.run("SET idem.gc_grace = 0; SET idem.abandon_after = 0");
    let token =
        c.get(&format!("SELECT token FROM idem_claim('s', 'k', 'f', {INSTANT}, {INSTANT})"));
    c.probe(CHANGED, "execute");
    c.steps(&[
        (&with_token("complete", &token), "ID005"),
        ("SELECT key FROM idem_recover('s', '1 hour')", ""),
        ("SELECT key FROM idem.recovery_points", ""),
        ("SELECT idem_gc()", "1"),
    ]);
}

#[test]
fn operation_id_never_changes_for_a_request() {
    let db = Db::new();
    let mut c = db.connect();
    let claim =
        |more: &str| format!("SELECT outcome, operation_id FROM idem_claim('s', 'k', 'f'{more})");
    let id = c.get("BEGIN; SELECT operation_id FROM idem_claim('s', 'k', 'f'); ROLLBACK");
    for (sql, expected) in [
        (format!("{}; {RELEASE}", claim("")), "execute|ID\nt"),
        (format!("{}; {COMPLETE}", claim(&format!(", ttl => {INSTANT}"))), "execute|ID\nt"),
        (claim(&format!(", lease => {INSTANT}")), "execute|ID"),
        (claim(&format!(", lease => {INSTANT}")), "recover|ID"),
        (format!("SELECT operation_id FROM idem_recover('s', {INSTANT})"), "ID"),
    ] {
        c.expect(&sql, &expected.replace("ID", &id));
    }
    let mut restored = dump_and_restore(&db).1.connect();
    restored.expect(&format!("{}; {COMPLETE}", claim("")), &format!("recover|{id}\nt"));
    restored.expect(&claim(""), &format!("replay|{id}"));
}

#[test]
fn operation_id_depends_on_scope_key_and_fingerprint() {
    let [mut c] = connections();
    let mut ids =
        ["'s', 'k', 'f'", "'t', 'k', 'f'", "'s', 'l', 'f'", "'s', 'k', 'g'"].map(|request| {
            c.get(&format!("BEGIN; SELECT operation_id FROM idem_claim({request}); ROLLBACK"))
        });
    ids.sort();
    assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");
}
