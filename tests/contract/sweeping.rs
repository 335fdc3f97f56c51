//! Finding claims whose clients never came back.

use crate::support::*;
use harness::Db;

fn keys(arguments: &str) -> String {
    format!("SELECT string_agg(key, ',' ORDER BY key) FROM idem_recover({arguments})")
}

fn lapse(count: usize) -> String {
    format!(
        "SELECT idem_claim('s', i::text, 'f', lease => {INSTANT}) FROM generate_series(1, {count}) i"
    )
}

#[test]
fn sweeper_takes_over_lapsed_claims_and_no_others() {
    let [mut c] = connections();
    let stale = c.lease("k", INSTANT);
    c.run(&format!("SELECT idem_checkpoint('s', 'k', '{stale}', '[1]'), idem_once('s', 'done')"));
    c.lease("live", "'1 hour'");
    let taken =
        c.get("SELECT scope, key, progress, attempt, token FROM idem_recover('s', '1 hour')");
    let token = taken.strip_prefix("s|k|[1]|2|").expect(&taken);
    c.steps(&[
        (&keys("'s', '1 hour'"), "NULL"),
        (CLAIM, "in_progress"),
        (&with_token("complete", &stale), "ID005"),
        (&with_token("complete", token), "t"),
    ]);
}

#[test]
fn scope_prefix_is_literal() {
    let [mut c] = connections();
    c.run(&format!(
        "SELECT idem_claim(s, s, 'f', lease => {INSTANT})
         FROM unnest('{{pay,pay:1,Pay,repay,p%y,pa}}'::text[]) s"
    ));
    for (prefix, found) in [("pay", "pay,pay:1"), ("pay:", "pay:1"), ("p%", "p%y"), ("p_y", "NULL")]
    {
        c.probe(&keys(&format!("'{prefix}', '1 hour'")), found);
    }
}

#[test]
fn sweeper_takes_at_most_max_rows() {
    let [mut c] = connections();
    c.run(&lapse(110));
    for (max_rows, taken) in [(", 0", "0"), ("", "100"), (", 3", "3"), (", 2147483647", "7")] {
        c.expect(&format!("SELECT count(*) FROM idem_recover('s', '1 hour'{max_rows})"), taken);
    }
}

#[test]
fn sweeper_skips_rows_that_another_is_taking() {
    let [mut a, mut b] = connections();
    (1..=5).for_each(|key| _ = a.lease(&key.to_string(), INSTANT));
    a.steps(&[("BEGIN", ""), (&keys("'s', '1 hour', 2"), "1,2")]);
    b.steps(&[("SET statement_timeout = '1min'", ""), (&keys("'s', '1 hour', 2"), "3,4")]);
    a.run("ROLLBACK");
    b.expect(&keys("'s', '1 hour'"), "1,2,5");
}

#[test]
fn concurrent_sweepers_get_different_claims() {
    let db = Db::new();
    let mut c = db.connect();
    c.run(&lapse(400));
    let levels = c.levels_for_races();
    let taken = race(&db, 8, |client, c| {
        c.run(&format!("SET default_transaction_isolation = '{}'", levels[client % levels.len()]));
        let batches =
            std::iter::repeat_with(|| c.get("SELECT key FROM idem_recover('s', '1 hour', 7)"));
        batches.take_while(|batch| !batch.is_empty()).map(|batch| batch + "\n").collect::<String>()
    });
    let mut taken: Vec<usize> = taken.concat().lines().map(|key| key.parse().unwrap()).collect();
    taken.sort();
    assert_eq!(taken, Vec::from_iter(1..=400));
}

#[test]
fn sweeper_does_not_read_finished_claims() {
    let db = Db::new();
    db.connect().run(&format!(
        "SELECT idem_once('s', 'done' || i) FROM generate_series(1, 3000) i; {}; ANALYZE idem.claims",
        lapse(1)
    ));
    db.connect().steps(&[
        ("BEGIN", ""),
        (&keys("'s', '1 hour'"), "1"),
        (
            "SELECT seq_tup_read + idx_tup_fetch < 50 FROM pg_stat_xact_all_tables
          WHERE relid = 'idem.claims'::regclass",
            "t",
        ),
    ]);
}

#[test]
fn recovery_points_are_the_committed_unfinished_claims_oldest_first() {
    let [mut c, mut other] = connections();
    c.lease("z", "'1 hour'");
    c.lease("a", INSTANT);
    c.run(ONCE);
    c.run("BEGIN");
    c.lease("uncommitted", INSTANT);
    other.expect("SELECT key, state FROM idem.recovery_points", "z|running\na|lapsed");
}
