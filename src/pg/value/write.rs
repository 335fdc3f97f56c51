//! From a stored value to a datum of the type that is wanted today.

use super::Settings;
use super::plan::{Input, Parts, Plan};
use super::read::Reader;
use crate::pg::entry::class;
use crate::pg::{Datum, Set, Type, system};
use idem_rules::value::{Bytes, Value, trim_number};
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, PgTryBuilder};
use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;
use std::str::FromStr;

const MISFIT: Error = Error::NotReplayable("the stored result does not fit the return type");
const ALTERED: Error = Error::NotReplayable("the return type was altered during the call");

/// Rows of a set are rebuilt so many at a time, in memory that the next use again.
const BATCH: usize = 64;

pub fn rebuild(value: &Value, ty: Type) -> Result<Datum> {
    catch_misfit(|| Plan::new(ty).datum(value, &mut Settings::default()))
}

pub fn rebuild_set<'a>(
    values: impl Iterator<Item = Result<Value<'a>>>,
    ty: Type,
    set: &mut Set,
) -> Result<()> {
    let (mut values, mut plan, mut settings) =
        (values.peekable(), Plan::new(ty), Settings::default());
    let (mut fields, width) = (Vec::new(), set.width());
    while values.peek().is_some() {
        system::scratch(|| {
            system::check_for_interrupts();
            fields.clear();
            let mut rows = 0;
            catch_misfit(|| {
                values.by_ref().take(BATCH).try_for_each(|value| {
                    plan.add_row(&value?, &mut fields, width, &mut settings)?;
                    rows += 1;
                    (fields.len() == rows * width).then_some(()).ok_or(ALTERED)
                })
            })?;
            let fits = (0..rows).all(|row| set.add(&fields[row * width..][..width]));
            fits.then_some(()).ok_or(ALTERED)
        })?;
    }
    Ok(())
}

/// The caller must raise any error: it may stand for one of PostgreSQL's, which needs an abort.
fn catch_misfit<T>(rebuild: impl FnOnce() -> Result<T>) -> Result<T> {
    PgTryBuilder::new(AssertUnwindSafe(rebuild))
        .catch_others(|error| match class(&error).as_ref() {
            // A cancel, a deadlock, a timeout or a lack of resources is not about the value.
            None | Some(b"40" | b"53" | b"55" | b"57" | b"58") => error.rethrow(),
            // PostgreSQL's own message would quote the response.
            Some(_) => Err(MISFIT),
        })
        .execute()
}

impl Plan {
    /// Adds a value's columns, as a row of a set has them.
    fn add_row(
        &mut self,
        value: &Value,
        fields: &mut Vec<Datum>,
        width: usize,
        settings: &mut Settings,
    ) -> Result<()> {
        match (&mut self.parts, value) {
            (_, Value::Null) => fields.resize(fields.len() + width, Datum::NULL),
            (Parts::Record(columns), Value::Record(stored)) => {
                add_fields(columns, stored, fields, settings)?;
            }
            _ => match self.datum(value, settings)? {
                // A domain checks the whole row.
                row if matches!(value, Value::Record(_)) => fields.extend(row.columns()),
                scalar => fields.push(scalar),
            },
        }
        Ok(())
    }

    /// Inlined, since handing a scalar back through memory takes as long as making it.
    #[inline(always)]
    fn datum(&mut self, value: &Value, settings: &mut Settings) -> Result<Datum> {
        match (&mut self.parts, value) {
            (Parts::Text, Value::Text(text)) => Ok(Datum::text(verified(text))),
            (Parts::Bigint, Value::Text(text)) => integer::<i64>(text).map(Datum::bigint),
            (Parts::Integer, Value::Text(text)) => integer::<i32>(text).map(Datum::from),
            (Parts::Scalar(input), Value::Text(text)) => scalar(input, text, self.ty, settings),
            _ => self.other_datum(value, settings),
        }
    }

