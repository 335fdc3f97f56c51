//! Claiming a key. docs/internals.md argues the locking.

use super::claim_row::{self, Key, PROGRESS, Response, TABLE};
use super::rows::{Rows, Sight, Written};
use super::stats::{self, Counter};
use super::transaction;
use super::waiting::{self, Other};
use crate::pg::heap::{Access, Found, Life, Place};
use crate::pg::{Datum, Row, system, xact};
use crate::settings;
use idem_rules::Result;
use idem_rules::claim::{self, Admission, Token};
use idem_rules::digest::{Fingerprint, Id};
use idem_rules::time::{Span, Time};
use idem_rules::version::Standing;

pub struct Request<'a> {
    pub key: Key<'a>,
    pub fingerprint: Fingerprint,
    pub ttl: Option<Span>,
    pub wait: Option<Span>,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The caller will complete the claim: in this transaction, or under this lease.
    Claim(Option<Span>),
    /// Like a claim without a lease, for a caller that cannot recover.
    Fresh,
    /// Complete at once, with no response.
    Once,
}

pub enum Outcome {
    Execute { token: Option<Token> },
    Replay(Response),
    Recover { token: Option<Token>, progress: Datum },
    InProgress { retry_after: i32 },
    Mismatch,
}

pub fn admit(request: &Request) -> Result<Outcome> {
    let rows = &*TABLE.open(Access::Write)?;
    let mut deadline = None;
    let mut glance = Sight::glance(rows, request.key.id);
    let outcome = loop {
        let sight = glance.take().map_or_else(|| Sight::locked(rows, request.key.id), Ok)?;
        match (try_admit(rows, sight, request)?, request.wait) {
            (None, _) => system::check_for_interrupts(),
            (Some(outcome @ Outcome::InProgress { .. }), Some(wait)) => {
                let deadline = *deadline.get_or_insert_with(|| system::now() + wait);
                if system::now() >= deadline {
                    break outcome;
                }
                waiting::wait(deadline, || look_at_other(rows, request))?;
            }
            (Some(outcome), _) => break outcome,
        }
    };
    if matches!(outcome, Outcome::Replay(_)) {
        xact::wait_for_standbys();
    }
    stats::count(match outcome {
        Outcome::Execute { .. } => Counter::Executed,
        Outcome::Replay(_) => Counter::Replayed,
        Outcome::Recover { .. } => Counter::Recovered,
        Outcome::InProgress { .. } => Counter::InProgress,
        Outcome::Mismatch => Counter::Mismatched,
    });
    Ok(outcome)
}

fn decide(request: &Request, versions: &[Found], now: Time) -> Admission {
    let same_request = |i: usize| {
        let row = &versions[i].row;
        claim_row::fingerprint(row) == Some(request.fingerprint) && request.key.names(row)
    };
    match claim::admit(&claim_row::read(versions), same_request, now) {
        Admission::Recover(_) if !matches!(request.mode, Mode::Claim(_)) => {
            Admission::InProgress { retry_after: 1 }
        }
        admission => admission,
    }
}

/// `None` means that the row has changed: look again.
fn try_admit(rows: &dyn Rows, sight: Sight, request: &Request) -> Result<Option<Outcome>> {
    let id = request.key.id;
    let lease = if let Mode::Claim(lease) = request.mode { lease } else { None };
    let (versions, now) = (&sight.versions, system::now());
    Ok(match decide(request, versions, now) {
        Admission::Execute { expired } => {
            let ttl = request.ttl.unwrap_or_else(settings::default_ttl);
            let mut row = claim_row::open(&request.key, &request.fingerprint, ttl, now);
            let mut life = Life::Lasting;
            match request.mode {
                Mode::Claim(Some(lease)) => claim_row::grant_lease(&mut row, lease, now),
                Mode::Once => claim_row::complete(&mut row, &Response::EMPTY, now),
                Mode::Claim(None) | Mode::Fresh => life = Life::Passing,
            }
            sight.add(expired, &row, life)?.map(|place| {
                if request.mode != Mode::Once {
                    hold(id, &row, place);
                }
                Outcome::Execute { token: claim_row::token(&row) }
            })
        }
        Admission::Recover(_) if !sight.is_locked() => None,
        Admission::Recover(i) => {
            take_over(rows, id, &versions[i], lease, request.ttl, now)?.map(|row| {
                Outcome::Recover { token: claim_row::token(&row), progress: row.get(PROGRESS) }
            })
        }
        Admission::Replay(i) => Some(Outcome::Replay(Response::of(&versions[i].row))),
        Admission::InProgress { retry_after } => Some(Outcome::InProgress { retry_after }),
        Admission::Mismatch => Some(Outcome::Mismatch),
        Admission::Wait(i) => {
            sight.wait_for(i)?;
            None
        }
    })
}

/// Looks without the key lock: the answer only says when to try again.
fn look_at_other(rows: &dyn Rows, request: &Request) -> Result<Other> {
    let versions = rows.versions(request.key.id)?;
    Ok(match decide(request, &versions, system::now()) {
        Admission::InProgress { .. } => match &versions[..] {
            [leased] if leased.standing == Standing::Settled => Other::BetweenTransactions,
            _ => Other::InTransaction,
        },
        Admission::Recover(_) => Other::Lapsed,
        _ => Other::Gone,
    })
}

fn hold(id: Id, row: &Row, place: Place) {
    transaction::keep_claim(id, Written::new(row, place));
    if claim_row::token(row).is_none() {
        transaction::count_open(1);
    }
}

/// Makes a lapsed claim this transaction's. The caller has its key lock.
pub(super) fn take_over(
    rows: &dyn Rows,
    id: Id,
    lapsed: &Found,
    lease: Option<Span>,
    ttl: Option<Span>,
    now: Time,
) -> Result<Option<Row>> {
    let mut row = lapsed.row;
    claim_row::take_over(&mut row, lease, ttl, now);
    Ok(rows.update(lapsed, &row)?.map(|place| {
        hold(id, &row, place);
        row
    }))
}
