//! What a claim's owner may do with it.

use super::claim_row::{self, PROGRESS, Response, TABLE};
use super::rows::{Rows, Sight};
use super::stats::{self, Counter};
use super::transaction;
use crate::pg::heap::{Access, Found};
use crate::pg::{Datum, system};
use crate::settings;
use idem_rules::claim::{self, Hold, Proof};
use idem_rules::digest::Id;
use idem_rules::input::check_payload;
use idem_rules::time::{Span, Time};
use idem_rules::version::Standing;
use idem_rules::{Error, Result};

/// A caller who says that a claim is theirs.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub id: Id,
    pub token: Option<&'a [u8]>,
}

impl Owner<'_> {
    pub fn complete(self, response: &Response) -> Result<()> {
        let size = response.json.size().unwrap_or(0) + response.body.size().unwrap_or(0);
        check_payload("response", size, settings::max_response_size())?;
        self.change(true, |rows, old, now| {
            let mut row = old.row;
            claim_row::complete(&mut row, response, now);
            Ok(rows.update(old, &row)?.is_some())
        })?;
        stats::count(Counter::Completed);
        Ok(())
    }

    pub fn release(self) -> Result<()> {
        self.change(true, |rows, old, _| rows.delete(old))?;
        stats::count(Counter::Released);
        Ok(())
    }

    /// Renews the lease and saves progress. NULL keeps the current value of either.
    pub fn checkpoint(self, progress: Datum, lease: Option<Span>) -> Result<()> {
        check_payload("progress", progress.size().unwrap_or(0), settings::max_response_size())?;
        self.change(false, |rows, old, now| {
            let mut row = old.row;
            match claim_row::lease(&row) {
                Some(current) => claim_row::renew_lease(&mut row, lease.unwrap_or(current), now),
                None if lease.is_none() => {}
                None => {
                    return Err(Error::Invalid("lease", "cannot be added to a claim without one"));
                }
            }
            if !progress.is_null() {
                row.set(PROGRESS, progress);
            }
            Ok(rows.update(old, &row)?.is_some())
        })
    }

    /// Lets the next caller recover a leased claim. A claim without a lease stays open.
    pub fn give_up(self) -> Result<()> {
        self.change(false, |rows, old, now| {
            if claim_row::lease(&old.row).is_none() {
                return Ok(true);
            }
            let mut row = old.row;
            claim_row::end_lease_at(&mut row, now);
            Ok(rows.update(old, &row)?.is_some())
        })
    }

    /// Checks that the claim is the caller's, and calls `write` until it has not lost a race.
    fn change(
        self,
        ends_claim: bool,
        write: impl Fn(&dyn Rows, &Found, Time) -> Result<bool>,
    ) -> Result<()> {
        let rows = &*TABLE.open(Access::Write)?;
        let written = transaction::take_claim(self.id).filter(|_| ends_claim);
        let mut own = written.and_then(|written| Sight::own(rows, self.id, written));
        loop {
            let sight = own.take().map_or_else(|| Sight::locked(rows, self.id), Ok)?;
            let (versions, now) = (&sight.versions, system::now());
            match claim::hold(&claim_row::read(versions), self.proof(versions), now)? {
                Hold::Held(i) if write(rows, &versions[i], now)? => {
                    match (claim_row::token(&versions[i].row), ends_claim) {
                        (None, true) => transaction::count_open(-1),
                        (Some(token), false) if versions[i].standing != Standing::Own => {
                            transaction::inherit(token);
                        }
                        _ => {}
                    }
                    return Ok(());
                }
                Hold::Held(_) => system::check_for_interrupts(),
                Hold::Wait(i) => sight.wait_for(i)?,
            }
        }
    }

    fn proof(&self, versions: &[Found]) -> Proof<'_> {
        let claimed_here = |found: &Found| {
            found.standing == Standing::Own
                && !claim_row::token(&found.row).is_some_and(transaction::has_inherited)
        };
        match self.token {
            Some(token) => Proof::Token(token),
            None if versions.iter().any(claimed_here) => Proof::ClaimedInThisTransaction,
            None => Proof::None,
        }
    }
}