    fn other_datum(&mut self, value: &Value, settings: &mut Settings) -> Result<Datum> {
        system::check_for_interrupts();
        let ty = self.ty;
        match (&mut self.parts, value) {
            (Parts::Domain(base), _) => Ok(in_domain(base.datum(value, settings)?, ty, settings)),
            (_, Value::Null) => Ok(Datum::null(ty.oid)),
            (Parts::Record(columns), Value::Record(stored)) => {
                let mut fields = Vec::with_capacity(columns.len());
                add_fields(columns, stored, &mut fields, settings)?;
                ty.row(&fields)
            }
            (Parts::Array(element), Value::Array(dimensions, items)) => {
                let items = items.iter().map(|item| {
                    system::check_for_interrupts();
                    element.datum(item, settings)
                });
                let items = items.collect::<Result<Vec<_>>>()?;
                Ok(element.ty.array(dimensions, &items))
            }
            (Parts::Bytea, Value::Binary(bytes)) => Ok(Datum::bytea(bytes)),
            _ => Err(MISFIT),
        }
    }
}

fn in_domain(datum: Datum, domain: Type, settings: &mut Settings) -> Datum {
    // A row can hold a NULL in a NOT NULL domain, after an outer join, and replays as it was.
    if !datum.is_null() {
        // A constraint may call functions that need the caller's `search_path`.
        settings.restore();
        // SAFETY: the datum is of the domain's base type.
        unsafe { pg_sys::domain_check(datum.raw, false, domain.oid, null_mut(), null_mut()) };
    }
    // SAFETY: a value of the base type that has passed the checks is one of the domain.
    unsafe { Datum::new(datum.raw, datum.is_null(), domain.oid) }
}

/// Matches columns by name. A new column is NULL; a stored one with no place does not fit.
fn add_fields(
    columns: &mut [Option<(Vec<u8>, Plan)>],
    stored: &[(Bytes, Value)],
    fields: &mut Vec<Datum>,
    settings: &mut Settings,
) -> Result<()> {
    let mut placed = 0;
    for column in columns {
        let mut field = Datum::NULL;
        if let Some((name, plan)) = column {
            let is_it = |(own, _): &&(Bytes, Value)| **own == **name;
            let next = stored.get(placed).filter(is_it);
            if let Some((_, value)) = next.or_else(|| stored.iter().find(is_it)) {
                field = plan.datum(value, settings)?;
                placed += 1;
            }
        }
        fields.push(field);
    }
    if placed == stored.len() { Ok(()) } else { Err(MISFIT) }
}

/// Only the spelling that an integer is stored with fits: the text `007` is not the number 7.
fn integer<T: FromStr>(text: &[u8]) -> Result<T> {
    let is_plain = matches!(text, b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    let text = str::from_utf8(text).ok().filter(|_| is_plain);
    text.and_then(|text| text.parse().ok()).ok_or(MISFIT)
}

/// Raises an error if the text has a zero byte, or is not in the server's encoding.
fn verified(text: &[u8]) -> &[u8] {
    if !text.iter().fold(true, |is_ascii, byte| is_ascii & matches!(byte, 1..0x80)) {
        // SAFETY: it reads that many bytes.
        unsafe { pg_sys::pg_verifymbstr(text.as_ptr().cast(), text.len() as i32, false) };
    }
    text
}

#[inline(always)]
fn scalar(input: &mut Input, text: &[u8], ty: Type, settings: &mut Settings) -> Result<Datum> {
    settings.prepare_for(ty.oid);
    // SAFETY: the type's own input function makes the datum, from a valid C string.
    let datum = unsafe {
        let text = pg_sys::pnstrdup(verified(text).as_ptr().cast(), text.len());
        let raw =
            pg_sys::InputFunctionCall(&mut input.function, text, input.parameter, ty.modifier);
        Datum::new(raw, false, ty.oid)
    };
    if input.may_round {
        let again = Reader::new(settings, false).value(datum);
        if !matches!(again, Value::Text(again) if trim_number(&again) == trim_number(text)) {
            return Err(MISFIT);
        }
    }
    Ok(datum)
}
