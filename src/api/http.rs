//! The two calls of an HTTP middleware.

use super::admit;
use super::claims::{operation_id, owner, token_text};
use crate::pg::{Call, Datum, export, jsonb, types};
use crate::store::claim_row::{Key, Response};
use crate::store::claims::{Mode, Outcome, Request};
use idem_rules::digest::Domain;
use idem_rules::http::headers::{self, Header};
use idem_rules::http::response::{Problem, Status};
use idem_rules::http::{self, Caller};
use idem_rules::{Error, Result};

export!(idem_http_begin, idem_http_finish);

/// The result of `idem_http_begin`.
#[derive(Default)]
struct Begun {
    action: &'static str,
    /// Status, headers and body.
    response: [Datum; 3],
    scope: Datum,
    key: Datum,
    token: Datum,
    operation_id: Datum,
    progress: Datum,
}

impl Begun {
    fn action(action: &'static str) -> Self {
        Self { action, ..Self::default() }
    }

    fn respond(status: Status, headers: &[Header], body: Datum) -> Self {
        let response = [status.code().into(), jsonb::from_headers(headers), body];
        Self { response, ..Self::action("respond") }
    }

    fn refuse(problem: Problem) -> Self {
        Self::respond(problem.status(), &problem.headers(), Datum::bytea(problem.body()))
    }

    fn replay(stored: &Response) -> Result<Self> {
        let status = Status::from_format(stored.format.as_bytes().unwrap_or_default())?;
        let mut headers = read_headers(&stored.json)?;
        headers.push(headers::REPLAYED);
        Ok(Self::respond(status, &headers, stored.body))
    }
}

fn read_headers(json: &Datum) -> Result<Vec<Header<'_>>> {
    jsonb::events(json).map_or(Ok(Vec::new()), headers::read)
}

fn idem_http_begin(call: &Call) -> Result<Datum> {
    let Begun { action, response, scope, key, token, operation_id, progress } = begin(call)?;
    let [status, headers, body] = response;
    call.row(&[
        Datum::text(action),
        status,
        headers,
        body,
        scope,
        key,
        token,
        operation_id,
        progress,
    ])
}

fn begin(call: &Call) -> Result<Begun> {
    let method = call.bytes(1).ok_or(Error::Null("method"))?.trim_ascii();
    let methods = call.texts(9).ok_or(Error::Null("methods"))?;
    if !methods.iter().filter_map(Datum::as_bytes).any(|it| it.eq_ignore_ascii_case(method)) {
        return Ok(Begun::action("pass"));
    }
    let key = match http::key(call.bytes(3), call.bool(8).ok_or(Error::Null("required"))?) {
        Ok(Some(key)) => key,
        Ok(None) => return Ok(Begun::action("pass")),
        Err(problem) => return Ok(Begun::refuse(problem)),
    };
    let [query, content_type, body] = [4, 5, 6].map(|n| call.bytes(n).unwrap_or_default());
    let (path, query) = http::split_target(call.bytes(2).ok_or(Error::Null("path"))?, query)?;
    let scope = http::scope(Caller::new(call.bytes(0), call.bytes(7))?, method, path)?;
    let request = Request {
        key: Key::new(Domain::Claim, &scope, &key),
        fingerprint: http::fingerprint(query, content_type, body),
        ttl: call.duration(10, "ttl")?,
        mode: Mode::Claim(call.duration(11, "lease")?),
        wait: call.wait(12)?,
    };
    let begun = match admit(&request)? {
        Outcome::InProgress { retry_after } => {
            return Ok(Begun::refuse(Problem::InProgress { retry_after }));
        }
        Outcome::Mismatch => return Ok(Begun::refuse(Problem::Mismatch)),
        Outcome::Replay(stored) => Begun::replay(&stored)?,
        Outcome::Execute { token } => {
            Begun { token: token_text(token), ..Begun::action("execute") }
        }
        Outcome::Recover { token, progress } => {
            Begun { token: token_text(token), progress, ..Begun::action("recover") }
        }
    };
    let operation_id = operation_id(&request);
    Ok(Begun { scope: Datum::text(&scope), key: Datum::text(&key), operation_id, ..begun })
}

fn idem_http_finish(call: &Call) -> Result<Datum> {
    let owner = owner(call, 5)?;
    let status = Status::new(call.i32(2).ok_or(Error::Null("status"))?)?;
    if status.is_stored() {
        let given = call.argument(3, types::JSONB);
        let mut headers = read_headers(&given)?;
        headers::keep_storable(&mut headers);
        owner.complete(&Response {
            json: jsonb::from_headers(&headers),
            body: call.argument(4, types::BYTEA),
            format: Datum::text(status.format()),
        })?;
    } else {
        owner.give_up()?;
    }
    Ok(status.is_stored().into())
}
