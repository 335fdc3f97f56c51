//! Work through real connections, with durable commits.

use crate::cores::Apart;
use crate::measure::{Bench, Cost};
use crate::operations::{ALL, Operation, VARIABLES};
use std::sync::atomic::{AtomicUsize, Ordering};

const IDEM: (&str, &str) = ("idem_claim", "idem_complete");
const BASELINE: (&str, &str) = ("baseline.claim", "baseline.complete");
const TRANSACTIONS: usize = 16_000;
const NEW_KEYS: usize = 1_000_000_000_000_000_000;

fn five_statements((claim, complete): (&str, &str)) -> String {
    format!(
        "BEGIN;
         SELECT outcome, response FROM {claim}('pay:42', :key, 'pay 10.99');
         SELECT pay(42, 10.99);
         SELECT {complete}('pay:42', :key, '{{\"payment\": 1}}');
         COMMIT;"
    )
}

/// The time is that of one transaction at the rate that all clients reach together.
fn pgbench(clients: usize, script: &str) -> impl Fn(&mut Bench) -> Cost {
    move |bench| {
        bench.empty_tables();
        run_pgbench(bench, clients, NEW_KEYS, script)
    }
}

/// The script's `:key` is a random one of `keys`.
fn run_pgbench(bench: &mut Bench, clients: usize, keys: usize, script: &str) -> Cost {
    let file = bench.cluster.data.join("script");
    std::fs::write(&file, format!("\\set key random(1, {keys})\n{script}")).unwrap();
    let each = TRANSACTIONS / clients.max(4);
    let mut command = bench.cluster.client("pgbench");
    let _apart = (clients == 1).then(|| Apart::new(&bench.cluster));
    command.args(["-n", "-M", "prepared", "--random-seed=1", "-f"]).arg(file);
    command.args([format!("-c{clients}"), format!("-t{each}"), "postgres".into()]);
    let mut report = String::new();
    let cost = bench.time(|_| {
        report = harness::run(&mut command);
        each * clients
    });
    let rate = report.split("tps = ").nth(1).and_then(|rest| rest.split(' ').next()).unwrap();
    Cost { microseconds: 1e6 / rate.parse::<f64>().unwrap(), ..cost }
}

fn through_pgbench(bench: &mut Bench, clients: usize) {
    let (idem, by_hand) = (five_statements(IDEM), five_statements(BASELINE));
    let by_hand = pgbench(clients, &by_hand);
    bench.compare(
        &format!("protected function, pgbench -c{clients}"),
        &[
            ("", &pgbench(clients, "SELECT pay_once(:key, 42, 10.99);")),
            ("five statements", &by_hand),
            ("one PL/pgSQL function", &pgbench(clients, "SELECT pay_by_hand(:key, 42, 10.99);")),
            ("no protection", &pgbench(clients, "SELECT pay(42, 10.99);")),
        ],
    );
    bench.compare(
        &format!("five statements, pgbench -c{clients}"),
        &[
            ("", &pgbench(clients, &idem)),
            ("the same by hand", &by_hand),
            ("no protection", &pgbench(clients, "BEGIN;\nSELECT pay(42, 10.99);\nCOMMIT;")),
        ],
    );
}

/// Eight connections serve a queue in which each request stands four times in a row.
fn storm((claim, complete): (&str, &str)) -> impl Fn(&mut Bench) -> Cost {
    const REQUESTS: usize = 200;
    move |bench| {
        bench.empty_tables();
        let conns: Vec<_> = (0..8).map(|_| bench.cluster.connect("postgres")).collect();
        let next = AtomicUsize::new(0);
        let serve = |mut conn: harness::Conn| {
            while let key @ ..REQUESTS = next.fetch_add(1, Ordering::Relaxed) / 4 {
                if conn.get(&format!("BEGIN; SELECT outcome FROM {claim}('s', '{key}', 'pay')"))
                    == "execute"
                {
                    conn.run(&format!(
                        "SELECT pg_sleep(0.02), pay(42, 1), {complete}('s', '{key}', '{{}}')"
                    ));
                }
                conn.run("COMMIT");
            }
        };
        let cost = bench.time(|_| {
            std::thread::scope(|scope| {
                conns.into_iter().for_each(|conn| _ = scope.spawn(|| serve(conn)))
            });
            REQUESTS
        });
        bench.conn.expect("SELECT count(*) FROM payments", &REQUESTS.to_string());
        cost
    }
}

/// Makes `step(key)` do one side of an operation, on empty tables. Returns how many keys it takes.
fn prepare_step(bench: &mut Bench, operation: &Operation, side: usize) -> usize {
    const OLD_KEYS: usize = 10_000;
    let define = |bench: &mut Bench, body: &str| {
        let response = bench.conn.get("SELECT payload(200)");
        bench.conn.run(&format!(
            "CREATE OR REPLACE FUNCTION step(number bigint) RETURNS void LANGUAGE plpgsql AS $$
             DECLARE s text := 'acct:' || number % 1000; k text := number;
                 j jsonb := '{response}'; b bytea := '{response}'; {VARIABLES}
             BEGIN {body} END $$"
        ));
    };
    bench.empty_tables();
    if let Some(before) = operation.after {
        define(bench, before.sides[side]);
        bench.conn.run(&format!("SELECT count(step(n)) FROM generate_series(1, {OLD_KEYS}) n"));
    }
    define(bench, operation.sides[side]);
    if operation.after.is_some() { OLD_KEYS } else { NEW_KEYS }
}

fn first_call(bench: &mut Bench, operation: &Operation, side: usize) -> Cost {
    const CONNECTIONS: usize = 40;
    prepare_step(bench, operation, side);
    let mut conns: Vec<_> = (0..CONNECTIONS).map(|_| bench.cluster.connect("postgres")).collect();
    bench.time(|_| {
        (1..).zip(&mut conns).for_each(|(key, conn)| conn.run(&format!("SELECT step({key})")));
        CONNECTIONS
    })
}

pub fn targets(bench: &mut Bench) {
    through_pgbench(bench, 8);
    bench.compare("retry storm", &[("", &storm(IDEM)), ("`baseline.claim`", &storm(BASELINE))]);
}

pub fn clients(bench: &mut Bench) {
    through_pgbench(bench, 1);
    through_pgbench(bench, 64);
    let mut grid = bench.grid(&ALL);
    for (name, clients) in [("1 client", 1), ("8 clients", 8), ("64 clients", 64)] {
        grid.column(name, |bench, operation, side| {
            let keys = prepare_step(bench, operation, side);
            run_pgbench(bench, clients, keys, "SELECT step(:key);")
        });
    }
    grid.print();
}

pub fn first_calls(bench: &mut Bench) {
    let mut grid = bench.grid(&ALL);
    grid.column("First call", first_call);
    grid.print();
}
