//! A client's connection, which knows when a commit was not acknowledged.

use harness::postgres::{Client, Config, Error, NoTls, SimpleQueryMessage};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Debug)]
pub enum Failure {
    /// PostgreSQL reported success, but warned that it gave up waiting for the standby.
    Unconfirmed,
    Error(Error),
}

pub struct Link {
    client: Client,
    warned: Arc<AtomicBool>,
}

impl Link {
    pub fn open(mut config: Config) -> Option<Self> {
        let warned = Arc::new(AtomicBool::new(false));
        let flag = warned.clone();
        config.application_name("client").notice_callback(move |notice| {
            let message = notice.message();
            assert!(!message.contains("leak") && !message.contains("not closed"), "{message}");
            flag.fetch_or(message.contains("synchronous replication"), Ordering::Relaxed);
        });
        Some(Self { client: config.connect(NoTls).ok()?, warned })
    }

    /// The columns of all rows. NULL is empty.
    pub fn send(&mut self, sql: &str) -> Result<Vec<String>, Failure> {
        self.warned.store(false, Ordering::Relaxed);
        let mut columns = Vec::new();
        for message in self.client.simple_query(sql).map_err(Failure::Error)? {
            if let SimpleQueryMessage::Row(row) = message {
                columns.extend((0..row.len()).map(|i| row.get(i).unwrap_or_default().to_owned()));
            }
        }
        if self.warned.load(Ordering::Relaxed) { Err(Failure::Unconfirmed) } else { Ok(columns) }
    }
}
