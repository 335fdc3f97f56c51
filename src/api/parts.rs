//! `idem_scope` and `idem_fingerprint`.

use crate::pg::{Call, Datum, export, value};
use idem_rules::{Error, Result, parts};

export!(idem_scope, idem_scope_texts, idem_fingerprint, idem_fingerprint_texts);

const NO_PARTS: Error = Error::Null("parts");

fn scope(parts: Option<Vec<Datum>>) -> Result<Datum> {
    parts::scope(&value::parts(&parts.ok_or(NO_PARTS)?)).map(Datum::text)
}

fn fingerprint(parts: Option<Vec<Datum>>) -> Result<Datum> {
    let fingerprint = parts::fingerprint(&value::parts(&parts.ok_or(NO_PARTS)?));
    Ok(Datum::text(fingerprint.hex()))
}

fn idem_scope(call: &Call) -> Result<Datum> {
    scope(call.variadic(0))
}

fn idem_scope_texts(call: &Call) -> Result<Datum> {
    scope(call.texts(0))
}

fn idem_fingerprint(call: &Call) -> Result<Datum> {
    fingerprint(call.variadic(0))
}

fn idem_fingerprint_texts(call: &Call) -> Result<Datum> {
    fingerprint(call.texts(0))
}
