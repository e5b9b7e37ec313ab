//! Giving a [`ThreadPool`] a task.
//!
//! A method that takes a closure is compiled again for each call in a program. So it only stores the closure, and leaves
//! the rest to a function that is never inlined.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use super::options::task_options;
use super::{Cutoff, ThreadPool, Verdict, policy};
use crate::config::Rejection;
use crate::engine::admission::{self, Refused};
use crate::engine::spawn::Caller;
use crate::engine::{Engine, refusal, waiting};
use crate::raw::{Closure, Runnable};
use crate::sync::Deadline;
use crate::task::{
    Attachments, Body, Entry, NameId, NewTask, Offered, Priority, Rejected, Site, Tag, Task, TaskHandle, with_handle,
};

/// A longer label is cut to this many characters.
const LABEL_CHARS: usize = 120;
pub(super) const NO_CUTOFF: Cutoff<'static> = &|| Deadline::Never;

/// What a task is apart from its closure.
#[derive(Default)]
pub(crate) struct Description {
    pub(crate) name: Option<Cow<'static, str>>,
    pub(crate) priority: Priority,
    /// With no context yet.
    pub(crate) attachments: Attachments,
}

// Only a context could change behind a shared reference, and a description has none.
impl std::panic::RefUnwindSafe for Description {}

impl Clone for Description {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), priority: self.priority, attachments: self.attachments.without_context() }
    }
}

impl fmt::Debug for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Description");
        fields.field("name", &self.name).field("priority", &self.priority);
        fields.field("key", &self.attachments.key()).field("tenant", &self.attachments.tenant());
        fields.field("options", &self.attachments.options()).finish()
    }
}

impl Description {
    #[inline]
    pub(crate) fn named(name: Cow<'static, str>) -> Self {
        Self { name: Some(name), ..Self::default() }
    }

    pub(crate) fn set_label(&mut self, text: &str) {
        let end = text.char_indices().nth(LABEL_CHARS).map_or(text.len(), |(end, _)| end);
        self.attachments.options_mut().label = Some(text[..end].into());
    }

    #[inline]
    pub(crate) fn entry(mut self, engine: &Engine, body: Body, site: Site) -> Entry {
        let mut entry = Entry::new(body, site, Tag::new(NameId::UNNAMED, self.priority));
        self.apply_to(engine, &mut entry);
        entry
    }

    #[inline(always)]
    fn apply_to(&mut self, engine: &Engine, entry: &mut Entry) {
        let name = if let Some(name) = &self.name { engine.names().intern_hinted(name) } else { NameId::UNNAMED };
        entry.tag = Tag::new(name, self.priority);
        if !self.attachments.is_empty() {
            entry.attachments = std::mem::take(&mut self.attachments);
        }
        if name == NameId::OTHER {
            entry.attachments.options_mut().full_name = self.name.take().map(Into::into);
        }
    }

    /// With the submitter's context.
    #[inline]
    pub(crate) fn entry_in_context(self, engine: &Engine, body: Body, site: Site) -> Entry {
        let mut entry = self.entry(engine, body, site);
        admission::capture_context(engine, &mut entry.attachments);
        entry
    }
}

/// Inlined, so that the closure is written once, in its place. Copying what has only just been written stalls the CPU.
#[inline(always)]
fn unnamed(body: Body, site: Site) -> Offered {
    Entry::new(body, site, Tag::new(NameId::UNNAMED, Priority::Normal)).into()
}

/// # Running tasks
impl ThreadPool {
    /// Runs `f` on the pool. A closure of up to 32 bytes needs no allocation of its own.
    ///
    /// If it panics, the panic is counted and reported, and its worker is replaced.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("mail", 2).build()?;
    /// let (outbox, sent) = std::sync::mpsc::channel();
    /// pool.execute(move || outbox.send("hello").unwrap())?;
    /// assert_eq!(sent.recv()?, "hello");
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    #[inline]
    pub fn execute(&self, f: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.offer_new(unnamed(Body::Plain(Closure::from_fn(f)), Location::caller()))
    }

    /// Runs `f` on the pool, and gives a handle to its result or its panic.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("maths", 2).build()?;
    /// let sum = pool.submit(|| (1..=100).sum::<u32>())?;
    /// assert_eq!(sum.join()?, 5050);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    #[inline]
    pub fn submit<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> Result<TaskHandle<T>, Rejected> {
        self.submit_new(NewTask::new(f), Location::caller())
    }

