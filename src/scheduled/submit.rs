//! Giving a [`ScheduledPool`] a task. As in `pool::submit`, a method that takes a closure only stores it.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::time::{Duration, Instant, SystemTime};

use super::{PeriodicHandle, ScheduledPool};
use crate::engine::admission::Refused;
use crate::engine::holding::periodic::{First, calendar::Calendar};
use crate::engine::holding::{AfterPanic, Cadence, Due, MissedTicks, Plan, periodic, schedule};
use crate::engine::refusal;
use crate::label::{RejectAction, RejectReason};
use crate::pool::{Cutoff, Description, Verdict};
use crate::raw::{Closure, Runnable};
use crate::task::{Body, Entry, NewTask, Rejected, Site, Task, TaskHandle};

const NOW: Due = Due::After(Duration::ZERO);

/// Why a periodic job was not scheduled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// The period or delay is zero.
    #[error("the period is zero, so the job would run without a pause: give it a period above zero")]
    ZeroPeriod,
    /// The pool rejected it. Running the task inside runs the job once.
    #[error(transparent)]
    Rejected(#[from] Rejected),
    /// The cron expression cannot be read, or no date has it.
    #[cfg(feature = "cron")]
    #[error("the cron expression {expression:?} is not valid: {problem}")]
    #[non_exhaustive]
    Expression {
        /// The expression, cut to 1,024 characters.
        expression: String,
        /// What is wrong, and in which field.
        problem: String,
    },
    /// There is no time zone of this name.
    #[cfg(feature = "cron")]
    #[error("the time zone {name:?} is unknown: give its IANA name, such as \"Europe/Berlin\" or \"UTC\"")]
    #[non_exhaustive]
    TimeZone {
        /// The name, cut to 1,024 characters.
        name: String,
    },
}

