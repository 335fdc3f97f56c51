//! Duplicates that enter at different nodes.

use crate::load::Load;
use crate::nodes::{COORDINATOR, Nodes};
use harness::ISOLATION_LEVELS;
use std::sync::Barrier;

#[test]
fn duplicate_at_another_node_is_answered_while_the_first_is_uncommitted() {
    needs_citus!();
    for level in ISOLATION_LEVELS {
        let (nodes, s) = Nodes::shared();
        let (mut first, k) = (nodes.app(COORDINATOR), nodes.key_on(1, &s));
        let claim = |request| format!("SELECT outcome FROM idem_claim('{s}', '{k}', '{request}')");
        first.expect(&format!("BEGIN; {}", claim("f")), "execute");
        let mut duplicates = [nodes.app(1), nodes.app(2)];
        for duplicate in &mut duplicates {
            duplicate
                .expect(&format!("BEGIN ISOLATION LEVEL {level}; {}", claim("f")), "in_progress");
            duplicate.expect(&claim("other"), "mismatch");
        }
        first.run(&format!("SELECT idem_complete('{s}', '{k}'); COMMIT"));
        for duplicate in &mut duplicates {
            duplicate.expect(&claim("f"), "replay");
        }
    }
}

#[test]
fn waiting_duplicate_gets_the_first_requests_end() {
    needs_citus!();
    for (end, outcome) in [("COMMIT", "replay"), ("ROLLBACK", "execute")] {
        let (nodes, s) = Nodes::shared();
        let mut first = nodes.app(1);
        first.run(&format!("BEGIN; SELECT idem_once('{s}', 'k')"));
        let second =
            nodes.app(2).block_on(&format!("SELECT idem_once('{s}', 'k', wait => '5 min')"));
        first.run(end);
        assert_eq!(second.finish().0, outcome);
    }
}

#[test]
fn second_spender_at_another_node_waits_for_the_first() {
    needs_citus!();
    for (end, spent, redeemed) in [("COMMIT", "f", "used"), ("ROLLBACK", "t", "redeemed")] {
        let (nodes, s) = Nodes::shared();
        let (mut first, mut second) = (nodes.app(1), nodes.app(COORDINATOR));
        let token = first.get(&format!("SELECT nonce_issue('{s}', '1 hour')"));
        for (sql, answer) in [
            (format!("SELECT nonce_try_spend('{s}', 'n')"), spent),
            (format!("SELECT outcome FROM nonce_redeem('{s}', '{token}')"), redeemed),
        ] {
            first.run(&format!("BEGIN; {sql}"));
            assert_eq!(nodes.blocked(&mut second, &sql, || first.run(end)), answer);
        }
    }
}

#[test]
fn nonces_spent_in_opposite_orders_end_in_a_deadlock_error() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let (mut a, mut b) = (nodes.app(COORDINATOR), nodes.app(COORDINATOR));
    let spend = |nonce| format!("SELECT nonce_spend('{s}', '{nonce}')");
    a.run(&format!("BEGIN; {}", spend("x")));
    b.run(&format!("BEGIN; {}", spend("y")));
    let mut second = String::new();
    let first = nodes.blocked(&mut a, &spend("y"), || second = b.answer(&spend("x")));
    let mut answers = [first, second];
    answers.sort();
    assert_eq!(answers, ["40P01", "t"]);
}

#[test]
fn old_owner_waits_for_a_takeover_at_another_node_and_is_refused() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let (mut old, mut new) = (nodes.app(1), nodes.app(2));
    let token = old.get(&format!("SELECT token FROM idem_claim('{s}', 'k', 'f', lease => '1 ms')"));
    new.run("BEGIN");
    new.until(&format!("SELECT key FROM idem_recover('{s}', '1 hour')"), "k");
    old.expect(&format!("SELECT key FROM idem_recover('{s}', '1 hour')"), "");
    let complete = format!("SELECT idem_complete('{s}', 'k', token => '{token}')");
    assert_eq!(nodes.blocked(&mut old, &complete, || new.run("COMMIT")), "ID005");
}

#[test]
fn takeover_of_a_row_newer_than_the_snapshot_is_a_serialization_failure() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let (mut late, mut owner) = (nodes.app(COORDINATOR), nodes.app(1));
    let claim = |lease| format!("FROM idem_claim('{s}', 'k', 'f', lease => '{lease}')");
    let token = owner.get(&format!("SELECT token {}", claim("1 hour")));
    late.expect(
        &format!("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT outcome {}", claim("1 hour")),
        "in_progress",
    );
    owner.run(&format!(
        "SELECT idem_checkpoint('{s}', 'k', '{token}', lease => '1 ms'), pg_sleep(0.002)"
    ));
    late.expect(&format!("SELECT outcome {}", claim("1 hour")), "40001");
    late.expect(&format!("ROLLBACK; SELECT outcome {}", claim("1 hour")), "recover");
}

#[test]
fn racing_requests_through_all_nodes_have_one_effect_a_key() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    Load::during(nodes, &s, |load| load.advance(60)).check(nodes, &s, &[]);
}

#[test]
fn racing_spends_and_takeovers_through_all_nodes_have_one_winner() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let mut app = nodes.app(COORDINATOR);
    let mut contests = Vec::new();
    for n in 0..15 {
        let token = app.get(&format!("SELECT nonce_issue('{s}', '1 hour')"));
        app.run(&format!("SELECT idem_claim('{s}', '{n}', 'f', lease => '1 ms'), pg_sleep(0.002)"));
        contests.extend([
            format!("SELECT nonce_try_spend('{s}', '{n}')"),
            format!("SELECT outcome = 'redeemed' FROM nonce_redeem('{s}', '{token}')"),
            format!(
                "SELECT outcome = 'recover' FROM idem_claim('{s}', '{n}', 'f', lease => '1 hour')"
            ),
        ]);
    }
    let start = Barrier::new(3);
    let answers = std::thread::scope(|threads| {
        let racers = [0, 1, 2].map(|node| {
            let (mut app, start, contests) = (nodes.app(node), &start, &contests);
            let race = move |sql: &String| (start.wait(), app.answer(sql)).1;
            threads.spawn(move || contests.iter().map(race).collect::<Vec<_>>())
        });
        racers.map(|racer| racer.join().unwrap())
    });
    for (i, sql) in contests.iter().enumerate() {
        let mut answers = answers.each_ref().map(|answers| &answers[i]);
        answers.sort();
        assert_eq!(answers, ["f", "f", "t"], "{sql}");
    }
}
