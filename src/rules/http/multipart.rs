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
    let lines = part.split(|&b| b == b'\n').map(<[u8]>::trim_ascii_end);
    let mut dispositions = (lines.take_while(|line| !line.is_empty()))
        .filter_map(|line| after(line, b"content-disposition"));
    let (Some(disposition), None) = (dispositions.next(), dispositions.next()) else { return None };
    let value = after(disposition, b": form-data; name=")?;
    let mut parameters = value.split(|&b| b == b';');
    let name = parameters.next()?;
    let name = name.strip_prefix(b"\"").map_or(Some(name), |quoted| quoted.strip_suffix(b"\""))?;
    // Servers differ on escapes, and on which of two names counts.
    let is_renamed = parameters.any(|other| after(other.trim_ascii_start(), b"name").is_some());
    (!is_renamed && !name.iter().any(|b| b"\\%\"".contains(b))).then_some(name)
}

/// What follows an opening, in any letter case.
fn after<'a>(text: &'a [u8], opening: &[u8]) -> Option<&'a [u8]> {
    let (own, rest) = text.split_at_checked(opening.len())?;
    own.eq_ignore_ascii_case(opening).then_some(rest)
}
