-- Citus.

CREATE FUNCTION idem.row_versions(example anyelement, table_name text, shard bigint, id uuid, wait boolean)
RETURNS anyarray LANGUAGE c AS 'MODULE_PATHNAME', 'idem_row_versions';
COMMENT ON FUNCTION idem.row_versions IS 'For the library: the versions of a row on this node, uncommitted ones too';

CREATE FUNCTION idem_distribute() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target regclass;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE EXCEPTION 'cannot distribute idem''s tables without Citus'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run CREATE EXTENSION citus first.';
    END IF;
    FOREACH target IN ARRAY '{idem.claims,idem.nonces,idem.tokens}'::regclass[] LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = target AND partmethod = 'h');
        IF EXISTS (SELECT FROM run_command_on_workers(format('SELECT count(*) FROM (SELECT FROM %s LIMIT 1) t', target))
                   WHERE NOT success OR result <> '0') THEN
            RAISE EXCEPTION 'cannot distribute %: a worker is unreachable, or has rows of its own that would be lost', target
                USING ERRCODE = 'object_not_in_prerequisite_state',
                      HINT = 'Send all calls to the coordinator, and copy the workers'' rows there or let them expire.';
        END IF;
        -- Citus lets one transaction use a group of shards as one role only, and idem uses its
        -- tables as their owner: so they join no group with the application's.
        PERFORM create_distributed_table(target, 'id', colocate_with => 'none');
        PERFORM truncate_local_data_after_distributing_table(target);
    END LOOP;
    RETURN true;
END $$;
COMMENT ON FUNCTION idem_distribute IS 'Turns idem''s tables into Citus distributed tables, keeping their rows';
