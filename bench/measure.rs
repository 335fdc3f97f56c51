//! Interleaves the sides of a comparison, and reports medians.

use harness::{Cluster, Conn};
use std::time::Instant;

pub struct Bench {
    pub cluster: Cluster,
    pub conn: Conn,
    pub rounds: usize,
    is_in_table: bool,
    /// Each comparison's name, and how many times as fast idem was.
    pub results: Vec<(String, f64)>,
}

/// What one operation cost in one round.
#[derive(Clone, Copy)]
pub struct Cost {
    pub microseconds: f64,
    pub wal_bytes: f64,
}

pub type Side<'a> = (&'a str, &'a dyn Fn(&mut Bench) -> Cost);

impl Bench {
    pub fn new(cluster: Cluster) -> Self {
        let mut conn = cluster.connect("postgres");
        conn.run("SET synchronous_commit = off");
        Self { cluster, conn, rounds: 0, is_in_table: false, results: Vec::new() }
    }

    /// The next comparison starts a new table.
    pub fn end_table(&mut self) {
        self.is_in_table = false;
        println!();
    }

    pub fn empty_tables(&mut self) {
        self.conn.run(
            "TRUNCATE idem.claims, idem.nonces, idem.tokens, baseline.keys, baseline.nonces, \
             hand_leases, hand_tokens, payments",
        );
    }

    /// Times `work`, which returns how many operations it did.
    pub fn time(&mut self, work: impl FnOnce(&mut Self) -> usize) -> Cost {
        let lsn = self.conn.get("SELECT pg_current_wal_insert_lsn()");
        let start = Instant::now();
        let count = work(self) as f64;
        let microseconds = start.elapsed().as_secs_f64() * 1e6 / count;
        let wal = self.conn.number(&format!("SELECT pg_current_wal_insert_lsn() - '{lsn}'"));
        Cost { microseconds, wal_bytes: wal as f64 / count }
    }

    pub fn time_sql(&mut self, count: usize, sql: &str) -> Cost {
        self.time(|bench| {
            bench.conn.run(sql);
            count
        })
    }

    /// Each side's median, and its time as text. Sides take turns to go first.
    pub fn measure(&mut self, sides: &[Side]) -> Vec<(Cost, String)> {
        let mut costs = vec![Vec::new(); sides.len()];
        for round in 0..self.rounds {
            for turn in 0..sides.len() {
                let side = (round + turn) % sides.len();
                costs[side].push(sides[side].1(self));
            }
        }
        costs.into_iter().map(summarise).collect()
    }

    /// Prints a row for each peer of the first side, which is idem.
    pub fn compare(&mut self, work: &str, sides: &[Side]) {
        let summaries = self.measure(sides);
        if !std::mem::replace(&mut self.is_in_table, true) {
            println!("| Work | idem, µs | Against | µs | Speed | WAL bytes |");
            println!("|---|--:|---|--:|--:|--:|");
        }
        let (ours, our_text) = &summaries[0];
        if sides.len() == 1 {
            println!("| {work} | {our_text} | | | | |");
        }
        for ((peer, _), (theirs, their_text)) in sides.iter().zip(&summaries).skip(1) {
            let speed = theirs.microseconds / ours.microseconds;
            let wal = match ours.wal_bytes.min(theirs.wal_bytes) {
                ..10.0 => String::new(),
                _ => format!("{:.0} : {:.0}", ours.wal_bytes, theirs.wal_bytes),
            };
            println!("| {work} | {our_text} | {peer} | {their_text} | {speed:.2}x | {wal} |");
            self.results.push((format!("{work}, against {}", peer.replace('`', "")), speed));
        }
    }
}

/// The median round, and its time with half the range of all rounds.
fn summarise(mut costs: Vec<Cost>) -> (Cost, String) {
    costs.sort_by(|a, b| a.microseconds.total_cmp(&b.microseconds));
    let median = costs[costs.len() / 2];
    let time = median.microseconds;
    let spread = (costs[costs.len() - 1].microseconds - costs[0].microseconds) / time * 50.0;
    let decimals = [100.0, 10.0].iter().filter(|&&limit| time < limit).count();
    (median, format!("{time:.decimals$} ±{spread:.0}%"))
}
