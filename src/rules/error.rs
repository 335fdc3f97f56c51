//! Every error that idem raises. No variant can carry a key, nonce, token, fingerprint or response.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("request_in_progress: a running request holds this idempotency key")]
    InProgress { retry_after: i32 },
    #[error(
        "key_reused_with_different_request: this idempotency key was used with other arguments"
    )]
    Mismatch,
    #[error("nonce_already_used: this nonce has been spent")]
    NonceUsed,
    #[error("nonce_outside_window: {0}")]
    OutsideWindow(&'static str),
    #[error("claim_not_held: {0}")]
    NotHeld(#[from] NotHeld),
    #[error("claim_left_open: cannot commit while a claim without a lease is open")]
    LeftOpen { claims: usize },
    #[error("response_not_replayable: {0}")]
    NotReplayable(&'static str),
    #[error("{0} must not be null")]
    Null(&'static str),
    #[error("{0} {1}")]
    Invalid(&'static str, &'static str),
    #[error("fingerprint is a JavaScript object converted to a string")]
    StringifiedObject,
    #[error("{what} is too long")]
    TooLong { what: &'static str, bytes: usize, limit: usize },
    #[error("{what} is larger than idem.max_response_size")]
    TooLarge { what: &'static str, bytes: usize, limit: usize },
    #[error("cannot write to idem's tables {0}")]
    ReadOnly(&'static str),
    #[error("cannot use table idem.{table}: {reason}")]
    TableAltered { table: &'static str, reason: &'static str },
    #[error("the idem library does not match the installed SQL objects")]
    VersionMismatch,
    #[error("could not serialize access due to concurrent update")]
    Serialization,
    #[error("could not serialize access due to a concurrent shard move")]
    ShardMoved,
    #[error("deadlock detected")]
    Deadlock,
}

/// Why a caller cannot complete, release or checkpoint a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotHeld {
    #[error("there is no claim on this key")]
    Missing,
    #[error("this claim is already complete")]
    Completed,
    #[error("this claim was made by another transaction")]
    NoToken,
    #[error("this token does not belong to the claim's current owner")]
    StaleToken,
}

impl Error {
    pub fn sqlstate(&self) -> &'static [u8; 5] {
        match self {
            Self::InProgress { .. } => b"ID001",
            Self::Mismatch => b"ID002",
            Self::NonceUsed => b"ID003",
            Self::OutsideWindow(_) => b"ID004",
            Self::NotHeld(_) => b"ID005",
            Self::LeftOpen { .. } => b"ID006",
            Self::NotReplayable(_) => b"ID007",
            Self::Null(_) => b"22004",
            Self::Invalid(..) | Self::StringifiedObject => b"22023",
            Self::TooLong { .. } | Self::TooLarge { .. } => b"54000",
            Self::ReadOnly(_) => b"25006",
            Self::TableAltered { .. } | Self::VersionMismatch => b"55000",
            Self::Serialization | Self::ShardMoved => b"40001",
            Self::Deadlock => b"40P01",
        }
    }

    pub fn detail(&self) -> Option<String> {
        match self {
            Self::InProgress { retry_after } => Some(format!("Retry after {retry_after} s.")),
            Self::LeftOpen { claims } => Some(format!("Open claims: {claims}.")),
            Self::TooLong { bytes, limit, .. } | Self::TooLarge { bytes, limit, .. } => {
                Some(format!("It has {bytes} bytes, and the limit is {limit}."))
            }
            Self::Deadlock => Some(
                "A command is queued behind this wait, and keeps the owner of the lease from its table."
                    .into(),
            ),
            _ => None,
        }
    }

    pub fn hint(&self) -> Option<&'static str> {
        Some(match self {
            Self::InProgress { .. } => "Send the same request again, with the same key.",
            Self::Mismatch => "Use a new key for a new request.",
            Self::NotHeld(NotHeld::Missing | NotHeld::NoToken) => {
                "Call idem_claim and idem_complete in one transaction, or pass the claim's token."
            }
            Self::NotHeld(NotHeld::StaleToken) => {
                "Roll back. Whoever recovered the claim will finish it."
            }
            Self::LeftOpen { .. } => {
                "Call idem_complete or idem_release between BEGIN and COMMIT, \
                 or pass a lease to idem_claim to finish in a later transaction."
            }
            Self::NotReplayable(_) => {
                "The request has already run, and will not run again until its key expires."
            }
            Self::StringifiedObject => {
                "Every object gives this same text. Pass JSON.stringify(request) as $1::text::jsonb."
            }
            Self::TableAltered { .. } => {
                "Undo the change to the table. After an upgrade, run ALTER EXTENSION idem UPDATE."
            }
            Self::VersionMismatch => "Run ALTER EXTENSION idem UPDATE, and reconnect.",
            Self::Serialization | Self::ShardMoved | Self::Deadlock => "Run the transaction again.",
            _ => return None,
        })
    }
}
