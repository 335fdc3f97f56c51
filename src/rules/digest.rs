//! Ids, fingerprints and operation ids. All of this is stored format, pinned by test vectors.

use crate::json::{self, Event};
use crate::{Error, Result};
use sha2::{Digest, Sha256};
use uuid::{Builder, Uuid};

/// The kinds of record. Equal names in different domains get different ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Domain {
    Claim = b'c',
    Protected = b'p',
    Nonce = b'n',
    Token = b't',
}

/// A record's primary key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub [u8; 16]);

impl Id {
    pub fn new(domain: Domain, scope: &[u8], key: &[u8]) -> Self {
        let digest = Sha256::new_with_prefix([domain as u8])
            .chain_update((scope.len() as u32).to_be_bytes())
            .chain_update(scope)
            .chain_update(key)
            .finalize();
        let mut id = truncate(digest.into());
        // Keys made at about the same time then share index pages.
        if let Some(time) = uuid_time(key).or_else(|| ulid_time(key)) {
            id[..4].copy_from_slice(&time.to_be_bytes());
        }
        Self(id)
    }

    /// The name of this request at an outside service.
    pub fn operation(&self, fingerprint: &Fingerprint) -> [u8; 16] {
        let digest = Sha256::new_with_prefix(b"o")
            .chain_update(self.0)
            .chain_update(fingerprint.0)
            .finalize();
        Builder::from_custom_bytes(truncate(digest.into())).into_uuid().into_bytes()
    }
}

fn truncate(digest: [u8; 32]) -> [u8; 16] {
    std::array::from_fn(|i| digest[i])
}

/// The top 32 bits of a UUIDv7's timestamp.
fn uuid_time(key: &[u8]) -> Option<u32> {
    let version = match key.len() {
        32 => key[12],
        36 => key[14],
        _ => return None,
    };
    if version != b'7' {
        return None;
    }
    Some(Uuid::try_parse_ascii(key).ok()?.as_fields().0)
}

/// The top 32 bits of a ULID's timestamp.
fn ulid_time(key: &[u8]) -> Option<u32> {
    const ALPHABET: &[u8] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
    if key.len() != 26 || key[0] > b'7' {
        return None;
    }
    let number = key.iter().try_fold(0u128, |number, digit| {
        Some(number * 32 + memchr::memchr(digit.to_ascii_uppercase(), ALPHABET)? as u128)
    })?;
    Some((number >> 96) as u32)
}

/// The digest of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(pub [u8; 32]);

impl Fingerprint {
    pub fn of_bytes(request: &[u8]) -> Result<Self> {
        if request == b"[object Object]" {
            return Err(Error::StringifiedObject);
        }
        Ok(Self(Sha256::digest(request).into()))
    }

    pub fn of_jsonb<'a>(events: impl Iterator<Item = Event<'a>>) -> Self {
        let mut fields = Fields::new("jsonb");
        fields.push(Some(&json::write(events)));
        fields.finish()
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

/// Hashes a list of fields so that their boundaries matter.
pub(crate) struct Fields(Sha256);

impl Fields {
    pub fn new(kind: &str) -> Self {
        // No text holds a zero byte, so no text has the same digest.
        Self(Sha256::new_with_prefix([0]).chain_update(kind).chain_update([0]))
    }

    pub fn push(&mut self, field: Option<&[u8]>) {
        self.0.update(field.map_or(u64::MAX, |bytes| bytes.len() as u64).to_be_bytes());
        self.0.update(field.unwrap_or_default());
    }

    pub fn finish(self) -> Fingerprint {
        Fingerprint(self.0.finalize().into())
    }
}
