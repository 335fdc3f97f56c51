//! The rules, without a server.

mod claims;
mod errors;
mod forms;
mod http;
mod json;
mod nonces;
mod time;
mod values;
mod vectors;

use fastrand::Rng;
use idem_rules::time::Time;
use idem_rules::value::{Dimension, Value};
use idem_rules::version::{Standing, Version};
use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;

/// Asserts that two cases have the same form exactly when they have the same meaning.
/// Cases should come from few enough meanings that many recur.
#[track_caller]
fn assert_one_to_one<M, F>(mut case: impl FnMut(&mut Rng) -> (M, F))
where
    M: Clone + Debug + Eq + Hash,
    F: Clone + Debug + Eq + Hash,
{
    const CASES: usize = 3000;
    let (mut forms, mut meanings) = (HashMap::new(), HashMap::new());
    let mut rng = Rng::with_seed(1);
    for _ in 0..CASES {
        let (meaning, form) = case(&mut rng);
        assert_eq!(*forms.entry(meaning.clone()).or_insert(form.clone()), form, "{meaning:?}");
        assert_eq!(*meanings.entry(form).or_insert(meaning.clone()), meaning);
    }
    assert!((100..CASES - 100).contains(&forms.len()), "{} meanings", forms.len());
}

fn word(rng: &mut Rng, alphabet: &str, longest: usize) -> String {
    let letters: Vec<_> = alphabet.chars().collect();
    (0..rng.usize(..=longest)).map(|_| letters[rng.usize(..letters.len())]).collect()
}

fn text(text: &str) -> Value<'static> {
    Value::Text(text.as_bytes().to_vec().into())
}

fn binary(bytes: &[u8]) -> Value<'static> {
    Value::Binary(bytes.to_vec().into())
}

/// Each dimension is a lower bound and a length.
fn array(dimensions: &[(i32, i32)], items: Vec<Value<'static>>) -> Value<'static> {
    let dimensions = dimensions.iter().map(|&(lower, length)| Dimension { lower, length });
    Value::Array(dimensions.collect(), items)
}

fn version(standing: Standing, expires_at: i64) -> Version {
    Version { standing, expires_at: Time(expires_at) }
}
