//! Giving a [`ThreadPool`] a task.

use std::borrow::Cow;
use std::panic::Location;
use std::time::Duration;

use super::ThreadPool;
use crate::config::Rejection;
use crate::engine::Core;
use crate::label::RejectAction;
use crate::raw::{Job, Runnable};
use crate::sync::Deadline;
use crate::task::{Body, Entry, NameId, Priority, Rejected, Site, Task, TaskHandle, Timeouts, with_handle};

/// What a task is apart from its closure.
#[derive(Debug, Default)]
pub(crate) struct Description {
    pub(crate) name: Option<Cow<'static, str>>,
    pub(crate) priority: Priority,
    pub(crate) timeouts: Timeouts,
}

impl Description {
    #[inline]
    pub(crate) fn named(name: Cow<'static, str>) -> Self {
        Self { name: Some(name), ..Self::default() }
    }

    #[inline(always)]
    pub(crate) fn entry(self, core: &Core, body: Body, site: Site) -> Entry {
        let mut entry = match self.name {
            Some(name) => Entry::named(body, site, name, self.priority, core.names()),
            None => Entry::new(body, site, NameId::UNNAMED, self.priority),
        };
        entry.set_own_timeouts(self.timeouts);
        entry
    }

    #[inline(always)]
    pub(crate) fn entry_in_context(self, core: &Core, body: Body, site: Site) -> Entry {
        let mut entry = self.entry(core, body, site);
        core.capture_context(&mut entry);
        entry
    }
}

/// # Running tasks
impl ThreadPool {
    /// Runs `f` on the pool. A closure of up to 32 bytes needs no allocation of its own.
    ///
    /// If it panics, the panic is counted and reported, and its worker is replaced.
    #[track_caller]
    #[inline]
    pub fn execute(&self, f: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.offer_plain(&mut Some(Job::from_fn(f)), Location::caller(), NameId::UNNAMED)
    }

    /// Runs `f` on the pool, and gives a handle to its result or its panic.
    #[track_caller]
    #[inline]
    pub fn submit<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> Result<TaskHandle<T>, Rejected> {
        self.submit_by(f, Location::caller(), Deadline::Never)
    }

    /// Like [`execute`](Self::execute), for a task whose data can be got back if it does not run.
    #[track_caller]
    pub fn execute_runnable(&self, runnable: impl Runnable) -> Result<(), Rejected> {
        self.offer_plain(&mut Some(Job::new(runnable)), Location::caller(), NameId::UNNAMED)
    }

    /// Offers a rejected or drained task again, with its name, call site, priority, timeouts and context.
    pub fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.offer(task.into_entry(self.0.names()), None, Deadline::Never)
    }

    /// Like [`execute`](Self::execute), but waits for room without blocking the thread, instead of meeting the
    /// rejection policy. See [`TaskBuilder::execute_when_room`].
    #[track_caller]
    pub fn execute_when_room(
        &self,
        f: impl FnOnce() + Send + 'static,
    ) -> impl Future<Output = Result<(), Rejected>> + Send {
        self.describe(Description::default()).execute_when_room(f)
    }

    /// Like [`submit`](Self::submit), but waits for room without blocking the thread, instead of meeting the rejection
    /// policy. See [`TaskBuilder::execute_when_room`].
    #[track_caller]
    pub fn submit_when_room<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = Result<TaskHandle<T>, Rejected>> + Send {
        self.describe(Description::default()).submit_when_room(f)
    }

    /// Starts a task with a name, which its metrics and events carry, and with options.
    ///
    /// Name the kind of work, never the instance: past 32 names in a pool, the rest count as `_other`. So does a name
    /// that a pool could not have.
    #[inline]
    pub fn task(&self, name: impl Into<Cow<'static, str>>) -> TaskBuilder<'_> {
        self.describe(Description::named(name.into()))
    }

    #[inline]
    fn describe(&self, description: Description) -> TaskBuilder<'_> {
        TaskBuilder { pool: self, description, rejection: None }
    }

    #[inline]
    pub(super) fn submit_by<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
        site: Site,
        deadline: Deadline,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (body, handle) = with_handle(f);
        self.offer_unnamed(body, site, deadline).map(|()| handle)
    }

    fn offer_plain(&self, job: &mut Option<Job>, site: Site, name: NameId) -> Result<(), Rejected> {
        self.0.offer_plain(job, site, name).or_else(|refused| self.apply_policy(refused, None, Deadline::Never))
    }

    fn offer_unnamed(&self, body: Body, site: Site, deadline: Deadline) -> Result<(), Rejected> {
        self.offer(Description::default().entry_in_context(&self.0, body, site), None, deadline)
    }

    /// `deadline` cuts short a wait for room.
    #[inline(always)]
    fn offer(&self, entry: Entry, policy: Option<&Rejection>, deadline: Deadline) -> Result<(), Rejected> {
        self.0.offer(entry).or_else(|refused| self.apply_policy(refused, policy, deadline))
    }
}

