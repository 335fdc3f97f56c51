//! A scope fits its limit, and its principal, method and path can be read back from it.
#![no_main]

use idem_rules::http::{Caller, scope};
use percent_encoding::percent_decode;

/// The parts of a scope. `None` for one that was replaced by its digest.
fn split(scope: &[u8]) -> Vec<Option<Vec<u8>>> {
    let (mut parts, mut bytes) = (vec![Some(Vec::new())], scope.iter());
    while let Some(&byte) = bytes.next() {
        let escaped = (byte == b'\\').then(|| *bytes.next().unwrap());
        match (byte, escaped, parts.last_mut().unwrap()) {
            (b':', ..) => parts.push(Some(Vec::new())),
            (_, Some(b'#'), last) => *last = None,
            (_, _, Some(last)) => last.push(escaped.unwrap_or(byte)),
            _ => {}
        }
    }
    parts
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let texts: Vec<_> = data.splitn(3, |&b| b == 0).collect();
    let [who, method, path] = texts[..] else { return };
    for caller in [Caller::new(Some(who), None), Caller::new(None, Some(who))].into_iter().flatten()
    {
        let Ok(own) = scope(caller, method, path) else { return assert!(path.is_empty()) };
        assert!(own.len() <= 2048);
        let [_, Some(kind), name, verb, normal] = &split(&own)[..] else {
            panic!("not five parts")
        };
        assert!(verb.as_ref().is_none_or(|verb| verb.eq_ignore_ascii_case(method)));
        match caller {
            Caller::Principal(_) => {
                assert!(kind == b"user" && name.as_ref().is_none_or(|it| it == who))
            }
            Caller::Address(address) => {
                let again = Caller::new(None, name.as_deref());
                assert!(kind == b"ip" && matches!(again, Ok(Caller::Address(it)) if it == address));
            }
        }
        if let Some(normal) = normal {
            assert!(percent_decode(normal).eq(percent_decode(path)));
            let slashes = |path: &[u8]| path.iter().filter(|b| b"/\\".contains(b)).count();
            assert_eq!(slashes(normal), slashes(path));
            assert_eq!(scope(caller, method, normal).unwrap(), own);
        }
    }
});
