//! Multipart bodies, without their boundary.

use super::{form, frame};
use memchr::memmem;

/// The parts, or `None` unless the boundary stands exactly where RFC 2046 puts it, with no
/// preamble or epilogue. The parts of a form are put in the order of their names.
pub fn canonical(body: &[u8], boundary: &[u8], is_form: bool) -> Option<Vec<u8>> {
    let delimiter = [b"--", boundary].concat();
    let mut rest = body.strip_prefix(&delimiter[..])?;
    let finder = memmem::Finder::new(&delimiter);
    let mut parts = Vec::new();
    while !matches!(rest, b"--" | b"--\r\n") {
        let end = finder.find(rest)?;
        parts.push(rest[..end].strip_prefix(b"\r\n")?.strip_suffix(b"\r\n")?);
        rest = &rest[end + delimiter.len()..];
    }
    let named = || parts.iter().map(|&part| Some((name(part)?, part))).collect::<Option<Vec<_>>>();
    if is_form && let Some(fields) = named() {
        parts = form::in_order(&fields, |field| field.0).iter().map(|field| field.1).collect();
    }
    let mut out = Vec::with_capacity(body.len());
    parts.iter().for_each(|part| frame(&mut out, part));
    Some(out)
}

/// A field's name, where the header has the plain form that clients write.
fn name(part: &[u8]) -> Option<&[u8]> {
    const OPENING: &[u8] = b"content-disposition: form-data; name=";
    let lines = part.split(|&b| b == b'\n').map(<[u8]>::trim_ascii_end);
    let value = lines.take_while(|line| !line.is_empty()).find_map(|line| {
        let (opening, value) = line.split_at_checked(OPENING.len())?;
        opening.eq_ignore_ascii_case(OPENING).then_some(value)
    })?;
    let name = match value.strip_prefix(b"\"") {
        Some(quoted) => &quoted[..memchr::memchr(b'"', quoted)?],
        None => value.split(|&b| b == b';').next()?,
    };
    // Servers differ on escapes, so two spellings could name one field.
    (!name.contains(&b'\\') && !name.contains(&b'%')).then_some(name)
}
