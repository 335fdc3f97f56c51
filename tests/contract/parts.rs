//! `idem_scope` and `idem_fingerprint`.

use crate::support::*;

const FUNCTIONS: [&str; 2] = ["idem_scope", "idem_fingerprint"];

#[test]
fn parts_agree_within_a_group_and_differ_between_groups() {
    let [mut c] = connections();
    c.run("CREATE DOMAIN amount AS numeric(10, 2)");
    let groups: &[&[&str]] = &[
        &[
            "42",
            "42::bigint",
            "42::int2",
            "42.0",
            "'42'",
            "42::float8",
            "42::amount",
            "'42'::varchar",
        ],
        &["'042'"],
        &["'42.0'"],
        &["420", "4.2e2"],
        &["0", "0.00", "'-0'::float8"],
        &["0.1", "0.10", "0.1::float8", "0.1::float4"],
        &["9007199254740992"],
        &["9007199254740993"],
        &["'ab', 'c'", "'ab'::text, 'c'::name", "VARIADIC ARRAY['ab', 'c']"],
        &["'a', 'bc'"],
        &["'c', 'ab'"],
        &["'abc'"],
        &["'ab:c'"],
        &[r"'ab\', 'c'"],
        &[r"'ab\:c'"],
        &["1, 2", "'1', '2'", "1, '2'", "VARIADIC ARRAY[1, 2]"],
        &["ARRAY[1, 2]", "ARRAY[1.0, 2.0]"],
        &["ARRAY['1,2']"],
        &["ARRAY[[1], [2]]"],
        &["ARRAY[NULL::text]"],
        &["ARRAY['NULL']"],
        &["ROW(1, 'a')", "ROW(1.0, 'a'::text)"],
        &["'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
        &["'2030-01-01 12:00+00'::timestamptz", "'2030-01-01 13:00+01'::timestamptz"],
        &["'2030-01-01 12:00:00.000001+00'::timestamptz"],
        &[
            r#"'{"a": 1, "b": 2}'::jsonb"#,
            r#"'{"b":2.0,"a":1}'::jsonb"#,
            r#"'{"b":2,"a":1}'::json"#,
        ],
    ];
    for function in FUNCTIONS {
        let mut seen = std::collections::HashSet::new();
        for group in groups {
            let first = c.get(&format!("SELECT {function}({})", group[0]));
            group.iter().for_each(|parts| c.expect(&format!("SELECT {function}({parts})"), &first));
            assert!(seen.insert(first), "{function}({}) repeats an earlier group", group[0]);
        }
    }
}

#[test]
fn scope_is_readable_and_has_no_null_or_empty_part() {
    let [mut c] = connections();
    for (parts, answer) in [
        ("'tenant', 42, 'pay'", "tenant:42:pay"),
        ("'a', NULL", "22004"),
        ("1, NULL::int", "22004"),
        ("VARIADIC NULL::text[]", "22004"),
        ("'a', ''", "22023"),
        ("1, ''::text", "22023"),
        ("VARIADIC '{}'::text[]", "22023"),
    ] {
        c.expect(&format!("SELECT idem_scope({parts})"), answer);
    }
}

#[test]
fn fingerprint_is_hex_and_tells_null_from_empty() {
    let [mut c] = connections();
    c.expect(
        "SELECT count(DISTINCT f) FROM unnest(ARRAY[
             idem_fingerprint(NULL), idem_fingerprint(''), idem_fingerprint('NULL'),
             idem_fingerprint(NULL, NULL), idem_fingerprint('', ''), idem_fingerprint('', NULL),
             idem_fingerprint(NULL, ''), idem_fingerprint(1), idem_fingerprint(1, NULL)]) f
         WHERE f ~ '^[0-9a-f]{64}$'",
        "9",
    );
    c.expect("SELECT idem_fingerprint(NULL::int, 1) = idem_fingerprint(NULL, '1')", "t");
}

#[test]
fn untyped_parameters_are_accepted() {
    let [mut c] = connections();
    for function in FUNCTIONS {
        let row =
            c.client.query_one(&format!("SELECT {function}($1, $2)"), &[&"a", &"42"]).unwrap();
        c.expect(&format!("SELECT {function}('a', 42)"), row.get(0));
    }
}

