//! Values of every type replay exactly, under other settings and after a dump and restore.

use crate::{COUNTER, database, restored, runs, runs_once};
use fastrand::Rng;
use harness::{Conn, Db};

const TYPES: &str = "
    CREATE SCHEMA app;
    CREATE TYPE app.mood AS ENUM ('ok', 'NULL', 'v1.0', '');
    CREATE FUNCTION is_fine(numeric) RETURNS boolean RETURN true;
    CREATE DOMAIN app.price AS numeric(12, 2) CHECK (is_fine(VALUE));
    CREATE TYPE app.item AS (price app.price, code char(4), at timestamptz(0), tags app.mood[]);
    CREATE TYPE app.basket AS (first app.item, rest app.item[], data bytea);
    CREATE TYPE app.floatrange AS RANGE (subtype = float8);
    CREATE TABLE app.things ();";

/// Types, and their awkward values between bars.
const EDGES: &[(&str, &str)] = &[
    ("numeric", "0|0.000|1.50|-1e-40|1e100|NaN|Infinity|-Infinity"),
    ("float8", "0|-0|NaN|Infinity|-Infinity|5e-324|1.7976931348623157e308|0.30000000000000004"),
    ("float4", "-0|NaN|1e-45|3.4028235e38|7.038531e-26|0.1"),
    ("int2", "-32768"),
    ("int4", "-2147483648"),
    ("int8", "-9223372036854775808|9223372036854775807"),
    ("bool", "t|f"),
    ("money", "-92233720368547758.08|1234.56"),
    ("text", "|NULL| a |\\|\"|é😀|\n"),
    ("bpchar", "|a  "),
    ("name", "|Name"),
    ("\"char\"", "|a"),
    ("bytea", "|\\x00ff5c"),
    ("varbit", "|0101"),
    ("uuid", "7c1e4a52-0000-7000-8000-00000000000f"),
    ("date", "2001-02-03|0001-02-03|4713-01-01 BC|5874897-12-31|infinity|-infinity"),
    ("timestamp", "0001-02-03 04:05|4713-01-01 BC|294276-12-31 23:59:59.999999|-infinity"),
    ("timestamptz", "1800-02-03 04:05+06|0044-03-05 12:00+00 BC|294276-12-30 00:00+00|infinity"),
    ("time", "24:00|00:00:00.000001"),
    ("timetz", "04:05:06-07:08:09"),
    ("interval", "0|1 mon|30 days|720 hours|-1 day +2 hours|-1 year 2 days -00:00:00.000001"),
    ("json", "{ \"b\":1.0,  \"a\":1e2, \"a\":\"\\u0000\" }|null| [] "),
    ("jsonb", "{\"a\": [1.50, null]}|null|\"\"|1234567890123456789012345678901"),
    ("jsonpath", "$.a[*] ? (@ > 1.50)"),
    ("inet", "192.0.2.1|192.0.2.1/24|::ffff:192.0.2.1"),
    ("point", "(0.30000000000000004,-0)"),
    ("tsvector", "a:1A b"),
    ("oidvector", "|1 2"),
    ("regclass", "app.things|pg_class|runs"),
    ("app.mood", "ok|NULL|v1.0|"),
    ("app.price", "1.5|NaN"),
    ("numrange", "empty|[1.50,)|(,)"),
    ("tstzrange", "[2001-02-03 04:05+06,infinity]"),
    ("datemultirange", "{}|{[2001-02-03,2001-03-02),[2002-01-01,)}"),
    ("app.floatrange", "[0.1,0.30000000000000004)"),
    ("int4[]", "{}|{NULL}|{{1,2},{3,NULL}}|[-2:-1]={1,2}|[0:0][5:5]={{1}}"),
    ("text[]", "{NULL,\"NULL\",\"\"}"),
    ("app.item", "(,,,)|(1.5,ab,2001-02-03 04:05+06,\"{ok,NULL,\"\"NULL\"\"}\")"),
    ("app.basket", "(,,)|(\"(,,,)\",\"{NULL,\"\"(1,a,,{})\"\"}\",\"\")"),
];

fn random(rng: &mut Rng, ty: &str) -> Option<String> {
    let (year, month, day) = (rng.u32(1..3000), rng.u32(1..13), rng.u32(1..29));
    Some(match ty {
        "numeric" => format!("{}.{:04}e{}", rng.i128(..), rng.u32(..100) * 10, rng.i32(-50..50)),
        "float8" => format!("{:e}", f64::from_bits(rng.u64(..))),
        "float4" => format!("{:e}", f32::from_bits(rng.u32(..))),
        "text" => (0..rng.usize(..20)).map(|_| rng.char('\u{1}'..'\u{200}')).collect(),
        "bytea" => format!("\\x{:032x}", rng.u128(..)),
        "date" | "timestamp" | "timestamptz" => {
            format!("{year:04}-{month:02}-{day:02} {}:30:00.{}", rng.u32(..24), rng.u32(..999_999))
        }
        "interval" => format!("{} mons {} days {} us", rng.i16(..), rng.i16(..), rng.i32(..)),
        _ => return None,
    })
}

const ODD_SETTINGS: [&str; 2] = [
    "SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard;
     SET extra_float_digits = -10; SET bytea_output = escape; SET search_path = app, public",
    "SET TimeZone = 'America/St_Johns'; SET DateStyle = 'Postgres, MDY'; SET array_nulls = off;
     SET IntervalStyle = postgres_verbose; SET extra_float_digits = 0; SET search_path = '';
     SET quote_all_identifiers = on",
];

