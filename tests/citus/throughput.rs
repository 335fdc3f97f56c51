//! A measurement: `cargo test --test citus -- --ignored --nocapture throughput`.

use crate::nodes::{COORDINATOR, Nodes};
use harness::run;

const ROUNDS: usize = 3;
const SECONDS: &str = "5";
const CLIENTS: &str = "4";

/// Makes Citus commit in two phases, as it must for a key to be atomic with a local effect.
const TWO_PHASES: &str = "
    CREATE FUNCTION two_phases() RETURNS void LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO baseline.keys (key) SELECT * FROM unnest('{}'::text[]); END $$";

/// Each is a name, then a transaction for idem and one for the baseline. `:k` is a fresh number
/// and `:old` one of the keys that `PREPARE` made.
const WORKLOADS: [[&str; 3]; 3] = [
    [
        "claim, effect, complete",
        "BEGIN;\nSELECT outcome FROM idem_claim('s', :k::text, 'f');
         INSERT INTO effects VALUES ('s', :k::text);
         SELECT idem_complete('s', :k::text, '{\"ok\": true}');\nCOMMIT;",
        "BEGIN;\nSELECT outcome FROM baseline.claim('s', :k::text, 'f');
         INSERT INTO effects VALUES ('s', :k::text);
         SELECT baseline.complete('s', :k::text, '{\"ok\": true}');\nCOMMIT;",
    ],
    [
        "replay",
        "SELECT outcome FROM idem_claim('old', :old::text, 'f');",
        "SELECT outcome FROM baseline.claim('old', :old::text, 'f');",
    ],
    [
        "nonce",
        "SELECT * FROM nonce_try_spend('s', :k::text, now());",
        "SELECT * FROM baseline.spend('s', :k::text);",
    ],
];

const PREPARE: [&str; 6] = [
    TWO_PHASES,
    "SELECT create_distributed_table('baseline.keys', 'key', colocate_with => 'none')",
    "SELECT create_distributed_table('baseline.nonces', 'nonce', colocate_with => 'none')",
    "SELECT idem_once('old', i::text, 'f') FROM generate_series(1, 1000) i",
    "SELECT baseline.claim('old', i::text, 'f') FROM generate_series(1, 1000) i",
    "UPDATE baseline.keys SET response = '{}'",
];

#[test]
#[ignore = "a measurement, for a quiet machine"]
fn throughput() {
    needs_citus!();
    let nodes = Nodes::start("fsync = on");
    let (coordinator, mut admin) = (&nodes.0[COORDINATOR], nodes.admin(COORDINATOR));
    admin.run(include_str!("../../bench/baseline.sql"));
    PREPARE.iter().for_each(|statement| admin.run(statement));

    let script = coordinator.data.join("script.sql");
    let measure = |transaction: &str| -> f64 {
        let variables = "\\set k random(1, 1000000000000000)\n\\set old random(1, 1000)\n";
        std::fs::write(&script, [variables, transaction].concat()).unwrap();
        let options = ["-n", "-M", "prepared", "-c", CLIENTS, "-T", SECONDS, "-f"];
        let report = run(coordinator.client("pgbench").args(options).arg(&script));
        let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")).unwrap();
        rate.split(' ').next().unwrap().parse().unwrap()
    };
    println!("Transactions a second: {CLIENTS} clients, median of {ROUNDS} runs of {SECONDS} s");
    println!("{:<24} {:>9} {:>9} {:>14}", "", "idem", "baseline", "in two phases");
    for [name, idem, baseline] in WORKLOADS {
        let transactions = [idem, baseline, &baseline.replace("FROM ", "FROM two_phases(), ")];
        let rounds = [(); ROUNDS].map(|()| transactions.map(measure));
        let [idem, baseline, atomic] = [0, 1, 2].map(|side| {
            let mut rates = rounds.map(|round| round[side]);
            rates.sort_by(f64::total_cmp);
            rates[ROUNDS / 2]
        });
        println!("{name:<24} {idem:>9.0} {baseline:>9.0} {atomic:>14.0}");
        assert!(idem > 0.0 && baseline > 0.0 && atomic > 0.0);
    }
}
