//! Writing rows and their index entries.

use super::{Access, Found, Heap, Place, btree};
use crate::pg::{Row, types};
use pgrx::pg_sys::{self, CmdType, IndexUniqueCheck, TM_Result::TM_Ok};
use std::ptr::null_mut;

impl Heap {
    /// Raises a unique violation if the id is taken: the primary key has the last word.
    pub fn insert(&self, row: &Row) -> Place {
        // SAFETY: the tuple is formed from the row.
        unsafe { self.store(row, self.form(row)) }
    }

    /// # Safety
    /// `tuple` came from `form(row)`, and is not used again.
    pub(super) unsafe fn store(&self, row: &Row, tuple: pg_sys::HeapTuple) -> Place {
        // SAFETY: the tuple was formed for this table, which is locked for writing.
        unsafe {
            pg_sys::heap_insert(
                self.relation(),
                tuple,
                pg_sys::GetCurrentCommandId(true),
                0,
                null_mut(),
            );
            self.index(row, tuple, false);
            self.finish(tuple)
        }
    }

    /// `None` if another transaction changed the version first. Waits for a row lock.
    pub fn update(&self, old: &Found, row: &Row) -> Option<Place> {
        if let Place::Seated(seat) = old.place {
            let place = self.insert(row);
            seat.leave();
            return Some(place);
        }
        let (tuple, mut tid) = (self.form(row), self.tid(old));
        let (mut failure, mut mode) = Default::default();
        // SAFETY: as in `insert`. The caller's snapshot keeps the old version from being removed.
        unsafe {
            let (table, command) = (self.relation(), pg_sys::GetCurrentCommandId(true));
            pg_sys::CheckCmdReplicaIdentity(table, CmdType::CMD_UPDATE);
            let result = pg_sys::heap_update(
                table,
                &mut tid,
                tuple,
                command,
                null_mut(),
                true,
                &mut failure,
                &mut mode,
                #[cfg(not(any(feature = "pg14", feature = "pg15")))]
                &mut pg_sys::TU_UpdateIndexes::Type::default(),
            );
            if result != TM_Ok {
                return None;
            }
            self.index(
                row,
                tuple,
                u32::from((*(*tuple).t_data).t_infomask2) & pg_sys::HEAP_ONLY_TUPLE != 0,
            );
            self.prune(tid);
            Some(self.finish(tuple))
        }
    }

    /// False if another transaction changed the version first, or has locked it and `wait` is false.
    pub fn delete(&self, old: &Found, wait: bool) -> bool {
        // Others must see a seated row until its transaction ends, even if that is prepared.
        if let Place::Seated(_) = old.place {
            let stored = self.update(old, &old.row);
            return stored.is_some_and(|place| self.delete(&Found { place, ..*old }, wait));
        }
        let (table, mut tid, mut failure) = (self.relation(), self.tid(old), Default::default());
        // SAFETY: as in `update`.
        unsafe {
            pg_sys::CheckCmdReplicaIdentity(table, CmdType::CMD_DELETE);
            let command = pg_sys::GetCurrentCommandId(true);
            let result = pg_sys::heap_delete(
                table,
                &mut tid,
                command,
                null_mut(),
                wait,
                &mut failure,
                false,
            );
            pg_sys::CommandCounterIncrement();
            result == TM_Ok
        }
    }

    /// Frees the dead versions on a page that is nearly full, while it can still take new rows.
    /// Every claim leaves one, which would otherwise fill a third of the table until vacuum.
    fn prune(&self, tid: pg_sys::ItemPointerData) {
        // SAFETY: the page exists. Pruning needs a pin and no lock, and skips a page that has
        // another pin, so no lent tuple can move.
        unsafe {
            let buffer =
                pg_sys::ReadBuffer(self.relation(), pgrx::itemptr::item_pointer_get_both(tid).0);
            pg_sys::heap_page_prune_opt(self.relation(), buffer);
            pg_sys::ReleaseBuffer(buffer);
        }
    }

    fn tid(&self, old: &Found) -> pg_sys::ItemPointerData {
        assert!(self.table.access == Access::Write && old.row.has(self.table.layout));
        match old.place {
            Place::Stored { tid, generation } if generation == self.table.shape.generation => tid,
            _ => panic!("a version is not from this table"),
        }
    }

