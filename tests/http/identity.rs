//! Which keys, callers and targets are the same.

use crate::Relation::{Mismatch, Same, Unrelated};
use crate::{Relation, assert_groups, relation};
use harness::Db;

#[track_caller]
fn assert_texts(argument: &str, others: &[&str], between: Relation, groups: &[&[&str]]) {
    assert_groups(&mut Db::new().connect(), groups, between, |text| {
        let own = format!("{argument} => '{}'", text.replace('\'', "''"));
        others.iter().map(|other| other.to_string()).chain([own]).collect()
    });
}

#[test]
fn quoted_and_bare_keys_are_the_same() {
    let longest = "k".repeat(255);
    let groups: &[&[&str]] = &[
        &["abc", "\"abc\"", "  abc\t", " \"abc\" ", "\"abc\";v=1"],
        &["ABC"],
        &["\"abc"],
        &["'abc'"],
        &[r#"a"b\c"#, r#""a\"b\\c""#],
        &[&longest, &format!("\"{longest}\"")],
    ];
    assert_texts("idempotency_key", &[], Unrelated, groups);
}

#[test]
fn spellings_of_one_address_agree() {
    let groups: &[&[&str]] = &[
        &[
            "192.0.2.1",
            "::ffff:192.0.2.1",
            "::FFFF:c000:201",
            " 192.0.2.1 ",
            "192.0.2.1/32",
            "192.0.2.1:80",
        ],
        &["192.0.2.10"],
        &["::192.0.2.1"],
        &[
            "2001:db8::1",
            "2001:0DB8:0:0:0:0:0:1",
            "[2001:db8::1]:443",
            "2001:db8::1/128",
            "2001:db8::1%eth0",
        ],
        &["2001:db8::1:443"],
    ];
    assert_texts("client_ip", &["principal => NULL"], Unrelated, groups);
}

#[test]
fn principals_are_compared_as_bytes() {
    let long = |end| "p".repeat(5000) + end;
    let groups: &[&[&str]] =
        &[&["ann"], &["Ann"], &["ann "], &["ann:POST"], &["änn"], &[&long("a")], &[&long("b")]];
    assert_texts("principal", &[], Unrelated, groups);
}

#[test]
fn paths_agree_only_where_every_server_reads_them_alike() {
    let long = |end| "/p".repeat(50_000) + end;
    let groups: &[&[&str]] = &[
        &["/a/b~", "/%61/b%7e", "/a/b%7E", "/a/b~?"],
        &["/a%2Fb~", "/a%2fb~"],
        &["/a%252Fb~"],
        &[r"/a\b~"],
        &["/a%5Cb~"],
        &["/a/b~/"],
        &["/a//b~"],
        &["/A/b~"],
        &["/é", "/%C3%A9"],
        &["/100%"],
        &["/100%25"],
        &[&long("a"), &long("%61")],
        &[&long("b")],
    ];
    assert_texts("path", &[], Unrelated, groups);
}

#[test]
fn query_ignores_only_encoding_and_the_order_of_different_names() {
    let long = |end| "a=1&".repeat(50_000) + end;
    let groups: &[&[&str]] = &[
        &[""],
        &["a=1&b=x y", "b=x+y&a=1", "%61=%31&b=x%20y", "a=1&&b=x+y&"],
        &["a=1&b=x%2By", "a=1&b=x%2by"],
        &["a=1%26b=x y"],
        &["a=1;b=2"],
        &["a=1%3Bb=2"],
        &["a=1&a=2&b=3", "b=3&a=1&a=2"],
        &["a=2&a=1&b=3"],
        &["a"],
        &["a="],
        &["a=%"],
        &["a=%25"],
        &["a=%ff"],
        &["a=%fe"],
        &["a[x]=1&a[y]=2", "a%5By%5D=2&a%5Bx%5D=1"],
        &["a[][x]=1&a[][y]=2"],
        &["a[][y]=2&a[][x]=1"],
        &["a=1&a[x]=2"],
        &["a[x]=2&a=1"],
        &["a[x]=1&a[x][y]=2"],
        &["a[x][y]=2&a[x]=1"],
        &[&long("b")],
        &[&long("c")],
    ];
    assert_texts("query", &[], Mismatch, groups);
}

#[test]
fn scope_is_the_caller_the_method_and_the_path() {
    let mut conn = Db::new().connect();
    let (address, anonymous) = ("client_ip => '192.0.2.1'", "principal => NULL");
    for (first, second, expected) in [
        (&[address][..], &["client_ip => '192.0.2.2'"][..], Same),
        (&["principal => '192.0.2.1'"], &[anonymous, address], Unrelated),
        (&[address], &[anonymous, address], Unrelated),
        (&[], &["method => 'pOsT'"], Same),
        (&[], &["method => 'PUT'", "methods => '{PUT}'"], Unrelated),
        (
            &["principal => 'a:POST:/b'", "path => '/c'"],
            &["principal => 'a'", "path => '/b:POST:/c'"],
            Unrelated,
        ),
        (&["path => '/pay?a=1'"], &["query => 'a=1'"], Same),
        (&["path => '/pay?a=1'"], &["path => '/pay?a=1'", "query => 'a=1'"], Same),
        (&["path => '/pay?a=1'"], &["path => '/pay?a=2'"], Mismatch),
        (&[], &["query => ''", "content_type => ''", "request_body => ''"], Same),
        (&["query => 'a=1'"], &["request_body => 'a=1'"], Mismatch),
    ] {
        assert_eq!(relation(&mut conn, first, second), expected, "{first:?} and {second:?}");
    }
}

#[test]
fn text_and_bodies_work_in_another_server_encoding() {
    let mut conn = Db::empty("ENCODING LATIN1").connect();
    conn.run("CREATE EXTENSION idem");
    let request = |body| {
        [
            "principal => 'zoë'",
            "path => '/é%'",
            "query => 'é'",
            "content_type => 'application/json'",
            body,
        ]
    };
    let (escaped, plain) = (r#"request_body => '"\\u20ac"'"#, r"request_body => '\x22e282ac22'");
    assert_eq!(relation(&mut conn, &request(escaped), &request(plain)), Same);
}
