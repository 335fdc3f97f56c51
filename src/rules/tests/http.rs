//! Keys, scopes, media types, headers and statuses.

use crate::{assert_one_to_one, word};
use idem_rules::http::headers::{self, Header};
use idem_rules::http::response::{Problem, Status};
use idem_rules::http::{Caller, fingerprint, key, scope, split_target};
use idem_rules::json::{Decimal, Event};
use serde_json::{Value, json};

#[test]
fn key_is_1_to_255_visible_characters_quoted_or_bare() {
    let (longest, too_long) = ("k".repeat(255), "k".repeat(256));
    for (header, expected) in [
        (" k\t", Some("k")),
        (r#""a\"b""#, Some("a\"b")),
        ("\"k", Some("\"k")),
        ("k;v=1", Some("k;v=1")),
        (&format!("\"{longest}\""), Some(&longest)),
        (&too_long, None),
        ("", None),
        ("\"\"", None),
        ("\"a b\"", None),
        ("é", None),
    ] {
        let expected = expected.map(|it| Some(it.as_bytes().into())).ok_or(Problem::InvalidKey);
        assert_eq!(key(Some(header.as_bytes()), false), expected, "{header}");
    }
    assert_eq!([key(None, false), key(None, true)], [Ok(None), Err(Problem::MissingKey)]);
}

#[test]
fn query_within_a_path_is_split_off() {
    for (path, query, expected) in [
        ("/p", "q", Some(("/p", "q"))),
        ("/p?q?r", "", Some(("/p", "q?r"))),
        ("/p?q", "q", Some(("/p", "q"))),
        ("/p?q", "r", None),
    ] {
        let expected = expected.map(|(path, query)| (path.as_bytes(), query.as_bytes()));
        assert_eq!(split_target(path.as_bytes(), query.as_bytes()).ok(), expected);
    }
}

#[test]
fn caller_is_the_principal_or_else_one_address() {
    for (principal, address, expected) in [
        (Some("ann"), Some("junk"), "Ok(Principal([97, 110, 110]))"),
        (None, Some(" ::ffff:192.0.2.1/128 "), "Ok(Address(192.0.2.1))"),
        (None, Some("192.0.2.1:80"), "Ok(Address(192.0.2.1))"),
        (None, Some("[2001:DB8:0::1%eth0]:80"), "Ok(Address(2001:db8::1))"),
        (None, Some("192.0.2.0/24"), "Err(Invalid"),
        (None, Some("192.0.2.01"), "Err(Invalid"),
        (Some(""), Some("192.0.2.1"), "Err(Invalid"),
        (None, None, "Err(Null"),
    ] {
        let caller = Caller::new(principal.map(str::as_bytes), address.map(str::as_bytes));
        assert!(format!("{caller:?}").starts_with(expected), "{address:?}: {caller:?}");
    }
}

#[test]
fn scopes_agree_for_one_caller_method_and_path_and_no_others() {
    const STEPS: [&[&str]; 11] = [
        &["a", "%61"],
        &["@", "%40"],
        &["+", "%2b"],
        &[";"],
        &["%3B"],
        &["~", "%7e", "%7E"],
        &[":"],
        &["%3A", "%3a"],
        &["\\"],
        &["%5C"],
        &["é", "%c3%A9"],
    ];
    assert_one_to_one(|rng| {
        let principal = format!("p{}", word(rng, ":\\", 1));
        let method = *rng.choice(&["post", "POST", "PUT"]).unwrap();
        let steps: Vec<_> = (0..rng.u8(1..4)).map(|_| rng.usize(..STEPS.len())).collect();
        let path: String = steps.iter().map(|&i| *rng.choice(STEPS[i]).unwrap()).collect();
        let caller = Caller::Principal(principal.as_bytes());
        let scope = scope(caller, method.as_bytes(), path.as_bytes()).unwrap();
        ((principal, method.to_lowercase(), steps), scope)
    });
}

#[test]
fn scope_of_any_request_fits_the_limit() {
    for length in [320, 321, 100_000] {
        let part = vec![b':'; length];
        assert!(scope(Caller::Principal(&part), &part, &part).unwrap().len() <= 2048);
    }
    assert!(scope(Caller::Principal(b"ann"), b"POST", b"").is_err());
}

#[test]
fn media_type_decides_how_a_body_is_read() {
    for (first, second, same_type, reads_json) in [
        ("application/json", " Application/JSON; charset=\"UTF-8\"", true, true),
        ("a/b+json; x=y; v=1", "a/B+JSON; V=1; X=y", true, true),
        ("a/b+json; x=y", "a/b+json; x=Y", false, true),
        ("a/b+json", "a/c+json", false, true),
        ("application/json; charset=utf-16", "application/json; charset=UTF-16", true, false),
        ("application/json; v=1; v=2", "application/json; v=2; v=1", false, false),
        ("text/plain", "text/plain; charset=utf-8", false, false),
        ("junk", "JUNK", false, false),
    ] {
        let digest = |content_type: &str, body| fingerprint(b"", content_type.as_bytes(), body);
        assert_eq!(digest(first, b"1") == digest(second, b"1"), same_type, "{first}");
        assert_eq!(digest(first, b"1") == digest(first, b" 1"), reads_json, "{first}");
    }
}

fn events(value: &Value) -> Vec<Event<'_>> {
    match value {
        Value::Null => vec![Event::Null],
        Value::Bool(it) => vec![Event::Bool(*it)],
        Value::Number(it) => {
            vec![Event::Number(Decimal::new(false, 0, it.as_u64().into_iter().map(|n| n as u16)))]
        }
        Value::String(it) => vec![Event::String(it.as_bytes())],
        Value::Array(items) => {
            let items = items.iter().flat_map(events).collect();
            [vec![Event::BeginArray], items, vec![Event::EndArray]].concat()
        }
        Value::Object(members) => {
            let members = (members.iter())
                .flat_map(|(key, item)| [vec![Event::Key(key.as_bytes())], events(item)].concat());
            [vec![Event::BeginObject], members.collect(), vec![Event::EndObject]].concat()
        }
    }
}

