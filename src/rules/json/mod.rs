//! Canonical JSON: one text for each value. It is hashed into stored fingerprints.

mod decimal;
mod text;

pub use decimal::Decimal;
pub use text::canonical;

/// One step through a `jsonb`, which already has its keys in a fixed order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Null,
    Bool(bool),
    Number(Decimal),
    String(&'a [u8]),
    Key(&'a [u8]),
    BeginArray,
    EndArray,
    BeginObject,
    EndObject,
}

/// Compact JSON text, with each number in its one spelling.
pub fn write<'a>(events: impl Iterator<Item = Event<'a>>) -> Vec<u8> {
    let mut out = Vec::with_capacity(256);
    for event in events {
        let closes = matches!(event, Event::EndArray | Event::EndObject);
        if !closes && !matches!(out.last(), None | Some(b'[' | b'{' | b':')) {
            out.push(b',');
        }
        match event {
            Event::Null => out.extend(b"null"),
            Event::Bool(true) => out.extend(b"true"),
            Event::Bool(false) => out.extend(b"false"),
            Event::Number(number) => number.write(&mut out),
            Event::String(text) => write_string(&mut out, text),
            Event::Key(text) => {
                write_string(&mut out, text);
                out.push(b':');
            }
            Event::BeginArray => out.push(b'['),
            Event::EndArray => out.push(b']'),
            Event::BeginObject => out.push(b'{'),
            Event::EndObject => out.push(b'}'),
        }
    }
    out
}

/// Quotes text in any server encoding, escaping only what JSON requires.
pub(crate) fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    write_escaped(out, text);
    out.push(b'"');
}

fn needs_escape(byte: u8) -> bool {
    byte < 0x20 || byte == b'"' || byte == b'\\'
}

fn write_escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    // With no early exit, many bytes are tested at once.
    if !text.iter().fold(false, |any, &byte| any | needs_escape(byte)) {
        return out.extend(text);
    }
    while let Some(at) = text.iter().position(|&byte| needs_escape(byte)) {
        out.extend(&text[..at]);
        match text[at] {
            quoted @ (b'"' | b'\\') => out.extend([b'\\', quoted]),
            control => out.extend(format!("\\u{control:04x}").bytes()),
        }
        text = &text[at + 1..];
    }
    out.extend(text);
}
