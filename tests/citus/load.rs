//! A client on each node, all of which send the same keys in the same order until each is done.

use crate::nodes::{COORDINATOR, Nodes};
use harness::postgres::Error;
use harness::{Conn, eventually};
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

#[derive(Default)]
pub struct Load {
    /// Some client was told that each key below this is done.
    done: AtomicUsize,
    stop: AtomicBool,
    /// SQLSTATEs, with their messages.
    errors: Mutex<BTreeSet<(String, String)>>,
}

/// Stops the clients, also if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Load {
    pub fn during(nodes: &Nodes, scope: &str, test: impl FnOnce(&Self)) -> Self {
        let load = Self::default();
        std::thread::scope(|threads| {
            let _stop = Stop(&load.stop);
            for node in 0..nodes.0.len() {
                let (load, app) = (&load, nodes.app(node));
                threads.spawn(move || load.client(app, scope));
            }
            test(&load);
        });
        load
    }

    /// Waits until this many more keys are done.
    pub fn advance(&self, keys: usize) {
        let goal = self.done.load(Relaxed) + keys;
        eventually("the clients get on", || self.done.load(Relaxed) >= goal);
    }

    fn client(&self, mut app: Conn, scope: &str) {
        while !self.stop.load(Relaxed) {
            let key = self.done.load(Relaxed);
            match request(&mut app, scope, key) {
                Ok(true) => _ = self.done.fetch_max(key + 1, Relaxed),
                Ok(false) => {}
                Err(error) => {
                    let error = error.as_db_error().unwrap();
                    let seen = (error.code().code().into(), error.message().into());
                    self.errors.lock().unwrap().insert(seen);
                    app.run("ROLLBACK");
                }
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    }

    /// Each key has one effect and replays, and clients met no other errors than these.
    pub fn check(&self, nodes: &Nodes, scope: &str, allowed: &[&str]) {
        let (done, mut app) = (self.done.load(Relaxed), nodes.app(COORDINATOR));
        app.expect(
            &format!("SELECT count(*), count(DISTINCT key) FROM effects WHERE scope = '{scope}'"),
            &format!("{done}|{done}"),
        );
        app.expect(
            &format!(
                "SELECT count(*) FROM generate_series(0, {done} - 1) i, idem_claim('{scope}', i::text, 'f')
                 WHERE outcome = 'replay' AND response = to_jsonb(i)"
            ),
            &done.to_string(),
        );
        let errors = self.errors.lock().unwrap();
        assert!(errors.iter().all(|(code, _)| allowed.contains(&code.as_str())), "{errors:?}");
    }
}

/// Whether the key is done.
fn request(app: &mut Conn, scope: &str, key: usize) -> Result<bool, Error> {
    let outcome =
        app.try_get(&format!("BEGIN; SELECT outcome FROM idem_claim('{scope}', '{key}', 'f')"))?;
    if outcome == "execute" {
        app.try_get(&format!("INSERT INTO effects VALUES ('{scope}', '{key}')"))?;
        app.try_get(&format!("SELECT idem_complete('{scope}', '{key}', '{key}')"))?;
    }
    app.try_get("COMMIT")?;
    Ok(outcome != "in_progress")
}
