//! Instants and durations, in microseconds. Arithmetic saturates at infinity.

use crate::{Error, Result};
use std::ops::{Add, Sub};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// Microseconds since 2000-01-01 UTC, as in a `timestamptz`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    pub const DAWN: Self = Self(i64::MIN);
    pub const NEVER: Self = Self(i64::MAX);
    /// The year 294277, which a `timestamptz` cannot hold.
    const END: i64 = 9_223_371_331_200_000_000;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub i64);

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds * SECOND)
    }

    pub fn from_seconds(seconds: f64) -> Self {
        Self((seconds * SECOND as f64).round() as i64)
    }

    /// An `interval` as `extract(epoch …)` counts it, so that no time zone is involved.
    pub fn from_interval(months: i32, days: i32, microseconds: i64) -> Self {
        let quarter_days =
            i128::from(months / 12) * 1461 + (i128::from(months % 12) * 30 + i128::from(days)) * 4;
        let total = quarter_days * i128::from(DAY / 4) + i128::from(microseconds);
        Self(total.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// Whole seconds, rounded up.
    pub fn ceil_seconds(self) -> i64 {
        self.0.saturating_add(SECOND - 1) / SECOND
    }

    pub fn positive(self, what: &'static str) -> Result<Self> {
        if self > Self::ZERO { Ok(self) } else { Err(Error::Invalid(what, "must be above zero")) }
    }

    pub fn not_negative(self, what: &'static str) -> Result<Self> {
        if self >= Self::ZERO {
            Ok(self)
        } else {
            Err(Error::Invalid(what, "must not be negative"))
        }
    }
}

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        match self.0.saturating_add(span.0) {
            _ if self == Self::DAWN => self,
            sum if sum >= Self::END => Self::NEVER,
            sum => Self(sum),
        }
    }
}

impl Sub<Span> for Time {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Sub for Time {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}