/// A named task with options, made by [`ThreadPool::task`].
///
/// ```
/// use std::time::Duration;
/// use glasspool::{Priority, Rejection, ThreadPool};
///
/// let pool = ThreadPool::builder("api").build()?;
/// let answer = pool
///     .task("health")
///     .priority(Priority::High)
///     .queue_timeout(Duration::from_secs(5))
///     .rejection(Rejection::CallerRuns)
///     .submit(|| "ok")?;
/// assert_eq!(answer.join()?, "ok");
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
#[must_use = "a task does nothing until it is given a closure"]
pub struct TaskBuilder<'a> {
    pool: &'a ThreadPool,
    description: Description,
    rejection: Option<Rejection>,
}

impl<'a> TaskBuilder<'a> {
    /// Where it goes in the queue. Default: `Normal`.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.description.priority = priority;
        self
    }

    /// Drops it as [`Expired`](crate::JoinError::Expired) once it has been queued this long. Overrides the pool's.
    pub fn queue_timeout(mut self, timeout: Duration) -> Self {
        self.description.timeouts.queue = Some(timeout);
        self
    }

    /// [Interrupts](crate::current) it once it has run this long. Overrides the pool's.
    pub fn run_timeout(mut self, timeout: Duration) -> Self {
        self.description.timeouts.run = Some(timeout);
        self
    }

    /// Overrides the pool's rejection policy. `DiscardOldest` on a hand-off queue, with nothing to evict, is `Abort`.
    pub fn rejection(mut self, rejection: Rejection) -> Self {
        self.rejection = Some(rejection);
        self
    }

    /// As [`ThreadPool::execute`].
    #[track_caller]
    #[inline]
    pub fn execute(self, f: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.offer_job(|| Job::from_fn(f), Location::caller())
    }

    /// As [`ThreadPool::submit`].
    #[track_caller]
    #[inline]
    pub fn submit<T: Send + 'static>(self, f: impl FnOnce() -> T + Send + 'static) -> Result<TaskHandle<T>, Rejected> {
        let (body, handle) = with_handle(f);
        self.offer(body, Location::caller()).map(|()| handle)
    }

    /// As [`ThreadPool::execute_runnable`].
    #[track_caller]
    pub fn execute_runnable(self, runnable: impl Runnable) -> Result<(), Rejected> {
        self.offer_job(|| Job::new(runnable), Location::caller())
    }

    /// Waits for room without blocking the thread, and then executes `f`. No rejection policy applies: it fails only if
    /// the pool shuts down or cannot start a thread.
    ///
    /// Futures get room in the order that they were first polled, so keep polling one or drop it. Dropping it drops `f`,
    /// which was never taken, and passes its turn on. A plain `execute` does not queue behind them.
    #[track_caller]
    pub fn execute_when_room<F: FnOnce() + Send + 'static>(
        self,
        f: F,
    ) -> impl Future<Output = Result<(), Rejected>> + Send + use<'a, F> {
        self.offer_when_room(Body::Plain(Job::from_fn(f)), Location::caller())
    }

    /// As [`execute_when_room`](Self::execute_when_room), with a handle.
    ///
    /// ```
    /// # futures_lite::future::block_on(async {
    /// let pool = glasspool::ThreadPool::builder("maths").build()?;
    /// let handle = pool.task("multiply").submit_when_room(|| 6 * 7).await?;
    /// assert_eq!(handle.await?, 42);
    /// # anyhow::Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn submit_when_room<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        self,
        f: F,
    ) -> impl Future<Output = Result<TaskHandle<T>, Rejected>> + Send + use<'a, T, F> {
        let (body, handle) = with_handle(f);
        let admission = self.offer_when_room(body, Location::caller());
        async { admission.await.map(|()| handle) }
    }

    /// Makes the job last, in its place: moving a value that has only just been written stalls the CPU.
    #[inline(always)]
    fn offer_job(self, job: impl FnOnce() -> Job, site: Site) -> Result<(), Rejected> {
        let Description { name, priority, timeouts } = &self.description;
        let has_options = *priority != Priority::Normal || *timeouts != Timeouts::default() || self.rejection.is_some();
        match name.as_ref().filter(|_| !has_options).map(|name| self.pool.0.names().intern_hinted(name)) {
            Some(id) if id != NameId::OTHER => self.pool.offer_plain(&mut Some(job()), site, id),
            _ => self.offer(Body::Plain(job()), site),
        }
    }

    fn offer(self, body: Body, site: Site) -> Result<(), Rejected> {
        let entry = self.description.entry_in_context(&self.pool.0, body, site);
        self.pool.offer(entry, self.rejection.as_ref(), Deadline::Never)
    }

    fn offer_when_room(self, body: Body, site: Site) -> impl Future<Output = Result<(), Rejected>> + Send + use<'a> {
        let core: &Core = &self.pool.0;
        let entry = self.description.entry_in_context(core, body, site);
        async move {
            core.offer_when_room(entry).await.map_err(|refused| {
                core.note_refusal(refused.reason);
                core.reject(refused, RejectAction::Returned)
            })
        }
    }
}
