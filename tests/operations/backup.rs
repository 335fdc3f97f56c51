//! Keys, nonces and grants survive a dump and an upgrade.

use crate::records::{Records, SCHEMA, as_app};
use crate::server::*;
use harness::{Cluster, Conn, program, run};
use std::path::Path;

fn check_grants(server: &Cluster, database: &str) {
    let mut other = Conn::new(server.config(database).user("monitor")).unwrap();
    other.expect("SELECT idem_once('s', 'k')", "42501");
    other.expect("SELECT count(*) FROM idem.stats", "1");
}

const ROLES: &str = "CREATE ROLE app LOGIN; CREATE ROLE monitor LOGIN IN ROLE pg_monitor";

#[test]
fn records_and_grants_survive_plain_and_parallel_dumps() {
    let (server, mut admin) = start(&[PRELOAD, EAGER]);
    admin.run(&format!("{ROLES}; {SCHEMA}"));
    let records = Records::write(&mut as_app(&server, "postgres"));
    for (database, dump, restorer, restore) in [
        ("plain", &["-Fp"][..], "psql", &["-X", "-v", "ON_ERROR_STOP=1", "-f"][..]),
        ("parallel", &["-Fd", "-j2"], "pg_restore", &["--exit-on-error", "-j2"]),
    ] {
        let file = server.data.join(database);
        run(server.client("pg_dump").args(dump).args(["--no-sync", "-f"]).arg(&file));
        admin.run(&format!("CREATE DATABASE {database} TEMPLATE template0"));
        run(server.client(restorer).args(["-d", database]).args(restore).arg(&file));
        records.check(&mut as_app(&server, database));
        check_grants(&server, database);
    }
}

#[test]
fn restore_into_another_encoding_changes_only_keys_that_are_not_ascii() {
    let (server, mut admin) = start(&[]);
    let keys = "SELECT idem_once('s', 'plain'), idem_once('s', 'clé')";
    admin.run(keys);
    admin.run("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'");
    let file = server.data.join("dump");
    run(server.client("pg_dump").args(["-Fc", "--no-sync", "-f"]).arg(&file));
    run(server.client("pg_restore").args(["-d", "latin"]).arg(&file));
    server.connect("latin").expect(keys, "replay|execute");
}

#[test]
fn records_and_grants_survive_pg_upgrade() {
    let Some(old_programs) = std::env::var_os("IDEM_OLD_BINDIR") else {
        return skip("IDEM_OLD_BINDIR does not name the programs of an older sandbox");
    };
    let old_programs = Path::new(&old_programs);
    let (old, new) = (Cluster::reserve(), Cluster::reserve());
    let options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync", "-k"];
    run(program(old_programs.join("initdb")).args(options).arg(&old.data));
    run(program("initdb").args(options).arg(&new.data));
    let settings = format!("listen_addresses = ''\nfsync = off\n{PRELOAD}\n{EAGER}");
    new.configure(&settings);
    old.configure(&format!("{settings}\nunix_socket_directories = '{}'", old.data.display()));
    let old_pg_ctl = |action| {
        let mut pg_ctl = program(old_programs.join("pg_ctl"));
        run(pg_ctl
            .args([action, "-t", "300", "-D"])
            .arg(&old.data)
            .arg("-l")
            .arg(old.data.join("log")));
    };

    old_pg_ctl("start");
    let mut admin = old.connect("postgres");
    admin.run(&format!("{ROLES}; {SCHEMA}"));
    let records = Records::write(&mut as_app(&old, "postgres"));
    reload(&mut admin, "idem.gc_grace", "2d");
    add_expired(&mut admin, 5);
    old_pg_ctl("stop");

    let mut upgrade = program("pg_upgrade");
    upgrade.args(["-U", "postgres", "--no-sync", "-b"]).arg(old_programs);
    let output = upgrade.arg("-d").arg(&old.data).arg("-D").arg(&new.data).output().unwrap();
    let mut logs = program("/bin/sh");
    logs.args(["-c", "grep -A3 error: pg_upgrade_output.d/*/log/*dump_*.log"])
        .current_dir(&new.data);
    assert!(output.status.success(), "{output:?}\n{:?}", logs.output());
    let new = new.launch("");
    records.check(&mut as_app(&new, "postgres"));
    check_grants(&new, "postgres");
    new.connect("postgres").until("SELECT gc_rows FROM idem.stats", "15");
}
