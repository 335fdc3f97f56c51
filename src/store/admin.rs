//! Looking at claims and erasing them, for operators.

use super::claim_row::{self, TABLE};
use super::rows::{Rows, Sight};
use crate::pg::heap::Access;
use crate::pg::{Row, system};
use idem_rules::Result;
use idem_rules::claim::Phase;
use idem_rules::digest::{Domain, Id};

/// An operator names a protected function's key as any other.
fn ids(scope: &[u8], key: &[u8]) -> [Id; 2] {
    [Domain::Claim, Domain::Protected].map(|domain| Id::new(domain, scope, key))
}

pub fn inspect(scope: &[u8], key: &[u8]) -> Result<Option<(Phase, Row)>> {
    let rows = TABLE.open(Access::Read)?;
    for id in ids(scope, key) {
        let (versions, now) = (rows.versions(id)?, system::now());
        let claims = claim_row::read(&versions).into_iter().zip(versions);
        let live = claims.filter(|(claim, _)| claim.version.is_live(now));
        if let Some((claim, found)) = live.max_by_key(|(claim, _)| claim.version.is_visible()) {
            return Ok(Some((claim.phase(now), found.row)));
        }
    }
    Ok(None)
}

#[derive(Default)]
pub struct Forgotten {
    pub erased: u64,
    /// Claims that were kept, since a second execution could have started beside them.
    pub running: u64,
}

pub fn forget(scope: &[u8], key: Option<&[u8]>) -> Result<Forgotten> {
    let rows = &*TABLE.open(Access::Write)?;
    let mut ids = key.map_or_else(|| rows.claims_in_scope(scope), |key| ids(scope, key).into());
    // Two erasures then wait for each other in one order.
    ids.sort_unstable_by_key(|id| id.0);
    ids.dedup();
    let mut forgotten = Forgotten::default();
    for id in ids {
        while !system::scratch(|| try_forget(rows, id, &mut forgotten))? {}
    }
    Ok(forgotten)
}

/// False if the row has changed: look again.
fn try_forget(rows: &dyn Rows, id: Id, forgotten: &mut Forgotten) -> Result<bool> {
    let sight = Sight::locked(rows, id)?;
    let (claims, now) = (claim_row::read(&sight.versions), system::now());
    if claims.iter().any(|claim| claim.version.is_live(now) && claim.phase(now) == Phase::Running) {
        forgotten.running += 1;
    } else if let Some(busy) = claims.iter().position(|claim| claim.version.is_busy()) {
        sight.wait_for(busy)?;
        return Ok(false);
    } else if let Some(found) = sight.versions.first() {
        if !rows.delete(found)? {
            return Ok(false);
        }
        forgotten.erased += 1;
    }
    Ok(true)
}
