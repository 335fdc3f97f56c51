//! Crashes and standbys.

use crate::support::*;
use harness::Cluster;

const CRASH: [&str; 3] = ["restart", "-m", "immediate"];

#[test]
fn spend_survives_a_crash_without_synchronous_commit() {
    let cluster =
        Cluster::start("synchronous_commit = off\nwal_writer_delay = 10s\nautovacuum = off");
    let token = cluster.connect("postgres").get(
        "SET synchronous_commit = on; CREATE EXTENSION idem; SELECT nonce_issue('s', '1 hour')",
    );
    let redeem = format!("SELECT outcome FROM nonce_redeem('s', '{token}')");
    // Each is the last commit before its crash, so that no other flushes it.
    for (sql, before, after) in [
        (SPEND, "t", "ID003"),
        ("SAVEPOINT s; SELECT nonce_try_spend('s', 'm'); RELEASE s", "t", "f"),
        ("SELECT nonce_spend('s', 'o'); SET LOCAL synchronous_commit = off", "t", "ID003"),
        (&redeem, "redeemed", "used"),
        (LEASE, "execute", "in_progress"),
    ] {
        let mut c = cluster.connect("postgres");
        // The WAL writer may be asleep, and would wake to flush a first commit.
        c.run("SELECT pg_logical_emit_message(true, '', '')");
        c.expect(&format!("BEGIN; {sql}"), before);
        let written = c.get("SELECT pg_current_wal_insert_lsn(); COMMIT");
        c.expect(&format!("SELECT pg_current_wal_flush_lsn() > '{written}'"), "t");
        cluster.pg_ctl(&CRASH);
        cluster.connect("postgres").probe(sql, after);
    }
}

#[test]
fn crash_frees_open_keys_and_keeps_finished_and_prepared_ones() {
    let cluster = Cluster::start("");
    let [mut open, mut c] = [(); 2].map(|()| cluster.connect("postgres"));
    c.run("CREATE EXTENSION idem");
    open.run(&format!("BEGIN; {CLAIM}; {SPEND}"));
    c.run("BEGIN; SELECT idem_once('s', 'prepared'); PREPARE TRANSACTION 'p'");
    c.run("SELECT idem_claim('s', 'done', 'f'); SELECT idem_complete('s', 'done', '7')");
    cluster.pg_ctl(&CRASH);
    cluster.connect("postgres").steps(&[
        (ONCE, "execute"),
        (SPEND, "t"),
        ("SELECT outcome, response FROM idem_claim('s', 'done', 'f')", "replay|7"),
        ("SELECT idem_once('s', 'prepared')", "in_progress"),
        ("COMMIT PREPARED 'p'", ""),
        ("SELECT idem_once('s', 'prepared')", "replay"),
    ]);
}

#[test]
fn standby_admits_nothing_until_it_is_promoted() {
    let primary = Cluster::start("");
    let mut c = primary.connect("postgres");
    c.run(&format!("CREATE EXTENSION idem; {ONCE}; {SPEND}"));
    let token = c.get("SELECT nonce_issue('s', '1 hour')");
    let standby = primary.standby("");
    let mut c = standby.connect("postgres");
    for call in WRITES {
        c.expect(&format!("SELECT {call}"), "25006");
    }
    c.expect(&format!("SELECT outcome FROM nonce_peek('s', '{token}')"), "valid");
    standby.pg_ctl(&["promote"]);
    c.until(ONCE, "replay");
    c.steps(&[(SPEND, "ID003"), ("SELECT idem_once('s', 'new')", "execute")]);
}
