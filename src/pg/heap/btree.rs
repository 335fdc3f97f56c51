//! Finding an id in a primary key.
//!
//! An index scan sets up far more than one lookup needs, and compares keys through function calls.
//! This reads the same pages under the same locks, as PostgreSQL's `nbtree/README` has a reader do.
//! It writes nothing: were it to miss an entry, inserting the id again would fail.

use super::Relation;
use super::btree_page::{Page, Step};
use idem_rules::digest::Id;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, BlockNumber, Buffer, ItemPointerData};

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
    // still set its hints that an entry is dead; either value of those is right. Only a writer
    // needs to name the table.
    unsafe {
        let mut buffer = pg_guard_ffi_boundary(|| {
            _bt_getroot(
                index,
                #[cfg(not(any(feature = "pg14", feature = "pg15")))]
                std::ptr::null_mut(),
                SHARE,
            )
        });
        count_scan(index);
        let go = |from, to| pg_guard_ffi_boundary(|| _bt_relandgetbuf(index, from, to, SHARE));
        // An index has no root until its first entry.
        while buffer != NONE {
            buffer = match Page::new(&*pg_sys::BufferGetPage(buffer).cast()).step(key) {
                Step::Go(block) => go(buffer, block),
                Step::Leaf { places, more } => {
                    pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_UNLOCK as i32);
                    places.into_iter().for_each(&mut visit);
                    pg_sys::ReleaseBuffer(buffer);
                    more.map_or(NONE, |block| go(NONE, block))
                }
            };
        }
    }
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
