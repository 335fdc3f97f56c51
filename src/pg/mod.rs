//! Safe wrappers over PostgreSQL. All `unsafe` and all version differences are here.
//!
//! Three things hold throughout:
//!
//! - Everything runs on a backend's only thread, beneath an entry point made by [`export`].
//! - pgrx turns a PostgreSQL error into a panic, and the entry point turns it back. The abort that
//!   follows frees locks, pins and memory, so a guard does nothing when a panic drops it.
//! - A [`Datum`] may point into the current memory context. It is never kept past the SQL call,
//!   or the callback, that got it: no static holds one.

pub mod bgworker;
mod call;
pub mod catalog;
mod composite;
mod datum;
mod entry;
pub mod guc;
pub mod heap;
pub mod jsonb;
mod kept;
pub mod lock;
mod row;
pub mod seat;
mod set;
pub mod shared;
pub mod spi;
pub mod system;
pub mod value;
pub mod xact;

pub use call::Call;
pub use composite::Type;
pub use datum::Datum;
pub(crate) use entry::export;
pub use entry::{function_entry, plain_entry};
pub use kept::{Kept, KeptRow};
pub use pgrx::pg_sys::Oid;
pub use row::{Layout, Row};
pub use set::Set;

/// The types of idem's columns.
pub mod types {
    pub use pgrx::pg_sys::{
        BOOLOID as BOOLEAN, BYTEAOID as BYTEA, INT4OID as INTEGER, INT8OID as BIGINT,
        INTERVALOID as INTERVAL, JSONBOID as JSONB, TEXTOID as TEXT, TIMESTAMPTZOID as TIMESTAMPTZ,
        UUIDOID as UUID,
    };
}

/// Runs a clean-up when dropped, unless an error is on its way to abort the transaction.
struct Cleanup<F: FnMut()>(F);

impl<F: FnMut()> Drop for Cleanup<F> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0();
        }
    }
}
