//! Text beyond ASCII, in databases of several encodings.

use crate::support::*;
use harness::Db;

#[test]
fn text_works_in_any_encoding() {
    // In UTF-8 the two spellings look alike, and are different bytes.
    for (encoding, a, b) in [
        ("UTF8", "é🔑", "e\u{301}🔑"),
        ("LATIN1", "é", "è"),
        ("EUC_JP", "鍵", "錠"),
        ("SQL_ASCII", "é", "è"),
    ] {
        let mut c = Db::empty(&format!("ENCODING '{encoding}'")).connect();
        c.run("CREATE EXTENSION idem");
        for (sql, expected) in [
            ("SELECT outcome FROM idem_claim('@', '@', '@', lease => '1 us')", "execute"),
            ("SELECT outcome FROM idem_claim('@', '@', '#')", "mismatch"),
            ("SELECT idem_once('@', '#'), idem_once('#', '@')", "execute|execute"),
            (
                "SELECT scope, key, idem_complete(scope, key, jsonb_object('{@,#}'), token => token)
                 FROM idem_recover('@', '1 hour')",
                "@|@|t",
            ),
            ("SELECT response ->> '@' FROM idem_claim('@', '@', '@')", "#"),
            ("SELECT outcome FROM idem_claim('s', 'j', to_jsonb('@'::text), lease => '1 h')", "execute"),
            ("SELECT outcome FROM idem_claim('s', 'j', to_jsonb('#'::text))", "mismatch"),
            ("SELECT nonce_try_spend('@', n) FROM unnest(ARRAY['@', '#', '@']) n", "t\nt\nf"),
            ("SELECT payload ->> 0 FROM nonce_redeem('@', nonce_issue('@', '1 h', '[\"@\"]'))", "@"),
            ("SELECT idem_scope('@', 1), idem_scope('@', '#')", "@:1|@:#"),
            ("SELECT idem_scope(to_json('@'::text)) = idem_scope(to_jsonb('@'::text))", "t"),
            ("SELECT idem_fingerprint(ARRAY['@']) = idem_fingerprint(ARRAY['#'])", "f"),
        ] {
            let [sql, expected] = [sql, expected].map(|it| it.replace('@', a).replace('#', b));
            c.expect(&sql, &expected);
        }
    }
}

#[test]
fn limits_and_fingerprints_use_the_bytes_of_the_database() {
    let mut c = Db::empty("ENCODING 'LATIN1'").connect();
    c.steps(&[
        ("CREATE EXTENSION idem", ""),
        ("SELECT idem_once('s', repeat('é', 1024), 'é')", "execute"),
        (r"SELECT outcome FROM idem_claim('s', repeat('é', 1024), '\xe9'::bytea)", "replay"),
        ("SELECT idem_once('s', repeat('é', 1025))", "54000"),
    ]);
}
