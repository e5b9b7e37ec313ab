//! Building a [`ThreadPool`].

use std::time::Duration;

use super::{Runtime, ThreadPool, builder_methods};
use crate::config::{Config, ConfigError, Given, Growth, Queue, Rejection, thread_counts};
use crate::engine::PoolSpec;
use crate::registry::Registry;

/// The settings and hooks of a [`ThreadPool`] to be. They can be given in any order, and are checked together.
///
/// ```
/// use std::time::Duration;
/// use glasspool::{Growth, Queue, Rejection, ThreadPool};
///
/// let pool = ThreadPool::builder("database")
///     .core_threads(4)
///     .max_threads(32)
///     .growth(Growth::BeforeQueueing)
///     .queue(Queue::Bounded(500))
///     .rejection(Rejection::Block(Duration::from_millis(50)))
///     .build()?;
/// # anyhow::Ok(())
/// ```
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder {
    spec: PoolSpec,
    registry: Option<Registry>,
    runtime: Runtime,
    core_threads: Option<usize>,
    max_threads: Option<usize>,
}

impl Builder {
    pub(super) fn new(name: String) -> Self {
        let spec = PoolSpec { name, ..PoolSpec::default() };
        Self { spec, registry: None, runtime: Runtime::default(), core_threads: None, max_threads: None }
    }

    pub(super) fn keep_single(mut self) -> Self {
        self.spec.is_single = true;
        self
    }

    /// Below this many threads, each new task starts one. Default: the number of CPUs, or the maximum if that is lower.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::builder("images").core_threads(2).build()?;
    /// for _ in 0..10 {
    ///     pool.submit(|| ())?.join()?;
    /// }
    /// assert_eq!(pool.stats().threads, 2);
    /// # anyhow::Ok(())
    /// ```
    pub fn core_threads(mut self, n: usize) -> Self {
        self.core_threads = Some(n);
        self
    }

    /// The most threads, from 1 to 32,768. Default: the core size, and at least 1.
    ///
    /// ```
    #[doc = crate::pool::occupy_a_worker!(ThreadPool)]
    /// use glasspool::{Queue, ThreadPool};
    ///
    /// let pool = ThreadPool::builder("db").core_threads(1).max_threads(2).queue(Queue::Bounded(1)).build()?;
    /// let _busy = occupy_a_worker(&pool);
    /// pool.execute(|| println!("is queued"))?;
    /// assert_eq!(pool.stats().threads, 1);
    /// pool.submit(|| println!("finds the queue full, and starts a thread"))?.join()?;
    /// assert_eq!(pool.stats().threads, 2);
    /// # anyhow::Ok(())
    /// ```
    pub fn max_threads(mut self, n: usize) -> Self {
        self.max_threads = Some(n);
        self
    }

