//! Rows behind SQL statements, which Citus routes to the node that has them.
//!
//! A key lock holds on one node only, so here each write checks for itself that the row is still
//! as it was fetched. Only idem's own names are ever put into a statement's text.

use super::Rows;
use super::citus::{self, Shard};
use crate::pg::heap::{self, Access, Found, Heap, Place};
use crate::pg::lock::{self, KeyLock};
use crate::pg::{Datum, Row, Type, spi, types, xact};
use crate::store::{ID, Table};
use idem_rules::digest::Id;
use idem_rules::time::Time;
use idem_rules::version::Standing;
use idem_rules::{Error, Result};
use std::cell::RefCell;

/// Versions travel as an array of rows. A version's position, modulo four, gives its standing.
const STANDINGS: [Standing; 4] =
    [Standing::Settled, Standing::Own, Standing::Leaving, Standing::Arriving];

/// The far end of [`Statements::fetch`], on the node that has the row.
pub fn serve_versions(
    table: &'static Table,
    row_type: Type,
    shard: Option<i64>,
    id: Id,
    wait: bool,
) -> Result<Datum> {
    let opened = match shard {
        Some(shard) => heap::Table::open_shard(&table.layout, shard),
        None => heap::Table::open(&table.layout, Access::Read),
    };
    let heap = opened?.into_heap()?;
    let mut items = Vec::new();
    for version in heap.versions(id) {
        if wait {
            heap.wait_for(&version);
        } else {
            let row = row_type.row(&version.row.fields().collect::<Vec<_>>())?;
            items.extend(
                STANDINGS.map(|slot| if slot == version.standing { row } else { Datum::NULL }),
            );
        }
    }
    Ok(row_type.list(&items))
}

pub struct Statements {
    table: &'static Table,
    opened: heap::Table,
    /// That of the last row looked up, if the table is distributed.
    shard: RefCell<Option<Shard>>,
}

impl Statements {
    pub fn new(table: &'static Table, opened: heap::Table) -> Self {
        Self { table, opened, shard: RefCell::default() }
    }

    fn run(&self, sql: String, parameters: &[Datum]) -> spi::Output {
        spi::run(self.opened.owner(), sql, parameters)
    }

    fn require_two_phase_commit(&self) {
        if self.opened.is_distributed() {
            citus::require_two_phase_commit(self.table, &self.opened);
        }
    }

    fn write(&self, sql: String, parameters: &[Datum]) -> spi::Output {
        self.require_two_phase_commit();
        self.run(sql, parameters)
    }

    /// Runs a write of one row. False if it wrote nothing.
    fn write_row(&self, id: Id, mut sql: String, parameters: &[Datum]) -> Result<bool> {
        let Some(shard) = self.hold_shard(id)?.filter(Shard::can_go_astray) else {
            return Ok(self.write(sql, parameters).count > 0);
        };
        sql += " RETURNING idem.node_group(id)";
        let written = self.write(sql, parameters).rows;
        written.first().map_or(Ok(false), |row| shard.check_answer(row[0]).map(|()| true))
    }

    fn hold_shard(&self, id: Id) -> Result<Option<Shard>> {
        let is_held = self.shard.borrow().as_ref().is_some_and(|shard| shard.row == id);
        if self.opened.is_distributed() && !is_held {
            self.shard.replace(Some(Shard::hold(self.table, &self.opened, id)?));
        }
        Ok(self.shard.borrow().clone())
    }

    fn column(&self, column: usize) -> &'static str {
        self.table.layout.columns[column].0
    }

    /// A query cannot see uncommitted rows, so it only carries a call to the row's node. The
    /// aggregate makes that call happen once, whether or not there is a row.
    fn fetch(&self, id: Id, wait: bool) -> Result<Vec<Datum>> {
        let (table, shard) = (self.table.name(), self.hold_shard(id)?);
        let number = shard.as_ref().map_or(Datum::null(types::BIGINT), |shard| shard.number);
        let shard = shard.filter(Shard::can_go_astray);
        let group = if shard.is_some() { ", idem.node_group(count(*))" } else { "" };
        let sql = format!(
            "SELECT count(*), idem.row_versions(NULL::idem.{table}, '{table}', $3, $1, $2){group} \
             FROM idem.{table} WHERE id = $1 AND expires_at IS NULL"
        );
        let answer = &self.run(sql, &[Datum::uuid(id.0), wait.into(), number]).rows[0];
        if let Some(shard) = shard {
            shard.check_answer(answer[2])?;
        }
        Ok(answer[1].elements().unwrap_or_default())
    }

    /// Runs a statement on `old`, if its times and token are unchanged: every write changes one.
    fn change(&self, statement: String, old: &Found, mut parameters: Vec<Datum>) -> Result<bool> {
        let mut sql = statement + " WHERE id = $1";
        for (i, (name, ty)) in self.table.layout.columns.iter().enumerate().skip(1) {
            if [types::TIMESTAMPTZ, types::UUID].contains(ty) {
                parameters.push(old.row.get(i));
                sql += &format!(" AND {name} IS NOT DISTINCT FROM ${}", parameters.len());
            }
        }
        match self.write_row(id_of(&old.row), sql, &parameters)? {
            // The other node may be keeping a snapshot in which the row will never appear.
            false if self.opened.is_distributed() && xact::is_repeatable() => {
                Err(Error::Serialization)
            }
            is_written => Ok(is_written),
        }
    }

    fn expired(&self) -> String {
        let (table, collect_at) = (self.table.name(), self.column(self.table.collect_at));
        format!("FROM idem.{table} WHERE {collect_at} < $1 AND expires_at < $1")
    }

    fn ids(&self, sql: &str, parameters: &[Datum]) -> Vec<Id> {
        let rows = self.run(sql.into(), parameters).rows;
        rows.iter().filter_map(|row| row[0].as_uuid().map(Id)).collect()
    }
}