    pub(super) fn form(&self, row: &Row) -> pg_sys::HeapTuple {
        assert!(self.table.access == Access::Write && row.has(self.table.layout));
        let width = row.nulls.iter().rposition(|null| !null).map_or(1, |last| last + 1);
        let (values, nulls) = (row.values.as_ptr().cast_mut(), row.nulls.as_ptr().cast_mut());
        // SAFETY: the table's columns were checked against the row's layout. The arrays are only read.
        unsafe {
            pg_sys::heap_form_tuple(
                self.table.shape.prefixes.get(self.desc(), width),
                values,
                nulls,
            )
        }
    }

    /// Makes the write visible to this transaction, and frees the tuple.
    ///
    /// # Safety
    /// `tuple` came from `form`, and is not used again.
    unsafe fn finish(&self, tuple: pg_sys::HeapTuple) -> Place {
        // SAFETY: as the caller vouches.
        unsafe {
            let place = self.place((*tuple).t_self);
            pg_sys::heap_freetuple(tuple);
            pg_sys::CommandCounterIncrement();
            place
        }
    }

    /// # Safety
    /// `tuple` was formed from `row`, and has just been written.
    unsafe fn index(&self, row: &Row, tuple: pg_sys::HeapTuple, is_heap_only: bool) {
        let shape = &self.table.shape;
        if shape.has_other_indexes {
            // SAFETY: as the caller vouches.
            return unsafe { self.index_through_executor(tuple, is_heap_only) };
        }
        if is_heap_only {
            return;
        }
        for index in &shape.indexes {
            let (mut value, mut null) = (row.values[index.column], row.nulls[index.column]);
            if null && index.skips_nulls {
                continue;
            }
            let other = (index.oid != shape.primary_key).then(|| self.open_index(index.oid));
            let relation = other.as_ref().unwrap_or_else(|| self.primary_key()).0;
            let check = match index.is_unique {
                true => IndexUniqueCheck::UNIQUE_CHECK_YES,
                false => IndexUniqueCheck::UNIQUE_CHECK_NO,
            };
            // SAFETY: the index is a btree on this one column, and a btree needs no `IndexInfo`.
            unsafe {
                if row.get(index.column).is_of(types::TIMESTAMPTZ) {
                    btree::aim_at_end(relation);
                }
                let (tid, table) = (&raw mut (*tuple).t_self, self.relation());
                pg_sys::index_insert(
                    relation,
                    &mut value,
                    &mut null,
                    tid,
                    table,
                    check,
                    false,
                    null_mut(),
                );
            }
        }
    }

    /// For a table to which someone has added an index of any other kind.
    ///
    /// # Safety
    /// `tuple` has just been written.
    #[cold]
    unsafe fn index_through_executor(&self, tuple: pg_sys::HeapTuple, is_heap_only: bool) {
        // Since 16, a heap-only update may still have changed a column of a BRIN index.
        if is_heap_only && cfg!(any(feature = "pg14", feature = "pg15")) {
            return;
        }
        let mut target = pg_sys::ResultRelInfo::default();
        // SAFETY: this is how COPY indexes a tuple; all that is opened is closed.
        unsafe {
            let state = pg_sys::CreateExecutorState();
            let slot =
                pg_sys::MakeSingleTupleTableSlot(self.desc(), &raw const pg_sys::TTSOpsHeapTuple);
            pg_sys::ExecStoreHeapTuple(tuple, slot, false);
            (*slot).tts_tableOid = (*self.relation()).rd_id;
            pg_sys::InitResultRelInfo(&mut target, self.relation(), 0, null_mut(), 0);
            pg_sys::ExecOpenIndices(&mut target, false);
            pg_sys::ExecInsertIndexTuples(
                &mut target,
                slot,
                state,
                false,
                false,
                null_mut(),
                null_mut(),
                #[cfg(not(any(feature = "pg14", feature = "pg15")))]
                is_heap_only,
            );
            pg_sys::ExecCloseIndices(&mut target);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
            pg_sys::FreeExecutorState(state);
        }
    }
}
