//! One record of each kind, to be carried to another server.

use harness::{Cluster, Conn};

/// Needs the role `app`.
pub const SCHEMA: &str = "
    CREATE EXTENSION IF NOT EXISTS idem;
    CREATE TABLE effects (id int PRIMARY KEY);
    GRANT ALL ON effects TO app;
    CREATE FUNCTION pay(account int) RETURNS numeric LANGUAGE sql
        AS 'INSERT INTO effects VALUES (account) RETURNING 1.50';
    SELECT idem_protect('pay(int)', '{account}'), idem_grant('app')";

/// Too large to be stored in its row.
const BODY: &str = "(SELECT string_agg(sha256(int4send(i)), '') FROM generate_series(1, 1000) i)";

pub fn as_app(server: &Cluster, database: &str) -> Conn {
    Conn::new(server.config(database).user("app")).unwrap()
}

pub struct Records {
    lease: String,
    used: String,
    unused: String,
}

impl Records {
    pub fn write(app: &mut Conn) -> Self {
        app.run(&format!(
            r#"SELECT idem_claim('s', 'clé', 'f'), idem_complete('s', 'clé', '{{"n": 1.50}}', {BODY}, 'v1'),
                      idem_claim('s', 'released', 'f'), idem_release('s', 'released'), pay_once('k', 1),
                      nonce_spend('s', 'for ever'), nonce_spend('s', 'timed', now(), '1 day')"#
        ));
        let lease = app.get("SELECT token FROM idem_claim('s', 'leased', 'f', lease => '1 day')");
        let [used, unused] = [(); 2].map(|()| app.get("SELECT nonce_issue('s', '1 day', '[1]')"));
        app.run(&format!("SELECT nonce_redeem('s', '{used}')"));
        Self { lease, used, unused }
    }

    pub fn check(&self, app: &mut Conn) {
        let Self { lease, used, unused } = self;
        for (sql, answer) in [
            (
                &*format!(
                    "outcome, response, body = {BODY}, format FROM idem_claim('s', 'clé', 'f')"
                ),
                r#"replay|{"n": 1.50}|t|v1"#,
            ),
            ("idem_once('s', 'clé', 'other')", "mismatch"),
            ("idem_once('s', 'released')", "execute"),
            ("r, idem_replayed() FROM pay_once('k', 1) r", "1.50|t"),
            ("* FROM effects", "1"),
            ("idem_once('s', 'leased', 'f')", "in_progress"),
            (&format!("idem_complete('s', 'leased', token => '{lease}')"), "t"),
            ("nonce_spend('s', 'for ever')", "ID003"),
            ("nonce_spend('s', 'timed', now(), '1 day')", "ID003"),
            (&format!("* FROM nonce_redeem('s', '{used}')"), "used|NULL"),
            (&format!("* FROM nonce_redeem('s', '{unused}')"), "redeemed|[1]"),
            ("* FROM idem.claims", "42501"),
            ("idem_forget('s')", "42501"),
        ] {
            app.expect(&format!("SELECT {sql}"), answer);
        }
    }
}
