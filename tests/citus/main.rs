//! The citus tests.
