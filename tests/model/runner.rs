//! Plays a schedule on a server and on the model, a step at a time, and compares their answers.

use crate::model::Model;
use crate::schedule::{Call, Control, FINGERPRINTS, KEYS, SESSIONS, Step};
use crate::sql;
use crate::state::Id;
use harness::{Cluster, Conn, ISOLATION_LEVELS};
use std::collections::{BTreeMap, HashMap};

/// The connection after the sessions', which never has a transaction open.
const OPERATOR: usize = SESSIONS;
const CONFLICT: &str = "40001";
const BEGIN: Control = Control::Begin { isolation: 0, read_only: false };

/// Only one statement runs at a time, so a wait for a lock would never end.
const SETTINGS: &str = "
lock_timeout = '1ms'
autovacuum = off
idem.gc_interval = 0
idem.gc_grace = 0
";

/// What was sent and answered, up to an answer that the model does not allow.
pub type Failure = String;

pub struct Runner {
    connections: Vec<Conn>,
    cluster: Cluster,
    uses_statements: bool,
    model: Model,
    /// The server's tokens, at the model's numbers.
    tokens: Vec<String>,
    /// The key and fingerprint that each operation id stands for.
    operations: HashMap<String, String>,
    transcript: String,
    /// The steps that ran. One that makes no sense where it stands is skipped.
    pub steps: usize,
    /// How often each outcome or SQLSTATE came.
    pub seen: BTreeMap<String, usize>,
}

fn is_error(answer: &str) -> bool {
    answer.len() == 5 && answer.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z'))
}

impl Runner {
    pub fn start() -> Self {
        let cluster = Cluster::start(SETTINGS);
        let mut connections: Vec<_> = (0..=OPERATOR).map(|_| cluster.connect("postgres")).collect();
        let operator = &mut connections[OPERATOR];
        operator.run("CREATE EXTENSION idem");
        let uses_statements = operator.get("SHOW idem.force_statements") == "on";
        let mut operations = HashMap::new();
        for (key, fingerprint) in (0..KEYS * FINGERPRINTS).map(|n| (n % KEYS, n / KEYS)) {
            let id = operator.get(&format!(
                "BEGIN; SELECT operation_id FROM idem_claim('s', '{key}', '{fingerprint}'); ROLLBACK"
            ));
            assert_eq!(operations.insert(id, format!("{key}.{fingerprint}")), None);
        }
        Self {
            connections,
            cluster,
            uses_statements,
            model: Model::default(),
            tokens: Vec::new(),
            operations,
            transcript: String::new(),
            steps: 0,
            seen: BTreeMap::new(),
        }
    }

    /// Plays a schedule on empty tables.
    pub fn play(&mut self, schedule: &[Step]) -> Result<(), Failure> {
        for connection in &mut self.connections {
            connection.run("ROLLBACK");
        }
        let operator = &mut self.connections[OPERATOR];
        for name in operator.get("SELECT gid FROM pg_prepared_xacts").lines() {
            operator.run(&format!("ROLLBACK PREPARED '{name}'"));
        }
        operator.run("DELETE FROM idem.claims; DELETE FROM idem.nonces; DELETE FROM idem.tokens");
        self.model = Model::default();
        self.tokens.clear();
        self.transcript.clear();
        schedule.iter().try_for_each(|&step| self.step(step))
    }

    fn step(&mut self, step: Step) -> Result<(), Failure> {
        let state = &mut self.model.state;
        let (sql, expected) = match step {
            Step::Call { session, call, guarded } => return self.call(session, call, guarded),
            Step::Control { session, control } if state.allows(session, control) => {
                self.steps += 1;
                return self.control(session, control);
            }
            Step::Control { .. } => return Ok(()),
            Step::Resolve { session, commit } => {
                let Some(transaction) = state.prepared[session].take() else { return Ok(()) };
                if commit {
                    state.commit(transaction);
                }
                (sql::resolve(session, commit), String::new())
            }
            Step::Age(hours) => {
                state.age(hours);
                (sql::age(hours), String::new())
            }
            Step::Inspect { key } if state.busy(Id::Key(key)) => return Ok(()),
            Step::Inspect { key } => (sql::inspect(key), self.model.inspect(key)),
            Step::Collect => ("SELECT idem_gc()".into(), state.collect().to_string()),
            Step::Vacuum => ("VACUUM idem.claims, idem.nonces, idem.tokens".into(), String::new()),
        };
        self.steps += 1;
        let answer = self.send(OPERATOR, &sql);
        self.check(&answer, &[expected])
    }

