//! Reading with a dirty snapshot. It sees the newest versions at any isolation level, sees
//! uncommitted ones, and takes no predicate locks.

use super::{Found, Heap, Place, btree};
use crate::pg::{Row, system, types};
use idem_rules::digest::Id;
use idem_rules::time::Time;
use idem_rules::version::Standing;
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, ScanDirection::ForwardScanDirection as FORWARD, TransactionId};
use std::ops::{ControlFlow, Range};
use std::ptr::null_mut;

fn dirty_snapshot() -> pg_sys::SnapshotData {
    pg_sys::SnapshotData {
        snapshot_type: pg_sys::SnapshotType::SNAPSHOT_DIRTY,
        ..Default::default()
    }
}

fn scan_key(strategy: u32, function: u32, argument: pg_sys::Datum) -> pg_sys::ScanKeyData {
    let mut key = pg_sys::ScanKeyData::default();
    // SAFETY: it fills in the key, for a built-in function.
    unsafe { pg_sys::ScanKeyInit(&mut key, 1, strategy as u16, function.into(), argument) };
    key
}

impl Heap {
    /// Every version of a row that is, or may become, the current one.
    pub fn versions(&self, id: Id) -> Vec<Found> {
        // In this order, because a row is stored before it leaves its seat.
        let seated = self.seated(id);
        let mut versions = self.stored_versions(id);
        versions.extend(seated);
        versions
    }

    pub(super) fn stored_versions(&self, id: Id) -> Vec<Found> {
        let mut versions = Vec::new();
        // An owner completes its own uncommitted claim without the key lock. If it commits between
        // our reading the index and the heap, we find only the dead version; a second look finds
        // the new one.
        for _ in 0..2 {
            let mut has_entries = false;
            // SAFETY: the primary key was checked when the table was opened, and leads into it.
            unsafe {
                btree::find(self.primary_key(), id, |first| {
                    has_entries = true;
                    self.read_chain(first, &mut versions);
                });
            }
            // On a standby, a pinned index page does not always keep its places from being reused.
            versions.retain(|found| found.row.get(0).as_uuid() == Some(id.0));
            if !has_entries || !versions.is_empty() {
                break;
            }
        }
        versions
    }

