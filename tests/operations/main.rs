//! What a DBA relies on: the worker, monitoring, administration, backup and failover.

mod admin;
mod backup;
mod collection;
mod doctor;
mod maintenance;
mod records;
mod replication;
mod server;
mod soak;
mod stats;
mod worker;
