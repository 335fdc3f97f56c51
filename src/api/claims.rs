//! `idem_claim` and the functions that finish a claim.

use super::admit;
use crate::pg::{Call, Datum, export, jsonb, types};
use crate::store::claim_row::{self, Key, Response};
use crate::store::claims::{Mode, Outcome, Request};
use crate::store::owner::Owner;
use crate::store::recovery::{self, Recovered};
use idem_rules::claim::Token;
use idem_rules::digest::{Domain, Fingerprint, Id};
use idem_rules::input::{self, FORMAT};
use idem_rules::{Error, Result};

export!(idem_claim, idem_claim_jsonb, idem_once);
export!(idem_complete, idem_release, idem_checkpoint, idem_recover);

const NO_FINGERPRINT: Error = Error::Null("fingerprint");

fn key(call: &Call) -> Result<Key<'_>> {
    call.scope_and_key(0).map(|(scope, key)| Key::new(Domain::Claim, scope, key))
}

fn bytes_fingerprint(call: &Call) -> Result<Fingerprint> {
    Fingerprint::of_bytes(call.bytes(2).ok_or(NO_FINGERPRINT)?)
}

/// The scope and key that a call opens with, and its argument `token`.
pub(super) fn owner(call: &Call, token: usize) -> Result<Owner<'_>> {
    let (scope, key) = call.scope_and_key(0)?;
    Ok(Owner { id: Id::new(Domain::Claim, scope, key), token: call.bytes(token) })
}

pub(super) fn token_text(token: Option<Token>) -> Datum {
    token.map(|token| Datum::text(token.text())).into()
}

pub(super) fn operation_id(request: &Request) -> Datum {
    Datum::uuid(request.key.id.operation(&request.fingerprint))
}

fn name(outcome: &Outcome) -> Datum {
    Datum::text(match outcome {
        Outcome::Execute { .. } => "execute",
        Outcome::Replay(_) => "replay",
        Outcome::Recover { .. } => "recover",
        Outcome::InProgress { .. } => "in_progress",
        Outcome::Mismatch => "mismatch",
    })
}

fn idem_claim(call: &Call) -> Result<Datum> {
    claim(call, key(call)?, bytes_fingerprint(call)?)
}

fn idem_claim_jsonb(call: &Call) -> Result<Datum> {
    let (key, request) = (key(call)?, call.argument(2, types::JSONB));
    claim(call, key, Fingerprint::of_jsonb(jsonb::events(&request).ok_or(NO_FINGERPRINT)?))
}

fn claim(call: &Call, key: Key, fingerprint: Fingerprint) -> Result<Datum> {
    let (ttl, mode) = (call.duration(3, "ttl")?, Mode::Claim(call.duration(4, "lease")?));
    let request = Request { key, fingerprint, ttl, mode, wait: call.wait(5)? };
    let outcome = admit(&request)?;

    let [mut token, mut progress, mut retry_after] = [Datum::NULL; 3];
    let mut stored = Response::EMPTY;
    match outcome {
        Outcome::Execute { token: own } => token = token_text(own),
        Outcome::Recover { token: own, progress: saved } => {
            (token, progress) = (token_text(own), saved)
        }
        Outcome::Replay(response) => stored = response,
        Outcome::InProgress { retry_after: seconds } => retry_after = seconds.into(),
        Outcome::Mismatch => {}
    }
    let is_refused = matches!(outcome, Outcome::InProgress { .. } | Outcome::Mismatch);
    let operation_id = if is_refused { Datum::NULL } else { operation_id(&request) };
    let Response { json, body, format } = stored;
    call.row(&[name(&outcome), json, body, format, token, operation_id, progress, retry_after])
}

fn idem_once(call: &Call) -> Result<Datum> {
    let request = Request {
        key: key(call)?,
        fingerprint: bytes_fingerprint(call)?,
        ttl: call.duration(3, "ttl")?,
        wait: call.wait(4)?,
        mode: Mode::Once,
    };
    Ok(name(&admit(&request)?))
}

fn idem_complete(call: &Call) -> Result<Datum> {
    let owner = owner(call, 5)?;
    let format = call.argument(4, types::TEXT);
    if !format.is_null() {
        input::check_format(call.limited(4, FORMAT)?)?;
    }
    let (json, body) = (call.argument(2, types::JSONB), call.argument(3, types::BYTEA));
    owner.complete(&Response { json, body, format })?;
    Ok(true.into())
}

fn idem_release(call: &Call) -> Result<Datum> {
    owner(call, 2)?.release()?;
    Ok(true.into())
}

fn idem_checkpoint(call: &Call) -> Result<Datum> {
    owner(call, 2)?.checkpoint(call.argument(3, types::JSONB), call.duration(4, "lease")?)?;
    Ok(true.into())
}

fn idem_recover(call: &Call) -> Result<Datum> {
    // An empty prefix would be a global scope, and take over other services' claims.
    let prefix = call.limited(0, input::Limit { what: "scope_prefix", ..input::SCOPE })?;
    let lease = call.required_duration(1, "lease")?;
    let max_rows = usize::try_from(call.i32(2).ok_or(Error::Null("max_rows"))?)
        .map_err(|_| Error::Invalid("max_rows", "must not be negative"))?;
    let recovered = recovery::recover(prefix, lease, max_rows)?;
    call.rows(recovered.iter().map(|Recovered { row, operation_id }| {
        [
            row.get(claim_row::SCOPE),
            row.get(claim_row::KEY),
            token_text(claim_row::token(row)),
            operation_id.map(Datum::uuid).into(),
            row.get(claim_row::PROGRESS),
            claim_row::attempt(row).into(),
        ]
    }))
}
