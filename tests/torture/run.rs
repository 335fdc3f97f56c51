//! The fault run: injects faults at an even pace while the clients work, then audits.

use crate::book::{Book, Fault};
use crate::clients::Clients;
use crate::link::Link;
use crate::protocol::{Answer, Protocol, jobs_for};
use crate::servers::Servers;
use harness::{Conn, eventually};
use std::time::Instant;

const SETTINGS: &str = "
idem.gc_interval = 100ms
idem.gc_grace = 0
log_min_messages = log
log_checkpoints = off
";

const CLIENTS: &str = "FROM pg_stat_activity WHERE application_name = 'client'";

/// Each round kills and cancels backends, and then kills the server.
#[derive(Clone, Copy)]
pub struct Plan {
    pub requests: usize,
    /// Rounds that end with a restart of the primary.
    pub crashes: usize,
    /// Rounds that end with the promotion of the standby. Without any, there is no standby.
    pub failovers: usize,
    pub kills_a_round: usize,
    pub settings: &'static str,
}

pub fn run(protocol: Protocol, plan: Plan) -> Book {
    let started = Instant::now();
    let start = if plan.failovers > 0 { Servers::pair } else { Servers::alone };
    let mut servers = start(&format!("{SETTINGS}{}", plan.settings));
    let mut conn = servers.primary.connect("postgres");
    conn.run(&format!("SET synchronous_commit = on; {}", include_str!("schema.sql")));

    let clients = Clients::start(protocol, servers.primary.config("postgres"));
    let rounds = plan.crashes + plan.failovers;
    let (jobs, kills) = (jobs_for(plan.requests), rounds * plan.kills_a_round);
    for round in 0..rounds {
        let mut killed = vec![0];
        for kill in round * plan.kills_a_round..(round + 1) * plan.kills_a_round {
            clients.advance_to(jobs * kill / kills);
            strike(&mut conn, "pg_cancel_backend", &killed);
            killed.push(strike(&mut conn, "pg_terminate_backend", &killed));
        }
        clients.advance_to(0);
        if (1..=plan.failovers).any(|n| round == n * rounds / (plan.failovers + 1)) {
            outrun_the_standby(&servers, &clients, &mut conn);
            servers.fail_over();
            servers.add_standby();
            clients.redirect(servers.primary.config("postgres"));
        } else {
            servers.crash();
        }
        conn = servers.primary.connect("postgres");
    }
    clients.advance_to(jobs);

    let (jobs, mut book) = clients.finish();
    conn.until(&format!("SELECT count(*) {CLIENTS}"), "0");
    conn.until("SELECT count(*) FROM idem.claims WHERE lease_until > now()", "0");
    deliver_again(&servers, protocol, jobs, &mut book);
    book.audit(&mut conn);
    conn.until("SELECT count(*) FROM idem.claims WHERE expires_at < now()", "0");
    servers.assert_no_other_crash();

    let faults: Vec<_> = book.faults.iter().map(|(fault, jobs)| (fault, jobs.len())).collect();
    println!(
        "{protocol:?} {}: {} crashes, {} failovers, {kills} killed connections, {kills} cancels, \
         {:.0?}\n{:#?}\nJobs with faults: {faults:?}",
        plan.settings,
        plan.crashes,
        plan.failovers,
        started.elapsed(),
        book.counts
    );
    book
}

/// Signals a client that is at work, and returns its process id.
fn strike(conn: &mut Conn, function: &str, killed: &[i64]) -> i64 {
    let sql = format!(
        "SELECT pid FROM (SELECT pid {CLIENTS} AND state <> 'idle' AND pid <> ALL (ARRAY{killed:?}) \
         ORDER BY random() LIMIT 1) client WHERE {function}(pid)"
    );
    let mut pid = None;
    eventually("a client is at work", || {
        pid = conn.get(&sql).parse().ok();
        pid.is_some()
    });
    pid.unwrap()
}

/// Leaves commits on the primary that the standby will never have, and lets retries see them.
fn outrun_the_standby(servers: &Servers, clients: &Clients, conn: &mut Conn) {
    servers.stop_standby();
    let waits = "(wait_event = 'SyncRep' OR wait_event_type = 'Extension')";
    let goal = clients.jobs() + 5;
    eventually("the clients go on without the standby", || {
        conn.run(&format!("SELECT pg_cancel_backend(pid) {CLIENTS} AND {waits}"));
        clients.jobs() >= goal
    });
}

/// With nobody else at work, each job must now replay or run.
fn deliver_again(servers: &Servers, protocol: Protocol, jobs: usize, book: &mut Book) {
    let mut link = Link::open(servers.primary.config("postgres")).unwrap();
    link.send("SET synchronous_commit = off").unwrap();
    for job in 0..jobs {
        match protocol.deliver(&mut link, job).unwrap() {
            Answer::InProgress => book.report(Fault::Stuck, job),
            answer => book.record(job, answer),
        }
    }
}
