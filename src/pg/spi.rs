//! Prepared statements that run as another role, on the newest snapshot.

use super::{Cleanup, Datum, composite, guc};
use pgrx::pg_sys::{self, AsPgCStr, Oid};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_char;

pub struct Output {
    /// Rows returned or changed.
    pub count: u64,
    pub rows: Vec<Vec<Datum>>,
}

thread_local! {
    /// PostgreSQL plans a kept statement again when its tables change.
    static PLANS: RefCell<HashMap<(String, Vec<Oid>), pg_sys::SPIPlanPtr>> = RefCell::default();
}

/// Every parameter must have a type, even if it is NULL.
pub fn run(role: Oid, sql: String, parameters: &[Datum]) -> Output {
    let _role = become_role(role);
    // Citus sends parameters as text, and in other styles a time can be read as a different one.
    let _settings = guc::pin(&[
        (c"search_path", c"pg_catalog, pg_temp"),
        (c"DateStyle", c"ISO"),
        (c"IntervalStyle", c"postgres"),
    ]);
    let mut values: Vec<_> = parameters.iter().map(|p| p.raw).collect();
    let nulls: Vec<_> =
        parameters.iter().map(|p| if p.is_null() { b'n' } else { b' ' } as c_char).collect();
    // SAFETY: the plan was made for these parameters' types. Rows are copied to the caller's memory
    // before SPI frees its own.
    unsafe {
        pg_sys::SPI_connect();
        let plan = prepare(sql, parameters.iter().map(Datum::ty).collect());
        let (snapshot, no_crosscheck) = (pg_sys::GetLatestSnapshot(), std::ptr::null_mut());
        let (values, nulls) = (values.as_mut_ptr(), nulls.as_ptr());
        let code = pg_sys::SPI_execute_snapshot(
            plan,
            values,
            nulls,
            snapshot,
            no_crosscheck,
            false,
            true,
            0,
        );
        assert!(code >= 0, "could not run a statement: SPI code {code}");

        let count = pg_sys::SPI_processed;
        let rows = pg_sys::SPI_tuptable.as_ref().map_or_else(Vec::new, |table| {
            let tuples = (0..count as usize).map(|i| pg_sys::SPI_copytuple(*table.vals.add(i)));
            tuples.map(|tuple| composite::deform(tuple, table.tupdesc)).collect()
        });
        pg_sys::SPI_finish();
        pg_sys::CommandCounterIncrement();
        Output { count, rows }
    }
}

/// # Safety
/// SPI is connected.
unsafe fn prepare(sql: String, types: Vec<Oid>) -> pg_sys::SPIPlanPtr {
    let mut key = (sql, types);
    PLANS.with_borrow(|plans| plans.get(&key).copied()).unwrap_or_else(|| {
        // SAFETY: a kept plan lasts as long as the process.
        let plan = unsafe {
            let plan = pg_sys::SPI_prepare(
                key.0.as_str().as_pg_cstr(),
                key.1.len() as i32,
                key.1.as_mut_ptr(),
            );
            assert_eq!(pg_sys::SPI_keepplan(plan), 0, "could not prepare a statement");
            plan
        };
        PLANS.with_borrow_mut(|plans| plans.insert(key, plan));
        plan
    })
}

fn become_role(role: Oid) -> impl Drop {
    let (mut user, mut flags) = (Oid::INVALID, 0);
    // SAFETY: this is how a SECURITY DEFINER function switches; an abort switches back too.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut flags);
        pg_sys::SetUserIdAndSecContext(role, flags | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32);
        Cleanup(move || pg_sys::SetUserIdAndSecContext(user, flags))
    }
}
