//! Keys and nonces survive a switch to a standby or a subscriber.

use crate::records::{Records, SCHEMA, as_app};
use crate::server::*;
use harness::{Cluster, Conn, eventually};

fn with_application(settings: &[&str]) -> (Cluster, Conn) {
    let (server, mut admin) = start(settings);
    admin.run(&format!("CREATE ROLE app LOGIN; {SCHEMA}"));
    (server, admin)
}

#[test]
fn standby_refuses_calls_and_takes_over_when_promoted() {
    let (primary, mut admin) = with_application(&["idem.gc_interval = 0"]);
    let standbys = [PRELOAD, ""].map(|preload| primary.standby(&format!("{preload}\n{EAGER}")));
    let records = Records::write(&mut as_app(&primary, "postgres"));
    let token = admin.get("SELECT nonce_issue('s', '1 day')");
    // An uncommitted claim reaches the standbys too, and must not outlive the primary there.
    let mut open = primary.connect("postgres");
    open.run("BEGIN; SELECT idem_claim('s', 'open', '')");
    add_expired(&mut admin, 2);
    for standby in &standbys {
        standby.connect("postgres").until("SELECT backlog_rows FROM idem.stats", "6");
    }
    primary.pg_ctl(&["stop", "-m", "immediate"]);

    for standby in &standbys {
        let mut app = as_app(standby, "postgres");
        for call in [
            "idem_claim('s', 'clé', 'f')",
            "idem_once('s', 'new')",
            "idem_complete('s', 'leased', token => 'x')",
            "idem_recover('s', '1 min')",
            "idem_http_begin('p', 'POST', '/', 'k')",
            "pay_once('k', 1)",
            "nonce_try_spend('s', 'new')",
            "nonce_issue('s', '1 min')",
            "nonce_redeem('s', 'x')",
        ] {
            app.expect(&format!("SELECT {call}"), "25006");
        }
        app.expect(&format!("SELECT outcome FROM nonce_peek('s', '{token}')"), "valid");
        let mut admin = standby.connect("postgres");
        admin.expect("SELECT idem_gc()", "25006");
        admin.expect("SELECT state FROM idem_inspect('s', 'clé')", "complete");
        admin.expect("SELECT count(*) FROM idem_doctor()", "7");
        admin.expect(&format!("SELECT count(*) {LAUNCHER}"), "0");

        standby.pg_ctl(&["promote"]);
        records.check(&mut app);
        app.expect("SELECT idem_once('s', 'open')", "execute");
        eventually("the promoted server collects", || {
            app.run("SELECT idem_once('s', 'open')");
            admin.get("SELECT gc_rows FROM idem.stats") == "6"
        });
    }
}

#[test]
fn logical_subscriber_gets_keys_with_their_effects_and_takes_over() {
    let (publisher, mut source) = with_application(&["wal_level = logical\nidem.gc_interval = 0"]);
    let (subscriber, mut target) = with_application(&[PRELOAD, EAGER]);
    source.run("SELECT idem_once('s', 'copied')");
    source.run(
        "CREATE PUBLICATION everything FOR TABLE effects, idem.claims, idem.nonces, idem.tokens",
    );
    target.run(&format!(
        "CREATE SUBSCRIPTION everything CONNECTION 'host={} user=postgres dbname=postgres' PUBLICATION everything",
        publisher.data.display()
    ));
    target.until("SELECT count(*) FROM pg_subscription_rel WHERE srsubstate = 'r'", "4");

    // The subscriber collects an expired key by itself, and then the publisher uses it again.
    source.run("SELECT idem_once('s', 'reused', 'old', ttl => '1 ms')");
    target.until("SELECT gc_rows FROM idem.stats", "1");
    source.until("SELECT idem_once('s', 'reused', 'new')", "execute");
    let records = Records::write(&mut as_app(&publisher, "postgres"));
    source.run("SELECT idem_once('s', 'last')");
    target.until("SELECT state FROM idem_inspect('s', 'last')", "complete");

    target.run("DROP SUBSCRIPTION everything");
    drop(publisher);
    let mut app = as_app(&subscriber, "postgres");
    records.check(&mut app);
    app.expect("SELECT idem_once('s', 'copied'), idem_once('s', 'reused', 'new')", "replay|replay");
}
