//! `idem_http_begin` and `idem_http_finish`, called as a middleware would.

mod bodies;
mod flow;
mod identity;
mod responses;

use harness::Conn;

/// A call of `idem_http_begin`. Each change is an argument, such as `path => '/refunds'`.
fn begin(changes: &[&str]) -> String {
    let usual =
        ["principal => 'ann'", "method => 'POST'", "path => '/pay'", "idempotency_key => 'k'"];
    let name = |argument: &str| argument.split(' ').next().map(String::from);
    let kept =
        usual.iter().filter(|usual| changes.iter().all(|change| name(change) != name(usual)));
    let arguments: Vec<_> = kept.chain(changes).copied().collect();
    format!("idem_http_begin({})", arguments.join(", "))
}

/// A query for the action and status.
fn action(changes: &[&str]) -> String {
    format!("SELECT action, status FROM {}", begin(changes))
}

/// A query that finishes the usual request. `response` is the status and what follows it.
fn finish(response: &str) -> String {
    format!("SELECT idem_http_finish('http:user:ann:POST:/pay', 'k', {response})")
}

/// What one request is to another that came first.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Relation {
    Same,
    Mismatch,
    Unrelated,
}

#[track_caller]
fn relation(conn: &mut Conn, first: &[&str], second: &[&str]) -> Relation {
    let finish = format!("SELECT idem_http_finish(scope, key, 201) FROM {}", begin(first));
    conn.expect(&format!("BEGIN; {finish}"), "t");
    let answer = conn.get(&format!("{}; ROLLBACK", action(second)));
    match &answer[..] {
        "respond|201" => Relation::Same,
        "respond|422" => Relation::Mismatch,
        "execute|NULL" => Relation::Unrelated,
        _ => panic!("{second:?} gave {answer}"),
    }
}

/// Requests within a group are the same, and those of different groups have `between` them.
#[track_caller]
fn assert_groups<T: Copy + std::fmt::Debug>(
    conn: &mut Conn,
    groups: &[&[T]],
    between: Relation,
    arguments: impl Fn(T) -> Vec<String>,
) {
    let mut check = |first: T, second: T, expected| {
        let [a, b] = [first, second].map(&arguments);
        let [a, b] = [&a, &b].map(|list| list.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(relation(conn, &a, &b), expected, "{first:?} and {second:?}");
    };
    for (i, group) in groups.iter().enumerate() {
        group.iter().for_each(|other| check(group[0], *other, Relation::Same));
        groups[..i].iter().for_each(|earlier| check(earlier[0], group[0], between));
    }
}
