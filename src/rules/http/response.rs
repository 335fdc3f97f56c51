//! Which responses are stored, and the ones that idem writes itself.

use super::headers::Header;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(i32);

impl Status {
    pub fn new(code: i32) -> Result<Self> {
        match code {
            100..=999 => Ok(Self(code)),
            _ => Err(Error::Invalid("status", "must be between 100 and 999")),
        }
    }

    pub fn code(self) -> i32 {
        self.0
    }

    /// False where the same request could get a better answer later.
    pub fn is_stored(self) -> bool {
        !matches!(self.0, 401 | 403 | 408 | 425 | 429 | 500..)
    }

    /// A stored response keeps its status in the claim's `format`.
    pub fn format(self) -> String {
        format!("http.{}", self.0)
    }

    pub fn from_format(format: &[u8]) -> Result<Self> {
        let code = || str::from_utf8(format.strip_prefix(b"http.")?).ok()?.parse().ok();
        code()
            .and_then(|code| Self::new(code).ok())
            .ok_or(Error::NotReplayable("this key was not completed by idem_http_finish"))
    }
}

/// A refusal, sent as RFC 9457 problem details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    MissingKey,
    InvalidKey,
    InProgress { retry_after: i32 },
    Mismatch,
}

impl Problem {
    pub fn status(self) -> Status {
        Status(match self {
            Self::MissingKey | Self::InvalidKey => 400,
            Self::InProgress { .. } => 409,
            Self::Mismatch => 422,
        })
    }

    pub fn headers(self) -> Vec<Header<'static>> {
        let mut headers: Vec<Header> = vec![(b"Content-Type", b"application/problem+json".into())];
        if let Self::InProgress { retry_after } = self {
            headers.push((b"Retry-After", retry_after.to_string().into_bytes().into()));
        }
        headers
    }

    pub fn body(self) -> String {
        let (title, code, detail) = match self {
            Self::MissingKey => (
                "Bad Request",
                "idempotency_key_missing",
                "This operation needs an Idempotency-Key header.",
            ),
            Self::InvalidKey => (
                "Bad Request",
                "idempotency_key_invalid",
                "An Idempotency-Key must have 1 to 255 visible ASCII characters.",
            ),
            Self::InProgress { .. } => (
                "Conflict",
                "request_in_progress",
                "A request with this Idempotency-Key is still running. Send it again later.",
            ),
            Self::Mismatch => (
                "Unprocessable Content",
                "key_reused_with_different_request",
                "This Idempotency-Key was used for a different request.",
            ),
        };
        let status = self.status().code();
        format!(
            r#"{{"type":"about:blank","title":"{title}","status":{status},"code":"{code}","detail":"{detail}"}}"#
        )
    }
}
