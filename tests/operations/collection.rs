//! What is collected, by `idem_gc` and by the worker that calls start.

use crate::server::*;
use harness::{Db, eventually};

#[test]
fn each_kind_of_call_starts_a_collector_without_preload() {
    let (server, mut conn) = start(&[EAGER]);
    for call in [
        "idem_once('s', 'k')",
        "idem_claim('s', 'leased', 'f', lease => '1 hour')",
        "nonce_spend('s', random()::text)",
        "nonce_issue('s', '1 hour')",
    ] {
        conn.until(&format!("SELECT count(*) {COLLECTOR}"), "0");
        add_expired(&mut conn, 3);
        eventually(&format!("{call} starts a collector"), || {
            conn.run(&format!("SELECT {call}"));
            conn.get("SELECT backlog_rows FROM idem.stats") == "0"
        });
    }
    conn.expect(&format!("SELECT count(*) {LAUNCHER}"), "0");
    assert_quiet(&server);
}

#[test]
fn ordinary_role_on_short_connections_starts_one_collector_an_interval() {
    let (server, mut admin) = start(&["idem.gc_interval = '1h'"]);
    admin.run("CREATE ROLE app LOGIN; SELECT idem_grant('app')");
    let call = || {
        let mut app = harness::Conn::new(server.config("postgres").user("app")).unwrap();
        app.run("BEGIN; SELECT idem_once('s', 'k'); ROLLBACK");
    };
    add_expired(&mut admin, 2);
    call();
    admin.until("SELECT last_gc_rows FROM idem.stats", "6");
    add_expired(&mut admin, 1);
    (0..10).for_each(|_| call());
    admin.expect(ROWS, "1|1|1");
}

#[test]
fn lack_of_a_worker_slot_is_not_the_callers_error() {
    let (server, mut conn) = start(&[EAGER, "max_worker_processes = 0"]);
    add_expired(&mut conn, 1);
    conn.expect("SELECT idem_once('s', 'k'), nonce_spend('s', 'n')", "execute|t");
    conn.expect("SELECT ok FROM idem_doctor() WHERE check_name = 'worker_slots'", "f");
    conn.expect("SELECT idem_gc()", "3");
    assert_quiet(&server);
}

#[test]
fn gc_removes_what_has_expired_and_nothing_else() {
    let mut conn = Db::new().connect();
    conn.run(
        "SET idem.abandon_after = '1ms';
         SELECT idem_once('gone', 'complete', ttl => '1 ms'),
                idem_claim('gone', 'abandoned', 'f', ttl => '1 ms', lease => '1 ms'),
                nonce_spend('gone', 'n', expires_at => clock_timestamp() + '1 s', clock_skew => '0'),
                nonce_issue('gone', '1 ms');
         RESET idem.abandon_after;
         SELECT idem_once('kept', 'complete'), nonce_spend('kept', 'for ever'), nonce_issue('kept', '1 hour'),
                idem_claim('kept', 'lapsed', 'f', ttl => '1 ms', lease => '1 ms'),
                idem_claim('kept', 'running', 'f', ttl => '1 ms', lease => '1 hour')",
    );
    conn.run("SELECT pg_sleep(1.01); SET idem.gc_grace = '1h'");
    conn.expect("SELECT idem_gc()", "0");
    conn.expect("SET idem.gc_grace = 0; SELECT idem_gc()", "4");
    conn.expect(ROWS, "3|1|1");
    conn.expect("SELECT DISTINCT scope FROM idem.claims", "kept");
}

#[test]
fn ttl_counts_from_completion_though_the_collector_looks_earlier() {
    let mut conn = Db::new().connect();
    conn.run("SET idem.gc_grace = 0; SELECT idem_once('s', 'k')");
    conn.run("UPDATE idem.claims SET collect_at = now() - interval '1 day'");
    conn.expect("SELECT idem_gc(), idem_once('s', 'k')", "0|replay");
    conn.run("UPDATE idem.claims SET expires_at = clock_timestamp(), collect_at = least(collect_at, now())");
    conn.until("SELECT idem_gc()", "1");
}

#[test]
fn gc_obeys_max_rows_across_batches_and_tables() {
    let mut conn = Db::new().connect();
    add_expired(&mut conn, 10);
    conn.run("SET idem.gc_batch_size = 3");
    for (max_rows, answer) in
        [("-1", "22023"), ("0", "0"), ("1", "1"), ("13", "13"), ("NULL", "16"), ("5", "0")]
    {
        conn.expect(&format!("SELECT idem_gc({max_rows})"), answer);
    }
    conn.expect("BEGIN READ ONLY; SELECT idem_gc()", "25006");
}

#[test]
fn gc_skips_rows_that_other_transactions_hold() {
    let db = Db::new();
    let (mut app, mut first, mut second) = (db.connect(), db.connect(), db.connect());
    app.run("SELECT idem_once('s', i::text, ttl => '1 ms'), pg_sleep(0.002) FROM generate_series(1, 3) i");
    app.expect("BEGIN; SELECT idem_once('s', '1', ttl => '1 ms'), pg_sleep(0.002)", "execute|");
    first.expect("SET idem.gc_grace = 0; BEGIN; SELECT idem_gc(1)", "1");
    second.expect("SET idem.gc_grace = 0; SELECT idem_gc()", "1");
    app.expect("SET idem.gc_grace = 0; SELECT idem_gc(), idem_once('s', '1')", "0|replay");
}

#[test]
fn claim_of_a_key_that_is_being_collected_waits_and_executes() {
    for end in ["COMMIT", "ROLLBACK"] {
        let db = Db::new();
        let mut collector = db.connect();
        collector.run("SET idem.gc_grace = 0; SELECT idem_once('s', 'k', ttl => '1 ms')");
        collector.run("BEGIN");
        collector.until("SELECT idem_gc()", "1");
        let claim = db.connect().block_on("SELECT idem_once('s', 'k')");
        collector.run(end);
        assert_eq!(claim.finish().0, "execute");
    }
}

#[test]
fn idle_pass_reads_a_few_pages_however_many_rows_are_live() {
    let mut conn = Db::new().connect();
    conn.run(
        "SET idem.force_statements = off;
         SELECT count(idem_once('s', i::text)), count(nonce_spend('s', i::text)) FROM generate_series(1, 20000) i;
         SELECT idem_gc()",
    );
    let plan = conn.get("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT idem_gc()");
    let plan = &serde_json::from_str::<serde_json::Value>(&plan).unwrap()[0]["Plan"];
    let pages =
        ["Shared Hit Blocks", "Shared Read Blocks"].map(|name| plan[name].as_u64().unwrap());
    assert!(pages[0] + pages[1] < 100, "{plan}");
}
