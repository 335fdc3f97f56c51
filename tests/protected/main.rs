//! The protected tests.
