//! One request at a time: outcomes, responses and fingerprints.

use crate::support::*;

#[test]
fn each_outcome_sets_only_its_own_columns() {
    let [mut c] = connections();
    let columns = |arguments: &str| {
        format!(
            "SELECT outcome, (SELECT string_agg(key, ',' ORDER BY key COLLATE \"C\")
                              FROM jsonb_each(jsonb_strip_nulls(to_jsonb(c) - 'outcome')))
             FROM idem_claim('s', {arguments}) c"
        )
    };
    c.steps(&[
        ("BEGIN", ""),
        (&columns("'k', 'f'"), "execute|operation_id"),
        (&columns("'k', 'f'"), "in_progress|retry_after"),
        (&columns("'k', 'g'"), "mismatch|NULL"),
        ("SELECT idem_complete('s', 'k', '1', 'b', 'v1')", "t"),
        (&columns("'k', 'f'"), "replay|body,format,operation_id,response"),
        ("COMMIT", ""),
        (&columns("'k', 'f', lease => '1 hour'"), "replay|body,format,operation_id,response"),
        (&columns("'k', 'g'"), "mismatch|NULL"),
        ("BEGIN", ""),
        (&columns("'l', 'f', lease => '1 hour'"), "execute|operation_id,token"),
        ("SELECT idem_checkpoint('s', 'l', progress => '1')", "t"),
        (&columns("'l', 'f'"), "in_progress|retry_after"),
        (&format!("SELECT idem_checkpoint('s', 'l', lease => {INSTANT}); COMMIT"), "t"),
        (&columns("'l', 'g'"), "mismatch|NULL"),
    ]);
    c.probe(&columns("'l', 'f'"), "recover|operation_id,progress");
    c.probe(&columns("'l', 'f', lease => '1 hour'"), "recover|operation_id,progress,token");
}

#[test]
fn claim_effect_and_response_commit_together_or_not_at_all() {
    let [mut c, mut other] = connections();
    c.run("CREATE TABLE effects ()");
    let request = format!(
        "BEGIN; {CLAIM}; INSERT INTO effects DEFAULT VALUES; SELECT idem_complete('s', 'k', '7')"
    );
    let seen = "SELECT outcome, response, (SELECT count(*) FROM effects)
                FROM idem_claim('s', 'k', 'f')";
    for (end, expected) in [("ROLLBACK", "execute|NULL|0"), ("COMMIT", "replay|7|1")] {
        c.expect(&request, "execute\nt");
        other.expect(seen, "in_progress|NULL|0");
        c.run(end);
        other.probe(seen, expected);
    }
}

#[test]
fn release_frees_the_key_for_any_request() {
    let [mut c, mut other] = connections();
    c.expect(&format!("BEGIN; {CLAIM}; {RELEASE}; {CHANGED}; {RELEASE}"), "execute\nt\nexecute\nt");
    c.run("COMMIT");
    other.probe(CHANGED, "execute");
}

#[test]
fn only_the_holder_of_an_open_claim_can_end_it() {
    let [mut c, mut other] = connections();
    for verb in [COMPLETE, RELEASE, "SELECT idem_checkpoint('s', 'k')"] {
        c.expect(verb, "ID005");
        for ended in [COMPLETE, RELEASE] {
            c.probe(&format!("{CLAIM}; {ended}; {verb}"), "ID005");
        }
        other.run(&format!("BEGIN; {CLAIM}"));
        c.probe(&format!("{CLAIM}; {verb}"), "ID005");
        other.run("ROLLBACK");
    }
    c.probe(&format!("{CLAIM}; {}", with_token("complete", "made up")), "ID005");
    c.steps(&[(ONCE, "execute"), (COMPLETE, "ID005"), (RELEASE, "ID005"), (CLAIM, "replay")]);
}

#[test]
fn once_claims_and_completes_with_no_response() {
    let [mut c] = connections();
    c.steps(&[
        (ONCE, "execute"),
        (ONCE, "replay"),
        ("SELECT idem_once('s', 'k')", "mismatch"),
        ("SELECT outcome, response, body FROM idem_claim('s', 'k', 'f')", "replay|NULL|NULL"),
        ("SELECT idem_once('s', k) FROM unnest('{a,b,a}'::text[]) k", "execute\nexecute\nreplay"),
        ("SELECT idem_once('s', 'a', '')", "replay"),
    ]);
}

#[test]
fn scopes_and_keys_are_separate_and_exact() {
    let [mut c] = connections();
    let pairs = "(VALUES ('ab', 'c'), ('a', 'bc'), ('a:b', 'c'), ('a', 'b:c'), ('c', 'ab'),
                         ('AB', 'c'), ('ab', 'C'), ('ab', 'c '), ('ab ', 'c'),
                         ('s', '018f3c2e-7b1a-7c3d-8e4f-0123456789ab'),
                         ('s', '018F3C2E-7B1A-7C3D-8E4F-0123456789AB'),
                         ('t', '018f3c2e-7b1a-7c3d-8e4f-0123456789ab'),
                         ('s', '01HZX3J8Q9ABCDEFGHJKMNPQRS'), ('s', '01hzx3j8q9abcdefghjkmnpqrs')
                 ) p(scope, key)";
    let each =
        format!("SELECT DISTINCT idem_once(scope, key), nonce_try_spend(scope, key) FROM {pairs}");
    c.steps(&[(&each, "execute|t"), (&each, "replay|f")]);
}

