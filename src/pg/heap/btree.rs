//! Finding an id in a primary key, and the end of an index.
//!
//! An index scan sets up far more than one lookup needs, and compares keys through function calls.
//! This reads the same pages under the same locks, as PostgreSQL's `nbtree/README` has a reader do.
//! It writes nothing: were it to miss an entry, inserting the id again would fail.

use super::Relation;
use super::btree_page::{Page, Step};
use idem_rules::digest::Id;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, BlockNumber, Buffer, ItemPointerData};
use std::cell::Cell;

const NONE: Buffer = pg_sys::InvalidBuffer as Buffer;
const SHARE: i32 = pg_sys::BUFFER_LOCK_SHARE as i32;

// pgrx does not bind these.
unsafe extern "C-unwind" {
    fn _bt_getroot(
        index: pg_sys::Relation,
        #[cfg(not(any(feature = "pg14", feature = "pg15")))] table: pg_sys::Relation,
        lock: i32,
    ) -> Buffer;
    fn _bt_relandgetbuf(
        index: pg_sys::Relation,
        release: Buffer,
        block: BlockNumber,
        lock: i32,
    ) -> Buffer;
}

/// Visits the place that each entry for `id` leads to. Vacuum cannot reuse a place during its visit.
///
/// # Safety
/// `index` is an ascending btree on one uuid column without NULLs, and a snapshot is active, which
/// keeps pages that vacuum deletes from being reused.
pub unsafe fn find(index: &Relation, id: Id, mut visit: impl FnMut(ItemPointerData)) {
    let (index, key) = (index.0, u128::from_be_bytes(id.0));
    // SAFETY: one page at a time is pinned, and it is read only while it is locked. Others may
    // still set its hints that an entry is dead; either value of those is right.
    unsafe {
        let mut buffer = root(index);
        count_scan(index);
        while buffer != NONE {
            buffer = match page(buffer).step(key) {
                Step::Go(block) => go(index, buffer, block),
                Step::Leaf { places, more } => {
                    pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_UNLOCK as i32);
                    places.into_iter().for_each(&mut visit);
                    pg_sys::ReleaseBuffer(buffer);
                    more.map_or(NONE, |block| go(index, NONE, block))
                }
            };
        }
    }
}

/// Points this backend's next insert at the last leaf, where a new time belongs. PostgreSQL does so
/// itself only in a tree of three levels or more, and checks the page before it uses it.
///
/// # Safety
/// `index` is a btree, and a snapshot is active.
pub unsafe fn aim_at_end(index: pg_sys::Relation) {
    thread_local!(static MISSES: Cell<u32> = const { Cell::new(0) });
    // SAFETY: as in `find`. An open index's file is null or valid, and is asked for at each use.
    unsafe {
        let file = (*index).rd_smgr.as_ref();
        if file.is_none_or(|file| file.smgr_targblock != pg_sys::InvalidBlockNumber) {
            return;
        }
        // Only now and then, since every insert of an earlier time loses the aim.
        if !MISSES.replace(MISSES.get().wrapping_add(1)).is_multiple_of(16) {
            return;
        }
        let mut buffer = root(index);
        if buffer != NONE {
            while let Some(block) = page(buffer).step_to_end() {
                buffer = go(index, buffer, block);
            }
            let block = pg_sys::BufferGetBlockNumber(buffer);
            pg_sys::UnlockReleaseBuffer(buffer);
            if let Some(file) = (*index).rd_smgr.as_mut() {
                file.smgr_targblock = block;
            }
        }
    }
}

/// Pins and locks the root. An index has none until its first entry.
///
/// # Safety
/// `index` is a btree.
unsafe fn root(index: pg_sys::Relation) -> Buffer {
    // SAFETY: only a writer needs to name the table.
    unsafe {
        pg_guard_ffi_boundary(|| {
            _bt_getroot(
                index,
                #[cfg(not(any(feature = "pg14", feature = "pg15")))]
                std::ptr::null_mut(),
                SHARE,
            )
        })
    }
}

/// # Safety
/// `from` is `NONE`, or a locked page of the btree `index`. It is given up.
unsafe fn go(index: pg_sys::Relation, from: Buffer, to: BlockNumber) -> Buffer {
    // SAFETY: as the caller vouches.
    unsafe { pg_guard_ffi_boundary(|| _bt_relandgetbuf(index, from, to, SHARE)) }
}

/// # Safety
/// The buffer stays locked for as long as the result is used.
unsafe fn page<'a>(buffer: Buffer) -> Page<'a> {
    // SAFETY: as the caller vouches.
    Page::new(unsafe { &*pg_sys::BufferGetPage(buffer).cast() })
}

/// Keeps `pg_stat_user_indexes` from calling the index unused.
///
/// # Safety
/// `index` is open.
unsafe fn count_scan(index: pg_sys::Relation) {
    // SAFETY: an open relation's counters are this process's own, if it has any.
    if let Some(stats) = unsafe { (*index).pgstat_info.as_mut() } {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let scans = &mut stats.t_counts.t_numscans;
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let scans = &mut stats.counts.numscans;
        *scans += 1;
    }
}
