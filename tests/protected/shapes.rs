//! A wrapper answers as its function does, whatever the parameters, the result and their names.

use crate::{database, runs_once};
use harness::Conn;

const TYPES: &str = "
    CREATE TYPE pair AS (x int, y text);
    CREATE TYPE single AS (x int);
    CREATE TYPE nothing AS ();
    CREATE TYPE gapped AS (x bigint, gone text, y int);
    ALTER TYPE gapped DROP ATTRIBUTE gone;
    CREATE DOMAIN good_gapped AS gapped;
    CREATE DOMAIN amount AS int NOT NULL CHECK (VALUE > 0);
    CREATE DOMAIN good_pair AS pair NOT NULL CHECK ((VALUE).x > 0);
    CREATE DOMAIN better_pair AS good_pair;
    CREATE DOMAIN list AS int[];
    CREATE TYPE priced AS (price amount, note text);";

/// What follows `CREATE FUNCTION f`, and the query that is its body.
const SHAPES: &[(&str, &str)] = &[
    ("(a int) RETURNS int", "SELECT a"),
    ("(a int) RETURNS int", "SELECT NULL::int"),
    ("(a int) RETURNS bpchar", "SELECT 'ab '::bpchar"),
    ("(a int) RETURNS bit", "SELECT B'101'"),
    ("(a int) RETURNS pair", "SELECT 1, 'y'"),
    ("(a int) RETURNS pair", "SELECT NULL::int, NULL"),
    ("(a int) RETURNS pair", "SELECT 1, 'y' WHERE false"),
    ("(a int) RETURNS pair[]", "SELECT ARRAY[(1, 'y'), NULL, (NULL, NULL)]::pair[]"),
    ("(a int) RETURNS single", "SELECT 1"),
    ("(a int) RETURNS nothing", "SELECT ROW()::nothing"),
    ("(a int) RETURNS amount", "SELECT 1::amount"),
    ("(a int) RETURNS list", "SELECT '{1}'::list"),
    ("(a int) RETURNS good_pair", "SELECT (1, 'y')::good_pair"),
    ("(a int) RETURNS priced", "SELECT 1::amount, 'y'"),
    ("(a int) RETURNS priced", "SELECT 1::amount, 'y' WHERE false"),
    ("(a int, b int = NULL) RETURNS priced STRICT", "SELECT 1::amount, 'y'"),
    ("(a int, OUT b int)", "SELECT 2"),
    ("(a int, OUT int)", "SELECT 2"),
    ("(INOUT a int)", "SELECT a + 1"),
    ("(OUT b text, a int)", "SELECT 'b'"),
    ("(a int, OUT b amount)", "SELECT 2::amount"),
    ("(a int, OUT amount)", "SELECT 2::amount"),
    ("(a int, OUT b list)", "SELECT '{1}'::list"),
    ("(a int, OUT b pair)", "SELECT 1, 'y'"),
    ("(a int, OUT b pair)", "SELECT 1, 'y' WHERE false"),
    ("(a int, OUT b good_pair)", "SELECT (1, 'y')::good_pair"),
    ("(a int, OUT b better_pair)", "SELECT (1, 'y')::better_pair"),
    ("(a int, OUT int, OUT text)", "SELECT 2, 'c'"),
    ("(OUT b int, INOUT a int, OUT text)", "SELECT 2, 3, 'c'"),
    ("(a int, OUT b int, OUT c text)", "SELECT ROW(2, 'c'::text)"),
    ("(a int, OUT b amount, OUT c amount)", "SELECT 2::amount, 3::amount"),
    ("(a int, OUT b pair, OUT c int)", "SELECT (1, 'y')::pair, 2"),
    ("(a int, OUT b int, OUT c pair, OUT d pair)", "SELECT 2, NULL::pair, (NULL, NULL)::pair"),
    ("(a int, OUT b good_pair, OUT c pair[])", "SELECT (1, 'y')::good_pair, '{}'::pair[]"),
    ("(a int, OUT a int)", "SELECT 2"),
    ("(a int, VARIADIC b int[] = '{1,2}', OUT c int, OUT d int)", "SELECT b[1], b[2]"),
    ("(a int) RETURNS SETOF int", "VALUES (2), (NULL), (1), (2)"),
    ("(a int) RETURNS SETOF int", "SELECT 1 WHERE false"),
    ("(a int) RETURNS SETOF int[]", "VALUES ('{1}'::int[]), ('{}'), (NULL)"),
    ("(a int) RETURNS SETOF amount", "SELECT 1::amount"),
    ("(a int) RETURNS SETOF pair", "VALUES (1, 'y'), (NULL, NULL)"),
    ("(a int) RETURNS SETOF pair", "SELECT i, repeat('y', i) FROM generate_series(-200, 200) i"),
    (
        "(a int) RETURNS SETOF gapped",
        "VALUES (-9223372036854775808, 0), (9223372036854775807, NULL)",
    ),
    ("(a int) RETURNS SETOF good_gapped", "SELECT (1, 2)::good_gapped"),
    ("(a int) RETURNS SETOF single", "VALUES (1), (NULL)"),
    ("(a int) RETURNS SETOF good_pair", "SELECT (1, 'y')::good_pair"),
    ("(a int) RETURNS SETOF priced", "SELECT 1::amount, 'y'"),
    ("(a int, OUT int) RETURNS SETOF int", "VALUES (1), (2)"),
    ("(INOUT a int, OUT text) RETURNS SETOF record", "VALUES (1, 'x'), (2, 'y')"),
    ("(a int) RETURNS TABLE (b int)", "VALUES (1), (NULL)"),
    ("(a int) RETURNS TABLE (b amount)", "SELECT 1::amount"),
    ("(a int) RETURNS TABLE (b pair)", "VALUES (1, 'y')"),
    ("(a int) RETURNS TABLE (b good_pair)", "SELECT (1, 'y')::good_pair"),
    ("(a int) RETURNS TABLE (b pair, c amount)", "SELECT NULL::pair, 1::amount"),
    ("(a int) RETURNS TABLE (a int, a_ int)", "SELECT 2, 3"),
];

