//! The arguments and result of one call from SQL.

use super::{Datum, Type, composite};
use idem_rules::input::Limit;
use idem_rules::time::{Span, Time};
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, Oid};
use std::ptr::null_mut;

pub struct Call(pg_sys::FunctionCallInfo);

impl Call {
    /// # Safety
    /// `info` is a call in progress, whose arguments are read only as the types they were declared.
    pub(super) unsafe fn new(info: pg_sys::FunctionCallInfo) -> Self {
        Self(info)
    }

    fn count(&self) -> usize {
        // SAFETY: the call is in progress.
        unsafe { (*self.0).nargs as usize }
    }

    /// An argument that was declared as `ty`.
    pub fn argument(&self, n: usize, ty: Oid) -> Datum {
        assert!(n < self.count(), "{}", Error::VersionMismatch);
        // SAFETY: the argument exists, and `new` vouches for its type.
        unsafe {
            let argument = *(*self.0).args.as_ptr().add(n);
            Datum::new(argument.value, argument.isnull, ty)
        }
    }

    /// An argument that was declared as `"any"` or polymorphic.
    pub fn any(&self, n: usize) -> Datum {
        // SAFETY: the call is in progress.
        let ty = unsafe { pg_sys::get_fn_expr_argtype((*self.0).flinfo, n as i32) };
        assert_ne!(ty, Oid::INVALID, "could not determine an argument's type");
        self.argument(n, ty)
    }

    /// The values of a `VARIADIC "any"` argument. `None` for `VARIADIC NULL`.
    pub fn variadic(&self, first: usize) -> Option<Vec<Datum>> {
        // SAFETY: the call is in progress.
        if unsafe { pg_sys::get_fn_expr_variadic((*self.0).flinfo) } {
            self.any(first).elements()
        } else {
            Some((first..self.count()).map(|n| self.any(n)).collect())
        }
    }

    /// A text or bytea.
    pub fn bytes(&self, n: usize) -> Option<&[u8]> {
        let raw = self.argument(n, pg_sys::TEXTOID).get(pg_sys::TEXTOID)?;
        // SAFETY: both types are varlenas, and an argument lasts as long as the call.
        Some(unsafe { super::datum::content(raw) })
    }

    /// A text that must be there. Its size is checked before it is read.
    pub fn limited(&self, n: usize, limit: Limit) -> Result<&[u8]> {
        let size = self.argument(n, pg_sys::TEXTOID).size();
        limit.check(size.ok_or(Error::Null(limit.what))?)?;
        Ok(self.bytes(n).unwrap_or_default())
    }

    pub fn texts(&self, n: usize) -> Option<Vec<Datum>> {
        self.argument(n, pg_sys::TEXTARRAYOID).elements()
    }

    pub fn byteas(&self, n: usize) -> Option<Vec<Datum>> {
        self.argument(n, pg_sys::BYTEAARRAYOID).elements()
    }

    pub fn bool(&self, n: usize) -> Option<bool> {
        self.argument(n, pg_sys::BOOLOID).as_bool()
    }

    pub fn i32(&self, n: usize) -> Option<i32> {
        self.argument(n, pg_sys::INT4OID).as_i32()
    }

    pub fn i64(&self, n: usize) -> Option<i64> {
        self.argument(n, pg_sys::INT8OID).as_i64()
    }

    pub fn time(&self, n: usize) -> Option<Time> {
        self.argument(n, pg_sys::TIMESTAMPTZOID).as_time()
    }

    pub fn span(&self, n: usize) -> Option<Span> {
        self.argument(n, pg_sys::INTERVALOID).as_span()
    }

    /// The type of the result, or of one row of it.
    pub fn result_type(&self) -> Type {
        // SAFETY: the call is in progress. A descriptor is copied before blessing changes it.
        unsafe {
            let mut oid = pg_sys::get_fn_expr_rettype((*self.0).flinfo);
            let mut desc = null_mut();
            if oid == pg_sys::RECORDOID || oid == Oid::INVALID {
                pg_sys::get_call_result_type(self.0, &mut oid, &mut desc);
            }
            if desc.is_null() {
                return Type::new(oid);
            }
            Type {
                oid,
                modifier: (*pg_sys::BlessTupleDesc(pg_sys::CreateTupleDescCopy(desc))).tdtypmod,
            }
        }
    }

    /// Returns a set. Each row is a value of [`Self::result_type`].
    pub fn set(&self, rows: impl Iterator<Item = Result<Datum>>) -> Result<Datum> {
        // SAFETY: the executor gives a set-returning function a `ReturnSetInfo`, checked below. The
        // store and its descriptor live in the query's memory, and the executor frees both.
        unsafe {
            let info = (*self.0).resultinfo.cast::<pg_sys::ReturnSetInfo>().as_mut();
            let modes =
                |mode| info.as_ref().is_some_and(|info| info.allowedModes & mode as i32 != 0);
            let random_access = modes(pg_sys::SetFunctionReturnMode::SFRM_Materialize_Random);
            let allowed = modes(pg_sys::SetFunctionReturnMode::SFRM_Materialize);
            let info = info
                .filter(|info| allowed && !info.expectedDesc.is_null())
                .ok_or(Error::Invalid("a set", "cannot be returned here"))?;
            let of_rows = pg_sys::type_is_rowtype(self.result_type().oid);

            let previous = pg_sys::MemoryContextSwitchTo((*info.econtext).ecxt_per_query_memory);
            let desc = pg_sys::CreateTupleDescCopy(info.expectedDesc);
            let store = pg_sys::tuplestore_begin_heap(random_access, false, pg_sys::work_mem);
            pg_sys::MemoryContextSwitchTo(previous);

            for row in rows {
                let row = row?;
                if of_rows && !row.is_null() {
                    // The executor trusts these rows, but their type may have been altered since
                    // the query began.
                    let mut tuple = composite::tuple(row.raw);
                    if !Type::of_tuple(&tuple).describe(|own| composite::same_columns(own, desc)) {
                        return Err(Error::NotReplayable(
                            "the return type was altered during the call",
                        ));
                    }
                    pg_sys::tuplestore_puttuple(store, &mut tuple);
                } else {
                    let mut values = vec![row.raw; (*desc).natts as usize];
                    let mut nulls = vec![row.is_null(); values.len()];
                    pg_sys::tuplestore_putvalues(
                        store,
                        desc,
                        values.as_mut_ptr(),
                        nulls.as_mut_ptr(),
                    );
                }
            }
            info.returnMode = pg_sys::SetFunctionReturnMode::SFRM_Materialize;
            info.setResult = store;
            info.setDesc = desc;
        }
        Ok(Datum::NULL)
    }
}
