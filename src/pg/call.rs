//! The arguments and result of one call from SQL.

use super::{Datum, Set, Type};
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

    /// Returns a set, with the rows that `fill` adds.
    pub fn set(&self, fill: impl FnOnce(&mut Set) -> Result<()>) -> Result<Datum> {
        // SAFETY: the set is only lent, during the call.
        fill(&mut unsafe { Set::begin(self.0) }?)?;
        Ok(Datum::NULL)
    }
}
