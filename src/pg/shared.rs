//! Memory that all backends share, with or without preload: the seats, and each database's numbers.
//!
//! It is a dynamic segment, found through a handle in the spare room of the main one.

use super::seat::{self, SEATS};
use super::{Cleanup, catalog};
use pgrx::pg_sys::{self, Oid};
use pgrx::spinlock::PgSpinLock;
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

#[repr(C, align(128))]
pub(super) struct Padded(pub PgSpinLock<seat::Shared>);

#[repr(C)]
struct Segment {
    databases: [AtomicU32; DATABASES],
    seats: [Padded; SEATS],
    slots: [Slot; DATABASES],
}

thread_local! {
    static SEGMENT: Cell<Option<&'static Segment>> = const { Cell::new(None) };
    static SLOT: Cell<Option<Option<&'static Slot>>> = const { Cell::new(None) };
}

fn segment() -> &'static Segment {
    SEGMENT.get().unwrap_or_else(|| {
        let segment = attach();
        SEGMENT.set(Some(segment));
        segment
    })
}

pub(super) fn seats() -> &'static [Padded; SEATS] {
    &segment().seats
}

/// This database's slot. `None` if other databases have them all. Needs a transaction.
pub fn slot() -> Option<&'static Slot> {
    SLOT.get().unwrap_or_else(|| {
        let slot = find_slot();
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
    let segment = segment();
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

#[cold]
fn attach() -> &'static Segment {
    // The spare bytes make up for the lesser alignment of a segment inside the main one.
    const SIZE: usize = size_of::<Segment>() + align_of::<Segment>();
    // SAFETY: the handle is used under the lock, and set only once the memory is ready. The segment
    // is pinned for the server's life and mapped for the process's, until after its last abort.
    unsafe {
        let within =
            |memory: *mut u8| memory.add(memory.align_offset(align_of::<Segment>())).cast();
        if !pg_sys::IsUnderPostmaster {
            let memory = pg_sys::MemoryContextAlloc(pg_sys::TopMemoryContext, SIZE);
            return initialise(within(memory.cast()));
        }
        let _lock = lock();
        let mut found = false;
        let size = size_of::<pg_sys::dsm_handle>();
        // The name changes whenever `Segment` does: two versions of the library can run at once.
        let handle = pg_sys::ShmemInitStruct(c"idem 2".as_ptr(), size, &mut found)
            .cast::<pg_sys::dsm_handle>();
        if !found {
            *handle = 0;
        }
        let is_new = *handle == 0;
        let mapping =
            if is_new { pg_sys::dsm_create(SIZE, 0) } else { pg_sys::dsm_attach(*handle) };
        assert!(!mapping.is_null(), "idem's shared memory is gone");
        pg_sys::dsm_pin_mapping(mapping);
        let segment = within(pg_sys::dsm_segment_address(mapping).cast());
        if is_new {
            initialise(segment);
            pg_sys::dsm_pin_segment(mapping);
            *handle = pg_sys::dsm_segment_handle(mapping);
        }
        &*segment
    }
}

/// # Safety
/// `segment` is aligned, lasts as long as the process, and is not in use.
unsafe fn initialise(segment: *mut Segment) -> &'static Segment {
    // SAFETY: as the caller vouches. A slot's numbers may be anything until it is claimed.
    unsafe {
        (&raw mut (*segment).databases).write_bytes(0, 1);
        for i in 0..SEATS {
            (&raw mut (*segment).seats[i]).write(Padded(PgSpinLock::new(seat::Shared::FREE)));
        }
        &*segment
    }
}
