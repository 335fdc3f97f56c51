//! Exact numbers with one spelling each.

/// Beyond this many padding zeros an exponent is written, so `1e100000` stays short.
const MAX_ZEROS: i64 = 32;

/// `digits` × 10^`exponent`, where `digits` neither starts nor ends with a zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal {
    negative: bool,
    digits: Vec<u8>,
    exponent: i64,
}

impl Decimal {
    /// From digits in base 10,000, the first of which counts 10,000^`weight`.
    pub fn new(negative: bool, weight: i16, groups: impl Iterator<Item = u16>) -> Self {
        let mut digits = Vec::new();
        let mut exponent = (i64::from(weight) + 1) * 4;
        for group in groups {
            exponent -= 4;
            for digit in [1000, 100, 10, 1].map(|unit| (group / unit % 10) as u8) {
                if digit != 0 || !digits.is_empty() {
                    digits.push(b'0' + digit);
                }
            }
        }
        while digits.pop_if(|digit| *digit == b'0').is_some() {
            exponent += 1;
        }
        Self { negative, digits, exponent }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let Self { negative, digits, exponent } = self;
        if digits.is_empty() {
            return out.push(b'0');
        }
        if *negative {
            out.push(b'-');
        }
        let zeros = |count: i64| std::iter::repeat_n(b'0', count as usize);
        let whole = digits.len() as i64 + exponent;
        if *exponent > MAX_ZEROS || whole < -MAX_ZEROS {
            out.extend(digits);
            out.extend(format!("e{exponent}").bytes());
        } else if *exponent >= 0 {
            out.extend(digits);
            out.extend(zeros(*exponent));
        } else if let Ok(whole @ 1..) = usize::try_from(whole) {
            out.extend(&digits[..whole]);
            out.push(b'.');
            out.extend(&digits[whole..]);
        } else {
            out.extend(b"0.");
            out.extend(zeros(-whole));
            out.extend(digits);
        }
    }
}
