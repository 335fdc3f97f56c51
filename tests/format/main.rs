//! What a release stored must replay in every later one.

use harness::{Conn, Db};

/// Each release that changed the format, and a dump from it.
const RELEASES: [[&str; 2]; 2] =
    [["0.1.0", include_str!("0.1.0.sql")], ["0.2.0", include_str!("0.2.0.sql")]];

const FUNCTIONS: &str = "
    SELECT pg_get_functiondef(signature), obj_description(signature), audience,
           has_function_privilege('public', signature, 'EXECUTE')
    FROM idem.functions() ORDER BY signature::text";

#[test]
fn update_keeps_records_and_grants_and_equals_a_new_installation() {
    let new = Db::new();
    for [version, dump] in RELEASES {
        let db = Db::empty("");
        let (mut conn, role) = (db.connect(), db.new_role());
        conn.install_release(version);
        conn.run(&format!("SELECT idem_grant('{role}')"));
        db.connect().run(dump);

        let is_current = "SELECT ok FROM idem_doctor() WHERE check_name = 'version'";
        conn.expect(&format!("{is_current}; ALTER EXTENSION idem UPDATE; {is_current}"), "f\nt");
        check_format_1(&mut conn);
        db.connect_as(&role).expect("SELECT idem_once('s', 'new')", "execute");
        conn.expect(FUNCTIONS, &new.connect().get(FUNCTIONS));
    }
}

#[test]
fn dump_from_0_1_0_still_counts() {
    let db = Db::empty("");
    db.connect().run(include_str!("0.1.0.sql"));
    check_format_1(&mut db.connect());
}

#[test]
fn dump_from_0_2_0_still_counts() {
    let db = Db::empty("");
    db.connect().run(include_str!("0.2.0.sql"));
    let mut conn = db.connect();
    check_format_1(&mut conn);
    conn.expect("SELECT quote_once('k', 42), idem_replayed()", r#"{"total": 1.50}|t"#);
}

fn check_format_1(conn: &mut Conn) {
    let claim = |arguments: &str| {
        format!("SELECT outcome, response, body, format FROM idem_claim('s', {arguments})")
    };
    let http = |key: &str, media: &str, body: &str| {
        format!(
            "SELECT status, headers, body FROM idem_http_begin(NULL, 'POST', '/p', '{key}', 'y=2&x=1', '{media}',
                 convert_to({body}, 'UTF8'), '::ffff:192.0.2.1')"
        )
    };
    let made = r#"201|[["Location", "/p/1"], ["Idempotent-Replayed", "true"]]|\x6d616465"#;
    let parts = r#"E'--C\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--C--'"#;
    for (sql, expected) in [
        (claim("'text', 'request'"), r#"replay|{"n": 1.50}|NULL|NULL"#),
        (claim(r"'bytes', '\x00ff'::bytea"), r"replay|NULL|\x01|v1"),
        (
            claim(r#"'json', '{"b": 10e39, "a": [1.50, "é", null]}'::jsonb"#),
            "replay|NULL|NULL|NULL",
        ),
        (claim("'leased', 'request'"), "in_progress|NULL|NULL|NULL"),
        (http("json", "application/json", r#"'{"b": "x", "a": 1}'"#), made),
        (http("form", "application/x-www-form-urlencoded", "'b=x%20y&a=1'"), made),
        (http("parts", "multipart/form-data; boundary=C", parts), made),
    ] {
        conn.expect(&sql, expected);
    }
    for (sql, expected) in [
        (
            "SELECT idem_once(idem_scope('a:b', 42), '01941f29-7c00-7e3a-8c1d-5b6f2a9d4e70',
                 idem_fingerprint(1.5, NULL, date '2027-01-02', ARRAY[1, 2], ROW(true, 'x')))",
            "replay",
        ),
        ("SELECT idem_once('s', '01JGFJJZ00ABCDEFGHJKMNPQRS')", "replay"),
        (
            "SELECT outcome, progress, operation_id FROM idem_claim('s', 'lapsed', 'request', lease => '1 min')",
            r#"recover|{"step": 2}|79061783-c2f7-8062-9b43-c65472d62bd1"#,
        ),
        ("SELECT idem_complete('s', 'leased', token => lease) FROM handed_out", "t"),
        (
            "SELECT r.*, idem_replayed() FROM pay_once('k', 42, 10.9) r",
            r"42|10.90|2027-01-02 03:04:05.6+00|{a,NULL}|\x00ff|1 mon 00:00:02|t",
        ),
        ("SELECT r.*, idem_replayed() FROM lines_once('k', 42) r", "1|0.1|t\n2|NaN|t"),
        ("SELECT nonce_spend('s', 'spent')", "ID003"),
        ("SELECT r.* FROM handed_out, nonce_redeem('s', fresh) r", r#"redeemed|{"user": 7}"#),
        ("SELECT r.* FROM handed_out, nonce_redeem('s', used) r", "used|NULL"),
    ] {
        conn.expect(sql, expected);
    }
}
