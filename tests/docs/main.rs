//! The docs tests.
