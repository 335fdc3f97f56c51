//! Starts real servers inside `scripts/sandbox`, and talks to them in plain text.

mod cluster;
mod conn;

pub use cluster::{Cluster, program, run};
pub use conn::{Conn, Pending};
pub use postgres;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub const ISOLATION_LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];

/// A name that no other test in this process has.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Waits for something that must happen, however slow the machine is.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !happened() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A database of its own with idem, on a server that a test program's tests share.
/// That server has no preload, and collection is off.
pub struct Db {
    pub cluster: &'static Cluster,
    pub name: String,
}

impl Db {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let db = Self::empty("");
        db.connect().run("CREATE EXTENSION idem");
        db
    }

    /// Without the extension. `options` are those of `CREATE DATABASE`.
    pub fn empty(options: &str) -> Self {
        static SHARED: OnceLock<Cluster> = OnceLock::new();
        let cluster = SHARED.get_or_init(|| Cluster::start("idem.gc_interval = 0"));
        let name = unique("db");
        cluster
            .connect("postgres")
            .run(&format!("CREATE DATABASE {name} TEMPLATE template0 {options}"));
        Self { cluster, name }
    }

    pub fn connect(&self) -> Conn {
        self.cluster.connect(&self.name)
    }

    /// Makes a role that can log in, and returns its name.
    pub fn new_role(&self) -> String {
        let role = unique("role");
        self.connect().run(&format!("CREATE ROLE {role} LOGIN"));
        role
    }

    pub fn connect_as(&self, role: &str) -> Conn {
        Conn::new(self.cluster.config(&self.name).user(role)).unwrap()
    }
}
