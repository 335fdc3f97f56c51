//! Instants and durations.

use idem_rules::time::{Span, Time};

#[test]
fn interval_counts_as_its_epoch_does() {
    for (months, days, microseconds, expected) in [
        (0, 1, 5, 86_400_000_005),
        (1, 0, 0, 2_592_000_000_000),
        (12, 0, 0, 31_557_600_000_000),
        (-26, 3, 0, -68_040_000_000_000),
        (i32::MAX, i32::MAX, i64::MAX, i64::MAX),
        (i32::MIN, i32::MIN, i64::MIN, i64::MIN),
    ] {
        assert_eq!(Span::from_interval(months, days, microseconds), Span(expected));
    }
}

#[test]
fn seconds_convert_both_ways() {
    assert_eq!([Span::seconds(3), Span::from_seconds(1.001)], [Span(3_000_000), Span(1_001_000)]);
    let spans = [0, 1, 1_000_000, 1_000_001, i64::MAX];
    assert_eq!(spans.map(|it| Span(it).ceil_seconds()), [0, 1, 1, 2, 9_223_372_036_854]);
}

#[test]
fn arithmetic_saturates_where_timestamps_end() {
    const LAST: i64 = 9_223_371_331_199_999_999;
    assert_eq!(Time(1) + Span(LAST - 1), Time(LAST));
    assert_eq!(Time(1) + Span(LAST), Time::NEVER);
    assert_eq!(Time::NEVER + Span(1), Time::NEVER);
    assert_eq!(Time::DAWN + Span(1), Time::DAWN);
    assert_eq!(Time::DAWN - Span(1), Time::DAWN);
    assert_eq!(Time::NEVER - Time::DAWN, Span(i64::MAX));
}