    /// Like [`execute`](Self::execute), for a task whose data can be got back if it does not run.
    ///
    /// See [`Runnable`] for an example.
    #[track_caller]
    pub fn execute_runnable(&self, runnable: impl Runnable) -> Result<(), Rejected> {
        self.offer_new(unnamed(Body::Plain(Closure::new(runnable)), Location::caller()))
    }

    /// Offers a rejected or drained task again, with its name, call site, options and context.
    ///
    /// ```
    /// use glasspool::ThreadPool;
    ///
    /// let (old, new) = (ThreadPool::single("old").build()?, ThreadPool::single("new").build()?);
    /// old.shutdown();
    /// let rejected = old.task("send").execute(|| println!("sent")).unwrap_err();
    /// new.execute_task(rejected.into_task())?;
    /// assert_eq!(new.stats().task("send").unwrap().accepted, 1);
    /// # anyhow::Ok(())
    /// ```
    pub fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        self.offer(task.into_entry(self.0.names()), None, NO_CUTOFF)
    }

    /// Like [`execute`](Self::execute), but waits for room without blocking the thread, instead of meeting the
    /// rejection policy. See [`TaskBuilder::execute_when_room`].
    ///
    /// ```
    /// # futures_lite::future::block_on(async {
    /// use glasspool::{Queue, ThreadPool};
    ///
    /// let pool = ThreadPool::fixed("import", 1).queue(Queue::Bounded(2)).build()?;
    /// for row in 0..100 {
    ///     pool.execute_when_room(move || println!("row {row}")).await?;
    /// }
    /// assert_eq!((pool.stats().accepted, pool.stats().rejected), (100, 0));
    /// # anyhow::Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn execute_when_room(
        &self,
        f: impl FnOnce() + Send + 'static,
    ) -> impl Future<Output = Result<(), Rejected>> + Send {
        self.describe(Description::default()).execute_when_room(f)
    }

    /// Like [`submit`](Self::submit), but waits for room without blocking the thread, instead of meeting the rejection
    /// policy. See [`TaskBuilder::execute_when_room`].
    ///
    /// See [`TaskBuilder::submit_when_room`] for an example.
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
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("images", 2).build()?;
    /// pool.task("resize").submit(|| 1024 / 8)?.join()?;
    /// assert_eq!(pool.stats().task("resize").unwrap().run_time.count(), 1);
    /// # anyhow::Ok(())
    /// ```
    #[inline]
    pub fn task(&self, name: impl Into<Cow<'static, str>>) -> TaskBuilder<'_> {
        self.describe(Description::named(name.into()))
    }

    #[inline]
    pub(super) fn describe(&self, description: Description) -> TaskBuilder<'_> {
        TaskBuilder { pool: self, description, rejection: None, returns: PhantomData }
    }

    #[inline(never)]
    fn submit_new<T: Send + 'static>(&self, task: NewTask<T>, site: Site) -> Result<TaskHandle<T>, Rejected> {
        let (task, handle) = task.split();
        self.offer_new(unnamed(Body::Tracked(task), site)).map(|()| handle)
    }

    #[inline(never)]
    fn offer_new(&self, mut offered: Offered) -> Result<(), Rejected> {
        admission::capture_context(&self.0, &mut offered.entry().attachments);
        self.offer_in_place(&mut offered, None, NO_CUTOFF)
    }

    /// Offers an unnamed task that has a handle.
    pub(super) fn offer_for_batch(&self, body: Body, site: Site, cutoff: Cutoff<'_>) -> Result<(), Rejected> {
        self.offer(Description::default().entry_in_context(&self.0, body, site), None, cutoff)
    }

    #[inline(never)]
    pub(super) fn offer(&self, entry: Entry, own: Option<&Rejection>, cutoff: Cutoff<'_>) -> Result<(), Rejected> {
        self.offer_in_place(&mut entry.into(), own, cutoff)
    }

    #[inline(always)]
    fn offer_in_place(
        &self,
        offered: &mut Offered,
        own: Option<&Rejection>,
        cutoff: Cutoff<'_>,
    ) -> Result<(), Rejected> {
        admission::offer_in_place(&self.0, offered, Caller::MayBlock)
            .or_else(|refused| self.apply_policy(refused, own, cutoff))
    }

    /// In the runtime's context, since the policy may run the task on this thread.
    #[cold]
    fn apply_policy(&self, refused: Refused, own: Option<&Rejection>, cutoff: Cutoff<'_>) -> Result<(), Rejected> {
        self.0.1.within(|| policy::apply(self, refused, own, cutoff))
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

impl<'a, R> TaskBuilder<'a, R> {
    #[inline]
    fn retyped<S>(self) -> TaskBuilder<'a, S> {
        let Self { pool, description, rejection, .. } = self;
        TaskBuilder { pool, description, rejection, returns: PhantomData }
    }
}

