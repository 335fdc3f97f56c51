//! All that a backend remembers, none of which outlives its transaction: the claims that it has
//! open, whether its commit must be flushed, and whether its last protected call was a replay.

use crate::pg::heap::Place;
use crate::pg::xact::{self, Listener, SubId};
use idem_rules::digest::Id;
use idem_rules::{Error, Result};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::sync::Once;

#[derive(Clone, Copy)]
pub(super) struct Held {
    pub place: Place,
    pub is_leased: bool,
}

#[derive(Default)]
struct State {
    held: FxHashMap<Id, Held>,
    /// What to put back if a savepoint is rolled back, oldest first.
    undo: Vec<(SubId, Id, Option<Held>)>,
    replayed: Option<bool>,
    is_durable: bool,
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

/// The claim, if this transaction made or recovered it and has not ended it.
pub(super) fn get(id: Id) -> Option<Held> {
    STATE.with_borrow(|state| state.held.get(&id).copied())
}

pub(super) fn set(id: Id, held: Option<Held>) {
    let savepoint = xact::savepoint();
    change(|state| {
        let before = state.put(id, held);
        let Some(savepoint) = savepoint else { return };
        // A claim that opens and ends under one savepoint leaves nothing to undo.
        let opened_here = |(at, last, before): &mut (_, _, Option<_>)| {
            held.is_none() && (*at, *last) == (savepoint, id) && before.is_none()
        };
        if state.undo.pop_if(opened_here).is_none() {
            state.undo.push((savepoint, id, before));
        }
    });
}

/// Makes this transaction's commit survive a crash, whatever `synchronous_commit` says by then.
pub(super) fn make_durable() {
    change(|state| state.is_durable = true);
}

pub fn replayed() -> Option<bool> {
    STATE.with_borrow(|state| state.replayed)
}

pub fn set_replayed(replayed: Option<bool>) {
    change(|state| state.replayed = replayed);
}

impl State {
    fn put(&mut self, id: Id, held: Option<Held>) -> Option<Held> {
        match held {
            Some(held) => self.held.insert(id, held),
            None => self.held.remove(&id),
        }
    }
}

impl Listener for State {
    fn before_commit() -> Result<()> {
        if STATE.with_borrow(|state| state.is_durable) {
            xact::commit_synchronously();
        }
        match STATE.with_borrow(|state| state.held.values().filter(|held| !held.is_leased).count())
        {
            0 => Ok(()),
            claims => Err(Error::LeftOpen { claims }),
        }
    }

    fn ended() {
        STATE.take();
    }

    fn rolled_back(first: SubId) {
        STATE.with_borrow_mut(|state| {
            while let Some((_, id, before)) = state.undo.pop_if(|(at, ..)| *at >= first) {
                state.put(id, before);
            }
        });
    }

    fn back_at_top() {
        STATE.with_borrow_mut(|state| state.undo.clear());
    }
}
