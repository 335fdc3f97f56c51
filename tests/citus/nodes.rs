//! A scratch Citus cluster on 127.0.0.1.

use harness::{Cluster, Conn, Db, unique};
use std::net::TcpListener;
use std::sync::{Mutex, OnceLock};

pub const COORDINATOR: usize = 0;

/// An ordinary role with idem_grant, and the tables for its effects. `effects` has no unique key,
/// so that a duplicate shows.
pub const APPLICATION: &str = "
    CREATE ROLE app LOGIN;
    SELECT idem_grant('app');
    CREATE TABLE effects (scope text, key text);
    CREATE TABLE local_effects (scope text, key text);
    GRANT ALL ON effects, local_effects TO app;
    GRANT CREATE ON SCHEMA public TO app";

const SETTINGS: &str = "
shared_preload_libraries = 'citus, idem'
listen_addresses = '127.0.0.1'
wal_level = logical
max_worker_processes = 16
max_prepared_transactions = 200
citus.node_conninfo = 'sslmode=disable'
citus.local_hostname = '127.0.0.1'
citus.node_connection_timeout = '2min'
citus.shard_count = 4
citus.recover_2pc_interval = -1
idem.gc_interval = 0";

pub fn is_available() -> bool {
    static HAS_CITUS: OnceLock<bool> = OnceLock::new();
    let ask = "SELECT count(*) FROM pg_available_extensions WHERE name = 'citus'";
    *HAS_CITUS.get_or_init(|| Db::empty("").connect().number(ask) == 1)
}

pub fn start_node(settings: &str) -> Cluster {
    static USED: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let node = Cluster::start("");
    node.pg_ctl(&["stop"]);
    // The port is chosen late, to leave others little time to take it.
    let mut used = USED.lock().unwrap();
    let free = || TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let port = std::iter::repeat_with(free).find(|port| !used.contains(port)).unwrap();
    used.push(port);
    node.launch(&format!("port = {port}{SETTINGS}\n{settings}"))
}

/// The coordinator, then the workers.
pub struct Nodes(pub Vec<Cluster>);

impl Nodes {
    /// A cluster whose tables are distributed.
    pub fn start(settings: &str) -> Self {
        let mut nodes = Self(vec![start_node(settings)]);
        nodes.admin(COORDINATOR).run("CREATE EXTENSION citus");
        nodes.add_workers(settings);
        let mut admin = nodes.admin(COORDINATOR);
        admin.run("CREATE EXTENSION idem");
        APPLICATION.split(';').for_each(|statement| admin.run(statement));
        admin.expect("SELECT idem_distribute()", "t");
        admin.run("SELECT create_distributed_table('effects', 'key')");
        nodes
    }

    /// The cluster of the tests that leave it as they found it, and a scope for one of them.
    pub fn shared() -> (&'static Self, String) {
        static SHARED: OnceLock<Nodes> = OnceLock::new();
        (SHARED.get_or_init(|| Self::start("")), unique("scope") + "/")
    }

    pub fn add_workers(&mut self, settings: &str) {
        let port = self.0[COORDINATOR].port;
        (self.admin(COORDINATOR))
            .run(&format!("SELECT citus_set_coordinator_host('127.0.0.1', {port})"));
        for _ in 0..2 {
            let worker = self.join(settings);
            self.0.push(worker);
        }
        self.admin(COORDINATOR).run(&format!(
            "SELECT citus_set_node_property('127.0.0.1', {port}, 'shouldhaveshards', false)"
        ));
    }

    /// Starts a worker, and adds it to the cluster.
    pub fn join(&self, settings: &str) -> Cluster {
        let worker = start_node(settings);
        worker.connect("postgres").run("CREATE EXTENSION citus");
        let add = format!("SELECT citus_add_node('127.0.0.1', {})", worker.port);
        self.admin(COORDINATOR).run(&add);
        worker
    }

    pub fn admin(&self, node: usize) -> Conn {
        self.0[node].connect("postgres")
    }

    pub fn app(&self, node: usize) -> Conn {
        Conn::new(self.0[node].config("postgres").user("app")).unwrap()
    }

    /// A new key whose claim is stored on this worker.
    pub fn key_on(&self, worker: usize, scope: &str) -> String {
        let mut admin = self.admin(COORDINATOR);
        let is_there = |key: &String| {
            admin.run(&format!("BEGIN; SELECT idem_once('{scope}', '{key}')"));
            let id = admin.get(&format!(
                "SELECT id FROM idem.claims WHERE scope = '{scope}' AND key = '{key}'"
            ));
            admin.run("ROLLBACK");
            self.holder("idem.claims", &id) == worker
        };
        std::iter::repeat_with(|| unique("key")).find(is_there).unwrap()
    }

    /// The node that stores a table's rows with this value in its distribution column.
    pub fn holder(&self, table: &str, value: &str) -> usize {
        let port = self.admin(COORDINATOR).number(&format!(
            "SELECT nodeport FROM pg_dist_shard_placement
             WHERE shardid = get_shard_id_for_distribution_column('{table}', '{value}')"
        ));
        self.0.iter().position(|node| i64::from(node.port) == port).unwrap()
    }

    /// Runs a statement that must wait for a lock on some node, and meanwhile calls `release`.
    pub fn blocked(&self, conn: &mut Conn, sql: &str, release: impl FnOnce()) -> String {
        let pid = conn.get("SELECT citus_backend_gpid()");
        let waits = format!("SELECT count(*) > 0 FROM citus_lock_waits WHERE waiting_gpid = {pid}");
        let mut watcher = self.admin(COORDINATOR);
        std::thread::scope(|threads| {
            let statement = threads.spawn(|| conn.answer(sql));
            harness::eventually(&format!("{sql} blocks"), || {
                statement.is_finished() || watcher.answer(&waits) == "t"
            });
            assert!(!statement.is_finished(), "{sql} gave {:?}", statement.join());
            release();
            statement.join().unwrap()
        })
    }
}
