//! Descriptors of a table's first columns.
//!
//! A tuple may end before its trailing NULLs, as one does that is older than an added column.
//! Most claims then need no null bitmap, which saves 8 bytes in each version and its WAL record.

use crate::pg::row::MAX_COLUMNS;
use pgrx::pg_sys::{self, TupleDesc};
use std::cell::Cell;

#[derive(Default)]
pub struct Prefixes([Cell<TupleDesc>; MAX_COLUMNS]);

impl Prefixes {
    /// # Safety
    /// `whole` has the same columns in every call, and at least `width` of them.
    pub unsafe fn get(&self, whole: TupleDesc, width: usize) -> TupleDesc {
        let prefix = &self.0[width - 1];
        if prefix.get().is_null() {
            // SAFETY: the copy is one allocation, in memory that lasts until it is freed below.
            unsafe {
                let previous = pg_sys::MemoryContextSwitchTo(pg_sys::TopMemoryContext);
                let desc = pg_sys::CreateTemplateTupleDesc(width as i32);
                pg_sys::MemoryContextSwitchTo(previous);
                (1..=width as i16).for_each(|n| pg_sys::TupleDescCopyEntry(desc, n, whole, n));
                prefix.set(desc);
            }
        }
        prefix.get()
    }
}

impl Drop for Prefixes {
    fn drop(&mut self) {
        for desc in self.0.iter().map(Cell::get).filter(|desc| !desc.is_null()) {
            // SAFETY: `get` allocated it, and no tuple points to it.
            unsafe { pg_sys::pfree(desc.cast()) }
        }
    }
}
