//! `idem_inspect`, `idem_forget`, and who may call what.

use harness::{Conn, Db};
use std::sync::{Arc, Mutex};

const KEYS: &str = "
    SELECT idem_once('s', 'complete'), idem_once('s2', 'complete'), idem_once('s', 'expired', ttl => '1 ms'),
           idem_claim('s', 'running', '', lease => '1 hour'), idem_claim('s', 'lapsed', '', lease => '1 ms'),
           pg_sleep(0.002)";

#[test]
fn inspect_shows_each_state_and_changes_nothing() {
    let db = Db::new();
    let (mut app, mut admin) = (db.connect(), db.connect());
    app.run(KEYS);
    app.run("BEGIN; SELECT idem_claim('s', 'open', '')");
    admin.run("BEGIN READ ONLY");
    for (key, row) in [
        ("complete", "complete|1|f|t"),
        ("running", "running|1|t|f"),
        ("lapsed", "lapsed|1|t|f"),
        ("open", "running|1|f|f"),
        ("expired", ""),
        ("absent", ""),
    ] {
        let columns = "state, attempt, lease_end_time IS NOT NULL, complete_time IS NOT NULL";
        admin.expect(&format!("SELECT {columns} FROM idem_inspect('s', '{key}')"), row);
    }
}

#[test]
fn inspect_shows_attempts_times_and_sizes() {
    let mut conn = Db::new().connect();
    conn.run("SELECT idem_claim('s', 'k', '', '2 hours', lease => '1 ms'), pg_sleep(0.002)");
    conn.run(
        "BEGIN; SELECT idem_claim('s', 'k', ''), idem_checkpoint('s', 'k', progress => '[1]')",
    );
    conn.expect(
        "SELECT attempt, progress_bytes > 0, body_bytes FROM idem_inspect('s', 'k')",
        "2|t|NULL",
    );
    conn.run("SELECT idem_complete('s', 'k', '{}', repeat('x', 100000)::bytea, 'v1'); COMMIT");
    conn.expect(
        "SELECT response_bytes > 0, body_bytes, progress_bytes, format, claim_time < complete_time,
                expire_time - complete_time FROM idem_inspect('s', 'k')",
        "t|100000|NULL|v1|t|02:00:00",
    );
}

#[test]
fn forget_erases_one_key_or_exactly_one_scope() {
    let mut conn = Db::new().connect();
    conn.run(KEYS);
    conn.expect("SELECT idem_forget('s', 'absent'), idem_forget('s', 'lapsed')", "0|1");
    conn.expect("SELECT idem_once('s', 'lapsed', 'another request')", "execute");
    conn.expect("BEGIN; SELECT idem_forget('s'); ROLLBACK; SELECT idem_forget('s')", "3\n3");
    conn.expect("SELECT scope, key FROM idem.claims ORDER BY 1", "s|running\ns2|complete");
}

#[test]
fn forget_keeps_running_claims_and_warns() {
    let db = Db::new();
    let (mut app, mut other) = (db.connect(), db.connect());
    let token = app.get("SELECT token FROM idem_claim('s', 'leased', '', lease => '1 hour')");
    app.run("BEGIN; SELECT idem_claim('s', 'open', '')");

    let warnings = Arc::new(Mutex::new(Vec::new()));
    let (mut config, heard) = (db.cluster.config(&db.name), warnings.clone());
    config.notice_callback(move |notice| heard.lock().unwrap().push(notice.to_string()));
    let mut admin = config.connect(harness::postgres::NoTls).unwrap();
    for key in ["leased", "open"] {
        let erased = admin.query_one("SELECT idem_forget('s', $1)", &[&key]).unwrap();
        assert_eq!(erased.get::<_, i64>(0), 0);
        let warning = warnings.lock().unwrap().pop().unwrap();
        assert!(warning.starts_with("WARNING: could not forget 1 running"), "{warning}");
        other.expect(&format!("SELECT idem_once('s', '{key}')"), "in_progress");
    }
    admin.execute("SELECT idem_forget('s')", &[]).unwrap();
    let warning = warnings.lock().unwrap().pop().unwrap();
    assert!(warning.starts_with("WARNING: could not forget 2 running"), "{warning}");
    app.expect("SELECT idem_forget('s')", "0");
    app.run(&format!("SELECT idem_complete('s', 'open'), idem_complete('s', 'leased', token => '{token}'); COMMIT"));
    other.expect("SELECT idem_forget('s')", "2");
}