/// For a type whose method `options` gives a [`ScheduledTaskBuilder`]. `$receiver` is `self` or `&self`. `$R` is the
/// builder's type parameter, if there is one.
macro_rules! scheduling_methods {
    ($this:ident: $receiver:ty $(, $R:ident)?) => {
        /// Runs `f` once, after `delay`. `Duration::MAX` is never: the task waits to be cancelled, or for shutdown.
        ///
        /// ```
        /// use std::time::{Duration, Instant};
        ///
        /// let pool = glasspool::ScheduledPool::builder("jobs", 1).build()?;
        /// let (start, delay) = (Instant::now(), Duration::from_millis(5));
        /// let ran_at = pool.schedule(delay, Instant::now)?.join()?;
        /// assert!(ran_at >= start + delay);
        /// # anyhow::Ok(())
        /// ```
        #[track_caller]
        #[inline]
        pub fn schedule<T: Send + 'static>(
            $this: $receiver,
            delay: Duration,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> Result<TaskHandle<T>, Rejected> $(where $R: Verdict<T>)? {
            $this.options().once_with_handle(f, Location::caller(), Due::After(delay))
        }

        /// Runs `f` once, at `time`, or now if that has passed.
        ///
        /// ```
        /// use std::time::{Duration, Instant};
        ///
        /// let pool = glasspool::ScheduledPool::builder("jobs", 1).build()?;
        /// let due = Instant::now() + Duration::from_millis(5);
        /// assert!(pool.schedule_at(due, Instant::now)?.join()? >= due);
        /// # anyhow::Ok(())
        /// ```
        #[track_caller]
        #[inline]
        pub fn schedule_at<T: Send + 'static>(
            $this: $receiver,
            time: Instant,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> Result<TaskHandle<T>, Rejected> $(where $R: Verdict<T>)? {
            $this.options().once_with_handle(f, Location::caller(), Due::At(time))
        }

        /// Runs `f` after `first`, and then at each whole `period` from that time, however long the runs take.
        ///
        /// ```
        /// use std::time::{Duration, Instant};
        ///
        /// let pool = glasspool::ScheduledPool::builder("jobs", 1).build()?;
        /// let (sender, beats) = std::sync::mpsc::channel();
        /// let (start, period) = (Instant::now(), Duration::from_millis(5));
        /// let heartbeat = pool.schedule_at_fixed_rate(period, period, move || _ = sender.send(Instant::now()))?;
        /// assert!(beats.iter().nth(2).unwrap() >= start + 3 * period);
        /// heartbeat.cancel();
        /// # anyhow::Ok(())
        /// ```
        #[track_caller]
        pub fn schedule_at_fixed_rate(
            $this: $receiver,
            first: Duration,
            period: Duration,
            f: impl FnMut() $(-> $R)? + Send + 'static,
        ) -> Result<PeriodicHandle, ScheduleError> {
            $this.options().repeat(f, Location::caller(), First::After(first), Cadence::FixedRate(period))
        }

        /// Runs `f` after `first`, and then again `delay` after each run has ended.
        ///
        /// ```
        /// use std::time::{Duration, Instant};
        ///
        /// let pool = glasspool::ScheduledPool::builder("jobs", 1).build()?;
        /// let ((sender, polls), delay) = (std::sync::mpsc::channel(), Duration::from_millis(5));
        /// let poller = pool.schedule_with_fixed_delay(Duration::ZERO, delay, move || _ = sender.send(Instant::now()))?;
        /// let (first, second) = (polls.recv()?, polls.recv()?);
        /// assert!(second >= first + delay);
        /// poller.cancel();
        /// # anyhow::Ok(())
        /// ```
        #[track_caller]
        pub fn schedule_with_fixed_delay(
            $this: $receiver,
            first: Duration,
            delay: Duration,
            f: impl FnMut() $(-> $R)? + Send + 'static,
        ) -> Result<PeriodicHandle, ScheduleError> {
            $this.options().repeat(f, Location::caller(), First::After(first), Cadence::FixedDelay(delay))
        }

        /// Runs `f` at the times that `rule` gives by the wall clock, until it gives `None`.
        ///
        /// The rule is given the time now, and answers with the next run's. It is called once here, and once after each
        /// run. A time that has passed means at once. If it panics after a run, the job ends as
        /// [`Panicked`](crate::PeriodicEnd::Panicked).
        ///
        /// The job follows the wall clock within a second if that is set or the machine sleeps. If its time was passed
        /// over, it runs once. If the clock goes back, the rule is given the last run's time until that comes again, so
        /// that no run is repeated. A step back of over three hours is a correction: the rule is called again, and its
        /// answer is taken if it is earlier.
        ///
        /// Idle workers check the wall clock once a second, and busy ones between tasks. They follow any step of 250 µs
        /// or more. The pool knows only such a job's next run, so it counts no missed ticks, and takes the gap after
        /// that run to be the same when it works out the job's [period](crate::ScheduleStats::period).
        ///
        /// ```
        /// let pool = glasspool::ScheduledPool::builder("jobs", 1).build()?;
        /// let (sender, reminders) = std::sync::mpsc::channel();
        /// let mut gaps = [1, 2, 4].map(std::time::Duration::from_millis).into_iter();
        /// pool.schedule_with(move |now| Some(now + gaps.next()?), move || _ = sender.send("reminder"))?;
        /// // The job's end drops its sender.
        /// assert_eq!(reminders.iter().count(), 3);
        /// # anyhow::Ok(())
        /// ```
        #[track_caller]
        pub fn schedule_with(
            $this: $receiver,
            rule: impl FnMut(SystemTime) -> Option<SystemTime> + Send + 'static,
            f: impl FnMut() $(-> $R)? + Send + 'static,
        ) -> Result<PeriodicHandle, ScheduleError> {
            let first = First::ByCalendar(Calendar::stateful(rule));
            $this.options().repeat(f, Location::caller(), first, Cadence::Calendar)
        }

        /// Runs `f` whenever the clocks of `time_zone`, an IANA name, match the cron `expression`.
        ///
        /// That has five fields (minute, hour, day of month, month, day of week), six with the second first, or seven
        /// with the year last. It may also be a name such as `@daily`, or a fixed rate such as `@every 90m`. Sunday is 0
        /// or 7. A line on whose times crontab, Quartz, Spring and Go disagree is refused, with what to write instead.
        ///
        /// A job at fixed times of day runs just after an hour that daylight saving skips, and once in an hour that it
        /// repeats. A job with `*` or `/` in its time of day runs whenever the clocks match. A wall clock that is set is
        /// followed as for [`schedule_with`](Self::schedule_with).
        ///
        /// ```
        /// let pool = glasspool::ScheduledPool::builder("jobs", 1).build()?;
        /// let backup = pool.task("backup").schedule_cron("30 2 * * *", "Europe/Berlin", || println!("backing up"))?;
        /// assert!(backup.next_run_in().is_some());
        /// assert!(pool.schedule_cron("30 25 * * *", "Europe/Berlin", || ()).is_err());
        /// # anyhow::Ok(())
        /// ```
        ///
        /// # Expressions
        ///
        /// If both day fields are restricted, a date that matches either will do.
        ///
        /// | Where | Also read |
        /// |---|---|
        /// | Any field | Lists, ranges, ranges that wrap (`22-2`), steps (`*/15`, `5/15`). A step starts afresh in each cycle: `*/45` is minutes 0 and 45 |
        /// | Day of month | `?`, `L` (the last), `L-3`, `15W` (the nearest weekday), `LW`, `L-3W` |
        /// | Day of week | `?`, `FRIL` (the month's last), `FRI#2` (its second), `+FRI` (a date must match both day fields) |
        /// | The whole line | `@hourly`, `@daily`, `@weekly`, `@monthly`, `@yearly`; `@every 1h30m`, which is a fixed rate from now |
        /// | The zone | An offset such as `+02:00`; `CRON_TZ=Asia/Tokyo` in front of the line, if `time_zone` is empty or agrees |
        ///
        /// Zones come from the system, or from a bundled copy for a name that it lacks.
        ///
        /// # What is refused
        ///
        /// | Refused | Why | Write |
        /// |---|---|---|
        /// | A numbered weekday with seconds and `?`, or with a year: `0 0 9 ? * 2` | Sunday is 1 in Quartz, and 0 elsewhere | `MON` or `TUE` |
        /// | Most steps through the week: `0 9 * * 1/2` | Their weeks begin and end on different days | The days' names |
        /// | Both day fields, with seconds or with a step from `*`: `0 0 9 1-7 * MON` | Some need both to match, and some either | `+MON`, or five fields |
        /// | A step longer than its range: `*/90 * * * *` | It would run hourly | `@every 90m` |
        ///
        /// So are a date that never comes, `@reboot`, Jenkins's `H`, AWS's layout and more than 1,024 characters.
        #[cfg(feature = "cron")]
        #[track_caller]
        pub fn schedule_cron(
            $this: $receiver,
            expression: &str,
            time_zone: &str,
            f: impl FnMut() $(-> $R)? + Send + 'static,
        ) -> Result<PeriodicHandle, ScheduleError> {
            let options = $this.options();
            let (first, cadence) = super::cron::read(expression, time_zone, options.pool.0.clock.wall())?;
            options.repeat(f, Location::caller(), first, cadence)
        }

        /// Runs `f` after the tasks that are already due. If it panics, its worker is replaced.
        #[track_caller]
        pub fn execute($this: $receiver, f: impl FnOnce() $(-> $R)? + Send + 'static) -> Result<(), Rejected> {
            $this.options().once_now(f, Location::caller())
        }

        /// Runs `f` after the tasks that are already due, and gives a handle to its result or its panic.
        #[track_caller]
        pub fn submit<T: Send + 'static>(
            $this: $receiver,
            f: impl FnOnce() -> T + Send + 'static,
        ) -> Result<TaskHandle<T>, Rejected> $(where $R: Verdict<T>)? {
            $this.options().once_with_handle(f, Location::caller(), NOW)
        }
    };
}