fn id_of(row: &Row) -> Id {
    Id(row.get(ID).as_uuid().expect("a row has no id"))
}

impl Rows for Statements {
    fn heap(&self) -> Option<&Heap> {
        None
    }

    fn can_insert_unseen(&self) -> bool {
        // Elsewhere a row may be seated. At a stricter level, a row that is too new is an error.
        self.opened.is_distributed() && !xact::is_repeatable()
    }

    fn lock(&self, id: Id) -> Result<KeyLock> {
        // First, since those whom a move waits for may need the key lock to finish.
        self.hold_shard(id)?;
        Ok(lock::key(id))
    }

    fn versions(&self, id: Id) -> Result<Vec<Found>> {
        let items = self.fetch(id, false)?;
        let versions = items.iter().zip(STANDINGS.iter().cycle()).filter_map(|(item, standing)| {
            let mut row = Row::new(&self.table.layout);
            for (column, (_, field)) in item.fields()?.into_iter().enumerate() {
                row.set(column, field);
            }
            Some(Found::elsewhere(row, *standing))
        });
        Ok(versions.collect())
    }

    fn wait_for(&self, version: &Found) -> Result<()> {
        // Citus finds deadlocks only between transactions that it coordinates.
        self.require_two_phase_commit();
        self.fetch(id_of(&version.row), true).map(drop)
    }

    fn insert(&self, row: &Row) -> Result<Option<Place>> {
        let fields: Vec<_> = row.fields().collect();
        let values: Vec<_> = (1..=fields.len()).map(|n| format!("${n}")).collect();
        let (table, values) = (self.table.name(), values.join(", "));
        let sql = format!("INSERT INTO idem.{table} VALUES ({values}) ON CONFLICT (id) DO NOTHING");
        Ok(self.write_row(id_of(row), sql, &fields)?.then_some(Place::Unknown))
    }

    fn update(&self, old: &Found, row: &Row) -> Result<Option<Place>> {
        let (mut fields, mut set) = (vec![row.get(ID)], Vec::new());
        // A statement must set something.
        let is_sent = |&i: &usize| i == self.table.expires_at || !row.shares(&old.row, i);
        for column in (1..self.table.layout.columns.len()).filter(is_sent) {
            fields.push(row.get(column));
            set.push(format!("{} = ${}", self.column(column), fields.len()));
        }
        let statement = format!("UPDATE idem.{} SET {}", self.table.name(), set.join(", "));
        Ok(self.change(statement, old, fields)?.then_some(Place::Unknown))
    }

    fn delete(&self, old: &Found) -> Result<bool> {
        self.change(format!("DELETE FROM idem.{}", self.table.name()), old, vec![old.row.get(ID)])
    }

    fn delete_expired(&self, cutoff: Time, limit: u64, _: &mut Time) -> Result<u64> {
        // This transaction's own rows must stay, and they all expire after it began.
        let began = self.run("SELECT now()".into(), &[]).rows[0][0].as_time();
        let cutoff = cutoff.min(began.unwrap_or(Time::DAWN));
        // Citus cannot lock rows on many shards at once, so a batch is picked and then deleted.
        let skip = if self.opened.is_distributed() { "" } else { "FOR UPDATE SKIP LOCKED" };
        let pick = format!("SELECT id {} LIMIT $2 {skip}", self.expired());
        let picked = self.run(pick, &[cutoff.into(), limit.into()]).rows;
        if picked.is_empty() {
            return Ok(0);
        }
        let ids = Type::new(types::UUID).list(&picked.iter().map(|row| row[0]).collect::<Vec<_>>());
        let delete = format!("DELETE {} AND id = ANY ($2)", self.expired());
        Ok(self.write(delete, &[cutoff.into(), ids]).count)
    }

    fn count_expired(&self, cutoff: Time) -> Result<(u64, Option<Time>)> {
        let sql = format!("SELECT count(*), min(expires_at) {}", self.expired());
        let row = &self.run(sql, &[cutoff.into()]).rows[0];
        Ok((row[0].as_i64().unwrap_or_default() as u64, row[1].as_time()))
    }

    fn lapsed_claims(&self, prefix: &[u8], now: Time, limit: usize) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM idem.claims \
                   WHERE lease_until <= $1 AND expires_at >= $1 AND starts_with(scope, $2) \
                   ORDER BY lease_until LIMIT $3";
        Ok(self.ids(sql, &[now.into(), Datum::text(prefix), (limit as u64).into()]))
    }

    fn claims_in_scope(&self, scope: &[u8]) -> Vec<Id> {
        self.ids("SELECT id FROM idem.claims WHERE scope = $1", &[Datum::text(scope)])
    }

    fn is_collected_here(&self) -> bool {
        let ask = || self.run("SELECT citus_is_coordinator()".into(), &[]).rows[0][0].as_bool();
        !self.opened.is_distributed() || ask() == Some(true)
    }
}
