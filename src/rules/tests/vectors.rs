//! Stored formats. If one of these changes, retries from before an upgrade run again or fail.
//!
//! Each digest was computed apart from this crate, with Python's hashlib, from the formula above it.
//! `H` is SHA-256, and numbers are big-endian. `fields(kind, …)` is `H(0, kind, 0, …)`, with each
//! field after its 64-bit length, and a missing one as eight bytes of 0xff.

use crate::{array, binary, text};
use idem_rules::digest::Domain::{Claim, Nonce, Protected, Token};
use idem_rules::digest::{Fingerprint, Id};
use idem_rules::http::response::Status;
use idem_rules::http::{self, Caller};
use idem_rules::json::{Decimal, Event};
use idem_rules::value::Value;
use idem_rules::{parts, result, token};

/// The first 16 bytes of `H(domain's letter, scope's 32-bit length, scope, key)`. The top 32 bits
/// of a UUIDv7 or a ULID replace the first four. The last five keys only resemble those.
#[test]
fn ids_never_change() {
    for (domain, key, expected) in [
        (Claim, "order-1", "2b714eecaf4906ae5969eb5a5948d837"),
        (Protected, "order-1", "cdedb56f1df327cd0c8eb31af5edc1f4"),
        (Nonce, "order-1", "b305956ff2a3a44ab467d86a1a4d899e"),
        (Token, "order-1", "d8d88bc607e655022b1f1c5ae4917340"),
        (Claim, "017f22e2-79b0-7cc3-98c4-dc0c0c07398f", "017f22e2c9451f8f386916c90abdca85"),
        (Claim, "017F22E279B07CC398C4DC0C0C07398F", "017f22e265d7718a8bcb1130466fdc59"),
        (Claim, "01ARZ3NDEKTSV4RRFFQ69G5FAV", "01563e3afedf3729fcd22d40da951058"),
        (Claim, "7zzzzzzzzzzzzzzzzzzzzzzzzz", "ffffffff6f935e477103637776de0583"),
        (Claim, "919108f7-52d1-4320-9bac-f847db4148a8", "9b921db067fc42f9bc515bd3a77ba293"),
        (Claim, "017f22e2-79b0-7cc3-98c4-dc0c0c07398z", "f3346f822c6f26f0d10eb9bf11e2bcb9"),
        (Claim, "81ARZ3NDEKTSV4RRFFQ69G5FAV", "4d801653062f3b63f6f35af2bf42d014"),
        (Claim, "01ARZ3NDEKTSV4RRFFQ69G5FAU", "bf7640684fc9815a19b1a30737a81bb8"),
        (Claim, "01ARZ3NDEKTSV4RRFFQ69G5FA", "c8b3338f17d9ed1e388a38b6a992f0a8"),
    ] {
        assert_eq!(hex::encode(Id::new(domain, b"shop:42", key.as_bytes()).0), expected, "{key}");
    }
}

/// A fingerprint is `H(bytes)`. An operation id is a UUIDv8 made of `H("o", id, fingerprint)`.
#[test]
fn fingerprints_of_bytes_and_operation_ids_never_change() {
    let fingerprint = Fingerprint::of_bytes(b"abc").unwrap();
    assert_eq!(
        fingerprint.hex(),
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    let operation = Id::new(Claim, b"shop:42", b"order-1").operation(&fingerprint);
    assert_eq!(hex::encode(operation), "1ccdd8a3f7e780058c50b2c74ea10318");
}

/// `fields("jsonb", {"a":[null,true,false,-10.99,{}],"\"":"\u000a\\é"})`
#[test]
fn fingerprints_of_jsonb_never_change() {
    use Event::*;
    let number = Number(Decimal::new(true, 0, [10, 9900].into_iter()));
    let items =
        [BeginArray, Null, Bool(true), Bool(false), number, BeginObject, EndObject, EndArray];
    let rest = [Key(b"\""), String("\n\\é".as_bytes()), EndObject];
    let events = [BeginObject, Key(b"a")].into_iter().chain(items).chain(rest);
    assert_eq!(
        Fingerprint::of_jsonb(events).hex(),
        "f358ac2bff38e28eee7102c33a4857d48037e310b503e61ebdbf5846f67ac422"
    );
}

fn nested() -> Value<'static> {
    let row = |x, y| Value::Record(vec![(b"x".into(), x), (b"y".into(), y)]);
    let rows = vec![row(text("a\""), Value::Null), row(binary(b"\0"), array(&[], vec![]))];
    array(&[(0, 1), (1, 2)], rows)
}