/// # Scheduling tasks
impl ScheduledPool {
    scheduling_methods!(self: &Self);

    /// Like [`execute`](Self::execute), for a task whose data can be got back if it does not run.
    #[track_caller]
    pub fn execute_runnable(&self, runnable: impl Runnable) -> Result<(), Rejected> {
        self.options().execute_runnable(runnable)
    }

    /// Offers a rejected or drained task again, to run now. A scheduled pool has one priority, and no keys, so the task's are ignored.
    pub fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.offer(task.into_entry(self.0.names()), NOW)
    }

    /// Starts a task or job with a name, as [`ThreadPool::task`](crate::ThreadPool::task) does.
    ///
    /// Give each periodic job its own name, so that its health has its own series.
    #[inline]
    pub fn task(&self, name: impl Into<Cow<'static, str>>) -> ScheduledTaskBuilder<'_> {
        ScheduledTaskBuilder { description: Description::named(name.into()), ..self.options() }
    }

    #[inline]
    fn options(&self) -> ScheduledTaskBuilder<'_> {
        ScheduledTaskBuilder {
            pool: self,
            description: Description::default(),
            missed_ticks: None,
            after_panic: None,
            returns: PhantomData,
        }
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
///
/// ```
/// use std::time::Duration;
///
/// let pool = glasspool::ScheduledPool::builder("jobs", 1).build()?;
/// let refresh = pool.task("refresh").run_timeout(Duration::from_secs(600)).fallible();
/// assert!(refresh.schedule(Duration::from_millis(1), || "x".parse::<u8>())?.join()?.is_err());
/// assert_eq!(pool.stats().failed, 1);
/// # anyhow::Ok(())
/// ```
#[must_use = "a task does nothing until it is given a closure"]
pub struct ScheduledTaskBuilder<'a, R = ()> {
    pool: &'a ScheduledPool,
    description: Description,
    missed_ticks: Option<MissedTicks>,
    after_panic: Option<AfterPanic>,
    returns: PhantomData<fn() -> R>,
}

