//! Servers that collect at once, and ways to watch them.

use harness::{Cluster, Conn, eventually};

pub const PRELOAD: &str = "shared_preload_libraries = 'idem'";
pub const EAGER: &str = "idem.gc_interval = '100ms'\nidem.gc_grace = 0";

pub const LAUNCHER: &str = "FROM pg_stat_activity WHERE backend_type = 'idem launcher'";
pub const COLLECTOR: &str = "FROM pg_stat_activity WHERE backend_type = 'idem collector'";
pub const ROWS: &str =
    "SELECT (SELECT count(*) FROM idem.claims), (SELECT count(*) FROM idem.nonces),
                               (SELECT count(*) FROM idem.tokens)";

/// A server with idem in the database `postgres`, and a connection to that.
pub fn start(settings: &[&str]) -> (Cluster, Conn) {
    let server = Cluster::start(&settings.join("\n"));
    let mut conn = server.connect("postgres");
    conn.run("CREATE EXTENSION idem");
    (server, conn)
}

pub fn add_database(server: &Cluster, name: &str) -> Conn {
    server.connect("postgres").run(&format!("CREATE DATABASE {name} TEMPLATE template0"));
    let mut conn = server.connect(name);
    conn.run("CREATE EXTENSION idem");
    conn
}

/// Changes a setting by a reload, and waits until this connection has it.
pub fn reload(conn: &mut Conn, name: &str, value: &str) {
    conn.run(&format!("ALTER SYSTEM SET {name} = '{value}'"));
    conn.run("SELECT pg_reload_conf()");
    conn.until(&format!("SHOW {name}"), value);
}

/// Adds rows to each table that expired a day ago. It calls no function of idem's, and so starts
/// no worker.
pub fn add_expired(conn: &mut Conn, rows: usize) {
    let each = format!("FROM generate_series(1, {rows}) i, (SELECT now() - interval '1 day') t(t)");
    conn.run(&format!(
        "INSERT INTO idem.claims SELECT gen_random_uuid(), t, t, '', 'old', i, t, t {each};
         INSERT INTO idem.nonces SELECT gen_random_uuid(), t {each};
         INSERT INTO idem.tokens SELECT gen_random_uuid(), t {each}"
    ));
}

/// Waits until the launcher has finished this many more passes over the connection's database.
pub fn await_passes(conn: &mut Conn, passes: usize) {
    for _ in 0..passes {
        let now = conn.get("SELECT clock_timestamp()");
        conn.until(&format!("SELECT last_gc_time > '{now}' FROM idem.stats"), "t");
    }
}

/// The id of a process, once there is one.
pub fn await_process(admin: &mut Conn, from: &str) -> i64 {
    let mut pid = None;
    eventually(from, || {
        pid = admin.get(&format!("SELECT min(pid) {from}")).parse().ok();
        pid.is_some()
    });
    pid.unwrap()
}

/// The memory that a process has written to and shares with no file, in kB.
pub fn memory(pid: i64) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    line.trim().strip_suffix(" kB")?.parse().ok()
}

#[track_caller]
pub fn assert_quiet(server: &Cluster) {
    let log = server.log();
    let is_loud = ["WARNING", "ERROR", "FATAL", "PANIC", "terminated by signal"];
    let is_ours = |line: &&str| !line.contains("the database system is");
    assert!(
        !log.lines().filter(is_ours).any(|line| is_loud.iter().any(|word| line.contains(word))),
        "{log}"
    );
}

/// Says, past the test runner's capture, that the current test did not run.
pub fn skip(why: &str) {
    use std::io::Write;
    let thread = std::thread::current();
    let line = format!("skipped {}: {why}\n", thread.name().unwrap_or("test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}
