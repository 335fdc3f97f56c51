//! Copies of values and rows that outlast the call which got them.

use super::datum::allocate_copy;
use super::{Datum, Layout, Row, types};
use pgrx::pg_sys::{self, Oid};
use pgrx::varlena;

/// A value of one of the types of idem's columns. It is copied as it is stored: it may be
/// compressed, or only say where it is.
pub struct Kept {
    ty: Oid,
    value: Value,
}

enum Value {
    Null,
    Word(pg_sys::Datum),
    Bytes(Vec<u8>),
}

impl Kept {
    pub fn new(datum: Datum) -> Self {
        let (ty, raw) = (datum.ty(), datum.raw);
        // SAFETY: each arm gives the length of what a value of its type points to.
        let copy =
            |length| unsafe { std::slice::from_raw_parts(raw.cast_mut_ptr(), length) }.into();
        let value = match ty {
            _ if datum.is_null() => Value::Null,
            types::INTEGER | types::TIMESTAMPTZ => Value::Word(raw),
            types::UUID => Value::Bytes(copy(16)),
            types::INTERVAL => Value::Bytes(copy(size_of::<pg_sys::Interval>())),
            // SAFETY: these are varlenas. One that points into memory could not be kept.
            types::TEXT | types::BYTEA | types::JSONB => unsafe {
                let value = raw.cast_mut_ptr();
                let tag = || u32::from(varlena::vartag_1b_e(value));
                let on_disk = pg_sys::vartag_external::VARTAG_ONDISK;
                assert!(!varlena::varatt_is_1b_e(value) || tag() == on_disk);
                Value::Bytes(copy(varlena::varsize_any(value)))
            },
            _ => panic!("a value cannot be kept"),
        };
        Self { ty, value }
    }

    pub fn datum(&self) -> Datum {
        let raw = match &self.value {
            Value::Null => return Datum::null(self.ty),
            Value::Word(raw) => *raw,
            Value::Bytes(bytes) => allocate_copy(bytes).into(),
        };
        // SAFETY: it is a whole copy of a value of that type, in the current memory context.
        unsafe { Datum::new(raw, false, self.ty) }
    }
}

pub struct KeptRow {
    layout: &'static Layout,
    fields: Vec<Kept>,
}

impl KeptRow {
    pub fn new(row: &Row) -> Self {
        Self { layout: row.layout, fields: row.fields().map(Kept::new).collect() }
    }

    pub fn row(&self) -> Row {
        let mut row = Row::new(self.layout);
        self.fields.iter().enumerate().for_each(|(column, field)| row.set(column, field.datum()));
        row
    }
}
