//! Canonical JSON, from text and from `jsonb`.

use crate::{assert_one_to_one, word};
use fastrand::Rng;
use idem_rules::json::{Decimal, canonical};
use serde_json::Value;

fn value(rng: &mut Rng, depth: u32) -> Value {
    let string = |rng: &mut Rng| word(rng, "ab\"\\/\0\u{8}\u{c}\n\r\t\u{1f} :,é😀", 2);
    match rng.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => rng.choice([Value::Null, true.into(), false.into()]).unwrap(),
        1 => rng.choice([0.into(), 10.into(), 1.into(), 1.0.into(), (-0.5).into()]).unwrap(),
        2 => string(rng).into(),
        3 => (0..rng.u8(..3)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (string(rng), value(rng, depth - 1))).collect(),
    }
}

/// One of the many ways to write a value.
fn spell(rng: &mut Rng, value: &Value) -> String {
    let text = match value {
        Value::String(text) => {
            let letters = text.chars().map(|letter| match rng.u8(..3) {
                0 => (letter.encode_utf16(&mut [0; 2]).iter())
                    .map(|unit| format!("\\u{unit:04X}"))
                    .collect(),
                1 if letter == '/' => r"\/".into(),
                _ => {
                    let quoted = Value::from(letter.to_string()).to_string();
                    quoted[1..quoted.len() - 1].to_owned()
                }
            });
            format!("\"{}\"", letters.collect::<String>())
        }
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| spell(rng, item)).collect();
            format!("[{}{}]", word(rng, " ", 1), items.join(","))
        }
        Value::Object(members) => {
            let mut members: Vec<_> = (members.iter())
                .map(|(key, item)| spell(rng, &key[..].into()) + ":" + &spell(rng, item))
                .collect();
            rng.shuffle(&mut members);
            format!("{{{}}}", members.join(","))
        }
        scalar => scalar.to_string(),
    };
    word(rng, " \t\r\n", 1) + &text + &word(rng, " \t\r\n", 1)
}

#[test]
fn spellings_of_one_value_agree_and_no_others() {
    assert_one_to_one(|rng| {
        let value = value(rng, 3);
        let form = canonical(spell(rng, &value).as_bytes()).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&form).unwrap(), value);
        (value, form)
    });
}

#[test]
fn damaged_text_is_accepted_only_if_it_is_still_json() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..5000 {
        let value = value(&mut rng, 2);
        let mut text = spell(&mut rng, &value).into_bytes();
        let at = rng.usize(..text.len());
        text[at] = *rng.choice(b"\"\\{}[],:-+.0eEu \x0c\xff").unwrap();
        if let Some(form) = canonical(&text) {
            let read = |text| serde_json::from_slice::<Value>(text).unwrap();
            assert_eq!(read(&form), read(&text));
        }
    }
}

#[test]
fn text_that_parsers_read_differently_has_no_canonical_form() {
    let malformed =
        r#"|01|-|+1|1.|.5|1e|1e+-1|NaN|tru|1 2|[1,]|[,1]|[1}|{"a"}|{a:1}|"a|"\x"|"\u12""#;
    let disputed =
        r#""\ud800"|"\udc00\ud800"|"\ud800\u0041"|{"a":1,"a":1}|{"a":1,"b":1,"\u0061":2}"#;
    for text in malformed.split('|').chain(disputed.split('|')).chain(["\u{feff}1", "\"\u{1f}\""]) {
        assert_eq!(canonical(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn nesting_ends_at_256_levels() {
    for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
        let nested = |depth| open.repeat(depth) + "1" + &close.repeat(depth);
        let read = [256, 257, 10_000].map(|depth| canonical(nested(depth).as_bytes()).is_some());
        assert_eq!(read, [true, false, false]);
    }
}

#[test]
fn number_in_text_keeps_its_spelling() {
    let numbers = b"[-0,1.0,1.00,1e2,1E+2,1e-2,1234567890123456789012345678901,1e999999]";
    assert_eq!(canonical(numbers).unwrap(), numbers);
}

fn decimal(negative: bool, weight: i16, groups: &[u16]) -> String {
    let mut out = Vec::new();
    Decimal::new(negative, weight, groups.iter().copied()).write(&mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn number_in_jsonb_has_one_short_spelling() {
    let zeros = "0".repeat(32);
    for (weight, groups, expected) in [
        (0, &[1, 0][..], "1"),
        (1, &[12, 3400], "123400"),
        (0, &[10, 9900], "10.99"),
        (-1, &[5000], "0.5"),
        (-2, &[120], "0.0000012"),
        (8, &[1], &format!("1{zeros}")),
        (8, &[10], "1e33"),
        (-9, &[1200], &format!("0.{zeros}12")),
        (-9, &[120], "12e-35"),
        (i16::MAX, &[1], "1e131068"),
    ] {
        assert_eq!(decimal(false, weight, groups), expected);
        assert_eq!(decimal(true, weight, groups), format!("-{expected}"));
    }
    assert_eq!([decimal(true, 0, &[]), decimal(false, 3, &[0])], ["0", "0"]);
}

#[test]
fn equal_numbers_in_jsonb_agree_and_no_others() {
    assert_one_to_one(|rng| {
        let (negative, weight) = (rng.bool(), rng.i16(-10..10));
        let groups = [(); 2].map(|()| rng.choice([1, 10, 1000, 9999]).unwrap());
        let (before, after) = (rng.usize(..2), rng.usize(..2));
        let padded = [&[0][..before], &groups, &[0][..after]].concat();
        ((negative, weight, groups), decimal(negative, weight + before as i16, &padded))
    });
}
