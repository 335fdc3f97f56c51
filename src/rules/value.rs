//! A SQL value, in a form that no session setting and no OID affects.

use std::borrow::Cow;

/// The most values, and bytes of text, that are converted at once. A NULL in an array costs its
/// sender one bit, and a Rust allocation that fails would end the server.
pub const MAX_VALUES: usize = 4_000_000;
pub const MAX_BYTES: usize = 256 << 20;

pub type Bytes<'a> = Cow<'a, [u8]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    /// A scalar, spelled as its type's input function reads it.
    Text(Bytes<'a>),
    /// A `bytea`.
    Binary(Bytes<'a>),
    Array(Vec<Dimension>, Vec<Value<'a>>),
    Record(Vec<(Bytes<'a>, Value<'a>)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub lower: i32,
    pub length: i32,
}

/// A number without the zeros that end its fraction. Any other text is unchanged.
pub fn trim_number(text: &[u8]) -> &[u8] {
    let Some(point) = memchr::memchr(b'.', text) else { return text };
    let is_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    let whole = &text[..point];
    if !is_digits(whole.strip_prefix(b"-").unwrap_or(whole)) || !is_digits(&text[point + 1..]) {
        return text;
    }
    let last = text.iter().rposition(|&b| b != b'0').unwrap_or(point);
    &text[..if last == point { point } else { last + 1 }]
}
