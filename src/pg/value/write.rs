//! From a stored value to a datum of the type that is wanted today.

use super::read::Reader;
use super::{Settings, Structure, structure};
use crate::pg::composite::{attributes, name};
use crate::pg::entry::class;
use crate::pg::{Datum, Type, system};
use idem_rules::value::{Bytes, Value, trim_number};
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, PgTryBuilder};
use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;

const MISFIT: Error = Error::NotReplayable("the stored result does not fit the return type");

#[derive(Default)]
pub struct Writer {
    settings: Settings,
}

impl Writer {
    /// The caller must raise any error: it may stand for one of PostgreSQL's, which needs an abort.
    pub fn rebuild(&mut self, value: &Value, ty: Type) -> Result<Datum> {
        PgTryBuilder::new(AssertUnwindSafe(|| self.datum(value, ty)))
            .catch_others(|error| match class(&error).as_ref() {
                // A cancel, a deadlock, a timeout or a lack of resources is not about the value.
                None | Some(b"40" | b"53" | b"55" | b"57" | b"58") => error.rethrow(),
                // PostgreSQL's own message would quote the response.
                Some(_) => Err(MISFIT),
            })
            .execute()
    }

    fn datum(&mut self, value: &Value, ty: Type) -> Result<Datum> {
        system::check_for_interrupts();
        match (structure(ty.oid), value) {
            (Structure::Domain, _) => self.domain(value, ty),
            (_, Value::Null) => Ok(Datum::null(ty.oid)),
            (Structure::Record, Value::Record(fields)) => self.record(fields, ty),
            (Structure::Array { element }, Value::Array(dimensions, items)) => {
                let element = Type { oid: element, ..ty };
                let items = items.iter().map(|item| self.datum(item, element));
                Ok(element.array(dimensions, &items.collect::<Result<Vec<_>>>()?))
            }
            (_, Value::Binary(bytes)) if ty.oid == pg_sys::BYTEAOID => Ok(Datum::bytea(bytes)),
            (Structure::Scalar, Value::Text(text)) if ty.oid != pg_sys::BYTEAOID => {
                self.scalar(text, ty)
            }
            _ => Err(MISFIT),
        }
    }

    fn domain(&mut self, value: &Value, ty: Type) -> Result<Datum> {
        let mut modifier = -1;
        // SAFETY: it only reads the catalogs.
        let oid = unsafe { pg_sys::getBaseTypeAndTypmod(ty.oid, &mut modifier) };
        let mut datum = self.datum(value, Type { oid, modifier })?;
        // A row can hold a NULL in a NOT NULL domain, after an outer join, and replays as it was.
        if !datum.is_null() {
            // A constraint may call functions that need the caller's `search_path`.
            self.settings.restore();
            // SAFETY: the datum is of the domain's base type.
            unsafe { pg_sys::domain_check(datum.raw, false, ty.oid, null_mut(), null_mut()) };
        }
        datum.ty = ty.oid;
        Ok(datum)
    }

    /// Matches columns by name. A new column is NULL; a stored one with no place does not fit.
    fn record(&mut self, stored: &[(Bytes, Value)], ty: Type) -> Result<Datum> {
        let mut placed = 0;
        let fields = ty.describe(|desc| {
            // SAFETY: the descriptor is lent until this closure returns.
            let columns = unsafe { attributes(desc) }.iter().map(|column| {
                let is_it = |(own, _): &&(Bytes, Value)| **own == *name(&column.attname);
                match stored.get(placed).filter(is_it).or_else(|| stored.iter().find(is_it)) {
                    Some((_, value)) if !column.attisdropped => {
                        placed += 1;
                        self.datum(value, Type { oid: column.atttypid, modifier: column.atttypmod })
                    }
                    _ => Ok(Datum::NULL),
                }
            });
            columns.collect::<Result<Vec<_>>>()
        })?;
        if placed == stored.len() { ty.row(&fields) } else { Err(MISFIT) }
    }

    fn scalar(&mut self, text: &[u8], ty: Type) -> Result<Datum> {
        self.settings.prepare_for(ty.oid);
        let (mut function, mut parameter) = (pg_sys::Oid::INVALID, pg_sys::Oid::INVALID);
        // SAFETY: the text is checked for its encoding and for zero bytes, and the type's own input
        // function makes the datum.
        let (datum, by_value) = unsafe {
            pg_sys::pg_verifymbstr(text.as_ptr().cast(), text.len() as i32, false);
            let text = pg_sys::pnstrdup(text.as_ptr().cast(), text.len());
            pg_sys::getTypeInputInfo(ty.oid, &mut function, &mut parameter);
            let raw = pg_sys::OidInputFunctionCall(function, text, parameter, ty.modifier);
            (Datum::new(raw, false, ty.oid), pg_sys::get_typbyval(ty.oid))
        };
        // A column that became narrower, such as a `real` or a `date`, would round in silence.
        if by_value || ty.modifier >= 0 || ty.oid == pg_sys::NAMEOID {
            let again = Reader::new(&mut self.settings, false).value(datum);
            if !matches!(again, Value::Text(again) if trim_number(&again) == trim_number(text)) {
                return Err(MISFIT);
            }
        }
        Ok(datum)
    }
}
