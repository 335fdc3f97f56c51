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

/// Sorts fields by name. Those of one name keep their order. So do those that many servers gather
/// into one value, where the order decides what it is: a list that is built by appending (`a[][x]`,
/// `a[][y]`), and a field that another one overwrites (`a`, `a[x]`).
pub fn in_order<'a, T>(fields: &'a [T], name: impl Fn(&'a T) -> &'a [u8]) -> Vec<&'a T> {
    fn root(name: &[u8]) -> &[u8] {
        &name[..memchr::memchr(b'[', name).unwrap_or(name.len())]
    }
    let (plain, mut nested): (Vec<_>, Vec<_>) =
        fields.iter().map(&name).partition(|name| root(name) == *name);
    nested.sort_unstable();
    nested.dedup();
    let appended = nested.iter().filter(|name| name.windows(2).any(|pair| pair == b"[]"));
    let extended = nested.windows(2).filter(|pair| pair[1].starts_with(pair[0]));
    let ordered = plain.iter().chain(appended).chain(extended.map(|pair| &pair[0]));
    let roots: HashSet<&[u8]> = ordered.map(|name| root(name)).collect();
    let mut sorted: Vec<&T> = fields.iter().collect();
    sorted.sort_by_cached_key(|field| roots.get(root(name(field))).copied().unwrap_or(name(field)));
    sorted
}
