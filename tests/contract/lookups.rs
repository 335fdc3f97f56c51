//! A key is found, and an index stays sound, whatever shape it is in.

use crate::support::*;
use harness::Db;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Ids of these keys are in the order of `i`, so that a range of them fills whole pages.
const ORDERED: &str = "lpad(to_hex(i), 8, '0') || '00007000a000000000000000'";

fn once_each(key: &str, range: &str) -> String {
    format!(
        "SELECT idem_once('s', {key}), count(*) FROM generate_series({range}) i GROUP BY 1 ORDER BY 1"
    )
}

#[test]
fn every_key_is_found_in_a_deep_index_with_deleted_pages() {
    let [mut c] = connections();
    // Pages that are a tenth full make three levels from few keys.
    c.run(
        "CREATE EXTENSION pageinspect; ALTER INDEX idem.claims_pkey SET (fillfactor = 10);
         SET idem.force_statements = off",
    );
    c.expect(&once_each(ORDERED, "2, 40000, 2"), "execute|20000");
    c.expect("SELECT level FROM bt_metap('idem.claims_pkey')", "2");
    c.expect(&once_each(ORDERED, "2, 40000, 2"), "replay|20000");
    c.run("DELETE FROM idem.claims WHERE key BETWEEN '00001' AND '00008'");
    c.run("VACUUM idem.claims");
    let left = c.number("SELECT count(*) FROM idem.claims");
    c.expect(&once_each(ORDERED, "1, 40001"), &format!("execute|{}\nreplay|{left}", 40001 - left));
}

#[test]
fn key_is_found_among_pages_of_its_own_old_versions() {
    let [mut c, mut old] = connections();
    c.run(&format!("CREATE EXTENSION pageinspect; {}", once_each("i::text", "1, 500")));
    let token = c.lease("k", "'1 hour'");
    // The snapshot keeps every version, so their entries are packed into lists, and fill pages.
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    c.run(&format!(
        "SET idem.force_statements = off;
         SELECT idem_checkpoint('s', 'k', '{token}', to_jsonb(i)) FROM generate_series(1, 3000) i"
    ));
    c.expect(
        "SELECT count(DISTINCT page) > 1
         FROM generate_series(1, pg_relation_size('idem.claims_pkey') / 8192 - 1) page,
              bt_page_items(get_raw_page('idem.claims_pkey', page::int)) WHERE tids IS NOT NULL",
        "t",
    );
    c.steps(&[(CLAIM, "in_progress"), (&with_token("complete", &token), "t"), (CLAIM, "replay")]);
    c.expect(&once_each("i::text", "1, 500"), "replay|500");
}

#[test]
fn keys_replay_while_pages_split_and_are_deleted_around_them() {
    let db = Db::new();
    let kept = once_each(ORDERED, "0, 20000, 1000");
    db.connect().expect(&kept, "execute|21");
    let is_done = AtomicBool::new(false);
    race(&db, 3, |client, c| {
        if client > 0 {
            while !is_done.load(Relaxed) {
                c.expect(&kept, "replay|21");
            }
            return;
        }
        c.run("SET idem.force_statements = off");
        for _ in 0..4 {
            c.answer(&once_each(ORDERED, "20000, 0, -1"));
            c.answer(
                "DELETE FROM idem.claims WHERE ('x' || left(key, 8))::bit(32)::int % 1000 > 0",
            );
            c.answer("VACUUM idem.claims");
        }
        is_done.store(true, Relaxed);
    });
    db.connect().expect("SELECT count(*) FROM idem.claims", "21");
}

#[test]
fn lookups_count_as_scans_of_the_primary_key() {
    let [mut c] = connections();
    let scans = "SELECT pg_stat_get_xact_numscans('idem.claims_pkey'::regclass)";
    c.run(&format!("SET idem.force_statements = off; {ONCE}"));
    c.run("BEGIN");
    let before = c.number(scans);
    c.run(&format!("{ONCE}; {ONCE}"));
    assert_eq!(c.number(scans), before + 2);
}

#[test]
fn new_times_go_straight_to_the_last_leaf() {
    let [mut c] = connections();
    let pages = "SELECT pg_stat_get_xact_blocks_fetched('idem.claims_collect_at'::regclass)";
    c.run(&format!("SET idem.force_statements = off; {}", once_each("i::text", "1, 1000")));
    c.run("BEGIN");
    let before = c.number(pages);
    c.run(&once_each("i::text", "1001, 3000"));
    // From the root it would be two pages each.
    assert!((2000..3000).contains(&(c.number(pages) - before)));
}

#[test]
fn index_of_times_stays_sound_when_they_come_in_any_order() {
    let db = Db::new();
    race(&db, 3, |client, c| {
        for round in 0..4 {
            c.run(&format!(
                "SELECT idem_once('{client}', '{round}:' || i, ttl => (1 + i / 50 % 3) * interval '1 hour')
                 FROM generate_series(1, 1500) i;
                 DELETE FROM idem.claims WHERE scope = '{client}' AND key LIKE '{}:%'",
                round - 1
            ));
            c.run("VACUUM idem.claims");
        }
    });
    db.connect().run(
        "CREATE EXTENSION amcheck; SELECT bt_index_parent_check('idem.claims_collect_at', true, true)",
    );
}
