//! Random schedules. Any step may follow any other, so any part of a schedule is one too.

use fastrand::Rng;

pub const SESSIONS: usize = 4;
pub const KEYS: usize = 3;
pub const FINGERPRINTS: usize = 2;

/// Zero stands for one microsecond, which is over by the next step. No schedule runs for an hour,
/// so any other span ends only through [`Step::Age`].
pub type Hours = i64;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A `guarded` call has a savepoint of its own. Any other failure rolls back to the last one.
    Call {
        session: usize,
        call: Call,
        guarded: bool,
    },
    Control {
        session: usize,
        control: Control,
    },
    /// Ends the transaction that this session prepared, from another connection.
    Resolve {
        session: usize,
        commit: bool,
    },
    /// Time passes for each committed record that no transaction is changing.
    Age(Hours),
    Inspect {
        key: usize,
    },
    Collect,
    Vacuum,
}

#[derive(Clone, Copy, Debug)]
pub enum Control {
    Begin { isolation: usize, read_only: bool },
    Savepoint,
    ReleaseSavepoint,
    RollbackToSavepoint,
    Commit,
    Rollback,
    Prepare,
    Disconnect,
}

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Claim {
        request: Request,
        lease: Option<Hours>,
    },
    Once(Request),
    Complete {
        key: usize,
        proof: Proof,
        response: u16,
    },
    Release {
        key: usize,
        proof: Proof,
    },
    Checkpoint {
        key: usize,
        proof: Proof,
        progress: Option<u16>,
        lease: Option<Hours>,
    },
    Recover {
        lease: Hours,
    },
    Spend {
        nonce: usize,
        window: Window,
        raises: bool,
    },
    Issue {
        ttl: Hours,
        payload: u16,
    },
    /// Of the last token issued, or one that many before it.
    Redeem {
        back: usize,
    },
    Peek {
        back: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub key: usize,
    pub fingerprint: usize,
    pub ttl: Option<Hours>,
    pub wait: bool,
}

/// Which token a call passes.
#[derive(Clone, Copy, Debug)]
pub enum Proof {
    None,
    /// That of the record as this session knows it.
    Current,
    /// The last one handed out for the key, or one that many before it, even if rolled back.
    Back(usize),
}

/// A proof's times, counted from now.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub issued: Option<Hours>,
    pub expires: Option<Hours>,
    pub skew: Hours,
}

pub const MAX_AGE: Hours = 2;

const LEASES: [Option<Hours>; 5] = [None, None, Some(0), Some(0), Some(2)];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn generate(seed: u64, length: usize) -> Vec<Step> {
    let mut rng = Rng::with_seed(seed);
    // Few sessions and keys make long stories about one record; many make conflicts.
    let (sessions, keys) = (rng.usize(2..=SESSIONS), rng.usize(1..=KEYS));
    let mut schedule = Vec::new();
    while schedule.len() < length {
        let step = step(&mut rng, sessions, keys);
        schedule.push(step);
        // By chance alone, few claims would be followed up before their transaction ends.
        if let Step::Call { session, call: Call::Claim { request, .. }, .. } = step
            && rng.u32(..3) == 0
        {
            let call = owners_call(&mut rng, request.key);
            schedule.push(Step::Call { session, call, guarded: rng.bool() });
        }
    }
    schedule
}

fn step(rng: &mut Rng, sessions: usize, keys: usize) -> Step {
    let session = rng.usize(..sessions);
    match rng.u32(..1000) {
        0..600 => Step::Call { session, call: call(rng, keys), guarded: rng.bool() },
        600..880 => Step::Control { session, control: control(rng) },
        880..930 => Step::Resolve { session, commit: rng.bool() },
        930..970 => Step::Age(pick(rng, &[1, 1, 2, 2, 22, 24, 166, 168, 240])),
        970..985 => Step::Inspect { key: rng.usize(..keys) },
        985..999 => Step::Collect,
        _ => Step::Vacuum,
    }
}

fn control(rng: &mut Rng) -> Control {
    match rng.u32(..200) {
        0..66 => Control::Begin { isolation: rng.usize(..3), read_only: rng.u32(..30) == 0 },
        66..94 => Control::Savepoint,
        94..104 => Control::ReleaseSavepoint,
        104..128 => Control::RollbackToSavepoint,
        128..174 => Control::Commit,
        174..187 => Control::Rollback,
        187..199 => Control::Prepare,
        _ => Control::Disconnect,
    }
}

fn call(rng: &mut Rng, keys: usize) -> Call {
    let key = rng.usize(..keys);
    let request = Request {
        key,
        fingerprint: pick(rng, &[0, 0, 0, 1]),
        ttl: pick(rng, &[None, Some(0), Some(0), Some(2), Some(240)]),
        wait: rng.u32(..20) == 0,
    };
    let lease = pick(rng, &LEASES);
    let (value, back) = (rng.u16(..), pick(rng, &[0, 0, 1, 2]));
    match rng.u32(..100) {
        0..30 => Call::Claim { request, lease },
        30..35 => Call::Once(request),
        35..60 => owners_call(rng, key),
        60..66 => Call::Recover { lease: lease.unwrap_or(2) },
        66..82 => Call::Spend { nonce: key, window: window(rng), raises: rng.bool() },
        82..87 => Call::Issue { ttl: pick(rng, &[0, 2, 24]), payload: value },
        87..96 => Call::Redeem { back },
        _ => Call::Peek { back },
    }
}

fn owners_call(rng: &mut Rng, key: usize) -> Call {
    let proof = match rng.u32(..8) {
        0 => Proof::None,
        1..3 => Proof::Back(rng.usize(..3)),
        _ => Proof::Current,
    };
    let (value, lease) = (rng.u16(..), pick(rng, &LEASES));
    match rng.u32(..10) {
        0..4 => Call::Complete { key, proof, response: value },
        4..7 => Call::Release { key, proof },
        _ => Call::Checkpoint { key, proof, progress: rng.bool().then_some(value), lease },
    }
}

fn window(rng: &mut Rng) -> Window {
    // A nonce without times is never forgotten, which would end its story early.
    let (issued, expires) = match rng.u32(..40) {
        0 => (false, false),
        1..20 => (true, false),
        20..30 => (false, true),
        _ => (true, true),
    };
    Window {
        issued: issued.then(|| pick(rng, &[-3, -2, -1, -1, 0, 0, 0, 1, 2])),
        expires: expires.then(|| rng.i64(-1..=4)),
        skew: rng.i64(0..=1),
    }
}
