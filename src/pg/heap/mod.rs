//! Direct access to idem's tables, through the heap and index APIs.

mod btree;
mod btree_page;
mod prefixes;
mod read;
mod seated;
mod shape;
mod write;

pub use seated::Life;

use super::seat::Seat;
use super::{Layout, Row, catalog, xact};
use idem_rules::version::Standing;
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, Oid};
use shape::Shape;
use std::cell::OnceCell;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    fn lock(self) -> i32 {
        match self {
            Self::Read => pg_sys::AccessShareLock as i32,
            Self::Write => pg_sys::RowExclusiveLock as i32,
        }
    }
}

/// One version of a row.
#[derive(Clone, Copy)]
pub struct Found {
    pub row: Row,
    pub standing: Standing,
    pub place: Place,
    /// The other transaction, if the version is arriving or leaving.
    writer: pg_sys::TransactionId,
}

impl Found {
    /// A version that was not read from a local heap.
    pub fn elsewhere(row: Row, standing: Standing) -> Self {
        Self { row, standing, place: Place::Unknown, writer: pg_sys::TransactionId::INVALID }
    }
}

/// Where a version is.
#[derive(Clone, Copy)]
pub enum Place {
    Unknown,
    Seated(Seat),
    /// For as long as the table is not altered.
    Stored {
        tid: pg_sys::ItemPointerData,
        generation: u32,
    },
}

/// An open table or index. Its lock is kept until the transaction ends.
struct Relation(pg_sys::Relation);

impl Relation {
    /// `lock` may be `NoLock` if a lock is already held.
    fn open(oid: Oid, lock: i32) -> Self {
        // SAFETY: it raises an error if there is no such relation.
        Self(unsafe { pg_sys::relation_open(oid, lock) })
    }
}

impl Drop for Relation {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: it is open, and closed only here.
            unsafe { pg_sys::relation_close(self.0, pg_sys::NoLock as i32) }
        }
    }
}

/// A locked table with the columns of its layout. Its rows may be elsewhere.
pub struct Table {
    layout: &'static Layout,
    relation: Relation,
    shape: Rc<Shape>,
    access: Access,
}

impl Table {
    pub fn open(layout: &'static Layout, access: Access) -> Result<Self> {
        if access == Access::Write {
            xact::check_writable()?;
        }
        let (relation, shape) = Shape::open_cached(layout, access)?;
        Ok(Self { layout, relation, shape, access })
    }

    /// The part of a distributed table that is stored on this node under this number.
    pub fn open_shard(layout: &'static Layout, shard: i64) -> Result<Self> {
        let access = Access::Read;
        let (relation, shape) = Shape::open(layout, &format!("{}_{shard}", layout.name), access)?;
        Ok(Self { layout, relation, shape: shape.into(), access })
    }

    /// Locks the table for writing, unless that would mean waiting.
    pub fn try_lock(layout: &Layout) -> bool {
        catalog::lock_table(layout.name, Access::Write.lock(), false) != Oid::INVALID
    }

    pub fn owner(&self) -> Oid {
        // SAFETY: the relation is open.
        unsafe { (*(*self.relation.0).rd_rel).relowner }
    }

    pub fn is_distributed(&self) -> bool {
        self.shape.is_distributed
    }

    pub fn into_heap(self) -> Result<Heap> {
        if self.is_distributed() {
            return Err(Error::TableAltered {
                table: self.layout.name,
                reason: "it is distributed",
            });
        }
        Ok(Heap { primary_key: OnceCell::new(), table: self })
    }
}

/// A table whose rows are here.
pub struct Heap {
    primary_key: OnceCell<Relation>,
    table: Table,
}

impl Heap {
    fn relation(&self) -> pg_sys::Relation {
        self.table.relation.0
    }

    fn desc(&self) -> pg_sys::TupleDesc {
        // SAFETY: the relation is open.
        unsafe { (*self.relation()).rd_att }
    }

    fn open_index(&self, oid: Oid) -> Relation {
        Relation::open(oid, self.table.access.lock())
    }

    fn primary_key(&self) -> &Relation {
        self.primary_key.get_or_init(|| self.open_index(self.table.shape.primary_key))
    }

    fn place(&self, tid: pg_sys::ItemPointerData) -> Place {
        Place::Stored { tid, generation: self.table.shape.generation }
    }
}
