//! A backend's memory over many calls: `$IDEM_TEST_CALLS`, or 20,000. `--nocapture` shows figures.

use harness::{Conn, Db};

/// What the allocators may take for no reason of idem's.
const NOISE: i64 = 128 << 10;

/// The backend's private memory, in bytes.
const RESIDENT: &str =
    r"1024 * substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::bigint";

fn calls() -> i64 {
    std::env::var("IDEM_TEST_CALLS").map_or(20_000, |calls| calls.parse().unwrap())
}

/// The client ends each transaction, because a `COMMIT` in PL/pgSQL leaks a little by itself.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore)]
fn memory_is_flat_over_calls_in_separate_transactions() {
    let db = Db::new();
    let (claim, spend) = ("idem_claim('s', '@', 'f')", "nonce_spend('s', '@')");
    for (name, calls_a_round, transactions) in [
        (
            "claim, complete, replay",
            3,
            &[(&format!("{claim}, idem_complete('s', '@', '[1]')")[..], None), (claim, None)][..],
        ),
        (
            "claim left open",
            2,
            &[("idem_claim('open', idem_scope(@), '[1]'::jsonb)", Some("ID006"))],
        ),
        (
            "lease, checkpoint, recover, release",
            4,
            &[
                (
                    "idem_claim('l', '@', 'f', NULL, '1 us'), idem_checkpoint('l', '@', NULL, '1')",
                    None,
                ),
                ("idem_release(scope, key, token) FROM idem_recover('l', '1 hour')", None),
            ],
        ),
        ("spend, rejection", 2, &[(spend, None), (spend, Some("ID003"))]),
        (
            "issue, peek, redeem, fingerprint",
            4,
            &[(
                "nonce_peek('s', t), nonce_redeem('s', t), idem_fingerprint(ROW(t, now() - now()))
                 FROM nonce_issue('s', '1 hour') t",
                None,
            )],
        ),
    ] {
        let mut c = db.connect();
        c.run("SET log_min_messages = fatal");
        let mut resident_after = |keys: std::ops::Range<i64>| {
            for key in keys {
                for (calls, error) in transactions {
                    let result =
                        c.try_get(&format!("SELECT {}", calls.replace('@', &key.to_string())));
                    assert_eq!(result.as_ref().err().map(|it| it.code().unwrap().code()), *error);
                }
            }
            c.number(&format!("SELECT {RESIDENT}"))
        };
        resident_after(-500..-1);
        let before = resident_after(-1..0);
        let grown = resident_after(0..calls() / calls_a_round) - before;
        println!("{name}: {grown} bytes over {} calls", calls());
        assert!(grown <= NOISE, "{name}: {grown} bytes");
    }
}

/// Makes each of `passes` over all keys, and returns how much memory has grown. It is measured
/// inside the block, before the block's own memory is freed.
fn growth_in_one_transaction(c: &mut Conn, passes: &[&str], savepoint: bool) -> i64 {
    let handler = if savepoint { "EXCEPTION WHEN division_by_zero THEN RAISE;" } else { "" };
    let each = |first, last| {
        let pass = |call| format!("FOR i IN {first}..{last} LOOP PERFORM {call}; END LOOP;");
        passes.iter().map(pass).collect::<String>().replace('@', "i::text")
    };
    let (warm_up, measured) = (each(-500, 0), each(1, calls()));
    c.run(&format!(
        "DO $$ DECLARE before bigint; BEGIN
             {warm_up} COMMIT;
             before := {RESIDENT};
             BEGIN
                 {measured}
                 PERFORM set_config('test.growth', ({RESIDENT} - before)::text, false);
             {handler} END;
         END $$"
    ));
    c.number("SHOW test.growth")
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore)]
fn memory_grows_by_at_most_100_bytes_a_key_in_one_transaction() {
    let db = Db::new();
    let mut over = Vec::new();
    for (name, passes) in [
        ("once, replay", &["idem_once('once', @), idem_once('once', @)"][..]),
        ("spend", &["nonce_spend('s', @)"]),
        ("issue, redeem", &["nonce_redeem('s', nonce_issue('s', '1 hour'))"]),
        ("lease", &["idem_claim('lease', @, 'f', lease => '1 hour')"]),
        ("claim and complete each", &["idem_claim('each', @, 'f'), idem_complete('each', @, '1')"]),
        ("claim all, complete all", &["idem_claim('all', @, 'f')", "idem_complete('all', @, '1')"]),
    ] {
        for savepoint in [false, true] {
            let (mut c, name) = (db.connect(), format!("{name}, savepoint {savepoint}"));
            c.run("TRUNCATE idem.claims, idem.nonces, idem.tokens");
            let grown = growth_in_one_transaction(&mut c, passes, savepoint);
            println!("{name}: {} bytes a key over {} keys", grown / calls(), calls());
            if grown > 100 * calls() + NOISE {
                over.push((name, grown / calls()));
            }
        }
    }
    assert_eq!(over, []);
}
