//! What a middleware is told to do, from a request's arrival to its retry.

use crate::{action, begin, finish};
use harness::{Conn, Db, ISOLATION_LEVELS};

const EXECUTE: &str = "execute|NULL";
const LEASE: &str = "lease => '1 hour'";
const NOT_STORED: [i32; 9] = [401, 403, 408, 425, 429, 500, 503, 599, 999];

#[test]
fn method_and_header_decide_whether_a_request_is_tracked() {
    let mut conn = Db::new().connect();
    for (changes, expected) in [
        (&[][..], EXECUTE),
        (&["method => 'post'"], EXECUTE),
        (&["method => 'PATCH'"], "pass|NULL"),
        (&["method => 'PATCH'", "methods => '{POST,patch}'"], EXECUTE),
        (&["methods => '{}'"], "pass|NULL"),
        (&["method => 'GET'", "idempotency_key => NULL", "required => true"], "pass|NULL"),
        (&["method => 'GET'", "idempotency_key => ''", "principal => NULL"], "pass|NULL"),
        (&["idempotency_key => NULL", "principal => NULL"], "pass|NULL"),
        (&["idempotency_key => NULL", "required => true"], "respond|400"),
        (&["principal => NULL"], "22004"),
        (&["principal => ''", "client_ip => '192.0.2.1'"], "22023"),
        (&["principal => NULL", "client_ip => ''"], "22023"),
        (&["principal => NULL", "client_ip => '192.0.2.1, 192.0.2.2'"], "22023"),
        (&["client_ip => 'unknown'"], EXECUTE),
        (&["method => NULL"], "22004"),
        (&["path => NULL"], "22004"),
        (&["path => ''"], "22023"),
        (&["path => '/pay?a=1'", "query => 'a=2'"], "22023"),
        (&["ttl => '0'"], "22023"),
        (&["lease => '0'"], "22023"),
    ] {
        conn.expect(&format!("BEGIN; {}", action(changes)), expected);
        conn.run("ROLLBACK");
    }
}

#[test]
fn untracked_request_gets_no_other_column_and_writes_nothing() {
    let mut conn = Db::new().connect();
    let call = begin(&["idempotency_key => NULL"]);
    conn.expect(&format!("BEGIN READ ONLY; SELECT {call}"), "(pass,,,,,,,,)");
    conn.expect(&action(&[]), "25006");
}

#[test]
fn result_has_the_documented_columns() {
    let mut conn = Db::new().connect();
    let statement = conn.client.prepare(&format!("SELECT * FROM {}", begin(&[]))).unwrap();
    let columns: Vec<_> =
        statement.columns().iter().map(|it| format!("{} {}", it.name(), it.type_())).collect();
    assert_eq!(
        columns.join(", "),
        "action text, status int4, headers jsonb, body bytea, scope text, key text, token text, \
         operation_id uuid, progress jsonb"
    );
}

/// Asserts an RFC 9457 refusal, which hands the middleware no claim.
#[track_caller]
fn expect_problem(conn: &mut Conn, changes: &[&str], status: i32, code: &str) {
    let query = format!(
        "SELECT action, status, headers -> 0, p -> 'status', p ->> 'code',
                p ?& '{{type,title,detail}}', num_nonnulls(scope, key, token, operation_id, progress)
         FROM {}, CAST(convert_from(body, 'UTF8') AS jsonb) p",
        begin(changes)
    );
    let content_type = r#"["Content-Type", "application/problem+json"]"#;
    conn.expect(&query, &format!("respond|{status}|{content_type}|{status}|{code}|t|0"));
}

#[test]
fn missing_or_invalid_key_is_a_400_problem() {
    let mut conn = Db::new().connect();
    let missing = ["idempotency_key => NULL", "required => true"];
    expect_problem(&mut conn, &missing, 400, "idempotency_key_missing");
    for key in [
        "''",
        "' '",
        "'\"\"'",
        "'a b'",
        "'\"a b\"'",
        "'a, b'",
        "'é'",
        r"E'a\x7f'",
        r"E'a\nb'",
        "repeat('k', 256)",
    ] {
        let key = format!("idempotency_key => {key}");
        expect_problem(&mut conn, &[&key], 400, "idempotency_key_invalid");
    }
}

