//! The checks that the executor would make, and what writing a table's indexes takes.
//!
//! The answers are cached until any relation changes: finding them costs as much as a claim.

use super::prefixes::Prefixes;
use super::{Access, Relation};
use crate::pg::composite::{attributes, name};
use crate::pg::{Layout, catalog};
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, Oid};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Once;

pub struct Shape {
    pub oid: Oid,
    pub generation: u32,
    pub is_distributed: bool,
    pub primary_key: Oid,
    pub indexes: Vec<PlainIndex>,
    /// Whether there are indexes besides those, which only the executor can maintain.
    pub has_other_indexes: bool,
    pub prefixes: Prefixes,
}

/// A valid btree on one column, in that column's default order, and checked at once if unique.
pub struct PlainIndex {
    pub oid: Oid,
    pub column: usize,
    pub is_unique: bool,
    /// Whether it is partial, with the predicate `column IS NOT NULL`.
    pub skips_nulls: bool,
}

thread_local! {
    static GENERATION: Cell<u32> = const { Cell::new(1) };
    static SHAPES: RefCell<Vec<(&'static Layout, Rc<Shape>)>> = const { RefCell::new(Vec::new()) };
}

impl Shape {
    pub fn open_cached(layout: &'static Layout, access: Access) -> Result<(Relation, Rc<Self>)> {
        let is_it = |cached: &(&Layout, _)| std::ptr::eq(cached.0, layout);
        let cached =
            SHAPES.with_borrow(|all| all.iter().find(|it| is_it(it)).map(|it| it.1.clone()));
        if let Some(shape) = cached.filter(|shape| shape.generation == GENERATION.get()) {
            // SAFETY: any OID can be locked. Taking the lock reads the news of changed relations,
            // unless it is already held; a reader's lock does not keep Citus out, so it always asks.
            unsafe {
                pg_sys::LockRelationOid(shape.oid, access.lock());
                if access == Access::Read {
                    pg_sys::AcceptInvalidationMessages();
                }
            }
            if shape.generation == GENERATION.get() {
                return Ok((Relation::open(shape.oid, pg_sys::NoLock as i32), shape));
            }
        }
        let (relation, shape) = Self::open(layout, layout.name, access)?;
        let shape = Rc::new(shape);
        SHAPES.with_borrow_mut(|all| {
            all.retain(|it| !is_it(it));
            all.push((layout, shape.clone()));
        });
        Ok((relation, shape))
    }

    pub fn open(layout: &'static Layout, name: &str, access: Access) -> Result<(Relation, Self)> {
        watch_relations();
        let altered = |reason| Error::TableAltered { table: layout.name, reason };
        let oid = catalog::lock_table(name, access.lock(), true);
        if oid == Oid::INVALID {
            return Err(altered("it does not exist"));
        }
        // A change from here on makes the next call look again.
        let generation = GENERATION.get();
        let table = Relation::open(oid, pg_sys::NoLock as i32);
        check(&table, layout).map_err(altered)?;

        let mut shape = Self {
            oid,
            generation,
            is_distributed: catalog::is_distributed(oid),
            primary_key: Oid::INVALID,
            indexes: Vec::new(),
            has_other_indexes: false,
            prefixes: Prefixes::default(),
        };
        // SAFETY: the table is open, and the list of its indexes' OIDs is our own copy.
        for cell in unsafe { catalog::cells(pg_sys::RelationGetIndexList(table.0)) } {
            // SAFETY: as above.
            shape.add(&Relation::open(unsafe { cell.oid_value }, access.lock()));
        }
        if shape.primary_key == Oid::INVALID {
            return Err(altered("its primary key is missing or changed"));
        }
        Ok((table, shape))
    }

    fn add(&mut self, index: &Relation) {
        // SAFETY: the relation is an open index, which has at least one key column.
        unsafe {
            let form = &*(*index.0).rd_index;
            let column = *form.indkey.values.as_ptr();
            let is_primary = form.indisprimary;
            let family = *(*index.0).rd_opfamily;
            let is_plain = (*(*index.0).rd_rel).relam == pg_sys::BTREE_AM_OID
                && form.indisvalid
                && form.indisready
                && form.indimmediate
                && !form.indisexclusion
                && form.indnatts == 1
                && column > 0
                && *(*index.0).rd_indoption == 0
                && u32::from(family) < pg_sys::FirstNormalObjectId;
            let is_unique = form.indisunique;
            let predicate: Vec<_> =
                catalog::nodes(pg_sys::RelationGetIndexPredicate(index.0)).collect();
            let skips_nulls = matches!(predicate[..], [test] if is_not_null(test, column));
            if !is_plain || !(predicate.is_empty() || skips_nulls) {
                self.has_other_indexes = true;
                return;
            }
            let (oid, column) = ((*index.0).rd_id, column as usize - 1);
            if is_primary && column == 0 {
                self.primary_key = oid;
            }
            self.indexes.push(PlainIndex { oid, column, is_unique, skips_nulls });
        }
    }
}

/// # Safety
/// `node` is an expression.
unsafe fn is_not_null(node: *mut pg_sys::Node, column: i16) -> bool {
    // SAFETY: each node's tag is checked before it is cast.
    unsafe {
        pgrx::is_a(node, pg_sys::NodeTag::T_NullTest) && {
            let test = &*node.cast::<pg_sys::NullTest>();
            test.nulltesttype == pg_sys::NullTestType::IS_NOT_NULL
                && pgrx::is_a(test.arg.cast(), pg_sys::NodeTag::T_Var)
                && (*test.arg.cast::<pg_sys::Var>()).varattno == column
        }
    }
}

/// Refuses whatever a direct write would misread or skip in silence.
fn check(table: &Relation, layout: &Layout) -> std::result::Result<(), &'static str> {
    // SAFETY: the relation is open, and nothing here reads news that could rebuild it.
    let (class, columns, constraints, triggers) = unsafe {
        let table = &*table.0;
        let triggers = table.trigdesc.as_ref().map_or(&[][..], |all| {
            std::slice::from_raw_parts(all.triggers, all.numtriggers as usize)
        });
        (&*table.rd_rel, attributes(table.rd_att), (*table.rd_att).constr.as_ref(), triggers)
    };
    let same_columns = columns.len() == layout.columns.len()
        && columns.iter().zip(layout.columns).all(|(column, (own_name, ty))| {
            column.atttypid == *ty && name(&column.attname) == own_name.as_bytes()
        });
    let fires = |trigger: &pg_sys::Trigger| {
        trigger.tgtype as u32 & pg_sys::TRIGGER_TYPE_ROW != 0
            && trigger.tgenabled as u8 != pg_sys::TRIGGER_DISABLED
    };
    if class.relkind as u8 != pg_sys::RELKIND_RELATION
        || class.relam != pg_sys::HEAP_TABLE_AM_OID
        || class.relispartition
    {
        Err("it is not an ordinary table")
    } else if class.relpersistence as u8 != pg_sys::RELPERSISTENCE_PERMANENT {
        Err("it is unlogged, so a crash would empty it")
    } else if !same_columns {
        Err("its columns are not the ones that this version of idem uses")
    } else if constraints
        .is_some_and(|it| it.num_check > 0 || it.has_generated_stored || !it.missing.is_null())
    {
        Err("it has a check constraint, or a column that fills itself in")
    } else if triggers.iter().any(fires) {
        Err("it has a row trigger or a foreign key")
    } else {
        Ok(())
    }
}

fn watch_relations() {
    extern "C-unwind" fn changed(_: pg_sys::Datum, _: Oid) {
        GENERATION.set(GENERATION.get().wrapping_add(1).max(1));
    }
    static WATCH: Once = Once::new();
    // SAFETY: the callback lives as long as the process.
    WATCH.call_once(|| unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(changed), 0.into()) });
}
