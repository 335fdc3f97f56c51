//! Compares every answer with a model, over seeded schedules on several connections.
//!
//! `IDEM_MODEL_STEPS` says how many steps to run, and `IDEM_MODEL_SEED` which schedule is first.

mod model;
mod runner;
mod schedule;
mod sql;
mod state;

use runner::{Failure, Runner};
use schedule::Step;

const SCHEDULE_LENGTH: usize = 300;
const DEFAULT_STEPS: usize = 10_000;

/// A run that never gets one of these proves less than it seems to.
const OUTCOMES: &str = "execute replay in_progress mismatch recover recovered issued redeemed used \
    unknown valid running lapsed complete ID003 ID004 ID005 ID006 25006 55P03";

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    let Ok(text) = std::env::var(name) else { return default };
    text.parse().unwrap_or_else(|_| panic!("{name} is not a number"))
}

/// Removes ever shorter runs of steps, until no single step can go without losing the failure.
fn shrink(runner: &mut Runner, mut schedule: Vec<Step>, mut failure: Failure) -> Failure {
    let mut run = schedule.len() / 2;
    while run > 0 {
        let before = schedule.len();
        for start in (0..before).step_by(run).rev() {
            let mut shorter = schedule.clone();
            shorter.drain(start..schedule.len().min(start + run));
            if let Err(found) = runner.play(&shorter) {
                (schedule, failure) = (shorter, found);
            }
        }
        if run > 1 || schedule.len() == before {
            run /= 2;
        }
    }
    failure
}

#[test]
fn every_answer_agrees_with_the_model() {
    let (steps, first) =
        (setting("IDEM_MODEL_STEPS", DEFAULT_STEPS), setting("IDEM_MODEL_SEED", 1));
    let mut runner = Runner::start();
    let mut seed: u64 = first;
    while runner.steps < steps {
        let schedule = schedule::generate(seed, SCHEDULE_LENGTH);
        if let Err(failure) = runner.play(&schedule) {
            let failure = shrink(&mut runner, schedule, failure);
            panic!(
                "IDEM_MODEL_SEED={seed} fails. Shrunk, with each connection's number:\n{failure}"
            );
        }
        seed += 1;
    }
    println!("{} steps from seeds {first}..{seed}: {:?}", runner.steps, runner.seen);
    if steps >= DEFAULT_STEPS {
        for outcome in OUTCOMES.split_whitespace() {
            assert!(runner.seen.contains_key(outcome), "no step gave {outcome}");
        }
    }
}
