//! Building a [`ThreadPool`].

use std::time::Duration;

use super::{ThreadPool, builder_methods};
use crate::config::{Config, ConfigError, Growth, Queue, Rejection, thread_counts};
use crate::engine::Blueprint;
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
    blueprint: Blueprint,
    registry: Option<Registry>,
    core_threads: Option<usize>,
    max_threads: Option<usize>,
}

impl Builder {
    pub(super) fn new(name: String) -> Self {
        let blueprint = Blueprint { name, ..Blueprint::default() };
        Self { blueprint, registry: None, core_threads: None, max_threads: None }
    }

    pub(super) fn keep_single(mut self) -> Self {
        self.blueprint.is_single = true;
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
        self.blueprint.config.keep_alive = keep_alive;
        self
    }

    /// Whether core threads exit after the keep-alive too. Default: no.
    pub fn core_timeout(mut self, allow: bool) -> Self {
        self.blueprint.config.core_timeout = allow;
        self
    }

    /// Where tasks wait. Default: `Bounded(1024)`.
    pub fn queue(mut self, queue: Queue) -> Self {
        self.blueprint.config.queue = queue;
        self
    }

    /// When the pool grows past its core size. Default: when the queue is full.
    pub fn growth(mut self, growth: Growth) -> Self {
        self.blueprint.config.growth = growth;
        self
    }

    /// What happens to a task that cannot be taken. Default: `Abort`.
    pub fn rejection(mut self, rejection: Rejection) -> Self {
        self.blueprint.config.rejection = rejection;
        self
    }

    /// Drops each task that has been queued this long, as [`Expired`](crate::JoinError::Expired).
    pub fn queue_timeout(mut self, timeout: Duration) -> Self {
        self.blueprint.config.queue_timeout = Some(timeout);
        self
    }

    /// Replaces every setting that a [`Config`] has.
    pub fn config(mut self, config: Config) -> Self {
        (self.core_threads, self.max_threads) = (Some(config.core_threads), Some(config.max_threads));
        self.blueprint.config = config;
        self
    }

    /// Checks the settings and makes the pool. It starts no thread until there is work.
    pub fn build(mut self) -> Result<ThreadPool, ConfigError> {
        let config = &mut self.blueprint.config;
        (config.core_threads, config.max_threads) = thread_counts(self.core_threads, self.max_threads);
        self.build_owned().map(ThreadPool)
    }
}

builder_methods!(Builder);
