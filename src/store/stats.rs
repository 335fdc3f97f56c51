//! This database's counters, and notes on its collector. They last until the server restarts.

use crate::pg::shared;
use idem_rules::time::{Span, Time};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// In the order of `idem.stats`.
#[derive(Clone, Copy)]
pub enum Counter {
    Executed,
    Replayed,
    InProgress,
    Mismatched,
    Recovered,
    Completed,
    Released,
    NoncesSpent,
    NoncesReused,
    NoncesOutsideWindow,
    TokensIssued,
    TokensRedeemed,
    TokensRefused,
    Collected,
}

const COUNTERS: usize = Counter::Collected as usize + 1;

pub(super) fn count(counter: Counter) {
    add(counter, 1);
}

pub(super) fn add(counter: Counter, amount: u64) {
    if let Some(slot) = shared::slot() {
        slot.own_stripe().0[counter as usize].fetch_add(amount as i64, Relaxed);
    }
}

pub fn counters() -> [Option<u64>; COUNTERS] {
    std::array::from_fn(|i| {
        Some(shared::slot()?.stripes.iter().map(|stripe| stripe.0[i].load(Relaxed) as u64).sum())
    })
}

#[derive(Clone, Copy)]
enum Note {
    WorkerAskedFor,
    PassEnded,
    PassTook,
    PassRemoved,
}

fn note(note: Note) -> Option<&'static AtomicI64> {
    Some(&shared::slot()?.common.0[note as usize])
}

/// True for one backend in each interval. `None` without shared memory.
pub fn take_turn_to_start_worker(now: Time, interval: Span) -> Option<bool> {
    let last = note(Note::WorkerAskedFor)?;
    // Either way round, so that a clock that steps back does not stop collection.
    let turn = |last: i64| (now.0.abs_diff(last) >= interval.0.unsigned_abs()).then_some(now.0);
    Some(last.fetch_update(Relaxed, Relaxed, turn).is_ok())
}

pub struct LastPass {
    pub ended: Time,
    pub took: Span,
    pub removed: u64,
}

impl LastPass {
    pub fn save(&self) {
        let notes = [
            (Note::PassTook, self.took.0),
            (Note::PassRemoved, self.removed as i64),
            (Note::PassEnded, self.ended.0),
        ];
        for (which, value) in notes {
            note(which).inspect(|note| note.store(value, Relaxed));
        }
    }

    pub fn load() -> Option<Self> {
        let load = |which| Some(note(which)?.load(Relaxed));
        Some(Self {
            ended: Time(load(Note::PassEnded).filter(|time| *time != 0)?),
            took: Span(load(Note::PassTook)?),
            removed: load(Note::PassRemoved)? as u64,
        })
    }
}
