//! When a proof is acceptable, and how long its nonce must be remembered.

use crate::time::{Span, Time};
use crate::version::Version;
use crate::{Error, Result};

const DEFAULT_MAX_AGE: Span = Span::seconds(300);
const DEFAULT_CLOCK_SKEW: Span = Span::seconds(30);

/// The instants at which a proof is accepted, bounds included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    opens: Time,
    too_old_after: Time,
    expired_after: Time,
}

impl Window {
    pub fn new(
        issued_at: Option<Time>,
        max_age: Option<Span>,
        clock_skew: Option<Span>,
        expires_at: Option<Time>,
    ) -> Result<Self> {
        if max_age.is_some() && issued_at.is_none() {
            return Err(Error::Invalid("max_age", "cannot be given without issued_at"));
        }
        let max_age = max_age.unwrap_or(DEFAULT_MAX_AGE).positive("max_age")?;
        let skew = clock_skew.unwrap_or(DEFAULT_CLOCK_SKEW).not_negative("clock_skew")?;
        Ok(Self {
            opens: issued_at.map_or(Time::DAWN, |at| at - skew),
            too_old_after: issued_at.map_or(Time::NEVER, |at| at + max_age + skew),
            expired_after: expires_at.map_or(Time::NEVER, |at| at + skew),
        })
    }

    /// The last instant at which the proof could be accepted.
    pub fn closes(&self) -> Time {
        self.too_old_after.min(self.expired_after)
    }

    pub fn check(&self, now: Time) -> Result<()> {
        if now < self.opens {
            Err(Error::OutsideWindow("the proof was issued in the future"))
        } else if now > self.too_old_after {
            Err(Error::OutsideWindow("the proof is too old"))
        } else if now > self.expired_after {
            Err(Error::OutsideWindow("the proof has expired"))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spend {
    /// The nonce is unused, once the expired row is deleted.
    Accept { expired: Option<usize> },
    /// Another transaction will decide: wait for it, and look again.
    Wait(usize),
}

/// Decides a spend. The window must hold after the row was found absent, or a collected nonce could pass.
pub fn spend(versions: &[Version], window: &Window, now: Time) -> Result<Spend> {
    window.check(now)?;
    if versions.iter().any(|version| version.is_visible() && version.is_live(now)) {
        return Err(Error::NonceUsed);
    }
    Ok(match versions.iter().position(Version::is_busy) {
        Some(busy) => Spend::Wait(busy),
        None => Spend::Accept { expired: versions.len().checked_sub(1) },
    })
}
