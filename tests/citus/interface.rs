//! The whole SQL interface, as an ordinary role on a worker, with keys on both workers.

use crate::nodes::{COORDINATOR, Nodes};
use harness::Conn;

/// Calls `test` with connections to the two workers, a scope and a key: once with a key that the
/// first connection's node stores, and once with one that it does not.
fn near_and_far(test: impl Fn(&mut Conn, &mut Conn, &str, &str)) {
    for holder in [1, 2] {
        let (nodes, scope) = Nodes::shared();
        test(&mut nodes.app(1), &mut nodes.app(2), &scope, &nodes.key_on(holder, &scope));
    }
}

#[test]
fn claim_completes_and_replays_through_any_node() {
    needs_citus!();
    near_and_far(|a, b, s, k| {
        let claim =
            format!("SELECT outcome, response, body, format FROM idem_claim('{s}', '{k}', 'f')");
        let stored = r#"replay|{"n": 1.50}|\x00ff|v1"#;
        a.expect(&claim, "ID006");
        a.expect(&format!("BEGIN; {claim}"), "execute|NULL|NULL|NULL");
        a.expect(&format!("SELECT idem_release('{s}', '{k}')"), "t");
        a.expect(&claim, "execute|NULL|NULL|NULL");
        a.expect(&claim, "in_progress|NULL|NULL|NULL");
        a.run(&format!(r#"SELECT idem_complete('{s}', '{k}', '{{"n": 1.50}}', '\x00ff', 'v1')"#));
        a.expect(&format!("{claim}; COMMIT"), stored);
        b.expect(&claim, stored);
        b.expect(&format!("SELECT idem_once('{s}', '{k}', 'other')"), "mismatch");
        b.expect(&format!("SELECT idem_complete('{s}', '{k}')"), "ID005");
        b.expect(&format!("BEGIN READ ONLY; {claim}"), "25006");
    });
}

#[test]
fn large_body_replays_exactly_under_any_session_settings() {
    needs_citus!();
    near_and_far(|a, b, s, k| {
        let body = "(SELECT string_agg(sha256(int4send(i)), '') FROM generate_series(1, 30000) i)";
        a.run(
            "SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'; SET bytea_output = escape",
        );
        a.run("SET IntervalStyle = sql_standard; SET citus.enable_binary_protocol = off");
        a.run(&format!(
            "BEGIN; SELECT idem_claim('{s}', '{k}', 'f', ttl => '1 hour');
             SELECT idem_complete('{s}', '{k}', body => {body}); COMMIT"
        ));
        for conn in [a, b] {
            conn.expect(&format!("SELECT body = {body} FROM idem_claim('{s}', '{k}', 'f')"), "t");
        }
    });
}

#[test]
fn expired_key_executes_again() {
    needs_citus!();
    near_and_far(|a, b, s, k| {
        a.expect(&format!("SELECT idem_once('{s}', '{k}', 'old', ttl => '1 ms')"), "execute");
        a.until(&format!("SELECT idem_once('{s}', '{k}', 'new')"), "execute");
        b.expect(&format!("SELECT idem_once('{s}', '{k}', 'new')"), "replay");
    });
}

#[test]
fn recovery_makes_the_token_stale_on_every_node() {
    needs_citus!();
    near_and_far(|a, b, s, k| {
        let claim = format!("FROM idem_claim('{s}', '{k}', 'f', lease => '1 hour')");
        let first = a.get(&format!("SELECT token {claim}"));
        b.expect(&format!("SELECT outcome {claim}"), "in_progress");
        b.run(&format!("SELECT idem_checkpoint('{s}', '{k}', '{first}', '[1]', '1 ms')"));
        a.until(
            &format!("SELECT key, progress, attempt FROM idem_recover('{s}', '1 ms')"),
            &format!("{k}|[1]|2"),
        );
        a.run("SELECT pg_sleep(0.002)");
        let recovered = b.get(&format!("SELECT outcome, token {claim}"));
        let token = recovered.strip_prefix("recover|").unwrap();
        a.expect(&format!("SELECT idem_complete('{s}', '{k}', token => '{first}')"), "ID005");
        a.expect(&format!("SELECT idem_complete('{s}', '{k}', '7', token => '{token}')"), "t");
        b.expect(&format!("SELECT outcome, response {claim}"), "replay|7");
    });
}

#[test]
fn nonces_and_tokens_are_spent_once_across_nodes() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let (mut a, mut b) = (nodes.app(1), nodes.app(2));
    for n in 0..8 {
        a.expect(&format!("SELECT nonce_spend('{s}', '{n}', now())"), "t");
        b.expect(&format!("SELECT nonce_spend('{s}', '{n}', now())"), "ID003");
        a.expect(&format!("SELECT nonce_try_spend('{s}', '{n}', now())"), "f");
        let token = a.get(&format!("SELECT nonce_issue('{s}', '1 hour', '{n}')"));
        b.expect(&format!("SELECT * FROM nonce_peek('{s}', '{token}')"), &format!("valid|{n}"));
        b.expect(
            &format!("SELECT * FROM nonce_redeem('{s}', '{token}')"),
            &format!("redeemed|{n}"),
        );
        a.expect(&format!("SELECT * FROM nonce_redeem('{s}', '{token}')"), "used|NULL");
    }
    a.expect(&format!("SELECT nonce_spend('{s}', 'old', now() - interval '1 day')"), "ID004");
    a.expect(&format!("SELECT * FROM nonce_redeem('{s}', 'none')"), "unknown|NULL");
}

#[test]
fn protected_function_runs_once_through_any_node() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let mut owner = nodes.app(COORDINATOR);
    owner.run(
        "CREATE FUNCTION pay(account text, amount numeric) RETURNS numeric LANGUAGE plpgsql AS $$
         BEGIN INSERT INTO effects VALUES (account, amount); RETURN 100 / amount; END $$",
    );
    owner.run("SELECT idem_protect('pay(text,numeric)', '{account}')");
    let (mut a, mut b) = (nodes.app(1), nodes.app(2));
    for n in [1, 2, 4, 5, 10, 20] {
        let pay = |amount| {
            format!("SELECT r::int, idem_replayed() FROM pay_once('{n}', '{s}', {amount}) r")
        };
        a.expect(&pay(0), "22012");
        a.expect(&pay(n), &format!("{}|f", 100 / n));
        b.expect(&pay(n), &format!("{}|t", 100 / n));
        owner.expect(&pay(3), "ID002");
    }
    a.expect(&format!("SELECT count(*) FROM effects WHERE scope = '{s}'"), "6");
}

