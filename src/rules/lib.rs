//! What idem's records, clocks and requests mean. Nothing here knows PostgreSQL.
#![forbid(unsafe_code)]

pub mod claim;
pub mod digest;
mod error;
pub mod http;
pub mod input;
pub mod json;
pub mod nonce;
pub mod parts;
pub mod result;
pub mod time;
pub mod token;
pub mod value;
pub mod version;

pub use error::{Error, NotHeld, Result};
