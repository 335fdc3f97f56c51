//! Arguments at and past their limits.

use crate::support::*;

/// Each call has `@` where its scope goes.
const SCOPES: [&str; 10] = [
    "idem_claim(@, 'k', 'f')",
    "idem_claim(@, 'k', 'f'::bytea)",
    "idem_claim(@, 'k', '{}'::jsonb)",
    "idem_once(@, 'k')",
    "idem_recover(@, '1 hour')",
    "nonce_spend(@, 'n')",
    "nonce_try_spend(@, 'n')",
    "nonce_issue(@, '1 hour')",
    "nonce_redeem(@, 't')",
    "nonce_peek(@, 't')",
];

/// Text of so many bytes that does not compress.
fn noise(bytes: usize) -> String {
    format!("(SELECT left(string_agg(md5(i::text), ''), {bytes}) FROM generate_series(1, 300) i)")
}

#[test]
fn text_has_between_one_byte_and_its_limit() {
    let [mut c] = connections();
    let mut cases = Vec::from(SCOPES.map(|call| (call.to_owned(), 2048)));
    cases.extend(["idem_claim", "idem_once"].map(|f| (format!("{f}('s', @, 'f')"), 1024)));
    cases.extend(["nonce_spend", "nonce_try_spend"].map(|f| (format!("{f}('s', @)"), 8192)));
    for (call, limit) in cases {
        let mut check = |value: &str, expected| {
            c.probe(&format!("SELECT count(*) >= 0 FROM {}", call.replace('@', value)), expected)
        };
        check("NULL", "22004");
        check("''", "22023");
        check("'x'", "t");
        check(&noise(limit), "t");
        check(&noise(limit + 1), "54000");
        check(&format!("repeat('é', {})", limit / 2), "t");
        check(&format!("repeat('é', {}) || 'x'", limit / 2), "54000");
    }
}

#[test]
fn ending_a_claim_checks_scope_and_key_too() {
    let [mut c] = connections();
    for function in ["idem_complete", "idem_release", "idem_checkpoint"] {
        for (arguments, code) in [
            ("NULL, 'k'", "22004"),
            ("'s', NULL", "22004"),
            ("'', 'k'", "22023"),
            ("'s', ''", "22023"),
            ("repeat('x', 2049), 'k'", "54000"),
            ("'s', repeat('x', 1025)", "54000"),
        ] {
            c.expect(&format!("SELECT {function}({arguments})"), code);
        }
    }
}

#[test]
fn longest_names_are_kept_and_compared_to_the_last_byte() {
    let [mut c] = connections();
    let (scope, key, nonce) = (noise(2047), noise(1023), noise(8191));
    let each = format!(
        "SELECT DISTINCT idem_once({scope} || s, {key} || k), nonce_try_spend({scope} || s, {nonce} || k)
         FROM (VALUES ('a', 'a'), ('a', 'b'), ('b', 'a')) last(s, k)"
    );
    c.steps(&[(&each, "execute|t"), (&each, "replay|f")]);
    c.run(&format!("SELECT idem_claim({scope} || 'c', {key} || 'c', 'f', lease => {INSTANT})"));
    let recover = format!(
        "SELECT idem_complete(scope, key, token => token) FROM idem_recover({scope}, '1 h')"
    );
    c.expect(&recover, "t");
}

#[test]
fn compressed_argument_is_measured_by_its_content() {
    let [mut c] = connections();
    c.run(
        "CREATE TABLE t AS SELECT repeat('x', 100000) text, repeat('x', 100000)::bytea bytes,
                                  to_jsonb(repeat('x', 100000)) json;
         SET idem.max_response_size = '50kB'",
    );
    for call in [
        "idem_once('s', text)",
        "nonce_spend('s', text)",
        "idem_complete('s', 'k', json)",
        "idem_complete('s', 'k', body => bytes)",
    ] {
        c.probe(&format!("{CLAIM}; SELECT {call} FROM t"), "54000");
    }
    c.run("SELECT idem_once('s', 'k', text) FROM t");
    c.expect("SELECT idem_once('s', 'k', repeat('x', 100000))", "replay");
}

#[test]
fn null_is_an_error_where_a_value_is_required() {
    let [mut c] = connections();
    for call in [
        "idem_claim('s', 'k', NULL::text)",
        "idem_claim('s', 'k', NULL::bytea)",
        "idem_claim('s', 'k', NULL::jsonb)",
        "idem_once('s', 'k', NULL)",
        "idem_recover('s', NULL)",
        "idem_recover('s', '1 hour', NULL)",
        "nonce_issue('s', NULL)",
        "nonce_redeem('s', NULL)",
        "nonce_peek('s', NULL)",
        "idem_grant(NULL)",
    ] {
        c.expect(&format!("SELECT {call}"), "22004");
    }
}