#[test]
fn every_response_replays_as_itself() {
    let [mut c, mut other] = connections();
    let noise = "(SELECT string_agg(sha256(int4send(i)), '') FROM generate_series(1, 3000) i)";
    let cases = [
        ("NULL", "NULL", "NULL"),
        ("'null'", "NULL", "NULL"),
        ("'false'", "NULL", "NULL"),
        ("'0'", "NULL", "'json'"),
        ("'{}'", "NULL", "NULL"),
        ("'\"\"'", "NULL", "NULL"),
        ("NULL", "''", "NULL"),
        ("NULL", "NULL", "'A-z_0.9'"),
        ("'[]'", r"'\x00ff00c328'", "'proto.v2'"),
        ("'[9007199254740993, 1.10, 0.123456789012345678901234567890, 1e400]'", "NULL", "NULL"),
        ("to_jsonb(repeat('é', 100000))", "repeat('x', 100000)::bytea", "NULL"),
        (&format!("to_jsonb({noise})"), noise, "NULL"),
    ];
    for (key, (response, body, format)) in cases.iter().enumerate() {
        let replay = format!(
            "SELECT outcome, (response::text, body, format) IS NOT DISTINCT FROM
                             ({response}::jsonb::text, {body}::bytea, {format}::text)
             FROM idem_claim('s', '{key}', 'f')"
        );
        c.run(&format!(
            "BEGIN; SELECT idem_claim('s', '{key}', 'f');
             SELECT idem_complete('s', '{key}', {response}, {body}, {format})"
        ));
        c.steps(&[(&replay, "replay|t"), ("COMMIT", "")]);
        other.expect(&replay, "replay|t");
    }
}

#[test]
fn response_outlives_the_table_that_it_was_read_from() {
    let [mut c] = connections();
    c.run(&format!(
        "CREATE TABLE source AS SELECT to_jsonb(string_agg(md5(i::text), '')) AS response
         FROM generate_series(1, 3000) i;
         {CLAIM}; SELECT idem_complete('s', 'k', response) FROM source"
    ));
    let digest = c.get("SELECT md5(response::text) FROM source; DROP TABLE source");
    c.expect("SELECT md5(response::text) FROM idem_claim('s', 'k', 'f')", &digest);
}

#[test]
fn fingerprints_are_equal_only_for_the_same_request() {
    let [mut c] = connections();
    for (first, second, outcome) in [
        ("'é'::text", r"'\xc3a9'::bytea", "replay"),
        ("''::text", "''::bytea", "replay"),
        ("'a'", "'A'", "mismatch"),
        ("'a'", "'a '", "mismatch"),
        (r"'\x00'::bytea", r"'\x0000'::bytea", "mismatch"),
        ("repeat('x', 100000) || 'a'", "repeat('x', 100000) || 'b'", "mismatch"),
        (r#"'{"a":1,"b":[2]}'::jsonb"#, r#"'{ "b": [2.00], "a": 1.0 }'::jsonb"#, "replay"),
        ("'[100, 0, 0.5]'::jsonb", "'[1e2, -0.0, 5E-1]'::jsonb", "replay"),
        ("'9007199254740992'::jsonb", "'9007199254740993'::jsonb", "mismatch"),
        ("'0.1'::jsonb", "'0.10000000000000000000000000000000000000001'::jsonb", "mismatch"),
        ("'10'::jsonb", "'1'::jsonb", "mismatch"),
        ("'1'::jsonb", "'\"1\"'::jsonb", "mismatch"),
        ("'1'::jsonb", "'[1]'::jsonb", "mismatch"),
        ("'[1,2]'::jsonb", "'[2,1]'::jsonb", "mismatch"),
        ("'[[1],2]'::jsonb", "'[[1,2]]'::jsonb", "mismatch"),
        ("'[]'::jsonb", "'{}'::jsonb", "mismatch"),
        ("'{\"a\":null}'::jsonb", "'{}'::jsonb", "mismatch"),
    ] {
        let claim = |request| format!("SELECT outcome FROM idem_claim('s', 'k', {request})");
        let both = format!("{}; {COMPLETE}; {}", claim(first), claim(second));
        c.probe(&both, &format!("execute\nt\n{outcome}"));
    }
}

#[test]
fn only_a_digest_of_the_fingerprint_is_kept() {
    let [mut c] = connections();
    c.run("SELECT idem_once('s', 'k', 'card number')");
    let row = c.get("SELECT c FROM idem.claims c");
    assert!(!row.contains("card number") && !row.contains(&hex("card number")), "{row}");
    c.expect("SELECT length(fingerprint) FROM idem.claims", "32");
}

#[test]
fn stringified_javascript_object_is_refused() {
    let [mut c] = connections();
    for function in ["idem_claim", "idem_once"] {
        c.probe(&format!("SELECT {function}('s', 'k', '[object Object]')"), "22023");
    }
}

#[test]
fn error_message_opens_with_the_name_of_its_sqlstate() {
    let [mut c] = connections();
    c.run(SPEND);
    for (sql, code, name) in [
        (SPEND, "ID003", "nonce_already_used"),
        ("SELECT nonce_spend('s', 'm', '2000-01-01')", "ID004", "nonce_outside_window"),
        (COMPLETE, "ID005", "claim_not_held"),
        (CLAIM, "ID006", "claim_left_open"),
    ] {
        let error = c.error(sql);
        assert_eq!(error.code().code(), code);
        assert!(error.message().starts_with(name), "{error}");
    }
}
