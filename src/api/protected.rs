//! What the wrappers that `idem_protect` writes call. Users' SQL runs between these calls, never
//! beneath them.

use super::admit;
use crate::pg::{Call, Datum, Kept, Type, catalog, export, types, value};
use crate::settings;
use crate::store::claim_row::{Key, Response};
use crate::store::claims::{Mode, Outcome, Request};
use crate::store::owner::Owner;
use crate::store::transaction;
use idem_rules::digest::{Domain, Id};
use idem_rules::value::Value;
use idem_rules::{Error, Result, parts, result};

export!(idem_enter, idem_finish, idem_finish_rows, idem_encode);
export!(idem_replay, idem_replay_rows, idem_replayed, idem_mutable_defaults);

/// A wrapper passes its stored result as a bytea. This one stands for the jsonb that was just found.
const FOUND_JSONB: &[u8] = b"j";

/// The stored result, or NULL if the function is to run.
fn idem_enter(call: &Call) -> Result<Datum> {
    transaction::set_replayed(None);
    let function = catalog::check_execute(call.bytes(0).ok_or(Error::Null("fn"))?);
    if call.bytes(2).is_none() && call.bool(3) == Some(false) {
        return Ok(Datum::NULL);
    }
    let (scope, key) = call.scope_and_key(1)?;
    // With the function in the fingerprint, a caller cannot reach a result by naming another one.
    let arguments = [&function[..], &call.variadic(6).ok_or(Error::Null("request"))?].concat();
    let request = Request {
        key: Key::new(Domain::Protected, scope, key),
        fingerprint: parts::fingerprint(&value::parts(&arguments)),
        ttl: call.duration(4, "ttl")?,
        wait: call.wait(5)?,
        mode: Mode::Fresh,
    };
    match admit(&request)? {
        Outcome::Execute { .. } | Outcome::Recover { .. } => Ok(Datum::NULL),
        Outcome::InProgress { retry_after } => Err(Error::InProgress { retry_after }),
        Outcome::Mismatch => Err(Error::Mismatch),
        Outcome::Replay(Response { json, body, format }) => {
            let stored = match format.as_bytes() {
                Some(result::FORMAT) if !body.is_null() => body,
                Some(result::JSONB_FORMAT) => {
                    transaction::swap_found_jsonb((!json.is_null()).then(|| Kept::new(json)));
                    Datum::bytea(FOUND_JSONB)
                }
                _ => return Err(Error::NotReplayable("the stored result is in an unknown format")),
            };
            transaction::set_replayed(Some(true));
            Ok(stored)
        }
    }
}

fn encode(row: &Datum) -> Datum {
    let mut encoded = Vec::with_capacity(256);
    result::encode(&mut encoded, &value::exact(row));
    Datum::bytea(encoded)
}

fn encoded(body: Datum) -> Response {
    Response { body, format: Datum::text(result::FORMAT), ..Response::EMPTY }
}

/// Stores a result, unless the call is untracked.
fn store(call: &Call, response: impl FnOnce() -> Response) -> Result<()> {
    let is_tracked = call.bytes(1).is_some();
    if is_tracked {
        let (scope, key) = call.scope_and_key(0)?;
        Owner { id: Id::new(Domain::Protected, scope, key), token: None }.complete(&response())?;
    }
    transaction::set_replayed(is_tracked.then_some(false));
    Ok(())
}

/// Stores a value, and passes it on.
fn idem_finish(call: &Call) -> Result<Datum> {
    let result = call.any(2);
    // A jsonb that is over the limit may be under it as text.
    if result.is_of(types::JSONB) && result.size() <= Some(settings::max_response_size()) {
        let format = Datum::text(result::JSONB_FORMAT);
        store(call, || Response { json: result, format, ..Response::EMPTY })?;
    } else {
        store(call, || encoded(encode(&result)))?;
    }
    Ok(result)
}

/// Stores rows from [`idem_encode`], and returns them as [`idem_enter`] would on a replay.
fn idem_finish_rows(call: &Call) -> Result<Datum> {
    let rows = call.byteas(2).ok_or(Error::Null("rows"))?;
    let body = Datum::bytea(rows.iter().filter_map(Datum::as_bytes).collect::<Vec<_>>().concat());
    store(call, || encoded(body))?;
    Ok(body)
}

fn idem_encode(call: &Call) -> Result<Datum> {
    Ok(encode(&call.any(0)))
}

/// The argument `stored`: encoded rows, or the jsonb that it stands for.
fn stored(call: &Call) -> Result<Datum> {
    let stored = call.argument(0, types::BYTEA);
    // By its size first, so that a long one is not read twice.
    let size = stored.size().ok_or(Error::Null("stored"))?;
    if size != FOUND_JSONB.len() || stored.as_bytes() != Some(FOUND_JSONB) {
        return Ok(stored);
    }
    let found = transaction::swap_found_jsonb(None);
    Ok(found.ok_or(Error::NotReplayable("the stored result is damaged"))?.datum())
}

fn rows(stored: &Datum) -> impl Iterator<Item = Result<Value<'_>>> {
    let jsonb = stored.is_of(types::JSONB).then(|| Ok(value::exact(stored)));
    let encoded = stored.is_of(types::BYTEA).then(|| stored.as_bytes()).flatten();
    jsonb.into_iter().chain(result::decode(encoded.unwrap_or_default()))
}

fn idem_replay(call: &Call) -> Result<Datum> {
    let ty = value::record_type(&call.any(1)).unwrap_or_else(|| call.result_type());
    let stored = stored(call)?;
    if stored.is_of(types::JSONB) && ty.oid == types::JSONB {
        return Ok(stored);
    }
    let mut rows = rows(&stored);
    match (rows.next().transpose()?, rows.next()) {
        (Some(row), None) => value::rebuild(&row, ty),
        _ => Err(Error::NotReplayable("the stored result is a set")),
    }
}

fn idem_replay_rows(call: &Call) -> Result<Datum> {
    let stored = stored(call)?;
    call.set(|set| value::rebuild_set(rows(&stored), call.result_type(), set))
}

fn idem_replayed(_: &Call) -> Result<Datum> {
    Ok(transaction::replayed().into())
}

fn idem_mutable_defaults(call: &Call) -> Result<Datum> {
    let flags: Vec<_> = catalog::mutable_defaults(call, 0).into_iter().map(Datum::from).collect();
    Ok(Type::new(types::BOOLEAN).list(&flags))
}
