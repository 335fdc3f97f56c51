//! Each of `idem_doctor`'s checks, as a superuser and as a monitoring role.

use crate::server::*;
use harness::{Cluster, Conn};

/// Waits until exactly these checks fail, for both roles, with a detail and a hint.
#[track_caller]
fn failing(server: &Cluster, checks: &str) {
    for role in ["postgres", "monitor"] {
        let mut conn = Conn::new(server.config("postgres").user(role)).unwrap();
        conn.until("SELECT check_name FROM idem_doctor() WHERE ok IS NOT TRUE ORDER BY 1", checks);
        conn.expect(
            "SELECT count(*), bool_and(detail <> '' AND ok = (hint IS NULL)) FROM idem_doctor()",
            "7|t",
        );
    }
}

fn healthy(settings: &str) -> (Cluster, Conn) {
    let (server, mut admin) = start(&[settings]);
    admin.run("CREATE ROLE monitor LOGIN IN ROLE pg_monitor");
    reload(&mut admin, "fsync", "on");
    failing(&server, "");
    (server, admin)
}

#[test]
fn each_bad_setting_fails_its_own_check() {
    let (server, mut admin) = healthy(PRELOAD);
    for (name, bad, good, check) in [
        ("idem.gc_interval", "0", "1min", "collection"),
        ("autovacuum", "off", "on", "autovacuum"),
        ("track_counts", "off", "on", "autovacuum"),
        ("fsync", "off", "on", "fsync"),
    ] {
        reload(&mut admin, name, bad);
        failing(&server, check);
        reload(&mut admin, name, good);
    }
    admin.run("ALTER TABLE idem.nonces SET (autovacuum_enabled = off)");
    failing(&server, "autovacuum");
    admin.expect("SELECT detail ~ 'idem.nonces' FROM idem_doctor() WHERE NOT ok", "t");
}

#[test]
fn overdue_backlog_and_other_version_are_reported_without_preload() {
    let (server, mut admin) = healthy("");
    add_expired(&mut admin, 2);
    failing(&server, "backlog");
    admin.expect("SELECT left(detail, 14) FROM idem_doctor() WHERE NOT ok", "6 expired rows");
    admin.run("SELECT idem_gc()");
    failing(&server, "");
    admin.run("UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'idem'");
    failing(&server, "version");
}

#[test]
fn long_transaction_is_named_whether_open_or_prepared() {
    let (server, mut admin) = healthy("");
    let mut old = server.connect("postgres");
    let pid = old.get("BEGIN; CREATE TABLE t (); SELECT pg_backend_pid()");
    failing(&server, "");
    // The limit is ten intervals.
    reload(&mut admin, "idem.gc_interval", "100ms");
    let detail = "SELECT detail FROM idem_doctor() WHERE check_name = 'long_transaction'";
    failing(&server, "long_transaction");
    assert!(admin.get(detail).starts_with(&format!("Process {pid} ")));
    old.run("PREPARE TRANSACTION 'p'");
    failing(&server, "long_transaction");
    assert!(admin.get(detail).starts_with("Prepared transaction"));
    old.run("ROLLBACK PREPARED 'p'");
    failing(&server, "");
}

#[test]
fn lack_of_worker_slots_is_reported() {
    // The launchers of idem and of logical replication take one each.
    let (server, _) = healthy(&format!("{PRELOAD}\nmax_worker_processes = 3"));
    server.configure("max_worker_processes = 2");
    server.pg_ctl(&["restart"]);
    failing(&server, "worker_slots");
}
