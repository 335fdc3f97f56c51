//! Statements and steps that many tests share. Unless they say otherwise, the scope is `s`, the
//! key `k`, the fingerprint `f` and the nonce `n`.

use harness::{Conn, Db, run};
use std::sync::Barrier;

pub const CLAIM: &str = "SELECT outcome FROM idem_claim('s', 'k', 'f')";
pub const CHANGED: &str = "SELECT outcome FROM idem_claim('s', 'k', 'changed')";
pub const LEASE: &str = "SELECT outcome FROM idem_claim('s', 'k', 'f', lease => '1 hour')";
pub const WAIT: &str = "SELECT outcome FROM idem_claim('s', 'k', 'f', wait => '1 hour')";
pub const COMPLETE: &str = "SELECT idem_complete('s', 'k')";
pub const RELEASE: &str = "SELECT idem_release('s', 'k')";
pub const ONCE: &str = "SELECT idem_once('s', 'k', 'f')";
pub const SPEND: &str = "SELECT nonce_spend('s', 'n')";
pub const TRY_SPEND: &str = "SELECT nonce_try_spend('s', 'n')";

/// An interval that is over before the next statement.
pub const INSTANT: &str = "'1 microsecond'";

/// A call to each function that admits or writes.
pub const WRITES: [&str; 12] = [
    "idem_claim('s', 'k', 'f')",
    "idem_claim('s', 'k', 'f'::bytea)",
    "idem_claim('s', 'k', '{}'::jsonb)",
    "idem_once('s', 'k', 'f')",
    "idem_complete('s', 'k')",
    "idem_release('s', 'k')",
    "idem_checkpoint('s', 'k')",
    "idem_recover('s', '1 hour')",
    "nonce_spend('s', 'n')",
    "nonce_try_spend('s', 'n')",
    "nonce_issue('s', '1 hour')",
    "nonce_redeem('s', 't')",
];

/// Connections to a new database.
pub fn connections<const N: usize>() -> [Conn; N] {
    let db = Db::new();
    std::array::from_fn(|_| db.connect())
}

pub trait Steps {
    /// Asserts each statement's answer, in order.
    fn steps(&mut self, steps: &[(&str, &str)]);

    /// Asserts a statement's answer in a transaction that is rolled back.
    fn probe(&mut self, sql: &str, expected: &str);

    /// Claims a key with a lease, and returns the token.
    fn lease(&mut self, key: &str, lease: &str) -> String;

    fn now(&mut self) -> String;

    /// Whether idem reaches its tables through SQL statements, as it does on Citus.
    fn uses_statements(&mut self) -> bool;

    /// The levels at which racing writes cannot fail. A statement takes predicate locks, so for
    /// statements that leaves out SERIALIZABLE.
    fn levels_for_races(&mut self) -> &'static [&'static str] {
        &harness::ISOLATION_LEVELS[..if self.uses_statements() { 2 } else { 3 }]
    }
}

impl Steps for Conn {
    #[track_caller]
    fn steps(&mut self, steps: &[(&str, &str)]) {
        for (sql, expected) in steps {
            self.expect(sql, expected);
        }
    }

    #[track_caller]
    fn probe(&mut self, sql: &str, expected: &str) {
        self.steps(&[("BEGIN", ""), (sql, expected), ("ROLLBACK", "")]);
    }

    #[track_caller]
    fn lease(&mut self, key: &str, lease: &str) -> String {
        let token =
            self.get(&format!("SELECT token FROM idem_claim('s', '{key}', 'f', lease => {lease})"));
        assert_ne!(token, "NULL");
        token
    }

    fn now(&mut self) -> String {
        self.get("SELECT quote_literal(clock_timestamp()) || '::timestamptz'")
    }

    fn uses_statements(&mut self) -> bool {
        self.get("SELECT current_setting('idem.force_statements', true)::boolean") == "t"
    }
}

/// A call to `idem_complete`, `idem_release` or `idem_checkpoint` with a token.
pub fn with_token(verb: &str, token: &str) -> String {
    format!("SELECT idem_{verb}('s', 'k', token => '{token}')")
}

/// Starts `clients` connections together, and returns what each returned.
pub fn race<T: Send>(
    db: &Db,
    clients: usize,
    client: impl Fn(usize, &mut Conn) -> T + Sync,
) -> Vec<T> {
    let connections: Vec<_> = (0..clients).map(|_| db.connect()).collect();
    let (start, client) = (&Barrier::new(clients), &client);
    std::thread::scope(|scope| {
        let spawn = |(i, mut c)| {
            scope.spawn(move || {
                start.wait();
                client(i, &mut c)
            })
        };
        let threads: Vec<_> = connections.into_iter().enumerate().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn count(answers: &[String], answer: &str) -> usize {
    answers.iter().filter(|it| *it == answer).count()
}

/// A database's plain dump, and a new database restored from it.
pub fn dump_and_restore(db: &Db) -> (String, Db) {
    let file = format!("{}.sql", harness::unique(&format!("dump{}-", std::process::id())));
    let file = db.cluster.data.with_file_name(file);
    run(db.cluster.client("pg_dump").arg("-f").arg(&file).arg(&db.name));
    let copy = Db::empty("");
    let options = ["-Xq", "-v", "ON_ERROR_STOP=1", "-f"];
    run(db.cluster.client("psql").args(options).arg(&file).arg(&copy.name));
    (std::fs::read_to_string(file).unwrap(), copy)
}

pub fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}
