//! What each call must answer, written from the documented rules and sharing no code with idem.
//!
//! Where the rules allow several answers, none of them changes anything.

use crate::schedule::{Call, Hours, KEYS, MAX_AGE, Proof, Request, Window};
use crate::state::{Id, Kind, Open, Record, State, Token, View};

const DEFAULT_TTL: Hours = 24;
const FOR_EVER: Hours = Hours::MAX;

/// The call waits for another transaction, which `lock_timeout` turns into this error.
const WAITS: &str = "55P03";
const NOT_HELD: &str = "ID005";
const IN_PROGRESS: &str = "in_progress|retry";
const MISMATCH: &str = "mismatch";

/// The answers allowed: a SQLSTATE, or the columns that are not NULL.
pub type Answers = Vec<String>;

fn any(answers: &[&str]) -> Answers {
    answers.iter().map(|&answer| answer.into()).collect()
}

fn column(name: &str, value: Option<impl ToString>) -> String {
    value.map_or(String::new(), |value| format!("|{name}:{}", value.to_string()))
}

#[derive(Default)]
pub struct Model {
    pub state: State,
    /// For each token, the key that it was for. One-time tokens have none.
    tokens: Vec<Option<usize>>,
}

impl Model {
    fn new_token(&mut self, key: Option<usize>) -> Token {
        self.tokens.push(key);
        self.tokens.len() - 1
    }

    fn recent_token(&self, key: Option<usize>, back: usize) -> Option<Token> {
        (0..self.tokens.len()).rev().filter(|&token| self.tokens[token] == key).nth(back)
    }

    /// The token that a call passes.
    pub fn token(&self, session: usize, call: Call) -> Option<Token> {
        match call {
            Call::Redeem { back } | Call::Peek { back } => self.recent_token(None, back),
            Call::Complete { key, proof, .. }
            | Call::Release { key, proof }
            | Call::Checkpoint { key, proof, .. } => match proof {
                Proof::None => None,
                Proof::Back(back) => self.recent_token(Some(key), back),
                Proof::Current => match self.state.view(session, Id::Key(key)) {
                    View::Own(record) => Some(record.open()?.lease?.1),
                    _ => Some(self.state.live(Id::Key(key))?.open()?.lease?.1),
                },
            },
            _ => None,
        }
    }

    pub fn call(&mut self, session: usize, call: Call) -> Answers {
        if self.state.transaction(session).read_only && !matches!(call, Call::Peek { .. }) {
            return any(&["25006"]);
        }
        let token = self.token(session, call);
        match call {
            Call::Claim { request, lease } => self.claim(session, request, lease),
            Call::Once(request) => self.once(session, request),
            Call::Complete { key, .. }
            | Call::Release { key, .. }
            | Call::Checkpoint { key, .. } => match self.held(session, key, token) {
                Ok(open) => self.proceed(session, Id::Key(key), open, call),
                Err(answers) => answers,
            },
            Call::Recover { lease } => self.recover(session, lease),
            Call::Spend { nonce, window, raises } => self.spend(session, nonce, window, raises),
            Call::Issue { ttl, payload } => {
                let token = self.new_token(None);
                self.state.write(session, Id::Token(token), ttl, Kind::Issued { payload });
                vec![format!("issued|token:{token}")]
            }
            Call::Redeem { .. } => self.redeem(session, token, true),
            Call::Peek { .. } => self.redeem(session, token, false),
        }
    }

    /// The lapsed claim that a request may take over, nothing if the key is free, or the refusal.
    fn admit(&self, session: usize, request: Request) -> Result<Option<Open>, Answers> {
        let same = |record: &Record| record.fingerprint() == Some(request.fingerprint);
        let (record, own) = match self.state.view(session, Id::Key(request.key)) {
            View::Absent => return Ok(None),
            View::Own(record) => (record, true),
            View::Committed(record) => (record, false),
            View::Busy { committed, written } => {
                return Err(if written.last().unwrap().iter().chain(&committed).any(same) {
                    any(&[IN_PROGRESS])
                } else if written.iter().flatten().any(same) {
                    // It has released this request, but could roll back to it.
                    any(&[IN_PROGRESS, MISMATCH])
                } else {
                    any(&[MISMATCH])
                });
            }
        };
        match record.kind {
            _ if !same(&record) => Err(any(&[MISMATCH])),
            Kind::Open(open) if !own && record.left <= 0 => Ok(Some(open)),
            Kind::Complete { response, fingerprint } => {
                let stored = ["response", "body", "format"].map(|name| column(name, response));
                Err(vec![format!(
                    "replay{}|operation:{}.{fingerprint}",
                    stored.concat(),
                    request.key
                )])
            }
            _ => Err(any(&[IN_PROGRESS])),
        }
    }

    /// Gives a claim to this transaction, and returns the columns that its holder gets.
    fn take(&mut self, session: usize, key: usize, open: Open, lease: Option<Hours>) -> String {
        let open = Open {
            lease: lease.map(|lease| (lease, self.new_token(Some(key)))),
            attempt: open.attempt + 1,
            claimant: self.state.transaction(session).number,
            ..open
        };
        self.state.write(session, Id::Key(key), lease.unwrap_or(0), Kind::Open(open));
        let token = column("token", open.lease.map(|lease| lease.1));
        format!("{token}|operation:{key}.{}{}", open.fingerprint, column("progress", open.progress))
    }

