//! From a stored value to a datum of the type that is wanted today.

use super::Settings;
use super::plan::{Input, Parts, Plan};
use super::read::Reader;
use crate::pg::entry::class;
use crate::pg::{Datum, Type, system};
use idem_rules::value::{Bytes, Value, trim_number};
use idem_rules::{Error, Result};
use pgrx::pg_sys::{self, PgTryBuilder};
use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;

const MISFIT: Error = Error::NotReplayable("the stored result does not fit the return type");

pub struct Writer {
    ty: Type,
    plan: Option<Plan>,
    settings: Settings,
}

impl Writer {
    pub fn new(ty: Type) -> Self {
        Self { ty, plan: None, settings: Settings::default() }
    }

    /// The caller must raise any error: it may stand for one of PostgreSQL's, which needs an abort.
    pub fn rebuild(&mut self, value: &Value) -> Result<Datum> {
        let Self { ty, plan, settings } = self;
        let rebuild = || plan.get_or_insert_with(|| Plan::new(*ty)).datum(value, settings);
        PgTryBuilder::new(AssertUnwindSafe(rebuild))
            .catch_others(|error| match class(&error).as_ref() {
                // A cancel, a deadlock, a timeout or a lack of resources is not about the value.
                None | Some(b"40" | b"53" | b"55" | b"57" | b"58") => error.rethrow(),
                // PostgreSQL's own message would quote the response.
                Some(_) => Err(MISFIT),
            })
            .execute()
    }
}

impl Plan {
    fn datum(&mut self, value: &Value, settings: &mut Settings) -> Result<Datum> {
        system::check_for_interrupts();
        let ty = self.ty;
        match (&mut self.parts, value) {
            (Parts::Domain(base), _) => Ok(in_domain(base.datum(value, settings)?, ty, settings)),
            (_, Value::Null) => Ok(Datum::null(ty.oid)),
            (Parts::Record(columns), Value::Record(stored)) => {
                ty.row(&fields(columns, stored, settings)?)
            }
            (Parts::Array(element), Value::Array(dimensions, items)) => {
                let items = items.iter().map(|item| element.datum(item, settings));
                let items = items.collect::<Result<Vec<_>>>()?;
                Ok(element.ty.array(dimensions, &items))
            }
            (Parts::Bytea, Value::Binary(bytes)) => Ok(Datum::bytea(bytes)),
            (Parts::Text, Value::Text(text)) => Ok(Datum::text(verified(text))),
            (Parts::Scalar(input), Value::Text(text)) => scalar(input, text, ty, settings),
            _ => Err(MISFIT),
        }
    }
}

fn in_domain(mut datum: Datum, domain: Type, settings: &mut Settings) -> Datum {
    // A row can hold a NULL in a NOT NULL domain, after an outer join, and replays as it was.
    if !datum.is_null() {
        // A constraint may call functions that need the caller's `search_path`.
        settings.restore();
        // SAFETY: the datum is of the domain's base type.
        unsafe { pg_sys::domain_check(datum.raw, false, domain.oid, null_mut(), null_mut()) };
    }
    datum.ty = domain.oid;
    datum
}

/// Matches columns by name. A new column is NULL; a stored one with no place does not fit.
fn fields(
    columns: &mut [Option<(Vec<u8>, Plan)>],
    stored: &[(Bytes, Value)],
    settings: &mut Settings,
) -> Result<Vec<Datum>> {
    let (mut fields, mut placed) = (vec![Datum::NULL; columns.len()], 0);
    for (field, column) in fields.iter_mut().zip(columns) {
        let Some((name, plan)) = column else { continue };
        let is_it = |(own, _): &&(Bytes, Value)| **own == **name;
        let next = stored.get(placed).filter(is_it);
        if let Some((_, value)) = next.or_else(|| stored.iter().find(is_it)) {
            *field = plan.datum(value, settings)?;
            placed += 1;
        }
    }
    if placed == stored.len() { Ok(fields) } else { Err(MISFIT) }
}

/// Raises an error if the text has a zero byte, or is not in the server's encoding.
fn verified(text: &[u8]) -> &[u8] {
    if !text.iter().fold(true, |is_ascii, byte| is_ascii & matches!(byte, 1..0x80)) {
        // SAFETY: it reads that many bytes.
        unsafe { pg_sys::pg_verifymbstr(text.as_ptr().cast(), text.len() as i32, false) };
    }
    text
}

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
