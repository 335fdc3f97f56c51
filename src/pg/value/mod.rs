//! Converts datums of any type to and from [`Value`](idem_rules::value::Value)s.

mod plan;
mod read;
mod write;

pub use read::{exact, parts};
pub use write::{rebuild, rebuild_set};

use super::guc::{self, Setting};
use super::{Datum, Type, composite};
use pgrx::pg_sys::{self, Oid};

/// Every setting that a built-in type's text depends on.
const NEUTRAL: [Setting; 10] = [
    (c"array_nulls", c"on"),
    (c"bytea_output", c"hex"),
    (c"DateStyle", c"ISO, YMD"),
    (c"extra_float_digits", c"1"),
    (c"IntervalStyle", c"postgres"),
    (c"lc_monetary", c"C"),
    (c"quote_all_identifiers", c"off"),
    (c"search_path", c"pg_catalog"),
    (c"TimeZone", c"UTC"),
    (c"xmloption", c"content"),
];

/// Types whose text, as `read` writes it, means the same under any settings.
const INDEPENDENT: [Oid; 19] = [
    pg_sys::TEXTOID,
    pg_sys::INT8OID,
    pg_sys::INT4OID,
    pg_sys::NUMERICOID,
    pg_sys::UUIDOID,
    pg_sys::BOOLOID,
    pg_sys::TIMESTAMPTZOID,
    pg_sys::JSONBOID,
    pg_sys::VARCHAROID,
    pg_sys::BPCHAROID,
    pg_sys::NAMEOID,
    pg_sys::UNKNOWNOID,
    pg_sys::INT2OID,
    pg_sys::FLOAT4OID,
    pg_sys::FLOAT8OID,
    pg_sys::JSONOID,
    pg_sys::TIMESTAMPOID,
    pg_sys::INETOID,
    pg_sys::VOIDOID,
];

/// Holds the neutral settings from the first value that needs them, since changing them is slow.
#[derive(Default)]
struct Settings(Option<Box<dyn std::any::Any>>);

impl Settings {
    fn prepare_for(&mut self, ty: Oid) {
        if self.0.is_none() && !INDEPENDENT.contains(&ty) && kind(ty) != pg_sys::TYPTYPE_ENUM {
            self.0 = Some(Box::new(guc::pin(&NEUTRAL)));
        }
    }

    fn restore(&mut self) {
        self.0 = None;
    }
}

/// The columns of an anonymous record, which only the value itself knows.
pub fn record_type(datum: &Datum) -> Option<Type> {
    (datum.ty() == pg_sys::RECORDOID && !datum.is_null()).then(|| {
        // SAFETY: a composite datum names its own exact type.
        let own = unsafe { (*composite::tuple(datum.raw).t_data).t_choice.t_datum };
        Type { oid: own.datum_typeid, modifier: own.datum_typmod }
    })
}

fn kind(ty: Oid) -> u8 {
    // SAFETY: the type cache never frees an entry, and raises an error for an unknown type.
    unsafe { (*pg_sys::lookup_type_cache(ty, 0)).typtype as u8 }
}

enum Structure {
    Scalar,
    Domain,
    Record,
    Array { element: Oid },
}

fn structure(ty: Oid) -> Structure {
    if INDEPENDENT.contains(&ty) {
        return Structure::Scalar;
    }
    // SAFETY: these only read the catalogs and the stack's depth.
    unsafe {
        pg_sys::check_stack_depth();
        match kind(ty) {
            pg_sys::TYPTYPE_DOMAIN => Structure::Domain,
            pg_sys::TYPTYPE_COMPOSITE => Structure::Record,
            _ if ty == pg_sys::RECORDOID => Structure::Record,
            _ => match pg_sys::get_element_type(ty) {
                // `oidvector` has an element type without being its array type.
                element if element != Oid::INVALID && pg_sys::get_array_type(element) == ty => {
                    Structure::Array { element }
                }
                _ => Structure::Scalar,
            },
        }
    }
}
