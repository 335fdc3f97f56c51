//! What the wrappers that `idem_protect` writes call. Users' SQL runs between these calls, never
//! beneath them.

use super::admit;
use crate::pg::{Call, Datum, Type, catalog, export, types, value};
use crate::store::claim_row::{Key, Response};
use crate::store::claims::{Mode, Outcome, Request};
use crate::store::owner::Owner;
use crate::store::transaction;
use idem_rules::digest::{Domain, Id};
use idem_rules::{Error, Result, parts, result};

export!(idem_enter, idem_finish, idem_finish_rows, idem_encode);
export!(idem_replay, idem_replay_rows, idem_replayed, idem_mutable_defaults);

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
        Outcome::Replay(Response { body, format, .. }) => {
            if body.is_null() || format.as_bytes() != Some(result::FORMAT) {
                return Err(Error::NotReplayable("the stored result is in an unknown format"));
            }
            transaction::set_replayed(Some(true));
            Ok(body)
        }
    }
}

fn encode(row: &Datum) -> Datum {
    let mut encoded = Vec::with_capacity(256);
    result::encode(&mut encoded, &value::exact(row));
    Datum::bytea(encoded)
}

/// Stores a result, unless the call is untracked.
fn store(call: &Call, body: impl FnOnce() -> Datum) -> Result<()> {
    let is_tracked = call.bytes(1).is_some();
    if is_tracked {
        let (scope, key) = call.scope_and_key(0)?;
        let response =
            Response { json: Datum::NULL, body: body(), format: Datum::text(result::FORMAT) };
        Owner { id: Id::new(Domain::Protected, scope, key), token: None }.complete(&response)?;
    }
    transaction::set_replayed(is_tracked.then_some(false));
    Ok(())
}

/// Stores a value, and passes it on.
fn idem_finish(call: &Call) -> Result<Datum> {
    let result = call.any(2);
    store(call, || encode(&result))?;
    Ok(result)
}

/// Stores rows from [`idem_encode`], and returns them as [`idem_enter`] would on a replay.
fn idem_finish_rows(call: &Call) -> Result<Datum> {
    let rows = call.byteas(2).ok_or(Error::Null("rows"))?;
    let body = Datum::bytea(rows.iter().filter_map(Datum::as_bytes).collect::<Vec<_>>().concat());
    store(call, || body)?;
    Ok(body)
}

fn idem_encode(call: &Call) -> Result<Datum> {
    Ok(encode(&call.any(0)))
}

fn stored_rows(call: &Call, ty: Type) -> Result<impl Iterator<Item = Result<Datum>>> {
    let rows = result::decode(call.bytes(0).ok_or(Error::Null("stored"))?);
    let mut writer = value::Writer::default();
    Ok(rows.map(move |row| writer.rebuild(&row?, ty)))
}

fn idem_replay(call: &Call) -> Result<Datum> {
    let ty = value::record_type(&call.any(1)).unwrap_or_else(|| call.result_type());
    let mut rows = stored_rows(call, ty)?;
    match (rows.next().transpose()?, rows.next()) {
        (Some(row), None) => Ok(row),
        _ => Err(Error::NotReplayable("the stored result is a set")),
    }
}

fn idem_replay_rows(call: &Call) -> Result<Datum> {
    call.set(stored_rows(call, call.result_type())?)
}

fn idem_replayed(_: &Call) -> Result<Datum> {
    Ok(transaction::replayed().into())
}

fn idem_mutable_defaults(call: &Call) -> Result<Datum> {
    let flags: Vec<_> = catalog::mutable_defaults(call, 0).into_iter().map(Datum::from).collect();
    Ok(Type::new(types::BOOLEAN).list(&flags))
}
