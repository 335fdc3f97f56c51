//! Clients that deliver every job twice at once, old jobs again, and retry whatever fails.

use crate::book::Book;
use crate::link::{Failure, Link};
use crate::protocol::{Answer, Kind, Protocol, kind};
use harness::eventually;
use harness::postgres::Config;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const CLIENTS: u64 = 8;
/// A job that a client gives up is delivered again after the faults.
const TRIES: usize = 10;

struct Shared {
    protocol: Protocol,
    address: Mutex<Config>,
    book: Mutex<Book>,
    /// Two for each job.
    tickets: AtomicUsize,
    stop: AtomicBool,
}

pub struct Clients {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Clients {
    pub fn start(protocol: Protocol, address: Config) -> Self {
        let shared = Arc::new(Shared {
            protocol,
            address: Mutex::new(address),
            book: Mutex::default(),
            tickets: AtomicUsize::new(0),
            stop: AtomicBool::new(false),
        });
        let spawn = |seed| {
            let shared = shared.clone();
            thread::spawn(move || shared.work(seed))
        };
        Self { threads: (0..CLIENTS).map(spawn).collect(), shared }
    }

    pub fn redirect(&self, address: Config) {
        *self.shared.address.lock().unwrap() = address;
    }

    pub fn jobs(&self) -> usize {
        self.shared.tickets.load(Relaxed).div_ceil(2)
    }

    /// Waits until this many jobs have begun, and at least one more than now.
    pub fn advance_to(&self, jobs: usize) {
        let jobs = jobs.max(self.jobs() + 1);
        eventually("the clients make progress", || {
            assert!(!self.threads.iter().any(JoinHandle::is_finished), "a client failed");
            self.jobs() >= jobs
        });
    }

    /// Returns how many jobs began, and what became of them.
    pub fn finish(mut self) -> (usize, Book) {
        self.shared.stop.store(true, Relaxed);
        eventually("the clients stop", || self.threads.iter().all(JoinHandle::is_finished));
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        (self.jobs(), std::mem::take(&mut self.shared.book.lock().unwrap()))
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
    }
}

impl Shared {
    fn work(&self, seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut link = None;
        while !self.stop.load(Relaxed) {
            let job = self.tickets.fetch_add(1, Relaxed) / 2;
            self.deliver(&mut link, job);
            if rng.u32(..8) == 0 {
                self.deliver(&mut link, rng.usize(..=job));
            }
        }
    }

    /// Gives up only when the run is over.
    fn connect(&self) -> Option<Link> {
        while !self.stop.load(Relaxed) {
            let address = self.address.lock().unwrap().clone();
            if let Some(link) = Link::open(address) {
                return Some(link);
            }
            thread::sleep(Duration::from_millis(50));
        }
        None
    }

    fn deliver(&self, kept: &mut Option<Link>, job: usize) {
        for attempt in 1..=TRIES {
            let Some(mut link) = kept.take().or_else(|| self.connect()) else { return };
            match self.protocol.deliver(&mut link, job) {
                Ok(answer) => {
                    *kept = Some(link);
                    let done = !matches!(answer, Answer::InProgress);
                    self.book.lock().unwrap().record(job, answer);
                    if done {
                        return;
                    }
                }
                Err(failure) => {
                    let reason = explain(&failure, job);
                    self.book.lock().unwrap().count(reason, 1);
                    *kept = link.send("ROLLBACK").ok().map(|_| link);
                }
            }
            thread::sleep(Duration::from_millis(attempt as u64));
        }
    }
}

/// Panics on an error that the faults do not account for.
fn explain(failure: &Failure, job: usize) -> &'static str {
    let Failure::Error(error) = failure else { return "retries after an unconfirmed commit" };
    let Some(report) = error.as_db_error() else { return "retries after a lost connection" };
    match report.code().code() {
        "57P01" | "57P02" => "retries after a lost connection",
        "57014" => "retries after a cancel",
        "ID005" if kind(job) == Kind::Leased => "retries after losing a lease",
        "40001" if kind(job) != Kind::Batch => "retries after a serialization failure",
        _ => panic!("job {job}: {report:?}"),
    }
}
