-- The functions that applications call. None is STRICT: a NULL must be refused, not passed over.
-- Results of several columns have named types, which PostgreSQL describes faster than OUT parameters.

CREATE TYPE idem.claim_result AS (
    outcome text, response jsonb, body bytea, format text,
    token text, operation_id uuid, progress jsonb, retry_after integer);
COMMENT ON TYPE idem.claim_result IS 'The result of idem_claim';

CREATE FUNCTION idem_claim(scope text, key text, fingerprint text,
    ttl interval = NULL, lease interval = NULL, wait interval = NULL)
RETURNS idem.claim_result LANGUAGE c AS 'MODULE_PATHNAME', 'idem_claim';
COMMENT ON FUNCTION idem_claim(text, text, text, interval, interval, interval) IS
    'Claims an idempotency key for a request, or says why not';

CREATE FUNCTION idem_claim(scope text, key text, fingerprint bytea,
    ttl interval = NULL, lease interval = NULL, wait interval = NULL)
RETURNS idem.claim_result LANGUAGE c AS 'MODULE_PATHNAME', 'idem_claim';
COMMENT ON FUNCTION idem_claim(text, text, bytea, interval, interval, interval) IS
    'Claims an idempotency key for a request given as bytes';

CREATE FUNCTION idem_claim(scope text, key text, fingerprint jsonb,
    ttl interval = NULL, lease interval = NULL, wait interval = NULL)
RETURNS idem.claim_result LANGUAGE c AS 'MODULE_PATHNAME', 'idem_claim_jsonb';
COMMENT ON FUNCTION idem_claim(text, text, jsonb, interval, interval, interval) IS
    'Claims an idempotency key for a request given as JSON, however it is spelled';

CREATE FUNCTION idem_complete(scope text, key text,
    response jsonb = NULL, body bytea = NULL, format text = NULL, token text = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_complete IS 'Stores the response of a claimed key';

CREATE FUNCTION idem_release(scope text, key text, token text = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_release IS 'Frees a claimed key whose effect did not happen';

CREATE FUNCTION idem_once(scope text, key text, fingerprint text = '',
    ttl interval = NULL, wait interval = NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_once IS 'Claims and completes a key in one step, and returns the outcome';

CREATE FUNCTION idem_checkpoint(scope text, key text, token text = NULL,
    progress jsonb = NULL, lease interval = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_checkpoint IS 'Renews a lease and saves progress';

CREATE FUNCTION idem_recover(scope_prefix text, lease interval, max_rows integer = 100)
RETURNS TABLE (scope text, key text, token text, operation_id uuid, progress jsonb, attempt integer)
LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_recover IS 'Takes over claims whose leases have ended';

-- Most drivers send untyped parameters, which "any" rejects; hence the text[] forms.
CREATE FUNCTION idem_scope(VARIADIC parts "any")
RETURNS text LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_scope("any") IS 'Joins values of any type into an unambiguous scope';

CREATE FUNCTION idem_scope(VARIADIC parts text[])
RETURNS text LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_scope_texts';
COMMENT ON FUNCTION idem_scope(text[]) IS 'Joins texts into an unambiguous scope';

CREATE FUNCTION idem_fingerprint(VARIADIC parts "any")
RETURNS text LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_fingerprint("any") IS 'Hashes values of any type into a fingerprint';

CREATE FUNCTION idem_fingerprint(VARIADIC parts text[])
RETURNS text LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_fingerprint_texts';
COMMENT ON FUNCTION idem_fingerprint(text[]) IS 'Hashes texts into a fingerprint';

CREATE FUNCTION nonce_spend(scope text, nonce text, issued_at timestamptz = NULL,
    max_age interval = NULL, clock_skew interval = NULL, expires_at timestamptz = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION nonce_spend IS 'Spends a nonce, or raises an error if it is used or out of date';

CREATE FUNCTION nonce_try_spend(scope text, nonce text, issued_at timestamptz = NULL,
    max_age interval = NULL, clock_skew interval = NULL, expires_at timestamptz = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION nonce_try_spend IS 'Spends a nonce, or returns false if it is used or out of date';

CREATE TYPE idem.token_result AS (outcome text, payload jsonb);
COMMENT ON TYPE idem.token_result IS 'The result of nonce_redeem and nonce_peek';

CREATE FUNCTION nonce_issue(scope text, ttl interval, payload jsonb = '{}')
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION nonce_issue IS 'Issues a random one-time token';

CREATE FUNCTION nonce_redeem(scope text, token text)
RETURNS idem.token_result LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION nonce_redeem IS 'Spends an issued token, and returns its payload';

CREATE FUNCTION nonce_peek(scope text, token text)
RETURNS idem.token_result LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION nonce_peek IS 'Looks at an issued token without spending it';

CREATE TYPE idem.http_result AS (
    action text, status integer, headers jsonb, body bytea,
    scope text, key text, token text, operation_id uuid, progress jsonb);
COMMENT ON TYPE idem.http_result IS 'The result of idem_http_begin';

CREATE FUNCTION idem_http_begin(principal text, method text, path text, idempotency_key text,
    query text = NULL, content_type text = NULL, request_body bytea = NULL,
    client_ip text = NULL, required boolean = false, methods text[] = '{POST}',
    ttl interval = NULL, lease interval = NULL, wait interval = NULL)
RETURNS idem.http_result LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_http_begin IS 'Says what to do with an HTTP request, by its Idempotency-Key';

CREATE FUNCTION idem_http_finish(scope text, key text, status integer,
    headers jsonb = NULL, body bytea = NULL, token text = NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_http_finish IS 'Stores an HTTP response, unless a retry could do better';
