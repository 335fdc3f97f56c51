//! One-time tokens that idem issues.

use crate::time::Time;
use crate::version::Version;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

pub fn text(random: [u8; 32]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random)
}

#[derive(Clone, Copy, Debug)]
pub struct Issued {
    pub version: Version,
    pub used: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The position of the unused version. It may be busy with a redemption that has not committed.
    Valid(usize),
    Used,
    Unknown,
}

pub fn status(versions: &[Issued], now: Time) -> Status {
    let mut status = Status::Unknown;
    for (i, token) in versions.iter().enumerate() {
        if token.version.is_visible() && token.version.is_live(now) {
            if token.used {
                return Status::Used;
            }
            status = Status::Valid(i);
        }
    }
    status
}
