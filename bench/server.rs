//! Comparisons in the server, on tables that start empty.

use crate::looped::{Loop, USUAL};
use crate::measure::Bench;
use crate::operations::{ALL, CLAIM, NONCE, Operation, REPLAY};

const SHORTER: Loop = Loop { count: 30_000, ..USUAL };

pub fn targets(bench: &mut Bench) {
    USUAL.make_keys(bench);
    let side = |body| {
        move |bench: &mut Bench| {
            bench.empty_tables();
            USUAL.run(bench, body)
        }
    };
    let locked = "r := baseline.locked_claim(s, k, 'pay 10.99'); ASSERT r.outcome = 'execute';
        ok := baseline.locked_complete(s, k, 'pay 10.99', j);";
    bench.compare(
        CLAIM.name,
        &[
            ("", &side(CLAIM.sides[0])),
            ("`baseline.claim`", &side(CLAIM.sides[1])),
            ("`baseline.locked_claim`", &side(locked)),
            ("no protection", &side("PERFORM pg_current_xact_id();")),
        ],
    );
    USUAL.compare(bench, &REPLAY, "`baseline.claim`");
    USUAL.compare(bench, &NONCE, "`baseline.spend`");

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

pub fn functions(bench: &mut Bench) {
    let as_queries = Operation {
        name: "claim + complete, each as a query",
        sides: [
            "SELECT outcome, response INTO r FROM idem_claim(s, k, 'pay 10.99');
             PERFORM idem_complete(s, k, j);",
            "SELECT outcome, response INTO r FROM baseline.claim(s, k, 'pay 10.99');
             PERFORM baseline.complete(s, k, j);",
        ],
        ..CLAIM
    };
    let parts = Operation {
        name: "`idem_scope` + `idem_fingerprint`",
        sides: [
            "t := idem_scope(s, i); t := idem_fingerprint(k, i, 10.99);",
            "t := jsonb_build_array(s, i)::text;
             t := encode(sha256(convert_to(jsonb_build_array(k, i, trim_scale(10.99))::text, 'UTF8')), 'hex');",
        ],
        ..NONCE
    };
    let is_target = |name| [CLAIM.name, REPLAY.name, NONCE.name].contains(&name);
    for operation in ALL.into_iter().filter(|it| !is_target(it.name)).chain([&as_queries, &parts]) {
        SHORTER.compare(bench, operation, "by hand");
    }
}

pub fn sizes(bench: &mut Bench) {
    // Here the payload is the request.
    let requests = [
        Operation {
            name: "jsonb fingerprint (request)",
            sides: [
                "r := idem_claim(s, k, j); ok := idem_complete(s, k, '{}');",
                "r := baseline.claim(s, k, j::text); ok := baseline.complete(s, k, '{}');",
            ],
            ..CLAIM
        },
        Operation {
            name: "HTTP JSON body (request)",
            sides: [
                "r := idem_http_begin(s, 'POST', '/payments', k, NULL, 'application/json', b);
                 ok := idem_http_finish(r.scope, r.key, 204);",
                "t := s || ':POST:/payments';
                 r := baseline.claim(t, k, convert_from(b, 'UTF8')::jsonb::text);
                 ok := baseline.complete(t, k, '{\"status\": 204}');",
            ],
            ..CLAIM
        },
    ];
    let rows: Vec<_> = ALL.into_iter().filter(|it| it.has_response).chain(&requests).collect();
    let mut grid = bench.grid(&rows);
    for (name, bytes, count) in [
        ("Empty", 0, 20_000),
        ("4 kB", 4_000, 3_000),
        ("100 kB", 100_000, 150),
        ("10 MB", 10_000_000, 2),
    ] {
        let sized = Loop { bytes, count, ..USUAL };
        grid.column(name, |bench, operation, side| sized.time_afresh(bench, operation, side));
    }
    grid.print();
}

pub fn keys(bench: &mut Bench) {
    let mut grid = bench.grid(&ALL);
    for (name, keys) in [("UUIDv7", "ordered_key"), ("Sequential", "sequential_key")] {
        let keyed = Loop { keys, ..SHORTER };
        grid.column(name, |bench, operation, side| keyed.time_afresh(bench, operation, side));
    }
    grid.column("100,000 live", |bench, operation, side| {
        bench.empty_tables();
        USUAL.fill(bench, operation.fill[side], "1 day");
        Loop { first: USUAL.count, ..SHORTER }.time(bench, operation, side, |_| {})
    });
    grid.print();
}
