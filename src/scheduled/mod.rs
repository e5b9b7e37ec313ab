//! [`ScheduledPool`]: the same engine, with its timer.

mod builder;
#[cfg(feature = "cron")]
mod cron;
mod handle;
mod submit;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Weak};

pub use builder::ScheduledBuilder;
pub use handle::PeriodicHandle;
pub use submit::{ScheduleError, ScheduledTaskBuilder};

use crate::config::ConfigError;
use crate::pool::{EngineOwner, pool_methods};

/// A pool for delayed and periodic tasks, with the behaviour of Java's `ScheduledThreadPoolExecutor`.
///
/// Nothing runs early, tasks that are due together run in the order given, and the runs of one periodic job never
/// overlap. A task counts as accepted when it falls due, and its wait is measured from then.
///
/// [`shutdown`](Self::shutdown) ends the periodic jobs and still runs the delayed tasks, unless the
/// [builder](ScheduledBuilder) says otherwise. Dropping the last clone and the last [`PeriodicHandle`] does the same.
///
/// A long task delays no other while a worker is free. A one-shot task that is cancelled or drained before it is due
/// counts as accepted then. On Linux a worker lowers its timer slack to 1 µs while it sleeps for a timer, so that it
/// wakes on time. Tasks, and threads that they start, have the usual slack.
///
/// ```
/// use std::time::Duration;
/// use glasspool::ScheduledPool;
///
/// let pool = ScheduledPool::builder("jobs", 2).build()?;
/// let minute = Duration::from_secs(60);
/// let sweeper = pool.task("sweep").schedule_at_fixed_rate(minute, minute, || println!("sweeping"))?;
///
/// let greeting = pool.schedule(Duration::from_millis(5), || "hello")?;
/// assert_eq!(greeting.join()?, "hello");
/// assert!(sweeper.cancel());
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct ScheduledPool(pub(crate) Arc<EngineOwner>);

/// A reference that does not keep a [`ScheduledPool`] running: for its own observers and tasks.
#[derive(Clone, Debug, Default)]
pub struct WeakScheduledPool(Weak<EngineOwner>);

impl WeakScheduledPool {
    /// The pool, unless its last clone and its last [`PeriodicHandle`] have been dropped.
    pub fn upgrade(&self) -> Option<ScheduledPool> {
        self.0.upgrade().map(ScheduledPool)
    }
}

impl ScheduledPool {
    /// Starts to build a pool of `threads` threads. The name is as for [`ThreadPool`](crate::ThreadPool::builder).
    pub fn builder(name: impl Into<String>, threads: usize) -> ScheduledBuilder {
        ScheduledBuilder::new(name.into(), threads)
    }

    /// A reference for callbacks, where a clone would keep the pool alive for ever.
    pub fn downgrade(&self) -> WeakScheduledPool {
        WeakScheduledPool(Arc::downgrade(&self.0))
    }

    /// Changes the number of threads. Surplus ones exit as soon as they are not running a task.
    ///
    /// ```
    /// let pool = glasspool::ScheduledPool::builder("jobs", 1).build()?;
    /// pool.resize(4)?;
    /// assert_eq!(pool.stats().core_threads, 4);
    /// # anyhow::Ok(())
    /// ```
    pub fn resize(&self, threads: usize) -> Result<(), ConfigError> {
        let resized = crate::engine::reconfigure::reconfigure(&self.0, |config| {
            (config.core_threads, config.max_threads) = (threads, threads)
        });
        resized.map_err(ConfigError::for_scheduled_pool)
    }
}

pool_methods!(ScheduledPool);

/// # Diagnosis
impl ScheduledPool {
    /// What is wrong with the pool or its periodic jobs now. It may block, as [`ThreadPool::diagnose`](crate::ThreadPool::diagnose) does.
    ///
    /// ```
    /// let pool = glasspool::ScheduledPool::builder("jobs", 1).build()?;
    /// assert!(pool.diagnose().is_empty());
    /// # anyhow::Ok(())
    /// ```
    pub fn diagnose(&self) -> Vec<crate::Finding> {
        crate::monitor::diagnose(&self.0)
    }
}
