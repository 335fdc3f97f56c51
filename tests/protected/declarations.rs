//! What `idem_protect` writes, and what it refuses.

use crate::{PAY, database, protected_pay, runs_once};

#[test]
fn wrapper_has_the_key_first_and_the_same_defaults_and_result() {
    let (_db, mut conn) = database(PAY);
    conn.expect(
        "SELECT idem_protect('pay(bigint,numeric,text)', scope => '{account_id}')",
        "pay_once(text,bigint,numeric,text)",
    );
    conn.expect(
        "SELECT pg_get_function_arguments('pay_once'::regproc),
                pg_get_function_result('pay_once'::regproc)",
        "idempotency_key text, account_id bigint, amount numeric, note text DEFAULT 'none'::text\
         |payments",
    );
}

#[test]
fn bad_declaration_is_refused_with_a_reason_and_a_hint() {
    let (_db, mut conn) = protected_pay("");
    conn.run(
        "CREATE FUNCTION taken(boolean) RETURNS int RETURN 1;
         CREATE FUNCTION many() RETURNS SETOF int LANGUAGE sql AS 'SELECT 1'",
    );
    let long_name = format!("'{{account_id}}', name => '{}'", "n".repeat(64));
    for (arguments, reason) in [
        ("'{}'", "scope is empty"),
        ("'{}', tenant => 'account_id'", "scope is empty"),
        ("'{acount_id}'", "neither an argument nor"),
        ("'{NULL}'", "neither an argument nor"),
        ("'{$4}'", "neither an argument nor"),
        ("'{nothing()}'", "neither an argument nor"),
        ("'{nowhere.nothing()}'", "neither an argument nor"),
        ("ARRAY['1); DROP TABLE payments; SELECT now()']", "neither an argument nor"),
        ("'{account_id}', tenant => 'tenant_id'", "neither an argument nor"),
        ("'{many()}'", "does not return one value"),
        ("'{now()}'", "another scope"),
        ("'{gen_random_uuid()}'", "another scope"),
        ("'{account_id}', ignore => '{nte}'", "no argument \"nte\""),
        ("'{account_id}', ignore => '{NULL}'", "no argument"),
        ("'{account_id}', ttl => '0'", "ttl must be"),
        ("'{account_id}', wait => '-1s'", "wait must not"),
        ("'{account_id}', name => 'taken'", "taken by"),
        ("'{account_id}', name => 'pay'", "taken by"),
        ("'{account_id}', name => ''", "empty or too long"),
        (&long_name, "empty or too long"),
    ] {
        let error = conn.error(&format!("SELECT idem_protect('pay'::regproc, {arguments})"));
        assert_eq!(error.code().code(), "22023", "{arguments}: {error}");
        assert!(error.message().contains(reason) && error.hint().is_some(), "{arguments}: {error}");
    }
    for arguments in ["NULL, '{a}'", "'pay'::regproc, NULL"] {
        conn.expect(&format!("SELECT idem_protect({arguments})"), "22004");
    }
}

#[test]
fn function_that_cannot_be_wrapped_is_refused() {
    let (_db, mut conn) = database(
        "CREATE TYPE holder AS (cursors refcursor[]); CREATE DOMAIN held AS holder;
         SET check_function_bodies = off",
    );
    for (definition, reason) in [
        ("FUNCTION f(a int) RETURNS int STABLE", "not VOLATILE"),
        ("FUNCTION f(a int) RETURNS int IMMUTABLE", "not VOLATILE"),
        ("PROCEDURE f(a int)", "procedure"),
        ("FUNCTION f() RETURNS trigger", "trigger"),
        ("FUNCTION f() RETURNS event_trigger", "trigger"),
        ("FUNCTION f(a anyelement) RETURNS anyelement", "polymorphic"),
        ("FUNCTION f(a int, b record) RETURNS int", "pseudo-type"),
        ("FUNCTION f(a int) RETURNS record", "cannot be stored"),
        ("FUNCTION f(a int) RETURNS SETOF record", "cannot be stored"),
        ("FUNCTION f(a int) RETURNS refcursor", "cannot be stored"),
        ("FUNCTION f(a int) RETURNS held[]", "cannot be stored"),
        ("FUNCTION f(a int) RETURNS regproc", "cannot be stored"),
        ("FUNCTION f(a int) RETURNS TABLE (b int, c regoper)", "cannot be stored"),
        ("FUNCTION f(a int, OUT b int, OUT c record)", "cannot be stored"),
        ("FUNCTION f(a int, b timestamptz = now()) RETURNS int", "differ on each retry"),
        ("FUNCTION f(a int, b date = current_date) RETURNS int", "differ on each retry"),
        ("FUNCTION f(a int = 1, OUT b int, c uuid = gen_random_uuid())", "differ on each retry"),
        ("FUNCTION f(a float = random()) RETURNS int", "another scope"),
        ("FUNCTION f(a int, \"$1\" int) RETURNS int", "like a position"),
        ("FUNCTION f(a int, OUT column2 int, OUT int)", "like a position"),
    ] {
        conn.run(&format!("BEGIN; CREATE {definition} LANGUAGE plpgsql AS 'BEGIN END'"));
        let error = conn.error("SELECT idem_protect('f'::regproc, '{a}')");
        assert_eq!(error.code().code(), "22023", "{definition}: {error}");
        assert!(error.message().contains(reason) && error.hint().is_some(), "{error}");
        conn.run("ROLLBACK");
    }
}

