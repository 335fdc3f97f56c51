//! Which answers survive the promotion of a synchronous standby.

use crate::link::{CONFIRM, Failure, Link};
use crate::servers::Servers;
use std::thread::{self, JoinHandle};

const PAY: &str = "SELECT idem_once('s', 'k'); INSERT INTO payments VALUES (1)";
const RETRY: &str = "SELECT idem_once('s', 'k')";

fn without_standby() -> Servers {
    let servers = Servers::pair("");
    servers.primary.connect("postgres").run("CREATE EXTENSION idem; CREATE TABLE payments (n int)");
    servers.stop_standby();
    servers
}

/// Returns once the statement's commit is waiting for the standby.
fn commit(servers: &Servers, sql: &str) -> JoinHandle<Result<Vec<String>, Failure>> {
    let (mut link, sql) = (Link::open(servers.primary.config("postgres")).unwrap(), sql.to_owned());
    let thread = thread::spawn(move || link.send(&sql));
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    servers.primary.connect("postgres").until(waiting, "1");
    thread
}

#[test]
fn a_commit_that_gave_up_on_the_standby_replays_but_is_lost_with_its_effect() {
    let mut servers = without_standby();
    let mut conn = servers.primary.connect("postgres");
    let first = commit(&servers, PAY);
    conn.expect(RETRY, "in_progress");

    conn.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    assert!(matches!(first.join().unwrap(), Err(Failure::Unconfirmed)));
    conn.expect(RETRY, "replay");
    let confirmed = commit(&servers, &format!("{RETRY}; {CONFIRM}"));

    servers.fail_over();
    assert!(matches!(confirmed.join().unwrap(), Err(Failure::Error(_))));
    let mut conn = servers.primary.connect("postgres");
    conn.expect("SELECT count(*) FROM payments", "0");
    conn.expect(&format!("BEGIN; {RETRY}; ROLLBACK"), "execute");
}

#[test]
fn a_nonce_spent_without_synchronous_commit_survives_a_crash() {
    let servers = Servers::alone("synchronous_commit = off\nwal_writer_delay = 10s");
    let spend = "SELECT nonce_try_spend('s', 'n')";
    servers.primary.connect("postgres").run("CREATE EXTENSION idem");
    servers.primary.connect("postgres").expect(spend, "t");
    servers.crash();
    servers.primary.connect("postgres").expect(spend, "f");
}
