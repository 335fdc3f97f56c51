//! What a claim's versions mean for a new caller, and for its owner.

use crate::version;
use fastrand::Rng;
use idem_rules::NotHeld;
use idem_rules::claim::Admission::{Execute, InProgress, Mismatch, Recover, Replay, Wait};
use idem_rules::claim::State::{Complete, Open};
use idem_rules::claim::{Claim, Hold, Phase, Proof, State, Token, abandoned_at, admit, hold};
use idem_rules::time::{Span, Time};
use idem_rules::version::Standing::{self, Arriving, Leaving, Own, Settled};

const NOW: i64 = 1000;
const SECOND: i64 = 1_000_000;
const TOKEN: &[u8] = b"abababababababababababababababab";

fn claim(standing: Standing, state: State, expires_at: i64) -> Claim {
    Claim { version: version(standing, expires_at), claimed_at: Time(0), state }
}

fn leased(until: i64) -> State {
    State::Leased { until: Time(until), token: Token([0xab; 16]) }
}

#[test]
fn admission_follows_state_standing_and_the_exact_instant() {
    let busy = InProgress { retry_after: 1 };
    for (versions, same, other) in [
        (&[][..], Execute { expired: None }, Execute { expired: None }),
        (&[(Settled, Complete, NOW)], Replay(0), Mismatch),
        (
            &[(Settled, Complete, NOW - 1)],
            Execute { expired: Some(0) },
            Execute { expired: Some(0) },
        ),
        (&[(Own, Complete, NOW - 1)], Replay(0), Mismatch),
        (&[(Own, Open, NOW - 1)], busy, Mismatch),
        (&[(Arriving, Complete, NOW - 1)], busy, Mismatch),
        (&[(Leaving, Complete, NOW)], Replay(0), Mismatch),
        (&[(Leaving, Complete, NOW - 1)], Wait(0), Wait(0)),
        (&[(Settled, leased(NOW + 1), NOW)], busy, Mismatch),
        (&[(Settled, leased(NOW), NOW)], Recover(0), Mismatch),
        (&[(Own, leased(0), NOW)], busy, Mismatch),
        (&[(Leaving, leased(0), NOW)], busy, Mismatch),
        (&[(Leaving, Complete, NOW - 1), (Arriving, Open, NOW)], busy, Mismatch),
        (&[(Settled, leased(0), NOW), (Arriving, Complete, NOW)], busy, Mismatch),
        (&[(Arriving, Complete, NOW), (Settled, leased(0), NOW)], busy, Mismatch),
    ] {
        let claims: Vec<_> = versions.iter().map(|&(a, b, c)| claim(a, b, c)).collect();
        assert_eq!(admit(&claims, |_| true, Time(NOW)), same, "{versions:?}");
        assert_eq!(admit(&claims, |_| false, Time(NOW)), other, "{versions:?}");
    }
}

#[test]
fn expired_version_does_not_vouch_for_its_fingerprint() {
    let claims = [claim(Leaving, Complete, NOW - 1), claim(Arriving, Open, NOW)];
    assert_eq!(admit(&claims, |i| i == 0, Time(NOW)), Mismatch);
}

#[test]
fn work_is_handed_out_only_when_nobody_else_can_be_doing_it() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..10_000 {
        let claims: Vec<_> = (0..rng.usize(..3))
            .map(|_| {
                let state = rng.choice([Open, Complete, leased(NOW), leased(NOW + 1)]).unwrap();
                let standing = rng.choice([Settled, Own, Leaving, Arriving]).unwrap();
                claim(standing, state, NOW - rng.i64(0..2))
            })
            .collect();
        let same = [rng.bool(), rng.bool()];
        let is_settled = claims.iter().all(|it| it.version.standing == Settled);
        let is_safe = match admit(&claims, |i| same[i], Time(NOW)) {
            Execute { .. } => is_settled && claims.iter().all(|it| it.version.expires_at.0 < NOW),
            Recover(i) => is_settled && same[i] && claims[i].state == leased(NOW),
            Replay(i) => {
                same[i] && claims[i].state == Complete && claims[i].version.standing != Arriving
            }
            InProgress { retry_after } => retry_after >= 1 && same[..claims.len()].contains(&true),
            Mismatch => same[..claims.len()].contains(&false),
            Wait(i) => claims[i].version.standing == Leaving,
        };
        assert!(is_safe, "{claims:?} {same:?}");
    }
}

#[test]
fn retry_after_grows_with_the_run_up_to_a_minute_or_the_lease() {
    for (state, now, retry_after) in [
        (Open, -5 * SECOND, 1),
        (Open, 5 * SECOND, 5),
        (Open, 5 * SECOND + 1, 6),
        (Open, 900 * SECOND, 60),
        (leased(33 * SECOND), 30 * SECOND, 3),
        (leased(900 * SECOND), 30 * SECOND, 30),
    ] {
        let admission = admit(&[claim(Arriving, state, 0)], |_| true, Time(now));
        assert_eq!(admission, InProgress { retry_after });
    }
}

#[test]
fn lease_lapses_at_its_end() {
    let phase = |until| claim(Settled, leased(until), NOW).phase(Time(NOW));
    assert_eq!([phase(NOW + 1), phase(NOW)], [Phase::Running, Phase::Lapsed]);
}

#[test]
fn only_the_owner_holds_a_claim() {
    let (token, here) = (Proof::Token(TOKEN), Proof::ClaimedInThisTransaction);
    for (claim, proof, expected) in [
        (claim(Own, Open, 0), here, Ok(Hold::Held(0))),
        (claim(Own, Open, NOW), Proof::None, Err(NotHeld::NoToken)),
        (claim(Own, Open, NOW), token, Err(NotHeld::StaleToken)),
        (claim(Own, Complete, NOW), here, Err(NotHeld::Completed)),
        (claim(Own, leased(0), NOW), here, Ok(Hold::Held(0))),
        (claim(Settled, leased(0), NOW), token, Ok(Hold::Held(0))),
        (claim(Settled, leased(0), NOW), Proof::Token(&TOKEN[1..]), Err(NotHeld::StaleToken)),
        (claim(Settled, leased(0), NOW), here, Err(NotHeld::NoToken)),
        (claim(Settled, leased(0), NOW - 1), token, Err(NotHeld::Missing)),
        (claim(Leaving, leased(0), NOW), token, Ok(Hold::Wait(0))),
        (claim(Arriving, leased(0), NOW), token, Err(NotHeld::Missing)),
    ] {
        assert_eq!(hold(&[claim], proof, Time(NOW)), expected, "{claim:?} {proof:?}");
    }
}

#[test]
fn recovery_point_lasts_for_the_longer_of_ttl_and_abandon_after() {
    assert_eq!(abandoned_at(Time(100), Span(5), Span(7)), Time(107));
    assert_eq!(abandoned_at(Time(100), Span(7), Span(5)), Time(107));
}
