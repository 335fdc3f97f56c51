//! Numbers that all of a database's backends share, with or without preload.
//!
//! They are in a dynamic segment, found through a handle in the spare room of the main one.

use super::{Cleanup, catalog, xact};
use pgrx::pg_sys::{self, Oid};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32};

const DATABASES: usize = 512;
const STRIPES: usize = 16;

/// Two cache lines of numbers, which start at zero.
#[repr(C, align(128))]
pub struct Numbers(pub [AtomicI64; 16]);

#[repr(C)]
pub struct Slot {
    pub common: Numbers,
    /// Each backend adds to one of these, so that few share a cache line.
    pub stripes: [Numbers; STRIPES],
}

#[repr(C)]
struct Segment {
    databases: [AtomicU32; DATABASES],
    slots: [Slot; DATABASES],
}

thread_local! {
    static SLOT: Cell<Option<Option<&'static Slot>>> = const { Cell::new(None) };
}

/// This database's slot. `None` if the server had no room for it. Needs a transaction.
pub fn slot() -> Option<&'static Slot> {
    SLOT.get().unwrap_or_else(|| {
        let slot = xact::attempt(find_slot).flatten();
        SLOT.set(Some(slot));
        slot
    })
}

impl Slot {
    pub fn own_stripe(&self) -> &Numbers {
        // SAFETY: it is set once, when the process starts.
        &self.stripes[unsafe { pg_sys::MyProcPid } as usize % STRIPES]
    }
}

fn find_slot() -> Option<&'static Slot> {
    let segment = attach()?;
    segment.claim().or_else(|| {
        // Read the slots first, so that a database made meanwhile is not taken for a dropped one.
        let taken = segment.databases.each_ref().map(|oid| oid.load(Relaxed));
        let existing = catalog::databases();
        for (slot, oid) in segment.databases.iter().zip(taken) {
            if !existing.iter().any(|database| database.oid == Oid::from(oid)) {
                _ = slot.compare_exchange(oid, 0, Relaxed, Relaxed);
            }
        }
        segment.claim()
    })
}

impl Segment {
    fn claim(&self) -> Option<&Slot> {
        let _lock = lock();
        let own = catalog::database().into();
        let find = |wanted| self.databases.iter().position(|oid| oid.load(Relaxed) == wanted);
        if let Some(i) = find(own) {
            return Some(&self.slots[i]);
        }
        let i = find(0)?;
        let slot = &self.slots[i];
        for numbers in slot.stripes.iter().chain([&slot.common]) {
            numbers.0.iter().for_each(|number| number.store(0, Relaxed));
        }
        self.databases[i].store(own, Relaxed);
        Some(slot)
    }
}

/// Takes `AddinShmemInitLock`, which has this number in every supported version.
fn lock() -> impl Drop {
    // SAFETY: the lock is released once: by the guard, or by an abort.
    unsafe {
        let lock = &raw mut (*pg_sys::MainLWLockArray.add(21)).lock;
        pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
        Cleanup(move || pg_sys::LWLockRelease(lock))
    }
}

fn attach() -> Option<&'static Segment> {
    // SAFETY: the handle is used under the lock. The segment is pinned for the server's life and
    // mapped for the process's; it holds only atomics, and starts on a page or, in the main
    // segment, on a boundary that the spare bytes make up for.
    unsafe {
        if !pg_sys::IsUnderPostmaster {
            return None;
        }
        let _lock = lock();
        let mut found = false;
        let size = size_of::<pg_sys::dsm_handle>();
        // The name changes whenever `Segment` does: two versions of the library can run at once.
        let handle = pg_sys::ShmemInitStruct(c"idem 1".as_ptr(), size, &mut found)
            .cast::<pg_sys::dsm_handle>();
        if !found {
            *handle = 0;
        }
        let is_new = *handle == 0;
        let mapping = match is_new {
            true => pg_sys::dsm_create(size_of::<Segment>() + align_of::<Segment>(), 0),
            false => pg_sys::dsm_attach(*handle),
        };
        pg_sys::dsm_pin_mapping(mapping.as_mut()?);
        let start = pg_sys::dsm_segment_address(mapping).cast::<u8>();
        let segment = start.add(start.align_offset(align_of::<Segment>())).cast::<Segment>();
        if is_new {
            (&raw mut (*segment).databases).write_bytes(0, 1);
            pg_sys::dsm_pin_segment(mapping);
            *handle = pg_sys::dsm_segment_handle(mapping);
        }
        Some(&*segment)
    }
}
