//! The functions that `sql/` declares. Each reads its arguments, calls the store, and forms a result.

mod claims;
mod http;
mod nonces;
mod operation;
mod parts;
mod protected;

use crate::pg::{Call, Datum};
use crate::store::claims::{Outcome, Request};
use crate::{store, worker};
use idem_rules::input::{KEY, SCOPE};
use idem_rules::time::Span;
use idem_rules::{Error, Result};

impl Call {
    /// A scope, and the key that follows it.
    fn scope_and_key(&self, n: usize) -> Result<(&[u8], &[u8])> {
        Ok((self.limited(n, SCOPE)?, self.limited(n + 1, KEY)?))
    }

    /// An optional interval that must be above zero.
    fn duration(&self, n: usize, what: &'static str) -> Result<Option<Span>> {
        self.span(n).map(|span| span.positive(what)).transpose()
    }

    fn required_duration(&self, n: usize, what: &'static str) -> Result<Span> {
        self.duration(n, what)?.ok_or(Error::Null(what))
    }

    fn wait(&self, n: usize) -> Result<Option<Span>> {
        self.span(n).map(|span| span.not_negative("wait")).transpose()
    }

    /// A result of several columns.
    fn row(&self, fields: &[Datum]) -> Result<Datum> {
        self.result_type().row(fields)
    }

    /// A set of those.
    fn rows<const N: usize>(&self, mut rows: impl Iterator<Item = [Datum; N]>) -> Result<Datum> {
        self.set(|set| rows.all(|row| set.add(&row)).then_some(()).ok_or(Error::VersionMismatch))
    }
}

/// Every way of claiming a key comes through here.
fn admit(request: &Request) -> Result<Outcome> {
    let outcome = store::claims::admit(request)?;
    worker::start_if_due();
    Ok(outcome)
}