#[test]
fn durations_must_be_above_zero() {
    let [mut c] = connections();
    for (call, at_zero) in [
        ("idem_claim('s', 'new', 'f', ttl => @)", "22023"),
        ("idem_claim('s', 'new', 'f', lease => @)", "22023"),
        ("idem_once('s', 'new', ttl => @)", "22023"),
        ("idem_checkpoint('s', 'k', lease => @)", "22023"),
        ("idem_recover('s', @)", "22023"),
        ("nonce_issue('s', @)", "22023"),
        ("nonce_spend('s', 'n', now(), max_age => @)", "22023"),
        ("nonce_try_spend('s', 'n', now(), max_age => @)", "22023"),
        ("nonce_try_spend('s', 'n', now(), clock_skew => @)", "execute\nt"),
        ("idem_claim('s', 'new', 'f', wait => @)", "execute\nt"),
    ] {
        for (value, expected) in [
            (INSTANT, "execute\nt"),
            ("'1 day -1 hour'", "execute\nt"),
            ("'0'", at_zero),
            ("'-1 microsecond'", "22023"),
            ("'1 day -25 hours'", "22023"),
        ] {
            let call = call.replace('@', value);
            c.probe(&format!("{LEASE}; SELECT count(*) >= 0 FROM {call}"), expected);
        }
    }
}

#[test]
fn senseless_arguments_are_refused() {
    let [mut c] = connections();
    for call in [
        "nonce_spend('s', 'n', max_age => '1 hour')",
        "nonce_try_spend('s', 'n', max_age => '1 hour', expires_at => 'infinity')",
        "idem_recover('s', '1 hour', -1)",
    ] {
        c.expect(&format!("SELECT {call}"), "22023");
    }
}

#[test]
fn format_is_a_short_plain_name() {
    let [mut c] = connections();
    for (format, expected) in [
        ("'x'", "execute\nt"),
        ("repeat('Az09._-xy', 9)", "execute\nt"),
        ("repeat('x', 82)", "54000"),
        ("''", "22023"),
        ("'a b'", "22023"),
        ("'a/b'", "22023"),
        ("'é'", "22023"),
        (r"E'a\n'", "22023"),
    ] {
        c.probe(&format!("{CLAIM}; SELECT idem_complete('s', 'k', format => {format})"), expected);
    }
}

#[test]
fn body_of_16_mb_replays_whole_and_one_byte_more_is_refused() {
    let [mut c] = connections();
    let complete =
        |bytes| format!("SELECT idem_complete('s', 'k', body => repeat('x', {bytes})::bytea)");
    c.steps(&[
        (&format!("BEGIN; {CLAIM}; SAVEPOINT s"), "execute"),
        (&complete((16 << 20) + 1), "54000"),
        ("ROLLBACK TO s", ""),
        (&complete(16 << 20), "t"),
        ("COMMIT", ""),
        // A lower limit does not take away what is stored.
        ("SET idem.max_response_size = '1kB'", ""),
        ("SELECT body = repeat('x', 16 << 20)::bytea FROM idem_claim('s', 'k', 'f')", "t"),
    ]);
}

#[test]
fn max_response_size_bounds_all_that_is_stored() {
    let [mut c] = connections();
    c.run("SET idem.max_response_size = 1000");
    // A jsonb string takes 8 bytes besides its text.
    for (call, most) in [
        ("idem_complete('s', 'k', to_jsonb(@))", 992),
        ("idem_complete('s', 'k', body => @::bytea)", 1000),
        ("idem_complete('s', 'k', to_jsonb(@), @::bytea)", 496),
        ("idem_checkpoint('s', 'k', progress => to_jsonb(@))", 992),
        ("nonce_issue('s', '1 hour', to_jsonb(@))", 992),
    ] {
        for (bytes, expected) in [(most, "execute\nt"), (most + 1, "54000")] {
            let call = call.replace('@', &format!("repeat('x', {bytes})"));
            c.probe(&format!("{LEASE}; SELECT {call} IS NOT NULL"), expected);
        }
    }
}

#[test]
fn deepest_json_that_the_server_accepts_does_not_crash_it() {
    let [mut c] = connections();
    for depth in [1_000, 10_000, 100_000] {
        let json = format!("(repeat('[', {depth}) || repeat(']', {depth}))::jsonb");
        let answer = c.answer(&format!(
            "SELECT outcome, length(idem_fingerprint({json})), idem_complete('s', '{depth}', {json})
             FROM idem_claim('s', '{depth}', {json})"
        ));
        assert!(
            answer == "execute|64|t" || depth > 1_000 && answer == "54001",
            "{depth}: {answer}"
        );
    }
}
