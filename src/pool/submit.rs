//! Giving a [`ThreadPool`] a task.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use super::{Cutoff, ThreadPool, Verdict, policy};
use crate::config::Rejection;
use crate::engine::Engine;
use crate::engine::admission::{self, Refused, refusal, waiting};
use crate::label::RejectAction;
use crate::raw::{Closure, Runnable};
use crate::sync::Deadline;
use crate::task::{Body, Entry, Key, NameId, Priority, Rejected, Site, Task, TaskHandle, Timeouts, with_handle};

pub(super) const NO_CUTOFF: Cutoff<'static> = &|| Deadline::Never;

/// What a task is apart from its closure.
#[derive(Clone, Debug, Default)]
pub(crate) struct Description {
    pub(crate) name: Option<Cow<'static, str>>,
    pub(crate) priority: Priority,
    pub(crate) timeouts: Timeouts,
    pub(crate) key: Option<Key>,
}

impl Description {
    #[inline]
    pub(crate) fn named(name: Cow<'static, str>) -> Self {
        Self { name: Some(name), ..Self::default() }
    }

    #[inline(always)]
    pub(crate) fn entry(self, engine: &Engine, body: Body, site: Site) -> Entry {
        let id = self.name.as_ref().map_or(NameId::UNNAMED, |name| engine.names().intern_hinted(name));
        let mut entry = Entry::new(body, site, id, self.priority);
        if id == NameId::OTHER {
            entry.attachments.extras_mut().full_name = self.name.map(Into::into);
        }
        entry.attachments.set_own_timeouts(self.timeouts);
        if let Some(key) = self.key {
            entry.attachments.set_key(key);
        }
        entry
    }

    #[inline(always)]
    pub(crate) fn entry_in_context(self, engine: &Engine, body: Body, site: Site) -> Entry {
        let mut entry = self.entry(engine, body, site);
        admission::capture_context(engine, &mut entry.attachments);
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
        self.offer_plain(&mut Some(Closure::from_fn(f)), (Location::caller(), NameId::UNNAMED, Priority::Normal))
    }

    /// Runs `f` on the pool, and gives a handle to its result or its panic.
    #[track_caller]
    #[inline]
    pub fn submit<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> Result<TaskHandle<T>, Rejected> {
        let (body, handle) = with_handle(f);
        self.offer_for_batch(body, Location::caller(), NO_CUTOFF).map(|()| handle)
    }

    /// Like [`execute`](Self::execute), for a task whose data can be got back if it does not run.
    #[track_caller]
    pub fn execute_runnable(&self, runnable: impl Runnable) -> Result<(), Rejected> {
        self.offer_plain(&mut Some(Closure::new(runnable)), (Location::caller(), NameId::UNNAMED, Priority::Normal))
    }

    /// Offers a rejected or drained task again, with its name, call site, priority, timeouts, key and context.
    pub fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.offer(task.into_entry(self.0.names()), None, NO_CUTOFF)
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
    pub(super) fn describe(&self, description: Description) -> TaskBuilder<'_> {
        TaskBuilder { pool: self, description, rejection: None, returns: PhantomData }
    }

    /// Offers an unnamed task that has a handle.
    pub(super) fn offer_for_batch(&self, body: Body, site: Site, cutoff: Cutoff<'_>) -> Result<(), Rejected> {
        self.offer(Description::default().entry_in_context(&self.0, body, site), None, cutoff)
    }

    fn offer_plain(&self, closure: &mut Option<Closure>, task: (Site, NameId, Priority)) -> Result<(), Rejected> {
        admission::offer_plain(&self.0, closure, task).or_else(|refused| self.apply_policy(refused, None, NO_CUTOFF))
    }

    #[inline(always)]
    pub(super) fn offer(
        &self,
        entry: Entry,
        own_policy: Option<&Rejection>,
        cutoff: Cutoff<'_>,
    ) -> Result<(), Rejected> {
        admission::offer(&self.0, entry).or_else(|refused| self.apply_policy(refused, own_policy, cutoff))
    }

    /// In the runtime's context, since the policy may run the task on this thread.
    #[cold]
    fn apply_policy(&self, refused: Refused, own: Option<&Rejection>, cutoff: Cutoff<'_>) -> Result<(), Rejected> {
        self.0.1.within(|| policy::apply(self, refused, own, cutoff))
    }
}

/// For a builder with the field `description`.
macro_rules! task_options {
    () => {
        /// Where it goes in the queue. Default: `Normal`.
        pub fn priority(mut self, priority: $crate::Priority) -> Self {
            self.description.priority = priority;
            self
        }

        /// Runs it after every earlier task of this pool with an equal key has ended, and never beside one. Tasks of other keys
        /// are not held up. The order comes before priorities, and a panic or a cancel passes the turn on.
        ///
        /// Keys are told apart by a seeded 64-bit hash, so give them one type: `1_u32` and `1_u64` differ. A key is never a
        /// label, and nothing is kept for it once its tasks have ended.
        ///
        /// ```
        /// let pool = glasspool::ThreadPool::fixed("ledger", 4).build()?;
        /// let (account, balance) = (42_u64, std::sync::Arc::new(std::sync::Mutex::new(0)));
        /// let shared = balance.clone();
        /// pool.task("deposit").key(account).execute(move || *shared.lock().unwrap() += 100)?;
        /// let seen = pool.task("read").key(account).submit(move || *balance.lock().unwrap())?;
        /// assert_eq!(seen.join()?, 100);
        /// # anyhow::Ok(())
        /// ```
        #[inline]
        pub fn key(mut self, key: impl std::hash::Hash) -> Self {
            self.description.key = Some($crate::task::Key::of(key));
            self
        }

        /// Drops it as [`Expired`](crate::JoinError::Expired) once it has been queued this long. Overrides the pool's.
        pub fn queue_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.description.timeouts.queue = Some(timeout);
            self
        }

        /// [Interrupts](crate::current) it once it has run this long. Overrides the pool's.
        pub fn run_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.description.timeouts.run = Some(timeout);
            self
        }
    };
}
pub(super) use task_options;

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
#[must_use = "a task does nothing until it is given a closure"]
pub struct TaskBuilder<'a, R = ()> {
    pub(super) pool: &'a ThreadPool,
    pub(super) description: Description,
    pub(super) rejection: Option<Rejection>,
    returns: PhantomData<fn() -> R>,
}

