//! Claims under savepoints, exception blocks, procedures and two-phase commit.

use crate::support::*;
use harness::unique;

#[test]
fn open_claim_cannot_commit_or_prepare() {
    let [mut c] = connections();
    c.run("CREATE TABLE effects ()");
    let hint = c.error(CLAIM).hint().unwrap().to_owned();
    assert!(hint.contains("idem_complete") && hint.contains("lease"), "{hint}");
    for end in ["COMMIT", "COMMIT AND CHAIN", "PREPARE TRANSACTION 'left open'"] {
        c.steps(&[
            (&format!("BEGIN; {CLAIM}; INSERT INTO effects DEFAULT VALUES"), "execute"),
            ("SELECT idem_once('s', 'another')", "execute"),
            (end, "ID006"),
            ("SELECT count(*) FROM effects", "0"),
        ]);
    }
    c.expect("DO $$ BEGIN PERFORM idem_claim('s', 'k', 'f'); COMMIT; END $$", "ID006");
    c.expect(ONCE, "execute");
}

#[test]
fn claim_opened_by_a_deferred_trigger_cannot_commit() {
    let [mut c] = connections();
    c.run(
        "CREATE TABLE t ();
         CREATE FUNCTION claim() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN PERFORM idem_claim('s', 'k', 'f'); RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER claim AFTER INSERT ON t INITIALLY DEFERRED
         FOR EACH ROW EXECUTE FUNCTION claim()",
    );
    c.steps(&[("BEGIN; INSERT INTO t DEFAULT VALUES", ""), ("COMMIT", "ID006")]);
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Free,
    Open,
    Complete,
}

/// A transaction so far: its statements with their answers, and what they should have done.
#[derive(Clone)]
struct Script {
    steps: Vec<(&'static str, &'static str)>,
    key: Key,
    savepoints: Vec<Key>,
    failed: bool,
}

impl Script {
    /// Every statement that PostgreSQL would let come next.
    fn successors(&self, claim: &'static str) -> Vec<Self> {
        let mut all = Vec::new();
        let mut then = |sql, answer, key, savepoints: &[Key]| {
            let steps = [&self.steps[..], &[(sql, answer)]].concat();
            all.push(Self { steps, key, savepoints: savepoints.into(), failed: answer == "ID005" });
        };
        let (key, savepoints) = (self.key, &self.savepoints[..]);
        if let [outer @ .., last] = savepoints {
            then("ROLLBACK TO s", "", *last, savepoints);
            if !self.failed {
                then("RELEASE s", "", key, outer);
            }
        }
        if !self.failed {
            then("SAVEPOINT s", "", key, &[savepoints, &[key]].concat());
            match key {
                Key::Free => then(claim, "execute", Key::Open, savepoints),
                Key::Open => then(claim, "in_progress", key, savepoints),
                Key::Complete => then(claim, "replay", key, savepoints),
            }
            for (sql, after) in [(COMPLETE, Key::Complete), (RELEASE, Key::Free)] {
                match key {
                    Key::Open => then(sql, "t", after, savepoints),
                    _ => then(sql, "ID005", key, savepoints),
                }
            }
        }
        all
    }
}

fn try_every_order(claim: &'static str, length: usize, left_open: [&str; 2]) {
    let [mut c] = connections();
    let mut scripts =
        vec![Script { steps: Vec::new(), key: Key::Free, savepoints: Vec::new(), failed: false }];
    let mut serial = 0;
    for _ in 0..length {
        scripts = scripts.iter().flat_map(|script| script.successors(claim)).collect();
        for script in &scripts {
            let [commit, afterwards] = match script.key {
                Key::Open if !script.failed => left_open,
                Key::Complete if !script.failed => ["", "replay"],
                _ => ["", "execute"],
            };
            let end = [("COMMIT", commit), (ONCE, afterwards)];
            serial += 1;
            c.run("BEGIN");
            for (sql, expected) in script.steps.iter().copied().chain(end) {
                let answer = c.answer(&sql.replace("'k'", &format!("'{serial}'")));
                assert_eq!(answer, expected, "{sql} in {:#?}", script.steps);
            }
        }
    }
}

#[test]
fn every_order_of_savepoints_and_calls_works() {
    try_every_order(CLAIM, 6, ["ID006", "execute"]);
}

#[test]
fn every_order_of_savepoints_and_calls_works_with_a_lease() {
    try_every_order(LEASE, 5, ["", "in_progress"]);
}

#[test]
fn outer_rollback_undoes_what_released_savepoints_did() {
    let [mut c] = connections();
    c.run(&format!(
        "BEGIN; {CLAIM}; SAVEPOINT a; SAVEPOINT b; {RELEASE}; {CHANGED}; RELEASE b;
         SAVEPOINT c; SAVEPOINT d; {COMPLETE}; SELECT idem_claim('s', 'other', 'f'); ROLLBACK TO a"
    ));
    c.steps(&[(CLAIM, "in_progress"), (COMPLETE, "t"), ("COMMIT", ""), (CLAIM, "replay")]);
}

