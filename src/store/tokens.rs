//! Issuing and redeeming one-time tokens.

use super::rows::Sight;
use super::stats::{self, Counter};
use super::{ID, Table, transaction};
use crate::pg::heap::{Access, Found};
use crate::pg::types::{JSONB, TIMESTAMPTZ, UUID};
use crate::pg::{Datum, Layout, Row, system};
use crate::settings;
use idem_rules::Result;
use idem_rules::digest::{Domain, Id};
use idem_rules::input::check_payload;
use idem_rules::time::Span;
use idem_rules::token::{self, Issued, Status};

pub(super) static TABLE: Table = Table {
    layout: Layout {
        name: "tokens",
        columns: &[
            ("id", UUID),
            ("expires_at", TIMESTAMPTZ),
            ("used_at", TIMESTAMPTZ),
            ("payload", JSONB),
        ],
    },
    expires_at: EXPIRES_AT,
    collect_at: EXPIRES_AT,
};

const EXPIRES_AT: usize = 1;
const USED_AT: usize = 2;
const PAYLOAD: usize = 3;

/// What a token was when the call found it.
pub enum Answer {
    Valid { payload: Datum },
    Used,
    Unknown,
}

pub fn issue(scope: &[u8], ttl: Span, payload: Datum) -> Result<String> {
    check_payload("payload", payload.size().unwrap_or(0), settings::max_response_size())?;
    let rows = TABLE.open(Access::Write)?;
    loop {
        let token = token::text(system::random());
        let mut row = Row::new(&TABLE.layout);
        row.set(ID, Datum::uuid(Id::new(Domain::Token, scope, token.as_bytes()).0));
        row.set(EXPIRES_AT, system::now() + ttl);
        row.set(PAYLOAD, payload);
        if rows.insert(&row)?.is_some() {
            stats::count(Counter::TokensIssued);
            return Ok(token);
        }
    }
}

pub fn peek(scope: &[u8], token: &[u8]) -> Result<Answer> {
    let versions = TABLE.open(Access::Read)?.versions(Id::new(Domain::Token, scope, token))?;
    Ok(answer(status(&versions), &versions))
}

pub fn redeem(scope: &[u8], token: &[u8]) -> Result<Answer> {
    let rows = &*TABLE.open(Access::Write)?;
    let id = Id::new(Domain::Token, scope, token);
    loop {
        let sight = Sight::locked(rows, id)?;
        let status = status(&sight.versions);
        let Status::Valid(i) = status else {
            stats::count(Counter::TokensRefused);
            return Ok(answer(status, &sight.versions));
        };
        let unused = &sight.versions[i];
        if TABLE.version(unused).is_busy() {
            sight.wait_for(i)?;
            continue;
        }
        let mut row = unused.row;
        row.set(USED_AT, system::now());
        row.set(PAYLOAD, Datum::NULL);
        if rows.update(unused, &row)?.is_some() {
            transaction::make_durable();
            stats::count(Counter::TokensRedeemed);
            return Ok(answer(status, &sight.versions));
        }
    }
}

fn status(versions: &[Found]) -> Status {
    let read =
        |found| Issued { version: TABLE.version(found), used: !found.row.get(USED_AT).is_null() };
    token::status(&versions.iter().map(read).collect::<Vec<_>>(), system::now())
}

fn answer(status: Status, versions: &[Found]) -> Answer {
    match status {
        Status::Valid(i) => Answer::Valid { payload: versions[i].row.get(PAYLOAD) },
        Status::Used => Answer::Used,
        Status::Unknown => Answer::Unknown,
    }
}
