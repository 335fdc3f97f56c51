//! Work in the server: a PL/pgSQL loop with one transaction a key.

use crate::measure::{Bench, Cost, Side};

/// Loop bodies see a scope `s`, a key `k`, a response `j`, and the same as bytes `b`.
pub const IDEM: &str = "r := idem_claim(s, k, 'pay 10.99'); ASSERT r.outcome = 'execute';
    ok := idem_complete(s, k, j);";
pub const BASELINE: &str = "r := baseline.claim(s, k, 'pay 10.99'); ASSERT r.outcome = 'execute';
    ok := baseline.complete(s, k, j);";
const LOCKED: &str = "r := baseline.locked_claim(s, k, 'pay 10.99'); ASSERT r.outcome = 'execute';
    ok := baseline.locked_complete(s, k, 'pay 10.99', j);";
/// A replay reads the whole response, as sending it would.
pub const IDEM_REPLAY: &str = "r := idem_claim(s, k, 'pay 10.99');
    ASSERT r.outcome = 'replay' AND jsonb_typeof(r.response) IS NOT NULL;";
pub const BASELINE_REPLAY: &str = "r := baseline.claim(s, k, 'pay 10.99');
    ASSERT r.outcome = 'replay' AND jsonb_typeof(r.response) IS NOT NULL;";

const IDEM_HTTP: &str = "r := idem_http_begin(s, 'POST', '/payments', k, NULL, 'application/json', b);
    IF r.action = 'execute' THEN
        ok := idem_http_finish(r.scope, r.key, 201, '[[\"Content-Type\", \"application/json\"]]', '{}');
    END IF;";
const BASELINE_HTTP: &str = "t := s || ':POST:/payments';
    r := baseline.claim(t, k, convert_from(b, 'UTF8')::jsonb::text);
    IF r.outcome = 'execute' THEN
        ok := baseline.complete(t, k, jsonb_build_object(
            'status', 201, 'headers', '[[\"Content-Type\", \"application/json\"]]'::jsonb, 'body', '{}'));
    END IF;";

#[derive(Clone, Copy)]
pub struct Loop {
    /// A function in setup.sql.
    pub keys: &'static str,
    pub first: usize,
    pub count: usize,
    pub scopes: usize,
    pub bytes: usize,
    pub keys_per_commit: usize,
}

pub const USUAL: Loop = Loop {
    keys: "random_key",
    first: 0,
    count: 100_000,
    scopes: 1000,
    bytes: 200,
    keys_per_commit: 1,
};
/// For calls that flush their commit whatever the settings say.
const COMMIT_ASIDE: Loop = Loop { keys_per_commit: 10_000, ..USUAL };

impl Loop {
    pub fn make_keys(self, bench: &mut Bench) {
        let Self { keys, first, count, scopes, .. } = self;
        bench.conn.run(&format!(
            "TRUNCATE work; INSERT INTO work
             SELECT array_agg({keys}(n)), array_agg('acct:' || n * 7919 % {scopes})
             FROM generate_series({first}::bigint + 1, {first} + {count}) n"
        ));
    }

    pub fn run(self, bench: &mut Bench, body: &str) -> Cost {
        let Self { count, bytes, keys_per_commit, .. } = self;
        let commit = match keys_per_commit {
            1 => "COMMIT;".into(),
            _ => format!("IF i % {keys_per_commit} = 0 THEN COMMIT; END IF;"),
        };
        // The loop times itself, so that making its inputs is not counted.
        let cost = bench.time_sql(
            count,
            &format!(
                "DO $$ DECLARE
                    keys text[] := (SELECT keys FROM work); scopes text[] := (SELECT scopes FROM work);
                    j jsonb := payload({bytes}); b bytea := convert_to(j::text, 'UTF8');
                    s text; k text; t text; r record; ok boolean; v jsonb; n bigint;
                    start timestamptz := clock_timestamp();
                BEGIN
                    FOR i IN 1..{count} LOOP s := scopes[i]; k := keys[i]; {body} {commit} END LOOP;
                    PERFORM set_config('bench.took', (extract(epoch FROM clock_timestamp() - start) * 1e6)::bigint::text, false);
                END $$"
            ),
        );
        Cost { microseconds: bench.conn.number("SHOW bench.took") as f64 / count as f64, ..cost }
    }

    /// Each side is a name, a body that prepares empty tables, and the body that is timed.
    fn compare(self, bench: &mut Bench, work: &str, sides: &[(&str, &str, &str)]) {
        self.make_keys(bench);
        let runs: Vec<_> = (sides.iter())
            .map(|(_, before, body)| {
                move |bench: &mut Bench| {
                    bench.empty_tables();
                    if !before.is_empty() {
                        self.run(bench, before);
                    }
                    self.run(bench, body)
                }
            })
            .collect();
        let sides: Vec<Side> =
            sides.iter().zip(&runs).map(|(side, run)| (side.0, run as _)).collect();
        bench.compare(work, &sides);
    }

    fn pair(self, bench: &mut Bench, work: &str, idem: &str, by_hand: &str) {
        self.compare(bench, work, &[("", "", idem), ("by hand", "", by_hand)]);
    }

    fn first_calls(self, bench: &mut Bench, work: &str) {
        self.compare(bench, work, &[("", "", IDEM), ("`baseline.claim`", "", BASELINE)]);
    }

    fn replays(self, bench: &mut Bench, work: &str) {
        self.compare(
            bench,
            work,
            &[("", IDEM, IDEM_REPLAY), ("`baseline.claim`", BASELINE, BASELINE_REPLAY)],
        );
    }
}

