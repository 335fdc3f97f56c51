-- idem_protect: checks a declaration, and writes its wrapper.
--
-- The helpers run beneath idem.protect, whose search_path makes every name that they print
-- schema-qualified. A wrapper has no search_path of its own, since the function may rely on the
-- caller's. So it qualifies every name, and names its parameters only by number.

CREATE FUNCTION idem.mutable_defaults(defaults pg_node_tree)
RETURNS boolean[] LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_mutable_defaults';
COMMENT ON FUNCTION idem.mutable_defaults IS 'For idem_protect: which defaults can differ between calls';

CREATE FUNCTION idem.refuse(fn regprocedure, reason text, hint text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'cannot protect %: %', fn, reason
        USING ERRCODE = 'invalid_parameter_value', HINT = hint;
END $$;
COMMENT ON FUNCTION idem.refuse IS 'For idem_protect: refuses a declaration';

-- format_type would leave a built-in type such as text to the search_path.
CREATE FUNCTION idem.type_name(type regtype)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s.%I', typnamespace::regnamespace, typname) || CASE typarray WHEN type THEN '[]' ELSE '' END
    FROM pg_type
    WHERE oid = coalesce((SELECT e.oid FROM pg_type a JOIN pg_type e ON e.oid = a.typelem
                          WHERE a.oid = type AND e.typarray = type), type)
$$;
COMMENT ON FUNCTION idem.type_name IS 'For idem_protect: the name of a type on any search_path';

CREATE FUNCTION idem.parameters(fn regprocedure)
RETURNS TABLE (number bigint, name text, type regtype, mode "char", is_input boolean, is_output boolean,
               reference text, column_name text, default_value text, default_varies boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT a.number, nullif(a.name, ''), a.type::regtype, m.mode,
           m.mode IN ('i', 'b', 'v'), m.mode IN ('o', 'b', 't'),
           '$' || a.number + 1,  -- in the wrapper, after the key
           CASE WHEN m.mode IN ('o', 'b', 't') THEN coalesce(nullif(a.name, ''),
               'column' || count(*) FILTER (WHERE m.mode IN ('o', 'b', 't')) OVER (ORDER BY a.number)) END,
           d.value,
           d.value IS NOT NULL
               AND (idem.mutable_defaults(p.proargdefaults))[count(d.value) OVER (ORDER BY a.number)]
    FROM pg_proc p,
         unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargnames, p.proargmodes)
             WITH ORDINALITY AS a(type, name, mode, number),
         coalesce(a.mode, 'i') AS m(mode),
         pg_get_function_arg_default(p.oid, a.number::integer) AS d(value)
    WHERE p.oid = fn
$$;
COMMENT ON FUNCTION idem.parameters IS 'For idem_protect: the parameters of a function';

CREATE FUNCTION idem.check_function(fn regprocedure)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = fn);
    bad regtype;
