//! Many clients at once, in whatever order the machine runs them.

use crate::support::*;
use harness::{Db, ISOLATION_LEVELS};

const CLIENTS: usize = 16;
const KEYS: usize = 2000;

/// Four clients try each key, and `attempt(key)` runs the effect if it is admitted. The sequence
/// would show a second run that a rollback hid.
fn each_effect_runs_once(attempt: &str) {
    let db = Db::new();
    let mut c = db.connect();
    c.run(&format!(
        "CREATE TABLE effects (key text, run bigserial);
         CREATE FUNCTION attempt(key text) RETURNS void LANGUAGE plpgsql AS $$
         DECLARE claim record; BEGIN {attempt} END $$"
    ));
    for level in c.levels_for_races() {
        c.run("TRUNCATE effects RESTART IDENTITY");
        race(&db, CLIENTS, |client, c| {
            c.run(&format!("SET default_transaction_isolation = '{level}'"));
            for key in (client / 4..KEYS).step_by(CLIENTS / 4) {
                c.run(&format!("SELECT attempt('{level} {key}')"));
            }
        });
        c.expect(
            "SELECT count(*), count(DISTINCT key), (SELECT last_value FROM effects_run_seq)
             FROM effects",
            &format!("{KEYS}|{KEYS}|{KEYS}"),
        );
    }
}

#[test]
fn racing_claims_run_each_effect_once() {
    each_effect_runs_once(
        "claim := idem_claim('s', key, 'f');
         IF claim.outcome = 'execute' THEN
             INSERT INTO effects VALUES (key);
             PERFORM idem_complete('s', key, to_jsonb(key));
         ELSE
             ASSERT claim.outcome = 'in_progress'
                 OR claim.outcome = 'replay' AND claim.response = to_jsonb(key), claim;
         END IF;",
    );
}

#[test]
fn racing_spends_accept_each_nonce_once() {
    each_effect_runs_once(
        "IF nonce_try_spend('s', key) THEN INSERT INTO effects VALUES (key); END IF;",
    );
}

/// With no round trips, a client is often stopped between its lookup and its write.
#[test]
fn clients_in_step_admit_each_key_and_nonce_once() {
    const KEYS: usize = 30_000;
    let db = Db::new();
    let mut c = db.connect();
    c.run("CREATE SEQUENCE admitted; CREATE SEQUENCE turn");
    race(&db, 4, |client, c| {
        // One client always takes the key lock.
        c.run(&format!(
            "SET synchronous_commit = off; SET idem.force_statements = {}",
            client == 0
        ));
        c.run(&format!(
            "DO $$ DECLARE key int; BEGIN LOOP
                 key := (nextval('turn') - 1) / 4;
                 EXIT WHEN key >= {KEYS};
                 IF key % 20 = 0 THEN
                     PERFORM nextval('admitted') WHERE nonce_try_spend('s', key::text);
                 ELSIF key % 2 = 0 THEN
                     PERFORM nextval('admitted') WHERE idem_once('s', key::text) = 'execute';
                 ELSIF (idem_claim('s', key::text, '')).outcome = 'execute' THEN
                     PERFORM nextval('admitted'), idem_complete('s', key::text);
                 END IF;
                 COMMIT;
             END LOOP; END $$"
        ));
    });
    c.expect("SELECT last_value FROM admitted", &KEYS.to_string());
}

#[test]
fn concurrent_replays_never_see_in_progress() {
    let db = Db::new();
    db.connect().run(ONCE);
    race(&db, CLIENTS, |client, c| {
        c.run(&format!("SET default_transaction_isolation = '{}'", ISOLATION_LEVELS[client % 3]));
        (0..250).for_each(|_| c.expect(CLAIM, "replay"));
    });
}

#[test]
fn one_of_many_callers_recovers_a_lapsed_lease() {
    let db = Db::new();
    let mut c = db.connect();
    let levels = c.levels_for_races();
    (0..50).for_each(|key| _ = c.lease(&key.to_string(), INSTANT));
    let answers = race(&db, CLIENTS, |client, c| {
        c.run(&format!("SET default_transaction_isolation = '{}'", levels[client % levels.len()]));
        let claim =
            |key| format!("SELECT outcome FROM idem_claim('s', '{key}', 'f', NULL, '1 hour')");
        (0..50).map(|key| c.get(&claim(key))).collect::<Vec<_>>()
    });
    for key in 0..50 {
        let answers: Vec<_> = answers.iter().map(|client| client[key].clone()).collect();
        let counts = (count(&answers, "recover"), count(&answers, "in_progress"));
        assert_eq!(counts, (1, CLIENTS - 1), "{answers:?}");
    }
}

#[test]
fn takeover_racing_a_late_completion_has_one_winner() {
    let db = Db::new();
    let mut c = db.connect();
    let tokens: Vec<_> = (0..300).map(|key| c.lease(&key.to_string(), INSTANT)).collect();
    let turn = std::sync::Barrier::new(2);
    let answers = race(&db, 2, |client, c| {
        let step = |(key, token)| {
            turn.wait();
            c.answer(&match client {
                0 => format!("SELECT idem_complete('s', '{key}', token => '{token}')"),
                _ => format!("SELECT outcome FROM idem_claim('s', '{key}', 'f', NULL, '1 hour')"),
            })
        };
        tokens.iter().enumerate().map(step).collect::<Vec<_>>()
    });
    for (owner, taker) in answers[0].iter().zip(&answers[1]) {
        let pair = (owner.as_str(), taker.as_str());
        assert!(matches!(pair, ("t", "replay" | "in_progress") | ("ID005", "recover")), "{pair:?}");
    }
}

#[test]
fn one_of_many_clients_redeems_a_token() {
    let db = Db::new();
    let mut c = db.connect();
    for level in c.levels_for_races() {
        let tokens = c.get("SELECT nonce_issue('s', '1 hour') FROM generate_series(1, 20)");
        let answers = race(&db, CLIENTS, |_, c| {
            c.run(&format!("SET default_transaction_isolation = '{level}'"));
            let redeem =
                |token| c.get(&format!("SELECT outcome FROM nonce_redeem('s', '{token}')"));
            tokens.lines().map(redeem).collect::<Vec<_>>()
        });
        for token in 0..20 {
            let answers: Vec<_> = answers.iter().map(|client| client[token].clone()).collect();
            let counts = (count(&answers, "redeemed"), count(&answers, "used"));
            assert_eq!(counts, (1, CLIENTS - 1), "{answers:?}");
        }
    }
}

#[test]
fn collection_racing_reuse_never_removes_the_new_record() {
    let db = Db::new();
    let mut c = db.connect();
    c.run(&format!(
        "SELECT idem_once('s', i::text, 'old', {INSTANT}) FROM generate_series(0, 499) i"
    ));
    let answers = race(&db, 4, |client, c| {
        c.run("SET idem.gc_grace = 0");
        let step = |key| match client {
            0 => c.get("SELECT idem_gc(2)"),
            _ => c.get(&format!("SELECT idem_once('s', '{key}', 'new')")),
        };
        (0..500).map(step).collect::<Vec<_>>()
    })
    .concat();
    assert_eq!((count(&answers, "execute"), count(&answers, "mismatch")), (500, 0));
    c.expect(
        "SELECT DISTINCT idem_once('s', i::text, 'new') FROM generate_series(0, 499) i",
        "replay",
    );
}
