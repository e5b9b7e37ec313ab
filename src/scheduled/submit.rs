//! Giving a [`ScheduledPool`] a task.

use std::borrow::Cow;
use std::panic::Location;
use std::time::{Duration, Instant};

use super::{PeriodicHandle, ScheduledPool};
use crate::engine::admission::{Refused, refusal};
use crate::engine::holding::{AfterPanic, Cadence, Due, MissedTicks, Plan, periodic, schedule};
use crate::label::{RejectAction, RejectReason};
use crate::pool::{Cutoff, Description};
use crate::raw::{Closure, Runnable};
use crate::task::{Body, Entry, Rejected, Site, Task, TaskHandle, with_handle};

const NOW: Due = Due::After(Duration::ZERO);

/// Why a periodic job was not scheduled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// The period or delay is zero.
    #[error("the period is zero, so the job would never rest: give it a period above zero")]
    ZeroPeriod,
    /// The pool refused it. Running the task inside runs the job once.
    #[error(transparent)]
    Rejected(#[from] Rejected),
}

/// For a type whose method `options` gives a [`ScheduledTaskBuilder`]. `$receiver` is `self` or `&self`.
macro_rules! scheduling_methods {
    ($this:ident: $receiver:ty) => {
        /// Runs `f` once, after `delay`. `Duration::MAX` is never: the task waits to be cancelled, or for shutdown.
        #[track_caller]
        pub fn schedule<T: Send + 'static>(
            $this: $receiver,
            delay: Duration,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> Result<TaskHandle<T>, Rejected> {
            $this.options().once_with_handle(f, Location::caller(), Due::After(delay))
        }

        /// Runs `f` once, at `time`, or now if that has passed.
        #[track_caller]
        pub fn schedule_at<T: Send + 'static>(
            $this: $receiver,
            time: Instant,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> Result<TaskHandle<T>, Rejected> {
            $this.options().once_with_handle(f, Location::caller(), Due::At(time))
        }

        /// Runs `f` after `first`, and then at each whole `period` from that time, however long the runs take.
        #[track_caller]
        pub fn schedule_at_fixed_rate(
            $this: $receiver,
            first: Duration,
            period: Duration,
            f: impl FnMut() + Send + 'static,
        ) -> Result<PeriodicHandle, ScheduleError> {
            $this.options().repeat(Box::new(f), Location::caller(), first, Cadence::FixedRate, period)
        }

        /// Runs `f` after `first`, and then again `delay` after each run has ended.
        #[track_caller]
        pub fn schedule_with_fixed_delay(
            $this: $receiver,
            first: Duration,
            delay: Duration,
            f: impl FnMut() + Send + 'static,
        ) -> Result<PeriodicHandle, ScheduleError> {
            $this.options().repeat(Box::new(f), Location::caller(), first, Cadence::FixedDelay, delay)
        }

        /// Runs `f` after the tasks that are already due. If it panics, its worker is replaced.
        #[track_caller]
        pub fn execute($this: $receiver, f: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
            $this.options().once(Body::Plain(Closure::from_fn(f)), Location::caller(), NOW)
        }

        /// Like [`execute`](Self::execute), for a task whose data can be got back if it does not run.
        #[track_caller]
        pub fn execute_runnable($this: $receiver, runnable: impl Runnable) -> Result<(), Rejected> {
            $this.options().once(Body::Plain(Closure::new(runnable)), Location::caller(), NOW)
        }

        /// Runs `f` after the tasks that are already due, and gives a handle to its result or its panic.
        #[track_caller]
        pub fn submit<T: Send + 'static>(
            $this: $receiver,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> Result<TaskHandle<T>, Rejected> {
            $this.options().once_with_handle(f, Location::caller(), NOW)
        }
    };
}

/// # Scheduling tasks
impl ScheduledPool {
    scheduling_methods!(self: &Self);

    /// Offers a rejected or drained task again, to run now. A scheduled pool has one priority, and no keys, so the task's are ignored.
    pub fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.offer(task.into_entry(self.0.names()), NOW)
    }

    /// Starts a task or job with a name, as [`ThreadPool::task`](crate::ThreadPool::task) does.
    ///
    /// Give each periodic job its own name, so that its health has its own series.
    pub fn task(&self, name: impl Into<Cow<'static, str>>) -> ScheduledTaskBuilder<'_> {
        ScheduledTaskBuilder { description: Description::named(name.into()), ..self.options() }
    }

    #[inline]
    fn options(&self) -> ScheduledTaskBuilder<'_> {
        ScheduledTaskBuilder { pool: self, description: Description::default(), missed_ticks: None, after_panic: None }
    }

    /// It never waits for room, so it has no use for the cutoff.
    pub(super) fn offer_for_batch(&self, body: Body, site: Site, _: Cutoff<'_>) -> Result<(), Rejected> {
        self.options().once(body, site, NOW)
    }

    #[inline(always)]
    fn offer(&self, entry: Entry, due: Due) -> Result<(), Rejected> {
        schedule::schedule(&self.0, entry, due).map_err(|refused| self.give_back(refused))
    }

    #[cold]
    fn give_back(&self, refused: Refused) -> Rejected {
        // Reaching the cap on pending tasks asks for no worker.
        if refused.reason != RejectReason::Saturated {
            refusal::report_missing_worker(&self.0, refused.reason);
        }
        refusal::reject(&self.0, refused, RejectAction::Returned)
    }
}

/// A named task or job with options, made by [`ScheduledPool::task`].
#[derive(Debug)]
#[must_use = "a task does nothing until it is given a closure"]
pub struct ScheduledTaskBuilder<'a> {
    pool: &'a ScheduledPool,
    description: Description,
    missed_ticks: Option<MissedTicks>,
    after_panic: Option<AfterPanic>,
}

impl ScheduledTaskBuilder<'_> {
    /// [Interrupts](crate::current) each run that takes this long. Overrides the pool's.
    pub fn run_timeout(mut self, timeout: Duration) -> Self {
        self.description.timeouts.run = Some(timeout);
        self
    }

    /// What a fixed-rate job does when it falls behind. Overrides the pool's.
    pub fn missed_ticks(mut self, policy: MissedTicks) -> Self {
        self.missed_ticks = Some(policy);
        self
    }

    /// What a periodic job does after a panic. Overrides the pool's.
    pub fn after_panic(mut self, policy: AfterPanic) -> Self {
        self.after_panic = Some(policy);
        self
    }

    scheduling_methods!(self: Self);

    fn options(self) -> Self {
        self
    }

    #[inline(always)]
    fn once(self, body: Body, site: Site, due: Due) -> Result<(), Rejected> {
        self.pool.offer(self.description.entry_in_context(&self.pool.0, body, site), due)
    }

    fn once_with_handle<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
        site: Site,
        due: Due,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (body, handle) = with_handle(f);
        self.once(body, site, due).map(|()| handle)
    }

    fn repeat(
        self,
        work: Box<dyn FnMut() + Send>,
        site: Site,
        first: Duration,
        cadence: Cadence,
        period: Duration,
    ) -> Result<PeriodicHandle, ScheduleError> {
        if period.is_zero() {
            return Err(ScheduleError::ZeroPeriod);
        }
        let Self { pool, description, missed_ticks, after_panic } = self;
        let plan = Plan { cadence, period, missed_ticks, after_panic };
        let job = periodic::schedule(&pool.0, work, |body| description.entry(&pool.0, body, site), first, plan);
        Ok(PeriodicHandle::new(job.map_err(|refused| pool.give_back(refused))?, pool.clone()))
    }
}
