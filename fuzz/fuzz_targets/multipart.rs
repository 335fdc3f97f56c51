//! The boundary of a well-formed body does not count, and each byte of any body does.
#![no_main]

use idem_rules::digest::Fingerprint;
use idem_rules::http::fingerprint;

fn digest(boundary: &str, body: &[u8]) -> Fingerprint {
    fingerprint(b"", format!("multipart/form-data; boundary={boundary}").as_bytes(), body)
}

/// A body whose parts are the stretches between zero bytes.
fn wrap(boundary: &str, parts: &[u8]) -> Vec<u8> {
    let delimiter = format!("--{boundary}").into_bytes();
    let parts = parts.split(|&b| b == 0).flat_map(|part| [&delimiter, &b"\r\n"[..], part, b"\r\n"]);
    parts.chain([&delimiter[..], b"--"]).flatten().copied().collect()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [at, data @ ..] = data else { return };
    for body in [data.to_vec(), wrap("x", data)].into_iter().filter(|body| !body.is_empty()) {
        let mut shorter = body.clone();
        shorter.remove(usize::from(*at) % body.len());
        assert_ne!(digest("x", &body), digest("x", &shorter));
    }
    if !data.windows(3).any(|part| part == b"--x" || part == b"--y") {
        assert_eq!(digest("x", &wrap("x", data)), digest("y", &wrap("y", data)));
    }
});
