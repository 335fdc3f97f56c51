//! An open claim that waits in shared memory acts as one in the table does.

use crate::support::*;
use harness::{Cluster, Conn};

/// A server of its own, since databases share the seats.
fn server<const N: usize>() -> (Cluster, [Conn; N]) {
    let cluster = Cluster::start("idem.gc_interval = 0");
    cluster
        .connect("postgres")
        .run("CREATE EXTENSION idem; ALTER ROLE CURRENT_USER SET idem.force_statements = off");
    let connections = std::array::from_fn(|_| cluster.connect("postgres"));
    (cluster, connections)
}

const STORED: &str = "SELECT count(*) FROM idem.claims";
const WRITES_SO_FAR: &str = "SELECT n_tup_ins, n_tup_upd FROM pg_stat_xact_user_tables
                             WHERE relid = 'idem.claims'::regclass";

#[test]
fn usual_transaction_writes_its_row_once() {
    let (_server, [mut c, mut other]) = server();
    c.steps(&[("BEGIN", ""), (CLAIM, "execute"), (WRITES_SO_FAR, "0|0"), (CLAIM, "in_progress")]);
    other.steps(&[
        (CLAIM, "in_progress"),
        (CHANGED, "mismatch"),
        (COMPLETE, "ID005"),
        ("SELECT state FROM idem_inspect('s', 'k')", "running"),
    ]);
    c.steps(&[(COMPLETE, "t"), (WRITES_SO_FAR, "1|0")]);
    other.steps(&[(CLAIM, "in_progress"), (CHANGED, "mismatch")]);
    c.run("COMMIT");
    other.expect(CLAIM, "replay");
}

#[test]
fn seat_is_free_again_however_a_call_ends() {
    let (_server, [mut c, mut other]) = server();
    c.run("CREATE INDEX ON idem.claims ((1 / length(body)))");
    let fails = "SELECT idem_complete('s', 'k', body => '')";
    let name = harness::unique("prepared");
    for (sql, expected) in [
        (format!("BEGIN; {CLAIM}"), "execute"),
        (CLAIM.into(), "ID006"),
        (format!("{CLAIM}; {fails}"), "22012"),
        (format!("BEGIN; {CLAIM}; SAVEPOINT s; {COMPLETE}; COMMIT"), "execute\nt"),
        (
            format!("BEGIN; {CLAIM}; SAVEPOINT s; {RELEASE}; PREPARE TRANSACTION '{name}'"),
            "execute\nt",
        ),
        // These two take the key lock, and the second fails under it.
        (format!("{LEASE}; {COMPLETE}; {CLAIM}"), "execute\nt\nreplay"),
        (format!("{LEASE}; SELECT idem_checkpoint('s', 'k', lease => '1 h'); {fails}"), "22012"),
    ] {
        c.expect(&sql, expected);
        c.run("ROLLBACK");
        c.answer(&format!("COMMIT PREPARED '{name}'"));
        other.run("TRUNCATE idem.claims");
        other.probe(&format!("{CLAIM}; {STORED}"), "execute\n0");
    }
}

#[test]
fn others_see_what_a_savepoint_rollback_leaves() {
    let (_server, [mut c, mut other]) = server();
    c.expect(&format!("BEGIN; SAVEPOINT a; {CLAIM}"), "execute");
    for end in [COMPLETE, RELEASE, "SELECT idem_checkpoint('s', 'k', progress => '1')"] {
        c.expect(&format!("SAVEPOINT b; {end}; ROLLBACK TO b; {STORED}"), "t\n0");
        other.steps(&[(CLAIM, "in_progress"), (CHANGED, "mismatch")]);
    }
    c.run("ROLLBACK TO a");
    other.expect(ONCE, "execute");
}

#[test]
fn keys_that_share_a_seat_do_not_meet() {
    let (_server, [mut c, mut second, mut third]) = server();
    let pair = c.get(
        "SELECT FROM generate_series(1, 2000) i WHERE idem_once('s', i::text) IS NULL;
         SELECT min(key), max(key) FROM idem.claims GROUP BY right(id::text, 4) HAVING count(*) > 1 LIMIT 1",
    );
    let (a, b) = pair.split_once('|').unwrap();
    let on = |key: &str, sql: &str| sql.replace("'k'", &format!("'{key}'"));
    c.run("TRUNCATE idem.claims");
    c.expect(&on(a, &format!("BEGIN; {CLAIM}; {STORED}")), "execute\n0");
    second.expect(&on(b, &format!("BEGIN; {CHANGED}; {STORED}")), "execute\n1");
    third.steps(&[(&on(a, CLAIM), "in_progress"), (&on(b, CLAIM), "mismatch")]);
    c.run(&on(a, &format!("{COMPLETE}; COMMIT")));
    third.steps(&[(&on(a, CLAIM), "replay"), (&on(b, CHANGED), "in_progress")]);
}

