//! Which answers survive a crash, and the promotion of a synchronous standby.

use crate::link::{Failure, Link};
use crate::servers::Servers;
use harness::Conn;
use std::thread::{self, JoinHandle};

const PAY: &str = "SELECT idem_once('s', 'k'); INSERT INTO payments VALUES (1)";
const RETRY: &str = "SELECT idem_once('s', 'k')";
const WAITING: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

fn connect(servers: &Servers) -> Conn {
    servers.primary.connect("postgres")
}

fn with_standby_stopped() -> Servers {
    let servers = Servers::pair("");
    connect(&servers).run(
        "CREATE EXTENSION idem; CREATE TABLE payments (n integer);
         CREATE TABLE mail AS SELECT nonce_issue('s', '1 day') AS token",
    );
    servers.stop_standby();
    servers
}

/// Returns once the statement's commit is waiting for the standby.
#[track_caller]
fn commit(servers: &Servers, sql: &str) -> JoinHandle<Result<Vec<String>, Failure>> {
    let mut conn = connect(servers);
    let count = format!("SELECT count(*) {WAITING}");
    let before = conn.number(&count);
    let (mut link, sql) = (Link::open(servers.primary.config("postgres")).unwrap(), sql.to_owned());
    let thread = thread::spawn(move || link.send(&sql));
    conn.until(&count, &(before + 1).to_string());
    thread
}

#[test]
fn a_result_that_the_standby_lacks_is_never_replayed_and_is_lost_with_its_effect() {
    let mut servers = with_standby_stopped();
    let mut conn = connect(&servers);
    let first = commit(&servers, PAY);
    conn.expect(RETRY, "in_progress");

    conn.run(&format!("SELECT pg_cancel_backend(pid) {WAITING}"));
    assert!(matches!(first.join().unwrap(), Err(Failure::Unconfirmed)));
    conn.expect("SELECT count(*) FROM payments", "1");
    let retry = connect(&servers).block_on(RETRY);
    conn.run(&format!("SELECT pg_cancel_backend({})", retry.pid));
    assert_eq!(retry.finish().0, "57014");

    servers.fail_over();
    let mut conn = connect(&servers);
    conn.expect("SELECT count(*) FROM payments", "0");
    conn.expect(&format!("BEGIN; {RETRY}; ROLLBACK"), "execute");
}

#[test]
fn a_replay_after_a_crash_waits_until_the_standby_has_the_result() {
    let mut servers = with_standby_stopped();
    let first = commit(&servers, PAY);
    servers.crash();
    assert!(matches!(first.join().unwrap(), Err(Failure::Error(_))));

    let retry = connect(&servers).block_on(RETRY);
    servers.start_standby();
    assert_eq!(retry.finish().0, "replay");

    servers.stop_standby();
    servers.fail_over();
    let mut conn = connect(&servers);
    conn.expect("SELECT count(*) FROM payments", "1");
    conn.expect(&format!("SET synchronous_commit = local; {RETRY}"), "replay");
}

#[test]
fn spends_redemptions_and_leases_wait_for_the_standby_whatever_synchronous_commit_says() {
    let servers = with_standby_stopped();
    let calls = [
        ("off", "SELECT nonce_spend('s', 'a')", "t"),
        ("local", "SELECT nonce_spend('s', 'b')", "t"),
        ("off", "SELECT outcome FROM mail, nonce_redeem('s', token)", "redeemed"),
        ("off", "SELECT outcome FROM idem_claim('s', 'k', '', lease => '1 day')", "execute"),
    ];
    let waiting = calls.map(|(level, sql, expected)| {
        (commit(&servers, &format!("SET synchronous_commit = {level}; {sql}")), expected)
    });
    servers.start_standby();
    for (call, expected) in waiting {
        assert_eq!(call.join().unwrap().unwrap(), [expected]);
    }
}

#[test]
fn a_nonce_spent_without_synchronous_commit_survives_a_crash() {
    let servers = Servers::alone("synchronous_commit = off\nwal_writer_delay = 10s");
    let spend = "SELECT nonce_try_spend('s', 'n')";
    connect(&servers).run("CREATE EXTENSION idem");
    connect(&servers).expect(spend, "t");
    servers.crash();
    connect(&servers).expect(spend, "f");
}
