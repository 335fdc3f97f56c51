//! Queries and URL-encoded forms.

use super::{frame, is_well_escaped};
use percent_encoding::percent_decode;
use std::borrow::Cow;
use std::collections::HashSet;

/// `None` if servers would disagree on the fields: at a stray `%`, or a `;`, which some split on.
pub fn canonical(form: &[u8]) -> Option<Vec<u8>> {
    if !is_well_escaped(form) || form.contains(&b';') {
        return None;
    }
    let spaced: Vec<u8> = form.iter().map(|&b| if b == b'+' { b' ' } else { b }).collect();
    let mut fields = Vec::new();
    for field in spaced.split(|&b| b == b'&').filter(|field| !field.is_empty()) {
        let mut halves = field.splitn(2, |&b| b == b'=');
        fields.push((Cow::from(percent_decode(halves.next()?)), halves.next()));
    }
    let mut out = Vec::with_capacity(form.len());
    for (name, value) in in_order(&fields, |(name, _)| name) {
        frame(&mut out, name);
        // `a` and `a=` differ: some servers read the first as null.
        out.push(value.is_some().into());
        frame(&mut out, &Cow::from(percent_decode(value.unwrap_or_default())));
    }
    Some(out)
}

/// Sorts fields by name. Those of one name keep their order, and so do those of a list that is
/// built by appending (`a[][x]`, `a[][y]`).
pub fn in_order<'a, T>(fields: &'a [T], name: impl Fn(&'a T) -> &'a [u8]) -> Vec<&'a T> {
    fn root(name: &[u8]) -> &[u8] {
        &name[..memchr::memchr(b'[', name).unwrap_or(name.len())]
    }
    let appends = |name: &&[u8]| name.windows(2).any(|pair| pair == b"[]");
    let lists: HashSet<&[u8]> = fields.iter().map(&name).filter(appends).map(root).collect();
    let mut sorted: Vec<&T> = fields.iter().collect();
    sorted.sort_by_cached_key(|field| lists.get(root(name(field))).copied().unwrap_or(name(field)));
    sorted
}
