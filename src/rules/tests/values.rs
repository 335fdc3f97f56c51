//! Scopes, fingerprints and stored results that are made of SQL values.

use crate::{array, assert_one_to_one, binary, text, word};
use fastrand::Rng;
use idem_rules::digest::{Domain, Id};
use idem_rules::parts::{fingerprint, scope};
use idem_rules::result::{decode, encode};
use idem_rules::value::{Value, trim_number};

fn value(rng: &mut Rng, depth: u32) -> Value<'static> {
    let items =
        |rng: &mut Rng, count| (0..count).map(|_| value(rng, depth - 1)).collect::<Vec<_>>();
    match rng.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => Value::Null,
        1 => text(&word(rng, "\",\\{)", 2)),
        2 => text(rng.choice(["NULL", "a"]).unwrap()),
        3 => {
            let shapes: [&[_]; 6] =
                [&[], &[(1, 1)], &[(1, 2)], &[(-1, 2)], &[(1, 1), (1, 2)], &[(1, 2), (1, 1)]];
            let shape = rng.choice(shapes).unwrap();
            let count = shape.iter().map(|it| it.1).reduce(|a, b| a * b).unwrap_or(0);
            array(shape, items(rng, count))
        }
        _ => {
            let count = rng.i32(0..3);
            Value::Record(items(rng, count).into_iter().map(|it| (b"f".into(), it)).collect())
        }
    }
}

fn encoded(rows: &[Value]) -> Vec<u8> {
    let mut out = Vec::new();
    rows.iter().for_each(|row| encode(&mut out, row));
    out
}

#[test]
fn different_parts_have_different_fingerprints() {
    assert_one_to_one(|rng| {
        let parts: Vec<_> = (0..rng.u8(..3)).map(|_| value(rng, 2)).collect();
        (format!("{parts:?}"), fingerprint(&parts).0)
    });
}

#[test]
fn different_parts_have_different_scopes() {
    assert_one_to_one(|rng| {
        let parts: Vec<_> =
            (0..rng.u8(1..4)).map(|_| word(rng, ":\\a", 2)).filter(|it| !it.is_empty()).collect();
        let scope = scope(&parts.iter().map(|part| text(part)).collect::<Vec<_>>()).ok();
        (parts, scope)
    });
}

#[test]
fn different_names_have_different_ids() {
    assert_one_to_one(|rng| {
        let domains = [Domain::Claim, Domain::Protected, Domain::Nonce, Domain::Token];
        let domain = rng.choice(domains).unwrap();
        let (scope, key) = (word(rng, "a\0", 3), word(rng, "a\0", 3));
        let id = Id::new(domain, scope.as_bytes(), key.as_bytes());
        ((domain as u8, scope, key), id)
    });
}

#[test]
fn scope_needs_parts_that_are_neither_null_nor_empty() {
    for (part, expected) in [(Value::Null, b"22004"), (text(""), b"22023"), (binary(b""), b"22023")]
    {
        assert_eq!(scope(&[text("a"), part]).unwrap_err().sqlstate(), expected);
    }
    assert_eq!(scope(&[]).unwrap_err().sqlstate(), b"22023");
}

#[test]
fn text_and_bytea_with_the_same_bytes_are_one_part() {
    assert_eq!(fingerprint(&[text("a")]), fingerprint(&[binary(b"a")]));
}

#[test]
fn only_the_fraction_of_a_number_is_trimmed() {
    for (number, expected) in [("42.0", "42"), ("-1.50", "-1.5"), ("100.00", "100"), ("0.0", "0")] {
        assert_eq!(trim_number(number.as_bytes()), expected.as_bytes());
    }
    for other in ["", "100", "1.05", "NaN", "v1.0", ".0", "1.", "1.0e10", "1.0.0"] {
        assert_eq!(trim_number(other.as_bytes()), other.as_bytes());
    }
}

#[test]
fn result_decodes_to_what_was_encoded() {
    let mut rng = Rng::with_seed(1);
    let sized = [0, 127, 128, 16_383, 16_384, 1 << 21].map(|length| binary(&vec![0xff; length]));
    let bounds = [(i32::MIN, 1), (i32::MAX, 1), (-1, 1), (0, 1), (1, 1), (128, 1)];
    let mut rows: Vec<_> = (0..1000).map(|_| value(&mut rng, 3)).chain(sized).collect();
    rows.push(array(&bounds, vec![Value::Null]));
    assert!(decode(&encoded(&rows)).eq(rows.iter().cloned().map(Ok)));
    assert_eq!(decode(b"").count(), 0);
}

#[test]
fn damaged_result_is_one_error() {
    let mut rng = Rng::with_seed(1);
    let whole: Vec<_> = (0..200).map(|_| encoded(&[value(&mut rng, 2)])).collect();
    let cut = whole.iter().flat_map(|row| (1..row.len()).map(|end| &row[..end]));
    let impossible: [&[u8]; 6] = [
        b"xn",
        b"t\x80\x80\x80\x80\x80\x00",
        b"a\x07\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01n",
        b"a\x01\x01\xff\xff\xff\xff\x0f",
        b"a\x02\x01\x80\x80\x04\x01\x80\x80\x04",
        b"r\xff\xff\xff\xff\x0f",
    ];
    for stored in cut.chain(impossible) {
        let rows: Vec<_> =
            decode(stored).take(2).map(|row| row.map_err(|it| it.sqlstate())).collect();
        assert_eq!(rows, [Err(b"ID007")], "{stored:?}");
    }
}

#[test]
fn result_row_holds_4_million_values_and_no_more() {
    let nulls = |count: &[u8]| [b"a\x01\x01", count, &vec![b'n'; 4_000_000]].concat();
    // The counts are 3,999,999 and 4,000,000, and the array is a value too.
    assert!(decode(&nulls(b"\xff\x91\xf4\x01")).next().unwrap().is_ok());
    assert!(decode(&nulls(b"\x80\x92\xf4\x01")).next().unwrap().is_err());
}

#[test]
fn result_nests_256_levels_and_no_deeper() {
    for level in [&b"r\x01\x01f"[..], b"a\x01\x01\x01"] {
        let nested = |depth| [level.repeat(depth), b"n".into()].concat();
        let read = [255, 256, 100_000].map(|depth| decode(&nested(depth)).all(|row| row.is_ok()));
        assert_eq!(read, [true, false, false]);
    }
}
