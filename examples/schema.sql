-- The tables of the examples, for a database that has idem. Amounts are in cents.

CREATE TABLE accounts (
    name  text PRIMARY KEY,
    spent bigint NOT NULL DEFAULT 0,
    -- To see a payment fail after it has written: 'frozen' answers 402, 'maintenance' answers 503,
    -- and an unknown state throws.
    state text NOT NULL DEFAULT 'open'
);
INSERT INTO accounts (name) VALUES ('alice'), ('bob'), ('guest');

CREATE TABLE payments (
    id       integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account  text NOT NULL,
    amount   integer NOT NULL CHECK (amount > 0),
    refunded boolean NOT NULL DEFAULT false,
    charge   text -- its id at the payment provider, if it went through one
);

CREATE TABLE vouchers (
    account text NOT NULL,
    code    bytea NOT NULL DEFAULT '\x00ff'::bytea || uuid_send(gen_random_uuid())
);
