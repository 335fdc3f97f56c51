\echo Use "ALTER EXTENSION idem UPDATE" to load this file. \quit

-- It is labelled IMMUTABLE so that Citus allows it in RETURNING. Given a column, it still runs on the shard.
CREATE FUNCTION idem.node_group(anchor anyelement) RETURNS integer
LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN (SELECT groupid FROM pg_catalog.pg_dist_local_group); END';
COMMENT ON FUNCTION idem.node_group IS 'For the library: the Citus group of the node that runs it';
REVOKE ALL ON FUNCTION idem.node_group FROM PUBLIC;

CREATE OR REPLACE FUNCTION idem.functions() RETURNS TABLE (signature regprocedure, audience text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.oid, CASE
        WHEN p.proname IN ('idem_scope', 'idem_fingerprint') THEN 'everyone'
        WHEN p.proname IN ('idem_grant', 'idem_gc', 'idem_inspect', 'idem_forget', 'idem_distribute',
                           'idem_doctor', 'activity', 'row_versions', 'node_group', 'functions')
            THEN 'administrators'
        ELSE 'applications' END
    FROM pg_extension e
    JOIN pg_depend d ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid AND d.deptype = 'e'
    JOIN pg_proc p ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid
    WHERE e.extname = 'idem'
$$;
