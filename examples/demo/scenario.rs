//! A staged fault for each finding.

use std::future::pending;
use std::io;
use std::time::Duration;

use glasspool::{Builder, Queue, ThreadPool, current};

use crate::load::{offer_computing, offer_store, repeat};
use crate::pools::Pools;
use crate::{causes, log};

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
    /// A payment gateway that stops answering
    Stalled,
    /// A slow write under the lock that every task takes
    Contended,
    /// Two pools whose tasks join each other's
    PoolDeadlock,
    /// A rare kind of query that turns slow and takes the workers
    TasksSlowed,
    /// Five times the orders
    LoadSurged,
    /// A fan-out every two seconds that overflows the queue
    Bursts,
    /// Other threads that take the CPU
    CpuStarved,
    /// A backlog whose callers have all given up
    WorkAbandoned,
    /// A panic that poisons the lock that every task takes
    TasksFailing,
    /// Threads that expire between batches, and connect again each time
    ThreadChurn,
    /// CallerRuns on the thread that feeds the pool
    CallersHeld,
    /// A shutdown that waits for a task whose channel nobody closes
    ShutdownHeld,
    /// More exports than their running limit lets through
    HeldBack,
    /// A call to the payment gateway, made straight from an async task
    RuntimeBlocked,
    /// A rayon pool whose threads all wait for that gateway
    ExecutorStalled,
}

const SECOND: Duration = Duration::from_secs(1);

impl Scenario {
    /// Keeps the fault going until the future is dropped.
    pub async fn stage(self, pools: &Pools, calm: Duration) -> anyhow::Result<()> {
        let reports = ThreadPool::fixed("reports", 2).observer(log::observer());
        match self {
            Self::SaturatedCpu => repeat(400, || offer_computing(pools)).await,
            Self::SaturatedBlocked => repeat(160, || offer_store(pools)).await,
            Self::NeverGrows => {
                // The limit only keeps the queue from growing for as long as the demo runs.
                let pool = Doomed::build(reports.max_threads(8).limit_queued("render", 10_000))?;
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
            Self::Stalled => causes::stalled(calm).await?,
            Self::Contended => causes::contended(calm).await?,
            Self::PoolDeadlock => causes::pool_deadlock(calm).await?,
            Self::TasksSlowed => causes::tasks_slowed(calm).await?,
            Self::LoadSurged => causes::load_surged(calm).await?,
            Self::Bursts => causes::bursts(calm).await?,
            Self::CpuStarved => causes::cpu_starved(calm).await?,
            Self::WorkAbandoned => causes::work_abandoned(calm).await?,
            Self::TasksFailing => causes::tasks_failing(calm).await?,
            Self::ThreadChurn => causes::thread_churn(calm).await?,
            Self::CallersHeld => causes::callers_held(calm).await?,
            Self::ShutdownHeld => causes::shutdown_held(calm).await?,
            Self::HeldBack => causes::held_back(calm).await?,
            Self::RuntimeBlocked => causes::runtime_blocked(calm).await?,
            Self::ExecutorStalled => causes::executor_stalled(calm).await?,
        }
        Ok(())
    }
}

/// A pool that would never drain, so it is stopped when its scenario ends, and the process does not wait for it.
pub struct Doomed(pub ThreadPool);

impl Doomed {
    pub fn build(builder: Builder) -> anyhow::Result<Self> {
        Ok(Self(builder.daemon(true).build()?))
    }
}

impl Drop for Doomed {
    fn drop(&mut self) {
        self.0.shutdown_now();
    }
}
