//! [`ThreadPool`]: the public face of the engine.

mod batch;
mod builder;
mod examples;
mod fallible;
mod inspect;
mod invoke;
#[cfg(feature = "testing")]
mod manual;
mod map;
mod options;
mod policy;
mod runtime;
mod scope;
mod shared;
mod shared_builder;
mod submit;

use std::sync::{Arc, Weak};

pub use builder::Builder;
pub(crate) use examples::{example_pool, occupy_a_worker};
pub use fallible::Verdict;
pub(crate) use inspect::inspection_methods;
pub(crate) use invoke::{Cutoff, invoke_all, invoke_any};
pub use invoke::{InvokeAnyError, InvokeError};
#[cfg(feature = "testing")]
pub use manual::Driver;
pub(crate) use runtime::Runtime;
pub use scope::{Scope, ScopeError, ScopedHandle, ScopedTaskBuilder};
pub(crate) use shared::{EngineOwner, pool_methods};
pub(crate) use shared_builder::builder_methods;
pub(crate) use submit::Description;
pub use submit::TaskBuilder;

use crate::config::{Config, ConfigError, Queue, THREAD_LIMIT};

/// A pool of threads with the behaviour of Java's `ThreadPoolExecutor`.
///
/// A new task starts a thread while the pool is below its core size. After that it is queued; if the queue is full it
/// starts a thread, up to the maximum; and after that it meets the [`Rejection`](crate::Rejection) policy.
///
/// Clones share the pool. Dropping the last is [`shutdown`](Self::shutdown), and never waits. As it exits, the process
/// waits for the tasks [within bounds](Builder::daemon). A program that needs them done by some point waits for them:
///
/// ```
/// use std::time::Duration;
///
/// let pool = glasspool::ThreadPool::fixed("reports", 4).build()?;
/// for report in 0..10 {
///     pool.execute(move || println!("report {report}"))?;
/// }
/// pool.shutdown();
/// pool.await_termination(Duration::from_secs(30))?;
/// assert_eq!(pool.stats().succeeded, 10);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct ThreadPool(pub(crate) Arc<EngineOwner>);

/// A reference that does not keep a [`ThreadPool`] running: for its own observers, handlers and tasks.
///
/// ```
/// let pool = glasspool::ThreadPool::single("mail").build()?;
/// let weak = pool.downgrade();
/// assert!(weak.upgrade().is_some());
/// drop(pool);
/// assert!(weak.upgrade().is_none());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct WeakPool(Weak<EngineOwner>);

impl WeakPool {
    /// The pool, unless its last clone has been dropped.
    pub fn upgrade(&self) -> Option<ThreadPool> {
        self.0.upgrade().map(ThreadPool)
    }
}

impl ThreadPool {
    /// Starts to build a pool: by default a thread per CPU, and a queue of 1,024.
    ///
    /// The name labels its metrics and threads. It has 1 to 128 bytes, and no control character or backslash.
    ///
    /// ```
    /// use glasspool::{Queue, ThreadPool};
    ///
    /// let pool = ThreadPool::builder("images").max_threads(8).build()?;
    /// assert_eq!((pool.config().max_threads, pool.config().queue), (8, Queue::Bounded(1024)));
    /// # anyhow::Ok(())
    /// ```
    pub fn builder(name: impl Into<String>) -> Builder {
        Builder::new(name.into())
    }

    /// A pool of `threads` threads with an unbounded queue.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("maths", 2).build()?;
    /// let squares = (1..=100).map(|n| pool.submit(move || n * n)).collect::<Result<Vec<_>, _>>()?;
    /// let sum: u32 = squares.into_iter().map(|square| square.join()).sum::<Result<_, _>>()?;
    /// assert_eq!((sum, pool.stats().largest_threads), (338_350, 2));
    /// # anyhow::Ok(())
    /// ```
    pub fn fixed(name: impl Into<String>, threads: usize) -> Builder {
        Self::builder(name).core_threads(threads).max_threads(threads).queue(Queue::Unbounded)
    }

    /// One thread with an unbounded queue. Tasks run in order, even across a panic, and it cannot be resized.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::single("journal").build()?;
    /// let (journal, written) = std::sync::mpsc::channel();
    /// for line in ["first", "second", "third"] {
    ///     let journal = journal.clone();
    ///     pool.execute(move || journal.send(line).unwrap())?;
    /// }
    /// assert_eq!(written.iter().take(3).collect::<Vec<_>>(), ["first", "second", "third"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn single(name: impl Into<String>) -> Builder {
        Self::fixed(name, 1).keep_single()
    }

    /// A pool that starts a thread whenever none is idle, and retires each after 60 idle seconds.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::cached("connections").build()?;
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// let reader = pool.submit(move || receiver.recv())?;
    /// // The first thread is blocked, so this task gets another.
    /// pool.execute(move || sender.send("hello").unwrap())?;
    /// assert_eq!(reader.join()??, "hello");
    /// # anyhow::Ok(())
    /// ```
    pub fn cached(name: impl Into<String>) -> Builder {
        Self::builder(name).core_threads(0).max_threads(THREAD_LIMIT).queue(Queue::Handoff)
    }

    /// A reference for callbacks, where a clone would keep the pool alive for ever.
    pub fn downgrade(&self) -> WeakPool {
        WeakPool(Arc::downgrade(&self.0))
    }

    /// The settings now.
    pub fn config(&self) -> Config {
        self.0.config()
    }

    /// Changes any settings at once. If the result is not valid, nothing changes.
    ///
    /// It reaches idle workers and blocked submitters at once. Raising the core size starts workers for what is queued.
    /// So does raising the maximum, under [`Growth::BeforeQueueing`](crate::Growth::BeforeQueueing). Lowering the core
    /// size retires no worker before its keep-alive, and lowering the capacity evicts nothing.
    ///
    /// A change of limits drops and interrupts nothing. Raising a limit releases held tasks at once. A new or lowered
    /// `limit_running` counts the runs in progress, and the end of a run that began with no limit is noticed within
    /// 10 ms. A new or lowered limit on queued tasks rejects more until the backlog has shrunk. A long backlog is
    /// counted in the background, after this call has returned.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("images", 2).build()?;
    /// pool.reconfigure(|config| (config.core_threads, config.max_threads) = (8, 16))?;
    /// assert!(pool.reconfigure(|config| config.max_threads = 3).is_err());
    /// assert_eq!(pool.config().max_threads, 16);
    /// # anyhow::Ok(())
    /// ```
    pub fn reconfigure(&self, f: impl FnOnce(&mut Config)) -> Result<(), ConfigError> {
        crate::engine::reconfigure::reconfigure(&self.0, f)
    }
}

pool_methods!(ThreadPool);