    /// Copies the versions that one index entry leads to.
    ///
    /// # Safety
    /// `tid` is from an entry in one of the table's indexes.
    unsafe fn read_chain(&self, mut tid: pg_sys::ItemPointerData, versions: &mut Vec<Found>) {
        let (table, mut snapshot) = (self.relation(), dirty_snapshot());
        let (mut tuple, before) = (pg_sys::HeapTupleData::default(), versions.len());
        // SAFETY: this is how an index scan reads a heap. Each tuple is copied under the page's lock.
        unsafe {
            let buffer = pg_sys::ReadBuffer(table, pgrx::itemptr::item_pointer_get_both(tid).0);
            pg_sys::heap_page_prune_opt(table, buffer);
            pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_SHARE as i32);
            while pg_sys::heap_hot_search_buffer(
                &mut tid,
                table,
                buffer,
                &mut snapshot,
                &mut tuple,
                null_mut(),
                versions.len() == before,
            ) {
                versions.push(self.found(pg_sys::heap_copytuple(&mut tuple), &snapshot));
            }
            pg_sys::UnlockReleaseBuffer(buffer);
        }
    }

    /// The version that this transaction wrote at `place`, if it is still there and current.
    pub fn own_version(&self, id: Id, place: Place) -> Option<Found> {
        let tid = match place {
            Place::Stored { tid, generation } if generation == self.table.shape.generation => tid,
            Place::Seated(_) => return self.seated(id).filter(|it| it.standing == Standing::Own),
            _ => return None,
        };
        let mut snapshot = dirty_snapshot();
        let mut tuple = pg_sys::HeapTupleData { t_self: tid, ..Default::default() };
        let mut buffer = 0;
        // SAFETY: the table has not been rewritten, so the page exists. A tuple that is found stays
        // pinned until it has been copied.
        let found = unsafe {
            #[cfg(feature = "pg14")]
            let found = pg_sys::heap_fetch(self.relation(), &mut snapshot, &mut tuple, &mut buffer);
            #[cfg(not(feature = "pg14"))]
            let found =
                pg_sys::heap_fetch(self.relation(), &mut snapshot, &mut tuple, &mut buffer, false);
            let copy = found.then(|| pg_sys::heap_copytuple(&mut tuple))?;
            pg_sys::ReleaseBuffer(buffer);
            self.found(copy, &snapshot)
        };
        (found.standing == Standing::Own && found.row.get(0).as_uuid() == Some(id.0))
            .then_some(found)
    }

    /// Lends the versions whose indexed `column` is in `range`, in its order.
    pub fn scan_range(
        &self,
        column: usize,
        range: Range<Time>,
        mut visit: impl FnMut(&Found) -> ControlFlow<()>,
    ) -> Result<()> {
        let layout = self.table.layout;
        assert_eq!(layout.columns[column].1, types::TIMESTAMPTZ);
        let index = (self.table.shape.indexes.iter().find(|index| index.column == column))
            .ok_or(Error::TableAltered { table: layout.name, reason: "an index is missing" })?;
        let mut keys = [
            scan_key(
                pg_sys::BTGreaterEqualStrategyNumber,
                pg_sys::F_TIMESTAMPTZ_GE,
                range.start.0.into(),
            ),
            scan_key(pg_sys::BTLessStrategyNumber, pg_sys::F_TIMESTAMPTZ_LT, range.end.0.into()),
        ];
        let (index, mut snapshot) = (self.open_index(index.oid), dirty_snapshot());
        let (snapshot, count) = (&raw mut snapshot, keys.len() as i32);
        // SAFETY: the index is on a timestamptz, and the snapshot outlives the scan. The slot is of
        // the kind that a heap fills, and pins its tuple while it is lent.
        unsafe {
            #[cfg(feature = "pg18")]
            let scan =
                pg_sys::index_beginscan(self.relation(), index.0, snapshot, null_mut(), count, 0);
            #[cfg(not(feature = "pg18"))]
            let scan = pg_sys::index_beginscan(self.relation(), index.0, snapshot, count, 0);
            pg_sys::index_rescan(scan, keys.as_mut_ptr(), count, null_mut(), 0);
            let slot = pg_sys::MakeSingleTupleTableSlot(
                self.desc(),
                &raw const pg_sys::TTSOpsBufferHeapTuple,
            );
            while pg_sys::index_getnext_slot(scan, FORWARD, slot) {
                system::check_for_interrupts();
                let tuple = (*slot.cast::<pg_sys::BufferHeapTupleTableSlot>()).base.tuple;
                if visit(&self.found(tuple, &*snapshot)).is_break() {
                    break;
                }
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
            pg_sys::index_endscan(scan);
        }
        Ok(())
    }

    /// Lends every version in the table, dead ones too: a dirty scan could miss a row that moves.
    /// Values that are stored out of line read as NULL.
    pub fn scan_all(&self, mut visit: impl FnMut(&Row)) {
        self.all_seated().for_each(|found| visit(&found.row));
        let flags = pg_sys::ScanOptions::SO_TYPE_SEQSCAN | pg_sys::ScanOptions::SO_ALLOW_STRAT;
        // SAFETY: a tuple stays pinned until the next is read.
        unsafe {
            let any = &raw mut pg_sys::SnapshotAnyData;
            let scan =
                pg_sys::heap_beginscan(self.relation(), any, 0, null_mut(), null_mut(), flags);
            while let Some(tuple) = pg_sys::heap_getnext(scan, FORWARD).as_mut() {
                system::scratch(|| visit(&self.row(tuple, false)));
            }
            pg_sys::heap_endscan(scan);
        }
    }

    /// Waits until the transaction that is writing this version ends. It obeys `lock_timeout`.
    pub fn wait_for(&self, version: &Found) {
        if version.writer != TransactionId::INVALID {
            let reason = pg_sys::XLTW_Oper::XLTW_None;
            // SAFETY: the writer is another transaction; with no reason, the pointers are unused.
            unsafe { pg_sys::XactLockTableWait(version.writer, null_mut(), null_mut(), reason) };
        }
    }

    /// # Safety
    /// As for [`Self::row`], and `snapshot` has just accepted the tuple.
    unsafe fn found(&self, tuple: pg_sys::HeapTuple, snapshot: &pg_sys::SnapshotData) -> Found {
        // SAFETY: as the caller vouches.
        unsafe {
            let header = (*tuple).t_data;
            // A frozen tuple keeps an old xmin, which may have been given out again.
            let is_own = || {
                u32::from((*header).t_infomask) & pg_sys::HEAP_XMIN_COMMITTED == 0
                    && pg_sys::TransactionIdIsCurrentTransactionId((*header).t_choice.t_heap.t_xmin)
            };
            const NOBODY: TransactionId = TransactionId::INVALID;
            let (standing, writer) = match (snapshot.xmin, snapshot.xmax) {
                (NOBODY, NOBODY) if is_own() => (Standing::Own, NOBODY),
                (NOBODY, NOBODY) => (Standing::Settled, NOBODY),
                (NOBODY, xmax) => (Standing::Leaving, xmax),
                (xmin, _) => (Standing::Arriving, xmin),
            };
            let row = self.row(tuple, standing != Standing::Arriving);
            Found { row, standing, place: self.place((*tuple).t_self), writer }
        }
    }

    /// Unless the tuple `is_lasting`, vacuum can take its out-of-line values at any time, so they
    /// read as NULL.
    ///
    /// # Safety
    /// `tuple` is of this table, and outlives the result.
    pub(super) unsafe fn row(&self, tuple: pg_sys::HeapTuple, is_lasting: bool) -> Row {
        let layout = self.table.layout;
        let mut row = Row::new(layout);
        // SAFETY: the table's columns were checked against the layout. Those that the tuple lacks
        // stay NULL.
        unsafe {
            let width = u32::from((*(*tuple).t_data).t_infomask2) & pg_sys::HEAP_NATTS_MASK;
            let width = (width as usize).clamp(1, layout.columns.len());
            pg_sys::heap_deform_tuple(
                tuple,
                self.table.shape.prefixes.get(self.desc(), width),
                row.values.as_mut_ptr(),
                row.nulls.as_mut_ptr(),
            );
            if !is_lasting {
                for (i, (_, ty)) in layout.columns.iter().enumerate() {
                    row.nulls[i] = row.nulls[i]
                        || [types::TEXT, types::BYTEA, types::JSONB].contains(ty)
                            && pgrx::varlena::varatt_is_1b_e(row.values[i].cast_mut_ptr());
                }
            }
        }
        row
    }
}