fn lines(headers: &[Header]) -> String {
    let line = |(name, value): &Header| [name, &b"="[..], value, b";"].concat();
    String::from_utf8(headers.iter().flat_map(line).collect()).unwrap()
}

#[test]
fn headers_are_pairs_or_an_object_and_only_lasting_ones_are_kept() {
    for (given, expected) in [
        (json!(null), Some("")),
        (json!([["B", "1\t2"], ["a-1", 2], ["B", ""]]), Some("B=1\t2;a-1=2;B=;")),
        (json!({"A": ["x", 7], "B": "y"}), Some("A=x;A=7;B=y;")),
        (json!({"A": "1", "B": "2", "CONNECTION": "close, a", "Set-Cookie": "x"}), Some("B=2;")),
        (json!({"A": "b", "B": "2", "date": "x"}), Some("A=b;B=2;")),
        (json!("A"), None),
        (json!(["A", "b"]), None),
        (json!([["A"]]), None),
        (json!([["A", "b", "c"]]), None),
        (json!({"A": true}), None),
        (json!({"": "b"}), None),
        (json!({"A:": "b"}), None),
        (json!({"A": "b\n"}), None),
    ] {
        let kept = headers::read(events(&given).into_iter()).map(|mut read| {
            headers::keep_storable(&mut read);
            lines(&read)
        });
        assert_eq!(kept.ok().as_deref(), expected, "{given}");
    }
}

#[test]
fn status_is_stored_unless_a_retry_could_do_better() {
    let statuses: Vec<_> = (-1..1100).filter_map(|code| Status::new(code).ok()).collect();
    assert!(statuses.iter().map(|status| status.code()).eq(100..1000));
    let unstored = statuses.iter().filter(|it| !it.is_stored()).map(|it| it.code());
    assert!(unstored.eq([401, 403, 408, 425, 429].into_iter().chain(500..1000)));
    for format in ["", "201", "http.", "http.99", "json"] {
        assert_eq!(Status::from_format(format.as_bytes()).unwrap_err().sqlstate(), b"ID007");
    }
}

#[test]
fn refusal_is_a_problem_document() {
    for (problem, status, more) in [
        (Problem::MissingKey, 400, ""),
        (Problem::InvalidKey, 400, ""),
        (Problem::InProgress { retry_after: 7 }, 409, "Retry-After=7;"),
        (Problem::Mismatch, 422, ""),
    ] {
        let body: Value = serde_json::from_str(&problem.body()).unwrap();
        assert_eq!((problem.status().code(), &body["status"]), (status, &json!(status)));
        assert!(["type", "title", "detail"].iter().all(|member| body[member].is_string()));
        assert_eq!(
            lines(&problem.headers()),
            format!("Content-Type=application/problem+json;{more}")
        );
    }
}
