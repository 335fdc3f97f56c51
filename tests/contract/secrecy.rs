//! Errors and the server's log never hold a key, nonce, token, fingerprint or response.

use crate::support::*;
use harness::Cluster;

const SECRET: &str = "hunter2";

#[test]
fn errors_and_logs_hold_no_secret() {
    let cluster = Cluster::start(
        "log_min_messages = debug1\nlog_error_verbosity = verbose\nlog_lock_waits = on
         deadlock_timeout = 1ms\nlog_parameter_max_length_on_error = -1
         autovacuum = off\nidem.gc_interval = 0",
    );
    let [mut c, mut holder] = [(); 2].map(|()| cluster.connect("postgres"));
    // PostgreSQL logs a failed statement's text, so the secrets come from a table.
    c.run(&format!(
        "CREATE EXTENSION idem;
         CREATE TABLE t AS
         SELECT x, to_jsonb(x) j, nonce_issue('s', '1 hour', to_jsonb(x)) issued,
                (idem_claim('leased', x, x, lease => '1 us')).token,
                idem_once('done', x, x), nonce_spend('done', x)
         FROM (VALUES ('{SECRET}')) v(x)"
    ));
    let mut secrets = vec![SECRET.into(), hex(SECRET)];
    secrets.extend(c.get("SELECT issued, token FROM t").split('|').map(String::from));

    let mut fails = |prepare: &str, call: &str, code: &str| {
        c.run(&format!("BEGIN; SET LOCAL lock_timeout = '20ms'; {prepare}"));
        let error = c.error(&format!("SELECT {call} FROM t; COMMIT"));
        assert_eq!(error.code().code(), code, "{call}: {error}");
        let fields = format!("{error:?}");
        assert!(!secrets.iter().any(|secret| fields.contains(secret)), "{call}: {fields}");
        c.run("ROLLBACK");
    };
    for (call, code) in [
        ("idem_claim('s', x, j)", "ID006"),
        ("idem_complete('s', x, j, x::bytea)", "ID005"),
        ("idem_complete('done', x, j, token => token)", "ID005"),
        ("idem_release('leased', x, x)", "ID005"),
        ("idem_checkpoint('leased', x, issued, j)", "ID005"),
        ("idem_complete('leased', x, j, format => '!', token => token)", "22023"),
        ("idem_claim('s', x, x, '0')", "22023"),
        ("idem_claim(NULL, x, x)", "22004"),
        ("idem_claim('s', repeat(x, 200), x)", "54000"),
        ("idem_scope(x, NULL::text)", "22004"),
        ("nonce_spend('done', x)", "ID003"),
        ("nonce_spend('s', x, '2000-01-01')", "ID004"),
        ("nonce_spend('s', repeat(x, 2000))", "54000"),
        ("nonce_redeem('', issued)", "22023"),
    ] {
        fails("", call, code);
    }
    let small = "SET idem.max_response_size = 1";
    fails(small, "idem_complete('leased', x, j, token => token)", "54000");
    fails(small, "idem_checkpoint('leased', x, token, j)", "54000");
    fails(small, "nonce_issue('s', '1 hour', j)", "54000");
    fails("SET TRANSACTION READ ONLY", "idem_claim('s', x, x)", "25006");
    // PostgreSQL's own error for this would show the whole row.
    fails("ALTER TABLE idem.claims ADD CHECK (false) NOT VALID", "idem_once('s', x, x)", "55000");

    holder.run(
        "BEGIN; SELECT nonce_spend('s', x), nonce_redeem('s', issued),
                       idem_claim('leased', x, x) FROM t",
    );
    fails("", "nonce_spend('s', x)", "55P03");
    fails("", "nonce_redeem('s', issued)", "55P03");
    fails("", "idem_complete('leased', x, j, token => token)", "55P03");
    fails(
        "SET LOCAL statement_timeout = '500ms'",
        "idem_claim('leased', x, x, wait => '1 h')",
        "57014",
    );

    let log = cluster.log();
    assert!(log.contains("nonce_already_used"), "{log}");
    assert!(!secrets.iter().any(|secret| log.contains(secret)), "{log}");
}