BEGIN
    IF p.oid IS NULL THEN
        PERFORM idem.refuse(fn, 'it does not exist', 'Pass its name and argument types.');
    ELSIF NOT pg_has_role(p.proowner, 'USAGE') THEN
        RAISE EXCEPTION 'must be owner of function %', fn USING ERRCODE = 'insufficient_privilege';
    ELSIF p.prokind <> 'f' OR p.prorettype IN ('trigger'::regtype, 'event_trigger'::regtype) THEN
        PERFORM idem.refuse(fn, 'it is a procedure, an aggregate, a window function or a trigger function',
            'Move the work into a plain function, or call idem_claim and idem_complete.');
    ELSIF p.provolatile <> 'v' THEN
        PERFORM idem.refuse(fn, 'it is not VOLATILE, so it has no effect to protect',
            'If it does have one, run ALTER FUNCTION ... VOLATILE.');
    ELSIF (SELECT bool_or(name ~ '^[$][0-9]+$') OR count(DISTINCT column_name) < count(column_name)
           FROM idem.parameters(fn)) THEN
        PERFORM idem.refuse(fn, 'a parameter is named like a position, such as "$1" or "column1"', 'Rename it.');
    END IF;

    SELECT a.type INTO bad FROM idem.parameters(fn) a JOIN pg_type t ON t.oid = a.type
    WHERE a.is_input AND t.typtype = 'p';
    IF FOUND THEN
        PERFORM idem.refuse(fn, format('it takes the polymorphic or pseudo-type %s', bad),
            'Protect a function that calls it with concrete types.');
    END IF;

    -- Every type that can occur in the result, however deep.
    WITH RECURSIVE used(type) AS (
        SELECT type::oid FROM idem.parameters(fn) WHERE is_output
        UNION
        SELECT p.prorettype WHERE NOT EXISTS (SELECT FROM idem.parameters(fn) WHERE is_output)
                              AND (p.prorettype <> 'void'::regtype OR p.proretset)
        UNION
        SELECT part FROM used JOIN pg_type t ON t.oid = used.type, unnest(
            ARRAY[t.typbasetype, t.typelem] || ARRAY(
                SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0)) part)
    SELECT t.oid INTO bad FROM used JOIN pg_type t ON t.oid = used.type
    WHERE t.typtype = 'p' OR t.typcategory = 'Z' AND t.oid <> '"char"'::regtype
       -- These cannot always be read back from their text.
       OR t.oid = ANY ('{refcursor,pg_node_tree,gtsvector,regproc,regoper}'::regtype[]);
    IF FOUND THEN
        PERFORM idem.refuse(fn, format('a result of type %s cannot be stored', bad),
            'Return plain values, a named composite type, OUT parameters or a TABLE.');
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION idem.check_function IS 'For idem_protect: refuses a function that cannot be wrapped';

-- `getter` is the function that the entry names on the caller's search_path, if there is one.
CREATE FUNCTION idem.scope_part(fn regprocedure, entry text, getter regprocedure)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    argument record;
    g pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = getter);
BEGIN
    SELECT * INTO argument FROM idem.parameters(fn) a WHERE a.is_input AND entry IN (a.name, '$' || a.number);
    IF FOUND AND argument.default_varies THEN
        PERFORM idem.refuse(fn, format('the default of "%s" could put each retry in another scope', entry),
            'Remove the default, or name a function in the scope.');
    ELSIF FOUND THEN
        RETURN argument.reference;
    ELSIF g.oid IS NULL THEN
        PERFORM idem.refuse(fn, format('"%s" is neither an argument nor a function without arguments', entry),
            'Write an argument''s name, its position such as $1, or a call such as app.tenant_id().');
    ELSIF g.prokind <> 'f' OR g.proretset OR g.prorettype = 'void'::regtype THEN
        PERFORM idem.refuse(fn, format('%s does not return one value', getter),
            'Name a function that returns the tenant or the caller.');
    ELSIF g.pronamespace = 'pg_catalog'::regnamespace AND g.prorettype <> 'name'::regtype THEN
        -- The built-ins that name a user, schema or database are the only ones that a retry repeats.
        PERFORM idem.refuse(fn, format('%s could put each retry in another scope', getter),
            'Name a function that returns the tenant or the caller.');
    END IF;
    RETURN format('%s.%I()', g.pronamespace::regnamespace, g.proname);
END $$;
COMMENT ON FUNCTION idem.scope_part IS 'For idem_protect: the expression for one entry of a scope';

CREATE FUNCTION idem.bound_arguments(fn regprocedure, ignore text[])
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bound text[] := '{}';
    a record;
BEGIN
    FOR a IN SELECT * FROM idem.parameters(fn) WHERE is_input ORDER BY number LOOP
        IF ARRAY[a.name, '$' || a.number] && ignore THEN
            ignore := array_remove(ignore, '$' || a.number);
            ignore := array_remove(ignore, coalesce(a.name, '$' || a.number));
        ELSIF a.default_varies THEN
            PERFORM idem.refuse(fn, format('the default %s can differ on each retry', a.default_value),
                format('Remove the default, or pass ignore => %L.', ARRAY[coalesce(a.name, '$' || a.number)]));
        ELSE
            bound := bound || a.reference;
        END IF;
    END LOOP;
    IF cardinality(ignore) > 0 THEN
        PERFORM idem.refuse(fn, format('it has no argument "%s" to ignore', ignore[array_lower(ignore, 1)]),
            'Write each argument''s name, or its position such as $1, once.');
    END IF;
    RETURN coalesce(nullif(array_to_string(bound, ', '), ''), 'NULL');
