//! A connection whose answers are text, as `psql -At` would print them.

use crate::eventually;
use postgres::error::DbError;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};
use std::thread::JoinHandle;

pub struct Conn {
    pub client: Client,
    config: Config,
}

impl Conn {
    pub fn new(config: &Config) -> Result<Self, postgres::Error> {
        let mut config = config.clone();
        // PostgreSQL warns of a lock, pin or reference that a statement left behind.
        config.notice_callback(|notice| {
            let message = notice.message();
            assert!(!message.contains("leak") && !message.contains("not closed"), "{message}");
        });
        Ok(Self { client: config.connect(NoTls)?, config })
    }

    /// The rows of all statements, a line each, with `|` between columns and NULL as `NULL`.
    pub fn try_get(&mut self, sql: &str) -> Result<String, postgres::Error> {
        let lines: Vec<_> = (self.client.simple_query(sql)?.iter())
            .filter_map(|message| match message {
                SimpleQueryMessage::Row(row) => Some(
                    (0..row.len())
                        .map(|i| row.get(i).unwrap_or("NULL"))
                        .collect::<Vec<_>>()
                        .join("|"),
                ),
                _ => None,
            })
            .collect();
        Ok(lines.join("\n"))
    }

    #[track_caller]
    pub fn get(&mut self, sql: &str) -> String {
        match self.try_get(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}\nfailed: {error:?}"),
        }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.get(sql);
    }

    #[track_caller]
    pub fn number(&mut self, sql: &str) -> i64 {
        self.get(sql).parse().unwrap()
    }

    /// The rows or, if the statement fails, its SQLSTATE.
    #[track_caller]
    pub fn answer(&mut self, sql: &str) -> String {
        match self.try_get(sql) {
            Ok(rows) => rows,
            Err(error) => {
                error.code().unwrap_or_else(|| panic!("{sql}\nfailed: {error:?}")).code().into()
            }
        }
    }

    /// Asserts the [`Self::answer`].
    #[track_caller]
    pub fn expect(&mut self, sql: &str, expected: &str) {
        match self.try_get(sql) {
            Ok(rows) => assert_eq!(rows, expected, "{sql}"),
            Err(error) => {
                assert_eq!(error.code().map(|code| code.code()), Some(expected), "{sql}\n{error:?}")
            }
        }
    }

    #[track_caller]
    pub fn error(&mut self, sql: &str) -> DbError {
        self.try_get(sql).expect_err(sql).as_db_error().expect(sql).clone()
    }

    /// Waits until a query gives this answer.
    #[track_caller]
    pub fn until(&mut self, sql: &str, expected: &str) {
        eventually(&format!("{sql} gives {expected}"), || self.answer(sql) == expected);
    }

    /// Creates the extension from an earlier release's script.
    pub fn install_release(&mut self, version: &str) {
        let shared = self.get("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'");
        assert!(shared.starts_with(&std::env::var("IDEM_SANDBOX").unwrap()), "{shared}");
        let script = format!("idem--{version}.sql");
        let released = format!("{}/../sql/generated/{script}", env!("CARGO_MANIFEST_DIR"));
        std::fs::copy(released, format!("{shared}/extension/{script}")).unwrap();
        self.run(&format!("CREATE EXTENSION idem VERSION '{version}'"));
    }

    /// Sends a statement that must block, and returns once the server shows it waiting.
    #[track_caller]
    pub fn block_on(mut self, sql: &str) -> Pending {
        let mut watcher = Self::new(&self.config).unwrap();
        let pid = self.number("SELECT pg_backend_pid()");
        let text = sql.to_owned();
        let thread = std::thread::spawn(move || (self.answer(&text), self));
        let waiting = format!(
            "SELECT wait_event_type IN ('Lock', 'Extension') FROM pg_stat_activity WHERE pid = {pid}"
        );
        eventually(&format!("{sql} blocks"), || {
            thread.is_finished() || watcher.get(&waiting) == "t"
        });
        assert!(!thread.is_finished(), "{sql} did not block: {}", thread.join().unwrap().0);
        Pending { pid, thread }
    }
}

/// A statement that is waiting in the server.
pub struct Pending {
    pub pid: i64,
    thread: JoinHandle<(String, Conn)>,
}

impl Pending {
    /// Its [`Conn::answer`], and the connection.
    pub fn finish(self) -> (String, Conn) {
        self.thread.join().unwrap()
    }
}