impl<R> fmt::Debug for TaskBuilder<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pool, description, rejection, .. } = self;
        let mut builder = f.debug_struct("TaskBuilder");
        builder.field("pool", pool).field("description", description).field("rejection", rejection).finish()
    }
}

impl<'a> TaskBuilder<'a> {
    /// Says that the closure returns a `Result`. An `Err` then counts as [failed](crate::Outcome::Failed), with its
    /// text as the message. A handle or a map still gets the `Result` itself.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::single("parser").build()?;
    /// let parsed = pool.task("parse").fallible().submit(|| "x".parse::<u8>())?.join()?;
    /// assert!(parsed.is_err());
    /// assert_eq!(pool.stats().failed, 1);
    /// # anyhow::Ok(())
    /// ```
    #[inline]
    pub fn fallible<T, E: fmt::Display>(self) -> TaskBuilder<'a, Result<T, E>> {
        let Self { pool, description, rejection, .. } = self;
        TaskBuilder { pool, description, rejection, returns: PhantomData }
    }

    /// As [`ThreadPool::execute_runnable`].
    #[track_caller]
    pub fn execute_runnable(self, runnable: impl Runnable) -> Result<(), Rejected> {
        self.offer_closure(|| Closure::new(runnable), Location::caller())
    }
}

impl<'a, R: Verdict<R>> TaskBuilder<'a, R> {
    task_options!();

    /// Overrides the pool's rejection policy. `DiscardOldest` on a hand-off queue, with nothing to evict, is `Abort`.
    pub fn rejection(mut self, rejection: Rejection) -> Self {
        self.rejection = Some(rejection);
        self
    }

    /// As [`ThreadPool::execute`].
    #[track_caller]
    #[inline]
    pub fn execute(self, f: impl FnOnce() -> R + Send + 'static) -> Result<(), Rejected> {
        self.offer_closure(|| Closure::from_fn(|| drop(R::record(f()))), Location::caller())
    }

    /// As [`ThreadPool::submit`].
    #[track_caller]
    #[inline]
    pub fn submit<T: Send + 'static>(self, f: impl FnOnce() -> T + Send + 'static) -> Result<TaskHandle<T>, Rejected>
    where
        R: Verdict<T>,
    {
        let (body, handle) = with_handle(|| <R as Verdict<T>>::record(f()));
        self.offer(body, Location::caller()).map(|()| handle)
    }

    /// Waits for room without blocking the thread, and then executes `f`. No rejection policy applies: it fails only if
    /// the pool shuts down or cannot start a thread.
    ///
    /// Futures get room in the order that they were first polled, so keep polling one or drop it. Dropping it drops `f`,
    /// which was never taken, and passes its turn on. A plain `execute` does not queue behind them.
    ///
    /// If the task needs a new thread and the pool has a thread factory or a start hook, a helper thread waits for that in
    /// the future's place. If the future is dropped just then, the task may be taken all the same.
    #[track_caller]
    pub fn execute_when_room<F: FnOnce() -> R + Send + 'static>(
        self,
        f: F,
    ) -> impl Future<Output = Result<(), Rejected>> + Send + use<'a, F, R> {
        self.offer_when_room(Body::Plain(Closure::from_fn(|| drop(R::record(f())))), Location::caller())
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
    ) -> impl Future<Output = Result<TaskHandle<T>, Rejected>> + Send + use<'a, T, F, R>
    where
        R: Verdict<T>,
    {
        let (body, handle) = with_handle(|| <R as Verdict<T>>::record(f()));
        let admission = self.offer_when_room(body, Location::caller());
        async { admission.await.map(|()| handle) }
    }

    /// Makes the closure last, in its place: moving a value that has only just been written stalls the CPU.
    #[inline(always)]
    fn offer_closure(self, closure: impl FnOnce() -> Closure, site: Site) -> Result<(), Rejected> {
        let Description { name, priority, timeouts, key } = &self.description;
        let has_options = !timeouts.is_none() || key.is_some() || self.rejection.is_some();
        match name.as_ref().filter(|_| !has_options).map(|name| self.pool.0.names().intern_hinted(name)) {
            Some(id) if id != NameId::OTHER => self.pool.offer_plain(&mut Some(closure()), (site, id, *priority)),
            _ => self.offer(Body::Plain(closure()), site),
        }
    }

    fn offer(self, body: Body, site: Site) -> Result<(), Rejected> {
        let entry = self.description.entry_in_context(&self.pool.0, body, site);
        self.pool.offer(entry, self.rejection.as_ref(), NO_CUTOFF)
    }

    fn offer_when_room(self, body: Body, site: Site) -> impl Future<Output = Result<(), Rejected>> + Send + use<'a, R> {
        let engine: &Engine = &self.pool.0;
        let entry = self.description.entry_in_context(engine, body, site);
        async move {
            waiting::offer_when_room(engine, entry).await.map_err(|refused| {
                refusal::report_missing_worker(engine, refused.reason);
                refusal::reject(engine, refused, RejectAction::Returned)
            })
        }
    }
}