END $$;
COMMENT ON FUNCTION idem.bound_arguments IS 'For idem_protect: the arguments that make the fingerprint';

CREATE FUNCTION idem.wrapper_parameters(fn regprocedure)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    taken text[] := ARRAY(SELECT name FROM idem.parameters(fn) WHERE name IS NOT NULL);
    list text[];
    a record;
BEGIN
    -- PL/pgSQL needs distinct names. So the key, and an input that is named like an output, get
    -- underscores until theirs are. One with no room for that goes unnamed.
    FOR a IN
        SELECT 0 AS number, 'idempotency_key' AS name, 'text'::regtype AS type, 'i'::"char" AS mode,
               NULL AS default_value, true AS may_clash
        UNION ALL
        SELECT number, name, type, mode, default_value,
               NOT is_output AND cardinality(array_positions(taken, name)) > 1
        FROM idem.parameters(fn) WHERE mode <> 't' ORDER BY number
    LOOP
        WHILE a.may_clash AND a.name = ANY (taken) LOOP
            a.name := CASE WHEN octet_length(a.name) < 63 THEN a.name || '_' END;
        END LOOP;
        taken := taken || a.name;
        list := list || concat_ws(' ',
            CASE a.mode WHEN 'o' THEN 'OUT' WHEN 'b' THEN 'INOUT' WHEN 'v' THEN 'VARIADIC' END,
            quote_ident(a.name), format_type(a.type, -1), 'DEFAULT ' || a.default_value);
    END LOOP;
    RETURN array_to_string(list, ', ');
END $$;
COMMENT ON FUNCTION idem.wrapper_parameters IS 'For idem_protect: the parameter list of a wrapper';

-- Outputs are stored by name, so that one can be added. A lone composite has names of its own.
CREATE FUNCTION idem.has_columns(fn regprocedure)
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- A domain has the category of its base type.
    SELECT count(*) > 1 OR count(*) FILTER (WHERE a.name IS NOT NULL AND t.typcategory <> 'C') = 1
    FROM idem.parameters(fn) a JOIN pg_type t ON t.oid = a.type WHERE a.is_output
$$;
COMMENT ON FUNCTION idem.has_columns IS 'For idem_protect: whether a result is stored as a row of its outputs';

-- The statements that run the function or replay it, for each shape of result.
CREATE FUNCTION idem.wrapper_ending(fn regprocedure)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = fn);
    result pg_type := (SELECT pg_type FROM pg_type WHERE oid = p.prorettype);
    has_columns boolean := idem.has_columns(fn);
    call text; example text; emit text; outputs record;
