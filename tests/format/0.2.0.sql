
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE EXTENSION IF NOT EXISTS idem WITH SCHEMA public;

COMMENT ON EXTENSION idem IS 'idempotency keys and one-time nonces';

CREATE TYPE public.receipt AS (
	id bigint,
	amount numeric,
	at timestamp with time zone,
	tags text[],
	raw bytea,
	term interval
);

CREATE FUNCTION public.lines(account bigint) RETURNS TABLE(n integer, share double precision)
    LANGUAGE sql
    AS $$
    VALUES (1, 0.1::float8), (2, 'NaN')
$$;

CREATE FUNCTION public.lines_once(idempotency_key text, account bigint) RETURNS TABLE(n integer, share double precision)
    LANGUAGE plpgsql
    AS $_$
-- Written by idem_protect. Call that again to change it.
#variable_conflict use_column
DECLARE
    scope pg_catalog.text := idem.scope('public', 'lines_once', $2);
    stored pg_catalog.bytea := idem.enter('public.lines(pg_catalog.int8)', scope, $1, true, 'P1000Y', NULL, $2);
BEGIN
    IF stored IS NULL THEN
        stored := idem.finish_rows(scope, $1, ARRAY(SELECT idem.encode(r.*) FROM (SELECT r.n, r.share FROM public.lines($2) AS r) AS r));
    END IF;
    RETURN QUERY SELECT * FROM idem.replay_rows(stored, NULL::pg_catalog.record) AS r(n pg_catalog.int4, share pg_catalog.float8);
END
$_$;

COMMENT ON FUNCTION public.lines_once(idempotency_key text, account bigint) IS 'Runs public.lines(bigint) once for each idempotency key';

CREATE FUNCTION public.pay(account bigint, amount numeric) RETURNS public.receipt
    LANGUAGE sql
    AS $$
    SELECT account, amount, timestamptz '2027-01-02 03:04:05.6+00', '{a,NULL}'::text[], '\x00ff'::bytea, interval '1 mon 2 s'
$$;

CREATE FUNCTION public.pay_once(idempotency_key text, account bigint, amount numeric) RETURNS public.receipt
    LANGUAGE plpgsql
    AS $_$
-- Written by idem_protect. Call that again to change it.
#variable_conflict use_column
DECLARE
    scope pg_catalog.text := idem.scope('public', 'pay_once', $2);
    stored pg_catalog.bytea := idem.enter('public.pay(pg_catalog.int8, pg_catalog."numeric")', scope, $1, true, 'P1000Y', NULL, $2, $3);
BEGIN
    IF stored IS NULL THEN
        RETURN idem.finish(scope, $1, public.pay($2, $3));
    ELSE
        RETURN idem.replay(stored, NULL::public.receipt);
    END IF;
END
$_$;

COMMENT ON FUNCTION public.pay_once(idempotency_key text, account bigint, amount numeric) IS 'Runs public.pay(bigint,numeric) once for each idempotency key';

CREATE FUNCTION public.quote(account bigint) RETURNS jsonb
    LANGUAGE sql
    RETURN '{"total": 1.50}'::jsonb;

CREATE FUNCTION public.quote_once(idempotency_key text, account bigint) RETURNS jsonb
    LANGUAGE plpgsql
    AS $_$
-- Written by idem_protect. Call that again to change it.
#variable_conflict use_column
DECLARE
    scope pg_catalog.text := idem.scope('public', 'quote_once', $2);
    stored pg_catalog.bytea := idem.enter('public.quote(pg_catalog.int8)', scope, $1, true, 'P1000Y', NULL, $2);
BEGIN
    IF stored IS NULL THEN
        RETURN idem.finish(scope, $1, public.quote($2));
    ELSE
        RETURN idem.replay(stored, NULL::pg_catalog.jsonb);
    END IF;
END
$_$;

