//! Changing idem's tables while they are in use.

use crate::server::*;
use harness::{Conn, Db, eventually};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Sends the next key until told to stop. Every client sends the same ones, and so they race.
fn client(mut conn: Conn, done: &AtomicUsize, stop: &AtomicBool) {
    while !stop.load(Relaxed) {
        let key = done.load(Relaxed);
        let outcome = conn.get(&format!("BEGIN; SELECT outcome FROM idem_claim('s', '{key}', '')"));
        if outcome == "execute" {
            conn.run(&format!(
                "INSERT INTO effects VALUES ({key});
                 SELECT idem_complete('s', '{key}', '{key}'), nonce_spend('s', '{key}'),
                        idem_once('brief', '{key}', ttl => '1 ms')"
            ));
        }
        conn.run("COMMIT");
        if outcome != "in_progress" {
            done.fetch_max(key + 1, Relaxed);
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

#[test]
fn rewrites_and_index_builds_under_load_lose_and_repeat_nothing() {
    let (server, mut admin) = start(&[PRELOAD, EAGER]);
    admin.run("CREATE TABLE effects (key int)");
    let (done, stop) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    let commands = [
        "VACUUM FULL idem.claims",
        "VACUUM FULL idem.nonces",
        "REINDEX TABLE CONCURRENTLY idem.claims",
        "REINDEX TABLE CONCURRENTLY idem.nonces",
        "CREATE INDEX CONCURRENTLY by_scope ON idem.claims (scope, key)",
        "CREATE INDEX by_response ON idem.claims ((response::int)) WHERE scope = 's'",
        "CREATE INDEX by_time ON idem.claims USING brin (completed_at)",
        "CLUSTER idem.claims USING claims_pkey",
        "DROP INDEX CONCURRENTLY idem.by_scope",
        "VACUUM (FREEZE, ANALYZE) idem.claims",
    ];
    let answers = std::thread::scope(|threads| {
        let clients = [(); 3].map(|()| {
            let conn = server.connect("postgres");
            threads.spawn(move || client(conn, done, stop))
        });
        let answers = commands.map(|command| {
            let (answer, goal) = (admin.answer(command), done.load(Relaxed) + 20);
            eventually("the clients get on", || {
                done.load(Relaxed) >= goal || clients.iter().any(|client| client.is_finished())
            });
            answer
        });
        stop.store(true, Relaxed);
        answers
    });
    assert_eq!(answers, [""; 10]);

    let keys = done.load(Relaxed);
    admin.expect("SELECT count(*), count(DISTINCT key) FROM effects", &format!("{keys}|{keys}"));
    for query in [
        "SELECT count(*) FROM effects e, idem_claim('s', e.key::text, '') WHERE response::int = e.key",
        "SELECT count(*) FROM effects WHERE NOT nonce_try_spend('s', key::text)",
        "SET enable_seqscan = off; SELECT count(*) FROM idem.claims WHERE scope = 's' AND response::int >= 0",
    ] {
        admin.expect(query, &keys.to_string());
    }
    admin.until("SELECT count(*) FROM idem.claims WHERE scope = 'brief'", "0");
    assert_quiet(&server);
}

#[test]
fn connection_follows_the_extension_when_it_is_dropped_and_made_again() {
    let db = Db::new();
    let (mut user, mut other) = (db.connect(), db.connect());
    let calls = "SELECT idem_once('s', 'k'), nonce_try_spend('s', 'n')";
    let again = "DROP EXTENSION idem; CREATE EXTENSION idem";
    user.expect(calls, "execute|t");
    user.run(again);
    user.expect(calls, "execute|t");
    other.run(again);
    user.expect(calls, "execute|t");
    user.expect(&format!("BEGIN; {again}; {calls}; ROLLBACK"), "execute|t");
    user.expect(calls, "replay|f");
    other.run("DROP EXTENSION idem");
    user.expect(calls, "42883");
}

#[test]
fn dropping_the_extension_does_not_upset_the_worker() {
    let (server, mut admin) =
        start(&[PRELOAD, EAGER, "idem.gc_interval = '5ms'\nidem.gc_batch_size = 1"]);
    for _ in 0..10 {
        add_expired(&mut admin, 300);
        admin.until("SELECT count(*) < 300 FROM idem.claims", "t");
        admin.run("DROP EXTENSION idem");
        admin.run("CREATE EXTENSION idem");
    }
    await_passes(&mut admin, 1);
    assert_quiet(&server);
}
