//! A primary with a synchronous standby, and the ways in which they fail.

use harness::{Cluster, eventually};
use std::fs;
use std::process::Command;

const DURABLE: &str = "
fsync = on
shared_preload_libraries = 'idem'
dynamic_shared_memory_type = mmap
";

/// A standby introduces itself by its `cluster_name`.
const SYNCHRONOUS: &str = "
cluster_name = 'pair'
synchronous_standby_names = 'pair'
wal_keep_size = 128MB
wal_retrieve_retry_interval = 50ms
";

pub struct Servers {
    pub primary: Cluster,
    standby: Option<Cluster>,
}

impl Servers {
    pub fn alone(settings: &str) -> Self {
        Self { primary: Cluster::start(&format!("{DURABLE}{settings}")), standby: None }
    }

    pub fn pair(settings: &str) -> Self {
        let mut servers = Self::alone(&format!("{SYNCHRONOUS}{settings}"));
        servers.add_standby();
        servers
    }

    pub fn add_standby(&mut self) {
        self.standby = Some(self.primary.standby(""));
        let mut conn = self.primary.connect("postgres");
        conn.until("SELECT sync_state FROM pg_stat_replication", "sync");
    }

    /// From now on, commits wait.
    pub fn stop_standby(&self) {
        self.standby.as_ref().unwrap().pg_ctl(&["stop", "-m", "immediate"]);
    }

    pub fn start_standby(&self) {
        self.standby.as_ref().unwrap().pg_ctl(&["start"]);
    }

    /// Kills every process of the primary, and starts it again.
    pub fn crash(&self) {
        kill(&self.primary, "KILL");
        // They name a process that may linger as a zombie, which looks alive to PostgreSQL.
        for lock in ["postmaster.pid", ".s.PGSQL.5432.lock"] {
            fs::remove_file(self.primary.data.join(lock)).unwrap();
        }
        self.primary.pg_ctl(&["start"]);
    }

    /// Kills the primary for good, and promotes the standby, which must have been stopped.
    pub fn fail_over(&mut self) {
        // SIGQUIT lets the postmaster return its shared memory, which no restart will.
        kill(&self.primary, "QUIT");
        self.assert_no_other_crash();
        self.start_standby();
        self.primary = self.standby.take().unwrap();
        self.primary.pg_ctl(&["promote"]);
    }

    pub fn assert_no_other_crash(&self) {
        for line in self.primary.log().lines() {
            let died = line.contains("terminated by signal") && !line.contains("signal 9");
            assert!(!died && !line.contains("PANIC"), "{line}");
        }
    }
}

fn signal(name: &str, pids: &[u32]) {
    // A child may have ended by itself.
    let mut kill = Command::new("sh");
    kill.args(["-c", "kill \"$@\"", "sh", "-s", name]).args(pids.iter().map(u32::to_string));
    kill.output().unwrap();
}

/// The state and the parent of a process that has not ended.
fn status(pid: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    let state = fields.next().filter(|&state| state != "Z")?;
    Some((state.into(), fields.next()?.parse().ok()?))
}

/// Sends SIGKILL to the postmaster's children, and `last` to the postmaster.
fn kill(cluster: &Cluster, last: &str) {
    let lock = fs::read_to_string(cluster.data.join("postmaster.pid")).unwrap();
    let postmaster = lock.lines().next().unwrap().parse().unwrap();
    // Stopped, it can neither start a child nor reap one, so the ids stay its children's.
    signal("STOP", &[postmaster]);
    eventually("the postmaster stops", || status(postmaster).unwrap().0 == "T");
    let mut pids: Vec<u32> = (fs::read_dir("/proc").unwrap().flatten())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&pid| status(pid).is_some_and(|(_, parent)| parent == postmaster))
        .collect();
    signal("KILL", &pids);
    signal(last, &[postmaster]);
    if last != "KILL" {
        signal("CONT", &[postmaster]);
    }
    pids.push(postmaster);
    eventually("the server is dead", || pids.iter().all(|&pid| status(pid).is_none()));
}
