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
    pub fn core_threads(mut self, n: usize) -> Self {
        self.core_threads = Some(n);
        self
    }

    /// The most threads, from 1 to 32,768. Default: the core size, and at least 1.
    pub fn max_threads(mut self, n: usize) -> Self {
        self.max_threads = Some(n);
        self
    }

    /// How long a thread above the core size may idle before it exits. Default: 60 s.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.spec.config.keep_alive = keep_alive;
        self
    }

    /// Whether core threads exit after the keep-alive too. Default: no.
    pub fn core_timeout(mut self, allow: bool) -> Self {
        self.spec.config.core_timeout = allow;
        self
    }

    /// Where tasks wait. Default: `Bounded(1024)`.
    pub fn queue(mut self, queue: Queue) -> Self {
        self.spec.config.queue = queue;
        self
    }

    /// When the pool grows past its core size. Default: when the queue is full.
    pub fn growth(mut self, growth: Growth) -> Self {
        self.spec.config.growth = growth;
        self
    }

    /// What happens to a task that cannot be taken. Default: `Abort`.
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
    pub fn queue_timeout(mut self, timeout: Duration) -> Self {
        self.spec.config.queue_timeout = Some(timeout);
        self
    }

    /// Runs at most `n` tasks named `task` at once, so that one slow kind of task cannot take every worker. The others wait
    /// in the queue's capacity, and take no worker.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("api", 8).limit_running("report", 2).limit_queued("report", 20).build()?;
    /// pool.task("report").execute(|| println!("at most two of these at once"))?;
    /// # anyhow::Ok(())
    /// ```
    pub fn limit_running(mut self, task: impl Into<String>, n: usize) -> Self {
        self.spec.config.limit_running.insert(task.into(), n);
        self
    }

    /// Lets at most `n` tasks named `task` wait to start. One more meets the rejection policy, as
    /// [`Limited`](crate::RejectReason::Limited).
    pub fn limit_queued(mut self, task: impl Into<String>, n: usize) -> Self {
        self.spec.config.limit_queued.insert(task.into(), n);
        self
    }

    /// Lets at most `n` tasks of one [key](crate::TaskBuilder::key) wait to start, so that a stuck key cannot fill the
    /// queue. One more meets the rejection policy, as [`Limited`](crate::RejectReason::Limited).
    pub fn limit_queued_per_key(mut self, n: usize) -> Self {
        self.spec.config.limit_queued_per_key = Some(n);
        self
    }

    /// Runs at most `n` tasks of one [tenant](crate::TaskBuilder::tenant) at once, so that a tenant whose tasks hang cannot
    /// take every worker. Tasks with no tenant are not limited.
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
    ///   all tasks are refused.
    /// - A task expires once it has waited one and a half times the target plus one run, unless it is of a map or a
    ///   scope.
    ///
    /// It stops 5 s after it last refused or dropped a task.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("api", 8).shed_load(true).build()?;
    /// if let Err(refused) = pool.execute(|| println!("served")) {
    ///     println!("503, retry after {:?}", refused.retry_after());
    /// }
    /// # anyhow::Ok(())
    /// ```
    pub fn shed_load(mut self, yes: bool) -> Self {
        self.spec.config.shed_load = yes;
        self
    }

    /// Takes the settings that `config` gives: those that its file named, and those that differ from their defaults. The
    /// rest stay as a preset or an earlier call left them. Limits are taken by task name. A live pool's
    /// [`config`](ThreadPool::config) gives every setting.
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