/// `fields("parts", 42, missing, empty, 0x00ff, [0+1][1+2]{("a\"",NULL),("\\x00",{})})`
#[test]
fn fingerprints_of_parts_never_change() {
    let parts = [text("42"), Value::Null, text(""), binary(b"\0\xff"), nested()];
    assert_eq!(
        parts::fingerprint(&parts).hex(),
        "f292dbaf4e83fed0429e38124a36976d0a6f2b3d43d3b4108de02c7909ef82d7"
    );
}

#[test]
fn scopes_never_change() {
    let parts = [text("shop"), text(r"a:b\"), binary(b"\xff"), array(&[(1, 1)], vec![text("1")])];
    assert_eq!(parts::scope(&parts).unwrap(), br#"shop:a\:b\\:\\xff:{"1"}"#);
}

/// A part of more than 320 bytes is `\#` and its `H`.
#[test]
fn http_scopes_never_change() {
    let (ann, address) = (Caller::Principal(b"ann"), Caller::new(None, Some(b"::1")).unwrap());
    let (longest, too_long) = ("/".repeat(320), "/".repeat(321));
    for (caller, path, expected) in [
        (ann, "/%61%2f é:\\", r"http:user:ann:POST:/a%2F%20%C3%A9\:\\"),
        (ann, "/%61%", "http:user:ann:POST:/%61%"),
        (address, "/", r"http:ip:\:\:1:POST:/"),
        (ann, &longest, &format!("http:user:ann:POST:{longest}")),
        (
            ann,
            &too_long,
            r"http:user:ann:POST:\#9435482f4e1ec702e68c2e5573efb2129a247e625a1ebf3d08cf17ae77834f27",
        ),
    ] {
        let scope = http::scope(caller, b"post", path.as_bytes()).unwrap();
        assert_eq!(String::from_utf8(scope).unwrap(), expected);
    }
}

/// `fields("http", query, body, media type)`. Each is its canonical form, or else a missing field
/// and its bytes. Within a canonical form, each name, value or part follows its 32-bit length, and a
/// byte between a form's name and value says whether there was a `=`.
#[test]
fn http_fingerprints_never_change() {
    for (query, content_type, body, expected) in [
        ("", "", "", "c5e1462846044c45acccd42b8b4ed41f16ef9ac97c6c9d9bdb883180f42c3c44"),
        (
            "b=x+y&a",
            "Application/JSON; V=1; charset=utf-8",
            r#"{"b": 1.0, "a": "\n\/"}"#,
            "8ee6de30a7bd412f5f198e3f196d4a95f76738276ab4aa7351eaafa9650fa6ea",
        ),
        (
            "%",
            "application/x-www-form-urlencoded",
            "a=%31",
            "7978681db64bb6a70022f798b850fc848145b36200e1a47fbc2c17094898437e",
        ),
        (
            "",
            "multipart/mixed; boundary=x",
            "--x\r\none\r\n--x\r\ntwo\r\n--x--\r\n",
            "fc6b17079e5c426314dd60548a1597b409dcc80dff0315627e8061cf9a642e89",
        ),
        (
            "",
            "application/json",
            "{",
            "dada4ae43b886864e56d281a61afc5fb5fd6818bf27d8ef69e3a1c398c2aa618",
        ),
    ] {
        let digest = http::fingerprint(query.as_bytes(), content_type.as_bytes(), body.as_bytes());
        assert_eq!(digest.hex(), expected, "{content_type}");
    }
}

#[test]
fn stored_results_never_change() {
    let long = "x".repeat(300);
    for (value, expected) in [
        (
            nested(),
            &b"a\x02\x00\x01\x01\x02r\x02\x01xt\x02a\"\x01ynr\x02\x01xb\x01\0\x01ya\x00"[..],
        ),
        (array(&[(-1, 1)], vec![Value::Null]), b"a\x01\xff\xff\xff\xff\x0f\x01n"),
        (text(&long), &[b"t\xac\x02", long.as_bytes()].concat()),
    ] {
        let mut stored = Vec::new();
        result::encode(&mut stored, &value);
        assert_eq!(stored, expected);
        assert!(result::decode(expected).eq([Ok(value)]));
    }
    assert_eq!(result::FORMAT, b"idem.result.1");
}

#[test]
fn stored_statuses_never_change() {
    assert_eq!(Status::new(201).unwrap().format(), "http.201");
    assert_eq!(Status::from_format(b"http.201"), Status::new(201));
}

#[test]
fn token_is_base64url_without_padding() {
    assert_eq!(
        token::text(std::array::from_fn(|i| 224 + i as u8)),
        "4OHi4-Tl5ufo6err7O3u7_Dx8vP09fb3-Pn6-_z9_v8"
    );
}