#[test]
fn copy_of_a_database_does_not_see_its_claims() {
    let (server, [mut c]) = server();
    c.run("CREATE DATABASE copy TEMPLATE postgres");
    c.expect(&format!("BEGIN; {CLAIM}"), "execute");
    server.connect("copy").expect(ONCE, "execute");
}

#[test]
fn transaction_seats_one_claim_at_a_time() {
    let (_server, [mut c]) = server();
    c.steps(&[
        (&format!("BEGIN; {CLAIM}; {COMPLETE}; {STORED}"), "execute\nt\n1"),
        ("SELECT count(idem_claim('s', i::text, '')) FROM generate_series(1, 10) i", "10"),
        (STORED, "10"),
    ]);
}

#[test]
fn claim_is_held_whether_or_not_its_row_fits_a_seat() {
    let (_server, [mut c, mut other]) = server();
    let mut stored = Vec::new();
    for length in 300..400 {
        let sized = |sql: &str| sql.replace("'s'", &format!("repeat('s', {length})"));
        c.expect(&sized(&format!("TRUNCATE idem.claims; COMMIT; BEGIN; {CLAIM}")), "execute");
        stored.push(c.number(STORED));
        other.steps(&[(&sized(CLAIM), "in_progress"), (&sized(CHANGED), "mismatch")]);
        c.expect(&sized(&format!("{COMPLETE}; COMMIT; {CLAIM}")), "t\nreplay");
    }
    assert!(stored.is_sorted() && stored.contains(&0) && stored.contains(&1), "{stored:?}");
}

#[test]
fn nobody_writes_between_a_locked_lookup_and_its_write() {
    for outcome in ["execute", "recover"] {
        let (_server, [mut gate, mut first, second]) = server();
        if outcome == "recover" {
            gate.lease("k", INSTANT);
        }
        gate.run(
            "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
             CREATE TRIGGER pause BEFORE INSERT OR UPDATE ON idem.claims EXECUTE FUNCTION pause();
             SELECT pg_advisory_lock(1)",
        );
        first.run("SET idem.force_statements = on; BEGIN");
        let first = first.block_on(CLAIM);
        let second = second.block_on(LEASE);
        gate.run("SELECT pg_advisory_unlock(1)");
        let (answer, _open) = first.finish();
        assert_eq!((answer, second.finish().0), (outcome.into(), "in_progress".into()));
    }
}

#[test]
fn slow_completion_holds_nobody_up_even_after_a_caught_error() {
    let (_server, [mut gate, mut owner, mut duplicate]) = server();
    gate.run(
        "CREATE FUNCTION pause(bytea) RETURNS int LANGUAGE plpgsql IMMUTABLE STRICT
         AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN 0; END $$;
         CREATE INDEX ON idem.claims (pause(body));
         SELECT pg_advisory_lock(1)",
    );
    owner.run(&format!("BEGIN; {CLAIM}; SAVEPOINT s; ROLLBACK TO s; RELEASE s"));
    let owner = owner.block_on("SELECT idem_complete('s', 'k', body => '')");
    duplicate.expect(&format!("SET lock_timeout = 1; {CLAIM}"), "in_progress");
    gate.run("SELECT pg_advisory_unlock(1)");
    assert_eq!(owner.finish().0, "t");
}

#[test]
fn statements_see_a_seated_claim_and_let_it_finish() {
    let (_server, [mut c, mut other]) = server();
    c.expect(&format!("BEGIN; {CLAIM}; SET idem.force_statements = on"), "execute");
    other.run("SET idem.force_statements = on");
    other.steps(&[(CLAIM, "in_progress"), (CHANGED, "mismatch")]);
    c.steps(&[(COMPLETE, "t"), ("COMMIT", ""), (CLAIM, "replay")]);
}

#[test]
fn claim_cannot_commit_beside_a_row_that_was_inserted_by_hand() {
    let (_server, [mut c, mut restore]) = server();
    c.run(&format!("{ONCE}; CREATE TABLE dump AS TABLE idem.claims; TRUNCATE idem.claims"));
    c.expect(&format!("BEGIN; {CLAIM}; SAVEPOINT s"), "execute");
    restore.run("INSERT INTO idem.claims TABLE dump");
    c.steps(&[(COMPLETE, "23505"), ("ROLLBACK TO s", ""), ("COMMIT", "ID006")]);
}

#[test]
fn seated_claim_cannot_commit_even_if_the_count_of_open_claims_is_wrong() {
    let (_server, [mut c]) = server();
    c.run(&format!(
        "BEGIN; {CLAIM}; SELECT idem_once('s', 'b');
         UPDATE idem.claims SET completed_at = NULL; SELECT idem_complete('s', 'b')"
    ));
    c.expect("COMMIT", "ID006");
}
