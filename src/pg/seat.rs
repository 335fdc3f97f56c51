//! Seats in shared memory, where a new row is shown to others before it is in its table.
//!
//! Many ids share each seat. A row can take its seat only if nobody has used that, or held a key
//! lock on any of those ids, since before the lookup that found the row's id free. Taking the seat
//! then does the key lock's work. docs/internals.md has the argument.

use super::shared;
use super::xact::{self, Listener, SubId};
use idem_rules::digest::Id;
use idem_rules::{Error, Result};
use pgrx::pg_sys::{Oid, TransactionId};
use pgrx::spinlock::PgSpinLock;
use std::cell::RefCell;
use std::sync::Once;

pub(super) const SEATS: usize = 512;
/// The longest tuple that a seat can hold.
pub(super) const ROOM: usize = 456;

/// Which row.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(super) struct Name {
    pub database: Oid,
    pub table: Oid,
    pub id: [u8; 16],
}

#[repr(C)]
pub(super) struct Shared {
    /// How often the seat has been taken or visited.
    uses: u64,
    /// Holders of key locks on its ids.
    visitors: u32,
    /// Zero if the seat is free.
    length: u32,
    writer: TransactionId,
    name: Name,
    tuple: [u8; ROOM],
}

// SAFETY: it holds no pointers.
unsafe impl pgrx::PGRXSharedMemory for Shared {}

impl Shared {
    pub const FREE: Self = Self {
        uses: 0,
        visitors: 0,
        length: 0,
        writer: TransactionId::INVALID,
        name: Name { database: Oid::INVALID, table: Oid::INVALID, id: [0; 16] },
        tuple: [0; ROOM],
    };
}

/// A moment at which a seat was free and had no visitor.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub(super) seat: Seat,
    uses: u64,
}

/// A copy of a seated row.
pub(super) struct Seated {
    pub tuple: Vec<u8>,
    /// Invalid for a row that nobody waits for.
    pub writer: TransactionId,
    pub is_own: bool,
}

/// Nothing may fail or call PostgreSQL while its spinlock is held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seat(usize);

impl Seat {
    pub(super) fn of(id: Id) -> Self {
        static LISTEN: Once = Once::new();
        LISTEN.call_once(xact::listen::<Held>);
        Self(u128::from_be_bytes(id.0) as usize % SEATS)
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..SEATS).map(Self)
    }

    fn shared(self) -> &'static PgSpinLock<Shared> {
        &shared::seats()[self.0].0
    }

    pub(super) fn stamp(self) -> Option<Stamp> {
        let shared = self.shared().lock();
        (shared.length == 0 && shared.visitors == 0)
            .then_some(Stamp { seat: self, uses: shared.uses })
    }

    /// Keeps new rows out of the seat, until the visit is dropped.
    pub(super) fn visit(self) -> Visit {
        let shared = self.shared();
        remember(self, Role::Visitor);
        let mut shared = shared.lock();
        (shared.uses, shared.visitors) = (shared.uses + 1, shared.visitors + 1);
        Visit(self)
    }

    /// The row that is here, if its name is wanted. Once it is stored too, only others see it.
    pub(super) fn read(self, is_wanted: impl Fn(&Name) -> bool) -> Option<Seated> {
        let shared = self.shared().lock();
        if shared.length == 0 || !is_wanted(&shared.name) {
            return None;
        }
        let (writer, length, tuple) = (shared.writer, shared.length as usize, shared.tuple);
        drop(shared);
        let own = HELD.with_borrow(|all| all.iter().find(|held| held.sits_in(self)).copied());
        (own.is_none_or(|held| held.role == Role::Sitting)).then(|| Seated {
            tuple: tuple[..length].into(),
            writer,
            is_own: own.is_some(),
        })
    }

    /// Says that this backend's row is now in its table. If that could be rolled back without
    /// rolling back the row's arrival, it keeps the seat too.
    pub(super) fn leave(self) {
        let now = xact::subtransaction();
        let can_return = HELD.with_borrow_mut(|all| {
            let held = all.iter_mut().find(|held| held.sits_in(self)).expect("a row is not seated");
            held.role = Role::Stored(now);
            held.since < now
        });
        if !can_return {
            self.give_up(|role| role != Role::Visitor);
        }
    }

    fn give_up(self, is_it: impl Fn(Role) -> bool) {
        let held = HELD.with_borrow_mut(|all| {
            Some(all.remove(all.iter().rposition(|held| held.seat == self && is_it(held.role))?))
        });
        held.inspect(Held::give_back);
    }
}

pub(super) struct Visit(Seat);

impl Drop for Visit {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0.give_up(|role| role == Role::Visitor);
        }
    }
}

impl Stamp {
    /// Seats a row, unless it is too long or the seat has been used since.
    pub(super) fn take(self, name: Name, writer: TransactionId, tuple: &[u8]) -> bool {
        if tuple.len() > ROOM {
            return false;
        }
        let mut shared = self.seat.shared().lock();
        if shared.uses != self.uses {
            return false;
        }
        (shared.uses, shared.length) = (self.uses + 1, tuple.len() as u32);
        (shared.name, shared.writer) = (name, writer);
        shared.tuple[..tuple.len()].copy_from_slice(tuple);
        drop(shared);
        remember(self.seat, Role::Sitting);
        true
    }
}

/// Whether this transaction has a row in a seat.
pub fn is_sitting() -> bool {
    HELD.with_borrow(|all| all.iter().any(|held| held.role != Role::Visitor))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Visitor,
    Sitting,
    /// The row was put in its table in this subtransaction.
    Stored(SubId),
}

/// What this backend must give back when a subtransaction rolls back, or the transaction ends.
#[derive(Clone, Copy)]
struct Held {
    seat: Seat,
    since: SubId,
    role: Role,
}

thread_local! {
    static HELD: RefCell<Vec<Held>> = const { RefCell::new(Vec::new()) };
}

/// It cannot fail, so nothing comes between a change to a seat and the note of it.
fn remember(seat: Seat, role: Role) {
    let held = Held { seat, since: xact::subtransaction(), role };
    HELD.with_borrow_mut(|all| all.push(held));
}

impl Held {
    fn sits_in(&self, seat: Seat) -> bool {
        self.seat == seat && self.role != Role::Visitor
    }

    fn give_back(&self) {
        let mut shared = self.seat.shared().lock();
        match self.role {
            Role::Visitor => shared.visitors -= 1,
            _ => shared.length = 0,
        }
    }
}

impl Listener for Held {
    /// The count of open claims refuses first. Were that ever wrong, an effect would commit with
    /// no trace of its key.
    fn before_commit() -> Result<()> {
        match HELD.with_borrow(|all| all.iter().any(|held| held.role == Role::Sitting)) {
            true => Err(Error::LeftOpen { claims: 1 }),
            false => Ok(()),
        }
    }

    fn ended() {
        Self::rolled_back(0);
    }

    fn rolled_back(first: SubId) {
        HELD.with_borrow_mut(|all| {
            all.extract_if(.., |held| held.since >= first).for_each(|held| held.give_back());
            for held in
                all.iter_mut().filter(|it| matches!(it.role, Role::Stored(at) if at >= first))
            {
                held.role = Role::Sitting;
            }
        });
    }
}
