//! idem's settings.

use crate::pg;
use idem_rules::time::Span;
use pgrx::guc::GucContext::{Suset, Userset};
use pgrx::guc::{GucFlags, GucRegistry, GucSetting};

const DAY: f64 = 86_400.0;

static DEFAULT_TTL: GucSetting<f64> = GucSetting::<f64>::new(DAY);
static ABANDON_AFTER: GucSetting<f64> = GucSetting::<f64>::new(7.0 * DAY);
static GC_INTERVAL: GucSetting<f64> = GucSetting::<f64>::new(60.0);
static GC_GRACE: GucSetting<f64> = GucSetting::<f64>::new(60.0);
static GC_BATCH_SIZE: GucSetting<i32> = GucSetting::<i32>::new(5000);
static MAX_RESPONSE_SIZE: GucSetting<i32> = GucSetting::<i32>::new(16 << 20);
static REQUIRE_TENANT: GucSetting<bool> = GucSetting::<bool>::new(false);
static FORCE_STATEMENTS: GucSetting<bool> = GucSetting::<bool>::new(false);

pub fn define() {
    // Durations are real numbers of seconds, since an integer cannot hold both 100ms and 30d.
    for (name, about, setting, min, context) in [
        (c"idem.default_ttl", c"How long a completed key is kept.", &DEFAULT_TTL, 0.001, Userset),
        (
            c"idem.abandon_after",
            c"The least time that a recovery point is kept after its lease ends.",
            &ABANDON_AFTER,
            0.0,
            Suset,
        ),
        (c"idem.gc_interval", c"Time between collections; 0 is off.", &GC_INTERVAL, 0.0, Suset),
        (c"idem.gc_grace", c"Time between a row's expiry and its removal.", &GC_GRACE, 0.0, Suset),
    ] {
        let (max, unit) = (3650.0 * DAY, GucFlags::UNIT_S);
        GucRegistry::define_float_guc(name, about, c"", setting, min, max, context, unit);
    }
    GucRegistry::define_int_guc(
        c"idem.gc_batch_size",
        c"Rows that the collector removes in one transaction.",
        c"",
        &GC_BATCH_SIZE,
        1,
        1_000_000,
        Suset,
        GucFlags::empty(),
    );
    GucRegistry::define_int_guc(
        c"idem.max_response_size",
        c"The largest response, progress or payload that can be stored.",
        c"",
        &MAX_RESPONSE_SIZE,
        1,
        256 << 20,
        Suset,
        GucFlags::UNIT_BYTE,
    );
    for (name, about, setting) in [
        (c"idem.require_tenant", c"Makes idem_protect demand a tenant.", &REQUIRE_TENANT),
        (
            c"idem.force_statements",
            c"For developers: uses SQL statements on the tables, as on Citus.",
            &FORCE_STATEMENTS,
        ),
    ] {
        GucRegistry::define_bool_guc(name, about, c"", setting, Suset, GucFlags::empty());
    }
    pg::guc::reserve_prefix(c"idem");
}

pub fn default_ttl() -> Span {
    Span::from_seconds(DEFAULT_TTL.get())
}

pub fn abandon_after() -> Span {
    Span::from_seconds(ABANDON_AFTER.get())
}

/// `None` if collection is off.
pub fn gc_interval() -> Option<Span> {
    Some(Span::from_seconds(GC_INTERVAL.get())).filter(|interval| *interval > Span::ZERO)
}

pub fn gc_grace() -> Span {
    Span::from_seconds(GC_GRACE.get())
}

pub fn gc_batch_size() -> u64 {
    GC_BATCH_SIZE.get() as u64
}

pub fn max_response_size() -> usize {
    MAX_RESPONSE_SIZE.get() as usize
}

pub fn force_statements() -> bool {
    FORCE_STATEMENTS.get()
}
