//! What it takes for a statement on a distributed table to be atomic, and to reach the right node.

use crate::pg::{Datum, heap, spi};
use crate::store::Table;
use idem_rules::digest::Id;
use idem_rules::{Error, Result};

/// Left to itself, Citus commits a lone remote write on its own: before the local transaction,
/// or at once if it sees none, as in a trigger. An `INSERT ... SELECT` from this node commits
/// it to two phases, even with no rows, and costs no round trip.
pub fn require_two_phase_commit(table: &Table, opened: &heap::Table) {
    let (table, nothing) = (table.name(), "unnest('{}'::uuid[])");
    spi::run(opened.owner(), format!("INSERT INTO idem.{table} (id) SELECT * FROM {nothing}"), &[]);
}

/// A row's shard, which stays where it is until the transaction ends.
///
/// On a worker, Citus sends a transaction's statements for a shard down the connection that the
/// first of them used, even once the shard has moved. Two claims of a key could then each insert
/// into a different copy. So the shard is locked before it is read, not only before it is written.
#[derive(Clone)]
pub struct Shard {
    pub row: Id,
    pub number: Datum,
    /// The node groups that have it.
    homes: Vec<i32>,
    /// The coordinator always reaches those, and its workers need not know their own group.
    is_from_coordinator: bool,
}

const HOMES: &str =
    "SELECT groupid, citus_is_coordinator() FROM pg_dist_placement WHERE shardid = $1";

impl Shard {
    pub fn hold(table: &Table, opened: &heap::Table, row: Id) -> Result<Self> {
        let run = |sql: &str, parameter| spi::run(opened.owner(), sql.into(), &[parameter]).rows;
        let (table, share) = (table.name(), 5);
        let lock = format!(
            "SELECT shard, lock_shard_metadata({share}, ARRAY[shard]) \
             FROM get_shard_id_for_distribution_column('idem.{table}', $1) shard"
        );
        // A shard that was split during the wait has no home, and the row is in one of its halves.
        for _ in 0..3 {
            let number = run(&lock, Datum::uuid(row.0))[0][0];
            // This needs a snapshot from after the wait.
            let homes = run(HOMES, number);
            if let Some(first) = homes.first() {
                let is_from_coordinator = first[1].as_bool() == Some(true);
                let homes = homes.iter().filter_map(|home| home[0].as_i32()).collect();
                return Ok(Self { row, number, homes, is_from_coordinator });
            }
        }
        Err(Error::ShardMoved)
    }

    /// Whether an answer could come from an old copy. On a worker it can, if the shard was first
    /// read without the lock: by a scan, or under a savepoint that was rolled back.
    pub fn can_go_astray(&self) -> bool {
        !self.is_from_coordinator
    }

    pub fn check_answer(&self, node_group: Datum) -> Result<()> {
        let is_home = node_group.as_i32().is_some_and(|group| self.homes.contains(&group));
        is_home.then_some(()).ok_or(Error::ShardMoved)
    }
}
