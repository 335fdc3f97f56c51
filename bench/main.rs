//! Times idem beside hand-written SQL, and prints Markdown. docs/performance.md gives the method.
//!
//! Arguments name the sections to run; the default is `targets`.

mod chart;
mod collector;
mod cores;
mod grid;
mod large;
mod looped;
mod measure;
mod operations;
mod server;
mod wire;

use harness::Cluster;
use measure::Bench;
use operations::{ALL, REPLAY};

const ORDERED: (&str, &str) = ("UUIDv7", "ordered_key");
const RANDOM: (&str, &str) = ("random", "random_key");

const SETTINGS: &str = "
fsync = on
shared_buffers = 4GB
max_wal_size = 20GB
checkpoint_timeout = 1h
autovacuum = off
shared_preload_libraries = 'idem'
idem.gc_interval = 0
";

fn main() {
    let mut sections: Vec<String> = std::env::args().skip(1).collect();
    if sections.is_empty() {
        sections.push("targets".into());
    }
    let cluster = Cluster::start(SETTINGS);
    let mut conn = cluster.connect("postgres");
    conn.run("CREATE EXTENSION idem");
    conn.run(include_str!("baseline.sql"));
    conn.run(include_str!("setup.sql"));
    println!("PostgreSQL {}", conn.get("SHOW server_version"));

    let mut bench = Bench::new(cluster);
    for section in sections {
        println!("\n### {section}");
        bench.end_table();
        // Some targets are nearer to their figure than five rounds can tell.
        bench.rounds = if section == "targets" { 21 } else { 5 };
        match section.as_str() {
            "server" => server::targets(&mut bench),
            "targets" => {
                server::targets(&mut bench);
                wire::targets(&mut bench);
                std::fs::write("target/performance.svg", chart::draw(&bench.results)).unwrap();
            }
            "sizes" => server::sizes(&mut bench),
            "functions" => server::functions(&mut bench),
            "keys" => server::keys(&mut bench),
            "clients" => wire::clients(&mut bench),
            "first-call" => wire::first_calls(&mut bench),
            "collector" => collector::run(&mut bench),
            "large" => large::run(&mut bench, &[&REPLAY], &[ORDERED]),
            "large-random" => large::run(&mut bench, &[&REPLAY], &[RANDOM]),
            "large-all" => large::run(&mut bench, &ALL, &[ORDERED, RANDOM]),
            _ => panic!("no section {section}: docs/performance.md lists them"),
        }
    }
}
