-- For administrators and monitoring.

CREATE FUNCTION idem_gc(max_rows bigint = NULL) RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_gc IS 'Removes expired rows now, and returns how many';

CREATE FUNCTION idem_inspect(scope text, key text)
RETURNS TABLE (state text, attempt integer, claim_time timestamptz, lease_end_time timestamptz,
               complete_time timestamptz, expire_time timestamptz,
               response_bytes bigint, body_bytes bigint, progress_bytes bigint, format text)
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_inspect IS 'Shows the state of a key, even an uncommitted one';

CREATE FUNCTION idem_forget(scope text, key text = NULL) RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_forget IS 'Erases a key or a whole scope, except for running requests';

CREATE FUNCTION idem.library(OUT version text, OUT preloaded boolean)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_library';
COMMENT ON FUNCTION idem.library IS 'Describes the library that this connection has loaded';

CREATE FUNCTION idem.activity(
    OUT executed bigint, OUT replayed bigint, OUT in_progress bigint, OUT mismatched bigint,
    OUT recovered bigint, OUT completed bigint, OUT released bigint,
    OUT nonces_spent bigint, OUT nonces_reused bigint, OUT nonces_outside_window bigint,
    OUT tokens_issued bigint, OUT tokens_redeemed bigint, OUT tokens_refused bigint,
    OUT gc_rows bigint, OUT last_gc_time timestamptz, OUT last_gc_duration interval,
    OUT last_gc_rows bigint, OUT backlog_rows bigint, OUT backlog_since timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_activity';
COMMENT ON FUNCTION idem.activity IS 'The figures behind idem.stats';

CREATE VIEW idem.stats AS SELECT pg_catalog.current_database() AS datname, * FROM idem.activity();
COMMENT ON VIEW idem.stats IS 'Outcomes in this database since the server started, and the state of collection';

CREATE VIEW idem.recovery_points AS
SELECT scope, key,
       CASE WHEN lease_until > pg_catalog.statement_timestamp() THEN 'running' ELSE 'lapsed' END AS state,
       coalesce(attempt, 1) AS attempt, claimed_at AS claim_time, lease_until AS lease_end_time,
       expires_at AS abandon_time, progress
FROM idem.claims
WHERE lease_until IS NOT NULL AND expires_at >= pg_catalog.statement_timestamp()
ORDER BY claimed_at;
COMMENT ON VIEW idem.recovery_points IS 'Committed claims that are not finished, oldest first';

CREATE FUNCTION idem_doctor() RETURNS TABLE (check_name text, ok boolean, detail text, hint text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- Reading idem.library() first loads the library, which defines the settings.
    SELECT c.name, c.ok, c.detail, CASE WHEN NOT c.ok THEN c.hint END
    FROM idem.library() library, LATERAL (
        SELECT current_setting('idem.gc_interval')::interval AS every,
               current_setting('idem.gc_grace')::interval AS grace,
               (SELECT extversion FROM pg_extension WHERE extname = 'idem') AS installed,
               current_setting('max_worker_processes')::integer - (
                   SELECT count(*) FROM pg_stat_activity WHERE backend_type NOT IN (
                       'client backend', 'autovacuum launcher', 'autovacuum worker', 'archiver',
                       'background writer', 'checkpointer', 'io worker', 'slotsync worker', 'startup',
                       'walreceiver', 'walsender', 'walsummarizer', 'walwriter', 'idem collector')
               ) AS free_slots,
               (SELECT string_agg(c.oid::regclass::text, ', ')
                FROM pg_class c, pg_options_to_table(c.reloptions) o
                WHERE c.relnamespace = 'idem'::regnamespace AND CASE o.option_name
                    WHEN 'autovacuum_enabled' THEN NOT o.option_value::boolean END) AS unvacuumed
        WHERE library.version IS NOT NULL OFFSET 0) s
    LEFT JOIN LATERAL (SELECT * FROM idem.activity() WHERE library.version = s.installed) a ON true
    LEFT JOIN LATERAL (
        SELECT * FROM (
            SELECT format('Process %s', pid), xact_start FROM pg_stat_activity
            WHERE (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)
              AND datname = current_database() AND backend_type <> 'autovacuum worker'
            UNION ALL
            SELECT format('Prepared transaction %s', transaction), prepared FROM pg_prepared_xacts
            WHERE database = current_database()) t(who, since)
        ORDER BY since LIMIT 1) oldest ON true
    -- Anything that outlasts ten passes is holding up collection.
    CROSS JOIN LATERAL (SELECT 10 * coalesce(nullif(s.every, '0'), '1 min') AS patience) p,
    LATERAL (VALUES
        ('version', library.version = s.installed,
         format('The library is version %s, and the SQL objects are version %s.', library.version, s.installed),
         'Run ALTER EXTENSION idem UPDATE. If the library is the older one, reconnect, or restart if it is preloaded.'),
        ('collection', s.every > '0',
         CASE WHEN s.every = '0' THEN 'Collection is off, so the tables only grow.'
              WHEN library.preloaded THEN format('The launcher collects every %s.', s.every)
              ELSE format('Calls to idem start a collector every %s.', s.every) END,
         'Set idem.gc_interval above zero, or schedule SELECT idem_gc().'),
        ('backlog', coalesce(a.backlog_since > clock_timestamp() - s.grace - p.patience, true),
         format('%s expired rows await removal', coalesce(a.backlog_rows::text, 'An unknown number of'))
             || coalesce(', the oldest since ' || date_trunc('second', a.backlog_since), '') || '.',
         'Run SELECT idem_gc(), and look for the collector''s errors in the server log. '
             'Without shared_preload_libraries, an idle database is not collected.'),
        ('worker_slots', s.free_slots > 0,
         format('%s of max_worker_processes are free for the collector.', greatest(s.free_slots, 0)),
         'Raise max_worker_processes, and restart.'),
        ('autovacuum', current_setting('autovacuum')::boolean AND current_setting('track_counts')::boolean
                       AND s.unvacuumed IS NULL,
         format('autovacuum is %s and track_counts is %s.', current_setting('autovacuum'), current_setting('track_counts'))
             || coalesce(' autovacuum_enabled is off on ' || s.unvacuumed || '.', ''),
         'Turn them on, or the space of removed rows is never used again.'),
        ('fsync', current_setting('fsync')::boolean,
         format('fsync is %s.', current_setting('fsync')),
         'Turn it on, or a power cut can lose keys and bring spent nonces back.'),
        ('long_transaction', coalesce(oldest.since > clock_timestamp() - p.patience, true),
         coalesce(oldest.who || ' has the oldest transaction, open since ' || date_trunc('second', oldest.since) || '.',
                  'No transaction holds back vacuum.'),
         'End it: until then, vacuum cannot free the rows that were removed since it began.')
    ) c(name, ok, detail, hint)
$$;
COMMENT ON FUNCTION idem_doctor IS 'Says what is wrong with this installation, and what to do';
