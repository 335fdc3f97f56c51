-- Citus.

CREATE FUNCTION idem.row_versions(example anyelement, table_name text, shard bigint, id uuid, wait boolean)
RETURNS anyarray LANGUAGE c AS 'MODULE_PATHNAME', 'idem_row_versions';
COMMENT ON FUNCTION idem.row_versions IS 'For the library: the versions of a row on this node, uncommitted ones too';

-- It is labelled IMMUTABLE so that Citus allows it in RETURNING. Given a column, it still runs on the shard.
CREATE FUNCTION idem.node_group(anchor anyelement) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN (SELECT groupid FROM pg_catalog.pg_dist_local_group); END';
COMMENT ON FUNCTION idem.node_group IS 'For the library: the Citus group of the node that runs it';

CREATE FUNCTION idem_distribute() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target regclass;
    f record;
    failure record;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE EXCEPTION 'cannot distribute idem''s tables without Citus'
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run CREATE EXTENSION citus first.';
    END IF;
    FOREACH target IN ARRAY '{idem.claims,idem.nonces,idem.tokens}'::regclass[] LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = target AND partmethod = 'h');
        IF EXISTS (SELECT FROM run_command_on_workers(format($check$DO 'BEGIN
                       IF to_regclass(''%1$s'') IS NOT NULL THEN
                           IF EXISTS (SELECT FROM %1$s) THEN RAISE object_in_use; END IF;
                       END IF;
                   END'$check$, target)) WHERE NOT success) THEN
            RAISE EXCEPTION 'cannot distribute %: a worker is unreachable, or has rows of its own that would be lost', target
                USING ERRCODE = 'object_not_in_prerequisite_state',
                      HINT = 'Send all calls to the coordinator, and copy the workers'' rows there or let them expire.';
        END IF;
        -- Citus lets one transaction use a group of shards as one role only, and idem uses its
        -- tables as their owner: so they join no group with the application's.
        PERFORM create_distributed_table(target, 'id', colocate_with => 'none');
        PERFORM truncate_local_data_after_distributing_table(target);
    END LOOP;

    -- Citus does not pass on grants on an extension's functions.
    FOR f IN
        SELECT string_agg(signature::text, ', ') AS signatures, a.grantee::regrole, a.is_grantable
        FROM idem.functions() JOIN pg_proc p ON p.oid = signature, aclexplode(p.proacl) a
        WHERE a.grantee NOT IN (0, p.proowner) GROUP BY a.grantee, a.is_grantable
    LOOP
        FOR failure IN
            SELECT * FROM run_command_on_workers(format('GRANT EXECUTE ON FUNCTION %s TO %s %s',
                f.signatures, f.grantee, CASE WHEN f.is_grantable THEN 'WITH GRANT OPTION' END))
            WHERE NOT success
        LOOP
            RAISE WARNING 'could not let % call idem on %:%', f.grantee, failure.nodename, failure.nodeport
                USING DETAIL = failure.result, HINT = 'Create the role there, and call idem_distribute() again.';
        END LOOP;
    END LOOP;
    RETURN true;
END $$;
COMMENT ON FUNCTION idem_distribute IS 'Turns idem''s tables into Citus distributed tables, keeping their rows, and copies grants to the workers';
