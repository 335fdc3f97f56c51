-- The tables always live in the schema idem, wherever the functions are installed.
DO $$
DECLARE
    owner pg_catalog.pg_roles;
BEGIN
    SELECT r.* INTO owner
    FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
    WHERE n.nspname OPERATOR(pg_catalog.=) 'idem';
    IF NOT FOUND THEN
        CREATE SCHEMA idem;
        COMMENT ON SCHEMA idem IS 'Tables, views and internal functions of the idem extension';
    ELSIF NOT owner.rolsuper THEN
        RAISE EXCEPTION 'cannot use the schema "idem", which a role other than a superuser owns'
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Rename the schema, or give it to a superuser.';
    END IF;
END $$;

-- The library checks these columns, in this order, before it touches a table.
-- Those that completion leaves alone come first, so that the WAL holds them only once.
CREATE TABLE idem.claims (
    id           uuid PRIMARY KEY,          -- digest of scope and key
    collect_at   timestamptz NOT NULL,      -- when the collector first looks; never after expires_at
    claimed_at   timestamptz NOT NULL,
    fingerprint  bytea NOT NULL,            -- digest of the request
    scope        text COLLATE "C" NOT NULL,
    key          text COLLATE "C" NOT NULL,
    expires_at   timestamptz NOT NULL,
    completed_at timestamptz,               -- NULL while the claim is open
    response     jsonb,
    body         bytea,
    format       text COLLATE "C",
    attempt      integer,                   -- NULL for the first
    lease_until  timestamptz,               -- this and the rest: only until completion
    lease        interval,
    ttl          interval,
    token        uuid,
    progress     jsonb
) USING heap WITH (fillfactor = 95);        -- leaves room for completion to be a HOT update
ALTER TABLE idem.claims ALTER fingerprint SET STORAGE PLAIN;
CREATE INDEX claims_collect_at ON idem.claims (collect_at);
CREATE INDEX claims_lease_until ON idem.claims (lease_until) WHERE lease_until IS NOT NULL;
COMMENT ON TABLE idem.claims IS 'One row for each idempotency key, with its stored response';

CREATE TABLE idem.nonces (
    id         uuid PRIMARY KEY,            -- digest of scope and nonce
    expires_at timestamptz NOT NULL
) USING heap;
CREATE INDEX nonces_expires_at ON idem.nonces (expires_at);
COMMENT ON TABLE idem.nonces IS 'Digests of spent nonces';

CREATE TABLE idem.tokens (
    id         uuid PRIMARY KEY,            -- digest of scope and token
    expires_at timestamptz NOT NULL,
    used_at    timestamptz,
    payload    jsonb
) USING heap;
CREATE INDEX tokens_expires_at ON idem.tokens (expires_at);
COMMENT ON TABLE idem.tokens IS 'Digests of issued one-time tokens, with their payloads';

DO $$
DECLARE
    target pg_catalog.text;
BEGIN
    FOREACH target IN ARRAY '{idem.claims,idem.nonces,idem.tokens}'::pg_catalog.text[] LOOP
        PERFORM pg_catalog.pg_extension_config_dump(target::pg_catalog.regclass, ''::pg_catalog.text);
        -- Every row is deleted in the end, so vacuum comes early and is not held back. It does not
        -- truncate, which takes a lock that stalls claims; the space is about to be used again.
        EXECUTE pg_catalog.format('ALTER TABLE %s SET (
            autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05,
            autovacuum_vacuum_cost_limit = 2000, toast.autovacuum_vacuum_cost_limit = 2000,
            vacuum_index_cleanup = on, toast.vacuum_index_cleanup = on,
            vacuum_truncate = off, toast.vacuum_truncate = off)', target);
    END LOOP;

    IF EXISTS (SELECT FROM pg_catalog.pg_settings s
               WHERE s.name OPERATOR(pg_catalog.=) 'default_toast_compression'
                 AND 'lz4' OPERATOR(pg_catalog.=) ANY (s.enumvals)) THEN
        ALTER TABLE idem.claims ALTER response SET COMPRESSION lz4,
            ALTER body SET COMPRESSION lz4, ALTER progress SET COMPRESSION lz4;
        ALTER TABLE idem.tokens ALTER payload SET COMPRESSION lz4;
    END IF;
END $$;
