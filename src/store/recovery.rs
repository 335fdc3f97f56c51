//! Taking over lapsed claims whose clients never came back.

use super::claim_row::{self, TABLE};
use super::claims::take_over;
use super::rows::{Rows, Sight};
use super::stats::{self, Counter};
use crate::pg::heap::Access;
use crate::pg::{Row, system};
use idem_rules::Result;
use idem_rules::claim::{self, Admission};
use idem_rules::digest::Id;
use idem_rules::time::Span;
use std::collections::HashSet;

pub struct Recovered {
    pub row: Row,
    pub operation_id: Option<[u8; 16]>,
}

pub fn recover(scope_prefix: &[u8], lease: Span, max_rows: usize) -> Result<Vec<Recovered>> {
    let rows = &*TABLE.open(Access::Write)?;
    let started = system::now();
    let mut taken = Vec::new();
    // Candidates that another caller got first. They may be listed again until that one commits.
    let mut lost = HashSet::new();
    while taken.len() < max_rows {
        let wanted = max_rows - taken.len();
        let mut candidates = rows.lapsed_claims(scope_prefix, started, wanted + lost.len())?;
        candidates.retain(|id| !lost.contains(id));
        if candidates.is_empty() {
            break;
        }
        for id in candidates.into_iter().take(wanted) {
            match try_recover(rows, id, lease)? {
                Some(recovered) => taken.push(recovered),
                None => _ = lost.insert(id),
            }
        }
    }
    Ok(taken)
}

fn try_recover(rows: &dyn Rows, id: Id, lease: Span) -> Result<Option<Recovered>> {
    let sight = Sight::locked(rows, id)?;
    let (versions, now) = (&sight.versions, system::now());
    let Admission::Recover(i) = claim::admit(&claim_row::read(versions), |_| true, now) else {
        return Ok(None);
    };
    Ok(take_over(rows, id, &versions[i], Some(lease), None, now)?.map(|row| {
        stats::count(Counter::Recovered);
        Recovered { row, operation_id: claim_row::fingerprint(&row).map(|it| id.operation(&it)) }
    }))
}
