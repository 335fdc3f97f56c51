//! A claim and its effects commit together, wherever each is stored.

use crate::nodes::{COORDINATOR, Nodes};
use harness::unique;

#[test]
fn claim_and_effects_on_all_shards_commit_or_roll_back_together() {
    needs_citus!();
    for (entry, holder) in [(COORDINATOR, 1), (1, 1), (1, 2)] {
        let (nodes, s) = Nodes::shared();
        let (mut app, mut other, k) = (nodes.app(entry), nodes.app(2), nodes.key_on(holder, &s));
        let count = format!("SELECT count(*) FROM effects WHERE scope = '{s}'");
        for (end, effects) in [("ROLLBACK", "0"), ("COMMIT", "20")] {
            app.expect(&format!("BEGIN; {count}"), "0");
            app.expect(&format!("SELECT outcome FROM idem_claim('{s}', '{k}', 'f')"), "execute");
            app.run(&format!("INSERT INTO effects SELECT '{s}', i FROM generate_series(1, 20) i"));
            app.run(&format!("SELECT idem_complete('{s}', '{k}'); {end}"));
            other.expect(&count, effects);
        }
        other.expect(&format!("SELECT idem_once('{s}', '{k}', 'f')"), "replay");
    }
}

#[test]
fn claim_left_open_takes_its_effects_with_it() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let mut app = nodes.app(COORDINATOR);
    app.run(&format!(
        "BEGIN; SELECT idem_claim('{s}', 'k', 'f'); INSERT INTO effects VALUES ('{s}', 'k')"
    ));
    app.expect("COMMIT", "ID006");
    app.expect(&format!("SELECT count(*) FROM effects WHERE scope = '{s}'"), "0");
    app.expect(&format!("SELECT idem_once('{s}', 'k')"), "execute");
}

#[test]
fn savepoint_undoes_a_claim_or_a_completion_on_another_node() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let mut app = nodes.app(COORDINATOR);
    let claim = format!("SELECT outcome, response FROM idem_claim('{s}', 'k', 'f')");
    app.expect(&format!("BEGIN; SAVEPOINT a; {claim}; ROLLBACK TO a"), "execute|NULL");
    app.expect(&claim, "execute|NULL");
    app.run(&format!("SAVEPOINT b; SELECT idem_complete('{s}', 'k', '1'); ROLLBACK TO b"));
    app.run(&format!("SELECT idem_complete('{s}', 'k', '2'); COMMIT"));
    nodes.app(1).expect(&claim, "replay|2");
}

/// Left to itself, Citus commits a lone remote write before the local transaction.
#[test]
fn commit_that_fails_on_the_entry_node_takes_the_key_with_it() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let (mut first, mut second) = (nodes.app(COORDINATOR), nodes.app(COORDINATOR));
    for conn in [&mut first, &mut second] {
        conn.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM local_effects");
    }
    second.run(&format!("SELECT idem_once('{s}', 'k')"));
    for conn in [&mut first, &mut second] {
        conn.run(&format!("INSERT INTO local_effects VALUES ('{s}', 'k')"));
    }
    first.run("COMMIT");
    second.expect("COMMIT", "40001");
    first.expect(&format!("SELECT idem_once('{s}', 'k')"), "execute");
}

/// Left to itself, Citus lets a write commit at once if it sees no transaction around it.
#[test]
fn failed_statement_takes_its_key_with_it_however_idem_was_called() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let mut app = nodes.app(COORDINATOR);
    let (inbox, consume) = (unique("inbox"), unique("consume"));
    app.run(&format!("CREATE TABLE {inbox} (key text)"));
    app.run(&format!(
        "CREATE FUNCTION {consume}() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN IF idem_once('{s}', NEW.key) = 'execute' THEN RAISE division_by_zero; END IF; RETURN NEW; END $$"
    ));
    app.run(&format!(
        "CREATE TRIGGER t AFTER INSERT ON {inbox} FOR EACH ROW EXECUTE FUNCTION {consume}()"
    ));
    app.expect(&format!("INSERT INTO {inbox} VALUES ('k')"), "22012");
    app.run("SET citus.function_opens_transaction_block = off");
    app.expect(&format!("SELECT 1 / (length(idem_once('{s}', 'k')) - length('execute'))"), "22012");
    app.expect(&format!("SELECT idem_once('{s}', 'k')"), "execute");
}

#[test]
fn prepare_transaction_is_refused_and_frees_the_key() {
    needs_citus!();
    let (nodes, s) = Nodes::shared();
    let mut app = nodes.app(COORDINATOR);
    app.run(&format!("BEGIN; SELECT idem_once('{s}', 'k')"));
    app.expect("PREPARE TRANSACTION 'p'", "0A000");
    app.expect(&format!("SELECT idem_once('{s}', 'k')"), "execute");
}