#[test]
fn session_settings_change_no_part_and_are_left_alone() {
    let [mut c] = connections();
    c.run(
        r"CREATE TABLE t AS SELECT timestamptz '2030-02-01 23:30+00' a, date '2030-02-01' b,
              timestamp '2030-02-01 01:02' c, interval '1 year -2 days 03:04' d,
              0.1::float8 + 0.2::float8 e, 1.2345678::float4 f, '\x00ff41'::bytea g, 1234.5::money h,
              point(0.1::float8 + 0.2::float8, 1) i, tstzrange('2030-02-01', '2030-03-01') j,
              ARRAY[timestamptz '2030-02-01'] k, ARRAY['\x41'::bytea] l, NULL::regclass m;
          UPDATE t SET m = 't'",
    );
    let locale = c.get(
        "SELECT coalesce(min(collcollate), 'C') FROM pg_collation
         WHERE collprovider = 'c' AND collcollate LIKE '__\\___.utf8'",
    );
    for function in FUNCTIONS {
        let sql = format!(
            "SELECT public.{function}(a, b, c, d, e, f, g, h, i, j, k, l, m, t) FROM public.t"
        );
        let expected = c.get(&sql);
        for (name, value) in [
            ("TimeZone", "Asia/Tokyo"),
            ("DateStyle", "German, DMY"),
            ("IntervalStyle", "iso_8601"),
            ("extra_float_digits", "-5"),
            ("bytea_output", "escape"),
            ("lc_monetary", &locale),
            ("search_path", "pg_catalog"),
            ("quote_all_identifiers", "on"),
        ] {
            let sql = format!("SELECT set_config('{name}', '{value}', true); {sql}; SHOW {name}");
            c.probe(&sql, &format!("{value}\n{expected}\n{value}"));
        }
    }
}

fn random_json(random: &mut fastrand::Rng, depth: usize) -> String {
    // Past 32 items, a jsonb stores offsets among its lengths.
    let count = if depth == 0 { random.usize(..80) } else { random.usize(..4) };
    match random.usize(if depth < 3 { 0..7 } else { 2..7 }) {
        0 => {
            let items: Vec<_> = (0..count).map(|_| random_json(random, depth + 1)).collect();
            format!("[{}]", items.join(","))
        }
        1 => {
            let member =
                |i| format!("\"{}{i}\":{}", "k".repeat(i % 5), random_json(random, depth + 1));
            format!("{{{}}}", (0..count).map(member).collect::<Vec<_>>().join(","))
        }
        2 => random.choice(["null", "true", "false", "0", "-0.00"]).unwrap().into(),
        3 => format!("\"{}\"", random.choice(["", "é", r"\n\\", r#"\":,"#]).unwrap().repeat(count)),
        4 => format!("{}.{:03}", random.i64(..), random.u32(..1000)),
        _ => format!("{}e{}", random.i16(..), random.i16(-400..400)),
    }
}

#[test]
fn canonical_jsonb_is_the_value_that_postgresql_holds() {
    let [mut c] = connections();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let json = random_json(&mut random, 0);
        let unescaped = r"regexp_replace(idem_scope(j), '\\(.)', '\1', 'g')";
        c.expect(&format!("SELECT {unescaped}::jsonb = j FROM (SELECT '{json}'::jsonb) t(j)"), "t");
    }
}

#[test]
fn parts_too_large_to_convert_are_refused() {
    let [mut c] = connections();
    let nulls = |count: usize| format!("array_fill(NULL::int, ARRAY[{count}])");
    c.expect(&format!("SELECT length(idem_fingerprint({}))", nulls(3_999_999)), "64");
    c.expect(&format!("SELECT idem_fingerprint({})", nulls(100_000_000)), "54000");
    c.expect(&format!("SELECT idem_fingerprint({0}, {0})", nulls(2_000_000)), "54000");
    c.expect("SELECT idem_fingerprint(array_fill(1e131071, ARRAY[100000]))", "54000");
}