BEGIN
    SELECT format('%s.%I(%s)', p.pronamespace::regnamespace, p.proname,
                  string_agg(CASE mode WHEN 'v' THEN 'VARIADIC ' ELSE '' END || reference, ', ' ORDER BY number))
    INTO call FROM idem.parameters(fn) WHERE is_input;

    SELECT min(reference) AS lone,
           string_agg(format('r.%I', column_name), ', ' ORDER BY number) AS selected,
           string_agg(format('%I %s', column_name, idem.type_name(type)), ', ' ORDER BY number) AS defined,
           string_agg(format('%s AS %I', reference, column_name), ', ' ORDER BY number) AS named,
           string_agg(format(E'\n    %s := result.%I;', reference, column_name), '' ORDER BY number) AS assigned
    INTO outputs FROM idem.parameters(fn) WHERE is_output;

    -- A NULL of the result's type. A cast would be checked against a domain, and would need USAGE
    -- on the type's schema, which a caller of the function may lack.
    example := CASE WHEN result.typtype <> 'd' AND result.typnamespace IN ('pg_catalog'::regnamespace, p.pronamespace)
        THEN 'NULL::' || idem.type_name(result.oid) ELSE format('(SELECT %s LIMIT 0)', call) END;

    IF p.proretset THEN
        RETURN format($body$
    IF stored IS NULL THEN
        stored := idem.finish_rows(scope, $1, ARRAY(SELECT idem.encode(r.*) FROM %s AS r));
    END IF;
    RETURN QUERY SELECT * FROM idem.replay_rows(stored, %s)%s;$body$,
            CASE WHEN has_columns THEN format('(SELECT %s FROM %s AS r)', outputs.selected, call) ELSE call END,
            CASE WHEN has_columns THEN 'NULL::pg_catalog.record' ELSE example END,
            CASE WHEN has_columns THEN format(' AS r(%s)', outputs.defined) END);
    ELSIF has_columns THEN
        RETURN format($body$
    IF stored IS NULL THEN
        SELECT %s INTO result FROM %s AS r;
        result := idem.finish(scope, $1, result);
    ELSE
        SELECT %s INTO result;
        result := idem.replay(stored, result);
    END IF;%s$body$, outputs.selected, call, outputs.named, outputs.assigned);
    END IF;

    emit := CASE WHEN outputs.lone IS NOT NULL THEN outputs.lone || ' :='
                 WHEN result.oid = 'void'::regtype THEN 'PERFORM' ELSE 'RETURN' END;
    RETURN format($body$
    IF stored IS NULL THEN
        %1$s idem.finish(scope, $1, %2$s);
    ELSE
        %1$s idem.replay(stored, %3$s);
    END IF;$body$, emit, call, example);
END $$;
COMMENT ON FUNCTION idem.wrapper_ending IS 'For idem_protect: the statements that run or replay';

CREATE FUNCTION idem.protect(fn regprocedure, entries text[], getters regprocedure[], ignore text[],
    ttl interval, wait interval, required boolean, wrapper text)
RETURNS regprocedure LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET IntervalStyle = iso_8601 SET DateStyle = 'ISO, YMD'
SET extra_float_digits = 1 SET standard_conforming_strings = on SET quote_all_identifiers = off
SET array_nulls = on AS $$
DECLARE
    mark constant text := E'\n-- Written by idem_protect. Call that again to change it.\n';
    p pg_proc := (SELECT pg_proc FROM pg_proc WHERE oid = fn);
    entry text;
    old regprocedure;
    written regprocedure;
    signature text;
    scope text;
    definition text;
