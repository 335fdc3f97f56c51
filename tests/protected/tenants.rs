//! Two tenants with one key never meet.

use crate::{database, protected_pay, runs_once};

#[test]
fn tenant_can_be_an_argument() {
    let (_db, mut conn) = protected_pay(", tenant => 'note'");
    runs_once(&mut conn, "SELECT id FROM pay_once('k', 42, 1, 'acme')", "1");
    runs_once(&mut conn, "SELECT id FROM pay_once('k', 42, 2, 'globex')", "2");
    conn.expect("SELECT pay_once('k', 42, 1, NULL)", "22004");
    conn.expect("SELECT pay_once('k', 42, 1, '')", "22023");
}

#[test]
fn tenant_can_come_from_a_setting_under_row_level_security() {
    let (db, mut admin) = database(
        "CREATE SCHEMA app;
         CREATE FUNCTION app.tenant_id() RETURNS text STABLE RETURN current_setting('app.tenant', true);
         CREATE TABLE orders (tenant text DEFAULT app.tenant_id(), item int);
         ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON orders USING (tenant = app.tenant_id());
         CREATE FUNCTION buy(item int) RETURNS orders LANGUAGE sql
             AS 'SELECT ran(); INSERT INTO orders (item) VALUES (item) RETURNING *';
         SET search_path = app, public;
         SELECT idem_protect('buy(int)', '{item}', tenant => 'tenant_id()')",
    );
    let role = db.new_role();
    admin.run(&format!(
        "SELECT idem_grant('{role}'); GRANT USAGE ON SCHEMA app TO {role};
         GRANT ALL ON orders, runs TO {role}"
    ));
    let mut conn = db.connect_as(&role);
    conn.expect("SELECT buy_once('k', 1)", "22004");
    for tenant in ["acme", "globex"] {
        conn.run(&format!("SET app.tenant = {tenant}"));
        runs_once(&mut conn, "SELECT tenant FROM buy_once('k', 1)", tenant);
    }
    // A setting that was reset is empty, not NULL.
    conn.run("RESET app.tenant");
    conn.expect("SELECT buy_once('k', 1)", "22023");
}

#[test]
fn function_in_each_tenant_schema_needs_nothing_more() {
    let (_db, mut conn) = database("");
    for tenant in ["acme", "globex"] {
        conn.run(&format!(
            "CREATE SCHEMA {tenant}; SET search_path = {tenant}, public;
             CREATE FUNCTION f(a int) RETURNS text LANGUAGE sql AS $$ SELECT ran(); SELECT '{tenant}' $$;
             SELECT idem_protect('f(int)', '{{a}}')"
        ));
        runs_once(&mut conn, "SELECT f_once('k', 1)", tenant);
    }
}

#[test]
fn shared_function_keeps_the_search_path_of_each_tenant() {
    let (_db, mut conn) = database(
        "CREATE FUNCTION f(a int) RETURNS text LANGUAGE plpgsql
             AS 'BEGIN PERFORM ran(); RETURN (SELECT name FROM company); END';
         SELECT idem_protect('f(int)', '{a}', tenant => 'current_schema()')",
    );
    for tenant in ["acme", "globex"] {
        conn.run(&format!(
            "CREATE SCHEMA {tenant}; SET search_path = {tenant}, public;
             CREATE TABLE company AS SELECT '{tenant}' AS name"
        ));
        runs_once(&mut conn, "SELECT f_once('k', 1)", tenant);
    }
}

#[test]
fn boundaries_between_scope_entries_matter() {
    let (_db, mut conn) = database(
        "CREATE FUNCTION f(a text, b text) RETURNS text LANGUAGE sql AS 'SELECT ran(); SELECT a';
         SELECT idem_protect('f'::regproc, '{b}', tenant => 'a')",
    );
    for (a, b) in [("x:y", "z"), ("x", "y:z"), (r"x\", "y:z"), (r"x\:y", "z")] {
        runs_once(&mut conn, &format!("SELECT f_once('k', '{a}', '{b}')"), a);
    }
}
