//! Calls beside a shard move. They enter at a worker that is neither its source nor its target,
//! where Citus keeps sending a transaction to the copy that it first reached.

use crate::nodes::{COORDINATOR, Nodes};

const SOURCE: usize = 1;
const TARGET: usize = 2;
const ENTRY: usize = 3;

/// A cluster, and a statement that moves all its records from the source to the target.
fn start() -> (Nodes, String) {
    let mut nodes = Nodes::start("");
    nodes.0.push(nodes.join(""));
    nodes.admin(COORDINATOR).run("SELECT idem_distribute()");
    let [source, target] = [SOURCE, TARGET].map(|node| nodes.0[node].port);
    let move_shards = format!(
        "SELECT count(citus_move_shard_placement(shardid, nodename, {source}, nodename, {target}, 'block_writes')) > 0
         FROM pg_dist_shard JOIN pg_dist_shard_placement USING (shardid)
         WHERE logicalrelid::text LIKE 'idem.%' AND nodeport = {source}"
    );
    (nodes, move_shards)
}

/// Runs `sql` as a move ends, and returns the cluster and the answer.
fn as_a_move_ends(sql: &str) -> (Nodes, String) {
    let (nodes, move_shards) = start();
    let mut admin = nodes.admin(COORDINATOR);
    admin.expect(&format!("BEGIN; {move_shards}"), "t");
    let transaction = format!("BEGIN; {sql}; COMMIT");
    let answer = nodes.blocked(&mut nodes.app(ENTRY), &transaction, || admin.run("COMMIT"));
    (nodes, answer)
}

#[test]
fn claims_that_waited_for_a_move_replay_everywhere() {
    needs_citus!();
    let claims = "SELECT DISTINCT idem_once('s', i::text) FROM generate_series(1, 30) i";
    let (nodes, answer) = as_a_move_ends(claims);
    assert_eq!(answer, "execute");
    (COORDINATOR..=ENTRY).for_each(|node| nodes.app(node).expect(claims, "replay"));
}

#[test]
fn nonces_that_waited_for_a_move_are_spent_everywhere() {
    needs_citus!();
    let spends = "SELECT DISTINCT nonce_try_spend('s', i::text) FROM generate_series(1, 30) i";
    let (nodes, answer) = as_a_move_ends(spends);
    assert_eq!(answer, "t");
    (COORDINATOR..=ENTRY).for_each(|node| nodes.app(node).expect(spends, "f"));
}

#[test]
fn tokens_that_waited_for_a_move_can_be_redeemed() {
    needs_citus!();
    let (nodes, tokens) =
        as_a_move_ends("SELECT array_agg(nonce_issue('s', '1 hour')) FROM generate_series(1, 30)");
    let redeem =
        format!("SELECT DISTINCT outcome FROM unnest('{tokens}'::text[]) t, nonce_redeem('s', t)");
    nodes.app(COORDINATOR).expect(&redeem, "redeemed");
}

#[test]
fn move_waits_for_a_transaction_that_has_only_looked() {
    needs_citus!();
    let (nodes, move_shards) = start();
    let claim = format!("SELECT idem_once('s', '{}')", nodes.key_on(SOURCE, "s"));
    let mut app = nodes.app(ENTRY);
    app.expect(&claim, "execute");
    app.expect(&format!("BEGIN; {claim}"), "replay");
    let moved = nodes.blocked(&mut nodes.admin(COORDINATOR), &move_shards, || app.run("COMMIT"));
    assert_eq!(moved, "t");
    app.expect(&claim, "replay");
}

#[test]
fn transaction_that_reaches_the_old_copy_must_run_again() {
    needs_citus!();
    let (nodes, move_shards) = start();
    let claim = format!("SELECT idem_once('s', '{}')", nodes.key_on(SOURCE, "s"));
    // Each reaches the shard, and is left with no lock on it. After a scan by a second role, lookups
    // reach the new copy, but writes do not.
    let rolled_back = format!("SAVEPOINT s; {claim}; ROLLBACK TO s");
    let scan = "SELECT count(*) FROM idem.claims";
    let two_roles = format!("{scan}; SET ROLE app; {scan}; RESET ROLE");
    nodes.admin(COORDINATOR).run("GRANT SELECT ON idem.claims TO app");
    let begin = |node, sql| {
        let mut conn = nodes.admin(node);
        conn.run(&format!("BEGIN; {sql}"));
        conn
    };
    let early = [&rolled_back, scan, &two_roles].map(|sql| begin(ENTRY, sql));
    let mut on_coordinator = begin(COORDINATOR, &rolled_back);
    nodes.admin(COORDINATOR).expect(&move_shards, "t");
    for mut conn in early {
        conn.expect(&claim, "40001");
        conn.run("ROLLBACK");
    }
    on_coordinator.expect(&format!("{claim}; COMMIT"), "execute");
    nodes.app(ENTRY).expect(&claim, "replay");
}

#[test]
fn wait_for_a_lease_gives_way_to_a_move() {
    needs_citus!();
    let (nodes, move_shards) = start();
    let (key, mut owner) = (nodes.key_on(SOURCE, "s"), nodes.app(TARGET));
    let token =
        owner.get(&format!("SELECT token FROM idem_claim('s', '{key}', '', lease => '1 hour')"));
    let waiting =
        nodes.app(ENTRY).block_on(&format!("SELECT idem_once('s', '{key}', wait => '1 hour')"));
    nodes.admin(COORDINATOR).expect(&move_shards, "t");
    assert_eq!(waiting.finish().0, "40P01");
    owner.expect(&format!("SELECT idem_complete('s', '{key}', token => '{token}')"), "t");
}
