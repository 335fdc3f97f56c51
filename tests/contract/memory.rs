//! A backend's memory over many calls: `$IDEM_TEST_CALLS`, or 20,000. `--nocapture` shows figures.

use harness::{Conn, Db};

/// What the allocators may take or give back for no reason of idem's.
const NOISE: i64 = 256 << 10;

fn calls() -> i64 {
    std::env::var("IDEM_TEST_CALLS").map_or(20_000, |calls| calls.parse().unwrap())
}

/// Runs each of `passes` for every `key`, and returns how much the backend's private memory has
/// grown. It is measured from inside the block, before the block's own memory is freed.
fn growth(c: &mut Conn, keys: i64, passes: &[&str]) -> i64 {
    c.run(
        r"CREATE OR REPLACE FUNCTION resident() RETURNS bigint RETURN
              1024 * substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::bigint",
    );
    let each = |first, last| {
        let pass = |body| format!("FOR i IN {first}..{last} LOOP key := i; {body} END LOOP;");
        passes.iter().map(pass).collect::<String>()
    };
    let (warm_up, measured) = (each(-500, 0), each(1, keys));
    c.run(&format!(
        "DO $$ DECLARE key text; token text; before bigint; BEGIN
             {warm_up} COMMIT;
             before := resident();
             {measured}
             PERFORM set_config('test.growth', (resident() - before)::text, false);
         END $$"
    ));
    c.number("SHOW test.growth")
}

const CLAIM: &str = "PERFORM idem_claim('s', key, 'f');";
const COMPLETE: &str = "PERFORM idem_complete('s', key, '{\"paid\": true}');";

#[test]
#[cfg_attr(not(target_os = "linux"), ignore)]
fn memory_is_flat_over_calls_in_separate_transactions() {
    let db = Db::new();
    for (name, calls_each, body) in [
        ("claim, complete, replay", 3, &format!("{CLAIM} {COMPLETE} COMMIT; {CLAIM} COMMIT;")[..]),
        ("rollback", 1, "PERFORM idem_claim('r', key, to_jsonb(key)); ROLLBACK;"),
        (
            "lease, checkpoint, recover, release",
            4,
            "PERFORM idem_claim('l', key, 'f', lease => '1 us'), idem_checkpoint('l', key, NULL, '1');
             COMMIT;
             PERFORM idem_release('l', r.key, r.token) FROM idem_recover('l', '1 hour') r; COMMIT;",
        ),
        (
            "spend, rejection",
            2,
            "PERFORM nonce_spend('s', key); COMMIT;
             BEGIN PERFORM nonce_spend('s', key); EXCEPTION WHEN SQLSTATE 'ID003' THEN END; COMMIT;",
        ),
        (
            "issue, peek, redeem",
            3,
            "token := nonce_issue('s', '1 hour'); COMMIT;
             PERFORM nonce_peek('s', token), nonce_redeem('s', token); COMMIT;",
        ),
        ("parts", 2, "PERFORM idem_scope(key, i), idem_fingerprint(ROW(i, 1.0), now() - now()); COMMIT;"),
    ] {
        let grown = growth(&mut db.connect(), calls() / calls_each, &[body]);
        println!("{name}: {grown} bytes over {} calls", calls());
        assert!(grown <= NOISE, "{name}: {grown} bytes");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore)]
fn memory_grows_by_at_most_100_bytes_a_key_in_one_transaction() {
    let db = Db::new();
    let mut over = Vec::new();
    for (name, passes) in [
        ("once", &["PERFORM idem_once('once', key);"][..]),
        ("replay", &["PERFORM idem_once('once', key);"]),
        ("spend", &["PERFORM nonce_spend('s', key);"]),
        ("issue and redeem", &["PERFORM nonce_redeem('s', nonce_issue('s', '1 hour'));"]),
        ("lease", &["PERFORM idem_claim('lease', key, 'f', lease => '1 hour');"]),
        ("claim and complete each", &[&format!("{CLAIM} {COMPLETE}").replace("'s'", "'each'")]),
        ("claim all, then complete all", &[CLAIM, COMPLETE]),
    ] {
        let grown = growth(&mut db.connect(), calls(), passes);
        println!("{name}: {} bytes a key over {} keys", grown / calls(), calls());
        if grown > 100 * calls() + NOISE {
            over.push((name, grown / calls()));
        }
    }
    assert_eq!(over, []);
}
