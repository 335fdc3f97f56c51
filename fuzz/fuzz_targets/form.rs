//! Two forms agree only if form_urlencoded reads them alike, and escaping a letter changes nothing.
#![no_main]

use idem_rules::http::fingerprint;

fn read(form: &[u8]) -> Vec<(String, String)> {
    let mut fields: Vec<_> = form_urlencoded::parse(form).into_owned().collect();
    // Names that are not UTF-8 can be read as one, so their order says nothing.
    fields.retain(|(name, _)| !name.contains(char::REPLACEMENT_CHARACTER));
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    fields
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [at, form @ ..] = data else { return };
    let digest = |form: &[u8]| fingerprint(b"", b"application/x-www-form-urlencoded", form);
    let (own, at) = (digest(form), usize::from(*at).min(form.len()));

    let mut fields: Vec<_> = form.split(|&b| b == b'&').collect();
    fields.rotate_left(1);
    let shortened = [&form[..at], form.get(at + 1..).unwrap_or_default()].concat();
    for other in [fields.join(&b'&'), shortened] {
        if digest(&other) == own {
            assert_eq!(read(&other), read(form));
        }
    }
    if !form.iter().any(|b| b"%;".contains(b)) {
        let escape = |&b: &u8| if b == b'a' { b"%61".to_vec() } else { vec![b] };
        assert_eq!(digest(&form.iter().flat_map(escape).collect::<Vec<_>>()), own);
    }
});
