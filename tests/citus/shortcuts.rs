//! Calls that write without a lookup: a spend, and the end of a claim that was just made.

use crate::nodes::{COORDINATOR, Nodes};
use harness::ISOLATION_LEVELS;

#[test]
fn nonce_spent_since_the_snapshot_is_used_at_every_level() {
    needs_citus!();
    for level in ISOLATION_LEVELS {
        let (nodes, s) = Nodes::shared();
        let mut late = nodes.app(COORDINATOR);
        late.run(&format!("BEGIN ISOLATION LEVEL {level}"));
        let spend = |nonce| {
            format!(
                "SELECT DISTINCT nonce_try_spend('{s}', '{nonce}' || i) FROM generate_series(1, 20) i"
            )
        };
        late.expect(&spend("own"), "t");
        nodes.app(1).expect(&spend("other"), "t");
        late.expect(&spend("other"), "f");
        late.expect(&spend("own"), "f");
        late.run("COMMIT");
        nodes.app(2).expect(&spend("own"), "f");
    }
}

#[test]
fn expired_nonce_gives_way_to_a_new_proof() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let mut app = nodes.app(1);
    let spend = |age| format!("SELECT nonce_try_spend('{s}', 'n', now(), '{age}', '0')");
    app.until(&spend("200 ms"), "t");
    app.until(&spend("1 hour"), "t");
    nodes.app(2).expect(&spend("1 hour"), "f");
}

#[test]
fn claim_that_is_gone_cannot_be_completed_at_any_level() {
    needs_citus!();
    for level in ISOLATION_LEVELS {
        let (nodes, s) = Nodes::shared();
        let mut app = nodes.app(COORDINATOR);
        let complete = format!("SELECT idem_complete('{s}', 'k')");
        let release = format!("SELECT idem_release('{s}', 'k')");
        for end in ["ROLLBACK TO a", &complete, &release] {
            app.run(&format!("BEGIN ISOLATION LEVEL {level}; SAVEPOINT a"));
            app.run(&format!("SELECT idem_claim('{s}', 'k', 'f'); {end}"));
            app.expect(&complete, "ID005");
            app.run("ROLLBACK");
        }
    }
}

#[test]
fn completion_follows_a_checkpoint_in_the_same_transaction() {
    needs_citus!();
    for level in ISOLATION_LEVELS {
        let (nodes, s) = Nodes::shared();
        let mut app = nodes.app(COORDINATOR);
        app.run(&format!("BEGIN ISOLATION LEVEL {level}"));
        for (key, lease) in [("plain", "NULL"), ("leased", "'1 hour'")] {
            app.run(&format!("SELECT idem_claim('{s}', '{key}', 'f', lease => {lease})"));
            app.run(&format!("SELECT idem_checkpoint('{s}', '{key}', NULL, '[1]')"));
            app.run(&format!("SELECT idem_checkpoint('{s}', '{key}', NULL)"));
            app.run(&format!("SELECT idem_complete('{s}', '{key}', '2')"));
        }
        app.run("COMMIT");
        nodes.admin(1).expect(
            &format!(
                "SELECT count(*), min(response::text), count(progress), count(token)
                 FROM idem.claims WHERE scope = '{s}'"
            ),
            "2|2|0|0",
        );
    }
}

#[test]
fn recovered_claim_is_completed_whole_in_the_same_transaction() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let mut app = nodes.app(1);
    let claim = format!("FROM idem_claim('{s}', 'k', 'f', ttl => '3 days'");
    let token = app.get(&format!("SELECT token {claim}, lease => '1 hour')"));
    let progress = "(SELECT jsonb_agg(md5(i::text)) FROM generate_series(1, 5000) i)";
    app.run(&format!("SELECT idem_checkpoint('{s}', 'k', '{token}', {progress}, '1 ms')"));
    app.run("SELECT pg_sleep(0.002); BEGIN");
    app.expect(&format!("SELECT outcome, progress = {progress} {claim})"), "recover|t");
    app.run(&format!("SELECT idem_complete('{s}', 'k', '7'); COMMIT"));
    nodes.admin(2).expect(
        &format!(
            "SELECT response, attempt, progress, expires_at - completed_at, collect_at = expires_at
             FROM idem.claims WHERE scope = '{s}'"
        ),
        "7|2|NULL|3 days|t",
    );
}

#[test]
fn spend_whose_window_closes_during_its_wait_is_refused_and_leaves_nothing() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let (mut first, mut late) = (nodes.app(1), nodes.app(COORDINATOR));
    let spend = format!("SELECT nonce_try_spend('{s}', 'n')");
    first.expect(&format!("BEGIN; {spend}"), "t");
    let closes = late.get("BEGIN; SELECT clock_timestamp() + '3 s'");
    let short =
        format!("SELECT nonce_try_spend('{s}', 'n', clock_skew => '0', expires_at => '{closes}')");
    let give_up = || first.run(&format!("SELECT pg_sleep_until('{closes}'); ROLLBACK"));
    assert_eq!(nodes.blocked(&mut late, &short, give_up), "f");
    late.expect(&format!("{spend}; COMMIT"), "t");
    first.expect(&spend, "f");
}