    fn claim(&mut self, session: usize, request: Request, lease: Option<Hours>) -> Answers {
        let (fingerprint, ttl) = (request.fingerprint, request.ttl.unwrap_or(DEFAULT_TTL));
        let (outcome, open) = match self.admit(session, request) {
            Err(answers) => return answers,
            Ok(Some(old)) => ("recover", Open { ttl: request.ttl.unwrap_or(old.ttl), ..old }),
            Ok(None) => (
                "execute",
                Open { fingerprint, ttl, lease: None, progress: None, attempt: 0, claimant: 0 },
            ),
        };
        vec![format!("{outcome}{}", self.take(session, request.key, open, lease))]
    }

    fn once(&mut self, session: usize, request: Request) -> Answers {
        match self.admit(session, request) {
            Err(answers) => answers.iter().map(|row| row.split('|').take(1).collect()).collect(),
            Ok(Some(_)) => any(&["in_progress"]),
            Ok(None) => {
                let done = Kind::Complete { fingerprint: request.fingerprint, response: None };
                let ttl = request.ttl.unwrap_or(DEFAULT_TTL);
                self.state.write(session, Id::Key(request.key), ttl, done);
                any(&["execute"])
            }
        }
    }

    fn held(&mut self, session: usize, key: usize, token: Option<Token>) -> Result<Open, Answers> {
        let transaction = self.state.transaction(session).number;
        let holds = |open: &Open| match token {
            Some(_) => open.lease.map(|lease| lease.1) == token,
            None => open.claimant == transaction,
        };
        match self.state.view(session, Id::Key(key)) {
            View::Absent => Err(any(&[NOT_HELD])),
            View::Own(record) | View::Committed(record) => {
                record.open().filter(holds).ok_or(any(&[NOT_HELD]))
            }
            // The token is good unless the other transaction commits.
            View::Busy { committed: Some(record), .. } if record.open().filter(holds).is_some() => {
                Err(any(&[WAITS]))
            }
            View::Busy { .. } => Err(any(&[WAITS, NOT_HELD])),
        }
    }

    fn proceed(&mut self, session: usize, id: Id, mut open: Open, call: Call) -> Answers {
        match call {
            Call::Complete { response, .. } => {
                let done =
                    Kind::Complete { fingerprint: open.fingerprint, response: Some(response) };
                self.state.write(session, id, open.ttl, done);
            }
            Call::Checkpoint { lease: Some(_), .. } if open.lease.is_none() => {
                return any(&["22023"]);
            }
            Call::Checkpoint { progress, lease, .. } => {
                open.progress = progress.or(open.progress);
                open.lease = open.lease.map(|(length, token)| (lease.unwrap_or(length), token));
                let left = open.lease.map_or(0, |lease| lease.0);
                self.state.write(session, id, left, Kind::Open(open));
            }
            _ => self.state.transaction(session).writes.push((id, None)),
        }
        any(&["t"])
    }

    fn recover(&mut self, session: usize, lease: Hours) -> Answers {
        let mut rows = Vec::new();
        for key in 0..KEYS {
            if let View::Committed(Record { left: ..=0, kind: Kind::Open(open) }) =
                self.state.view(session, Id::Key(key))
            {
                let columns = self.take(session, key, open, Some(lease));
                rows.push(format!("recovered|key:{key}{columns}|attempt:{}", open.attempt + 1));
            }
        }
        vec![rows.join("\n")]
    }

    fn spend(&mut self, session: usize, nonce: usize, window: Window, raises: bool) -> Answers {
        let [used, outside] = if raises { ["ID003", "ID004"] } else { ["f", "f"] };
        let ends = [window.issued.map(|issued| issued + MAX_AGE), window.expires];
        let left = ends.into_iter().flatten().min().map_or(FOR_EVER, |end| end + window.skew);
        let inside = left > 0 && window.issued.is_none_or(|issued| issued <= window.skew);
        let refusal = match self.state.view(session, Id::Nonce(nonce)) {
            View::Absent if inside => {
                self.state.write(session, Id::Nonce(nonce), left, Kind::Spent);
                return any(&["t"]);
            }
            View::Absent => outside,
            View::Busy { .. } => WAITS,
            View::Own(_) | View::Committed(_) => used,
        };
        if inside { any(&[refusal]) } else { any(&[refusal, outside]) }
    }

    fn redeem(&mut self, session: usize, token: Option<Token>, spends: bool) -> Answers {
        let Some(id) = token.map(Id::Token) else { return any(&["unknown"]) };
        let record = match self.state.view(session, id) {
            View::Absent => return any(&["unknown"]),
            View::Busy { committed: None, .. } => return any(&["unknown", WAITS]),
            View::Busy { .. } if spends => return any(&[WAITS]),
            View::Busy { committed: Some(record), .. }
            | View::Own(record)
            | View::Committed(record) => record,
        };
        let Kind::Issued { payload } = record.kind else { return any(&["used"]) };
        if spends {
            self.state.write(session, id, record.left, Kind::Redeemed);
        }
        vec![format!("{}|payload:{payload}", if spends { "redeemed" } else { "valid" })]
    }

    /// The state and, while the claim is open, the attempt.
    pub fn inspect(&self, key: usize) -> String {
        match self.state.live(Id::Key(key)) {
            None => String::new(),
            Some(Record { left, kind: Kind::Open(open) }) => {
                format!("{}|{}", if left > 0 { "running" } else { "lapsed" }, open.attempt)
            }
            Some(_) => "complete".into(),
        }
    }
}