    fn control(&mut self, session: usize, control: Control) -> Result<(), Failure> {
        let sql = sql::control(session, control);
        if let Control::Disconnect = control {
            self.model.state.control(session, control);
            self.transcript += &format!("{session}: {sql}\n");
            let pid = self.connections[session].number("SELECT pg_backend_pid()");
            self.connections[session] = self.cluster.connect("postgres");
            self.connections[OPERATOR]
                .until(&format!("SELECT count(*) FROM pg_stat_get_activity({pid})"), "0");
            return Ok(());
        }
        let answer = self.send(session, &sql);
        let expected = if self.is_allowed_conflict(session, &answer) {
            self.model.state.control(session, Control::Rollback);
            CONFLICT
        } else {
            self.model.state.control(session, control)
        };
        self.check(&answer, &[expected.into()])
    }

    /// Statements take predicate locks, which the direct path does not.
    fn is_allowed_conflict(&self, session: usize, answer: &str) -> bool {
        let level = self.model.state.running[session].as_ref().map(|it| it.isolation);
        answer == CONFLICT
            && self.uses_statements
            && level.is_some_and(|level| ISOLATION_LEVELS[level] == "SERIALIZABLE")
    }

    fn call(&mut self, session: usize, call: Call, guarded: bool) -> Result<(), Failure> {
        self.steps += 1;
        let token = self.model.token(session, call).map(|token| self.tokens[token].as_str());
        let sql = sql::call(call, token);
        if self.model.state.running[session].is_none() {
            self.model.state.control(session, BEGIN);
            let mut allowed = self.model.call(session, call);
            if let refusal @ "ID006" = self.model.state.control(session, Control::Commit) {
                allowed = vec![refusal.into()];
            }
            let answer = self.send(session, &sql);
            return self.check(&answer, &allowed);
        }

        let sql = if guarded { format!("SAVEPOINT g; {sql}; RELEASE g") } else { sql };
        let answer = self.send(session, &sql);
        let allowed = match self.is_allowed_conflict(session, &answer) {
            true => vec![CONFLICT.into()],
            false => self.model.call(session, call),
        };
        self.check(&answer, &allowed)?;
        if !is_error(&answer) {
            Ok(())
        } else if guarded {
            let answer = self.send(session, "ROLLBACK TO g; RELEASE g");
            self.check(&answer, &[String::new()])
        } else if self.model.state.allows(session, Control::RollbackToSavepoint) {
            self.control(session, Control::RollbackToSavepoint)
        } else {
            self.control(session, Control::Rollback)
        }
    }

    /// The answer in the model's words.
    fn send(&mut self, connection: usize, sql: &str) -> String {
        let raw = self.connections[connection].answer(sql);
        if is_error(&raw) {
            // PostgreSQL reports an error before it rolls back.
            self.connections[connection].run("");
        }
        let rows: Vec<_> = (raw.lines())
            .map(|row| {
                let columns = row.split('|').filter(|&column| column != "NULL");
                columns.map(|column| self.translate(column)).collect::<Vec<_>>().join("|")
            })
            .collect();
        let answer = rows.join("\n");
        self.transcript += &format!("{connection}: {sql};  -- {answer}\n");
        answer
    }

    fn translate(&mut self, column: &str) -> String {
        match column.split_once(':') {
            Some(("token", token)) => {
                let number = self.tokens.iter().position(|known| known == token);
                self.tokens.push(token.into());
                format!("token:{}", number.unwrap_or(self.tokens.len() - 1))
            }
            Some(("operation", id)) if self.operations.contains_key(id) => {
                format!("operation:{}", self.operations[id])
            }
            _ => column.into(),
        }
    }

    fn check(&mut self, answer: &str, allowed: &[String]) -> Result<(), Failure> {
        if !allowed.iter().any(|allowed| allowed == answer) {
            return Err(format!("{}The model allows {allowed:?}.", self.transcript));
        }
        let outcome = answer.split('|').next().unwrap();
        if is_error(outcome) || outcome.starts_with(char::is_alphabetic) {
            *self.seen.entry(outcome.into()).or_default() += 1;
        }
        Ok(())
    }
}