BEGIN
    PERFORM idem.check_function(fn);
    wrapper := coalesce(wrapper, p.proname || '_once');
    IF wrapper = '' OR wrapper <> wrapper::name::text THEN
        PERFORM idem.refuse(fn, 'the wrapper''s name is empty or too long', 'Pass a name of 1 to 63 bytes.');
    ELSIF ttl <= '0' OR wait < '0' THEN
        PERFORM idem.refuse(fn, 'ttl must be above zero, and wait must not be negative', 'Leave them out for the defaults.');
    END IF;
    signature := format('%s.%I', p.pronamespace::regnamespace, wrapper);
    SELECT format('idem.enter(%L, ', format('%s.%I(%s)', p.pronamespace::regnamespace, p.proname,
                                            string_agg(idem.type_name(type), ', ' ORDER BY number)))
    INTO entry FROM idem.parameters(fn) WHERE is_input;

    FOR old IN SELECT oid FROM pg_proc WHERE pronamespace = p.pronamespace AND proname = wrapper LOOP
        IF NOT (SELECT starts_with(prosrc, mark) AND strpos(prosrc, entry) > 0 FROM pg_proc WHERE oid = old) THEN
            PERFORM idem.refuse(fn, format('the name of its wrapper is taken by %s', old),
                'Pass another name, or drop that function.');
        END IF;
    END LOOP;

    SELECT format('idem.scope(%L, %L, %s)', (SELECT nspname FROM pg_namespace WHERE oid = p.pronamespace),
                  wrapper, string_agg(idem.scope_part(fn, e.entry, e.getter), ', ' ORDER BY e.n))
    INTO scope FROM unnest(entries, getters) WITH ORDINALITY AS e(entry, getter, n);
    IF NOT required THEN
        scope := format('CASE WHEN $1 IS NOT NULL THEN %s END', scope);
    END IF;

    definition := format('CREATE OR REPLACE FUNCTION %s(%s) RETURNS %s LANGUAGE plpgsql AS %L',
        signature, idem.wrapper_parameters(fn), pg_get_function_result(fn),
        format($body$%s#variable_conflict use_column
DECLARE
    scope pg_catalog.text := %s;
    stored pg_catalog.bytea := %sscope, $1, %s, %L, %L, %s);%s
BEGIN%s
END
$body$, mark, scope, entry, required::text, ttl, wait, idem.bound_arguments(fn, ignore),
            CASE WHEN idem.has_columns(fn) AND NOT p.proretset THEN E'\n    result pg_catalog.record;' END,
            idem.wrapper_ending(fn)));

    BEGIN
        EXECUTE definition;
    EXCEPTION WHEN invalid_function_definition THEN
        -- The function was made again with another result or other names. A replacement would
        -- have kept the wrapper's grants.
        IF old IS NULL THEN
            RAISE;
        END IF;
        EXECUTE format('DROP FUNCTION %s', old);
        EXECUTE definition;
    END;
    SELECT oid INTO written FROM pg_proc WHERE pronamespace = p.pronamespace AND proname = wrapper;
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', written, format('Runs %s once for each idempotency key', fn));
    RETURN written;
END $$;
COMMENT ON FUNCTION idem.protect IS 'For idem_protect: writes the wrapper';

-- This alone runs on the caller's search_path, to find the functions that the scope names.
CREATE FUNCTION idem_protect(fn regprocedure, scope text[], tenant text = NULL, ignore text[] = '{}',
    ttl interval = NULL, wait interval = NULL, required boolean = true, name text = NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    entries pg_catalog.text[] := CASE WHEN tenant IS NULL THEN scope ELSE pg_catalog.array_prepend(tenant, scope) END;
    getters pg_catalog.regprocedure[];
    getter pg_catalog.regprocedure;
    entry pg_catalog.text;
BEGIN
    IF fn IS NULL OR scope IS NULL OR required IS NULL THEN
        RAISE EXCEPTION 'fn, scope and required must not be null' USING ERRCODE = 'null_value_not_allowed';
    ELSIF pg_catalog.cardinality(scope) OPERATOR(pg_catalog.=) 0 THEN
        PERFORM idem.refuse(fn, 'the scope is empty, so all callers would share their keys',
            'Name the argument or function that identifies the caller, as in scope => ''{account_id}''.');
    END IF;
    PERFORM idem.library();  -- which defines the setting
    IF tenant IS NULL AND pg_catalog.current_setting('idem.require_tenant')::pg_catalog.bool THEN
        PERFORM idem.refuse(fn, 'it has no tenant, and idem.require_tenant is on',
            'Name the argument or function that identifies the tenant, as in tenant => ''app.tenant_id()''.');
    END IF;
    FOREACH entry IN ARRAY entries LOOP
        BEGIN
            getter := CASE WHEN entry OPERATOR(pg_catalog.~) '[(] *[)] *$' THEN pg_catalog.to_regprocedure(entry) END;
        EXCEPTION WHEN syntax_error OR invalid_name OR invalid_text_representation OR feature_not_supported THEN
            getter := NULL;
        END;
        getters := pg_catalog.array_append(getters, getter);
    END LOOP;
    RETURN idem.protect(fn, entries, getters, coalesce(ignore, '{}'), ttl, wait, required, name)::pg_catalog.text;
END $$;
COMMENT ON FUNCTION idem_protect IS 'Writes a wrapper that runs a function once for each idempotency key';
