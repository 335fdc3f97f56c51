//! Who can protect and call, and what their `search_path` cannot change.

use crate::{COUNTER, PAY, database, protected_pay, runs_once};
use harness::{Conn, Db};

/// A role that can call idem, and create objects in `public`.
fn application(db: &Db) -> (String, Conn) {
    let role = db.new_role();
    db.connect().run(&format!(
        "SELECT idem_grant('{role}'); GRANT CREATE ON SCHEMA public TO {role};
         GRANT SELECT ON runs TO {role}"
    ));
    let conn = db.connect_as(&role);
    (role, conn)
}

#[test]
fn only_the_owner_can_protect_and_need_not_be_superuser() {
    let (db, _) = database("");
    let ((_, mut owner), (_, mut other)) = (application(&db), application(&db));
    let protect = "SELECT idem_protect('pay'::regproc, '{account_id}')";
    owner.run(PAY);
    other.expect(protect, "42501");
    owner.run(protect);
    owner.run(protect);
    runs_once(&mut owner, "SELECT id FROM pay_once('k', 42, 1)", "1");
    owner.run("DROP FUNCTION pay_once");
}

#[test]
fn every_call_needs_execute_on_the_function() {
    let (db, mut admin) = protected_pay(", required => false");
    admin.run("ALTER FUNCTION pay SECURITY DEFINER; REVOKE ALL ON FUNCTION pay FROM PUBLIC");
    let (role, mut conn) = application(&db);
    let call = "SELECT id FROM pay_once('k', 42, 1)";
    conn.expect(call, "42501");
    conn.expect("SELECT pay_once(NULL, 42, 1)", "42501");
    admin.run(&format!("GRANT EXECUTE ON FUNCTION pay TO {role}"));
    runs_once(&mut conn, call, "1");
    admin.run(&format!("REVOKE EXECUTE ON FUNCTION pay FROM {role}"));
    conn.expect(call, "42501");
    conn.expect("SELECT pay_once('k', 42, 2)", "42501");
}

#[test]
fn wrapper_lends_no_rights() {
    let (db, mut admin) = protected_pay("");
    application(&db).1.expect("SELECT pay_once('k', 42, 1)", "42501");
    admin.run("ALTER FUNCTION pay SECURITY DEFINER");
    db.connect_as(&db.new_role()).expect("SELECT pay_once('k', 42, 1)", "42501");
}

#[test]
fn replay_needs_no_usage_on_the_schema_of_the_result_type() {
    let (db, mut admin) = database(
        "CREATE SCHEMA private; CREATE TYPE private.state AS ENUM ('paid');
         CREATE TABLE private.payments (state private.state)",
    );
    let (_, mut conn) = application(&db);
    for (i, (shape, columns, expected)) in [
        ("(a int) RETURNS private.payments", "'paid'::private.state", "paid"),
        ("(a int) RETURNS SETOF private.payments", "'paid'::private.state", "paid"),
        ("(a int) RETURNS private.state[]", "'{paid}'::private.state[]", "{paid}"),
        ("(a int, OUT b private.payments)", "'paid'::private.state", "paid"),
        ("(a int, OUT b private.state, OUT c int)", "'paid'::private.state, 1", "paid|1"),
    ]
    .into_iter()
    .enumerate()
    {
        admin.run(&format!(
            "CREATE FUNCTION f{i}{shape} LANGUAGE sql SECURITY DEFINER
                 AS $$ SELECT ran(); SELECT {columns} $$;
             SELECT idem_protect('f{i}(int)', '{{a}}')"
        ));
        runs_once(&mut conn, &format!("SELECT * FROM f{i}_once('k', 1)"), expected);
    }
}

/// Puts other objects under the names that a careless declaration or wrapper would use.
const SHADOWS: &str = "
    CREATE SCHEMA shadow;
    CREATE FUNCTION shadow.wrong(text, text) RETURNS boolean LANGUAGE plpgsql
        AS $$ BEGIN RAISE 'a shadow was called'; END $$;
    CREATE OPERATOR shadow.= (function = shadow.wrong, leftarg = text, rightarg = text);
    CREATE OPERATOR shadow.~ (function = shadow.wrong, leftarg = text, rightarg = text);
    CREATE OPERATOR shadow.|| (function = shadow.wrong, leftarg = text, rightarg = text);
    CREATE FUNCTION shadow.f(text) RETURNS text RETURN 'wrong';
    CREATE FUNCTION shadow.current_database() RETURNS name RETURN NULL;
    CREATE TYPE shadow.text AS ENUM (); CREATE TYPE shadow.bytea AS ENUM ();
    CREATE TYPE shadow.record AS ENUM (); CREATE TYPE shadow.regprocedure AS ENUM ();
    CREATE TABLE shadow.pg_proc ();";

#[test]
fn search_path_changes_nothing_in_a_declaration_or_a_call() {
    let (db, mut admin) = database(SHADOWS);
    for (shape, key) in [
        ("(a text) RETURNS text", "scalar"),
        ("(a text) RETURNS SETOF text", "set"),
        ("(a text, OUT b text)", "out"),
        ("(a text) RETURNS TABLE (b text)", "table"),
    ] {
        admin.run(&format!(
            "CREATE FUNCTION f{shape} LANGUAGE sql AS 'SELECT public.ran(); SELECT a'"
        ));
        let mut conn = db.connect();
        conn.run("SET search_path = shadow, pg_catalog");
        conn.run(
            "SELECT public.idem_protect('public.f(pg_catalog.text)', '{a}',
                                        tenant => 'pg_catalog.current_database()')",
        );
        runs_once(&mut conn, &format!("SELECT * FROM public.f_once('{key}', 'x')"), "x");
        admin.run("DROP FUNCTION f, f_once");
    }
}

#[test]
fn wrapper_works_wherever_the_extension_is_installed() {
    for schema in ["idem", "\"Odd one\""] {
        let mut conn = Db::empty("").connect();
        conn.run(&format!(
            "CREATE SCHEMA {schema}; CREATE EXTENSION idem SCHEMA {schema}; {COUNTER} {PAY}
             SELECT {schema}.idem_protect('pay'::regproc, '{{account_id}}'); SET search_path = ''"
        ));
        runs_once(&mut conn, "SELECT id FROM public.pay_once('k', 42, 1)", "1");
    }
}

#[test]
fn naming_another_function_reaches_no_result() {
    let (db, mut admin) = protected_pay("");
    admin.run("REVOKE ALL ON FUNCTION pay FROM PUBLIC; SELECT pay_once('k', 42, 1)");
    let enter = |function: &str| {
        format!(
            "SELECT idem.enter('{function}', 'public:pay_once:42', 'k', true, NULL, NULL, 42, 1, 'none')
                 IS NOT NULL"
        )
    };
    admin.expect(&enter("pay(bigint,numeric,text)"), "t");
    application(&db).1.expect(&enter("now()"), "ID002");
}

#[test]
fn rows_of_a_type_altered_during_the_query_are_refused() {
    let (db, _) = database("");
    application(&db).1.expect(
        "CREATE TYPE t AS (a text);
         DECLARE c CURSOR FOR SELECT md5(a) FROM idem.replay_rows(
             idem.encode((SELECT r FROM (SELECT 2147483644::int8 a) r)), NULL::t);
         ALTER TYPE t ALTER ATTRIBUTE a TYPE int8;
         FETCH c",
        "ID007",
    );
}
