//! A server that can write no more. A limit on the size of its files stands in for a full disk:
//! it needs no privileges, and PostgreSQL treats the failed write alike.

use crate::servers::Servers;
use harness::{Cluster, eventually, program, run};

/// A body that does not compress, and differs from run to run of a request.
const SCHEMA: &str = "
CREATE EXTENSION idem;
CREATE TABLE ledger (request integer, digest text);
CREATE FUNCTION request(n integer) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    claim record := idem_claim('s', n::text, '');
BEGIN
    IF claim.outcome = 'execute' THEN
        claim.body := (SELECT string_agg(uuid_send(gen_random_uuid()), '') FROM generate_series(1, 8192));
        INSERT INTO ledger VALUES (n, md5(claim.body));
        PERFORM idem_complete('s', n::text, body => claim.body), nonce_spend('s', n::text);
    END IF;
    RETURN claim.outcome || ' ' || md5(claim.body);
END $$";

fn restart_with_limit(cluster: &Cluster, megabytes: usize) {
    cluster.pg_ctl(&["stop"]);
    let script = format!(
        "ulimit -f {} && exec \"$IDEM_BINDIR/pg_ctl\" start -t 300 -D \"$0\" -l \"$0/log\"",
        megabytes * 2048
    );
    run(program("/bin/sh").args(["-c", &script]).arg(&cluster.data));
}

/// Fills the server, and checks it after a restart with room. Returns the log of the failure.
fn fill(megabytes: usize) -> String {
    let servers = Servers::alone("restart_after_crash = off");
    let cluster = &servers.primary;
    cluster.connect("postgres").run(SCHEMA);
    cluster.connect("postgres").run("SELECT pg_switch_wal()");
    restart_with_limit(cluster, megabytes);

    let mut conn = cluster.connect("postgres");
    let request = |n: usize| format!("SELECT request({n})");
    let acknowledged: Vec<_> = (0..1000).map_while(|n| conn.try_get(&request(n)).ok()).collect();
    let failed = acknowledged.len();
    assert!((1..1000).contains(&failed), "{failed} requests were acknowledged");

    // The server may have stopped by itself.
    _ = program("pg_ctl").args(["stop", "-m", "immediate", "-D"]).arg(&cluster.data).output();
    eventually("the server stops", || !cluster.data.join("postmaster.pid").exists());
    let log = cluster.log();
    cluster.pg_ctl(&["start"]);

    let mut conn = cluster.connect("postgres");
    for (n, response) in acknowledged.iter().enumerate() {
        let digest = response.strip_prefix("execute ").unwrap();
        conn.expect(&request(n), &format!("replay {digest}"));
        conn.expect(&format!("SELECT digest FROM ledger WHERE request = {n}"), digest);
        conn.expect(&format!("SELECT nonce_spend('s', '{n}')"), "ID003");
    }
    let retry = conn.get(&request(failed));
    let (_, digest) = retry.split_once(' ').unwrap();
    conn.expect(&format!("SELECT digest FROM ledger WHERE request = {failed}"), digest);
    log
}

#[test]
fn a_full_disk_under_the_tables_loses_nothing_acknowledged() {
    // A WAL segment has 16 MB, so a table is the first to reach the limit.
    let log = fill(17);
    assert!(log.contains("could not extend file"), "{log}");
}

#[test]
fn a_full_disk_under_the_wal_loses_nothing_acknowledged() {
    let log = fill(4);
    assert!(log.contains("PANIC:  could not write to log file"), "{log}");
}
