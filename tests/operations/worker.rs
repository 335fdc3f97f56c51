//! The faults that users of other extensions' workers have reported.

use crate::server::*;
use harness::{Cluster, Conn, eventually};
use std::process::Command;

/// A server whose collector is in the middle of a long pass over the database `busy`.
fn mid_pass() -> (Cluster, Conn) {
    let (server, mut admin) = start(&[PRELOAD, "idem.gc_interval = 0\nidem.gc_batch_size = 1"]);
    let mut busy = add_database(&server, "busy");
    add_expired(&mut busy, 5_000);
    // Statements fire a trigger, by which the pass is made to outlast any test.
    busy.run(
        "ALTER DATABASE busy SET idem.force_statements = on;
         CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN PERFORM pg_sleep(0.1); RETURN NULL; END';
         CREATE TRIGGER nap AFTER DELETE ON idem.claims EXECUTE FUNCTION nap()",
    );
    reload(&mut admin, "idem.gc_interval", "100ms");
    await_collector(&mut admin);
    (server, admin)
}

fn await_collector(admin: &mut Conn) -> i64 {
    await_process(admin, &format!("{COLLECTOR} AND datname = 'busy' AND wait_event = 'PgSleep'"))
}

#[test]
fn every_database_is_collected_including_new_ones_but_no_template() {
    let (server, mut first) = start(&[PRELOAD, EAGER]);
    first.run("CREATE DATABASE without_idem TEMPLATE template0");
    first.run("CREATE DATABASE mould TEMPLATE template0 IS_TEMPLATE true");
    let mut template = server.connect("mould");
    template.run("CREATE EXTENSION idem");
    add_expired(&mut template, 1);
    template.run("SELECT idem_once('s', 'k')");
    let mut later = add_database(&server, "later");
    for conn in [&mut first, &mut later] {
        add_expired(conn, 20);
        conn.until(ROWS, "0|0|0");
    }
    await_passes(&mut later, 2);
    template.expect(ROWS, "2|1|1");
    template.expect("SELECT last_gc_time FROM idem.stats", "NULL");
    assert_quiet(&server);
}

#[test]
fn busy_collector_blocks_no_copying_renaming_or_dropping_of_its_database() {
    let (server, mut admin) = mid_pass();
    for command in [
        "CREATE DATABASE copy TEMPLATE busy",
        "ALTER DATABASE busy RENAME TO other; ALTER DATABASE other RENAME TO busy",
        "DROP DATABASE busy",
    ] {
        await_collector(&mut admin);
        admin.run(command);
    }
    await_passes(&mut admin, 2);
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}

#[test]
fn backlog_in_one_database_starves_no_other_and_gets_one_collector() {
    let (server, mut admin) = mid_pass();
    let pid = await_collector(&mut admin);
    let mut other = add_database(&server, "other");
    add_expired(&mut other, 3);
    other.until(ROWS, "0|0|0");
    admin.expect(
        &format!("SELECT pid {COLLECTOR} AND datname = 'busy' AND query <> ''"),
        &pid.to_string(),
    );
}

#[test]
fn terminated_or_cancelled_workers_come_back() {
    let (_server, mut admin) = mid_pass();
    for signal in ["pg_terminate_backend", "pg_cancel_backend"] {
        let collector = await_collector(&mut admin);
        admin.run(&format!("SELECT {signal}({collector})"));
        eventually("another collector runs", || await_collector(&mut admin) != collector);
    }
    let launcher = admin.get(&format!("SELECT pid {LAUNCHER}"));
    admin.run(&format!("SELECT pg_terminate_backend({launcher})"));
    admin.until(&format!("SELECT pid <> {launcher} {LAUNCHER}"), "t");
    await_passes(&mut admin, 1);
}

#[test]
fn reload_stops_a_pass_under_way() {
    let (server, mut admin) = mid_pass();
    reload(&mut admin, "idem.gc_interval", "0");
    admin.until(&format!("SELECT count(*) {COLLECTOR}"), "0");
    server.connect("busy").expect("SELECT count(*) > 0 FROM idem.claims", "t");
}

#[test]
fn workers_do_not_outlive_the_postmaster() {
    let (server, mut admin) = mid_pass();
    let workers = [await_process(&mut admin, LAUNCHER), await_collector(&mut admin)];
    if memory(workers[0]).is_none() {
        return skip("there is no /proc");
    }
    let pid_file = server.data.join("postmaster.pid");
    let postmaster = std::fs::read_to_string(&pid_file).unwrap();
    let postmaster = postmaster.lines().next().unwrap();
    assert!(
        Command::new("sh").args(["-c", "kill -KILL $0", postmaster]).status().unwrap().success()
    );
    std::fs::remove_file(pid_file).unwrap();
    eventually("the workers exit", || workers.iter().all(|pid| memory(*pid).is_none()));
}

#[test]
fn waiting_workers_hang_neither_a_barrier_nor_a_shutdown() {
    let (server, mut admin) = mid_pass();
    // The launcher first waits for a collector, and then for its next round. Since PostgreSQL 15,
    // dropping a database waits until every process has answered a barrier.
    for (interval, shutdown) in [("100ms", "fast"), ("1h", "smart")] {
        reload(&mut admin, "idem.gc_interval", interval);
        admin.run("CREATE DATABASE brief TEMPLATE template0");
        admin.run("SET statement_timeout = '2min'");
        admin.run("DROP DATABASE brief");
        drop(admin);
        server.pg_ctl(&["restart", "-m", shutdown]);
        admin = server.connect("postgres");
    }
    admin.until(&format!("SELECT count(*) {LAUNCHER}"), "1");
}

