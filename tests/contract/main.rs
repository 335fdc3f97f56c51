//! What idem promises of keys, leases, nonces and tokens, checked through real connections.

mod altered;
mod claims;
mod durability;
mod encodings;
mod expiry;
mod installation;
mod leaks;
mod leases;
mod limits;
mod lookups;
mod memory;
mod nonces;
mod parts;
mod races;
mod seats;
mod secrecy;
mod support;
mod sweeping;
mod tokens;
mod transactions;
mod waiting;