COMMENT ON FUNCTION public.quote_once(idempotency_key text, account bigint) IS 'Runs public.quote(bigint) once for each idempotency key';

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.handed_out (
    fresh text,
    used text,
    lease text
);

INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('6927d0a0-c33b-84e6-a8fa-09d8968c5fd6', '3027-01-10 18:52:27.218204+00', '2027-01-02 18:52:27.218204+00', '\xfadef759311cc3cc5c7160238f5427a38dd2ad636fce5989680d07861926a73f', 'public:pay_once:42', 'k', '3027-01-10 18:52:27.218452+00', '2027-01-02 18:52:27.218452+00', NULL, '\x72060269647402343206616d6f756e74740531302e3930026174741b323032372d30312d30325430333a30343a30352e362b30303a30300474616773610101027401616e03726177620200ff047465726d740e31206d6f6e2030303a30303a3032', 'idem.result.1', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('9ba621c0-e907-2531-24a9-d48584833867', '3027-01-10 18:52:27.21865+00', '2027-01-02 18:52:27.21865+00', '\x116927d6cfd6c0a4a142d0d4a99b8fc76657e5ca5e034a6c793fae1a255905a7', 'public:lines_once:42', 'k', '3027-01-10 18:52:27.2188+00', '2027-01-02 18:52:27.2188+00', NULL, '\x7202016e7401310573686172657403302e317202016e74013205736861726574034e614e', 'idem.result.1', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('47ab93aa-a767-b1b7-7728-974e0220e369', '3027-01-10 18:52:27.218912+00', '2027-01-02 18:52:27.218912+00', '\x558895077ca7b120955f47b38f15d60455ffd3b1054450573c7b7c84a952472e', 'public:quote_once:42', 'k', '3027-01-10 18:52:27.218937+00', '2027-01-02 18:52:27.218937+00', '{"total": 1.50}', NULL, 'idem.jsonb.1', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('915a1eea-15d5-13f1-baed-f9874684ccc3', '3027-01-10 18:52:27.219485+00', '2027-01-02 18:52:27.219485+00', '\x1f58b9145b24d108d7ac38887338b3ea3229833b9c1e418250343f907bfd1047', 's', 'text', '3027-01-10 18:52:27.219509+00', '2027-01-02 18:52:27.219509+00', '{"n": 1.50}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('20745247-d2ff-657b-84e4-014e3cb9796d', '3027-01-10 18:52:27.219633+00', '2027-01-02 18:52:27.219633+00', '\x06eb7d6a69ee19e5fbdf749018d3d2abfa04bcbd1365db312eb86dc7169389b8', 's', 'bytes', '3027-01-10 18:52:27.219635+00', '2027-01-02 18:52:27.219635+00', NULL, '\x01', 'v1', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('807b7dd8-5455-a43b-25a8-b9debe2b261f', '3027-01-10 18:52:27.219743+00', '2027-01-02 18:52:27.219743+00', '\x0636a2f91e64081c324b3f424f0ab8f9e50b1c88ca4f1bdfd23fbe2ce6c6e3a4', 's', 'json', '3027-01-10 18:52:27.219745+00', '2027-01-02 18:52:27.219745+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('01941f29-5f2d-0de7-42e8-1aebed97fc1a', '3027-01-10 18:52:27.219905+00', '2027-01-02 18:52:27.219905+00', '\x3957038eb1a28423d313cb20739d1e19e4403d02140c3026e2d699e2939c8b4d', 'a\:b:42', '01941f29-7c00-7e3a-8c1d-5b6f2a9d4e70', '3027-01-10 18:52:27.219905+00', '2027-01-02 18:52:27.219905+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('01941f29-3477-68ba-d56c-f7b56cbc45c6', '3027-01-10 18:52:27.219991+00', '2027-01-02 18:52:27.219991+00', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', 's', '01JGFJJZ00ABCDEFGHJKMNPQRS', '3027-01-10 18:52:27.219991+00', '2027-01-02 18:52:27.219991+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('2316b37b-5453-b494-3444-c15e2cf77425', '3027-01-10 18:52:27.221236+00', '2027-01-02 18:52:27.220089+00', '\x1f58b9145b24d108d7ac38887338b3ea3229833b9c1e418250343f907bfd1047', 's', 'lapsed', '3027-01-10 18:52:27.221236+00', NULL, NULL, NULL, NULL, NULL, '2027-01-02 18:52:27.221236+00', '00:00:00.001', '365250 days', '1ad0c67f-66ad-25a0-4728-b3f42f5c7709', '{"step": 2}');
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('17572741-ea7b-49ab-b15a-4aabb1759b6d', '3027-01-10 18:52:27.22053+00', '2027-01-02 18:52:27.22053+00', '\x8a74063810a55b77ab67ae4096b5cc3d1710075d4df03ba54982fdd49110ab61', 'http:ip:192.0.2.1:POST:/p', 'json', '3027-01-10 18:52:27.220543+00', '2027-01-02 18:52:27.220543+00', '[["Location", "/p/1"]]', '\x6d616465', 'http.201', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('ea748e67-8cb5-39fc-a1c5-a7d224325e83', '3027-01-10 18:52:27.220554+00', '2027-01-02 18:52:27.220554+00', '\x37662a62dd925080ba3f6528a04f5e512beff7aeb82ce60a4dbd628fb16211aa', 'http:ip:192.0.2.1:POST:/p', 'form', '3027-01-10 18:52:27.220556+00', '2027-01-02 18:52:27.220556+00', '[["Location", "/p/1"]]', '\x6d616465', 'http.201', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('4fcf97ac-4082-0d2e-6f5b-ac3514c65c68', '3027-01-10 18:52:27.220567+00', '2027-01-02 18:52:27.220567+00', '\xf7af580f4f6f9acee3412ed5fb72f9db3f037ab812392b0978e2332b05e5ffdb', 'http:ip:192.0.2.1:POST:/p', 'parts', '3027-01-10 18:52:27.220569+00', '2027-01-02 18:52:27.220569+00', '[["Location", "/p/1"]]', '\x6d616465', 'http.201', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO idem.claims (id, collect_at, claimed_at, fingerprint, scope, key, expires_at, completed_at, response, body, format, attempt, lease_until, lease, ttl, token, progress) VALUES ('bc606b6b-6789-901d-89f2-e60573834c63', '3027-01-17 18:52:27.222713+00', '2027-01-02 18:52:27.222713+00', '\x1f58b9145b24d108d7ac38887338b3ea3229833b9c1e418250343f907bfd1047', 's', 'leased', '3027-01-17 18:52:27.222713+00', NULL, NULL, NULL, NULL, NULL, '3027-01-10 18:52:27.222713+00', '365250 days', '1 day', 'aa5d2c9e-743a-8f59-8264-b04bd310e875', NULL);

INSERT INTO idem.nonces (id, expires_at) VALUES ('6dc249ff-7b86-6940-0bbc-a52243ccfa60', 'infinity');

INSERT INTO idem.tokens (id, expires_at, used_at, payload) VALUES ('bef91c4c-d650-39b4-c492-1a372239ca2a', '3027-01-10 18:52:27.222589+00', NULL, '{"user": 7}');
INSERT INTO idem.tokens (id, expires_at, used_at, payload) VALUES ('d708a67f-0e9a-c4b3-d011-337142689acd', '3027-01-10 18:52:27.222702+00', '2027-01-02 18:52:27.222904+00', NULL);

INSERT INTO public.handed_out (fresh, used, lease) VALUES ('VsxkXYZB8BsWAEooRiGXGk7GUPWRrjnwsEhCGXT0oDk', 'd2h_CNnSHQ6QiANvGJxT_6mibLP8rJgvDZxIMuNGUgA', 'aa5d2c9e743a8f598264b04bd310e875');