#[test]
fn varying_default_is_allowed_when_ignored() {
    let (_db, mut conn) = database(
        "CREATE FUNCTION f(a int, at timestamptz = clock_timestamp()) RETURNS timestamptz
             LANGUAGE sql AS 'SELECT ran(); SELECT at';
         SELECT idem_protect('f'::regproc, '{a}', ignore => '{at}')",
    );
    let first = conn.get("SELECT f_once('k', 1)");
    conn.expect("SELECT f_once('k', 1)", &first);
}

#[test]
fn defaults_survive_the_settings_of_the_declaring_session() {
    let (db, mut conn) = database(
        r"CREATE FUNCTION f(a text = 'it''s \ %s $$', b date = '2001-02-03', c float = '0.30000000000000004',
              d interval = '-1 day +2 hours', e text[] = '{NULL}') RETURNS text
          LANGUAGE sql AS 'SELECT ran(); SELECT concat_ws(''|'', a, b, c, d, e[1] IS NULL)'",
    );
    let mut odd = db.connect();
    odd.run(
        "SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5; SET IntervalStyle = sql_standard;
         SET quote_all_identifiers = on; SET array_nulls = off;
         SET standard_conforming_strings = off",
    );
    conn.run("SELECT idem_protect('f'::regproc, '{a}')");
    odd.run("SELECT idem_protect('f'::regproc, '{a}')");
    let expected = r"it's \ %s $$|2001-02-03|0.30000000000000004|-1 days +02:00:00|t";
    runs_once(&mut conn, "SELECT f_once('k')", expected);
}

#[test]
fn require_tenant_refuses_a_declaration_without_one() {
    let (db, _) = database(PAY);
    db.connect().run(&format!("ALTER DATABASE {} SET idem.require_tenant = on", db.name));
    let mut conn = db.connect();
    conn.expect("SELECT idem_protect('pay'::regproc, '{account_id}')", "22023");
    conn.run("SELECT idem_protect('pay'::regproc, '{account_id}', tenant => 'note')");
}

#[test]
fn overloads_need_different_names_and_never_share_keys() {
    let (_db, mut conn) = database(
        "CREATE FUNCTION f(a int) RETURNS text LANGUAGE sql AS $$ SELECT ran(); SELECT 'int' $$;
         CREATE FUNCTION f(a text) RETURNS text LANGUAGE sql AS $$ SELECT ran(); SELECT 'text' $$;
         SELECT idem_protect('f(int)', '{a}')",
    );
    conn.expect("SELECT idem_protect('f(text)', '{a}')", "22023");
    conn.expect("SELECT idem_protect('f(text)', '{a}', name => 'g')", "g(text,text)");
    runs_once(&mut conn, "SELECT f_once('k', 1)", "int");
    runs_once(&mut conn, "SELECT g('k', '1')", "text");
}

#[test]
fn wrapper_and_function_can_each_be_dropped() {
    let (_db, mut conn) = protected_pay("");
    conn.run("SELECT pay_once('k', 42, 1); BEGIN; DROP FUNCTION pay");
    conn.expect("SELECT pay_once('k', 42, 1)", "42883");
    conn.run("ROLLBACK; DROP FUNCTION pay_once");
    conn.expect("SELECT id FROM pay(42, 1)", "2");
}
