//! Scopes and fingerprints made of parts. Both are stored format.

use crate::digest::{Fields, Fingerprint};
use crate::json::write_string;
use crate::value::{Bytes, Dimension, Value};
use crate::{Error, Result};

pub fn scope(parts: &[Value]) -> Result<Vec<u8>> {
    let mut scope = Vec::with_capacity(64);
    for part in parts {
        match text(part) {
            None => return Err(Error::Null("a scope part")),
            Some(text) if text.is_empty() || *part == Value::Binary(Bytes::default()) => {
                return Err(Error::Invalid("a scope part", "must not be empty"));
            }
            Some(text) => push_scope_part(&mut scope, &text),
        }
    }
    if scope.is_empty() {
        return Err(Error::Invalid("a scope", "must have at least one part"));
    }
    Ok(scope)
}

/// Parts are joined by colons. A colon or backslash within one gets a backslash.
pub(crate) fn push_scope_part(scope: &mut Vec<u8>, part: &[u8]) {
    if !scope.is_empty() {
        scope.push(b':');
    }
    for &byte in part {
        if matches!(byte, b':' | b'\\') {
            scope.push(b'\\');
        }
        scope.push(byte);
    }
}

pub fn fingerprint(parts: &[Value]) -> Fingerprint {
    let mut fields = Fields::new("parts");
    for part in parts {
        match part {
            Value::Binary(bytes) => fields.push(Some(bytes)),
            _ => fields.push(text(part).as_deref()),
        }
    }
    fields.finish()
}

fn text<'a>(part: &'a Value) -> Option<Bytes<'a>> {
    match part {
        Value::Null => None,
        Value::Text(text) => Some(text.as_ref().into()),
        Value::Binary(bytes) => Some(format!("\\x{}", hex::encode(bytes)).into_bytes().into()),
        Value::Array(..) | Value::Record(_) => {
            let mut out = Vec::new();
            write_nested(&mut out, part);
            Some(out.into())
        }
    }
}

fn write_nested(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Array(dimensions, items) => {
            if !matches!(dimensions[..], [] | [Dimension { lower: 1, .. }]) {
                for Dimension { lower, length } in dimensions {
                    out.extend(format!("[{lower}+{length}]").bytes());
                }
            }
            write_list(out, b"{}", items.iter());
        }
        Value::Record(fields) => write_list(out, b"()", fields.iter().map(|(_, value)| value)),
        scalar => match text(scalar) {
            Some(text) => write_string(out, &text),
            None => out.extend(b"NULL"),
        },
    }
}

fn write_list<'a>(out: &mut Vec<u8>, ends: &[u8; 2], items: impl Iterator<Item = &'a Value<'a>>) {
    out.push(ends[0]);
    for (i, item) in items.enumerate() {
        if i > 0 {
            out.push(b',');
        }
        write_nested(out, item);
    }
    out.push(ends[1]);
}
