//! All that a backend remembers. None of it outlives the transaction.

use super::rows::Written;
use crate::pg::Kept;
use crate::pg::xact::{self, Listener, SubId};
use idem_rules::claim::Token;
use idem_rules::digest::Id;
use idem_rules::{Error, Result};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Once;

#[derive(Default)]
struct State {
    /// Claims without a lease that were opened, less those that were ended, outside savepoints.
    open: i32,
    /// The same for each savepoint that could still be rolled back, oldest first.
    open_under: Vec<(SubId, i32)>,
    /// Spares a lookup to the usual transaction, which completes the claim that it has just made.
    last_claim: Option<(Id, Written)>,
    /// Leases that earlier transactions got, and this one has renewed.
    inherited: BTreeSet<[u8; 16]>,
    is_durable: bool,
    replayed: Option<bool>,
    found_jsonb: Option<Kept>,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

/// Nothing in `change` may call PostgreSQL, whose abort would find the state borrowed.
fn change(change: impl FnOnce(&mut State)) {
    static LISTEN: Once = Once::new();
    LISTEN.call_once(xact::listen::<State>);
    STATE.with_borrow_mut(change);
}

/// Counts a claim without a lease as opened (1) or ended (-1).
pub(super) fn count_open(step: i32) {
    let savepoint = xact::savepoint();
    change(|state| {
        let Some(savepoint) = savepoint else { return state.open += step };
        let before =
            state.open_under.pop_if(|(at, _)| *at == savepoint).map_or(0, |(_, open)| open);
        if before + step != 0 {
            state.open_under.push((savepoint, before + step));
        }
    });
}

pub(super) fn keep_claim(id: Id, written: Written) {
    change(|state| state.last_claim = Some((id, written)));
}

/// The claim as it was made. Whoever changes a claim must take it.
pub(super) fn take_claim(id: Id) -> Option<Written> {
    STATE.with_borrow_mut(|state| state.last_claim.take_if(|last| last.0 == id)).map(|last| last.1)
}

pub(super) fn inherit(token: Token) {
    change(|state| _ = state.inherited.insert(token.0));
}

pub(super) fn has_inherited(token: Token) -> bool {
    STATE.with_borrow(|state| state.inherited.contains(&token.0))
}

/// Makes this transaction's commit survive a crash, whatever `synchronous_commit` says by then.
pub(super) fn make_durable() {
    change(|state| state.is_durable = true);
}

/// Whether the last protected call was a replay.
pub fn replayed() -> Option<bool> {
    STATE.with_borrow(|state| state.replayed)
}

pub fn set_replayed(replayed: Option<bool>) {
    change(|state| state.replayed = replayed);
}

/// Passes a stored result from one statement of a wrapper to the next, and returns what was there.
pub fn swap_found_jsonb(mut jsonb: Option<Kept>) -> Option<Kept> {
    change(|state| std::mem::swap(&mut state.found_jsonb, &mut jsonb));
    jsonb
}

impl Listener for State {
    fn before_commit() -> Result<()> {
        Self::back_at_top();
        let (open, is_durable) = STATE.with_borrow(|state| (state.open, state.is_durable));
        if open != 0 {
            return Err(Error::LeftOpen { claims: open.unsigned_abs() as usize });
        }
        if is_durable {
            xact::commit_synchronously();
        }
        Ok(())
    }

    fn ended() {
        STATE.take();
    }

    fn rolled_back(first: SubId) {
        STATE.with_borrow_mut(|state| {
            while state.open_under.pop_if(|(at, _)| *at >= first).is_some() {}
            // A place is checked when it is used. A copy cannot be.
            state.last_claim.take_if(|last| matches!(last.1, Written::Sent(_)));
            state.found_jsonb = None;
        });
    }

    fn back_at_top() {
        STATE.with_borrow_mut(|state| {
            state.open += state.open_under.drain(..).map(|(_, open)| open).sum::<i32>();
        });
    }
}
