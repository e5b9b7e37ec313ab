//! A pool's settings, and the rules that they must meet.

mod error;
#[cfg(feature = "serde")]
mod file;
mod rejection;

use std::fmt;
use std::time::Duration;

pub use error::ConfigError;
pub(crate) use error::{Fault, check_name};
pub use rejection::{Rejection, RejectionHandler};

/// The most threads that a pool can have.
pub(crate) const THREAD_LIMIT: usize = 32_768;

/// Where tasks wait for a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Queue {
    /// Holds up to this many tasks. Memory is taken as they arrive, not up front.
    Bounded(usize),
    /// Holds any number of tasks, so it is never full.
    Unbounded,
    /// Holds none: it takes a task only for an idle worker.
    Handoff,
}

/// When a pool grows past its core size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Growth {
    /// Only when the queue is full, as in Java.
    #[default]
    WhenQueueFull,
    /// Whenever no worker is idle. Tasks queue only at the maximum.
    BeforeQueueing,
}

/// Every setting that can change while a pool runs.
///
/// With the feature `serde` it can be read from a file. A missing key takes the builder's default, and an unknown one
/// is an error.
///
/// ```
/// let mut config = glasspool::Config::default();
/// (config.core_threads, config.max_threads) = (2, 8);
/// let pool = glasspool::ThreadPool::builder("images").config(config).build()?;
/// assert_eq!(pool.config().max_threads, 8);
/// # Ok::<(), glasspool::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "file::ConfigFile", into = "file::ConfigFile"))]
#[non_exhaustive]
pub struct Config {
    /// Below this many threads, each new task starts one. Default: the number of CPUs.
    pub core_threads: usize,
    /// The most threads, from 1 to 32,768. Default: the number of CPUs.
    pub max_threads: usize,
    /// How long a thread above the core size may idle before it exits. Default: 60 s.
    pub keep_alive: Duration,
    /// Whether core threads exit after the keep-alive too. Default: no.
    pub core_timeout: bool,
    /// Where tasks wait. Default: `Bounded(1024)`.
    pub queue: Queue,
    /// When the pool grows past its core size. Default: when the queue is full.
    pub growth: Growth,
    /// What happens to a task that cannot be taken. Default: `Abort`.
    pub rejection: Rejection,
    /// A task that has been queued this long expires unrun. A change applies to later tasks. Default: none.
    pub queue_timeout: Option<Duration>,
    /// A task that has run this long is interrupted. A change applies to later tasks. Default: none.
    pub run_timeout: Option<Duration>,
    /// The diagnosis calls a task stuck once it has run this long. Default: 60 s.
    pub stuck_after: Duration,
}

impl Default for Config {
    fn default() -> Self {
        let (core_threads, max_threads) = thread_counts(None, None);
        Self {
            core_threads,
            max_threads,
            keep_alive: Duration::from_secs(60),
            core_timeout: false,
            queue: Queue::Bounded(1024),
            growth: Growth::default(),
            rejection: Rejection::default(),
            queue_timeout: None,
            run_timeout: None,
            stuck_after: Duration::from_secs(60),
        }
    }
}

/// The core and maximum sizes, with a default for each one that was not given.
pub(crate) fn thread_counts(core: Option<usize>, max: Option<usize>) -> (usize, usize) {
    let cpus = || std::thread::available_parallelism().map_or(1, usize::from);
    let core = core.unwrap_or_else(|| cpus().min(max.unwrap_or(THREAD_LIMIT)));
    (core, max.unwrap_or(core.clamp(1, THREAD_LIMIT)))
}

/// Calls the macro `$visit` with the name of every field. Leaving one out does not compile.
macro_rules! each_setting {
    ($visit:ident) => {
        each_setting!($visit: core_threads max_threads keep_alive core_timeout queue growth rejection
            queue_timeout run_timeout stuck_after)
    };
    ($visit:ident: $($field:ident)+) => {{
        let _ = |Config { $($field: _),+ }| ();
        $($visit!($field);)+
    }};
}

impl Config {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        let (core, max) = (self.core_threads, self.max_threads);
        let fault = if !(1..=THREAD_LIMIT).contains(&max) {
            Fault::MaxOutOfRange(max)
        } else if core > THREAD_LIMIT {
            Fault::CoreOutOfRange(core)
        } else if core > max {
            Fault::CoreAboveMax { core, max }
        } else if self.queue == Queue::Bounded(0) {
            Fault::ZeroCapacity
        } else if self.core_timeout && self.keep_alive.is_zero() {
            Fault::ZeroKeepAlive
        } else if self.queue == Queue::Handoff && self.rejection == Rejection::DiscardOldest {
            Fault::NothingToEvict
        } else if self.queue_timeout == Some(Duration::ZERO) {
            Fault::ZeroTimeout("queue_timeout")
        } else if self.run_timeout == Some(Duration::ZERO) {
            Fault::ZeroTimeout("run_timeout")
        } else {
            return Ok(());
        };
        Err(fault.into())
    }

    /// The maximum that admission can reach: a queue that never fills never makes the pool grow.
    pub(crate) fn reachable_threads(&self) -> usize {
        match (self.queue, self.growth) {
            (Queue::Unbounded, Growth::WhenQueueFull) => self.core_threads.max(1),
            _ => self.max_threads,
        }
    }

    /// Takes over the settings in which `after` differs from `before`.
    pub(crate) fn merge_changes(&mut self, before: &Self, after: &Self) {
        macro_rules! merge {
            ($field:ident) => {
                if before.$field != after.$field {
                    self.$field = after.$field.clone();
                }
            };
        }
        each_setting!(merge);
    }

    /// Writes ` name old -> new` for each setting in which `new` differs.
    pub(crate) fn write_changes(&self, new: &Self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        macro_rules! write_change {
            ($field:ident) => {
                if self.$field != new.$field {
                    let separator = std::mem::replace(&mut separator, ",");
                    write!(f, "{separator} {} {:?} -> {:?}", stringify!($field), self.$field, new.$field)?;
                }
            };
        }
        each_setting!(write_change);
        Ok(())
    }

    /// A copy for the flight recorder, which must not keep a handler's captures alive.
    pub(crate) fn for_the_record(&self) -> Self {
        let rejection = match &self.rejection {
            Rejection::Custom(_) => Rejection::custom(|rejected, _| Err(rejected)),
            built_in => built_in.clone(),
        };
        Self { rejection, ..*self }
    }
}
