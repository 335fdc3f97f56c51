//! Heavyweight locks that do not last as long as the transaction does.

use super::seat::{Seat, Visit};
use idem_rules::digest::Id;
use pgrx::pg_sys::{self, LOCKTAG, LockAcquireResult::LOCKACQUIRE_NOT_AVAIL, LockTagType};

// `pg_advisory_lock` uses only the classes 1 and 2, so users' locks never meet these.
const KEY_CLASS: u16 = 0x1de0;
const COLLECTOR_CLASS: u16 = 0x1de1;

const EXCLUSIVE: i32 = pg_sys::ExclusiveLock as i32;

fn advisory(class: u16, number: u64) -> LOCKTAG {
    LOCKTAG {
        locktag_field1: super::catalog::database().into(),
        locktag_field2: (number >> 32) as u32,
        locktag_field3: number as u32,
        locktag_field4: class,
        locktag_type: LockTagType::LOCKTAG_ADVISORY as u8,
        locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
    }
}

/// Makes a lookup and the write that follows it one step, until it is dropped.
pub struct KeyLock {
    tag: LOCKTAG,
    _visit: Visit,
}

pub fn key(id: Id) -> KeyLock {
    let tag = advisory(KEY_CLASS, u128::from_be_bytes(id.0) as u64);
    // SAFETY: the lock is released once: by the guard, or by an abort.
    unsafe { pg_sys::LockAcquire(&tag, EXCLUSIVE, false, false) };
    KeyLock { tag, _visit: Seat::of(id).visit() }
}

impl Drop for KeyLock {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: `key` took it.
            unsafe { pg_sys::LockRelease(&self.tag, EXCLUSIVE, false) };
        }
    }
}

/// Makes this process the database's only collector until it exits, if there is no other.
pub fn try_become_collector() -> bool {
    let tag = advisory(COLLECTOR_CLASS, 0);
    // SAFETY: a session lock needs no transaction, and is released at exit.
    unsafe { pg_sys::LockAcquire(&tag, EXCLUSIVE, true, true) != LOCKACQUIRE_NOT_AVAIL }
}

/// Whether somebody is dropping, renaming or copying this database, and waits for us to leave it.
pub fn database_is_wanted() -> bool {
    let tag = LOCKTAG {
        locktag_field1: 0,
        locktag_field2: pg_sys::DatabaseRelationId.into(),
        locktag_field3: super::catalog::database().into(),
        locktag_field4: 0,
        locktag_type: LockTagType::LOCKTAG_OBJECT as u8,
        locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
    };
    // Every new connection takes this mode for a moment.
    let mode = pg_sys::RowExclusiveLock as i32;
    // SAFETY: the lock is released only if it was granted.
    unsafe {
        pg_sys::LockAcquire(&tag, mode, false, true) == LOCKACQUIRE_NOT_AVAIL
            || !pg_sys::LockRelease(&tag, mode, false)
    }
}
