//! The torture tests.