#[test]
fn duplicate_gets_409_then_the_response_and_another_request_gets_422() {
    for level in ISOLATION_LEVELS {
        let db = Db::new();
        let (mut first, mut second) = (db.connect(), db.connect());
        first.expect(&format!("BEGIN; {}", action(&[])), EXECUTE);
        second.run(&format!("BEGIN ISOLATION LEVEL {level}"));
        for step in [&finish("201")[..], "COMMIT"] {
            expect_problem(&mut second, &[], 409, "request_in_progress");
            second.expect(
                &format!(
                    "SELECT headers #>> '{{1,0}}', (headers #>> '{{1,1}}')::int >= 1 FROM {}",
                    begin(&[])
                ),
                "Retry-After|t",
            );
            expect_problem(
                &mut second,
                &["query => 'a'"],
                422,
                "key_reused_with_different_request",
            );
            first.run(step);
        }
        second.expect(&action(&[]), "respond|201");
        second.expect(&format!("{}; COMMIT", action(&["query => 'a'"])), "respond|422");
    }
}

#[test]
fn waiting_duplicate_gets_the_response() {
    let db = Db::new();
    let mut first = db.connect();
    first.expect(&format!("BEGIN; {}", action(&[])), EXECUTE);
    let duplicate = db.connect().block_on(&action(&["wait => '10 minutes'"]));
    first.run(&format!("{}; COMMIT", finish("201")));
    assert_eq!(duplicate.finish().0, "respond|201");
}

#[test]
fn key_is_free_after_its_ttl() {
    let mut conn = Db::new().connect();
    conn.run(&format!("{}; {}", action(&["ttl => '1 millisecond'"]), finish("201")));
    conn.until(&format!("BEGIN; {}; ROLLBACK", action(&[])), EXECUTE);
}

#[test]
fn begin_cannot_commit_without_finish() {
    let mut conn = Db::new().connect();
    conn.expect(&action(&[]), "ID006");
    conn.expect(&finish("201"), "ID005");
    conn.expect(&finish("500"), "ID005");
}

#[test]
fn unstored_status_leaves_only_a_rollback_and_the_retry_executes() {
    let mut conn = Db::new().connect();
    for status in NOT_STORED {
        conn.expect(&format!("BEGIN; {}", action(&[])), EXECUTE);
        conn.expect(&finish(&status.to_string()), "f");
        conn.expect("COMMIT", "ID006");
    }
}

#[test]
fn unstored_status_ends_a_lease_and_the_retry_recovers() {
    let mut conn = Db::new().connect();
    let claim = format!("SELECT action, operation_id, progress, token FROM {}", begin(&[LEASE]));
    let first = conn.get(&claim);
    let [_, operation, _, token] = first.split('|').collect::<Vec<_>>()[..] else { panic!() };
    let mut token = token.to_owned();
    conn.run(&format!("SELECT idem_checkpoint('http:user:ann:POST:/pay', 'k', '{token}', '7')"));
    for status in NOT_STORED {
        conn.expect(&action(&[LEASE]), "respond|409");
        conn.expect(&finish(&format!("{status}, token => '{token}'")), "f");
        conn.expect(&action(&[LEASE, "query => 'a'"]), "respond|422");
        let recovered = conn.get(&claim);
        conn.expect(&finish(&format!("201, token => '{token}'")), "ID005");
        token =
            recovered.strip_prefix(&format!("recover|{operation}|7|")).expect(&recovered).into();
    }
    conn.expect(&finish("201"), "ID005");
    conn.expect(&finish(&format!("201, token => '{token}'")), "t");
    conn.expect(&action(&[]), "respond|201");
}

#[test]
fn lapsed_lease_is_recovered() {
    let mut conn = Db::new().connect();
    conn.expect(&action(&["lease => '1 millisecond'"]), EXECUTE);
    conn.until(&action(&[LEASE]), "recover|NULL");
}

#[test]
fn returned_scope_key_and_token_work_with_idem_release() {
    let mut conn = Db::new().connect();
    let long = "path => '/' || repeat(':', 100000)";
    for changes in [&[LEASE][..], &[], &[long, "principal => repeat(':', 320)"]] {
        let release =
            format!("SELECT action, idem_release(scope, key, token) FROM {}", begin(changes));
        conn.expect(&release, "execute|t");
        conn.expect(&release, "execute|t");
    }
}

#[test]
fn key_that_idem_complete_finished_is_not_replayed_or_run() {
    let mut conn = Db::new().connect();
    conn.run(&format!("SELECT idem_complete(scope, key, '{{}}') FROM {}", begin(&[])));
    conn.expect(&action(&[]), "ID007");
}
