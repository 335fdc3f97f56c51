//! Any bytes decode to rows or to one error, and each row survives being stored again.
#![no_main]

use idem_rules::parts::fingerprint;
use idem_rules::result::{decode, encode};

libfuzzer_sys::fuzz_target!(|stored: &[u8]| {
    let results: Vec<_> = decode(stored).collect();
    assert!(results.iter().rev().skip(1).all(Result::is_ok));
    let rows: Vec<_> = results.into_iter().flatten().collect();

    let mut again = Vec::new();
    rows.iter().for_each(|row| encode(&mut again, row));
    assert!(again.len() <= stored.len());
    assert_eq!(decode(&again).collect::<Result<Vec<_>, _>>().as_ref(), Ok(&rows));
    if let [_, rest @ ..] = &rows[..] {
        assert_ne!(fingerprint(&rows), fingerprint(rest));
    }
});
