//! From a datum to a value. What this writes is stored format.

use super::{Settings, Structure, structure};
use crate::pg::composite::check_size;
use crate::pg::datum::content;
use crate::pg::{Datum, jsonb, system};
use idem_rules::json;
use idem_rules::value::{Bytes, Value, trim_number};
use pgrx::pg_sys;
use std::ffi::CStr;

/// A value from which the same datum can be rebuilt.
pub fn exact(datum: &Datum) -> Value<'_> {
    Reader::new(&mut Settings::default(), false).value(*datum)
}

/// Values in which spellings of one thing agree, such as `1.0` and `1`.
pub fn parts(datums: &[Datum]) -> Vec<Value<'_>> {
    let mut settings = Settings::default();
    let mut reader = Reader::new(&mut settings, true);
    datums.iter().map(|datum| reader.value(*datum)).collect()
}

pub(super) struct Reader<'s> {
    settings: &'s mut Settings,
    canonical: bool,
    values_read: usize,
    bytes_read: usize,
}

impl<'s> Reader<'s> {
    pub fn new(settings: &'s mut Settings, canonical: bool) -> Self {
        Self { settings, canonical, values_read: 0, bytes_read: 0 }
    }

    /// The result borrows from the datum and the current memory context.
    pub fn value<'a>(&mut self, datum: Datum) -> Value<'a> {
        system::check_for_interrupts();
        let value = self.convert(datum);
        self.values_read += 1;
        if let Value::Text(bytes) | Value::Binary(bytes) = &value {
            self.bytes_read += bytes.len();
        }
        check_size(self.values_read, self.bytes_read);
        value
    }

    fn convert<'a>(&mut self, datum: Datum) -> Value<'a> {
        if datum.is_null() {
            return Value::Null;
        }
        match structure(datum.ty()) {
            Structure::Domain => {
                // SAFETY: a domain's values are values of its base type.
                self.convert(unsafe {
                    Datum::new(datum.raw, false, pg_sys::getBaseType(datum.ty()))
                })
            }
            Structure::Record => {
                let fields = datum.fields().unwrap_or_default().into_iter();
                Value::Record(
                    fields.map(|(name, field)| (name.into(), self.value(field))).collect(),
                )
            }
            Structure::Array { .. } => {
                let (dimensions, items) = datum.as_array().unwrap_or_default();
                Value::Array(dimensions, items.into_iter().map(|item| self.value(item)).collect())
            }
            Structure::Scalar if datum.ty() == pg_sys::BYTEAOID => {
                // SAFETY: a bytea is a varlena.
                Value::Binary(unsafe { content(datum.raw) }.into())
            }
            Structure::Scalar => Value::Text(self.text(datum)),
        }
    }

    fn text<'a>(&mut self, datum: Datum) -> Bytes<'a> {
        let (raw, ty) = (datum.raw, datum.ty());
        let owned = |text: String| Bytes::from(text.into_bytes());
        // SAFETY: each arm reads the datum, which is not null, as the type that it has.
        unsafe {
            match ty {
                pg_sys::TEXTOID | pg_sys::VARCHAROID => content(raw).into(),
                pg_sys::INT8OID => owned((raw.value() as i64).to_string()),
                pg_sys::INT4OID => owned((raw.value() as i32).to_string()),
                pg_sys::BOOLOID => owned((raw.value() != 0).to_string()),
                pg_sys::FLOAT4OID => self.float(f32::from_bits(raw.value() as u32).to_string()),
                pg_sys::FLOAT8OID => self.float(f64::from_bits(raw.value() as u64).to_string()),
                pg_sys::DATEOID | pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID => {
                    // ISO 8601, at an offset of zero.
                    let text = pg_sys::JsonEncodeDateTime(std::ptr::null_mut(), raw, ty, &0);
                    CStr::from_ptr(text).to_bytes().into()
                }
                pg_sys::NUMERICOID if self.canonical => trim_number(self.output(datum)).into(),
                pg_sys::JSONBOID if self.canonical => {
                    jsonb::events(&datum).map(json::write).unwrap_or_default().into()
                }
                pg_sys::JSONOID if self.canonical => {
                    let text = content(raw);
                    json::canonical(text).map_or(text.into(), Bytes::from)
                }
                pg_sys::BPCHAROID if self.canonical => {
                    let text = content(raw);
                    text[..text.iter().rposition(|&b| b != b' ').map_or(0, |last| last + 1)].into()
                }
                _ => self.output(datum).into(),
            }
        }
    }

    /// Rust writes the shortest exact digits, without an exponent, as `numeric` would.
    fn float<'a>(&self, text: String) -> Bytes<'a> {
        match text.as_str() {
            "inf" => b"Infinity".into(),
            "-inf" => b"-Infinity".into(),
            "-0" if self.canonical => b"0".into(),
            _ => text.into_bytes().into(),
        }
    }

    fn output<'a>(&mut self, datum: Datum) -> &'a [u8] {
        self.settings.prepare_for(datum.ty());
        let (mut function, mut is_varlena) = (pg_sys::F_NUMERIC_OUT.into(), false);
        // SAFETY: the datum is not null, and goes to its own type's output function.
        unsafe {
            if datum.ty() != pg_sys::NUMERICOID {
                pg_sys::getTypeOutputInfo(datum.ty(), &mut function, &mut is_varlena);
            }
            CStr::from_ptr(pg_sys::OidOutputFunctionCall(function, datum.raw)).to_bytes()
        }
    }
}