impl<'a> TaskBuilder<'a> {
    /// Says that the closure returns a `Result`. An `Err` then counts as [failed](crate::Outcome::Failed), with its
    /// text as the message, as for [`current::fail`](crate::current::fail). A handle or a map still gets the `Result` itself.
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
        self.retyped()
    }

    /// As [`ThreadPool::execute_runnable`].
    #[track_caller]
    pub fn execute_runnable(self, runnable: impl Runnable) -> Result<(), Rejected> {
        self.offer(unnamed(Body::Plain(Closure::new(runnable)), Location::caller()))
    }

    #[inline(never)]
    fn submit_new<T: Send + 'static>(self, task: NewTask<T>, site: Site) -> Result<TaskHandle<T>, Rejected> {
        let (task, handle) = task.split();
        self.offer(unnamed(Body::Tracked(task), site)).map(|()| handle)
    }

    #[inline(never)]
    fn offer(mut self, mut offered: Offered) -> Result<(), Rejected> {
        // Lent, since copying what has only just been written stalls the CPU.
        let Self { pool, description, rejection, .. } = &mut self;
        description.apply_to(&pool.0, offered.entry());
        admission::capture_context(&pool.0, &mut offered.entry().attachments);
        pool.offer_in_place(&mut offered, rejection.as_ref(), NO_CUTOFF)
    }
}

impl<'a, R: Verdict<R>> TaskBuilder<'a, R> {
    task_options!();

    fn engine(&self) -> &Engine {
        &self.pool.0
    }

    /// Overrides the pool's rejection policy. `DiscardOldest` on a hand-off queue, with nothing to evict, is `Abort`.
    ///
    /// ```
    #[doc = crate::pool::occupy_a_worker!(ThreadPool)]
    /// use glasspool::{JoinError, Queue, Rejection, ThreadPool};
    ///
    /// let pool = ThreadPool::fixed("api", 1).queue(Queue::Handoff).build()?;
    /// let _busy = occupy_a_worker(&pool);
    /// let prefetch = pool.task("prefetch").rejection(Rejection::Discard).submit(|| ())?;
    /// assert_eq!(prefetch.join(), Err(JoinError::Discarded));
    /// # anyhow::Ok(())
    /// ```
    pub fn rejection(mut self, rejection: Rejection) -> Self {
        self.rejection = Some(rejection);
        self
    }

    /// As [`ThreadPool::execute`].
    #[track_caller]
    #[inline]
    pub fn execute(self, f: impl FnOnce() -> R + Send + 'static) -> Result<(), Rejected> {
        self.retyped().offer(unnamed(Body::Plain(Closure::from_fn(|| drop(R::record(f())))), Location::caller()))
    }

    /// As [`ThreadPool::submit`].
    #[track_caller]
    #[inline]
    pub fn submit<T: Send + 'static>(self, f: impl FnOnce() -> T + Send + 'static) -> Result<TaskHandle<T>, Rejected>
    where
        R: Verdict<T>,
    {
        self.retyped().submit_new(NewTask::new(|| <R as Verdict<T>>::record(f())), Location::caller())
    }

    /// Waits for room without blocking the thread, and then executes `f`. No rejection policy applies: it fails only if
    /// the pool shuts down or cannot start a thread, or if its deadline can no longer be met.
    ///
    /// Futures get room in the order that they were first polled, so keep polling one or drop it. Dropping it drops `f`,
    /// which was never taken, and passes its turn on. A plain `execute` does not queue behind them.
    ///
    /// Any number of futures can wait. Polling never waits for a thread factory or a start hook, and with the feature
    /// `tokio` a loop over ready futures still yields to other tasks.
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

    fn offer_when_room(self, body: Body, site: Site) -> impl Future<Output = Result<(), Rejected>> + Send + use<'a, R> {
        let engine: &Engine = &self.pool.0;
        let entry = self.description.entry_in_context(engine, body, site);
        async move { waiting::offer_when_room(engine, entry).await.map_err(|refused| refusal::give_back(engine, refused)) }
    }
}
