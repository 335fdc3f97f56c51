//! Which of a response's headers are stored.

use crate::json::Event;
use crate::{Error, Result};
use std::borrow::Cow;
use std::collections::HashSet;

pub type Header<'a> = (&'a [u8], Cow<'a, [u8]>);

pub const REPLAYED: Header = (b"Idempotent-Replayed", Cow::Borrowed(b"true"));

/// These describe one connection, one session or one sending.
const NEVER_STORED: [&[u8]; 14] = [
    b"connection",
    b"content-length",
    b"date",
    b"idempotent-replayed",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"set-cookie",
    b"set-cookie2",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
];

const BAD_SHAPE: Error = Error::Invalid(
    "headers",
    "must be an array of [name, value] pairs, or an object of strings, numbers or arrays of them",
);

/// Reads an array of pairs, or an object.
pub fn read<'a>(mut events: impl Iterator<Item = Event<'a>>) -> Result<Vec<Header<'a>>> {
    let mut headers = Vec::new();
    if !matches!(events.next(), Some(Event::BeginArray | Event::BeginObject | Event::Null)) {
        return Err(BAD_SHAPE);
    }
    loop {
        match events.next() {
            Some(Event::Key(name)) => read_values(name, &mut events, &mut headers)?,
            Some(Event::BeginArray) => {
                let Some(Event::String(name)) = events.next() else { return Err(BAD_SHAPE) };
                read_values(name, &mut events, &mut headers)?;
                if events.next() != Some(Event::EndArray) {
                    return Err(BAD_SHAPE);
                }
            }
            None | Some(Event::EndArray | Event::EndObject) => return Ok(headers),
            Some(_) => return Err(BAD_SHAPE),
        }
    }
}

fn read_values<'a>(
    name: &'a [u8],
    events: &mut impl Iterator<Item = Event<'a>>,
    headers: &mut Vec<Header<'a>>,
) -> Result<()> {
    let is_token = |b: &u8| b.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(b);
    if name.is_empty() || !name.iter().all(is_token) {
        return Err(Error::Invalid("a header name", "must be an HTTP token"));
    }
    let mut push = |event| value(event).map(|value| headers.push((name, value)));
    match events.next().ok_or(BAD_SHAPE)? {
        Event::BeginArray => {
            events.take_while(|event| *event != Event::EndArray).try_for_each(push)
        }
        single => push(single),
    }
}

fn value(event: Event<'_>) -> Result<Cow<'_, [u8]>> {
    match event {
        Event::String(text) if text.iter().any(|&b| b.is_ascii_control() && b != b'\t') => {
            Err(Error::Invalid("a header value", "must not hold a control character"))
        }
        Event::String(text) => Ok(text.into()),
        Event::Number(number) => {
            let mut text = Vec::new();
            number.write(&mut text);
            Ok(text.into())
        }
        _ => Err(BAD_SHAPE),
    }
}

/// Drops the headers that must not be replayed, among them those that `Connection` names.
pub fn keep_storable(headers: &mut Vec<Header>) {
    let hop_by_hop: HashSet<Vec<u8>> = (headers.iter())
        .filter(|(name, _)| name.eq_ignore_ascii_case(b"connection"))
        .flat_map(|(_, value)| value.split(|&b| b == b','))
        .map(|name| name.trim_ascii().to_ascii_lowercase())
        .collect();
    headers.retain(|(name, _)| {
        let name = name.to_ascii_lowercase();
        !NEVER_STORED.contains(&&name[..]) && !hop_by_hop.contains(&name)
    });
}
