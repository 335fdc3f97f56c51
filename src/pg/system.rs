//! The clock, randomness, waiting, memory and the log.

use super::Cleanup;
use idem_rules::time::{Span, Time};
use pgrx::pg_sys;

/// The wall clock, not the start of the transaction.
pub fn now() -> Time {
    // SAFETY: it only reads the clock.
    Time(unsafe { pg_sys::GetCurrentTimestamp() })
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: it writes `N` bytes.
    let filled = unsafe { pg_sys::pg_strong_random(bytes.as_mut_ptr().cast(), N) };
    assert!(filled, "could not generate random bytes");
    bytes
}

#[inline]
pub fn check_for_interrupts() {
    pg_sys::check_for_interrupts!();
}

/// Sleeps for `span` or until a signal, which it then serves. Exits if the postmaster has died.
pub fn sleep(span: Span) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    let milliseconds = (span.0.saturating_add(999) / 1000).clamp(0, i32::MAX.into());
    // SAFETY: every backend and worker owns its latch.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, milliseconds, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
    check_for_interrupts();
}

/// Runs `body`, and frees all that it allocated. No datum may leave it.
pub fn scratch<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: the context is deleted once, after it has stopped being current. After an error it
    // goes with its parent.
    unsafe {
        let context = pg_sys::AllocSetContextCreateInternal(
            pg_sys::CurrentMemoryContext,
            c"idem scratch".as_ptr(),
            pg_sys::ALLOCSET_DEFAULT_MINSIZE as usize,
            pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize,
            pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize,
        );
        let previous = pg_sys::MemoryContextSwitchTo(context);
        let _free = Cleanup(|| {
            pg_sys::MemoryContextSwitchTo(previous);
            pg_sys::MemoryContextDelete(context);
        });
        body()
    }
}

pub fn log(message: &str) {
    pgrx::log!("{message}");
}

pub fn warn(message: &str) {
    pgrx::warning!("{message}");
}
