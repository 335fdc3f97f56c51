CREATE EXTENSION idem;

CREATE TABLE accounts (id integer PRIMARY KEY, balance bigint NOT NULL) WITH (fillfactor = 10);
INSERT INTO accounts SELECT id, 0 FROM generate_series(0, 199) id;

-- No constraint stops a second effect.
CREATE TABLE ledger (job integer, item integer, receipt bigint);

-- Moves 1 between two accounts. The receipt is random, so a second run cannot pass for the first.
CREATE FUNCTION transfer(job integer, item integer) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    receipt bigint := random() * 1e15;
BEGIN
    UPDATE accounts SET balance = balance - 1 WHERE id = job % 97;
    UPDATE accounts SET balance = balance + 1 WHERE id = 100 + job % 89;
    INSERT INTO ledger VALUES (job, item, receipt);
    RETURN receipt;
END $$;
SELECT idem_protect('transfer(integer,integer)', scope => '{job}', wait => '50 ms');

-- For the hand-written protocol, whose nonces are kept as a cache would keep them.
CREATE TABLE requests (job integer PRIMARY KEY, started timestamptz, response text);
CREATE UNLOGGED TABLE nonces (job integer PRIMARY KEY);
