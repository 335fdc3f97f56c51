//! Questions for the system catalogs.

use super::{Call, Datum, Layout};
use pgrx::pg_sys::{self, AsPgCStr, Oid, SysCacheIdentifier};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Once;

pub fn database() -> Oid {
    // SAFETY: it is set once, on connecting.
    unsafe { pg_sys::MyDatabaseId }
}

/// Lends each row of a catalog, as of now.
///
/// # Safety
/// `Form` is the fixed-size start of the table's rows.
unsafe fn scan<Form>(table: Oid, mut visit: impl FnMut(&Form)) {
    let lock = pg_sys::AccessShareLock as i32;
    // SAFETY: a row is read before the next is fetched, and all that is opened is closed.
    unsafe {
        let relation = pg_sys::table_open(table, lock);
        let snapshot = pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot());
        let scan =
            pg_sys::systable_beginscan(relation, Oid::INVALID, false, snapshot, 0, null_mut());
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            visit(&*pg_sys::heap_tuple_get_struct(tuple));
        }
        pg_sys::systable_endscan(scan);
        pg_sys::UnregisterSnapshot(snapshot);
        pg_sys::table_close(relation, lock);
    }
}

pub struct Database {
    pub oid: Oid,
    /// Not a template, closed or half dropped.
    pub is_in_use: bool,
}

pub fn databases() -> Vec<Database> {
    const HALF_DROPPED: i32 = -2;
    let mut all = Vec::new();
    let visit = |row: &pg_sys::FormData_pg_database| {
        let is_in_use = row.datallowconn && !row.datistemplate && row.datconnlimit != HALF_DROPPED;
        all.push(Database { oid: row.oid, is_in_use });
    };
    // SAFETY: that is the form of this catalog.
    unsafe { scan(pg_sys::DatabaseRelationId, visit) };
    all
}

pub fn has_extension() -> bool {
    // SAFETY: it only reads the catalogs.
    unsafe { pg_sys::get_extension_oid(c"idem".as_ptr(), true) != Oid::INVALID }
}

/// Whether Citus has taken the table over, which leaves its local heap stale.
pub(super) fn is_distributed(table: Oid) -> bool {
    let mut found = false;
    // SAFETY: only a superuser can make a table in pg_catalog, and this one starts with a regclass.
    unsafe {
        let catalog = pg_sys::PG_CATALOG_NAMESPACE.into();
        let partitions = pg_sys::get_relname_relid(c"pg_dist_partition".as_ptr(), catalog);
        if partitions != Oid::INVALID {
            scan(partitions, |distributed: &Oid| found |= *distributed == table);
        }
    }
    found
}

/// Finds and locks a table in idem's schema, whatever the caller's rights and `search_path`.
/// Invalid if there is none, or if `wait` is false and somebody else has it locked.
pub(super) fn lock_table(name: &str, mode: i32, wait: bool) -> Oid {
    // SAFETY: these take C strings, and only read the catalogs and take locks.
    unsafe {
        let find = || {
            let schema = pg_sys::get_namespace_oid(Layout::SCHEMA.as_ptr(), true);
            pg_sys::get_relname_relid(name.as_pg_cstr(), schema)
        };
        loop {
            let oid = find();
            if oid == Oid::INVALID || !wait && !pg_sys::ConditionalLockRelationOid(oid, mode) {
                return Oid::INVALID;
            }
            pg_sys::LockRelationOid(oid, mode);
            // It may have been dropped while we waited.
            if find() == oid {
                return oid;
            }
        }
    }
}

thread_local! {
    /// Parsing a signature costs as much as a replay.
    static FUNCTIONS: RefCell<HashMap<Vec<u8>, Oid>> = RefCell::default();
    static FUNCTIONS_CHANGED: Cell<bool> = const { Cell::new(false) };
}

fn find_function(signature: &[u8]) -> Oid {
    extern "C-unwind" fn changed(_: pg_sys::Datum, _: i32, _: u32) {
        FUNCTIONS_CHANGED.set(true);
    }
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        for cache in [SysCacheIdentifier::PROCOID, SysCacheIdentifier::NAMESPACEOID] {
            // SAFETY: the callback lives as long as the process.
            unsafe { pg_sys::CacheRegisterSyscacheCallback(cache as i32, Some(changed), 0.into()) };
        }
    });
    if FUNCTIONS_CHANGED.replace(false) {
        FUNCTIONS.take();
    }
    FUNCTIONS.with_borrow(|known| known.get(signature).copied()).unwrap_or_else(|| {
        // SAFETY: the input function of `regprocedure` takes a C string, and returns an OID.
        let raw = unsafe {
            let text = pg_sys::pnstrdup(signature.as_ptr().cast(), signature.len());
            pg_sys::OidInputFunctionCall(pg_sys::F_REGPROCEDUREIN.into(), text, Oid::INVALID, -1)
        };
        let oid = Oid::from(raw.value() as u32);
        FUNCTIONS.with_borrow_mut(|known| known.insert(signature.into(), oid));
        oid
    })
}

/// The function's schema and name. Raises PostgreSQL's own error unless the user may execute it.
pub fn check_execute(signature: &[u8]) -> [Datum; 2] {
    let (function, right) = (find_function(signature), pg_sys::ACL_EXECUTE as pg_sys::AclMode);
    // SAFETY: these only read the catalogs. The check raises an error for an unknown function.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let verdict = pg_sys::pg_proc_aclcheck(function, pg_sys::GetUserId(), right);
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let verdict = pg_sys::object_aclcheck(
            pg_sys::ProcedureRelationId,
            function,
            pg_sys::GetUserId(),
            right,
        );
        let name = pg_sys::get_func_name(function);
        let schema = pg_sys::get_namespace_name(pg_sys::get_func_namespace(function));
        let [schema, name] =
            [schema, name].map(|it| if it.is_null() { c"" } else { CStr::from_ptr(it) });
        if verdict != pg_sys::AclResult::ACLCHECK_OK {
            pg_sys::aclcheck_error(verdict, pg_sys::ObjectType::OBJECT_FUNCTION, name.as_ptr());
        }
        [schema, name].map(|it| Datum::text(it.to_bytes()))
    }
}

/// For each of a function's defaults, whether it can differ between calls.
/// Argument `n` is its `proargdefaults`.
pub fn mutable_defaults(call: &Call, n: usize) -> Vec<bool> {
    let Some(tree) = call.bytes(n) else { return Vec::new() };
    // SAFETY: only PostgreSQL can make a `pg_node_tree`; that it is a list is checked.
    unsafe {
        let node = pg_sys::stringToNode(pg_sys::pnstrdup(tree.as_ptr().cast(), tree.len()));
        assert!(pgrx::is_a(node.cast(), pg_sys::NodeTag::T_List), "not a list of defaults");
        nodes(node.cast()).map(|default| pg_sys::contain_mutable_functions(default)).collect()
    }
}

/// # Safety
/// `list` is null, or outlives the result unchanged.
pub(super) unsafe fn cells<'a>(list: *mut pg_sys::List) -> &'a [pg_sys::ListCell] {
    // SAFETY: as the caller vouches.
    unsafe {
        list.as_ref()
            .map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize))
    }
}

/// # Safety
/// As for [`cells`], and the list holds nodes.
pub(super) unsafe fn nodes(list: *mut pg_sys::List) -> impl Iterator<Item = *mut pg_sys::Node> {
    // SAFETY: as the caller vouches.
    unsafe { cells(list).iter().map(|cell| cell.ptr_value.cast()) }
}
