//! What was acknowledged survives killed connections, crashes, failovers and a full disk.
//!
//! `IDEM_TORTURE=full` makes idem's fault run a long one.

mod book;
mod clients;
mod failover;
mod full_disk;
mod link;
mod protocol;
mod run;
mod servers;

use book::Fault;
use protocol::Protocol;
use run::{Plan, run};
use std::collections::BTreeSet;

const SHORT: Plan =
    Plan { requests: 10_000, crashes: 3, failovers: 1, kills_a_round: 10, settings: "" };
const FULL: Plan = Plan { requests: 1_000_000, crashes: 100, failovers: 4, ..SHORT };
const WITHOUT_STANDBY: Plan = Plan { requests: 3_000, crashes: 2, failovers: 0, ..SHORT };

#[test]
fn fault_run_finds_no_fault_in_idem() {
    let plan = match std::env::var("IDEM_TORTURE").unwrap_or_default().as_str() {
        "" => SHORT,
        "full" => FULL,
        other => panic!("IDEM_TORTURE is {other}, but can only be full"),
    };
    let book = run(Protocol::Idem, plan);
    assert!(book.faults.is_empty(), "the jobs with each fault: {:?}", book.faults);
    assert!(book.counts["requests acknowledged"] >= plan.requests);
}

/// A fault must strike at the right moment to do harm, so a run may need repeating.
#[track_caller]
fn assert_finds(protocol: Protocol, plan: Plan, expected: &[Fault]) {
    let mut missing: BTreeSet<_> = expected.iter().collect();
    let found_all = (0..10).any(|_| {
        let book = run(protocol, plan);
        missing.retain(|fault| !book.faults.contains_key(fault));
        missing.is_empty()
    });
    assert!(found_all, "the fault run did not report {missing:?}");
}

#[test]
fn fault_run_finds_stuck_keys_and_reused_nonces_in_three_transactions() {
    let protocol = Protocol::ThreeTransactions { timeout: "1 day" };
    assert_finds(protocol, SHORT, &[Fault::Stuck, Fault::NonceAcceptedTwice]);
}

#[test]
fn fault_run_finds_doubled_effects_in_three_transactions_with_a_timeout() {
    let protocol = Protocol::ThreeTransactions { timeout: "100 ms" };
    assert_finds(protocol, WITHOUT_STANDBY, &[Fault::Doubled]);
}

#[test]
fn fault_run_finds_lost_responses_when_commits_do_not_wait_for_the_standby() {
    let plan = Plan {
        crashes: 1,
        failovers: 1,
        settings: "synchronous_commit = local",
        ..WITHOUT_STANDBY
    };
    assert_finds(Protocol::Idem, plan, &[Fault::Lost, Fault::ReplayDiffers]);
}
