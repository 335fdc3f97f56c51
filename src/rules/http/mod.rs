//! The `Idempotency-Key` header: which requests are tracked, which are the same, what is stored.

mod body;
mod form;
pub mod headers;
mod multipart;
pub mod response;
mod scope;

pub use scope::{Caller, scope};

use crate::Error;
use crate::digest::{Fields, Fingerprint};
use response::Problem;
use std::borrow::Cow;

const MAX_KEY: usize = 255;

/// The key in a header, or `None` if the request runs untracked.
pub fn key(header: Option<&[u8]>, required: bool) -> Result<Option<Cow<'_, [u8]>>, Problem> {
    let Some(header) = header.map(<[u8]>::trim_ascii) else {
        return if required { Err(Problem::MissingKey) } else { Ok(None) };
    };
    let key = unquote(header).map_or(header.into(), Cow::Owned);
    if (1..=MAX_KEY).contains(&key.len()) && key.iter().all(u8::is_ascii_graphic) {
        Ok(Some(key))
    } else {
        Err(Problem::InvalidKey)
    }
}

/// The content of an RFC 9651 string.
fn unquote(header: &[u8]) -> Option<Vec<u8>> {
    header.strip_prefix(b"\"")?;
    let item: sfv::Item = sfv::Parser::new(header).parse().ok()?;
    Some(item.bare_item.as_string()?.as_str().into())
}

/// Separates a query that was passed as part of the path, so that it cannot change the scope.
pub fn split_target<'a>(path: &'a [u8], query: &'a [u8]) -> crate::Result<(&'a [u8], &'a [u8])> {
    let Some(at) = memchr::memchr(b'?', path) else { return Ok((path, query)) };
    let within = &path[at + 1..];
    if query.is_empty() || query == within {
        Ok((&path[..at], within))
    } else {
        Err(Error::Invalid("path", "must not hold another query than the one in query"))
    }
}

/// The digest of what a server would read. It is stored format.
pub fn fingerprint(query: &[u8], content_type: &[u8], body: &[u8]) -> Fingerprint {
    let mut fields = Fields::new("http");
    fields.push_form(query);
    fields.push_body(content_type, body);
    fields.finish()
}

impl Fields {
    /// Pushes a canonical form or, failing that, the bytes; the two never agree.
    fn push_either(&mut self, canonical: Option<Vec<u8>>, raw: &[u8]) {
        self.push(canonical.as_deref());
        if canonical.is_none() {
            self.push(Some(raw));
        }
    }

    fn push_form(&mut self, form: &[u8]) {
        self.push_either(form::canonical(form), form);
    }
}

/// Whether every `%` starts an escape.
fn is_well_escaped(text: &[u8]) -> bool {
    memchr::memchr_iter(b'%', text)
        .all(|at| text.get(at + 1..at + 3).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)))
}

/// Appends a field to a canonical form, so that its boundaries matter.
fn frame(out: &mut Vec<u8>, field: &[u8]) {
    out.extend((field.len() as u32).to_be_bytes());
    out.extend(field);
}
