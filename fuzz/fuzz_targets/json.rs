//! JSON text has a canonical form when serde_json reads it without loss, and means the same in it.
#![no_main]

use idem_rules::json::canonical;
use serde::Deserialize;
use serde_json::{Deserializer, Value};

fn read(text: &[u8]) -> Option<Value> {
    let mut reader = Deserializer::from_slice(text);
    reader.disable_recursion_limit();
    Value::deserialize(&mut reader).ok().filter(|_| reader.end().is_ok())
}

/// The number of members in valid JSON, and its greatest depth.
fn measure(text: &[u8]) -> (usize, usize) {
    let (mut members, mut depth, mut deepest, mut quoted) = (0, 0, 0, false);
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b':' => members += 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    (members, deepest)
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let form = canonical(text);
    // serde_json gives a meaning of its own to a key that starts like this.
    if form.as_deref().unwrap_or(text).windows(6).any(|part| part == b"$serde") {
        return;
    }
    let expected = read(text).filter(|value| {
        let (members, depth) = measure(text);
        depth <= 256 && members == measure(value.to_string().as_bytes()).0
    });
    assert_eq!(form.as_deref().map(|form| read(form).unwrap()), expected);
    if let Some(form) = form {
        assert_eq!(canonical(&form).as_ref(), Some(&form));
    }
});
