//! Tables that an administrator has changed. A change either works or is refused; it never lets a
//! request through twice.

use crate::support::*;

/// Each table, a call that writes it, and that call's answer.
const TABLES: [(&str, &str, &str); 3] = [
    ("idem.claims", ONCE, "execute"),
    ("idem.nonces", TRY_SPEND, "t"),
    (
        "idem.tokens",
        "SELECT outcome FROM nonce_redeem('s', nonce_issue('s', '1 hour'))",
        "redeemed",
    ),
];

#[test]
fn change_that_idem_cannot_honour_is_refused() {
    let [mut c, mut admin] = connections();
    admin.run(
        "CREATE FUNCTION suppress() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TABLE parent (id uuid PRIMARY KEY);
         ALTER EXTENSION idem DROP VIEW idem.recovery_points; DROP VIEW idem.recovery_points",
    );
    for (change, undo) in [
        (
            "CREATE TRIGGER t BEFORE INSERT ON @ FOR EACH ROW EXECUTE FUNCTION suppress()",
            "DROP TRIGGER t ON @",
        ),
        (
            "CREATE TRIGGER t AFTER DELETE ON @ FOR EACH ROW EXECUTE FUNCTION suppress()",
            "DROP TRIGGER t ON @",
        ),
        (
            "ALTER TABLE @ ADD CONSTRAINT f FOREIGN KEY (id) REFERENCES parent",
            "ALTER TABLE @ DROP CONSTRAINT f",
        ),
        ("ALTER TABLE @ ADD CONSTRAINT c CHECK (false)", "ALTER TABLE @ DROP CONSTRAINT c"),
        ("ALTER TABLE @ SET UNLOGGED", "ALTER TABLE @ SET LOGGED"),
        (
            "ALTER TABLE @ ALTER expires_at TYPE timestamp",
            "ALTER TABLE @ ALTER expires_at TYPE timestamptz",
        ),
        ("ALTER TABLE @ RENAME expires_at TO x", "ALTER TABLE @ RENAME x TO expires_at"),
        ("ALTER TABLE @ DROP CONSTRAINT #_pkey", "ALTER TABLE @ ADD PRIMARY KEY (id)"),
        ("ALTER TABLE @ RENAME TO moved", "ALTER TABLE idem.moved RENAME TO #"),
        // Last, as a dropped column still has its place in the row.
        ("ALTER TABLE @ ADD COLUMN x integer", "SELECT 1"),
    ] {
        for (table, call, answer) in TABLES {
            let [change, undo] = [change, undo]
                .map(|sql| sql.replace('@', table).replace('#', &table["idem.".len()..]));
            // This also has the connection cache what it knows of the table.
            c.probe(call, answer);
            admin.run(&change);
            assert_eq!(c.answer(call), "55000", "{change}");
            admin.run(&undo);
        }
    }
}

#[test]
fn change_in_the_same_transaction_is_noticed() {
    let [mut c] = connections();
    c.probe(&format!("{CLAIM}; ALTER TABLE idem.claims ADD x integer; {COMPLETE}"), "55000");
    c.expect(ONCE, "execute");
}

#[test]
fn maintenance_and_extra_indexes_keep_every_record() {
    let [mut c, mut admin] = connections();
    let mut rounds = 0;
    for change in [
        "CREATE INDEX ON idem.claims USING brin (claimed_at)",
        "CREATE INDEX ON idem.claims (lower(key), scope) WHERE completed_at IS NOT NULL",
        "CREATE INDEX ON idem.claims USING gin (response)",
        "CREATE INDEX CONCURRENTLY ON idem.nonces USING hash (id)",
        "REINDEX TABLE CONCURRENTLY idem.claims",
        "REINDEX SCHEMA idem",
        "VACUUM FULL idem.claims, idem.nonces",
        "CLUSTER idem.claims USING claims_pkey",
    ] {
        rounds += 1;
        c.run("SELECT idem_once('s', 'warm'), nonce_try_spend('s', 'warm')");
        admin.run(change);
        c.expect(
            &format!(
                "SELECT outcome, idem_complete('s', '{rounds}', '[1]'), nonce_spend('s', '{rounds}')
                 FROM idem_claim('s', '{rounds}', '')"
            ),
            "execute|t|t",
        );
        c.expect(
            &format!(
                "SELECT DISTINCT idem_once('s', i::text), nonce_try_spend('s', i::text)
                 FROM generate_series(1, {rounds}) i"
            ),
            "replay|f",
        );
    }
    admin.run("SET enable_seqscan = off");
    admin.expect("SELECT count(*) FROM idem.claims WHERE response @> '1'", &rounds.to_string());
    admin.expect(
        "SELECT key FROM idem.claims WHERE lower(key) = '8' AND completed_at IS NOT NULL",
        "8",
    );
}

#[test]
fn claim_completes_after_its_table_is_rewritten() {
    let [mut c] = connections();
    c.run("SELECT idem_once('s', i::text) FROM generate_series(1, 100) i");
    c.run(&format!("BEGIN; {CLAIM}; CLUSTER idem.claims USING claims_pkey"));
    c.steps(&[("SELECT idem_complete('s', 'k', '1')", "t"), ("COMMIT", "")]);
    c.expect("SELECT key FROM idem.claims WHERE response IS NOT NULL", "k");
}