#[test]
fn exception_block_undoes_only_its_own_calls() {
    let [mut c] = connections();
    let undone = |call: &str| {
        format!(
            "DO $$ BEGIN PERFORM {call}; RAISE 'no'; EXCEPTION WHEN raise_exception THEN END $$"
        )
    };
    c.steps(&[
        (&undone("idem_claim('s', 'k', 'f'), nonce_spend('s', 'n')"), ""),
        (&format!("{CLAIM}; {}", undone("idem_complete('s', 'k')")), "ID006"),
        (&format!("{CLAIM}; {}; {COMPLETE}", undone("idem_release('s', 'k')")), "execute\nt"),
        (SPEND, "t"),
        ("DO $$ BEGIN PERFORM nonce_spend('s', 'n'); EXCEPTION WHEN SQLSTATE 'ID003' THEN END $$", ""),
    ]);
}

#[test]
fn procedure_can_commit_and_roll_back_between_claims() {
    let [mut c] = connections();
    c.run(
        "CREATE PROCEDURE batch() LANGUAGE plpgsql AS $$ BEGIN
             FOR i IN 1..4 LOOP
                 PERFORM idem_claim('s', i::text, '');
                 IF i % 2 = 0 THEN PERFORM idem_complete('s', i::text); COMMIT; ELSE ROLLBACK; END IF;
             END LOOP;
         END $$",
    );
    c.run("CALL batch()");
    let outcomes = "SELECT idem_once('s', i::text) FROM generate_series(1, 4) i";
    c.expect(outcomes, "execute\nreplay\nexecute\nreplay");
}

#[test]
fn prepared_transaction_holds_its_key_and_nonce_until_it_ends() {
    for (end, outcome, spent) in [("COMMIT", "replay", "ID003"), ("ROLLBACK", "execute", "t")] {
        let [mut c, spender] = connections();
        let name = unique("prepared");
        c.run(&format!("BEGIN; {CLAIM}; {COMPLETE}; {SPEND}; PREPARE TRANSACTION '{name}'"));
        c.steps(&[(CLAIM, "in_progress"), (CHANGED, "mismatch"), (RELEASE, "ID005")]);
        let spending = spender.block_on(SPEND);
        c.run(&format!("{end} PREPARED '{name}'"));
        c.expect(ONCE, outcome);
        assert_eq!(spending.finish().0, spent);
    }
}

#[test]
fn no_claim_outlives_its_transaction_in_the_connection() {
    let [mut c] = connections();
    let name = unique("prepared");
    let prepare = format!("PREPARE TRANSACTION '{name}'");
    for end in ["ROLLBACK", "COMMIT", "COMMIT AND CHAIN", &prepare] {
        c.run("TRUNCATE idem.claims");
        c.expect(&format!("BEGIN; {LEASE}; {end}"), "execute");
        c.expect(
            "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'",
            "0",
        );
        c.probe(COMPLETE, "ID005");
    }
    c.run(&format!("COMMIT PREPARED '{name}'"));
    c.expect(COMPLETE, "ID005");
}

#[test]
fn one_transaction_holds_100000_keys() {
    let [mut c, mut other] = connections();
    let each =
        |call| format!("SELECT {call}, count(*) FROM generate_series(1, 100000) i GROUP BY 1");
    c.steps(&[
        ("BEGIN", ""),
        (&each("(idem_claim('s', i::text, 'f')).outcome"), "execute|100000"),
        ("SELECT count(*) < 100 FROM pg_locks WHERE pid = pg_backend_pid()", "t"),
    ]);
    other.expect("SELECT idem_once('s', '50000', 'f')", "in_progress");
    c.steps(&[(&each("idem_complete('s', i::text)"), "t|100000"), ("COMMIT", "")]);
    other.expect("SELECT count(completed_at) FROM idem.claims", "100000");
}

#[test]
fn read_only_transaction_cannot_admit_or_write() {
    let [mut c] = connections();
    let token = c.get("SELECT nonce_issue('s', '1 hour')");
    // Neither a replay nor a rejection writes, and both are refused all the same.
    c.run(&format!("{ONCE}; {SPEND}; SET default_transaction_read_only = on"));
    for call in WRITES.iter().chain(&["idem_gc()"]) {
        c.expect(&format!("SELECT {call}"), "25006");
    }
    c.expect(&format!("SELECT outcome, idem_scope(1) FROM nonce_peek('s', '{token}')"), "valid|1");
}

#[test]
fn calls_work_where_the_planner_would_go_parallel() {
    let [mut c] = connections();
    c.run(
        "CREATE TABLE t AS SELECT i::text FROM generate_series(1, 100) i;
         SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
         SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off",
    );
    for test in ["idem_once('s', i) = 'execute'", "nonce_spend('s', i)", "idem_scope(i, 1) > ''"] {
        c.expect(&format!("SELECT count(*) FROM t WHERE {test}"), "100");
    }
}
