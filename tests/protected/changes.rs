//! Stored results outlive changes to the function, or say that they no longer fit.

use crate::{database, protected_pay, restored, runs, runs_once};

#[test]
fn replacing_the_function_or_protecting_it_again_keeps_results() {
    let (_db, mut conn) = protected_pay("");
    let call = "SELECT * FROM pay_once('k', 42, 1)";
    runs_once(&mut conn, call, "1|42|1|none");
    for change in [
        "CREATE OR REPLACE FUNCTION pay(account_id bigint, amount numeric, note text = 'none')
             RETURNS payments LANGUAGE sql AS $$ SELECT ran(); SELECT 7, $1, $2, 'new' $$",
        "SELECT idem_protect('pay'::regproc, '{account_id}', ttl => '1 hour', wait => '1s')",
        "DROP FUNCTION pay_once; SELECT idem_protect('pay'::regproc, '{$1}')",
    ] {
        conn.run(change);
        conn.expect(call, "1|42|1|none");
    }
    runs_once(&mut conn, "SELECT * FROM pay_once('other', 42, 1)", "7|42|1|new");
}

#[test]
fn table_that_changes_replays_by_column_name() {
    let (_db, mut conn) = protected_pay("");
    let call = "SELECT * FROM pay_once('secret', 42, 10.99, 'secret')";
    runs_once(&mut conn, call, "1|42|10.99|secret");
    for (change, expected) in [
        ("ADD fee int DEFAULT 5", "1|42|10.99|secret|NULL"),
        ("DROP id, ADD id bigint", "42|10.99|secret|1"),
        ("ALTER amount TYPE numeric(10, 3)", "1|42|10.990|secret"),
        ("ALTER amount TYPE numeric(10, 1)", "ID007"),
        ("ALTER amount TYPE int", "ID007"),
        ("ALTER note TYPE varchar(3) USING ''", "ID007"),
        ("ALTER note TYPE uuid USING NULL", "ID007"),
        ("DROP note", "ID007"),
        ("RENAME note TO remark", "ID007"),
    ] {
        conn.run(&format!("BEGIN; ALTER TABLE payments {change}"));
        if expected == "ID007" {
            let error = conn.error(call);
            assert_eq!(error.code().code(), expected, "{change}: {error}");
            assert!(!format!("{error:?}").contains("secret"), "{error:?}");
        } else {
            conn.expect(call, expected);
        }
        conn.run("ROLLBACK");
    }
    conn.expect(call, "1|42|10.99|secret");
    assert_eq!(runs(&mut conn), 1);
}

#[test]
fn new_result_type_replays_what_fits_and_never_runs_again() {
    let (_db, mut conn) = database(
        "CREATE DOMAIN small AS int CHECK (VALUE < 10); CREATE TYPE mood AS ENUM ('ok');
         CREATE TYPE pair AS (x int, y int); SET check_function_bodies = off",
    );
    for (i, (old, value, new, expected)) in [
        ("int", "7", "bigint", "7"),
        ("int", "7", "small", "7"),
        ("int", "7", "SETOF int", "7"),
        ("text", "'ok'", "mood", "ok"),
        ("TABLE (x int)", "7", "TABLE (w text, x int)", "NULL|7"),
        ("TABLE (x small)", "7::small", "TABLE (x small, y int)", "7|NULL"),
        ("TABLE (x int, y int)", "1, 2", "TABLE (y int, x int)", "2|1"),
        ("TABLE (x int, y int)", "1, 2", "SETOF pair", "1|2"),
        ("TABLE (x int, y int)", "1, 2", "TABLE (x int)", "ID007"),
        ("jsonb", "'[1.50]'::jsonb", "text", "[1.50]"),
        ("jsonb", "'[1.50]'::jsonb", "SETOF jsonb", "[1.50]"),
        ("SETOF jsonb", "'[1.50]'::jsonb", "jsonb", "[1.50]"),
        ("json", "'[1.50]'::json", "jsonb", "[1.50]"),
        ("jsonb", "'[1.50]'::jsonb", "int", "ID007"),
        ("text", "'-7'", "int", "-7"),
        ("text", "'007'", "int", "ID007"),
        ("text", "'+7'", "bigint", "ID007"),
        ("numeric", "7.5", "bigint", "ID007"),
        ("int", "70", "small", "ID007"),
        ("SETOF int", "generate_series(-200, 10)", "SETOF small", "ID007"),
        ("SETOF int", "7", "SETOF pair", "ID007"),
        ("SETOF pair", "1, 2", "SETOF text", "ID007"),
        ("bigint", "1e10", "int", "ID007"),
        ("float8", "pi()", "real", "ID007"),
        ("timestamp", "'2001-02-03 04:05'::timestamp", "date", "ID007"),
        ("timestamp", "'2001-02-03 04:05'::timestamp", "timestamptz", "ID007"),
        ("text", "'now'", "timestamptz", "ID007"),
        ("text", "'sad'", "mood", "ID007"),
        ("text", "'x'", "bytea", "ID007"),
        ("bytea", "'x'::bytea", "text", "ID007"),
        ("int", "7", "int[]", "ID007"),
        ("int", "7", "pair", "ID007"),
        ("pair", "1, 2", "text", "ID007"),
        ("SETOF int", "generate_series(1, 2)", "int", "ID007"),
        ("SETOF int", "1 WHERE false", "int", "ID007"),
    ]
    .into_iter()
    .enumerate()
    {
        let define = |result| {
            format!(
                "DROP FUNCTION IF EXISTS f;
                 CREATE FUNCTION f(a int) RETURNS {result} LANGUAGE sql AS $$ SELECT ran(); SELECT {value} $$;
                 SELECT idem_protect('f(int)', '{{a}}')"
            )
        };
        let call = format!("SELECT * FROM f_once('k', {i}) -- {old} to {new}");
        for step in [&define(old), &call, &define(new)] {
            conn.run(step);
        }
        conn.expect(&call, expected);
        assert_eq!(runs(&mut conn), i as i64 + 1);
    }
}

#[test]
fn out_parameter_added_later_replays_as_null() {
    let (_db, mut conn) = database("");
    for (outputs, values, expected) in
        [("OUT x int", "1", "1"), ("OUT w text, OUT x int", "'w', 2", "NULL|1")]
    {
        conn.run(&format!(
            "DROP FUNCTION IF EXISTS f;
             CREATE FUNCTION f(a int, {outputs}) LANGUAGE sql AS $$ SELECT {values} $$;
             SELECT idem_protect('f(int)', '{{a}}')"
        ));
        conn.expect("SELECT * FROM f_once('k', 1)", expected);
    }
}

#[test]
fn dump_carries_the_wrapper_and_its_results() {
    let (db, mut conn) = protected_pay("");
    conn.run("ALTER TABLE payments ADD gone int; ALTER TABLE payments DROP gone");
    conn.run("SELECT pay_once('k', 42, 1)");
    let mut conn = restored(&db).connect();
    conn.expect("SELECT *, idem_replayed() FROM pay_once('k', 42, 1)", "1|42|1|none|t");
    conn.expect("SELECT pay_once('k', 42, 2)", "ID002");
    conn.run("SELECT idem_protect('pay'::regproc, '{account_id}')");
    runs_once(&mut conn, "SELECT id FROM pay_once('other', 42, 1)", "2");
}
