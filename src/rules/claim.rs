//! What the versions of a claim and the clock mean for a caller.
//!
//! A verdict names a version by its position in the slice that was passed.

use crate::NotHeld;
use crate::time::{Span, Time};
use crate::version::{Standing, Version};

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub version: Version,
    pub claimed_at: Time,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// To be finished by the transaction that claimed it.
    Open,
    Leased {
        until: Time,
        token: Token,
    },
    Complete,
}

/// What a live claim means to a caller with the same request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A request may be doing the work right now.
    Running,
    /// A recovery point that anyone may take over.
    Lapsed,
    Complete,
}

/// Proof of being a leased claim's current owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub [u8; 16]);

impl Token {
    pub fn text(&self) -> String {
        hex::encode(self.0)
    }
}

impl Claim {
    fn is_lapsed(&self, now: Time) -> bool {
        self.version.standing == Standing::Settled
            && matches!(self.state, State::Leased { until, .. } if until <= now)
    }

    pub fn phase(&self, now: Time) -> Phase {
        if self.state == State::Complete && self.version.is_visible() {
            Phase::Complete
        } else if self.is_lapsed(now) {
            Phase::Lapsed
        } else {
            Phase::Running
        }
    }

    /// As long again as the request has run, but not past its lease.
    fn retry_after(&self, now: Time) -> i32 {
        let mut seconds = (now - self.claimed_at).ceil_seconds().min(60);
        if let State::Leased { until, .. } = self.state {
            seconds = seconds.min((until - now).ceil_seconds());
        }
        seconds.max(1) as i32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The key is free, once the expired row is deleted.
    Execute {
        expired: Option<usize>,
    },
    Replay(usize),
    Recover(usize),
    InProgress {
        retry_after: i32,
    },
    Mismatch,
    /// An expired row is being collected: wait for that, and look again.
    Wait(usize),
}

/// Decides a claim. `same_request` says whether a version has the caller's fingerprint.
pub fn admit(claims: &[Claim], same_request: impl Fn(usize) -> bool, now: Time) -> Admission {
    let mut live = (0..claims.len()).filter(|&i| claims[i].version.is_live(now)).peekable();
    if live.peek().is_none() {
        return match claims.iter().position(|claim| claim.version.is_busy()) {
            Some(collected) => Admission::Wait(collected),
            None => Admission::Execute { expired: claims.len().checked_sub(1) },
        };
    }
    let mut admission = Admission::Mismatch;
    for i in live.filter(|&i| same_request(i)) {
        admission = match claims[i].phase(now) {
            Phase::Complete => return Admission::Replay(i),
            Phase::Lapsed if claims.len() == 1 => Admission::Recover(i),
            _ => Admission::InProgress { retry_after: claims[i].retry_after(now) },
        };
    }
    admission
}

/// How a caller shows that a claim is theirs.
#[derive(Clone, Copy, Debug)]
pub enum Proof<'a> {
    Token(&'a [u8]),
    ClaimedInThisTransaction,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Held(usize),
    /// Another transaction is changing the claim: wait for it, and look again.
    Wait(usize),
}

/// Decides whether a caller may complete, release or checkpoint.
pub fn hold(claims: &[Claim], proof: Proof, now: Time) -> Result<Hold, NotHeld> {
    let (i, claim) = (claims.iter().enumerate())
        .find(|(_, claim)| claim.version.is_visible() && claim.version.is_live(now))
        .ok_or(NotHeld::Missing)?;
    match (claim.state, proof) {
        (State::Complete, _) => return Err(NotHeld::Completed),
        (State::Leased { token, .. }, Proof::Token(text)) if token.text().as_bytes() == text => {}
        (_, Proof::Token(_)) => return Err(NotHeld::StaleToken),
        (_, Proof::ClaimedInThisTransaction) if claim.version.standing == Standing::Own => {}
        _ => return Err(NotHeld::NoToken),
    }
    Ok(if claim.version.is_busy() { Hold::Wait(i) } else { Hold::Held(i) })
}

/// When a recovery point that nobody finished stops counting.
pub fn abandoned_at(lease_until: Time, ttl: Span, abandon_after: Span) -> Time {
    lease_until + ttl.max(abandon_after)
}
