//! A scratch server.

use crate::{Conn, unique};
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const DEFAULTS: &str = "
listen_addresses = ''
max_connections = 200
max_prepared_transactions = 50
fsync = off
timezone = 'UTC'
";

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this through make"))
}

/// One of the sandbox's programs, or any other by its full path, run as the servers' owner.
pub fn program(name: impl AsRef<Path>) -> Command {
    let owner = variable("IDEM_OWNER");
    let (user, group) = owner.split_once(':').unwrap();
    let mut command = Command::new(Path::new(&variable("IDEM_BINDIR")).join(name));
    command.uid(user.parse().unwrap()).gid(group.parse().unwrap());
    command.current_dir(variable("IDEM_SANDBOX")).env_remove("RUST_BACKTRACE");
    command
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, err] =
        [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    assert!(output.status.success(), "{command:?} failed:\n{out}{err}");
    out
}

/// It listens on a socket in its data directory, and is stopped and removed when dropped.
pub struct Cluster {
    pub data: PathBuf,
    pub port: u16,
}

impl Cluster {
    /// `settings` are lines for postgresql.conf. So is `$IDEM_TEST_SETTINGS`, which is read last.
    pub fn start(settings: &str) -> Self {
        let cluster = Self::reserve();
        let options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
        run(program("initdb").args(options).arg(&cluster.data));
        cluster.configure(DEFAULTS);
        cluster.launch(settings)
    }

    /// A streaming standby of this server.
    pub fn standby(&self, settings: &str) -> Self {
        let standby = Self::reserve();
        let options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-D"];
        run(self.client("pg_basebackup").args(options).arg(&standby.data));
        for ours in ["log".into(), format!(".s.PGSQL.{}.lock", self.port)] {
            fs::remove_file(standby.data.join(ours)).unwrap();
        }
        standby.launch(settings)
    }

    /// A place for a server whose data directory the caller makes.
    pub fn reserve() -> Self {
        let name = unique(&format!("data{}-", std::process::id()));
        Self { data: Path::new(&variable("IDEM_SANDBOX")).join(name), port: 5432 }
    }

    /// Configures a data directory, and starts its server.
    pub fn launch(mut self, settings: &str) -> Self {
        if let Some(port) = settings.lines().find_map(|line| line.trim().strip_prefix("port = ")) {
            self.port = port.parse().unwrap();
        }
        let extra = std::env::var("IDEM_TEST_SETTINGS").unwrap_or_default();
        let socket = self.data.display();
        self.configure(&format!("unix_socket_directories = '{socket}'\n{settings}\n{extra}"));
        self.pg_ctl(&["start"]);
        self
    }

    /// Appends to postgresql.conf.
    pub fn configure(&self, settings: &str) {
        let mut file =
            OpenOptions::new().append(true).open(self.data.join("postgresql.conf")).unwrap();
        writeln!(file, "{settings}").unwrap();
    }

    fn pg_ctl_command(&self, arguments: &[&str]) -> Command {
        let mut command = program("pg_ctl");
        command
            .args(arguments)
            .args(["-t", "300", "-D"])
            .arg(&self.data)
            .arg("-l")
            .arg(self.data.join("log"));
        command
    }

    /// Runs pg_ctl, which waits for the result: `["restart", "-m", "immediate"]`.
    #[track_caller]
    pub fn pg_ctl(&self, arguments: &[&str]) {
        let output = self.pg_ctl_command(arguments).output().unwrap();
        assert!(output.status.success(), "pg_ctl {arguments:?}: {output:?}\n{}", self.log());
    }

    /// A client program that connects here.
    pub fn client(&self, name: &str) -> Command {
        let mut command = program(name);
        command
            .env("PGHOST", &self.data)
            .env("PGPORT", self.port.to_string())
            .env("PGUSER", "postgres");
        command
    }

    pub fn config(&self, database: &str) -> postgres::Config {
        let mut config = postgres::Config::new();
        config.host_path(&self.data).port(self.port).user("postgres").dbname(database);
        config
    }

    #[track_caller]
    pub fn connect(&self, database: &str) -> Conn {
        Conn::new(&self.config(database))
            .unwrap_or_else(|error| panic!("{error:?}\n{}", self.log()))
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.data.join("log")).unwrap_or_default()).into_owned()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // It may have been stopped already.
        _ = self.pg_ctl_command(&["stop", "-m", "immediate"]).output();
        _ = fs::remove_dir_all(&self.data);
    }
}
