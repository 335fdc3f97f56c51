//! Windows, spends and issued tokens.

use crate::version;
use fastrand::Rng;
use idem_rules::Error;
use idem_rules::nonce::{Spend, Window, spend};
use idem_rules::time::{Span, Time};
use idem_rules::token::{Issued, Status, status};
use idem_rules::version::Standing::{Arriving, Leaving, Own, Settled};

const SECOND: i64 = 1_000_000;

#[test]
fn default_window_includes_both_bounds_and_nothing_more() {
    let window = Window::new(Some(Time(0)), None, None, None).unwrap();
    let edges = [-30 * SECOND - 1, -30 * SECOND, 330 * SECOND, 330 * SECOND + 1];
    assert_eq!(edges.map(|now| window.check(Time(now)).is_ok()), [false, true, true, false]);
    assert_eq!(window.closes(), Time(330 * SECOND));
}

#[test]
fn window_is_the_documented_inequality_and_its_nonce_is_never_accepted_twice() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..1000 {
        let [issued, expires] = [(); 2].map(|()| rng.bool().then(|| rng.i64(-5..5)));
        let (age, skew) = (rng.i64(1..5), rng.i64(0..5));
        let max_age = issued.map(|_| Span(age));
        let window =
            Window::new(issued.map(Time), max_age, Some(Span(skew)), expires.map(Time)).unwrap();
        let spent = [version(Settled, window.closes().0)];
        for now in -20..20 {
            let accepted = issued.is_none_or(|at| now - age - skew <= at && at <= now + skew)
                && expires.is_none_or(|at| now <= at + skew);
            assert_eq!(spend(&[], &window, Time(now)).is_ok(), accepted, "{window:?} at {now}");
            let again = spend(&spent, &window, Time(now)).unwrap_err();
            assert_eq!(again.sqlstate(), if accepted { b"ID003" } else { b"ID004" });
        }
    }
}

#[test]
fn nonce_without_times_is_remembered_for_ever() {
    assert_eq!(Window::new(None, None, None, None).unwrap().closes(), Time::NEVER);
}

#[test]
fn infinite_time_never_wraps_into_the_window() {
    for (issued, expires, accepted) in [
        (Some(Time::NEVER), None, false),
        (Some(Time::DAWN), None, false),
        (None, Some(Time::DAWN), false),
        (None, Some(Time::NEVER), true),
    ] {
        let window = Window::new(issued, None, None, expires).unwrap();
        assert_eq!(window.check(Time(0)).is_ok(), accepted, "{window:?}");
    }
}

#[test]
fn senseless_window_is_refused() {
    for (issued, age, skew) in [(None, 1, 0), (Some(0), 0, 0), (Some(0), -1, 0), (Some(0), 1, -1)] {
        let window = Window::new(issued.map(Time), Some(Span(age)), Some(Span(skew)), None);
        assert_eq!(window.unwrap_err().sqlstate(), b"22023");
    }
}

#[test]
fn spend_waits_for_whoever_can_still_change_the_answer() {
    let window = Window::new(None, None, None, None).unwrap();
    for (versions, expected) in [
        (&[][..], Ok(Spend::Accept { expired: None })),
        (&[version(Settled, 0)], Err(Error::NonceUsed)),
        (&[version(Settled, -1)], Ok(Spend::Accept { expired: Some(0) })),
        (&[version(Own, -1)], Err(Error::NonceUsed)),
        (&[version(Arriving, -1)], Ok(Spend::Wait(0))),
        (&[version(Leaving, -1)], Ok(Spend::Wait(0))),
        (&[version(Leaving, 0)], Err(Error::NonceUsed)),
    ] {
        assert_eq!(spend(versions, &window, Time(0)), expected, "{versions:?}");
    }
}

#[test]
fn token_is_valid_until_it_is_used_or_expires() {
    for (versions, expected) in [
        (&[][..], Status::Unknown),
        (&[(Settled, 0, false)], Status::Valid(0)),
        (&[(Settled, -1, false)], Status::Unknown),
        (&[(Settled, 0, true)], Status::Used),
        (&[(Settled, -1, true)], Status::Unknown),
        (&[(Own, -1, true)], Status::Used),
        (&[(Arriving, 0, false)], Status::Unknown),
        (&[(Arriving, 0, true), (Leaving, 0, false)], Status::Valid(1)),
    ] {
        let issued = |&(standing, at, used)| Issued { version: version(standing, at), used };
        let versions: Vec<_> = versions.iter().map(issued).collect();
        assert_eq!(status(&versions, Time(0)), expected, "{versions:?}");
    }
}
