//! A body that a client serialised again is the same request. No other body is.

use crate::Relation::{Mismatch, Same};
use crate::{assert_groups, relation};
use harness::Db;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

fn arguments(content_type: &str, body: &[u8]) -> Vec<String> {
    let hex: String = body.iter().map(|byte| format!("{byte:02x}")).collect();
    vec![format!("content_type => '{content_type}'"), format!(r"request_body => '\x{hex}'")]
}

#[track_caller]
fn assert_requests(groups: &[&[(&str, &str)]]) {
    let request = |(content_type, body): (&str, &str)| arguments(content_type, body.as_bytes());
    assert_groups(&mut Db::new().connect(), groups, Mismatch, request);
}

#[test]
fn json_ignores_key_order_spacing_and_escapes_but_not_numbers() {
    let groups: &[&[&str]] = &[
        &[
            r#"{"a":1,"b":{"c":[1,2],"d":null}}"#,
            "\r\n{ \"b\":{\"d\":null,\t\"c\":[1, 2]}, \"\\u0061\":1}\n",
        ],
        &[r#"{"a":1,"b":{"c":[2,1],"d":null}}"#],
        &[r#"{"a":1,"b":{"c":[1,2]}}"#],
        &[r#""é/😀\n""#, r#""\u00E9\/\ud83d\ude00\u000a""#],
        &[r#""e\u0301/😀\n""#],
        &["1", " 1 "],
        &["1.0"],
        &["\"1\""],
        &["1000000000000000000000000000001"],
        &["1000000000000000000000000000002"],
        &["1e999999999999"],
        &[r#""a b""#],
        &[r#""a  b""#],
    ];
    let request = |body: &str| arguments(JSON, body.as_bytes());
    assert_groups(&mut Db::new().connect(), groups, Mismatch, request);
}

#[test]
fn hostile_json_is_no_error_and_equals_only_itself() {
    let groups: &[&[&[u8]]] = &[
        &[br#"{"a":"\u0000"}"#, br#"{ "a": "\u0000" }"#],
        &[br#"{"a":"\u0000b"}"#],
        &[b"{\"a\":\"\0\"}"],
        &[br#"{"a":""}"#],
        &[br#"{"a":"\ud800"}"#],
        &[br#"{"a":"\udc00"}"#],
        &[br#"{"a":"\ufffd"}"#],
        &[b"{\"a\":\"\xff\"}"],
        &[b"{\"a\":\"\xfe\"}"],
        &[b"{\"a\":\"\xed\xa0\x80\"}"],
        &[br#"{"a":1}"#],
        &[br#"{"a":2}"#],
        &[br#"{"a":1,"a":2}"#],
        &[br#"{"a":2,"a":1}"#],
        &[br#"{"a":1,"\u0061":2}"#],
        &[b"\xef\xbb\xbf{\"a\":1}"],
        &[b"{\"a\":1}\0"],
        &[br#"{"a":1}{"a":2}"#],
        &[br#"{"a":1,}"#],
        &[br#"{"a":1, }"#],
        &[b""],
        &[b" "],
        &[b"null"],
    ];
    assert_groups(&mut Db::new().connect(), groups, Mismatch, |body| arguments(JSON, body));
}

#[test]
fn deep_or_large_body_is_compared_to_its_last_byte() {
    let mut conn = Db::new().connect();
    for (content_type, body) in [
        (JSON, "repeat('[', 10000) || @ || repeat(']', 10000)"),
        (JSON, r#"repeat('{"a":', 10000) || @ || repeat('}', 10000)"#),
        (JSON, r#"repeat('{"b":0,"a":', 256) || @ || repeat('}', 256)"#),
        (JSON, "repeat('[', 1000000) || @"),
        (JSON, r#"'[' || repeat('{"b":0,"a":0},', 100000) || @ || ']'"#),
        (FORM, "repeat('b[]=0&a=0&', 100000) || @"),
        (FORM, "repeat('[', 1000000) || @"),
    ] {
        let content_type = format!("content_type => '{content_type}'");
        let [one, two] =
            ["1", "2"].map(|n| format!("request_body => ({})::bytea", body.replace('@', n)));
        assert_eq!(relation(&mut conn, &[&content_type, &one], &[&content_type, &one]), Same);
        assert_eq!(relation(&mut conn, &[&content_type, &one], &[&content_type, &two]), Mismatch);
    }
}

#[test]
fn media_type_counts_but_not_its_spelling() {
    let (body, spaced) = ("[1]", "[ 1 ]");
    assert_requests(&[
        &[
            (JSON, body),
            ("Application/JSON", spaced),
            (" application/json;Charset=\"UTF-8\" ", spaced),
        ],
        &[("application/json; charset=utf-16", body)],
        &[("application/json; charset=utf-16", spaced)],
        &[("application/json; charset=utf-8; charset=utf-16", body)],
        &[("application/json; charset=utf-16; charset=utf-8", body)],
        &[("application/json; v=a; w=1", body), ("application/json; W=1; v=\"a\"", spaced)],
        &[("application/json; v=A; w=1", body)],
        &[("application/vnd.api+json", body), ("application/vnd.api+JSON; charset=utf-8", spaced)],
        &[("text/plain", body), ("TEXT/Plain", body)],
        &[("text/plain", spaced)],
        &[("text/plain; charset=utf-8", body)],
        &[("", body)],
        &[("", spaced)],
        &[("not a type", body)],
        &[("nor this", body)],
    ]);
}

#[test]
fn form_ignores_only_encoding_and_the_order_of_different_names() {
    assert_requests(&[
        &[(FORM, "a=1&b=é x"), (FORM, "b=%C3%a9+x&%61=1")],
        &[(FORM, "a=1&a=2")],
        &[(FORM, "a=2&a=1")],
        &[(FORM, "a=1&a=2\n")],
        &[("text/plain", "a=1&b=2")],
        &[("text/plain", "b=2&a=1")],
    ]);
}

#[test]
fn multipart_ignores_its_boundary_and_the_order_of_different_names() {
    let field = |name, value| format!("Content-Disposition: form-data; name={name}\r\n\r\n{value}");
    let (a, a2, b) = (&field("\"a\"", "1"), &field("\"a\"", "2"), &field("\"b\"", "2"));
    let file = &field("\"f\"; filename=\"x\"", "\0\r\n");
    let other_file = &field("\"f\"; filename=\"y\"", "\0\r\n");
    let renamed = &field("\"b\"; name=\"a\"", "2");
    let named_twice = &format!("Content-Disposition: form-data; name=\"b\"\r\n{a2}");
    // It holds what would be a delimiter with another boundary.
    let smuggled = &format!("{a}\r\n--x\r\n{b}");
    let groups: &[&[(&str, &str, &[&String])]] = &[
        &[("form-data", "x", &[a, b]), ("form-data", "y", &[a, b]), ("Form-Data", "--z", &[b, a])],
        &[("form-data", "y", &[smuggled])],
        &[("form-data", "x", &[a, a2])],
        &[("form-data", "x", &[a2, a])],
        &[("form-data", "x", &[a, file]), ("form-data", "y", &[file, a])],
        &[("form-data", "x", &[a, other_file])],
        &[("form-data", "x", &[a, renamed]), ("form-data", "y", &[a, renamed])],
        &[("form-data", "x", &[renamed, a])],
        &[("form-data", "x", &[a, named_twice])],
        &[("form-data", "x", &[named_twice, a])],
        &[("form-data", "x", &[]), ("form-data", "y", &[])],
        &[("mixed", "x", &[a, b]), ("mixed", "y", &[a, b])],
        &[("mixed", "x", &[b, a])],
    ];
    assert_groups(&mut Db::new().connect(), groups, Mismatch, |(kind, boundary, parts)| {
        let parts: String =
            parts.iter().map(|part| format!("--{boundary}\r\n{part}\r\n")).collect();
        let body = format!("{parts}--{boundary}--\r\n");
        arguments(&format!("multipart/{kind}; boundary={boundary}"), body.as_bytes())
    });
}

#[test]
fn irregular_multipart_is_compared_as_bytes() {
    let (x, y) = ("multipart/form-data; boundary=x", "multipart/form-data; boundary=y");
    assert_requests(&[
        &[(x, "--x\r\na\r\n--x--\r\n"), (y, "--y\r\na\r\n--y--")],
        &[(y, "--x\r\na\r\n--x--\r\n")],
        &[("multipart/form-data", "--x\r\na\r\n--x--\r\n")],
        &[(x, "before\r\n--x\r\na\r\n--x--\r\n")],
        &[(x, "--x\r\na\r\n--x--\r\nafter")],
        &[(x, "--x\na\n--x--\n")],
        &[(x, "--x\r\na\r\n--x")],
        &[(x, "--x\r\na\r\n")],
    ]);
}
