//! Watching and ending a periodic job.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::ScheduledPool;
use crate::engine::holding::{Periodic, PeriodicEnd};

/// A periodic job. The handle keeps its pool alive; dropping it lets the job go on for as long as the pool does.
///
/// ```
/// use std::time::Duration;
/// use glasspool::{PeriodicEnd, ScheduledPool};
///
/// let pool = ScheduledPool::builder("jobs", 1).build()?;
/// let hour = Duration::from_secs(3600);
/// let sweeper = pool.schedule_at_fixed_rate(hour, hour, || println!("sweeping"))?;
/// assert!(sweeper.next_run_in().is_some_and(|wait| wait <= hour));
/// assert!(sweeper.cancel());
/// assert_eq!((sweeper.runs(), sweeper.ended()), (0, Some(PeriodicEnd::Cancelled)));
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct PeriodicHandle {
    job: Arc<Periodic>,
    pool: ScheduledPool,
}

impl PeriodicHandle {
    pub(super) fn new(job: Arc<Periodic>, pool: ScheduledPool) -> Self {
        Self { job, pool }
    }

    /// Ends the job and frees its closure: at once, or when the run in progress is over.
    ///
    /// Returns `true` if this call ended it.
    pub fn cancel(&self) -> bool {
        self.job.stop(PeriodicEnd::Cancelled)
    }

    /// Cancels the job, and asks the run in progress to [stop](crate::current).
    pub fn interrupt(&self) {
        self.cancel();
        self.job.interrupt_run();
    }

    /// How many runs have ended, however they did.
    pub fn runs(&self) -> u64 {
        self.job.runs()
    }

    /// How many ticks have passed while an earlier run was waiting or running.
    pub fn missed_ticks(&self) -> u64 {
        self.job.missed_ticks()
    }

    /// The time until the next run is due: zero while one is queued or running, and `None` once the job has ended.
    pub fn next_run_in(&self) -> Option<Duration> {
        self.job.next_run_in()
    }

    /// Why the job ended, if it has.
    pub fn ended(&self) -> Option<PeriodicEnd> {
        self.job.end()
    }
}

impl fmt::Debug for PeriodicHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut handle = f.debug_struct("PeriodicHandle");
        handle.field("pool", &self.pool.name()).field("runs", &self.runs()).field("ended", &self.ended());
        handle.finish_non_exhaustive()
    }
}
