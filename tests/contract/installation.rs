//! Where the extension may be installed, and who may call it.

use crate::support::*;
use harness::{Conn, Db};

/// Uses each family of functions in the schema `home`.
fn exercise(c: &mut Conn, home: &str) {
    for (sql, expected) in [
        (
            "SELECT outcome FROM @.idem_claim(@.idem_scope('s', 1), 'k', @.idem_fingerprint(1))",
            "execute",
        ),
        ("SELECT @.idem_release('s:1', 'k'), @.idem_once('s', 'once')", "t|execute"),
        (
            "SELECT outcome FROM @.idem_claim('s', 'k', '{}'::pg_catalog.jsonb, lease => '1 us')",
            "execute",
        ),
        ("SELECT @.idem_checkpoint('s', 'k', progress => '1'); COMMIT; BEGIN", "t"),
        (
            "SELECT @.idem_complete(scope, key, '2', token => token) FROM @.idem_recover('s', '1 h')",
            "t",
        ),
        ("SELECT response FROM @.idem_claim('s', 'k', '{}'::pg_catalog.jsonb)", "2"),
        ("SELECT outcome FROM @.idem_claim('s', 'once', ''::pg_catalog.bytea)", "replay"),
        ("SELECT @.nonce_spend('s', 'n'), @.nonce_try_spend('s', 'n')", "t|f"),
        ("SELECT outcome FROM @.nonce_peek('s', @.nonce_issue('s', '1 hour'))", "valid"),
        (
            "SELECT outcome FROM @.nonce_redeem('s', @.nonce_issue('s', '1 hour')); COMMIT",
            "redeemed",
        ),
    ] {
        c.expect(&format!("BEGIN; {}", sql.replace('@', home)), expected);
    }
}

#[test]
fn functions_go_in_any_schema_and_tables_in_idem() {
    for home in ["idem", "\"Odd Name\""] {
        let db = Db::empty("");
        let (mut c, role) = (db.connect(), db.new_role());
        c.run(&format!("CREATE SCHEMA {home}; CREATE EXTENSION idem SCHEMA {home}"));
        c.expect(&format!("SELECT {home}.idem_grant('{role}'), {home}.idem_gc()"), "t|0");
        exercise(&mut db.connect_as(&role), home);
        c.expect("SELECT count(*) FROM idem.claims", "2");
        c.expect("SELECT count(*) FROM pg_proc WHERE pronamespace = 'public'::regnamespace", "0");
        let mut restored = dump_and_restore(&db).1.connect();
        restored.expect(&format!("SELECT {home}.idem_once('s', 'once')"), "replay");
    }
}

#[test]
fn schema_idem_that_an_ordinary_role_owns_is_refused() {
    let db = Db::empty("");
    let mut c = db.connect();
    c.run(&format!("CREATE SCHEMA idem AUTHORIZATION {}", db.new_role()));
    c.expect("CREATE EXTENSION idem", "55000");
}

#[test]
fn connection_survives_dropping_and_creating_the_extension() {
    let [mut c, mut admin] = connections();
    exercise(&mut c, "public");
    admin.run("DROP EXTENSION idem; CREATE EXTENSION idem");
    exercise(&mut c, "public");
}

