-- What both sides share: keys, payloads, and an effect to protect.

-- A UUIDv7 for the n-th of 10 million requests a day.
CREATE FUNCTION ordered_key(n bigint) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT (lpad(to_hex(1750000000000 + n * 864 / 100), 12, '0') || '7' || substr(md5(n::text), 1, 19))::uuid::text
$$;
CREATE FUNCTION random_key(n bigint) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT overlay(md5(n::text) PLACING '4' FROM 13)::uuid::text
$$;
CREATE FUNCTION sequential_key(n bigint) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT 'order-' || lpad(n::text, 12, '0')
$$;

-- The keys and scopes of the next run, made before the clock starts.
CREATE TABLE work (keys text[], scopes text[]);
ALTER TABLE work ALTER keys SET STORAGE EXTERNAL, ALTER scopes SET STORAGE EXTERNAL;

-- JSON of about this many bytes, which compresses as real responses do.
CREATE FUNCTION payload(bytes integer) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'id', md5(i::text), 'amount', i * 37 % 10000 / 100.0::numeric(4, 1), 'status', 'succeeded')), '[]')
    FROM generate_series(1, bytes / 98) i
$$;

CREATE TABLE payments (id bigint GENERATED ALWAYS AS IDENTITY, account_id bigint, amount numeric);
CREATE FUNCTION pay(account_id bigint, amount numeric) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    payment bigint;
BEGIN
    INSERT INTO payments (account_id, amount) VALUES ($1, $2) RETURNING id INTO payment;
    RETURN payment;
END $$;
SELECT idem_protect('pay(bigint,numeric)', scope => '{account_id}');

-- The same work as pay_once, by hand.
CREATE FUNCTION pay_by_hand(key text, account_id bigint, amount numeric) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    scope text := 'pay:' || account_id;
    claim record := baseline.claim(scope, key, account_id || ':' || amount);
    payment bigint;
    done boolean;
BEGIN
    IF claim.outcome = 'replay' THEN
        RETURN claim.response::bigint;
    ELSIF claim.outcome <> 'execute' THEN
        RAISE EXCEPTION '%', claim.outcome;
    END IF;
    payment := pay(account_id, amount);
    done := baseline.complete(scope, key, to_jsonb(payment));
    RETURN payment;
END $$;

-- An effect with a result of any size, which the caller supplies.
CREATE FUNCTION receipt(account_id bigint, amount numeric, result jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO payments (account_id, amount) VALUES ($1, $2);
    RETURN result;
END $$;
SELECT idem_protect('receipt(bigint,numeric,jsonb)', scope => '{account_id}', ignore => '{result}');

CREATE FUNCTION receipt_by_hand(key text, account_id bigint, amount numeric, result jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    scope text := 'receipt:' || account_id;
    claim record := baseline.claim(scope, key, account_id || ':' || amount);
    done boolean;
BEGIN
    IF claim.outcome = 'replay' THEN
        RETURN claim.response;
    ELSIF claim.outcome <> 'execute' THEN
        RAISE EXCEPTION '%', claim.outcome;
    END IF;
    result := receipt(account_id, amount, result);
    done := baseline.complete(scope, key, result);
    RETURN result;
END $$;

CREATE TYPE line_item AS (id text, amount numeric, status text);
CREATE FUNCTION lines(account_id bigint, result jsonb) RETURNS SETOF line_item LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO payments (account_id) VALUES ($1);
    RETURN QUERY SELECT * FROM jsonb_populate_recordset(NULL::line_item, result);
END $$;
SELECT idem_protect('lines(bigint,jsonb)', scope => '{account_id}', ignore => '{result}');

CREATE FUNCTION lines_by_hand(key text, account_id bigint, result jsonb) RETURNS SETOF line_item
LANGUAGE plpgsql AS $$
DECLARE
    scope text := 'lines:' || account_id;
    claim record := baseline.claim(scope, key, account_id::text);
    stored jsonb := claim.response;
    done boolean;
BEGIN
    IF claim.outcome = 'execute' THEN
        SELECT coalesce(jsonb_agg(l), '[]') INTO stored FROM lines(account_id, result) l;
        done := baseline.complete(scope, key, stored);
    ELSIF claim.outcome <> 'replay' THEN
        RAISE EXCEPTION '%', claim.outcome;
    END IF;
    RETURN QUERY SELECT * FROM jsonb_populate_recordset(NULL::line_item, stored);
END $$;

-- Tokens and leases by hand, which baseline.sql does not have.
CREATE TABLE hand_tokens (digest bytea PRIMARY KEY, expires_at timestamptz, used boolean, payload jsonb);
CREATE INDEX ON hand_tokens (expires_at);
CREATE FUNCTION hand_issue(scope text, payload jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    token text := gen_random_uuid()::text || gen_random_uuid();
BEGIN
    INSERT INTO hand_tokens VALUES (sha256(convert_to(scope || ':' || token, 'UTF8')), now() + '1 hour', false, payload);
    RETURN token;
END $$;
CREATE FUNCTION hand_peek(scope text, token text, OUT result jsonb) LANGUAGE plpgsql AS $$
BEGIN
    SELECT payload INTO result FROM hand_tokens
    WHERE digest = sha256(convert_to(scope || ':' || token, 'UTF8')) AND NOT used AND expires_at > now();
END $$;
CREATE FUNCTION hand_redeem(scope text, token text, OUT result jsonb) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE hand_tokens SET used = true
    WHERE digest = sha256(convert_to(scope || ':' || token, 'UTF8')) AND NOT used AND expires_at > now()
    RETURNING payload INTO result;
END $$;

-- A lease needs a token, to refuse an owner who was taken over, and an index to find lapsed claims.
CREATE TABLE hand_leases (
    scope text COLLATE "C", key text COLLATE "C", fingerprint bytea NOT NULL, expires_at timestamptz NOT NULL,
    lease_until timestamptz, token uuid, progress jsonb, response jsonb, PRIMARY KEY (scope, key));
CREATE INDEX ON hand_leases (expires_at);
CREATE INDEX ON hand_leases (lease_until) WHERE lease_until IS NOT NULL;
CREATE FUNCTION hand_lease(s text, k text, request text, lease interval, OUT token uuid, OUT progress jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO hand_leases AS c
    VALUES (s, k, sha256(convert_to(request, 'UTF8')), clock_timestamp() + '7 days', clock_timestamp() + lease, gen_random_uuid())
    ON CONFLICT (scope, key) DO UPDATE SET token = excluded.token, lease_until = excluded.lease_until
        WHERE c.lease_until < clock_timestamp() AND c.fingerprint = excluded.fingerprint
    RETURNING c.token, c.progress INTO token, progress;
END $$;
CREATE FUNCTION hand_checkpoint(s text, k text, owner uuid, saved jsonb, lease interval) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE hand_leases SET progress = saved, lease_until = clock_timestamp() + lease, expires_at = clock_timestamp() + '7 days'
    WHERE scope = s AND key = k AND token = owner;
    RETURN FOUND;
END $$;
CREATE FUNCTION hand_complete(s text, k text, owner uuid, result jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE hand_leases SET response = result, expires_at = clock_timestamp() + '1 day', lease_until = NULL, token = NULL, progress = NULL
    WHERE scope = s AND key = k AND token = owner;
    RETURN FOUND;
END $$;
