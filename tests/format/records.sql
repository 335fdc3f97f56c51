-- Makes one of every kind of record. The newest dump beside this file is `pg_dump --no-owner
-- --column-inserts` of the result, less its comments and psql commands.
CREATE EXTENSION idem;

CREATE TYPE receipt AS (id bigint, amount numeric, at timestamptz, tags text[], raw bytea, term interval);
CREATE FUNCTION pay(account bigint, amount numeric) RETURNS receipt LANGUAGE sql AS $$
    SELECT account, amount, timestamptz '2027-01-02 03:04:05.6+00', '{a,NULL}'::text[], '\x00ff'::bytea, interval '1 mon 2 s'
$$;
CREATE FUNCTION lines(account bigint) RETURNS TABLE (n integer, share float8) LANGUAGE sql AS $$
    VALUES (1, 0.1::float8), (2, 'NaN')
$$;
CREATE FUNCTION quote(account bigint) RETURNS jsonb LANGUAGE sql RETURN '{"total": 1.50}'::jsonb;
SELECT idem_protect('pay(bigint,numeric)', '{account}', ttl => '1000 years');
SELECT idem_protect('lines(bigint)', '{account}', ttl => '1000 years');
SELECT idem_protect('quote(bigint)', '{account}', ttl => '1000 years');
SELECT pay_once('k', 42, 10.90), lines_once('k', 42), quote_once('k', 42);

BEGIN;
SELECT idem_claim('s', 'text', 'request', '1000 years'), idem_complete('s', 'text', '{"n": 1.50}');
SELECT idem_claim('s', 'bytes', '\x00ff'::bytea, '1000 years'), idem_complete('s', 'bytes', NULL, '\x01', 'v1');
SELECT idem_claim('s', 'json', '{"a": [1.5, "é", null], "b": 1e40}'::jsonb, '1000 years'), idem_complete('s', 'json');
SELECT idem_once(idem_scope('a:b', 42), '01941f29-7c00-7e3a-8c1d-5b6f2a9d4e70',
                 idem_fingerprint(1.50, NULL, date '2027-01-02', ARRAY[1, 2], ROW(true, 'x')), '1000 years');
SELECT idem_once('s', '01JGFJJZ00ABCDEFGHJKMNPQRS', ttl => '1000 years');
SELECT idem_claim('s', 'lapsed', 'request', '1000 years', lease => '1 ms'), idem_checkpoint('s', 'lapsed', progress => '{"step": 2}');
SELECT idem_http_finish(scope, key, 201, '[["Location", "/p/1"]]', 'made')
FROM (VALUES ('json', 'application/json', '{"a":1,"b":"x"}'),
             ('form', 'application/x-www-form-urlencoded', 'a=1&b=x+y'),
             ('parts', 'multipart/form-data; boundary=B',
              E'--B\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--B--\r\n')) v(k, type, request),
     idem_http_begin(NULL, 'POST', '/p', k, 'x=1&y=2', type, convert_to(request, 'UTF8'), '192.0.2.1', ttl => '1000 years');
SELECT nonce_spend('s', 'spent');

-- Where an application would have sent them.
CREATE TABLE handed_out AS
SELECT nonce_issue('s', '1000 years', '{"user": 7}') AS fresh, nonce_issue('s', '1000 years') AS used,
       (SELECT token FROM idem_claim('s', 'leased', 'request', lease => '1000 years')) AS lease;
SELECT nonce_redeem('s', used) FROM handed_out;
COMMIT;
