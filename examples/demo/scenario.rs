//! A staged fault for each finding.

use std::future::pending;
use std::io;
use std::time::Duration;

use glasspool::{Builder, Queue, ThreadPool, current};

use crate::load::{offer_computing, offer_store, repeat};
use crate::log;
use crate::pools::Pools;

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Scenario {
    /// More hashing and compressing than `cpu` can do
    SaturatedCpu,
    /// More stores than `files` has threads to wait for
    SaturatedBlocked,
    /// A maximum of 8 threads behind an unbounded queue
    NeverGrows,
    /// Tasks that join subtasks of their own pool
    SelfDeadlock,
    /// A task that never returns
    StuckTask,
    /// A thread factory that always fails
    SpawnFailing,
    /// A periodic job that fails on every run
    ScheduleFailing,
}

const SECOND: Duration = Duration::from_secs(1);

impl Scenario {
    /// Keeps the fault going until the future is dropped.
    pub async fn stage(self, pools: &Pools) -> anyhow::Result<()> {
        let reports = ThreadPool::fixed("reports", 2).observer(log::observer());
        match self {
            Self::SaturatedCpu => repeat(400, || offer_computing(pools)).await,
            Self::SaturatedBlocked => repeat(160, || offer_store(pools)).await,
            Self::NeverGrows => {
                // The timeout only keeps the queue from growing for as long as the demo runs.
                let pool = Doomed::build(reports.max_threads(8).queue_timeout(60 * SECOND))?;
                repeat(25, || _ = pool.0.task("render").execute(|| _ = current::sleep(SECOND / 5))).await;
            }
            Self::SelfDeadlock => {
                let pool = Doomed::build(reports.queue(Queue::Bounded(16)))?;
                for _ in 0..4 {
                    let same_pool = pool.0.clone();
                    pool.0.task("report").execute(move || {
                        _ = current::sleep(SECOND / 10);
                        _ = same_pool.task("chart").submit(|| ()).map(|chart| chart.join());
                    })?;
                }
                pending().await
            }
            Self::StuckTask => {
                let pool = Doomed::build(reports.stuck_after(SECOND))?;
                pool.0.task("export").execute(|| _ = current::sleep(Duration::MAX))?;
                pending().await
            }
            Self::SpawnFailing => {
                let pool = Doomed::build(reports.thread_factory(|_| Err(io::Error::other("no threads left"))))?;
                repeat(5, || _ = pool.0.task("render").execute(|| ())).await;
            }
            Self::ScheduleFailing => {
                let back_up = || current::fail("the bucket does not exist");
                pools.jobs.task("backup").schedule_at_fixed_rate(Duration::ZERO, SECOND / 2, back_up)?;
            }
        }
        Ok(())
    }
}

/// A pool that would never drain, so it is stopped when its scenario ends.
struct Doomed(ThreadPool);

impl Doomed {
    fn build(builder: Builder) -> anyhow::Result<Self> {
        Ok(Self(builder.build()?))
    }
}

impl Drop for Doomed {
    fn drop(&mut self) {
        self.0.shutdown_now();
    }
}
