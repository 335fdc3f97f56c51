//! A lookup sees every version of a row that is, or may become, the current one.

use crate::time::Time;

/// Where a row version stands with the transaction that looks at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Committed, and nobody is changing it.
    Settled,
    /// Written by this transaction.
    Own,
    /// Committed, and another transaction is updating or deleting it.
    Leaving,
    /// Written by another transaction, which has not ended.
    Arriving,
}

/// What the rules need to know of any row version.
#[derive(Clone, Copy, Debug)]
pub struct Version {
    pub standing: Standing,
    pub expires_at: Time,
}

impl Version {
    /// No record expires before the transaction that wrote it ends.
    pub fn is_live(&self, now: Time) -> bool {
        matches!(self.standing, Standing::Own | Standing::Arriving) || now <= self.expires_at
    }

    /// Whether an ordinary query could see it.
    pub fn is_visible(&self) -> bool {
        self.standing != Standing::Arriving
    }

    /// Whether its fate depends on another transaction.
    pub fn is_busy(&self) -> bool {
        matches!(self.standing, Standing::Leaving | Standing::Arriving)
    }
}
