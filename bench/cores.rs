//! Keeping a lone client off its backend's core. Left to the scheduler they share one in some runs,
//! which makes a round trip three times as fast.

use harness::Cluster;
use std::process::Command;

/// Until it is dropped, new backends get the first core, and this program's children the second.
pub struct Apart {
    processes: [String; 2],
    before: String,
}

fn taskset(process: &str, mask: Option<&str>) -> String {
    harness::run(Command::new("taskset").arg("-p").args(mask).arg(process))
}

impl Apart {
    pub fn new(cluster: &Cluster) -> Self {
        let file = std::fs::read_to_string(cluster.data.join("postmaster.pid")).unwrap();
        let processes = [file.lines().next().unwrap().into(), std::process::id().to_string()];
        let before = taskset(&processes[1], None).split_whitespace().last().unwrap().into();
        for (process, mask) in processes.iter().zip(["1", "2"]) {
            taskset(process, Some(mask));
        }
        Self { processes, before }
    }
}

impl Drop for Apart {
    fn drop(&mut self) {
        self.processes.iter().for_each(|process| _ = taskset(process, Some(&self.before)));
    }
}
