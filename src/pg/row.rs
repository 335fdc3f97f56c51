//! A row of one of idem's tables.

use super::Datum;
use pgrx::pg_sys::{self, Oid};
use std::ffi::CStr;

pub(super) const MAX_COLUMNS: usize = 17;

/// The columns that a table must have. The first is its primary key, a uuid.
pub struct Layout {
    pub name: &'static str,
    pub columns: &'static [(&'static str, Oid)],
}

impl Layout {
    pub(super) const SCHEMA: &CStr = c"idem";
}

#[derive(Clone, Copy)]
pub struct Row {
    pub(super) layout: &'static Layout,
    pub(super) values: [pg_sys::Datum; MAX_COLUMNS],
    pub(super) nulls: [bool; MAX_COLUMNS],
}

impl Row {
    /// A row of NULLs.
    pub fn new(layout: &'static Layout) -> Self {
        assert!(layout.columns.len() <= MAX_COLUMNS);
        Self { layout, values: [pg_sys::Datum::null(); MAX_COLUMNS], nulls: [true; MAX_COLUMNS] }
    }

    pub(super) fn has(&self, layout: &Layout) -> bool {
        std::ptr::eq(self.layout, layout)
    }

    pub fn get(&self, column: usize) -> Datum {
        // SAFETY: a column only ever gets a value of its type.
        unsafe {
            Datum::new(self.values[column], self.nulls[column], self.layout.columns[column].1)
        }
    }

    pub fn set(&mut self, column: usize, value: impl Into<Datum>) {
        let value = value.into();
        self.values[column] = value.get(self.layout.columns[column].1).unwrap_or(value.raw);
        self.nulls[column] = value.is_null();
    }

    /// Whether both rows have the very same value in a column, as a row and its copy do.
    pub fn shares(&self, other: &Self, column: usize) -> bool {
        let value = |row: &Self| (!row.nulls[column]).then_some(row.values[column]);
        value(self) == value(other)
    }

    pub fn fields(&self) -> impl Iterator<Item = Datum> {
        (0..self.layout.columns.len()).map(|column| self.get(column))
    }
}
