//! `idem_protect`, and the wrappers that it writes.

mod calls;
mod changes;
mod declarations;
mod privileges;
mod shapes;
mod tenants;
mod values;

use harness::{Conn, Db, run};

/// Every function under test calls `ran()`, so that [`runs`] counts its committed runs.
const COUNTER: &str = "
    CREATE TABLE public.runs ();
    CREATE FUNCTION public.ran() RETURNS void LANGUAGE sql SECURITY DEFINER
        AS 'INSERT INTO public.runs DEFAULT VALUES';";

const PAY: &str = "
    CREATE TABLE payments (id serial PRIMARY KEY, account_id bigint,
        amount numeric CONSTRAINT positive CHECK (amount > 0), note text);
    CREATE FUNCTION pay(account_id bigint, amount numeric, note text = 'none') RETURNS payments
    LANGUAGE sql AS $$
        SELECT public.ran();
        INSERT INTO public.payments (account_id, amount, note) VALUES ($1, $2, $3) RETURNING *
    $$;";

fn database(setup: &str) -> (Db, Conn) {
    let db = Db::new();
    let mut conn = db.connect();
    conn.run(COUNTER);
    conn.run(setup);
    (db, conn)
}

/// `pay`, protected with these further arguments of `idem_protect`.
fn protected_pay(options: &str) -> (Db, Conn) {
    database(&format!("{PAY} SELECT idem_protect('pay'::regproc, '{{account_id}}' {options})"))
}

fn runs(conn: &mut Conn) -> i64 {
    conn.number("SELECT pg_catalog.count(*) FROM public.runs")
}

/// Asserts that a query runs its function the first time only, and gives `expected` both times.
#[track_caller]
fn runs_once(conn: &mut Conn, query: &str, expected: &str) {
    let before = runs(conn);
    conn.expect(query, expected);
    conn.expect(query, expected);
    assert_eq!(runs(conn), before + 1, "{query}");
}

/// A new database with what `pg_dump` carries.
fn restored(db: &Db) -> Db {
    let copy = Db::empty("");
    let file = format!("{}.dump", db.name);
    run(db.cluster.client("pg_dump").args(["-Fc", "--no-sync", "-f", &file, &db.name]));
    run(db.cluster.client("pg_restore").args(["--exit-on-error", "-d", &copy.name, &file]));
    copy
}
