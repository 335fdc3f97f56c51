//! The scope of an HTTP request: who sent it, and to where. It is stored format.

use super::is_well_escaped;
use crate::parts::push_scope_part;
use crate::{Error, Result};
use sha2::{Digest, Sha256};
use std::net::{IpAddr, SocketAddr};

/// A longer part is replaced by its digest. Three of these fit a scope, even if fully escaped.
const MAX_PART: usize = 320;

#[derive(Clone, Copy, Debug)]
pub enum Caller<'a> {
    Principal(&'a [u8]),
    Address(IpAddr),
}

impl<'a> Caller<'a> {
    pub fn new(principal: Option<&'a [u8]>, client_ip: Option<&[u8]>) -> Result<Self> {
        match (principal, client_ip) {
            (Some(b""), _) => Err(Error::Invalid("principal", "must not be empty")),
            (Some(principal), _) => Ok(Self::Principal(principal)),
            (None, Some(text)) => address(text)
                .map(|address| Self::Address(address.to_canonical()))
                .ok_or(Error::Invalid("client_ip", "must be one IP address")),
            (None, None) => Err(Error::Null("principal or client_ip")),
        }
    }
}

/// Drops what can change between retries: a port, a zone, brackets, the mask of an `inet`.
fn address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim_ascii();
    let text = text.strip_suffix("/32").or(text.strip_suffix("/128")).unwrap_or(text);
    let host = text.trim_start_matches('[').split(['%', ']']).next()?;
    host.parse().or_else(|_| host.parse().map(|socket: SocketAddr| socket.ip())).ok()
}

pub fn scope(caller: Caller, method: &[u8], path: &[u8]) -> Result<Vec<u8>> {
    if path.is_empty() {
        return Err(Error::Invalid("path", "must not be empty"));
    }
    let mut scope = Vec::with_capacity(64 + path.len().min(MAX_PART));
    match caller {
        Caller::Principal(principal) => {
            scope.extend(b"http:user");
            push_bounded(&mut scope, principal);
        }
        Caller::Address(address) => {
            scope.extend(b"http:ip");
            push_bounded(&mut scope, address.to_string().as_bytes());
        }
    }
    push_bounded(&mut scope, &method.to_ascii_uppercase());
    push_bounded(&mut scope, &normal_path(path));
    Ok(scope)
}

fn push_bounded(scope: &mut Vec<u8>, part: &[u8]) {
    if part.len() <= MAX_PART {
        push_scope_part(scope, part);
    } else {
        // No escaped part has a backslash before a `#`.
        scope.extend(b":\\#");
        scope.extend(hex::encode(Sha256::digest(part)).bytes());
    }
}

/// Gives each character one spelling, since a retry in another scope would run again. Clients
/// differ on escaping `@` or `+`, which routers decode. Only what a router may split on keeps both.
fn normal_path(path: &[u8]) -> Vec<u8> {
    if !is_well_escaped(path) {
        return path.into();
    }
    let mut out = Vec::with_capacity(path.len());
    let mut rest = path;
    while let Some(&first) = rest.split_off_first() {
        let mut byte = [first];
        let escaped = first == b'%'
            && rest.split_off(..2).is_some_and(|hex| hex::decode_to_slice(hex, &mut byte).is_ok());
        let [byte] = byte;
        let is_delimiter = b"/?#;:\\".contains(&byte);
        let is_plain = byte.is_ascii_alphanumeric() || b"-._~[]@!$&'()*+,=".contains(&byte);
        if is_plain || is_delimiter && !escaped {
            out.push(byte);
        } else {
            out.extend(percent_encoding::percent_encode_byte(byte).bytes());
        }
    }
    out
}
