//! Steps as SQL. Keys and nonces share their scope and their names, which must not matter.

use crate::schedule::{Call, Control, Hours, MAX_AGE, Request, Window};
use harness::ISOLATION_LEVELS;

fn literal(value: Option<impl ToString>) -> String {
    value.map_or("NULL".into(), |value| format!("'{}'", value.to_string()))
}

fn span(hours: Option<Hours>) -> String {
    literal(hours.map(|hours| if hours == 0 { "1 us".into() } else { format!("{hours} h") }))
}

fn arguments(Request { key, fingerprint, ttl, wait }: Request) -> String {
    let wait = if wait { ", wait => '1 ms'" } else { "" };
    format!("'s', '{key}', '{fingerprint}', {}{wait}", span(ttl))
}

fn times(Window { issued, expires, skew }: Window) -> String {
    let mut sql = String::new();
    if let Some(hours) = issued {
        sql += &format!(", clock_timestamp() + '{hours} h', '{MAX_AGE} h'");
    }
    if let Some(hours) = expires {
        sql += &format!(", expires_at => clock_timestamp() + '{hours} h'");
    }
    if sql.is_empty() { sql } else { format!("{sql}, clock_skew => '{skew} h'") }
}

const HOLDER: &str =
    "'token:' || token, 'operation:' || operation_id, 'progress:' || progress::text";

pub fn call(call: Call, token: Option<&str>) -> String {
    let one_time = |function: &str| {
        let token = token.unwrap_or("never issued");
        format!("SELECT outcome, 'payload:' || payload::text FROM {function}('s', '{token}')")
    };
    let token = literal(token);
    match call {
        Call::Claim { request, lease } => format!(
            "SELECT outcome, 'response:' || response::text, 'body:' || encode(body, 'escape'), \
             'format:' || format, {HOLDER}, CASE retry_after > 0 WHEN true THEN 'retry' \
             WHEN false THEN 'retry at once' END FROM idem_claim({}, lease => {})",
            arguments(request),
            span(lease)
        ),
        Call::Once(request) => format!("SELECT idem_once({})", arguments(request)),
        Call::Complete { key, response: r, .. } => {
            format!("SELECT idem_complete('s', '{key}', '{r}', '{r}', '{r}', {token})")
        }
        Call::Release { key, .. } => format!("SELECT idem_release('s', '{key}', {token})"),
        Call::Checkpoint { key, progress, lease, .. } => {
            let (progress, lease) = (literal(progress), span(lease));
            format!("SELECT idem_checkpoint('s', '{key}', {token}, {progress}, {lease})")
        }
        Call::Recover { lease } => format!(
            "SELECT 'recovered', 'key:' || key, {HOLDER}, 'attempt:' || attempt \
             FROM idem_recover('s', {}) ORDER BY key",
            span(Some(lease))
        ),
        Call::Spend { nonce, window, raises } => {
            let function = if raises { "nonce_spend" } else { "nonce_try_spend" };
            format!("SELECT {function}('s', '{nonce}'{})", times(window))
        }
        Call::Issue { ttl, payload } => {
            format!(
                "SELECT 'issued', 'token:' || nonce_issue('s', {}, '{payload}')",
                span(Some(ttl))
            )
        }
        Call::Redeem { .. } => one_time("nonce_redeem"),
        Call::Peek { .. } => one_time("nonce_peek"),
    }
}

pub fn control(session: usize, control: Control) -> String {
    match control {
        // The query takes the snapshot, so that it is out of date by the time of the calls.
        Control::Begin { isolation, read_only } => format!(
            "BEGIN ISOLATION LEVEL {}{}; SELECT WHERE false",
            ISOLATION_LEVELS[isolation],
            if read_only { " READ ONLY" } else { "" }
        ),
        Control::Savepoint => "SAVEPOINT s".into(),
        Control::ReleaseSavepoint => "RELEASE s".into(),
        Control::RollbackToSavepoint => "ROLLBACK TO s".into(),
        Control::Commit => "COMMIT".into(),
        Control::Rollback => "ROLLBACK".into(),
        Control::Prepare => format!("PREPARE TRANSACTION '{session}'"),
        Control::Disconnect => "\\connect".into(),
    }
}

pub fn resolve(session: usize, commit: bool) -> String {
    format!("{} PREPARED '{session}'", if commit { "COMMIT" } else { "ROLLBACK" })
}

pub fn inspect(key: usize) -> String {
    format!(
        "SELECT state, CASE WHEN state <> 'complete' THEN attempt END \
         FROM idem_inspect('s', '{key}')"
    )
}

/// Moves every time back, in the rows that no transaction is changing.
pub fn age(hours: Hours) -> String {
    let tables = [
        ("claims", &["collect_at", "claimed_at", "expires_at", "completed_at", "lease_until"][..]),
        ("nonces", &["expires_at"]),
        ("tokens", &["expires_at", "used_at"]),
    ];
    let updates = tables.map(|(table, columns)| {
        let columns: Vec<_> =
            columns.iter().map(|name| format!("{name} = {name} - interval '{hours} h'")).collect();
        format!(
            "UPDATE idem.{table} SET {} \
             WHERE id = ANY (ARRAY(SELECT id FROM idem.{table} FOR UPDATE SKIP LOCKED))",
            columns.join(", ")
        )
    });
    updates.join("; ")
}
