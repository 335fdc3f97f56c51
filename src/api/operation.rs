//! Functions for administrators, and for idem's own views and statements.

use crate::pg::{Call, Datum, Type, export, system, types, xact};
use crate::store::collect::{self, Pass};
use crate::store::rows::statements;
use crate::store::stats::{self, LastPass};
use crate::store::{TABLES, admin, claim_row};
use crate::{settings, worker};
use idem_rules::claim::Phase;
use idem_rules::digest::Id;
use idem_rules::input::{KEY, SCOPE};
use idem_rules::{Error, Result};

export!(idem_gc, idem_inspect, idem_forget, idem_activity, idem_library, idem_row_versions);

fn idem_gc(call: &Call) -> Result<Datum> {
    let max_rows = u64::try_from(call.i64(0).unwrap_or(i64::MAX))
        .map_err(|_| Error::Invalid("max_rows", "must not be negative"))?;
    xact::check_writable()?;
    let mut pass = Pass::new();
    while !pass.is_done() && pass.removed < max_rows {
        let limit = settings::gc_batch_size().min(max_rows - pass.removed);
        system::scratch(|| pass.batch(limit))?;
    }
    Ok(pass.removed.into())
}

fn idem_inspect(call: &Call) -> Result<Datum> {
    let (scope, key) = call.scope_and_key(0)?;
    call.rows(admin::inspect(scope, key)?.into_iter().map(|(phase, row)| {
        let size = |column| row.get(column).size().map(|size| size as u64).into();
        [
            Datum::text(match phase {
                Phase::Running => "running",
                Phase::Lapsed => "lapsed",
                Phase::Complete => "complete",
            }),
            claim_row::attempt(&row).into(),
            row.get(claim_row::CLAIMED_AT),
            row.get(claim_row::LEASE_UNTIL),
            row.get(claim_row::COMPLETED_AT),
            row.get(claim_row::EXPIRES_AT),
            size(claim_row::RESPONSE),
            size(claim_row::BODY),
            size(claim_row::PROGRESS),
            row.get(claim_row::FORMAT),
        ]
    }))
}

fn idem_forget(call: &Call) -> Result<Datum> {
    let scope = call.limited(0, SCOPE)?;
    let key = call.bytes(1).map(|_| call.limited(1, KEY)).transpose()?;
    let admin::Forgotten { erased, running } = admin::forget(scope, key)?;
    if running > 0 {
        system::warn(&format!(
            "could not forget {running} running claim(s): try again when they commit or their leases end"
        ));
    }
    Ok(erased.into())
}

fn idem_activity(call: &Call) -> Result<Datum> {
    let (backlog, oldest) = collect::backlog()?;
    let pass = LastPass::load();
    let mut fields = stats::counters().map(Datum::from).to_vec();
    fields.extend([
        Datum::from(pass.as_ref().map(|pass| pass.ended)),
        pass.as_ref().map(|pass| pass.took).into(),
        pass.as_ref().map(|pass| pass.removed).into(),
        backlog.into(),
        oldest.into(),
    ]);
    call.row(&fields)
}

fn idem_library(call: &Call) -> Result<Datum> {
    call.row(&[Datum::text(env!("CARGO_PKG_VERSION")), worker::is_preloaded().into()])
}

fn idem_row_versions(call: &Call) -> Result<Datum> {
    let table = (TABLES.iter().find(|table| call.bytes(1) == Some(table.name().as_bytes())))
        .ok_or(Error::Invalid("table_name", "must be one of idem's tables"))?;
    let id = call.argument(3, types::UUID).as_uuid().ok_or(Error::Null("id"))?;
    let wait = call.bool(4) == Some(true);
    statements::serve_versions(table, Type::of(&call.any(0)), call.i64(2), Id(id), wait)
}
