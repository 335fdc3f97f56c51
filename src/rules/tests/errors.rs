//! Limits, and the errors that callers see.

use idem_rules::digest::Fingerprint;
use idem_rules::input::{FORMAT, KEY, NONCE, SCOPE, check_format, check_payload};
use idem_rules::{Error, NotHeld, Result, value};

fn state<T>(result: Result<T>) -> &'static str {
    result.map_or_else(|error| str::from_utf8(error.sqlstate()).unwrap(), |_| "ok")
}

#[test]
fn limits_hold_to_the_byte() {
    for (limit, most) in [(SCOPE, 2048), (KEY, 1024), (NONCE, 8192), (FORMAT, 81)] {
        let states = [0, 1, most, most + 1].map(|bytes| state(limit.check(bytes)));
        assert_eq!(states, ["22023", "ok", "ok", "54000"]);
    }
    let states = [0, 9, 10].map(|bytes| state(check_payload("response", bytes, 9)));
    assert_eq!(states, ["ok", "ok", "54000"]);
}

#[test]
fn conversion_limits_are_those_in_the_reference() {
    assert_eq!((value::MAX_VALUES, value::MAX_BYTES), (4_000_000, 268_435_456));
}

#[test]
fn format_has_only_letters_digits_and_three_marks() {
    let allowed: Vec<u8> = (0..=255).filter(|&b| check_format(&[b'a', b]).is_ok()).collect();
    assert_eq!(allowed, b"-.0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz");
}

#[test]
fn stringified_object_is_no_fingerprint() {
    assert_eq!(state(Fingerprint::of_bytes(b"[object Object]")), "22023");
    assert_eq!(state(Fingerprint::of_bytes(b"[object Object] ")), "ok");
}

#[test]
fn message_opens_with_the_name_of_its_sqlstate() {
    for (error, code, name) in [
        (Error::InProgress { retry_after: 1 }, "ID001", "request_in_progress: "),
        (Error::Mismatch, "ID002", "key_reused_with_different_request: "),
        (Error::NonceUsed, "ID003", "nonce_already_used: "),
        (Error::OutsideWindow("late"), "ID004", "nonce_outside_window: "),
        (NotHeld::Completed.into(), "ID005", "claim_not_held: "),
        (Error::LeftOpen { claims: 1 }, "ID006", "claim_left_open: "),
        (Error::NotReplayable("odd"), "ID007", "response_not_replayable: "),
    ] {
        assert!(error.to_string().starts_with(name), "{error}");
        assert_eq!(error.sqlstate(), code.as_bytes());
    }
}

#[test]
fn detail_gives_the_numbers() {
    for (error, expected) in [
        (Error::InProgress { retry_after: 7 }, "after 7 s"),
        (Error::LeftOpen { claims: 7 }, ": 7"),
        (KEY.check(1025).unwrap_err(), "1025 bytes, and the limit is 1024"),
    ] {
        assert!(error.detail().unwrap().contains(expected), "{error}");
    }
}

#[test]
fn deadlock_says_who_waits_for_whom() {
    assert!(Error::Deadlock.detail().unwrap().contains("queued behind this wait"));
}

#[test]
fn hint_says_what_to_do() {
    for (error, advice) in [
        (Error::InProgress { retry_after: 1 }, "same key"),
        (Error::Mismatch, "new key"),
        (NotHeld::NoToken.into(), "token"),
        (NotHeld::StaleToken.into(), "Roll back"),
        (Error::LeftOpen { claims: 1 }, "idem_complete or idem_release"),
        (Error::LeftOpen { claims: 1 }, "lease to idem_claim"),
        (Error::NotReplayable("odd"), "will not run again"),
        (Error::StringifiedObject, "JSON.stringify"),
        (Error::TableAltered { table: "claims", reason: "odd" }, "Undo"),
        (Error::VersionMismatch, "ALTER EXTENSION"),
        (Error::Serialization, "again"),
        (Error::ShardMoved, "again"),
        (Error::Deadlock, "again"),
    ] {
        assert!(error.hint().unwrap().contains(advice), "{error}");
    }
}
