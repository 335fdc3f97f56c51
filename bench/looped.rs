//! Work in the server: a PL/pgSQL loop with one transaction a key.

use crate::measure::{Bench, Cost};
use crate::operations::{Operation, VARIABLES};

#[derive(Clone, Copy)]
pub struct Loop {
    /// A function in setup.sql.
    pub keys: &'static str,
    pub first: usize,
    pub count: usize,
    pub scopes: usize,
    pub bytes: usize,
    /// Otherwise the loop is one transaction, whose commit is not timed.
    pub commits: bool,
}

pub const USUAL: Loop =
    Loop { keys: "random_key", first: 0, count: 100_000, scopes: 1000, bytes: 200, commits: true };

impl Loop {
    fn scopes_and_keys(self) -> String {
        let Self { keys, first, count, scopes, .. } = self;
        format!(
            "SELECT 'acct:' || n * 7919 % {scopes} AS s, {keys}(n) AS k
             FROM generate_series({first}::bigint + 1, {first} + {count}) n"
        )
    }

    pub fn make_keys(self, bench: &mut Bench) {
        let rows = self.scopes_and_keys();
        bench.conn.run(&format!(
            "TRUNCATE work; INSERT INTO work SELECT array_agg(k), array_agg(s) FROM ({rows}) u"
        ));
    }

    /// Stores a record for each key, with one of [`Operation::fill`].
    pub fn fill(self, bench: &mut Bench, sql: &str, ttl: &str) {
        let rows = self.scopes_and_keys();
        bench
            .conn
            .run(&format!("WITH u AS (SELECT *, interval '{ttl}' AS ttl FROM ({rows}) u) {sql}"));
    }

    /// Runs `body` for the keys that were last made.
    pub fn run(self, bench: &mut Bench, body: &str) -> Cost {
        let Self { count, bytes, commits, .. } = self;
        let commit = if commits { "COMMIT;" } else { "" };
        // The loop times itself, so that making its inputs is not counted.
        let cost = bench.time_sql(
            count,
            &format!(
                "DO $$ DECLARE
                    keys text[] := (SELECT keys FROM work); scopes text[] := (SELECT scopes FROM work);
                    j jsonb := payload({bytes}); b bytea := convert_to(j::text, 'UTF8');
                    s text; k text; {VARIABLES}
                    start timestamptz := clock_timestamp();
                BEGIN
                    FOR i IN 1..{count} LOOP s := scopes[i]; k := keys[i]; {body} {commit} END LOOP;
                    PERFORM set_config('bench.took', (extract(epoch FROM clock_timestamp() - start) * 1e6)::bigint::text, false);
                END $$"
            ),
        );
        Cost { microseconds: bench.conn.number("SHOW bench.took") as f64 / count as f64, ..cost }
    }

    /// Times one side of an operation, once `ready` has been called.
    pub fn time(
        self,
        bench: &mut Bench,
        operation: &Operation,
        side: usize,
        ready: impl FnOnce(&mut Bench),
    ) -> Cost {
        self.make_keys(bench);
        if let Some(before) = operation.after {
            self.run(bench, before.sides[side]);
        }
        ready(bench);
        Self { commits: !operation.flushes, ..self }.run(bench, operation.sides[side])
    }

    /// The same, on empty tables.
    pub fn time_afresh(self, bench: &mut Bench, operation: &Operation, side: usize) -> Cost {
        bench.empty_tables();
        self.time(bench, operation, side, |_| {})
    }

    pub fn compare(self, bench: &mut Bench, operation: &Operation, peer: &str) {
        let side = |side| move |bench: &mut Bench| self.time_afresh(bench, operation, side);
        bench.compare(operation.name, &[("", &side(0)), (peer, &side(1))]);
    }
}
