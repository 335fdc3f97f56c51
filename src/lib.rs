//! idem: idempotency keys and one-time nonces for PostgreSQL.
//!
//! Calls go one way: `api` and `worker`, then `store`, then `pg` and the `idem_rules` crate.

mod api;
#[allow(unsafe_code)]
mod pg;
mod settings;
mod store;
mod worker;

pgrx::pg_module_magic!(name, version);

pgrx::extension_sql_file!("../sql/tables.sql", name = "tables");
pgrx::extension_sql_file!("../sql/functions.sql", name = "functions", requires = ["tables"]);
pgrx::extension_sql_file!("../sql/wrappers.sql", name = "wrappers", requires = ["functions"]);
pgrx::extension_sql_file!("../sql/protect.sql", name = "protect", requires = ["wrappers"]);
pgrx::extension_sql_file!("../sql/operation.sql", name = "operation", requires = ["protect"]);
pgrx::extension_sql_file!("../sql/citus.sql", name = "citus", requires = ["operation"]);
pgrx::extension_sql_file!("../sql/grants.sql", name = "grants", requires = ["citus"]);

pg::export!(on_load init);

fn init() {
    settings::define();
    worker::init();
}
