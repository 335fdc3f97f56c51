//! Moving to Citus, growing the cluster, and collecting for it.

use crate::load::Load;
use crate::nodes::{APPLICATION, COORDINATOR, Nodes, start_node};
use harness::{Conn, Db};

#[test]
fn distributing_needs_citus() {
    Db::new().connect().expect("SELECT idem_distribute()", "55000");
}

#[test]
fn one_server_becomes_a_cluster_with_its_keys_grants_and_open_connections() {
    needs_citus!();
    let mut nodes = Nodes(vec![start_node("")]);
    let mut admin = nodes.admin(COORDINATOR);
    admin.run(&format!("CREATE EXTENSION idem; {APPLICATION}"));
    let [mut idle, mut writer, late] = [(); 3].map(|()| nodes.app(COORDINATOR));
    let keys = |scope| {
        format!("SELECT DISTINCT idem_once('{scope}', i::text) FROM generate_series(1, 30) i")
    };
    idle.expect(&keys("before"), "execute");
    idle.run("SELECT nonce_spend('s', 'n')");
    let token = idle.get("SELECT nonce_issue('s', '1 hour')");
    let lease = idle.get("SELECT token FROM idem_claim('s', 'leased', 'f', lease => '1 hour')");

    admin.run("CREATE EXTENSION citus");
    nodes.add_workers("");
    let mut old_snapshot = nodes.app(COORDINATOR);
    old_snapshot.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    writer.expect(&format!("BEGIN; {}", keys("during")), "execute");
    let distributing = admin.block_on("SELECT idem_distribute()");
    let queued = late.block_on(&keys("during"));
    writer.run("COMMIT");
    let (answer, mut admin) = distributing.finish();
    assert_eq!([answer, queued.finish().0], ["t", "replay"]);
    admin.expect("SELECT idem_distribute()", "t");

    nodes.app(1).expect(&keys("after"), "execute");
    for mut app in [idle, writer, old_snapshot, nodes.app(1), nodes.app(2)] {
        for scope in ["before", "during", "after"] {
            app.expect(&keys(scope), "replay");
        }
        app.expect("SELECT nonce_try_spend('s', 'n')", "f");
        app.expect(&format!("SELECT outcome FROM nonce_peek('s', '{token}')"), "valid");
    }
    nodes.app(2).expect(&format!("SELECT idem_complete('s', 'leased', token => '{lease}')"), "t");
    admin.expect("SELECT pg_relation_size('idem.claims')", "0");
}

#[test]
fn keys_that_a_worker_took_by_itself_are_not_lost_to_distribution() {
    needs_citus!();
    let mut nodes = Nodes(vec![start_node("")]);
    let mut admin = nodes.admin(COORDINATOR);
    admin.run("CREATE EXTENSION citus");
    nodes.add_workers("");
    admin.run("CREATE EXTENSION idem");
    let mut worker = nodes.admin(1);
    worker.run("SELECT idem_once('s', 'stray')");
    admin.expect("SELECT idem_distribute()", "55000");
    worker.expect("SELECT idem_forget('s')", "1");
    admin.expect("SELECT idem_distribute()", "t");

    // This connection has used the worker's own heap.
    admin.expect("SELECT idem_once('s', 'k')", "execute");
    worker.expect("SELECT idem_once('s', 'k')", "replay");
}

#[test]
fn coordinator_uses_a_worker_that_has_no_metadata() {
    needs_citus!();
    let nodes = Nodes::start("");
    let port = nodes.0[1].port;
    nodes
        .admin(COORDINATOR)
        .run(&format!("SELECT stop_metadata_sync_to_node('127.0.0.1', {port})"));
    let keys = "SELECT DISTINCT idem_once('s', i::text) FROM generate_series(1, 30) i";
    for outcome in ["execute", "replay"] {
        nodes.app(COORDINATOR).expect(keys, outcome);
    }
}

#[test]
fn update_reaches_every_node() {
    needs_citus!();
    let mut nodes = Nodes(vec![start_node("")]);
    let mut admin = nodes.admin(COORDINATOR);
    admin.run("CREATE EXTENSION citus");
    nodes.add_workers("");
    admin.install_release("0.2.0");
    APPLICATION.split(';').for_each(|statement| admin.run(statement));
    let keys = "SELECT DISTINCT idem_once('s', i::text) FROM generate_series(1, 30) i";
    admin.expect(keys, "execute");
    admin.expect("SELECT idem_distribute()", "t");
    admin.run("ALTER EXTENSION idem UPDATE");
    (0..3).for_each(|node| nodes.app(node).expect(keys, "replay"));
}

#[test]
fn adding_a_node_and_rebalancing_under_load_repeats_no_effect() {
    needs_citus!();
    let nodes = Nodes::start("");
    let mut admin = nodes.admin(COORDINATOR);
    admin.run("ALTER TABLE effects REPLICA IDENTITY FULL");
    let mut added = None;
    let load = Load::during(&nodes, "s", |load| {
        load.advance(20);
        added = Some(nodes.join(""));
        admin.run("SELECT idem_distribute()");
        load.advance(20);
        admin.run(
            "SELECT rebalance_table_shards('idem.claims', rebalance_strategy => 'by_shard_count')",
        );
        // A move that blocks writes has the most of them waiting for its end.
        for _ in 0..4 {
            admin.run(
                "SELECT citus_move_shard_placement(shardid, p.nodename, p.nodeport, n.nodename, n.nodeport, 'block_writes')
                 FROM pg_dist_shard JOIN pg_dist_shard_placement p USING (shardid), pg_dist_node n
                 WHERE logicalrelid = 'idem.claims'::regclass AND n.groupid > 0 AND n.nodeport <> p.nodeport
                 ORDER BY shardid, n.nodeport LIMIT 1",
            );
            admin.run("CALL citus_cleanup_orphaned_resources()");
            load.advance(5);
        }
        admin.run(
            "SELECT rebalance_table_shards('idem.claims', rebalance_strategy => 'by_shard_count')",
        );
        admin.run(
            "SELECT rebalance_table_shards('effects', rebalance_strategy => 'by_shard_count',
                                                 shard_transfer_mode => 'block_writes')",
        );
        load.advance(20);
    });
    let added = added.unwrap();
    load.check(&nodes, "s", &[]);
    admin.expect("SELECT count(DISTINCT nodeport) FROM pg_dist_shard JOIN pg_dist_shard_placement USING (shardid)
         WHERE logicalrelid = 'idem.claims'::regclass", "3");
    let mut app = Conn::new(added.config("postgres").user("app")).unwrap();
    app.expect(
        "SELECT DISTINCT idem_once('s', i::text, 'f') FROM generate_series(0, 59) i",
        "replay",
    );
}

#[test]
fn only_the_coordinator_collects() {
    needs_citus!();
    let nodes =
        Nodes::start("idem.gc_interval = '200ms'\nidem.gc_grace = 0\nidem.gc_batch_size = 7");
    let mut app = nodes.app(1);
    app.run(
        "SELECT idem_once('s', i::text, ttl => '1 ms'), nonce_issue('s', '1 ms'), idem_once('live', i::text)
         FROM generate_series(1, 30) i",
    );
    let mut admin = nodes.admin(COORDINATOR);
    admin.until("SELECT gc_rows, backlog_rows FROM idem.stats", "60|0");
    admin.expect("SELECT count(*) FROM idem.claims", "30");
    for worker in [1, 2] {
        nodes.admin(worker).expect("SELECT gc_rows FROM idem.stats", "0");
    }
    for node in &nodes.0 {
        assert!(!node.log().contains("ERROR"), "{}", node.log());
    }
}