    /// How long a thread above the core size may idle before it exits. Default: 60 s.
    ///
    /// ```
    /// use std::time::Duration;
    /// use glasspool::{EventKind, ThreadPool};
    ///
    /// let pool = ThreadPool::fixed("rare", 1).keep_alive(Duration::from_millis(1)).core_timeout(true).build()?;
    /// let mut events = pool.subscribe(64);
    /// pool.submit(|| ())?.join()?;
    /// assert!(events.any(|event| matches!(event.kind(), EventKind::WorkerExited { .. })));
    /// # anyhow::Ok(())
    /// ```
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.spec.config.keep_alive = keep_alive;
        self
    }

    /// Whether core threads exit after the keep-alive too. Default: no.
    ///
    /// See [`keep_alive`](Self::keep_alive) for an example.
    pub fn core_timeout(mut self, allow: bool) -> Self {
        self.spec.config.core_timeout = allow;
        self
    }

    /// Where tasks wait. Default: `Bounded(1024)`.
    ///
    /// ```
    #[doc = crate::pool::occupy_a_worker!(ThreadPool)]
    /// use glasspool::{Queue, RejectReason, ThreadPool};
    ///
    /// let pool = ThreadPool::fixed("api", 1).queue(Queue::Bounded(1)).build()?;
    /// let _busy = occupy_a_worker(&pool);
    /// pool.execute(|| println!("fills the queue"))?;
    /// assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::Saturated);
    /// # anyhow::Ok(())
    /// ```
    pub fn queue(mut self, queue: Queue) -> Self {
        self.spec.config.queue = queue;
        self
    }

    /// When the pool grows past its core size. Default: when the queue is full.
    ///
    /// ```
    #[doc = crate::pool::occupy_a_worker!(ThreadPool)]
    /// use glasspool::{Growth, ThreadPool};
    ///
    /// let pool = ThreadPool::builder("db").core_threads(1).max_threads(8).growth(Growth::BeforeQueueing).build()?;
    /// let _busy = occupy_a_worker(&pool);
    /// pool.submit(|| println!("starts a thread, though the queue has room"))?.join()?;
    /// assert_eq!(pool.stats().threads, 2);
    /// # anyhow::Ok(())
    /// ```
    pub fn growth(mut self, growth: Growth) -> Self {
        self.spec.config.growth = growth;
        self
    }

    /// What happens to a task that cannot be taken. Default: `Abort`.
    ///
    /// ```
    #[doc = crate::pool::occupy_a_worker!(ThreadPool)]
    /// use std::thread;
    /// use glasspool::{Queue, Rejection, ThreadPool};
    ///
    /// let pool = ThreadPool::fixed("import", 1).queue(Queue::Handoff).rejection(Rejection::CallerRuns).build()?;
    /// let _busy = occupy_a_worker(&pool);
    /// assert_eq!(pool.submit(|| thread::current().id())?.join()?, thread::current().id());
    /// # anyhow::Ok(())
    /// ```
    pub fn rejection(mut self, rejection: Rejection) -> Self {
        self.spec.config.rejection = rejection;
        self
    }

    /// Drops each task that has been queued this long, as [`Expired`](crate::JoinError::Expired).
    ///
    /// The time counts from entering the queue, after any wait for room. A task that has waited half of it starts
    /// another thread, up to the maximum, even if the queue has room.
    ///
    /// The thread `{pool}-watchdog` drops expired closures and calls the observers for them. A destructor or observer
    /// that blocks there delays the pool's other timeouts.
    ///
    /// ```
    /// use std::time::Duration;
    /// use glasspool::{JoinError, ThreadPool};
    ///
    /// let pool = ThreadPool::single("api").queue_timeout(Duration::from_millis(1)).build()?;
    /// // This task has a timeout of its own, and keeps the only worker busy.
    /// let (_release, gate) = std::sync::mpsc::channel::<()>();
    /// pool.task("export").queue_timeout(Duration::from_secs(600)).execute(move || _ = gate.recv())?;
    /// assert_eq!(pool.submit(|| ())?.join(), Err(JoinError::Expired));
    /// # anyhow::Ok(())
    /// ```
    pub fn queue_timeout(mut self, timeout: Duration) -> Self {
        self.spec.config.queue_timeout = Some(timeout);
        self
    }

    /// Runs at most `n` tasks named `task` at once, so that one slow kind of task cannot take every worker. The others wait
    /// in the queue's capacity, and take no worker.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("api", 8).limit_running("report", 1).build()?;
    /// let (_release, gate) = std::sync::mpsc::channel::<()>();
    /// pool.task("report").execute(move || _ = gate.recv())?;
    /// let second = pool.task("report").submit(|| ())?;
    /// pool.task("search").submit(|| ())?.join()?;
    /// assert!(!second.is_finished());
    /// # anyhow::Ok(())
    /// ```
    pub fn limit_running(mut self, task: impl Into<String>, n: usize) -> Self {
        self.spec.config.limit_running.insert(task.into(), n);
        self
    }

    /// Lets at most `n` tasks named `task` wait to start. One more meets the rejection policy, as
    /// [`Limited`](crate::RejectReason::Limited).
    ///
    /// ```
    #[doc = crate::pool::occupy_a_worker!(ThreadPool)]
    /// use glasspool::{RejectReason, ThreadPool};
    ///
    /// let pool = ThreadPool::single("api").limit_queued("report", 1).build()?;
    /// let _busy = occupy_a_worker(&pool);
    /// pool.task("report").execute(|| ())?;
    /// assert_eq!(pool.task("report").execute(|| ()).unwrap_err().reason(), RejectReason::Limited);
    /// assert!(pool.task("search").execute(|| ()).is_ok());
    /// # anyhow::Ok(())
    /// ```
    pub fn limit_queued(mut self, task: impl Into<String>, n: usize) -> Self {
        self.spec.config.limit_queued.insert(task.into(), n);
        self
    }

    /// Lets at most `n` tasks of one [key](crate::TaskBuilder::key) wait to start, so that a stuck key cannot fill the
    /// queue. One more meets the rejection policy, as [`Limited`](crate::RejectReason::Limited).
    ///
    /// ```
    #[doc = crate::pool::occupy_a_worker!(ThreadPool)]
    /// let pool = glasspool::ThreadPool::single("ledger").limit_queued_per_key(1).build()?;
    /// let _busy = occupy_a_worker(&pool);
    /// let deposit = |account: u64| pool.task("deposit").key(account).execute(|| ());
    /// assert_eq!([deposit(1).is_ok(), deposit(1).is_ok(), deposit(2).is_ok()], [true, false, true]);
    /// # anyhow::Ok(())
    /// ```
    pub fn limit_queued_per_key(mut self, n: usize) -> Self {
        self.spec.config.limit_queued_per_key = Some(n);
        self
    }

    /// Runs at most `n` tasks of one [tenant](crate::TaskBuilder::tenant) at once, so that a tenant whose tasks hang cannot
    /// take every worker. Tasks with no tenant are not limited.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("reports", 8).limit_running_per_tenant(1).build()?;
    /// let (_release, gate) = std::sync::mpsc::channel::<()>();
    /// pool.task("render").tenant("acme").execute(move || _ = gate.recv())?;
    /// let second = pool.task("render").tenant("acme").submit(|| ())?;
    /// pool.task("render").tenant("globex").submit(|| ())?.join()?;
    /// assert!(!second.is_finished());
    /// # anyhow::Ok(())
    /// ```
    pub fn limit_running_per_tenant(mut self, n: usize) -> Self {
        self.spec.config.limit_running_per_tenant = Some(n);
        self
    }

    /// Keeps waits short under overload. A burst that drains is served. Once the queue has stood above the
    /// [`wait_target`](Self::wait_target) for a second, a task that would wait longer than that meets the rejection policy, as
    /// [`Overloaded`](crate::RejectReason::Overloaded), and one that has already waited far longer expires. A pool that can
    /// still grow does so first. Default: no, since a batch wants its backlog.
    ///
    /// Shedding begins when the oldest queued task has been older than the target for a second, or for four runs if
    /// that is longer, while new tasks came and the queue did not shrink by a fifth. A pool that can grow starts a
    /// thread once a task has waited half the target. A hand-off pool has no queue, and never sheds. While it sheds:
    ///
    /// - Each tenant and priority is judged by its own wait. If every worker is well past the usual length of a run,
    ///   all tasks are rejected.
    /// - A task expires once it has waited one and a half times the target plus one run, unless it is of a map or a
    ///   scope.
    ///
    /// It stops 5 s after it last rejected or dropped a task.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("api", 8).shed_load(true).build()?;
    /// let (status, retry_after) = match pool.execute(|| println!("served")) {
    ///     Ok(()) => (202, None),
    ///     Err(rejected) => (503, rejected.retry_after()),
    /// };
    /// assert_eq!((status, retry_after, pool.stats().is_shedding), (202, None, false));
    /// # anyhow::Ok(())
    /// ```
    pub fn shed_load(mut self, yes: bool) -> Self {
        self.spec.config.shed_load = yes;
        self
    }

    /// Takes the settings that `config` gives: those that its file named, and those that differ from their defaults. The
    /// rest stay as a preset or an earlier call left them. Limits are taken by task name. A live pool's
    /// [`config`](ThreadPool::config) gives every setting.
    ///
    /// See [`Config`] for an example.
    pub fn config(mut self, config: Config) -> Self {
        (self.core_threads, self.max_threads) = config.sizes_over(self.core_threads, self.max_threads);
        self.spec.config = config.laid_over(self.spec.config);
        self
    }

    /// Checks the settings and makes the pool. It starts no thread until there is work.
    pub fn build(mut self) -> Result<ThreadPool, ConfigError> {
        let config = &mut self.spec.config;
        (config.core_threads, config.max_threads) = thread_counts(self.core_threads, self.max_threads);
        config.given = Given::Everything;
        self.build_owned().map(ThreadPool)
    }
}

builder_methods!(Builder for ThreadPool);