/// Sends each type's values through its wrappers under some settings, and checks that they come
/// back unchanged. As arguments they also have to give the same fingerprint each time.
fn round_trip(conn: &mut Conn, settings: &str) {
    for (i, (ty, _)) in EDGES.iter().enumerate() {
        conn.run(&format!(
            "BEGIN; {settings};
             CREATE TEMP TABLE got ON COMMIT DROP AS
             SELECT v, public.one{i}_once(n::text, v) AS one, m.b AS many
             FROM public.values{i}, public.many{i}_once(n::text, v) m;
             RESET ALL"
        ));
        let changed = format!(
            "SELECT v, one, many FROM got -- {ty}
             WHERE ROW(v, v)::text <> ROW(one, many)::text"
        );
        conn.expect(&changed, "");
        conn.run("COMMIT");
    }
}

#[test]
fn replay_equals_the_first_result_for_every_type() {
    let (db, mut conn) = database(TYPES);
    let mut rng = Rng::with_seed(1);
    let mut calls = 0;
    for (i, (ty, edges)) in EDGES.iter().enumerate() {
        let texts =
            edges.split('|').map(String::from).chain((0..50).map_while(|_| random(&mut rng, ty)));
        let rows: Vec<_> = texts.map(|text| format!("('{}')", text.replace('\'', "''"))).collect();
        calls += 2 * (rows.len() as i64 + 1);
        conn.run(&format!(
            "CREATE TABLE values{i} (n serial, v {ty});
             INSERT INTO values{i} (v) VALUES (NULL), {};
             CREATE FUNCTION one{i}(v {ty}) RETURNS {ty} LANGUAGE plpgsql
                 AS 'BEGIN PERFORM public.ran(); RETURN v; END';
             CREATE FUNCTION many{i}(v {ty}) RETURNS TABLE (a int, b {ty})
                 LANGUAGE sql AS 'SELECT public.ran(); SELECT 1, v';
             SELECT idem_protect(f, '{{current_user()}}')
             FROM unnest('{{one{i},many{i}}}'::regproc[]) f",
            rows.join(", ")
        ));
    }
    round_trip(&mut conn, ODD_SETTINGS[0]);
    round_trip(&mut conn, ODD_SETTINGS[1]);
    let mut conn = restored(&db).connect();
    round_trip(&mut conn, "RESET ALL");
    assert_eq!(runs(&mut conn), calls);
}

#[test]
fn call_leaves_the_settings_as_they_were() {
    let (_db, mut conn) = database(
        "CREATE FUNCTION f(a interval) RETURNS date LANGUAGE sql
             AS $$ SELECT ran(); SELECT date '2001-02-03' $$;
         SELECT idem_protect('f'::regproc, '{a}'); SET DateStyle = German",
    );
    let call = "SELECT f_once('k', '1 day'), current_setting('search_path')";
    runs_once(&mut conn, call, "03.02.2001|\"$user\", public");
}

#[test]
fn large_result_outlives_the_row_that_it_came_from() {
    let (_db, mut conn) = database(
        "CREATE TABLE files AS SELECT string_agg(md5(i::text), '') AS data FROM generate_series(1, 9999) i;
         CREATE FUNCTION f(a int) RETURNS files LANGUAGE sql AS 'SELECT * FROM files';
         SELECT idem_protect('f'::regproc, '{a}')",
    );
    let expected = conn.get("SELECT md5(data) FROM files");
    conn.expect("SELECT md5(data) FROM f_once('k', 1)", &expected);
    conn.run("TRUNCATE files");
    conn.expect("SELECT md5(data) FROM f_once('k', 1)", &expected);
}

const RETURNS_JSONB: &str = "
    CREATE FUNCTION f(a int, j jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT ran(); SELECT j';
    SELECT idem_protect('f'::regproc, '{a}', ignore => '{j}')";

#[test]
fn jsonb_results_of_any_size_replay_side_by_side() {
    let (_db, mut conn) = database(RETURNS_JSONB);
    conn.run(
        "CREATE TABLE results AS SELECT row_number() OVER () :: int AS a, j
         FROM (VALUES (NULL), ('null'), ('\"j\"'), ('1.50'), (to_jsonb(repeat('x', 9000))),
                      ((SELECT jsonb_agg(md5(i::text)) FROM generate_series(1, 9999) i))) v(j)",
    );
    for (given, replayed) in [("j", "f"), ("'0'", "t")] {
        conn.expect(
            &format!(
                "SELECT DISTINCT f_once('k', a, {given})::text IS NOT DISTINCT FROM j::text, idem_replayed()
                 FROM results"
            ),
            &format!("t|{replayed}"),
        );
    }
    assert_eq!(runs(&mut conn), 6);
    // Nothing is left for a later caller to pick up.
    conn.expect("SELECT f_once('k', 4, NULL); SELECT idem.replay('j', NULL::jsonb)", "ID007");
}

#[test]
fn jsonb_result_is_within_the_limit_if_its_text_is() {
    let (_db, mut conn) = database(RETURNS_JSONB);
    conn.run("SET idem.max_response_size = 400");
    let ones = |count| {
        format!(
            "SELECT jsonb_array_length(f_once('k', {count}, to_jsonb(array_fill(1, '{{{count}}}'))))"
        )
    };
    runs_once(&mut conn, &ones(100), "100");
    conn.expect(&ones(200), "54000");
}

#[test]
fn names_and_text_work_in_another_server_encoding() {
    let mut conn = Db::empty("ENCODING LATIN1").connect();
    conn.run(&format!(
        "CREATE EXTENSION idem; {COUNTER}
         CREATE FUNCTION café(thé text, OUT é text, OUT j json)
             LANGUAGE sql AS 'SELECT ran(); SELECT $1, to_json($1)';
         SELECT idem_protect('café(text)', '{{thé}}')"
    ));
    runs_once(&mut conn, "SELECT * FROM café_once('clé', 'ÿ')", "ÿ|\"ÿ\"");
}