#[test]
fn http_response_replays_through_any_node() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let (mut a, mut b) = (nodes.app(1), nodes.app(2));
    for n in 0..6 {
        let begin = format!("FROM idem_http_begin('{s}', 'POST', '/pay', 'k{n}')");
        let scope = a.get(&format!("BEGIN; SELECT quote_literal(scope) {begin}"));
        b.expect(&format!("SELECT action, status {begin}"), "respond|409");
        a.expect(
            &format!("SELECT idem_http_finish({scope}, 'k{n}', 201, body => 'ok'); COMMIT"),
            "t",
        );
        b.expect(&format!("SELECT action, status, body {begin}"), r"respond|201|\x6f6b");
    }
}

#[test]
fn batch_of_keys_spans_all_shards_in_one_statement() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let batch = format!(
        "SELECT count(*) FROM generate_series(1, 200) i WHERE idem_once('{s}', (i % 100)::text) = 'execute'"
    );
    nodes.app(1).expect(&batch, "100");
    nodes.app(2).expect(&batch, "0");
}

#[test]
fn administration_works_from_a_worker() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let (mut app, mut admin) = (nodes.app(1), nodes.admin(2));
    app.run(&format!("SELECT idem_once('{s}', i::text) FROM generate_series(1, 10) i"));
    app.run(&format!("SELECT idem_claim('{s}', 'leased', 'f', lease => '1 hour')"));
    app.run(&format!("BEGIN; SELECT idem_claim('{s}', 'open', 'f')"));
    for (key, state) in
        [("1", "complete"), ("leased", "running"), ("open", "running"), ("none", "")]
    {
        admin.expect(&format!("SELECT state FROM idem_inspect('{s}', '{key}')"), state);
    }
    admin.expect(&format!("SELECT key FROM idem.recovery_points WHERE scope = '{s}'"), "leased");
    admin.expect(&format!("SELECT idem_forget('{s}', 'open')"), "0");
    admin.expect(&format!("SELECT idem_forget('{s}', '1')"), "1");
    admin.expect(&format!("SELECT idem_forget('{s}')"), "9");
    nodes.admin(1).expect("SELECT executed >= 12, backlog_rows >= 0 FROM idem.stats", "t|t");
    admin.expect(
        "SELECT string_agg(check_name, ',' ORDER BY check_name) FROM idem_doctor() WHERE NOT ok",
        "collection,fsync",
    );
}

#[test]
fn granted_role_reaches_no_table_and_no_administration() {
    needs_citus!();
    let (nodes, _) = Nodes::shared();
    for node in [COORDINATOR, 1] {
        for sql in [
            "SELECT * FROM idem.claims",
            "SELECT * FROM idem.stats",
            "SELECT idem_forget('s')",
            "SELECT idem_distribute()",
            "SELECT idem.row_versions(NULL::idem.claims, 'claims', 1, gen_random_uuid(), false)",
        ] {
            nodes.app(node).expect(sql, "42501");
        }
    }
}

#[test]
fn call_that_citus_pushes_down_to_a_shard_fails() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let mut app = nodes.app(COORDINATOR);
    app.run(&format!("INSERT INTO effects VALUES ('{s}', 'k')"));
    let error =
        app.error(&format!("SELECT idem_once(scope, key) FROM effects WHERE scope = '{s}'"));
    assert!(error.message().contains("distributed query from a query on a shard"), "{error}");
    app.expect(&format!("SELECT idem_once('{s}', 'k')"), "execute");
}