pub fn targets(bench: &mut Bench) {
    let sides = [
        ("", "", IDEM),
        ("`baseline.claim`", "", BASELINE),
        ("`baseline.locked_claim`", "", LOCKED),
        ("no protection", "", "PERFORM pg_current_xact_id();"),
    ];
    USUAL.compare(bench, "claim + complete", &sides);
    USUAL.replays(bench, "replay");
    let spend = "ASSERT nonce_try_spend(s, k, now());";
    COMMIT_ASIDE.compare(
        bench,
        "nonce",
        &[("", "", spend), ("`baseline.spend`", "", "ASSERT baseline.spend(s, k);")],
    );

    let batch = Loop { count: 10_000, ..USUAL };
    batch.make_keys(bench);
    let time = |sql: &'static str| {
        move |bench: &mut Bench| {
            bench.empty_tables();
            bench.time_sql(batch.count, sql)
        }
    };
    let once = time("SELECT count(idem_once(s, k)) FROM work, unnest(scopes, keys) u(s, k)");
    let insert = time(
        "INSERT INTO baseline.keys SELECT s, k, sha256(''), NULL, now() + interval '24 hours'
         FROM work, unnest(scopes, keys) u(s, k) ON CONFLICT DO NOTHING",
    );
    bench.compare("`idem_once`, batch of 10,000", &[("", &once), ("one `INSERT`", &insert)]);
}

pub fn sizes(bench: &mut Bench) {
    for (name, bytes, count) in [
        ("empty", 0, 30_000),
        ("4 kB", 4_000, 5_000),
        ("100 kB", 100_000, 200),
        ("10 MB", 10_000_000, 2),
    ] {
        let sized = Loop { bytes, count, ..USUAL };
        sized.first_calls(bench, &format!("claim + complete, {name}"));
        sized.replays(bench, &format!("replay, {name}"));
    }
    for keys in ["ordered_key", "sequential_key"] {
        Loop { keys, ..USUAL }
            .first_calls(bench, &format!("claim + complete, {}s", keys.replace('_', " ")));
    }
    for (name, bytes, count) in
        [("1 kB", 1_000, 10_000), ("1 MB", 1_000_000, 10), ("10 MB", 10_000_000, 1)]
    {
        let sized = Loop { bytes, count, ..USUAL };
        sized.pair(
            bench,
            &format!("HTTP begin + finish, {name} JSON request"),
            IDEM_HTTP,
            BASELINE_HTTP,
        );
        sized.pair(
            bench,
            &format!("claim + complete, {name} jsonb fingerprint"),
            "r := idem_claim(s, k, j); ok := idem_complete(s, k, '{}');",
            "r := baseline.claim(s, k, j::text); ok := baseline.complete(s, k, '{}');",
        );
    }
}

pub fn functions(bench: &mut Bench) {
    let (usual, aside) = (Loop { count: 30_000, ..USUAL }, Loop { count: 30_000, ..COMMIT_ASIDE });
    let by_query = |claim: &str, complete: &str| {
        format!(
            "SELECT outcome, response INTO r FROM {claim}(s, k, 'pay 10.99'); PERFORM {complete}(s, k, j);"
        )
    };
    let (idem, baseline) =
        (by_query("idem_claim", "idem_complete"), by_query("baseline.claim", "baseline.complete"));
    usual.pair(bench, "claim + complete, each as a query", &idem, &baseline);
    usual.pair(
        bench,
        "claim + release",
        "r := idem_claim(s, k, 'pay'); ok := idem_release(s, k);",
        "r := baseline.claim(s, k, 'pay'); DELETE FROM baseline.keys WHERE scope = s AND key = k;",
    );
    usual.pair(bench, "`idem_once`", "t := idem_once(s, k);", "r := baseline.claim(s, k, '');");
    aside.pair(
        bench,
        "leased claim + checkpoint + complete",
        "r := idem_claim(s, k, 'pay', lease => '1 min'); ok := idem_checkpoint(s, k, r.token, j);
         ok := idem_complete(s, k, j, token => r.token);",
        "r := baseline.claim(s, k, 'pay');
         UPDATE baseline.keys SET response = j, expires_at = clock_timestamp() WHERE scope = s AND key = k;
         UPDATE baseline.keys SET response = j, expires_at = now() + '1 day' WHERE scope = s AND key = k;",
    );
    let pairs = [
        ("HTTP begin + finish", IDEM_HTTP, BASELINE_HTTP),
        ("protected function", "n := pay_once(k, 42, 10.99);", "n := pay_by_hand(k, 42, 10.99);"),
    ];
    for (work, idem, by_hand) in pairs {
        usual.pair(bench, work, idem, by_hand);
        usual.compare(
            bench,
            &format!("{work}, replay"),
            &[("", idem, idem), ("by hand", by_hand, by_hand)],
        );
    }
    aside.pair(
        bench,
        "token issue + peek + redeem",
        "t := nonce_issue(s, '1 hour', j); r := nonce_peek(s, t); r := nonce_redeem(s, t);",
        "t := hand_issue(s, j); v := hand_peek(s, t); v := hand_redeem(s, t);",
    );
    aside.pair(
        bench,
        "`idem_scope` + `idem_fingerprint`",
        "t := idem_scope(s, i); t := idem_fingerprint(k, i, 10.99);",
        "t := jsonb_build_array(s, i)::text;
         t := encode(sha256(convert_to(jsonb_build_array(k, i, trim_scale(10.99))::text, 'UTF8')), 'hex');",
    );
}
