//! Reading and building `jsonb` without going through text.

use super::Datum;
use idem_rules::http::headers::Header;
use idem_rules::json::{Decimal, Event};
use pgrx::pg_sys::{self, JsonbIteratorToken as Token, JsonbValue, jbvType};

/// The steps through a jsonb. `None` for SQL NULL.
pub fn events(jsonb: &Datum) -> Option<impl Iterator<Item = Event<'_>>> {
    // SAFETY: the datum is a jsonb.
    jsonb.get(pg_sys::JSONBOID).map(|raw| unsafe { raw_events(raw) })
}

/// # Safety
/// `raw` is a jsonb that outlives the events.
pub(super) unsafe fn raw_events<'a>(raw: pg_sys::Datum) -> impl Iterator<Item = Event<'a>> {
    // SAFETY: as the caller vouches.
    let (mut iterator, is_scalar) = unsafe {
        let jsonb = pg_sys::pg_detoast_datum(raw.cast_mut_ptr()).cast::<pg_sys::Jsonb>();
        let root = &raw mut (*jsonb).root;
        (pg_sys::JsonbIteratorInit(root), (*root).header & pg_sys::JB_FSCALAR != 0)
    };
    let mut value = JsonbValue::default();
    // SAFETY: the iterator is used until it is done, and each token says what `value` holds.
    std::iter::from_fn(move || unsafe {
        loop {
            super::system::check_for_interrupts();
            return Some(match pg_sys::JsonbIteratorNext(&mut iterator, &mut value, false) {
                Token::WJB_DONE => return None,
                // A scalar is stored as an array of one.
                Token::WJB_BEGIN_ARRAY | Token::WJB_END_ARRAY if is_scalar => continue,
                Token::WJB_BEGIN_ARRAY => Event::BeginArray,
                Token::WJB_END_ARRAY => Event::EndArray,
                Token::WJB_BEGIN_OBJECT => Event::BeginObject,
                Token::WJB_END_OBJECT => Event::EndObject,
                Token::WJB_KEY => Event::Key(string(&value)),
                _ => match value.type_ {
                    jbvType::jbvString => Event::String(string(&value)),
                    jbvType::jbvBool => Event::Bool(value.val.boolean),
                    jbvType::jbvNumeric => {
                        Event::Number(decimal(super::datum::content(value.val.numeric.into())))
                    }
                    _ => Event::Null,
                },
            });
        }
    })
}

/// # Safety
/// `value` is a string that outlives the result.
unsafe fn string<'a>(value: &JsonbValue) -> &'a [u8] {
    // SAFETY: as the caller vouches.
    unsafe {
        std::slice::from_raw_parts(value.val.string.val.cast(), value.val.string.len as usize)
    }
}

/// Reads a finite numeric in its on-disk form, which pg_upgrade keeps the same in every version.
/// Its text can be 10,000 times as long.
fn decimal(numeric: &[u8]) -> Decimal {
    let mut words = numeric.as_chunks().0.iter().map(|word| u16::from_ne_bytes(*word));
    let header = words.next().unwrap_or_default();
    let (negative, weight) = if header & 0x8000 != 0 {
        // The short form has the weight in its low seven bits, signed.
        (header & 0x2000 != 0, (header << 9) as i16 >> 9)
    } else {
        (header & 0x4000 != 0, words.next().unwrap_or_default() as i16)
    };
    Decimal::new(negative, weight, words)
}

/// An array of `[name, value]` pairs.
pub fn from_headers(headers: &[Header]) -> Datum {
    let string = |text: &[u8]| {
        let mut value = JsonbValue { type_: jbvType::jbvString, ..Default::default() };
        value.val.string.val = text.as_ptr().cast_mut().cast();
        value.val.string.len = text.len() as i32;
        value
    };
    let array = |items: &mut [JsonbValue]| {
        let mut value = JsonbValue { type_: jbvType::jbvArray, ..Default::default() };
        value.val.array.elems = items.as_mut_ptr();
        value.val.array.nElems = items.len() as i32;
        value
    };
    let mut texts: Vec<_> =
        headers.iter().map(|(name, value)| [string(name), string(value)]).collect();
    let mut pairs: Vec<_> = texts.iter_mut().map(|pair| array(pair)).collect();
    // SAFETY: the tree points into `headers`, `texts` and `pairs`, and is only read, and copied.
    unsafe {
        Datum::new(
            pg_sys::JsonbValueToJsonb(&mut array(&mut pairs)).into(),
            false,
            pg_sys::JSONBOID,
        )
    }
}
