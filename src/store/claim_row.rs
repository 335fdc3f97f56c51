//! The row of a claim, in each of its states.

use super::{ID, Table, transaction};
use crate::pg::heap::Found;
use crate::pg::types::{BYTEA, INTEGER, INTERVAL, JSONB, TEXT, TIMESTAMPTZ, UUID};
use crate::pg::{Datum, Layout, Row, system};
use crate::settings;
use idem_rules::claim::{self, Claim, State, Token};
use idem_rules::digest::{Domain, Fingerprint, Id};
use idem_rules::time::{Span, Time};

pub(super) static TABLE: Table = Table {
    layout: Layout {
        name: "claims",
        columns: &[
            ("id", UUID),
            ("collect_at", TIMESTAMPTZ),
            ("claimed_at", TIMESTAMPTZ),
            ("fingerprint", BYTEA),
            ("scope", TEXT),
            ("key", TEXT),
            ("expires_at", TIMESTAMPTZ),
            ("completed_at", TIMESTAMPTZ),
            ("response", JSONB),
            ("body", BYTEA),
            ("format", TEXT),
            ("attempt", INTEGER),
            ("lease_until", TIMESTAMPTZ),
            ("lease", INTERVAL),
            ("ttl", INTERVAL),
            ("token", UUID),
            ("progress", JSONB),
        ],
    },
    expires_at: EXPIRES_AT,
    collect_at: COLLECT_AT,
};

const COLLECT_AT: usize = 1;
pub const CLAIMED_AT: usize = 2;
const FINGERPRINT: usize = 3;
pub const SCOPE: usize = 4;
pub const KEY: usize = 5;
pub const EXPIRES_AT: usize = 6;
pub const COMPLETED_AT: usize = 7;
pub const RESPONSE: usize = 8;
pub const BODY: usize = 9;
pub const FORMAT: usize = 10;
const ATTEMPT: usize = 11;
pub const LEASE_UNTIL: usize = 12;
const LEASE: usize = 13;
const TTL: usize = 14;
const TOKEN: usize = 15;
pub const PROGRESS: usize = 16;

/// What names a claim.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub id: Id,
    scope: &'a [u8],
    key: &'a [u8],
}

impl<'a> Key<'a> {
    pub fn new(domain: Domain, scope: &'a [u8], key: &'a [u8]) -> Self {
        Self { id: Id::new(domain, scope, key), scope, key }
    }

    /// Guards against two keys with one id. An uncommitted row may not show a long scope or key.
    pub(super) fn names(&self, row: &Row) -> bool {
        row.get(SCOPE).as_bytes().is_none_or(|scope| scope == self.scope)
            && row.get(KEY).as_bytes().is_none_or(|key| key == self.key)
    }
}

/// What a completed claim keeps.
#[derive(Clone, Copy)]
pub struct Response {
    pub json: Datum,
    pub body: Datum,
    pub format: Datum,
}

impl Response {
    pub const EMPTY: Self = Self { json: Datum::NULL, body: Datum::NULL, format: Datum::NULL };

    pub(super) fn of(row: &Row) -> Self {
        Self { json: row.get(RESPONSE), body: row.get(BODY), format: row.get(FORMAT) }
    }
}

/// What the rules need to know of each version.
pub(super) fn read(versions: &[Found]) -> Vec<Claim> {
    let read = |found: &Found| {
        let row = &found.row;
        let state = match token(row).zip(row.get(LEASE_UNTIL).as_time()) {
            _ if !row.get(COMPLETED_AT).is_null() => State::Complete,
            Some((token, until)) => State::Leased { until, token },
            None => State::Open,
        };
        Claim { version: TABLE.version(found), claimed_at: claimed_at(row), state }
    };
    versions.iter().map(read).collect()
}

pub fn token(row: &Row) -> Option<Token> {
    row.get(TOKEN).as_uuid().map(Token)
}

pub fn attempt(row: &Row) -> i32 {
    row.get(ATTEMPT).as_i32().unwrap_or(1)
}

pub(super) fn fingerprint(row: &Row) -> Option<Fingerprint> {
    row.get(FINGERPRINT).as_bytes()?.try_into().ok().map(Fingerprint)
}

pub(super) fn lease(row: &Row) -> Option<Span> {
    row.get(LEASE).as_span()
}

fn claimed_at(row: &Row) -> Time {
    row.get(CLAIMED_AT).as_time().unwrap_or(Time::DAWN)
}

/// A claim that never had a lease saves the column: its expiry gives the ttl.
fn ttl(row: &Row) -> Span {
    let expires_at = || row.get(EXPIRES_AT).as_time().unwrap_or(Time::NEVER);
    row.get(TTL).as_span().unwrap_or_else(|| expires_at() - claimed_at(row))
}

/// A claim without a lease.
pub(super) fn open(key: &Key, fingerprint: &Fingerprint, ttl: Span, now: Time) -> Row {
    let mut row = Row::new(&TABLE.layout);
    row.set(ID, Datum::uuid(key.id.0));
    row.set(CLAIMED_AT, now);
    row.set(FINGERPRINT, Datum::bytea(fingerprint.0));
    row.set(SCOPE, Datum::text(key.scope));
    row.set(KEY, Datum::text(key.key));
    expire_at(&mut row, now + ttl);
    row
}

fn expire_at(row: &mut Row, time: Time) {
    row.set(COLLECT_AT, time);
    row.set(EXPIRES_AT, time);
}

/// Gives the claim to a new owner, under a new token.
pub(super) fn grant_lease(row: &mut Row, lease: Span, now: Time) {
    row.set(TTL, ttl(row));
    row.set(TOKEN, Datum::uuid(system::random()));
    renew_lease(row, lease, now);
}

pub(super) fn renew_lease(row: &mut Row, lease: Span, now: Time) {
    row.set(LEASE, lease);
    end_lease_at(row, now + lease);
    // The owner acts outside the database once this commits, so a crash must not forget it.
    transaction::make_durable();
}

pub(super) fn end_lease_at(row: &mut Row, until: Time) {
    row.set(LEASE_UNTIL, until);
    expire_at(row, claim::abandoned_at(until, ttl(row), settings::abandon_after()));
}

/// Takes over a lapsed claim, with a lease or for this transaction alone.
pub(super) fn take_over(row: &mut Row, lease: Option<Span>, new_ttl: Option<Span>, now: Time) {
    row.set(ATTEMPT, attempt(row).saturating_add(1));
    row.set(TTL, new_ttl.unwrap_or(ttl(row)));
    match lease {
        Some(lease) => grant_lease(row, lease, now),
        None => clear(row, &[LEASE_UNTIL, LEASE, TOKEN]),
    }
}

pub(super) fn complete(row: &mut Row, response: &Response, now: Time) {
    let expires_at = now + ttl(row);
    // Without a lease no indexed column changes, so the update is HOT. `collect_at` is then early
    // by as long as the request took, and the collector passes over the row until it is due.
    if row.get(TTL).is_null() {
        row.set(EXPIRES_AT, expires_at);
    } else {
        expire_at(row, expires_at);
    }
    row.set(COMPLETED_AT, now);
    row.set(RESPONSE, response.json);
    row.set(BODY, response.body);
    row.set(FORMAT, response.format);
    clear(row, &[LEASE_UNTIL, LEASE, TTL, TOKEN, PROGRESS]);
}

fn clear(row: &mut Row, columns: &[usize]) {
    columns.iter().for_each(|&column| row.set(column, Datum::NULL));
}
