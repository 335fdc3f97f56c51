//! A header gives a valid key or none, and a valid key can always be sent quoted.
#![no_main]

use idem_rules::digest::{Domain, Id};
use idem_rules::http::key;

fn is_valid(key: &[u8]) -> bool {
    (1..=255).contains(&key.len()) && key.iter().all(|b| (b'!'..=b'~').contains(b))
}

libfuzzer_sys::fuzz_target!(|header: &[u8]| {
    let found = key(Some(header), false).ok().map(Option::unwrap);
    assert!(found.as_deref().is_none_or(is_valid));
    let bare = header.trim_ascii();
    if !bare.starts_with(b"\"") {
        assert_eq!(found.as_deref(), is_valid(bare).then_some(bare));
    }
    if is_valid(header) {
        let quoted = format!("{:?}", str::from_utf8(header).unwrap());
        assert_eq!(key(Some(quoted.as_bytes()), false), Ok(Some(header.into())));
    }
    // An id looks for a UUID or a ULID in any key.
    assert_ne!(Id::new(Domain::Claim, b"a", header), Id::new(Domain::Claim, b"b", header));
});
