//! Nodes that die.

use crate::nodes::{COORDINATOR, Nodes};
use harness::{Conn, eventually};

const CRASH: [&str; 3] = ["restart", "-m", "immediate"];

/// A transaction that is ready to commit, with its claim on worker 1 and its effect on worker 2.
fn begin(nodes: &Nodes) -> (Conn, String) {
    let mut keys = std::iter::repeat_with(|| nodes.key_on(1, "s"));
    let key = keys.find(|key| nodes.holder("effects", key) == 2).unwrap();
    let mut app = nodes.app(COORDINATOR);
    app.run(&format!(
        "BEGIN; SELECT idem_claim('s', '{key}', ''); INSERT INTO effects VALUES ('s', '{key}');
         SELECT idem_complete('s', '{key}')"
    ));
    (app, key)
}

fn expect(nodes: &Nodes, key: &str, outcome: &str, effects: &str) {
    let mut app = nodes.app(COORDINATOR);
    app.expect(&format!("SELECT idem_once('s', '{key}')"), outcome);
    app.expect(&format!("SELECT count(*) FROM effects WHERE key = '{key}'"), effects);
}

#[test]
fn worker_killed_at_any_step_of_commit_leaves_both_key_and_effect_or_neither() {
    needs_citus!();
    let nodes = Nodes::start("");
    for victim in [1, 2] {
        let (mut app, key) = begin(&nodes);
        nodes.0[victim].pg_ctl(&CRASH);
        assert!(app.try_get("COMMIT").is_err());
        expect(&nodes, &key, "execute", "0");
    }

    // To stop between the two phases, the coordinator waits for a standby that is not there.
    nodes.0[COORDINATOR]
        .configure("synchronous_commit = local\nsynchronous_standby_names = absent");
    nodes.0[COORDINATOR].pg_ctl(&["restart"]);
    let mut admin = nodes.admin(COORDINATOR);
    for victim in [1, 2] {
        let (mut app, key) = begin(&nodes);
        let pid = app.get("SET LOCAL synchronous_commit = on; SELECT pg_backend_pid()");
        let commit = std::thread::spawn(move || app.answer("COMMIT"));
        admin.until(
            &format!("SELECT wait_event FROM pg_stat_activity WHERE pid = {pid}"),
            "SyncRep",
        );
        nodes.0[victim].pg_ctl(&CRASH);
        admin.run(&format!("SELECT pg_cancel_backend({pid})"));
        assert_eq!(commit.join().unwrap(), "");

        // The victim's half is still prepared, and a retry must not run.
        let (outcome, effects) = if victim == 1 { ("in_progress", "1") } else { ("replay", "0") };
        expect(&nodes, &key, outcome, effects);
        eventually("Citus finishes the commit", || {
            nodes.admin(COORDINATOR).run("SELECT recover_prepared_transactions()");
            nodes.admin(victim).number("SELECT count(*) FROM pg_prepared_xacts") == 0
        });
        expect(&nodes, &key, "replay", "1");
    }
}

#[test]
fn spend_survives_a_crash_of_its_node_with_asynchronous_commit() {
    needs_citus!();
    let nodes = Nodes::start("synchronous_commit = off\nwal_writer_delay = '10s'");
    let spend = "SELECT nonce_try_spend('s', 'n')";
    nodes.0.iter().for_each(|node| node.connect("postgres").run("CHECKPOINT"));
    nodes.app(COORDINATOR).expect(spend, "t");
    nodes.0.iter().for_each(|node| node.pg_ctl(&CRASH));
    nodes.app(COORDINATOR).expect(spend, "f");

    // Nothing fails open while a node is down.
    let key = nodes.key_on(1, "s");
    nodes.0[1].pg_ctl(&["stop"]);
    let error = nodes.app(COORDINATOR).error(&format!("SELECT idem_once('s', '{key}')"));
    assert_eq!(error.code().code(), "08006");
}