/// Compares the first call and a replay with the function itself, and undoes everything.
fn difference(conn: &mut Conn, shape: &str, body: &str) -> Option<String> {
    conn.run(&format!("BEGIN; CREATE FUNCTION f{shape} LANGUAGE sql AS $$ {body} $$"));
    let query = |call| format!("SELECT to_json(r.*) FROM {call} r; SELECT {call}");
    let expected = conn.get(&query("f(1)"));
    let protect = "SELECT idem_protect('f'::regproc, '{current_schema()}')";
    let answers = conn.try_get(protect).and_then(|_| {
        let call = query("f_once('k', 1)");
        Ok([conn.try_get(&call)?, conn.try_get(&call)?, conn.try_get("SELECT idem_replayed()")?])
    });
    conn.run("ROLLBACK");
    let agree = answers.as_ref().is_ok_and(|answers| *answers == [&expected[..], &expected, "t"]);
    (!agree).then(|| format!("f{shape} AS {body}: expected {expected:?}, got {answers:?}"))
}

#[test]
fn every_shape_of_result_replays_as_the_function_gave_it() {
    let (_db, mut conn) = database(TYPES);
    let wrong: Vec<_> =
        SHAPES.iter().filter_map(|(shape, body)| difference(&mut conn, shape, body)).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn any_name_works_for_an_argument_or_an_output() {
    let (_db, mut conn) = database(TYPES);
    let long = "n".repeat(63);
    let names = "scope stored result r t f f_once idem public idempotency_key found query next \
        return select end Mixed it's say\"\"no back\\slash %s %1$s a.b é"
        .split(' ')
        .chain(["two words", &long]);
    let mut wrong = Vec::new();
    for name in names {
        for (shape, body) in [
            ("(@ int) RETURNS int", "SELECT 2"),
            ("(a int, @ pair = '(1,y)') RETURNS SETOF pair", "SELECT 2, 'y'"),
            ("(a int, OUT @ text)", "SELECT 'x'"),
            ("(a int, OUT @ text, OUT b int)", "SELECT 'x', 2"),
            ("(a int, OUT b int, OUT @ pair)", "SELECT 2, (1, 'y')::pair"),
            ("(@ int) RETURNS TABLE (@ text, b int)", "SELECT 'x', 2"),
        ] {
            wrong.extend(difference(&mut conn, &shape.replace('@', &format!("\"{name}\"")), body));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn any_name_works_for_a_schema_a_function_and_a_type() {
    let (_db, mut conn) = database("");
    for name in ["Select", "it's \"\"odd\"\"", r"a\b %s %1$I", "$body$ $$;\n--", "a.b(c)"] {
        let name = format!("\"{name}\"");
        conn.run(&format!(
            "CREATE SCHEMA {name}; CREATE TYPE {name}.{name} AS ENUM ('x');
             CREATE FUNCTION {name}.{name}() RETURNS int RETURN 7;
             CREATE FUNCTION {name}.{name}({name} {name}.{name}) RETURNS {name}.{name}
                 LANGUAGE sql AS 'SELECT ran(); SELECT $1'"
        ));
        let protect = format!(
            "SELECT idem_protect($q${name}.{name}({name}.{name})$q$,
                ARRAY[(parse_ident($q${name}$q$))[1], $q${name}.{name}()$q$])"
        );
        let signature = conn.get(&protect);
        conn.expect(&protect, &signature);
        let wrapper = signature.split("(text,").next().unwrap();
        runs_once(&mut conn, &format!("SELECT {wrapper}('k', 'x')"), "x");
    }
}

#[test]
fn unnamed_and_variadic_arguments_are_bound() {
    let (_db, mut conn) = database(
        "CREATE FUNCTION f(int, text, VARIADIC text[]) RETURNS text[]
             LANGUAGE sql AS 'SELECT ran(); SELECT $3';
         SELECT idem_protect('f'::regproc, '{$1}', ignore => '{$2}')",
    );
    runs_once(&mut conn, "SELECT f_once('k', 1, 'x', 'ab', 'c')", "{ab,c}");
    conn.expect("SELECT f_once('k', 1, 'y', VARIADIC '{ab,c}')", "{ab,c}");
    for rest in ["'a', 'bc'", "'ab', 'c', NULL", "'ab,c'", "VARIADIC '{{ab,c}}'", "VARIADIC NULL"] {
        conn.expect(&format!("SELECT f_once('k', 1, 'x', {rest})"), "ID002");
    }
}

#[test]
fn void_function_without_arguments_runs_once() {
    for body in ["sql AS 'SELECT ran()'", "plpgsql AS 'BEGIN PERFORM ran(); END'"] {
        let (_db, mut conn) = database(&format!(
            "CREATE FUNCTION f() RETURNS void LANGUAGE {body};
             SELECT idem_protect('f()', '{{current_user()}}')"
        ));
        runs_once(&mut conn, "SELECT f_once('k')", "");
    }
}

#[test]
fn null_in_a_not_null_domain_replays_as_the_function_gave_it() {
    let (_db, mut conn) = database(TYPES);
    let missing = "(SELECT 1::amount WHERE false)";
    for (shape, body) in [
        ("(a int) RETURNS amount", format!("SELECT {missing}")),
        ("(a int) RETURNS priced", format!("SELECT {missing}, 'y'")),
        ("(a int, OUT b amount, OUT c int)", format!("SELECT {missing}, 1")),
        ("(a int) RETURNS TABLE (b amount, c int)", format!("SELECT {missing}, 1")),
    ] {
        assert_eq!(difference(&mut conn, shape, &body), None);
    }
}

#[test]
fn set_runs_to_its_end_even_if_the_caller_reads_one_row() {
    let (_db, mut conn) = database(
        "CREATE FUNCTION f(n int) RETURNS TABLE (i int, at timestamptz, span interval) LANGUAGE sql
             AS 'SELECT ran(); SELECT i, clock_timestamp(), make_interval(days => i)
                 FROM generate_series(n, 1, -1) i';
         SELECT idem_protect('f'::regproc, '{n}', required => false)",
    );
    for count in [0, 1, 10_000] {
        let first = conn.get(&format!("SELECT * FROM f_once('k', {count})"));
        assert_eq!(first.lines().count(), count);
        conn.expect(&format!("SELECT * FROM f_once('k', {count})"), &first);
    }
    conn.run("SELECT f_once('k', 3) LIMIT 1");
    conn.expect("SELECT i, idem_replayed() FROM f_once('k', 3)", "3|t\n2|t\n1|t");
    conn.expect("SELECT i, idem_replayed() FROM f_once(NULL, 2)", "2|NULL\n1|NULL");
    conn.expect("SELECT count(*) FROM runs", "5");
}
