//! [`Driver`]: a pool with no threads and a clock of its own, for tests.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::EngineOwner;
use crate::engine::{Engine, manual};
use crate::sync::Driven;

/// Runs the tasks of a pool that was made by `build_manual`, and moves its clock. Nothing else does, apart from a wait for the
/// pool: joining or awaiting a handle, a map or a scope runs what it needs, and panics if it can never end.
///
/// Tasks run on the thread that drives, one at a time. Once the pool and its driver have both been dropped, so are the tasks
/// that are left.
///
/// ```
/// use std::time::Duration;
/// use glasspool::{JoinError, ThreadPool};
///
/// let (pool, driver) = ThreadPool::builder("db").queue_timeout(Duration::from_secs(30)).build_manual()?;
/// let late = pool.submit(|| "never")?;
/// driver.advance(Duration::from_secs(30));
/// assert_eq!(late.join(), Err(JoinError::Expired));
/// assert_eq!(pool.submit(|| "served")?.join(), Ok("served"));
/// # anyhow::Ok(())
/// ```
///
/// # Where a manual pool differs from a real one
///
/// - **Tasks run one at a time, each to its end.** Two sleeps of a second take two seconds, on any number of workers. A
///   task that waits for a channel, a barrier or `is_interrupted` without sleeping needs real threads.
/// - **Only a wait for the pool runs it.** Before you read a channel that a task writes, or a subscription, call
///   `run_until_idle`.
/// - **A wait is never cut short.** `join_timeout` reports that it ran out, but only once the task that it was running
///   has ended. A handle is ready at its first poll, so tokio's `timeout` never fires: test that branch with a
///   `run_timeout` or a `deadline`.
/// - **Tasks run on the test's thread.** Under tokio, they must not call `block_on`, `blocking_send` or the like. An
///   error in a start hook is a panic.
/// - **Only the pool's clock moves.** An `Instant` that you give it, as a deadline or to `schedule_at`, counts as that
///   far from now.
/// - **There is no monitor,** so there are no episodes, and `Growth::Adaptive` grows only when the queue is full.
/// - **A wait with no timeout, or one task's sleeps, may move the clock 100,000 times.** Then it counts as endless, and
///   panics. To wait two days beside a job that runs each second, use `advance`.
pub struct Driver(Arc<Engine>);

impl Driver {
    pub(crate) fn new(pool: &EngineOwner) -> Self {
        Self(pool.0.clone())
    }

    /// Runs the task that is next. `false` if none can start.
    ///
    /// ```
    /// let (pool, driver) = glasspool::ThreadPool::fixed("db", 2).build_manual()?;
    /// let (first, second) = (pool.submit(|| 1)?, pool.submit(|| 2)?);
    /// assert!(driver.run_one());
    /// assert!(first.is_finished() && !second.is_finished());
    /// # anyhow::Ok(())
    /// ```
    pub fn run_one(&self) -> bool {
        manual::run_one(&self.0)
    }

    /// Runs tasks until none can start, and says how many it ran. The clock moves only if they
    /// [sleep](crate::current::sleep), so this never returns for a periodic job that sleeps through its whole period.
    ///
    /// ```
    /// let (pool, driver) = glasspool::ThreadPool::fixed("db", 2).build_manual()?;
    /// (0..5).try_for_each(|_| pool.execute(|| ()))?;
    /// assert_eq!(driver.run_until_idle(), 5);
    /// # anyhow::Ok(())
    /// ```
    pub fn run_until_idle(&self) -> usize {
        std::iter::from_fn(|| self.run_one().then_some(())).count()
    }

    /// Has each free worker take a task and hold it unrun. The pool counts those as running, but their timeouts
    /// begin only when they are run.
    ///
    /// ```
    /// let (pool, driver) = glasspool::ThreadPool::fixed("db", 2).build_manual()?;
    /// (0..5).try_for_each(|_| pool.execute(|| ()))?;
    /// driver.occupy_workers();
    /// assert_eq!((pool.stats().active_threads, pool.stats().queued), (2, 3));
    /// # anyhow::Ok(())
    /// ```
    pub fn occupy_workers(&self) {
        manual::occupy_workers(&self.0);
    }

    /// Moves the clock on. Timeouts, deadlines and keep-alives pass at their own times, and a
    /// [`ScheduledPool`](crate::ScheduledPool) runs each task as it falls due. A [`ThreadPool`](crate::ThreadPool)'s tasks
    /// go on waiting.
    ///
    /// ```
    /// let hour = std::time::Duration::from_secs(3600);
    /// let (pool, driver) = glasspool::ScheduledPool::builder("jobs", 1).build_manual()?;
    /// let sweeper = pool.schedule_at_fixed_rate(hour, hour, || ())?;
    /// driver.advance(24 * hour);
    /// assert_eq!((sweeper.runs(), driver.elapsed()), (24, 24 * hour));
    /// # anyhow::Ok(())
    /// ```
    pub fn advance(&self, by: Duration) {
        manual::advance(&self.0, by);
    }

    /// Sets the wall clock, by which calendar jobs run, as an administrator would. It begins at the real time.
    ///
    /// ```
    /// use std::time::{Duration, UNIX_EPOCH};
    ///
    /// let (_pool, driver) = glasspool::ScheduledPool::builder("jobs", 1).build_manual()?;
    /// driver.set_wall_clock(UNIX_EPOCH + Duration::from_secs(1_800_000_000));
    /// driver.advance(Duration::from_secs(60));
    /// assert_eq!(driver.wall_clock().duration_since(UNIX_EPOCH)?.as_secs(), 1_800_000_060);
    /// # anyhow::Ok(())
    /// ```
    pub fn set_wall_clock(&self, to: SystemTime) {
        manual::set_wall_clock(&self.0, to);
    }

    /// The time by that wall clock.
    pub fn wall_clock(&self) -> SystemTime {
        self.0.clock.wall()
    }

    /// How far the clock has moved since the pool was built.
    pub fn elapsed(&self) -> Duration {
        manual::elapsed(&self.0)
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.let_go();
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("pool", &self.0.name).field("elapsed", &self.elapsed()).finish()
    }
}

// As for the pools.
impl std::panic::UnwindSafe for Driver {}
impl std::panic::RefUnwindSafe for Driver {}
