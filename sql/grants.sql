-- Who may call what.

CREATE FUNCTION idem.functions() RETURNS TABLE (signature regprocedure, audience text)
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
COMMENT ON FUNCTION idem.functions IS 'The functions of the extension, and whom each is for';

CREATE FUNCTION idem_grant(role regrole) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'idem');
BEGIN
    IF role IS NULL THEN
        RAISE EXCEPTION 'role must not be null' USING ERRCODE = 'null_value_not_allowed';
    ELSIF NOT EXISTS (SELECT FROM pg_roles WHERE oid = role) THEN
        RAISE EXCEPTION 'role % does not exist', role USING ERRCODE = 'invalid_parameter_value';
    END IF;
    IF NOT has_schema_privilege(role, home, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %s', home, role);
    END IF;
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s',
        (SELECT string_agg(signature::text, ', ') FROM idem.functions() WHERE audience = 'applications'), role);
    RETURN true;
END $$;
COMMENT ON FUNCTION idem_grant IS 'Lets an application role call idem, without access to its tables';

DO $$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT * FROM idem.functions() WHERE audience OPERATOR(pg_catalog.<>) 'everyone' LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', f.signature);
    END LOOP;
END $$;

GRANT USAGE ON SCHEMA idem TO PUBLIC;
GRANT SELECT ON idem.stats TO pg_monitor;
GRANT EXECUTE ON FUNCTION idem_doctor, idem.activity, idem.library TO pg_monitor;
