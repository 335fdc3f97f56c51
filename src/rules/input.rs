//! Limits on what callers pass.

use crate::{Error, Result};

/// A text argument that must have between one and `limit` bytes.
#[derive(Clone, Copy)]
pub struct Limit {
    pub what: &'static str,
    pub limit: usize,
}

pub const SCOPE: Limit = Limit { what: "scope", limit: 2048 };
pub const KEY: Limit = Limit { what: "key", limit: 1024 };
pub const NONCE: Limit = Limit { what: "nonce", limit: 8192 };
pub const FORMAT: Limit = Limit { what: "format", limit: 81 };

impl Limit {
    pub fn check(self, bytes: usize) -> Result<()> {
        let Self { what, limit } = self;
        match bytes {
            0 => Err(Error::Invalid(what, "must not be empty")),
            _ if bytes > limit => Err(Error::TooLong { what, bytes, limit }),
            _ => Ok(()),
        }
    }
}

pub fn check_format(format: &[u8]) -> Result<()> {
    if format.iter().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(b)) {
        Ok(())
    } else {
        Err(Error::Invalid("format", "may hold only letters, digits, \".\", \"_\" and \"-\""))
    }
}

pub fn check_payload(what: &'static str, bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit { Ok(()) } else { Err(Error::TooLarge { what, bytes, limit }) }
}
