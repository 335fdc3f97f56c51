//! Spending a nonce.

use super::rows::{Rows, Sight};
use super::stats::{self, Counter};
use super::{ID, Table, transaction};
use crate::pg::heap::{Access, Life};
use crate::pg::types::{TIMESTAMPTZ, UUID};
use crate::pg::{Datum, Layout, Row, system};
use idem_rules::digest::{Domain, Id};
use idem_rules::nonce::{self, Spend, Window};
use idem_rules::version::Standing;
use idem_rules::{Error, Result};

pub(super) static TABLE: Table = Table {
    layout: Layout { name: "nonces", columns: &[("id", UUID), ("expires_at", TIMESTAMPTZ)] },
    expires_at: EXPIRES_AT,
    collect_at: EXPIRES_AT,
};

const EXPIRES_AT: usize = 1;

pub fn spend(scope: &[u8], nonce: &[u8], window: &Window) -> Result<()> {
    let result = write(Id::new(Domain::Nonce, scope, nonce), window);
    match result {
        Ok(()) => stats::count(Counter::NoncesSpent),
        Err(Error::NonceUsed) => stats::count(Counter::NoncesReused),
        Err(Error::OutsideWindow(_)) => stats::count(Counter::NoncesOutsideWindow),
        Err(_) => {}
    }
    result
}

fn write(id: Id, window: &Window) -> Result<()> {
    let rows = &*TABLE.open(Access::Write)?;
    let mut row = Row::new(&TABLE.layout);
    row.set(ID, Datum::uuid(id.0));
    row.set(EXPIRES_AT, window.closes());
    let mut glance = Sight::glance(rows, id).or_else(|| Sight::presume_absent(rows, id));
    loop {
        let sight = glance.take().map_or_else(|| Sight::locked(rows, id), Ok)?;
        let versions: Vec<_> = sight.versions.iter().map(|found| TABLE.version(found)).collect();
        match nonce::spend(&versions, window, system::now())? {
            Spend::Accept { expired } if sight.add(expired, &row, Life::Lasting)?.is_some() => {
                break;
            }
            Spend::Accept { .. } => system::check_for_interrupts(),
            Spend::Wait(i) => sight.wait_for(i)?,
        }
    }
    transaction::make_durable();
    // An insert can wait on Citus, while another node spends the nonce and it is collected.
    window.check(system::now()).or_else(|closed| take_back(rows, id).and(Err(closed)))
}

/// A refusal need not end the transaction, which may yet bring the nonce with a good proof.
#[cold]
fn take_back(rows: &dyn Rows, id: Id) -> Result<()> {
    let sight = Sight::locked(rows, id)?;
    let own = sight.versions.iter().find(|found| found.standing == Standing::Own);
    own.map_or(Ok(()), |own| rows.delete(own).map(drop))
}
