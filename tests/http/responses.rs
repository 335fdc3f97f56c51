//! What is stored of a response, and what a retry gets.

use crate::{action, begin, finish};
use harness::{Conn, Db};

/// Finishes a request with these arguments, and gives some columns of the retry, or a SQLSTATE.
fn replay(conn: &mut Conn, response: &str, columns: &str) -> String {
    conn.run(&format!("BEGIN; {}", action(&[])));
    let retry = format!("{}; SELECT {columns} FROM {}", finish(response), begin(&[]));
    let answer = conn.answer(&retry);
    conn.run("ROLLBACK");
    answer.strip_prefix("t\n").unwrap_or(&answer).into()
}

#[test]
fn status_and_body_replay_exactly() {
    let mut conn = Db::new().connect();
    for status in [200, 204, 303, 400, 402, 404, 409, 422, 499] {
        for body in ["NULL", r"'\x'", r"'\x00ff0d0a'"] {
            let answer =
                replay(&mut conn, &format!("{status}, body => {body}"), "action, status, body");
            assert_eq!(answer, format!("respond|{status}|{}", body.trim_matches('\'')));
        }
    }
}

#[test]
fn headers_replay_in_order_without_those_of_one_sending() {
    let mut conn = Db::new().connect();
    let names = "Set-Cookie set-cookie DATE Content-Length Connection Keep-Alive Proxy-Authenticate \
                 Proxy-Authorization TE Trailer Transfer-Encoding Upgrade Idempotent-Replayed";
    let unstored: Vec<_> = names.split(' ').map(|name| format!(r#"["{name}", "x"]"#)).collect();
    let ordered = r#"["Link", "b"], ["location", "/é"], ["Link", "a"], ["Link", "a"], ["X", ""], "#;
    for (given, expected) in [
        ("null", ""),
        ("[]", ""),
        ("{}", ""),
        (&format!("[{}]", unstored.join(",")), ""),
        (&format!(r#"[{ordered} ["Date", "x"]]"#), ordered),
        (r#"[["A", "1"], ["B", "2"], ["connection", "close, a"]]"#, r#"["B", "2"], "#),
        (
            r#"{"A": ["y", 2], "B": 1.5, "C": [], "Set-Cookie": ["x"]}"#,
            r#"["A", "y"], ["A", "2"], ["B", "1.5"], "#,
        ),
    ] {
        let expected = format!(r#"[{expected}["Idempotent-Replayed", "true"]]"#);
        assert_eq!(replay(&mut conn, &format!("200, '{given}'"), "headers"), expected);
    }
    assert_eq!(replay(&mut conn, "200", "headers"), r#"[["Idempotent-Replayed", "true"]]"#);
}

#[test]
fn cookie_never_reaches_the_table() {
    let mut conn = Db::new().connect();
    let response = r#"200, '{"Set-Cookie": "secret", "Location": "kept"}'"#;
    conn.run(&format!("{}; {}", action(&[]), finish(response)));
    conn.expect("SELECT c::text ~ 'secret', c::text ~ 'kept' FROM idem.claims c", "f|t");
}

#[test]
fn malformed_response_is_refused() {
    let mut conn = Db::new().connect();
    for headers in [
        r#""A: b""#,
        r#"["A", "b"]"#,
        r#"[["A"]]"#,
        r#"[["A", "b", "c"]]"#,
        r#"[[1, "b"]]"#,
        r#"[{"A": "b"}]"#,
        r#"{"A": null}"#,
        r#"{"A": true}"#,
        r#"{"A": [["b"]]}"#,
        r#"{"A": {"b": "c"}}"#,
        r#"{"": "b"}"#,
        r#"{"Set-Cookie ": "b"}"#,
        r#"{"A": "b\r\nSet-Cookie: c"}"#,
    ] {
        assert_eq!(replay(&mut conn, &format!("200, '{headers}'"), "1"), "22023", "{headers}");
    }
    for (status, expected) in
        [("NULL", "22004"), ("0", "22023"), ("99", "22023"), ("1000", "22023")]
    {
        assert_eq!(replay(&mut conn, status, "1"), expected);
    }
}

#[test]
fn response_over_the_size_limit_is_an_error_and_never_cut() {
    let mut conn = Db::new().connect();
    conn.run("SET idem.max_response_size = '1MB'");
    for (size, expected) in [(1_000_000, "1000000"), (1_048_577, "54000")] {
        let response = format!("200, body => repeat('x', {size})::bytea");
        assert_eq!(replay(&mut conn, &response, "length(body)"), expected);
    }
}

#[test]
fn second_finish_is_refused() {
    let mut conn = Db::new().connect();
    conn.run(&format!("{}; {}", action(&[]), finish("201")));
    conn.expect(&finish("200"), "ID005");
    conn.expect(&action(&[]), "respond|201");
}
