//! Nonces that callers bring, and tokens that idem issues.

use crate::pg::{Call, Datum, export, types};
use crate::store::nonces;
use crate::store::tokens::{self, Answer};
use crate::worker;
use idem_rules::input::{NONCE, SCOPE};
use idem_rules::nonce::Window;
use idem_rules::{Error, Result};

export!(nonce_spend, nonce_try_spend, nonce_issue, nonce_redeem, nonce_peek);

fn nonce_spend(call: &Call) -> Result<Datum> {
    let (scope, nonce) = (call.limited(0, SCOPE)?, call.limited(1, NONCE)?);
    let window = Window::new(call.time(2), call.span(3), call.span(4), call.time(5))?;
    nonces::spend(scope, nonce, &window)?;
    worker::start_if_due();
    Ok(true.into())
}

fn nonce_try_spend(call: &Call) -> Result<Datum> {
    match nonce_spend(call) {
        Err(Error::NonceUsed | Error::OutsideWindow(_)) => Ok(false.into()),
        other => other,
    }
}

fn nonce_issue(call: &Call) -> Result<Datum> {
    let (scope, ttl) = (call.limited(0, SCOPE)?, call.required_duration(1, "ttl")?);
    let token = tokens::issue(scope, ttl, call.argument(2, types::JSONB))?;
    worker::start_if_due();
    Ok(Datum::text(token))
}

fn nonce_redeem(call: &Call) -> Result<Datum> {
    present(call, tokens::redeem, "redeemed")
}

fn nonce_peek(call: &Call) -> Result<Datum> {
    present(call, tokens::peek, "valid")
}

fn present(call: &Call, to: fn(&[u8], &[u8]) -> Result<Answer>, success: &str) -> Result<Datum> {
    let (scope, token) = (call.limited(0, SCOPE)?, call.bytes(1).ok_or(Error::Null("token"))?);
    let (outcome, payload) = match to(scope, token)? {
        Answer::Valid { payload } => (success, payload),
        Answer::Used => ("used", Datum::NULL),
        Answer::Unknown => ("unknown", Datum::NULL),
    };
    call.row(&[Datum::text(outcome), payload])
}
