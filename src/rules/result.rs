//! The stored form of a protected function's result: its rows, one after another.
//!
//! A value is a tag and then: nothing (`n`); a length and that many bytes (`t`, `b`); a count of
//! dimensions, a lower bound and length for each, and the items (`a`); or a count of fields, and a
//! name and value for each (`r`). Numbers are LEB128, of the 32 bits where they are signed.

use crate::value::{Bytes, Dimension, MAX_VALUES, Value};
use crate::{Error, Result};
use std::ops::Range;

/// The `format` of a claim whose body is in this form.
pub const FORMAT: &[u8] = b"idem.result.1";

/// The `format` of a claim whose result is one jsonb, kept as its response. Parsing it again would
/// take ten times as long as reading it.
pub const JSONB_FORMAT: &[u8] = b"idem.jsonb.1";

const MAX_DEPTH: usize = 256;
const MAX_DIMENSIONS: u32 = 6;
/// The most room that is made on the word of a count, which may be damaged.
const USUAL_FIELDS: u32 = 32;

pub fn encode(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => out.push(b'n'),
        Value::Text(bytes) | Value::Binary(bytes) => {
            out.push(if matches!(value, Value::Text(_)) { b't' } else { b'b' });
            put_bytes(out, bytes);
        }
        Value::Array(dimensions, items) => {
            out.push(b'a');
            put_number(out, dimensions.len() as u32);
            for dimension in dimensions {
                put_number(out, dimension.lower as u32);
                put_number(out, dimension.length as u32);
            }
            items.iter().for_each(|item| encode(out, item));
        }
        Value::Record(fields) => {
            out.push(b'r');
            put_number(out, fields.len() as u32);
            for (name, value) in fields {
                put_bytes(out, name);
                encode(out, value);
            }
        }
    }
}

fn put_number(out: &mut Vec<u8>, mut number: u32) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u32);
    out.extend(bytes);
}

/// The rows of a stored result. It ends after the first error.
pub fn decode(mut stored: &[u8]) -> impl Iterator<Item = Result<Value<'_>>> {
    std::iter::from_fn(move || {
        if stored.is_empty() {
            return None;
        }
        let row = value(&mut stored, 0, &mut (0..MAX_VALUES));
        if row.is_none() {
            stored = &[];
        }
        Some(row.ok_or(Error::NotReplayable("the stored result is damaged")))
    })
}

/// Inlined, so that a scalar is built in its place: handing it back through memory takes longer
/// than reading it.
#[inline(always)]
fn value<'a>(rest: &mut &'a [u8], depth: usize, budget: &mut Range<usize>) -> Option<Value<'a>> {
    budget.next()?;
    if depth == MAX_DEPTH {
        return None;
    }
    match *rest.split_off_first()? {
        b'n' => Some(Value::Null),
        b't' => bytes(rest).map(Value::Text),
        b'b' => bytes(rest).map(Value::Binary),
        tag => container(tag, rest, depth, budget),
    }
}

fn container<'a>(
    tag: u8,
    rest: &mut &'a [u8],
    depth: usize,
    budget: &mut Range<usize>,
) -> Option<Value<'a>> {
    Some(match tag {
        b'a' => {
            let rank = number(rest).filter(|rank| *rank <= MAX_DIMENSIONS)?;
            let dimensions: Vec<_> = (0..rank).map(|_| dimension(rest)).collect::<Option<_>>()?;
            let mut lengths = dimensions.iter().map(|dimension| dimension.length);
            let count = lengths.try_fold(i32::from(rank > 0), i32::checked_mul)?;
            let items =
                (0..count).map(|_| value(rest, depth + 1, budget)).collect::<Option<_>>()?;
            Value::Array(dimensions, items)
        }
        b'r' => {
            let count = number(rest)?;
            let mut fields = Vec::with_capacity(count.min(USUAL_FIELDS) as usize);
            for _ in 0..count {
                fields.push((bytes(rest)?, value(rest, depth + 1, budget)?));
            }
            Value::Record(fields)
        }
        _ => return None,
    })
}

fn dimension(rest: &mut &[u8]) -> Option<Dimension> {
    Some(Dimension { lower: number(rest)? as i32, length: number(rest)?.try_into().ok()? })
}

fn number(rest: &mut &[u8]) -> Option<u32> {
    let mut number = 0;
    for shift in (0..32).step_by(7) {
        let byte = rest.split_off_first()?;
        number += u32::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn bytes<'a>(rest: &mut &'a [u8]) -> Option<Bytes<'a>> {
    let length = number(rest)? as usize;
    Some(rest.split_off(..length)?.into())
}
