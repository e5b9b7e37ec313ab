//! Building a [`ScheduledPool`].

use std::time::Duration;

use super::ScheduledPool;
use crate::config::{Config, ConfigError, Queue};
use crate::engine::PoolSpec;
use crate::engine::holding::{AfterPanic, MissedTicks, TimerOptions};
use crate::pool::{Runtime, builder_methods};
use crate::registry::Registry;

/// The settings and hooks of a [`ScheduledPool`] to be.
///
/// ```
/// use std::time::Duration;
/// use glasspool::{JoinError, ScheduledPool};
///
/// let pool = ScheduledPool::builder("reminders", 2).run_delayed_after_shutdown(false).build()?;
/// let reminder = pool.schedule(Duration::from_secs(3600), || println!("call back"))?;
/// pool.shutdown();
/// assert_eq!(reminder.join(), Err(JoinError::Cancelled));
/// # anyhow::Ok(())
/// ```
#[must_use = "a builder does nothing until `build` is called"]
pub struct ScheduledBuilder {
    spec: PoolSpec,
    registry: Option<Registry>,
    runtime: Runtime,
    timer: TimerOptions,
}

impl ScheduledBuilder {
    pub(super) fn new(name: String, threads: usize) -> Self {
        let config =
            Config { core_threads: threads, max_threads: threads, queue: Queue::Unbounded, ..Config::default() };
        Self {
            spec: PoolSpec { name, config, ..PoolSpec::default() },
            registry: None,
            runtime: Runtime::default(),
            timer: TimerOptions::default(),
        }
    }

    /// Rejects new tasks while this many are waiting, due or not. A periodic job's next run is never rejected.
    /// Default: no limit.
    ///
    /// ```
    /// use std::time::Duration;
    /// use glasspool::{RejectReason, ScheduledPool};
    ///
    /// let pool = ScheduledPool::builder("retries", 1).max_pending(1).build()?;
    /// let retry = || pool.schedule(Duration::from_secs(3600), || ());
    /// let first = retry()?;
    /// assert_eq!(retry().unwrap_err().reason(), RejectReason::Saturated);
    /// # first.cancel();
    /// # anyhow::Ok(())
    /// ```
    pub fn max_pending(mut self, tasks: usize) -> Self {
        self.timer.max_pending = tasks;
        self
    }

    /// What fixed-rate and calendar jobs do when they fall behind. Default: `Skip`.
    ///
    /// ```
    /// use std::time::Duration;
    /// use glasspool::{MissedTicks, ScheduledPool};
    ///
    /// # #[cfg(feature = "testing")] {
    /// let (pool, driver) = ScheduledPool::builder("meter", 1).missed_ticks(MissedTicks::CatchUp).build_manual()?;
    /// let minute = Duration::from_secs(60);
    /// let meter = pool.schedule_at_fixed_rate(minute, minute, || ())?;
    /// pool.execute(move || _ = glasspool::current::sleep(3 * minute))?;
    /// driver.run_until_idle();
    /// assert_eq!(meter.runs(), 3);
    /// # }
    /// # anyhow::Ok(())
    /// ```
    pub fn missed_ticks(mut self, policy: MissedTicks) -> Self {
        self.timer.missed_ticks = policy;
        self
    }

    /// What periodic jobs do after a panic. Default: `Continue`.
    ///
    /// ```
    /// use std::time::Duration;
    /// use glasspool::{AfterPanic, PeriodicEnd, ScheduledPool};
    ///
    /// # #[cfg(feature = "testing")] {
    /// let (pool, driver) = ScheduledPool::builder("jobs", 1).after_panic(AfterPanic::Stop).build_manual()?;
    /// let minute = Duration::from_secs(60);
    /// let sweeper = pool.schedule_at_fixed_rate(minute, minute, || panic!("no disk"))?;
    /// driver.advance(10 * minute);
    /// assert_eq!((sweeper.runs(), sweeper.ended()), (1, Some(PeriodicEnd::Panicked)));
    /// # }
    /// # anyhow::Ok(())
    /// ```
    pub fn after_panic(mut self, policy: AfterPanic) -> Self {
        self.timer.after_panic = policy;
        self
    }

    /// Whether one-shot tasks that are not yet due at shutdown still run, or are cancelled. Default: they run.
    pub fn run_delayed_after_shutdown(mut self, run: bool) -> Self {
        self.timer.delayed_after_shutdown = run;
        self
    }

    /// Whether periodic jobs go on after shutdown, until they are cancelled or `shutdown_now` is called. Default: no.
    pub fn run_periodic_after_shutdown(mut self, run: bool) -> Self {
        self.timer.periodic_after_shutdown = run;
        self
    }

    /// Lets threads exit after idling this long, except one while anything is scheduled. Default: they stay.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        (self.spec.config.keep_alive, self.spec.config.core_timeout) = (keep_alive, true);
        self
    }

    /// Stops the timer's clock, for `Engine::advance_clock` to move.
    #[cfg(test)]
    pub(crate) fn manual_clock(mut self) -> Self {
        self.timer.manual_clock = true;
        self
    }

    /// Checks the settings and makes the pool. It starts no thread until there is work.
    pub fn build(mut self) -> Result<ScheduledPool, ConfigError> {
        self.spec.timer = Some(self.timer);
        self.build_owned().map(ScheduledPool).map_err(ConfigError::for_scheduled_pool)
    }
}

builder_methods!(ScheduledBuilder for ScheduledPool);
