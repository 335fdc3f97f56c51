//! What a call of a wrapper does.

use crate::{database, protected_pay, runs, runs_once};
use harness::ISOLATION_LEVELS;

const CALL: &str = "SELECT c.*, idem_replayed() FROM pay_once('k', 42, 10.99) c";
const FRESH: &str = "1|42|10.99|none|f";
const REPLAY: &str = "1|42|10.99|none|t";

#[test]
fn retry_returns_the_first_result_without_running() {
    let (db, mut conn) = protected_pay("");
    conn.expect(CALL, FRESH);
    conn.expect(CALL, REPLAY);
    db.connect().expect(CALL, REPLAY);
    assert_eq!(runs(&mut conn), 1);
}

#[test]
fn fingerprint_binds_the_value_of_every_argument() {
    let (_db, mut conn) = protected_pay("");
    conn.expect(CALL, FRESH);
    for (arguments, expected) in [
        ("'k', 42, 10.990", "1"),
        ("'k', 42, 10.99, 'none'", "1"),
        ("amount => 10.99, account_id => 42, idempotency_key => 'k'", "1"),
        ("'k', 42, 10.98", "ID002"),
        ("'k', 42, NULL", "ID002"),
        ("'k', 42, 10.99, ''", "ID002"),
        ("'k', 42, 10.99, NULL", "ID002"),
        ("'K', 42, 10.99", "2"),
        ("'k', 43, 10.99", "3"),
    ] {
        conn.expect(&format!("SELECT id FROM pay_once({arguments})"), expected);
    }
}

#[test]
fn ignored_argument_can_differ_on_a_retry() {
    let (_db, mut conn) = protected_pay(", ignore => '{note}'");
    conn.expect("SELECT note FROM pay_once('k', 42, 1, 'first')", "first");
    conn.expect("SELECT note FROM pay_once('k', 42, 1, 'second')", "first");
    conn.expect("SELECT note FROM pay_once('k', 42, 2, 'first')", "ID002");
}

#[test]
fn bad_key_or_scope_is_an_error_and_runs_nothing() {
    let (_db, mut conn) = protected_pay("");
    for (arguments, expected) in [
        ("NULL, 42", "22004"),
        ("'', 42", "22023"),
        ("repeat('k', 1025), 42", "54000"),
        ("'k', NULL", "22004"),
        ("repeat('k', 1024), 42", "1"),
    ] {
        conn.expect(&format!("SELECT id FROM pay_once({arguments}, 1)"), expected);
    }
}

#[test]
fn null_key_runs_untracked_unless_required() {
    let (_db, mut conn) = protected_pay(", required => false");
    conn.expect("SELECT id, idem_replayed() FROM pay_once(NULL, 42, 1)", "1|NULL");
    conn.expect("SELECT id, idem_replayed() FROM pay_once(NULL, NULL, 1)", "2|NULL");
    conn.expect("SELECT count(*) FROM idem.claims", "0");
    conn.expect("SELECT id FROM pay_once('', 42, 1)", "22023");
    runs_once(&mut conn, "SELECT id FROM pay_once('k', 42, 1)", "3");
}

#[test]
fn idem_replayed_reports_the_last_call_of_this_transaction() {
    let (_db, mut conn) = protected_pay(", required => false");
    conn.expect("BEGIN; SELECT idem_replayed()", "NULL");
    for (key, expected) in [("'k'", "f"), ("'k'", "t"), ("NULL", "NULL"), ("'k'", "t")] {
        conn.run(&format!("SELECT pay_once({key}, 42, 1)"));
        conn.expect("SELECT idem_replayed()", expected);
    }
    conn.run("COMMIT");
    conn.expect("SELECT idem_replayed()", "NULL");
}

#[test]
fn running_request_holds_its_key_at_every_isolation_level() {
    for level in ISOLATION_LEVELS {
        let (db, mut first) = protected_pay("");
        let mut second = db.connect();
        second.run(&format!("SET default_transaction_isolation = '{level}'"));
        first.expect(&format!("BEGIN; {CALL}"), FRESH);
        second.expect(CALL, "ID001");
        second.expect("SELECT pay_once('k', 42, 11)", "ID002");
        second.run("BEGIN; SELECT 1");
        first.run("COMMIT");
        second.expect(&format!("{CALL}; COMMIT"), REPLAY);
    }
}

#[test]
fn waiting_retry_replays_a_commit_and_runs_after_a_rollback() {
    for (end, expected) in [("COMMIT", REPLAY), ("ROLLBACK", "2|42|10.99|none|f")] {
        let (db, mut first) = protected_pay(", wait => '10 minutes'");
        first.expect(&format!("BEGIN; {CALL}"), FRESH);
        let retry = db.connect().block_on(CALL);
        first.run(end);
        assert_eq!(retry.finish().0, expected);
        assert_eq!(runs(&mut first), 1);
    }
}

#[test]
fn key_is_free_after_its_ttl() {
    let (_db, mut conn) = protected_pay(", ttl => '1 millisecond'");
    conn.expect(CALL, FRESH);
    conn.until(CALL, "2|42|10.99|none|f");
}