#[test]
fn owner_of_a_forgotten_lapsed_claim_cannot_complete() {
    let mut conn = Db::new().connect();
    let token = conn.get("SELECT token FROM idem_claim('s', 'k', '', lease => '1 ms')");
    conn.until("SELECT idem_forget('s', 'k')", "1");
    let complete = format!("SELECT idem_complete('s', 'k', token => '{token}')");
    conn.expect(&complete, "ID005");
    conn.run("SELECT idem_claim('s', 'k', '', lease => '1 hour')");
    conn.expect(&complete, "ID005");
}

#[test]
fn key_does_not_execute_until_its_erasure_commits() {
    for (end, erased_again) in [("COMMIT", "0"), ("ROLLBACK", "1")] {
        let db = Db::new();
        let (mut admin, mut app) = (db.connect(), db.connect());
        app.run("SELECT idem_once('s', 'k')");
        admin.expect("BEGIN; SELECT idem_forget('s', 'k')", "1");
        assert_ne!(app.get("SELECT idem_once('s', 'k')"), "execute");
        let second = db.connect().block_on("SELECT idem_forget('s', 'k')");
        admin.run(end);
        assert_eq!(second.finish().0, erased_again);
        app.expect("SELECT idem_once('s', 'k')", "execute");
    }
}

#[test]
fn protected_functions_keys_can_be_inspected_and_forgotten() {
    let mut conn = Db::new().connect();
    conn.run(
        "CREATE FUNCTION pay(account int) RETURNS int LANGUAGE sql AS 'SELECT 1';
         SELECT idem_protect('pay(int)', '{account}')",
    );
    conn.run("SELECT pay_once('a', 7), pay_once('b', 7)");
    let scope = "idem_scope('public', 'pay_once', '7')";
    conn.expect(&format!("SELECT state FROM idem_inspect({scope}, 'a')"), "complete");
    conn.expect(&format!("SELECT idem_forget({scope}, 'a'), idem_forget({scope})"), "1|1");
}

#[test]
fn bad_arguments_erase_nothing() {
    let mut conn = Db::new().connect();
    conn.run("SELECT idem_once('s', 'k')");
    for (call, error) in [
        ("idem_forget(NULL)", "22004"),
        ("idem_forget('')", "22023"),
        ("idem_forget('s', '')", "22023"),
        ("idem_inspect('s', NULL)", "22004"),
        ("idem_grant(NULL)", "22004"),
    ] {
        conn.expect(&format!("SELECT {call}"), error);
    }
    conn.expect("BEGIN READ ONLY; SELECT idem_forget('s')", "25006");
    conn.expect("ROLLBACK; SELECT idem_once('s', 'k')", "replay");
}

#[test]
fn only_administrators_administer_and_monitors_only_watch() {
    let db = Db::new();
    let [app, monitor, operator] = [(); 3].map(|()| db.new_role());
    db.connect().run(&format!(
        "SELECT idem_grant('{app}'); GRANT pg_monitor TO {monitor};
         GRANT EXECUTE ON FUNCTION idem_gc, idem_inspect, idem_forget TO {operator}"
    ));
    for (source, allowed) in [
        ("idem.stats", Some(&monitor)),
        ("idem_doctor()", Some(&monitor)),
        ("idem_gc()", Some(&operator)),
        ("idem_inspect('s', 'k')", Some(&operator)),
        ("idem_forget('s')", Some(&operator)),
        ("idem_once('s', 'k')", Some(&app)),
        ("idem.recovery_points", None),
        ("idem.claims", None),
        ("idem_grant('pg_monitor')", None),
        ("idem_distribute()", None),
    ] {
        for role in [&app, &monitor, &operator] {
            let mut conn: Conn = db.connect_as(role);
            let expected = if allowed == Some(role) { "t" } else { "42501" };
            conn.expect(
                &format!("SELECT count(*) >= 0 FROM {source} t WHERE t IS NOT NULL OR true"),
                expected,
            );
        }
    }
}
