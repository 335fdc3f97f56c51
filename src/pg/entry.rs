//! Where PostgreSQL calls Rust, and where idem's errors become PostgreSQL's.
//!
//! pgrx can raise only the SQLSTATEs that PostgreSQL defines. So an entry point returns its error
//! out of pgrx's guard, and raises it from a frame that owns nothing.

use super::{Call, Datum};
use idem_rules::{Error, Result};
use pgrx::pg_sys::panic::{CaughtError, pgrx_extern_c_guard};
use pgrx::pg_sys::{self, AsPgCStr};
use std::ffi::{c_char, c_int};

/// Makes Rust functions callable by PostgreSQL under their own names.
macro_rules! export {
    (on_load $name:ident) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        extern "C-unwind" fn _PG_init() {
            $crate::pg::plain_entry(|| Ok($name()));
        }
    };
    (worker $name:ident) => {
        #[allow(unsafe_code)]
        const _: () = {
            #[unsafe(export_name = stringify!($name))]
            extern "C-unwind" fn entry(argument: pgrx::pg_sys::Datum) {
                $crate::pg::plain_entry(|| $name((argument.value() as u32).into()));
            }
        };
    };
    ($($name:ident),+) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            use pgrx::pg_sys;

            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn info() -> &'static pg_sys::Pg_finfo_record {
                &pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C-unwind" fn entry(info: pg_sys::FunctionCallInfo) -> pg_sys::Datum {
                // SAFETY: only the function manager calls this symbol.
                unsafe { $crate::pg::function_entry(info, $name) }
            }
        };
    )+};
}
pub(crate) use export;

/// # Safety
/// `info` comes from the function manager, for a function that `sql/` declares with the argument
/// and result types that `body` uses.
pub unsafe fn function_entry(
    info: pg_sys::FunctionCallInfo,
    body: fn(&Call) -> Result<Datum>,
) -> pg_sys::Datum {
    // SAFETY: the caller vouches for `info`, which outlives the call.
    unsafe {
        let result = plain_entry(|| body(&Call::new(info)));
        (*info).isnull = result.is_null();
        result.raw
    }
}

/// Runs `body` where PostgreSQL has called Rust. The frames above must own nothing to drop.
pub fn plain_entry<T: Copy>(body: impl FnOnce() -> Result<T> + Copy) -> T {
    // SAFETY: an error jumps over this frame and its callers', which hold only `Copy` values.
    unsafe {
        match pgrx_extern_c_guard(|| body().map_err(|error| Report::new(&error))) {
            Ok(value) => value,
            Err(report) => report.raise(),
        }
    }
}

/// The first two characters of the SQLSTATE, if the error is PostgreSQL's.
pub(super) fn class(error: &CaughtError) -> Option<[u8; 2]> {
    let CaughtError::PostgresError(report) = error else { return None };
    Some([0, 6].map(|shift| b'0' + (report.sql_error_code() as isize >> shift & 0x3f) as u8))
}

/// An error whose texts are in PostgreSQL's memory.
#[derive(Clone, Copy)]
struct Report {
    code: c_int,
    message: *const c_char,
    detail: *const c_char,
    hint: *const c_char,
}

// pgrx does not bind these.
unsafe extern "C-unwind" {
    fn errstart(level: c_int, domain: *const c_char) -> bool;
    fn errcode(code: c_int) -> c_int;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
    fn errdetail_internal(format: *const c_char, ...) -> c_int;
    fn errhint(format: *const c_char, ...) -> c_int;
    fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
}

impl Report {
    #[cold]
    fn new(error: &Error) -> Self {
        // As MAKE_SQLSTATE: six bits a character, the first one lowest.
        let sixbits = error.sqlstate().iter().map(|c| c_int::from(c - b'0'));
        Self {
            code: sixbits.rev().fold(0, |code, bits| code << 6 | bits),
            message: error.to_string().as_pg_cstr(),
            detail: error.detail().as_pg_cstr(),
            hint: error.hint().as_pg_cstr(),
        }
    }

    /// # Safety
    /// No Rust frame between here and PostgreSQL owns anything to drop.
    #[cold]
    unsafe fn raise(self) -> ! {
        // SAFETY: this is what `ereport` expands to; each text is a C string, passed as data.
        unsafe {
            errstart(pg_sys::PGERROR as c_int, std::ptr::null());
            errcode(self.code);
            errmsg_internal(c"%s".as_ptr(), self.message);
            if !self.detail.is_null() {
                errdetail_internal(c"%s".as_ptr(), self.detail);
            }
            if !self.hint.is_null() {
                errhint(c"%s".as_ptr(), self.hint);
            }
            errfinish(c"idem".as_ptr(), 0, std::ptr::null());
        }
        unreachable!("errfinish does not return from an error")
    }
}