#[test]
fn error_reaches_the_caller_unchanged_and_stores_nothing() {
    let (_db, mut conn) = protected_pay("");
    let direct = conn.error("SELECT pay(42, -1)");
    let wrapped = conn.error("SELECT pay_once('k', 42, -1)");
    assert_eq!((wrapped.code(), wrapped.message()), (direct.code(), direct.message()));
    assert_eq!(wrapped.constraint(), Some("positive"));
    assert!(wrapped.where_().unwrap().starts_with(direct.where_().unwrap()));
    runs_once(&mut conn, "SELECT amount FROM pay_once('k', 42, 1)", "1");
}

#[test]
fn custom_sqlstate_and_hint_reach_the_caller() {
    let (_db, mut conn) = database(
        "CREATE FUNCTION f(a int) RETURNS SETOF int LANGUAGE plpgsql AS $$
         BEGIN RETURN NEXT 1; RAISE 'no funds' USING ERRCODE = 'PAY01', HINT = 'Top up.'; END $$;
         SELECT idem_protect('f(int)', '{a}')",
    );
    let error = conn.error("SELECT f_once('k', 1)");
    assert_eq!((error.code().code(), error.hint()), ("PAY01", Some("Top up.")));
    conn.expect("SELECT count(*) FROM idem.claims", "0");
}

#[test]
fn caught_error_or_savepoint_frees_the_key_and_lets_the_transaction_commit() {
    let (_db, mut conn) = protected_pay("");
    conn.run(
        "BEGIN;
         DO $$ BEGIN PERFORM pay_once('k', 42, -1); EXCEPTION WHEN check_violation THEN END $$;
         SAVEPOINT s; SELECT pay_once('k', 42, 2); ROLLBACK TO s;
         COMMIT",
    );
    runs_once(&mut conn, "SELECT amount FROM pay_once('k', 42, 1)", "1");
}

#[test]
fn protected_functions_call_each_other_with_one_key() {
    let (_db, mut conn) = protected_pay("");
    conn.run(
        "CREATE FUNCTION checkout(account_id bigint, k text) RETURNS int LANGUAGE sql
             AS 'SELECT id FROM pay_once(k, account_id, 10.99)';
         SELECT idem_protect('checkout'::regproc, '{account_id}')",
    );
    conn.expect(CALL, FRESH);
    conn.expect("SELECT c, idem_replayed() FROM checkout_once('k', 42, 'k') c", "1|f");
    conn.expect("SELECT c, idem_replayed() FROM checkout_once('k', 42, 'k') c", "1|t");
    runs_once(&mut conn, "SELECT checkout_once('other', 42, 'other')", "2");
}

#[test]
fn function_that_calls_itself_with_its_own_key_is_in_progress() {
    let (_db, mut conn) = database(
        "CREATE FUNCTION f(a int) RETURNS int LANGUAGE plpgsql
             AS $$ BEGIN RETURN f_once('k', a); END $$;
         SELECT idem_protect('f(int)', '{a}')",
    );
    conn.expect("SELECT f_once('k', 1)", "ID001");
}

#[test]
fn duplicates_within_one_statement_run_once() {
    let (_db, mut conn) = protected_pay("");
    conn.expect("SELECT c.id FROM unnest('{a,b,a}'::text[]) k, pay_once(k, 42, 1) c", "1\n2\n1");
    runs_once(&mut conn, "SELECT (pay_once('c', 42, 1)).*", "3|42|1|none");
}

#[test]
fn result_over_the_size_limit_undoes_the_run() {
    let (_db, mut conn) = protected_pay("");
    conn.run("SET idem.max_response_size = '1kB'");
    conn.expect("SELECT pay_once('k', 42, 1, repeat('x', 1024))", "54000");
    assert_eq!(runs(&mut conn), 0);
}

#[test]
fn read_only_transaction_cannot_call_a_wrapper() {
    let (_db, mut conn) = protected_pay("");
    conn.expect(CALL, FRESH);
    conn.expect(&format!("BEGIN READ ONLY; {CALL}"), "25006");
}

#[test]
fn idem_claim_cannot_reach_a_protected_key() {
    let (_db, mut conn) = protected_pay("");
    conn.expect(CALL, FRESH);
    conn.expect("SELECT scope, key FROM idem.claims", "public:pay_once:42|k");
    conn.expect("SELECT idem_release('public:pay_once:42', 'k')", "ID005");
    conn.expect("SELECT idem_once('public:pay_once:42', 'k')", "execute");
    conn.expect(CALL, REPLAY);
}

#[test]
fn errors_hold_neither_key_nor_arguments() {
    let (_db, mut conn) = protected_pay("");
    conn.run("SELECT pay_once('secret', 42, 1, 'secret')");
    let error = conn.error("SELECT pay_once('secret', 42, 2, 'secret')");
    assert!(error.message().starts_with("key_reused_with_different_request"));
    assert!(!format!("{error:?}").contains("secret"), "{error:?}");
}
