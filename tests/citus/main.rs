//! idem on a Citus coordinator and its workers. Without Citus, each test says that it was skipped.

/// Leaves the test unless the server has Citus. It writes past the test runner's capture.
macro_rules! needs_citus {
    () => {
        if !$crate::nodes::is_available() {
            use std::io::Write;
            let thread = std::thread::current();
            let test = thread.name().unwrap_or("test");
            let line = format!("skipped {test}: this PostgreSQL has no Citus\n");
            return std::io::stderr().write_all(line.as_bytes()).unwrap();
        }
    };
}

mod atomicity;
mod distribution;
mod failures;
mod interface;
mod load;
mod moves;
mod nodes;
mod races;
mod shortcuts;
mod throughput;
