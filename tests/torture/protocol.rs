//! The jobs that clients deliver, and the protocols that are meant to make a second delivery safe.

use crate::link::{Failure, Link};
use harness::ISOLATION_LEVELS;

#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Idem,
    /// Commits a pending row, then the effect, then the response. A pending row may time out.
    ThreeTransactions {
        timeout: &'static str,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Many calls of a protected function in one statement, each with a key of its own.
    Batch,
    /// Claim, transfer and complete in one transaction, a round trip each.
    Plain,
    /// The claim commits first, under a lease so short that rivals often take it over.
    Leased,
    /// Spends a nonce, and leaves short-lived rows for the collector.
    Nonce,
}

const CYCLE: [Kind; 5] = [Kind::Batch, Kind::Plain, Kind::Leased, Kind::Nonce, Kind::Plain];

pub fn kind(job: usize) -> Kind {
    CYCLE[job % CYCLE.len()]
}

/// How many transfers a job asks for.
pub fn requests(job: usize) -> usize {
    match kind(job) {
        Kind::Batch => 100,
        Kind::Plain | Kind::Leased => 1,
        Kind::Nonce => 0,
    }
}

pub fn jobs_for(requests_wanted: usize) -> usize {
    requests_wanted.div_ceil((0..CYCLE.len()).map(requests).sum()) * CYCLE.len()
}

pub enum Answer {
    /// The receipts, with commas between them.
    Response {
        receipts: String,
        recovered: bool,
    },
    Spend {
        accepted: bool,
    },
    InProgress,
}

fn response(receipts: &str) -> Answer {
    Answer::Response { receipts: receipts.into(), recovered: false }
}

impl Protocol {
    pub fn deliver(self, link: &mut Link, job: usize) -> Result<Answer, Failure> {
        let answer = match (self, kind(job)) {
            (_, Kind::Nonce) => self.spend(link, job),
            (Self::ThreeTransactions { timeout }, _) => by_hand(link, job, timeout),
            (Self::Idem, Kind::Batch) => batch(link, job),
            (Self::Idem, kind) => claim(link, job, kind == Kind::Leased),
        };
        match answer {
            Err(Failure::Error(error)) if error.code().is_some_and(|it| it.code() == "ID001") => {
                Ok(Answer::InProgress)
            }
            answer => answer,
        }
    }

    fn spend(self, link: &mut Link, job: usize) -> Result<Answer, Failure> {
        // Later jobs use some of these keys again, while the collector is removing them.
        let spend = match self {
            Self::Idem => format!("SELECT nonce_try_spend('s', '{job}')"),
            Self::ThreeTransactions { .. } => {
                format!("INSERT INTO nonces VALUES ({job}) ON CONFLICT DO NOTHING RETURNING true")
            }
        };
        let columns = link.send(&format!(
            "{spend}; SELECT count(idem_once('brief', ({job} / 3 + n)::text, ttl => '1 ms')) \
             FROM generate_series(1, 20) n"
        ))?;
        Ok(Answer::Spend { accepted: columns[0] == "t" })
    }
}

/// The keys are UUIDv7s that grow with the job, which keeps the WAL of a long run small.
fn batch(link: &mut Link, job: usize) -> Result<Answer, Failure> {
    let receipts = link.send(&format!(
        "SELECT string_agg(transfer_once(key, {job}, item)::text, ',' ORDER BY item) \
         FROM generate_series(1, {}) item, \
              concat('{job:08x}-0000-7000-8000-', lpad(item::text, 12, '0')) key",
        requests(job)
    ))?;
    Ok(response(&receipts[0]))
}

fn claim(link: &mut Link, job: usize, leased: bool) -> Result<Answer, Failure> {
    let begin = format!("BEGIN ISOLATION LEVEL {};", ISOLATION_LEVELS[job % 3]);
    let (before, lease, after) =
        if leased { ("", "'20 ms'", &*begin) } else { (&*begin, "NULL", "") };
    let claim = link.send(&format!(
        "{before} SELECT outcome, response, quote_nullable(token) \
         FROM idem_claim('s', '{job}', 'transfer', lease => {lease})"
    ))?;
    let end = if leased { "" } else { "COMMIT" };
    match claim[0].as_str() {
        "replay" => link.send(end).map(|_| response(&claim[1])),
        "in_progress" => link.send(end).map(|_| Answer::InProgress),
        outcome @ ("execute" | "recover") => {
            let receipts = link.send(&format!("{after} SELECT transfer({job}, 1)"))?.remove(0);
            let token = &claim[2];
            link.send(&format!(
                "SELECT idem_complete('s', '{job}', '{receipts}', token => {token})"
            ))?;
            link.send("COMMIT")?;
            Ok(Answer::Response { receipts, recovered: outcome == "recover" })
        }
        outcome => panic!("job {job} got {outcome}"),
    }
}

fn by_hand(link: &mut Link, job: usize, timeout: &str) -> Result<Answer, Failure> {
    let claimed = link.send(&format!(
        "INSERT INTO requests AS r VALUES ({job}, now()) ON CONFLICT (job) DO UPDATE \
         SET started = now() WHERE r.response IS NULL AND r.started < now() - interval '{timeout}' \
         RETURNING true"
    ))?;
    if claimed.is_empty() {
        let stored =
            link.send(&format!("SELECT response FROM requests WHERE job = {job}"))?.concat();
        return Ok(if stored.is_empty() { Answer::InProgress } else { response(&stored) });
    }
    let transfers = format!(
        "SELECT string_agg(transfer({job}, item)::text, ',' ORDER BY item) \
         FROM generate_series(1, {}) item",
        requests(job)
    );
    let receipts = link.send(&transfers)?.remove(0);
    link.send(&format!("UPDATE requests SET response = '{receipts}' WHERE job = {job}"))?;
    Ok(response(&receipts))
}
