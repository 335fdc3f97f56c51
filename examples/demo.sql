-- `make demo` runs this on a scratch server.
\set ON_ERROR_STOP on
\pset footer off
\pset null ''
\pset pager off
\set VERBOSITY terse

CREATE TABLE payments (id serial PRIMARY KEY, account text, amount numeric);

\set ECHO queries
\echo '\n== 1. A payment. The claim, the effect and the response commit together.\n'
BEGIN;
SELECT outcome FROM idem_claim('alice', 'key-1', 'pay 10.99');
INSERT INTO payments (account, amount) VALUES ('alice', 10.99);
SELECT idem_complete('alice', 'key-1', '{"payment": 1}');
COMMIT;

\echo '\n== 2. The response was lost, so the client retries. It gets the stored one.\n'
SELECT outcome, response FROM idem_claim('alice', 'key-1', 'pay 10.99');

\echo '== 3. The same key with another amount is refused.\n'
SELECT outcome FROM idem_claim('alice', 'key-1', 'pay 1099');

\echo '== 4. While a request runs, its duplicate on a second connection is told to wait.\n'
BEGIN;
SELECT outcome FROM idem_claim('alice', 'key-2', 'pay 5.00');
\! psql -Xe -P footer=off -P pager=off -c "/* second connection */ SELECT outcome, retry_after FROM idem_claim('alice', 'key-2', 'pay 5.00');"

\echo '== 5. The first request fails. Its rollback frees the key for the retry.\n'
ROLLBACK;
BEGIN;
SELECT outcome FROM idem_claim('alice', 'key-2', 'pay 5.00');
INSERT INTO payments (account, amount) VALUES ('alice', 5.00);
SELECT idem_complete('alice', 'key-2', '{"payment": 2}');
COMMIT;

\echo '\n== 6. A nonce is accepted once, and never replayed.\n'
SELECT nonce_spend('login', 'n-7f3a');
\set ON_ERROR_STOP off
SELECT nonce_spend('login', 'n-7f3a');
\set ON_ERROR_STOP on

\echo '\n== Each key made one payment.\n'
SELECT * FROM payments;