impl<R> fmt::Debug for ScheduledTaskBuilder<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = f.debug_struct("ScheduledTaskBuilder");
        builder.field("pool", self.pool).field("description", &self.description);
        builder.field("missed_ticks", &self.missed_ticks).field("after_panic", &self.after_panic).finish()
    }
}

impl<'a> ScheduledTaskBuilder<'a> {
    /// As [`TaskBuilder::fallible`](crate::TaskBuilder::fallible). A periodic job goes on after an `Err`.
    pub fn fallible<T, E: fmt::Display>(self) -> ScheduledTaskBuilder<'a, Result<T, E>> {
        let Self { pool, description, missed_ticks, after_panic, .. } = self;
        ScheduledTaskBuilder { pool, description, missed_ticks, after_panic, returns: PhantomData }
    }

    /// As [`ScheduledPool::execute_runnable`].
    #[track_caller]
    pub fn execute_runnable(self, runnable: impl Runnable) -> Result<(), Rejected> {
        self.execute_new(Closure::new(runnable), Location::caller())
    }
}

impl<R: Verdict<R>> ScheduledTaskBuilder<'_, R> {
    /// [Interrupts](crate::current) each run that takes this long. Overrides the pool's.
    pub fn run_timeout(mut self, timeout: Duration) -> Self {
        self.description.attachments.options_mut().timeouts.run = Some(timeout);
        self
    }

    /// What a fixed-rate or calendar job does when it falls behind. Overrides the pool's.
    pub fn missed_ticks(mut self, policy: MissedTicks) -> Self {
        self.missed_ticks = Some(policy);
        self
    }

    /// What a periodic job does after a panic. Overrides the pool's.
    pub fn after_panic(mut self, policy: AfterPanic) -> Self {
        self.after_panic = Some(policy);
        self
    }

    scheduling_methods!(self: Self, R);

    fn options(self) -> Self {
        self
    }

    #[inline(always)]
    fn once(self, body: Body, site: Site, due: Due) -> Result<(), Rejected> {
        self.pool.offer(self.description.entry_in_context(&self.pool.0, body, site), due)
    }

    #[inline(always)]
    fn once_now(self, f: impl FnOnce() -> R + Send + 'static, site: Site) -> Result<(), Rejected> {
        self.execute_new(Closure::from_fn(|| drop(R::record(f()))), site)
    }

    #[inline(never)]
    fn execute_new(self, closure: Closure, site: Site) -> Result<(), Rejected> {
        self.once(Body::Plain(closure), site, NOW)
    }

    #[inline(always)]
    fn once_with_handle<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
        site: Site,
        due: Due,
    ) -> Result<TaskHandle<T>, Rejected>
    where
        R: Verdict<T>,
    {
        self.submit_new(NewTask::new(|| <R as Verdict<T>>::record(f())), site, due)
    }

    #[inline(never)]
    fn submit_new<T: Send + 'static>(self, task: NewTask<T>, site: Site, due: Due) -> Result<TaskHandle<T>, Rejected> {
        let (task, handle) = task.split();
        self.once(Body::Tracked(task), site, due).map(|()| handle)
    }

    #[inline]
    fn repeat(
        self,
        mut f: impl FnMut() -> R + Send + 'static,
        site: Site,
        first: First,
        cadence: Cadence,
    ) -> Result<PeriodicHandle, ScheduleError> {
        self.repeat_boxed(Box::new(move || drop(R::record(f()))), site, first, cadence)
    }

    #[inline(never)]
    fn repeat_boxed(
        self,
        work: Box<dyn FnMut() + Send>,
        site: Site,
        first: First,
        cadence: Cadence,
    ) -> Result<PeriodicHandle, ScheduleError> {
        if cadence.period() == Some(Duration::ZERO) {
            return Err(ScheduleError::ZeroPeriod);
        }
        let Self { pool, description, missed_ticks, after_panic, .. } = self;
        let plan = Plan { cadence, missed_ticks, after_panic };
        let job = periodic::schedule(&pool.0, work, |body| description.entry(&pool.0, body, site), first, plan);
        Ok(PeriodicHandle::new(job.map_err(|refused| pool.give_back(refused))?, pool.clone()))
    }
}
