//! The model's records and transactions: a map of what is committed, and a log for each writer.

use crate::schedule::{Control, Hours, SESSIONS};
use std::collections::BTreeMap;

const ABANDON_AFTER: Hours = 7 * 24;

/// Tokens are numbered in the order in which they are handed out.
pub type Token = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Id {
    Key(usize),
    Nonce(usize),
    Token(Token),
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// The hours left of its lease if it has one, and otherwise of its life.
    pub left: Hours,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Open(Open),
    Complete { fingerprint: usize, response: Option<u16> },
    Spent,
    Issued { payload: u16 },
    Redeemed,
}

#[derive(Clone, Copy, Debug)]
pub struct Open {
    pub fingerprint: usize,
    pub ttl: Hours,
    pub lease: Option<(Hours, Token)>,
    pub progress: Option<u16>,
    pub attempt: u32,
    /// The transaction that claimed or recovered it.
    pub claimant: u64,
}

impl Record {
    pub fn expired(&self) -> bool {
        match self.kind {
            Kind::Open(open) => self.left + open.ttl.max(ABANDON_AFTER) <= 0,
            _ => self.left <= 0,
        }
    }

    pub fn open(&self) -> Option<Open> {
        if let Kind::Open(open) = self.kind { Some(open) } else { None }
    }

    pub fn fingerprint(&self) -> Option<usize> {
        match self.kind {
            Kind::Open(Open { fingerprint, .. }) | Kind::Complete { fingerprint, .. } => {
                Some(fingerprint)
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Transaction {
    pub number: u64,
    pub isolation: usize,
    pub read_only: bool,
    /// `None` removes a record.
    pub writes: Vec<(Id, Option<Record>)>,
    /// The length of `writes` at each.
    pub savepoints: Vec<usize>,
}

impl Transaction {
    fn versions(&self, id: Id) -> Vec<Option<Record>> {
        self.writes.iter().filter(|write| write.0 == id).map(|write| write.1).collect()
    }

    fn leaves_a_claim_open(&self) -> bool {
        let last: BTreeMap<_, _> = self.writes.iter().copied().collect();
        last.values().flatten().filter_map(Record::open).any(|open| open.lease.is_none())
    }
}

/// A record as one session finds it.
pub enum View {
    Absent,
    Committed(Record),
    /// Written by this transaction, so neither expired nor lapsed.
    Own(Record),
    /// Another transaction has written these versions, the last one last.
    Busy {
        committed: Option<Record>,
        written: Vec<Option<Record>>,
    },
}

#[derive(Default)]
pub struct State {
    committed: BTreeMap<Id, Record>,
    pub running: [Option<Transaction>; SESSIONS],
    pub prepared: [Option<Transaction>; SESSIONS],
    begun: u64,
}

impl State {
    /// The committed record, if it has not expired.
    pub fn live(&self, id: Id) -> Option<Record> {
        self.committed.get(&id).copied().filter(|record| !record.expired())
    }

    fn versions(&self, id: Id) -> Vec<Option<Record>> {
        let transactions = self.running.iter().chain(&self.prepared).flatten();
        transactions.flat_map(|transaction| transaction.versions(id)).collect()
    }

    pub fn busy(&self, id: Id) -> bool {
        !self.versions(id).is_empty()
    }

    pub fn view(&self, session: usize, id: Id) -> View {
        if let Some(own) = self.running[session].as_ref().and_then(|own| own.versions(id).pop()) {
            own.map_or(View::Absent, View::Own)
        } else if self.busy(id) {
            View::Busy { committed: self.live(id), written: self.versions(id) }
        } else {
            self.live(id).map_or(View::Absent, View::Committed)
        }
    }

    pub fn transaction(&mut self, session: usize) -> &mut Transaction {
        self.running[session].as_mut().unwrap()
    }

    pub fn write(&mut self, session: usize, id: Id, left: Hours, kind: Kind) {
        self.transaction(session).writes.push((id, Some(Record { left, kind })));
    }

    pub fn allows(&self, session: usize, control: Control) -> bool {
        let Some(transaction) = &self.running[session] else {
            return matches!(control, Control::Begin { .. });
        };
        match control {
            Control::Begin { .. } => false,
            Control::ReleaseSavepoint | Control::RollbackToSavepoint => {
                !transaction.savepoints.is_empty()
            }
            Control::Prepare => self.prepared[session].is_none(),
            _ => true,
        }
    }

    /// Returns the SQLSTATE, or nothing.
    pub fn control(&mut self, session: usize, control: Control) -> &'static str {
        if let Control::Begin { isolation, read_only } = control {
            self.begun += 1;
            self.running[session] = Some(Transaction {
                number: self.begun,
                isolation,
                read_only,
                ..Default::default()
            });
            return "";
        }
        let mut transaction = self.running[session].take().unwrap();
        match control {
            Control::Savepoint => transaction.savepoints.push(transaction.writes.len()),
            Control::ReleaseSavepoint => _ = transaction.savepoints.pop(),
            Control::RollbackToSavepoint => {
                transaction.writes.truncate(*transaction.savepoints.last().unwrap());
            }
            Control::Commit | Control::Prepare if transaction.leaves_a_claim_open() => {
                return "ID006";
            }
            Control::Commit => {
                self.commit(transaction);
                return "";
            }
            Control::Prepare => {
                self.prepared[session] = Some(transaction);
                return "";
            }
            _ => return "",
        }
        self.running[session] = Some(transaction);
        ""
    }

    pub fn commit(&mut self, transaction: Transaction) {
        for (id, record) in transaction.writes {
            match record {
                Some(record) => self.committed.insert(id, record),
                None => self.committed.remove(&id),
            };
        }
    }

    fn idle(&self) -> Vec<Id> {
        self.committed.keys().copied().filter(|&id| !self.busy(id)).collect()
    }

    pub fn age(&mut self, hours: Hours) {
        for id in self.idle() {
            self.committed.get_mut(&id).unwrap().left -= hours;
        }
    }

    /// Returns how many records it removed.
    pub fn collect(&mut self) -> usize {
        let mut expired = self.idle();
        expired.retain(|id| self.committed[id].expired());
        expired.iter().filter_map(|id| self.committed.remove(id)).count()
    }
}
