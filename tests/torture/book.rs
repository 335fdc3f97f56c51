//! What the clients were told, and how the database is held to it.

use crate::protocol::{Answer, requests};
use harness::Conn;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// An acknowledged response names an effect that the ledger lacks.
    Lost,
    Doubled,
    ReplayDiffers,
    NonceAcceptedTwice,
    /// Still in progress when no other client is left and every lease has ended.
    Stuck,
}

#[derive(Default)]
pub struct Book {
    responses: HashMap<usize, String>,
    spent: HashSet<usize>,
    /// The jobs that show each fault.
    pub faults: BTreeMap<Fault, BTreeSet<usize>>,
    pub counts: BTreeMap<String, usize>,
}

impl Book {
    pub fn count(&mut self, what: &str, number: usize) {
        *self.counts.entry(what.into()).or_default() += number;
    }

    pub fn report(&mut self, fault: Fault, job: usize) {
        self.faults.entry(fault).or_default().insert(job);
    }

    pub fn record(&mut self, job: usize, answer: Answer) {
        match answer {
            Answer::Response { receipts, recovered } => {
                self.count("leases recovered", recovered.into());
                let Some(first) = self.responses.get(&job) else {
                    self.responses.insert(job, receipts);
                    return self.count("requests acknowledged", requests(job));
                };
                if *first != receipts {
                    self.report(Fault::ReplayDiffers, job);
                }
                self.count("replays compared", requests(job));
            }
            Answer::Spend { accepted: true } => {
                if !self.spent.insert(job) {
                    self.report(Fault::NonceAcceptedTwice, job);
                }
                self.count("nonces accepted", 1);
            }
            Answer::Spend { accepted: false } => self.count("nonces rejected", 1),
            Answer::InProgress => self.count("answers of in progress", 1),
        }
    }

    pub fn audit(&mut self, conn: &mut Conn) {
        let ledger = conn.get(
            "SELECT job, string_agg(receipt::text, ',' ORDER BY item) FROM ledger GROUP BY job",
        );
        let ledger: HashMap<usize, &str> = (ledger.lines())
            .map(|row| row.split_once('|').unwrap())
            .map(|(job, receipts)| (job.parse().unwrap(), receipts))
            .collect();
        let jobs: HashSet<_> = ledger.keys().chain(self.responses.keys()).copied().collect();
        for job in jobs {
            let effects = ledger.get(&job).copied().unwrap_or_default();
            if effects.split_terminator(',').count() > requests(job) {
                self.report(Fault::Doubled, job);
            } else if self.responses.get(&job).is_some_and(|response| response != effects) {
                self.report(Fault::Lost, job);
            }
        }
        let moved = conn.get("SELECT count(*) FROM ledger");
        conn.expect(
            "SELECT sum(balance), sum(balance) FILTER (WHERE id >= 100) FROM accounts",
            &format!("0|{moved}"),
        );
    }
}