#[test]
fn launcher_outlasts_a_lack_of_slots_and_says_so_once() {
    // One slot for the launcher, and one that a parallel query takes.
    let settings =
        "max_worker_processes = 2\nmax_logical_replication_workers = 0\nidem.gc_interval = 0";
    let (server, mut admin) = start(&[PRELOAD, EAGER, settings]);
    let launcher = await_process(&mut admin, LAUNCHER);
    let mut hog = server.connect("postgres");
    let hog_pid = hog.get("SELECT pg_backend_pid()");
    hog.run("SELECT set_config(name, 'on', false) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query')");
    let hog = std::thread::spawn(move || hog.answer("SELECT pg_sleep(600)"));
    await_process(&mut admin, "FROM pg_stat_activity WHERE backend_type = 'parallel worker'");

    add_expired(&mut admin, 1);
    reload(&mut admin, "idem.gc_interval", "10ms");
    let complaints = || server.log().matches("could not start idem's collector").count();
    eventually("the launcher complains", || complaints() > 0);
    admin.run("SELECT pg_sleep(0.3)");
    assert_eq!(complaints(), 1);
    admin.expect("SELECT ok FROM idem_doctor() WHERE check_name = 'worker_slots'", "f");

    admin.run(&format!("SELECT pg_cancel_backend({hog_pid})"));
    assert_eq!(hog.join().unwrap(), "57014");
    admin.until(ROWS, "0|0|0");
    assert_eq!(await_process(&mut admin, LAUNCHER), launcher);
}

#[test]
fn autovacuum_hears_of_the_collectors_deletes() {
    let (_server, mut admin) = start(&[PRELOAD, EAGER, "autovacuum_naptime = 1"]);
    add_expired(&mut admin, 500);
    admin.until(
        "SELECT count(*) FROM pg_stat_all_tables
         WHERE schemaname = 'idem' AND n_tup_del = 500 AND autovacuum_count > 0",
        "3",
    );
}

#[test]
fn read_only_database_and_locked_table_are_passed_over_in_silence() {
    let (server, mut admin) = start(&[PRELOAD, EAGER, "idem.gc_interval = 0"]);
    let (mut frozen, mut locked) =
        (add_database(&server, "frozen"), add_database(&server, "locked"));
    admin.run("ALTER DATABASE frozen SET default_transaction_read_only = on");
    add_expired(&mut frozen, 1);
    add_expired(&mut locked, 1);
    locked.run("BEGIN; LOCK idem.nonces");
    reload(&mut admin, "idem.gc_interval", "50ms");
    await_passes(&mut admin, 3);
    admin.expect(&format!("SELECT count(*) {COLLECTOR} AND wait_event = 'relation'"), "0");
    frozen.expect(ROWS, "1|1|1");

    admin.run("ALTER DATABASE frozen RESET ALL");
    locked.run("COMMIT");
    frozen.until(ROWS, "0|0|0");
    locked.until(ROWS, "0|0|0");
    assert_quiet(&server);
}

#[test]
fn collector_works_under_a_servers_strict_defaults() {
    let strict = "default_transaction_isolation = serializable\nsynchronous_standby_names = absent";
    let (server, mut admin) = start(&[PRELOAD, "idem.gc_interval = 0\nidem.gc_batch_size = 2"]);
    add_expired(&mut admin, 10);
    server.configure(&format!("{strict}\n{EAGER}"));
    server.pg_ctl(&["restart"]);
    server.connect("postgres").until(ROWS, "0|0|0");
}

#[test]
fn memory_does_not_grow_with_rounds_or_batches() {
    let (_server, mut admin) =
        start(&[PRELOAD, "idem.gc_interval = '1ms'\nidem.gc_batch_size = 1"]);
    let launcher = await_process(&mut admin, LAUNCHER);
    await_passes(&mut admin, 10);
    let Some(before) = memory(launcher) else { return skip("there is no /proc") };
    await_passes(&mut admin, 100);
    let after = memory(launcher).unwrap();
    assert!(after <= before + 64, "the launcher grew from {before} to {after} kB");

    // It is measured whenever it is seen, so a slow watcher only makes the test weaker.
    add_expired(&mut admin, 15_000);
    let mut sizes = Vec::new();
    eventually("the backlog is gone", || {
        let warm = format!(
            "SELECT pid {COLLECTOR} AND backend_start < now() - interval '20ms' AND query <> ''"
        );
        sizes.extend(admin.get(&warm).parse().ok().and_then(memory));
        admin.get("SELECT count(*) FROM (SELECT FROM idem.tokens LIMIT 1) t") == "0"
    });
    let growth = sizes.iter().max().zip(sizes.first()).map_or(0, |(most, first)| most - first);
    assert!(growth < 1500, "the collector grew: {sizes:?}");
}

#[test]
fn no_worker_runs_in_binary_upgrade_mode() {
    for preload in [PRELOAD, ""] {
        let (server, mut admin) = start(&[preload, "idem.gc_interval = 0"]);
        add_expired(&mut admin, 1);
        server.configure(EAGER);
        server.pg_ctl(&["restart", "-o", "-b"]);
        let mut admin = server.connect("postgres");
        admin.run("SELECT idem_once('s', 'k'), pg_sleep(0.5)");
        admin.expect(&format!("SELECT count(*) {LAUNCHER}"), "0");
        admin.expect(ROWS, "2|1|1");
    }
}
