//! Queries, forms and multipart bodies: which are the same request.

use crate::{assert_one_to_one, word};
use fastrand::Rng;
use idem_rules::http::fingerprint;
use std::collections::BTreeMap;

type Field = (String, String);

/// Some fields in the order sent, and what a server reads: each name's values, in order.
fn fields(rng: &mut Rng, names: &str, values: &str) -> (Vec<Field>, BTreeMap<String, Vec<String>>) {
    let sent: Vec<_> =
        (0..rng.u8(..4)).map(|_| (word(rng, names, 1), word(rng, values, 1))).collect();
    let mut read = BTreeMap::<_, Vec<_>>::new();
    sent.iter().cloned().for_each(|(name, value)| read.entry(name).or_default().push(value));
    (sent, read)
}

fn escape(rng: &mut Rng, text: &str) -> String {
    let spell = |byte| match (byte, rng.u8(..3)) {
        (b' ', 0) => "+".into(),
        (b'a'..=b'z', 0) => char::from(byte).to_string(),
        (_, 1) => format!("%{byte:02x}"),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}

#[test]
fn encodings_of_one_form_agree_and_no_others() {
    assert_one_to_one(|rng| {
        let (sent, read) = fields(rng, "a&=", "a +%;");
        let pairs = sent.iter().map(|(name, value)| escape(rng, name) + "=" + &escape(rng, value));
        let form = pairs.collect::<Vec<_>>().join("&");
        let in_body = fingerprint(b"", b"application/x-www-form-urlencoded", form.as_bytes());
        (read, (fingerprint(form.as_bytes(), b"", b"").0, in_body.0))
    });
}

fn multipart(kind: &str, boundary: &str, parts: &[String]) -> [u8; 32] {
    let parts: String = parts.iter().map(|part| format!("--{boundary}\r\n{part}\r\n")).collect();
    let content_type = format!("multipart/{kind}; boundary=\"{boundary}\"");
    fingerprint(b"", content_type.as_bytes(), format!("{parts}--{boundary}--").as_bytes()).0
}

#[test]
fn multipart_bodies_agree_whatever_their_boundary_and_no_others() {
    for kind in ["form-data", "mixed"] {
        assert_one_to_one(|rng| {
            let (sent, read) = fields(rng, "ab", "-\r\n");
            let part = |(name, value): &Field| {
                format!("Content-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}")
            };
            let parts: Vec<_> = sent.iter().map(part).collect();
            let meaning = (read, (kind == "mixed").then_some(sent));
            (meaning, multipart(kind, &(word(rng, "-xY=", 5) + "z"), &parts))
        });
    }
}

#[test]
fn order_counts_where_it_can_change_what_a_server_reads() {
    for (first, second, counts) in [
        ("a=1", "b=2", false),
        ("a=1", "ab=2", false),
        ("a=1", "b[]=2", false),
        ("a[]=1", "b[]=2", false),
        ("a[1]=1", "a[10]=2", false),
        ("a[x]=1&a[x]=3", "a[y]=2", false),
        ("a=1", "a=2", true),
        ("a[][x]=1", "a[][y]=2", true),
        ("a=1", "a[x]=2", true),
        ("a[x]=1", "a[x][y]=2", true),
        ("a=%", "b=2", true),
        ("a=%4", "b=%zz", true),
        ("a=1;b=1", "b=2", true),
    ] {
        let digest = |a, b| fingerprint(format!("{a}&{b}").as_bytes(), b"", b"");
        assert_eq!(digest(first, second) != digest(second, first), counts, "{first} {second}");
    }
}

#[test]
fn part_keeps_its_place_unless_its_name_is_beyond_doubt() {
    let other = "content-disposition: form-data; name=a\r\n\r\n1".to_owned();
    for (rest, moves) in [
        ("name=b", true),
        ("name=\"b\"; filename=\"name\"\r\nContent-Type: text/plain", true),
        ("name=b\r\n\r\nContent-Disposition: in the value", true),
        ("name=\"a\"", false),
        ("name=\"%61\"", false),
        ("name=\"\\a\"", false),
        ("name=\"b", false),
        ("name=\"a\"b\"", false),
        ("name=b; NAME*=utf-8''a", false),
        ("name=b\r\ncontent-disposition:form-data;name=a", false),
        ("filename=b", false),
    ] {
        let part = format!("Content-Disposition: form-data; {rest}\r\n\r\n2");
        let digest = |parts: [&String; 2]| multipart("form-data", "x", &parts.map(String::clone));
        assert_eq!(digest([&part, &other]) == digest([&other, &part]), moves, "{rest}");
    }
}
