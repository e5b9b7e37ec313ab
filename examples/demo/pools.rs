//! The service's pools and periodic jobs.

use std::time::Duration;

use glasspool::{Queue, ScheduledPool, ThreadPool, current};

use crate::log;

#[derive(Clone)]
pub struct Pools {
    pub cpu: ThreadPool,
    pub files: ThreadPool,
    pub jobs: ScheduledPool,
}

impl Pools {
    pub fn start() -> anyhow::Result<Self> {
        // Small and quick to shrink, so that one cycle of the load shows a pool's whole range.
        let pool = |name, max_threads, capacity| {
            ThreadPool::builder(name)
                .core_threads(2)
                .max_threads(max_threads)
                .queue(Queue::Bounded(capacity))
                .keep_alive(Duration::from_secs(3))
                .observer(log::observer())
        };
        let cpu = pool("cpu", 4, 64).task_names(["compress", "hash"]).build()?;
        let files = pool("files", 8, 32).task_names(["store"]).build()?;
        let jobs = ScheduledPool::builder("jobs", 1).observer(log::observer()).build()?;

        let second = Duration::from_secs(1);
        jobs.task("heartbeat").schedule_at_fixed_rate(Duration::ZERO, second, || ())?;
        let mut runs = 0u64;
        jobs.task("sync").schedule_with_fixed_delay(second, 2 * second, move || {
            runs += 1;
            if current::sleep(second / 20).is_ok() && runs % 4 == 3 {
                current::fail("the upstream did not answer");
            }
        })?;
        Ok(Self { cpu, files, jobs })
    }

    /// Lets the accepted tasks finish. The error names those that did not.
    pub fn drain(&self, grace: Duration) -> anyhow::Result<()> {
        self.cpu.shutdown();
        self.files.shutdown();
        self.jobs.shutdown();
        self.cpu.await_termination(grace)?;
        self.files.await_termination(grace)?;
        self.jobs.await_termination(grace)?;
        for stats in [self.cpu.stats(), self.files.stats(), self.jobs.stats()] {
            let (accepted, completed, rejected) = (stats.accepted, stats.completed(), stats.rejected);
            println!("{}: {accepted} accepted, {completed} completed, {rejected} rejected", stats.name);
        }
        Ok(())
    }
}
