//! One-time tokens that idem issues.

use crate::support::*;
use harness::Db;

const ISSUE: &str = "SELECT nonce_issue('s', '1 hour', '[1.50]')";

/// The statements that peek at a token and redeem it.
fn present(scope: &str, token: &str) -> [String; 2] {
    ["peek", "redeem"].map(|verb| format!("SELECT * FROM nonce_{verb}('{scope}', '{token}')"))
}

#[test]
fn token_gives_its_payload_until_it_is_redeemed() {
    let [mut c] = connections();
    for begin in ["SELECT 1", "BEGIN"] {
        c.run(begin);
        let [peek, redeem] = present("s", &c.get(ISSUE));
        c.steps(&[
            (&peek, "valid|[1.50]"),
            (&peek, "valid|[1.50]"),
            (&redeem, "redeemed|[1.50]"),
            (&redeem, "used|NULL"),
            (&peek, "used|NULL"),
        ]);
    }
}

#[test]
fn payload_defaults_to_an_empty_object_and_may_be_large() {
    let [mut c] = connections();
    c.expect("SELECT payload FROM nonce_redeem('s', nonce_issue('s', '1 hour'))", "{}");
    let large = "(SELECT jsonb_agg(md5(i::text)) FROM generate_series(1, 1000) i)";
    let token = c.get(&format!("SELECT nonce_issue('s', '1 hour', {large})"));
    c.expect(&format!("SELECT payload = {large} FROM nonce_redeem('s', '{token}')"), "t");
}

#[test]
fn tokens_are_256_url_safe_bits_that_no_seed_repeats() {
    let [mut c] = connections();
    let seeded = format!("SELECT setseed(0); {ISSUE}");
    assert_ne!(c.get(&seeded), c.get(&seeded));
    c.run("CREATE TABLE t AS SELECT nonce_issue('s', '1 hour') token FROM generate_series(1, 200)");
    c.expect("SELECT count(DISTINCT token) FROM t WHERE token ~ '^[A-Za-z0-9_-]{43}$'", "200");
    c.expect(
        "SELECT count(DISTINCT (i, get_bit(decode(translate(token, '-_', '+/') || '=', 'base64'), i)))
         FROM t, generate_series(0, 255) i",
        "512",
    );
}

#[test]
fn expired_malformed_or_foreign_token_is_unknown() {
    let [mut c] = connections();
    let token = c.get(ISSUE);
    let expired = c.get(&format!("SELECT nonce_issue('s', {INSTANT})"));
    for (scope, token) in [
        ("other", &token[..]),
        ("s", &expired),
        ("s", &token[1..]),
        ("s", &format!("{token}=")),
        ("s", &token.to_lowercase()),
        ("s", ""),
        ("s", "é %"),
        ("s", &"x".repeat(100_000)),
    ] {
        present(scope, token).iter().for_each(|sql| c.expect(sql, "unknown|NULL"));
    }
    c.expect(&present("s", &token)[1], "redeemed|[1.50]");
}

#[test]
fn token_does_not_exist_for_others_until_it_commits() {
    let [mut issuer, mut c] = connections();
    let [peek, redeem] = present("s", &issuer.get(&format!("BEGIN; {ISSUE}")));
    c.expect(&peek, "unknown|NULL");
    issuer.run("ROLLBACK");
    c.expect(&redeem, "unknown|NULL");
}

#[test]
fn redemption_belongs_to_its_transaction() {
    for (end, answer) in [("COMMIT", "used|NULL"), ("ROLLBACK", "redeemed|[1.50]")] {
        let [mut first, mut second] = connections();
        let [peek, redeem] = present("s", &first.get(ISSUE));
        first.expect(&format!("BEGIN; {redeem}"), "redeemed|[1.50]");
        second.expect(&peek, "valid|[1.50]");
        let redeeming = second.block_on(&redeem);
        first.run(end);
        assert_eq!(redeeming.finish().0, answer);
    }
}

#[test]
fn dump_keeps_tokens_working_but_holds_none() {
    let db = Db::new();
    let mut c = db.connect();
    let (valid, used) = (c.get(ISSUE), c.get(ISSUE));
    c.run(&format!("{}; {SPEND}", present("s", &used)[1]));
    let (dump, copy) = dump_and_restore(&db);
    let raw = c.get(&format!(
        "SELECT encode(decode(translate('{valid}', '-_', '+/') || '=', 'base64'), 'hex')"
    ));
    assert!(!dump.contains(&valid) && !dump.contains(&hex(&valid)));
    assert!(!dump.replace('-', "").contains(&raw[..16]));
    c.expect("SELECT DISTINCT outcome FROM idem.tokens, nonce_redeem('s', id::text)", "unknown");
    copy.connect().steps(&[
        (&present("s", &valid)[1], "redeemed|[1.50]"),
        (&present("s", &used)[1], "used|NULL"),
        (SPEND, "ID003"),
    ]);
}