#[test]
fn nothing_depends_on_search_path() {
    let db = Db::empty("");
    let (mut c, role) = (db.connect(), db.new_role());
    c.run(
        "CREATE SCHEMA shadow;
         CREATE TABLE shadow.claims (); CREATE TABLE shadow.nonces (); CREATE TABLE shadow.pg_roles ();
         CREATE TEMP TABLE claims (); CREATE TEMP TABLE tokens (); CREATE TEMP TABLE pg_extension ();
         CREATE FUNCTION shadow.starts_with(text, text) RETURNS boolean RETURN 1 / 0 = 1;
         DO $$ DECLARE ty text; op text; BEGIN
             FOREACH ty IN ARRAY '{uuid,text,timestamptz,oid,name}'::text[] LOOP
                 EXECUTE format('CREATE FUNCTION shadow.fail(%s, %1$s) RETURNS boolean
                                 RETURN 1 / 0 = 1', ty);
                 FOREACH op IN ARRAY '{=,<,<=,>=}'::text[] LOOP
                     EXECUTE format('CREATE OPERATOR shadow.%s (FUNCTION = shadow.fail,
                                     LEFTARG = %s, RIGHTARG = %2$s)', op, ty);
                 END LOOP;
             END LOOP;
         END $$;
         CREATE DOMAIN shadow.text AS integer; CREATE DOMAIN shadow.jsonb AS integer;
         SET search_path = shadow, pg_temp, pg_catalog;
         CREATE EXTENSION idem SCHEMA public",
    );
    exercise(&mut c, "public");
    c.expect(&format!("SELECT public.idem_grant('{role}'), public.idem_gc()"), "t|0");
}

/// The functions in `public` that a role may call.
fn callable(c: &mut Conn, role: &str) -> String {
    c.get(&format!(
        "SELECT string_agg(DISTINCT proname, ' ' ORDER BY proname) FROM pg_proc
         WHERE pronamespace = 'public'::regnamespace AND has_function_privilege('{role}', oid, 'EXECUTE')"
    ))
}

#[test]
fn public_can_only_make_scopes_and_fingerprints() {
    let db = Db::new();
    let mut c = db.connect_as(&db.new_role());
    assert_eq!(callable(&mut c, "public"), "idem_fingerprint idem_scope");
    c.expect("SELECT idem_scope('a', 1), length(idem_fingerprint('a'))", "a:1|64");
    for call in WRITES.iter().chain(&["nonce_peek('s', 't')", "count(*) FROM idem.stats"]) {
        c.expect(&format!("SELECT {call}"), "42501");
    }
    c.expect(
        "SELECT proname FROM pg_proc
         WHERE pronamespace = 'idem'::regnamespace AND has_function_privilege(oid, 'EXECUTE')",
        "",
    );
}

#[test]
fn grant_gives_the_application_functions_and_nothing_else() {
    let db = Db::new();
    let role = db.new_role();
    db.connect().expect(&format!("SELECT idem_grant('{role}'), idem_grant('{role}')"), "t|t");
    let mut c = db.connect_as(&role);
    assert_eq!(
        callable(&mut c, &role),
        "idem_checkpoint idem_claim idem_complete idem_fingerprint idem_http_begin idem_http_finish \
         idem_once idem_protect idem_recover idem_release idem_replayed idem_scope \
         nonce_issue nonce_peek nonce_redeem nonce_spend nonce_try_spend"
    );
    exercise(&mut c, "public");
    c.expect("SELECT current_user = session_user", "t");
    for table in ["claims", "nonces", "tokens", "recovery_points", "stats"] {
        let any = "SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER";
        c.expect(&format!("SELECT has_table_privilege('idem.{table}', '{any}')"), "f");
    }
    for setting in ["max_response_size = 1", "abandon_after = 0", "gc_grace = 0"] {
        c.expect(&format!("SET idem.{setting}"), "42501");
    }
}

#[test]
fn no_function_is_strict_or_returns_a_type_that_orms_cannot_read() {
    let [mut c] = connections();
    c.expect(
        "SELECT DISTINCT proname
         FROM pg_proc p JOIN pg_type r ON r.oid = prorettype
         JOIN pg_type t ON t.oid = r.oid OR t.oid = ANY (proallargtypes)
                        OR t.oid IN (SELECT atttypid FROM pg_attribute WHERE attrelid = r.typrelid)
         WHERE pronamespace = 'public'::regnamespace
           AND (proisstrict OR t.typname = 'void' OR t.typtype IN ('e', 'd'))",
        "",
    );
}

#[test]
fn arguments_and_columns_keep_their_names_and_order() {
    let [mut c] = connections();
    let window = "scope,nonce,issued_at,max_age,clock_skew,expires_at";
    for (function, names) in [
        ("idem_claim", "scope,key,fingerprint,ttl,lease,wait"),
        ("idem_complete", "scope,key,response,body,format,token"),
        ("idem_release", "scope,key,token"),
        ("idem_once", "scope,key,fingerprint,ttl,wait"),
        ("idem_checkpoint", "scope,key,token,progress,lease"),
        (
            "idem_recover",
            "scope_prefix,lease,max_rows,scope,key,token,operation_id,progress,attempt",
        ),
        ("nonce_spend", window),
        ("nonce_try_spend", window),
        ("nonce_issue", "scope,ttl,payload"),
        ("nonce_redeem", "scope,token"),
        ("nonce_peek", "scope,token"),
    ] {
        let sql = format!("SELECT DISTINCT proargnames FROM pg_proc WHERE proname = '{function}'");
        c.expect(&sql, &format!("{{{names}}}"));
    }
    let claim = c.client.prepare("SELECT * FROM idem_claim($1, $2, $3)").unwrap();
    let columns = claim.columns().iter().map(|it| format!("{} {}", it.name(), it.type_()));
    assert_eq!(
        columns.collect::<Vec<_>>().join(", "),
        "outcome text, response jsonb, body bytea, format text, \
         token text, operation_id uuid, progress jsonb, retry_after int4"
    );
    assert_eq!(claim.params()[2].name(), "text");
}

#[test]
fn large_values_are_compressed_with_lz4_where_the_server_has_it() {
    let [mut c] = connections();
    let best = c.get(
        "SELECT CASE WHEN 'lz4' = ANY (enumvals) THEN 'lz4' ELSE 'pglz' END
         FROM pg_settings WHERE name = 'default_toast_compression'",
    );
    let large = "to_jsonb(repeat('x', 100000))";
    c.run(&format!(
        "SET default_toast_compression = pglz; {CLAIM};
         SELECT idem_complete('s', 'k', {large}, repeat('x', 100000)::bytea);
         SELECT idem_claim('s', 'leased', 'f', lease => '1 hour');
         SELECT idem_checkpoint('s', 'leased', progress => {large});
         SELECT nonce_issue('s', '1 hour', {large})"
    ));
    for (table, column) in
        [("claims", "response"), ("claims", "body"), ("claims", "progress"), ("tokens", "payload")]
    {
        c.expect(&format!("SELECT max(pg_column_compression({column})) FROM idem.{table}"), &best);
    }
}
