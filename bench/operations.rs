//! What users do, as PL/pgSQL statements for each side.
//!
//! They see a scope `s`, a key `k`, a response `j`, the same as bytes `b`, and a request `q`.

/// idem's, and then the one by hand.
pub type Pair = [&'static str; 2];

pub struct Operation {
    pub name: &'static str,
    pub sides: Pair,
    /// What each key must have been through before.
    pub after: Option<&'static Operation>,
    /// Stores a record for each row of `u`, which has the columns `s`, `k` and `ttl`.
    pub fill: Pair,
    pub has_response: bool,
    /// Whether idem flushes its commit whatever the settings say.
    pub flushes: bool,
}

pub const VARIABLES: &str = "t text; r record; ok boolean; v jsonb; n bigint;
    q bytea := '{\"amount\": 10.99, \"currency\": \"EUR\", \"customer\": \"cus_42\"}';";

pub const CLAIM: Operation = Operation {
    name: "claim + complete",
    sides: [
        "r := idem_claim(s, k, 'pay 10.99'); ASSERT r.outcome = 'execute';
         ok := idem_complete(s, k, j);",
        "r := baseline.claim(s, k, 'pay 10.99'); ASSERT r.outcome = 'execute';
         ok := baseline.complete(s, k, j);",
    ],
    after: None,
    fill: [
        "SELECT count(idem_once(s, k, ttl => ttl)) FROM u",
        "INSERT INTO baseline.keys SELECT s, k, sha256(''), NULL, clock_timestamp() + ttl FROM u",
    ],
    has_response: true,
    flushes: false,
};

/// A replay reads the whole response, as sending it would.
pub const REPLAY: Operation = Operation {
    name: "replay",
    sides: [
        "r := idem_claim(s, k, 'pay 10.99');
         ASSERT r.outcome = 'replay' AND jsonb_typeof(r.response) IS NOT NULL;",
        "r := baseline.claim(s, k, 'pay 10.99');
         ASSERT r.outcome = 'replay' AND jsonb_typeof(r.response) IS NOT NULL;",
    ],
    after: Some(&CLAIM),
    ..CLAIM
};

const RELEASE: Operation = Operation {
    name: "claim + release",
    sides: [
        "r := idem_claim(s, k, 'pay'); ok := idem_release(s, k);",
        "r := baseline.claim(s, k, 'pay'); DELETE FROM baseline.keys WHERE scope = s AND key = k;",
    ],
    has_response: false,
    ..CLAIM
};

const ONCE: Operation = Operation {
    name: "`idem_once`",
    sides: ["t := idem_once(s, k);", "r := baseline.claim(s, k, '');"],
    ..RELEASE
};

const LEASE: Operation = Operation {
    name: "lease + checkpoint + complete",
    sides: [
        "r := idem_claim(s, k, 'pay', lease => '1 min'); ok := idem_checkpoint(s, k, r.token, j);
         ok := idem_complete(s, k, j, token => r.token);",
        "r := hand_lease(s, k, 'pay', '1 min'); ASSERT hand_checkpoint(s, k, r.token, j, '1 min');
         ASSERT hand_complete(s, k, r.token, j);",
    ],
    fill: [
        CLAIM.fill[0],
        "INSERT INTO hand_leases SELECT s, k, sha256(''), clock_timestamp() + ttl FROM u",
    ],
    flushes: true,
    ..CLAIM
};

const HTTP: Operation = Operation {
    name: "HTTP begin + finish",
    sides: [
        "r := idem_http_begin(s, 'POST', '/payments', k, NULL, 'application/json', q);
         ASSERT idem_http_finish(r.scope, r.key, 201, '[[\"Content-Type\", \"application/json\"]]', b);",
        "t := s || ':POST:/payments';
         r := baseline.claim(t, k, convert_from(q, 'UTF8')::jsonb::text);
         ASSERT baseline.complete(t, k, jsonb_build_object('status', 201,
             'headers', '[[\"Content-Type\", \"application/json\"]]'::jsonb, 'body', convert_from(b, 'UTF8')));",
    ],
    ..CLAIM
};

const HTTP_REPLAY: Operation = Operation {
    name: "HTTP replay",
    sides: [
        "r := idem_http_begin(s, 'POST', '/payments', k, NULL, 'application/json', q);
         ASSERT r.body = b;",
        "r := baseline.claim(s || ':POST:/payments', k, convert_from(q, 'UTF8')::jsonb::text);
         ASSERT (r.response ->> 'body') IS NOT NULL;",
    ],
    after: Some(&HTTP),
    ..CLAIM
};

const PROTECTED: Operation = Operation {
    name: "protected function",
    sides: ["n := pay_once(k, 42, 10.99);", "n := pay_by_hand(k, 42, 10.99);"],
    ..RELEASE
};

const PROTECTED_REPLAY: Operation =
    Operation { name: "protected function, replay", after: Some(&PROTECTED), ..PROTECTED };

const PROTECTED_JSON: Operation = Operation {
    name: "protected function of jsonb",
    sides: [
        "ASSERT jsonb_typeof(receipt_once(k, 42, 10.99, j)) IS NOT NULL;",
        "ASSERT jsonb_typeof(receipt_by_hand(k, 42, 10.99, j)) IS NOT NULL;",
    ],
    ..CLAIM
};

const PROTECTED_JSON_REPLAY: Operation = Operation {
    name: "protected function of jsonb, replay",
    after: Some(&PROTECTED_JSON),
    ..PROTECTED_JSON
};

const PROTECTED_ROWS: Operation = Operation {
    name: "protected function of rows",
    sides: [
        "SELECT count(*) INTO n FROM lines_once(k, 42, j);",
        "SELECT count(*) INTO n FROM lines_by_hand(k, 42, j);",
    ],
    ..CLAIM
};

const PROTECTED_ROWS_REPLAY: Operation = Operation {
    name: "protected function of rows, replay",
    after: Some(&PROTECTED_ROWS),
    ..PROTECTED_ROWS
};

pub const NONCE: Operation = Operation {
    name: "nonce",
    sides: ["ASSERT nonce_try_spend(s, k, now());", "ASSERT baseline.spend(s, k);"],
    fill: [
        "SELECT count(nonce_spend(s, k, now(), ttl)) FROM u",
        "INSERT INTO baseline.nonces SELECT s, k, now() + ttl FROM u",
    ],
    flushes: true,
    ..RELEASE
};

const TOKEN: Operation = Operation {
    name: "token issue + peek + redeem",
    sides: [
        "t := nonce_issue(s, '1 hour', j); r := nonce_peek(s, t); r := nonce_redeem(s, t);
         ASSERT jsonb_typeof(r.payload) IS NOT NULL;",
        "t := hand_issue(s, j); v := hand_peek(s, t); v := hand_redeem(s, t);
         ASSERT jsonb_typeof(v) IS NOT NULL;",
    ],
    fill: [
        "SELECT count(nonce_issue(s, ttl)) FROM u",
        "INSERT INTO hand_tokens SELECT sha256(k::bytea), clock_timestamp() + ttl, false, '{}' FROM u",
    ],
    flushes: true,
    ..CLAIM
};

pub const ALL: [&Operation; 15] = [
    &CLAIM,
    &REPLAY,
    &RELEASE,
    &ONCE,
    &LEASE,
    &HTTP,
    &HTTP_REPLAY,
    &PROTECTED,
    &PROTECTED_REPLAY,
    &PROTECTED_JSON,
    &PROTECTED_JSON_REPLAY,
    &PROTECTED_ROWS,
    &PROTECTED_ROWS_REPLAY,
    &NONCE,
    &TOKEN,
];
