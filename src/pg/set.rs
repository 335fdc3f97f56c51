//! The rows that a set-returning function returns.

use super::Datum;
use super::composite::{attributes, fit, split};
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, SetFunctionReturnMode as Mode};

pub struct Set {
    store: *mut pg_sys::Tuplestorestate,
    desc: pg_sys::TupleDesc,
    values: Vec<pg_sys::Datum>,
    nulls: Vec<bool>,
}

impl Set {
    /// Makes an empty set the result of a call.
    ///
    /// # Safety
    /// `call` is in progress for as long as the set is used.
    pub(super) unsafe fn begin(call: pg_sys::FunctionCallInfo) -> Result<Self> {
        // SAFETY: the executor gives a set-returning function a `ReturnSetInfo`, checked here. The
        // store and its descriptor live in the query's memory, and the executor frees both.
        unsafe {
            let allows = |info: &pg_sys::ReturnSetInfo, mode| info.allowedModes & mode as i32 != 0;
            let info = ((*call).resultinfo.cast::<pg_sys::ReturnSetInfo>().as_mut())
                .filter(|info| allows(info, Mode::SFRM_Materialize) && !info.expectedDesc.is_null())
                .ok_or(Error::Invalid("a set", "cannot be returned here"))?;
            let random_access = allows(info, Mode::SFRM_Materialize_Random);

            let previous = pg_sys::MemoryContextSwitchTo((*info.econtext).ecxt_per_query_memory);
            let desc = pg_sys::CreateTupleDescCopy(info.expectedDesc);
            let store = pg_sys::tuplestore_begin_heap(random_access, false, pg_sys::work_mem);
            pg_sys::MemoryContextSwitchTo(previous);

            (info.returnMode, info.setResult, info.setDesc) = (Mode::SFRM_Materialize, store, desc);
            let (values, nulls) = split(&vec![Datum::NULL; attributes(desc).len()]);
            Ok(Self { store, desc, values, nulls })
        }
    }

    pub(super) fn width(&self) -> usize {
        self.values.len()
    }

    /// Copies a row into the set. False if its columns are not those that the query expects, which
    /// the executor would not notice.
    #[must_use]
    pub fn add(&mut self, fields: &[Datum]) -> bool {
        // SAFETY: the descriptor is the set's own, and the values are checked against it.
        unsafe {
            if !fit(fields, self.desc) {
                return false;
            }
            for (i, field) in fields.iter().enumerate() {
                (self.values[i], self.nulls[i]) = (field.raw, field.is_null());
            }
            let (values, nulls) = (self.values.as_mut_ptr(), self.nulls.as_mut_ptr());
            pg_sys::tuplestore_putvalues(self.store, self.desc, values, nulls);
        }
        true
    }
}
