//! A pool's settings, and the rules that they must meet.

mod error;
#[cfg(feature = "serde")]
mod file;
mod given;
mod rejection;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

pub use error::ConfigError;
use error::check_limited_name;
pub(crate) use error::{Fault, check_name};
pub(crate) use given::Given;
pub use rejection::{Rejection, RejectionHandler};

/// The most threads that a pool can have.
pub(crate) const THREAD_LIMIT: usize = 32_768;
/// The most task names that can have limits, which is as many as a pool tells apart.
const LIMITED_NAMES: usize = 32;

/// Where tasks wait for a worker.
///
/// See [`Builder::queue`](crate::Builder::queue) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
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
///
/// See [`Builder::growth`](crate::Builder::growth) for an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Growth {
    /// Only when the queue is full, as in Java.
    #[default]
    WhenQueueFull,
    /// Whenever no worker is idle. Tasks queue only at the maximum.
    BeforeQueueing,
    /// To the size that the measured load needs, for as long as throughput follows. This takes the
    /// [monitor](Config::monitor): with that off, the pool grows only when the queue is full.
    ///
    /// The pool grows once it has been behind for 0.7 s: tasks wait past the target, do not fit, expire or hold their
    /// submitters, even under [`expect_backlog`](Config::expect_backlog). Tasks behind a limit or a key do not count.
    /// It grows only if its tasks are finishing and wait neither at a lock nor for a core, and never past what fills
    /// the cores. If every worker is blocked for 2 s, it tries one or two more.
    ///
    /// A step that does not raise throughput is taken back, and the pool does not grow again for 10 s, doubling to 160
    /// s. After 3 s of keeping up, it gives up the threads that the work does not need.
    Adaptive,
}

/// Every setting that can change while a pool runs.
///
/// With the feature `serde` it can be read from a file. A missing key takes its default, and an unknown one
/// is an error. Keys and choices may be in any letter case, and with dashes; an error in a value names its key.
///
/// ```
/// let mut config = glasspool::Config::default();
/// (config.core_threads, config.max_threads) = (2, 8);
/// let pool = glasspool::ThreadPool::builder("images").config(config).build()?;
/// assert_eq!(pool.config().max_threads, 8);
/// # Ok::<(), glasspool::ConfigError>(())
/// ```
///
/// ```
/// # #[cfg(feature = "serde")] {
/// let config: glasspool::Config = toml::from_str("max_threads = 8\nkeep_alive = '1m 30s'")?;
/// assert_eq!((config.max_threads, config.keep_alive.as_secs()), (8, 90));
/// # }
/// # anyhow::Ok(())
/// ```
///
/// # Ways to write a setting
///
/// These read the same in TOML, YAML, JSON and environment variables. Any value can be given as text. RON takes each
/// value only in the type that it is written in.
///
/// | What | Also accepted |
/// |---|---|
/// | Keys and choices | Any letter case, with `_`, `-`, spaces or nothing between words: `maxThreads`, `CALLER-RUNS`. Java's `CallerRunsPolicy` |
/// | Numbers | `"8"`, `8.0`, `"1_000"`, `"1,000"`, `"1 000"` |
/// | `true`, `false` | `yes`, `y`, `on`, `enabled`, `1`; `no`, `n`, `off`, `disabled`, `0` |
/// | Durations | `"1m 30s"`, `"2 Minutes"`, `"0.333h"`, `"1,5s"`, `0`, `"forever"`. Units run from `ns` to `years`; a month is 30.44 days. They are rounded to nanoseconds |
/// | Durations that a program printed | Rust, Go and systemd; ISO 8601 and Java (`"PT30S"`); Python (`"1 day, 2:03:04"`); .NET (`"1.02:03:04"`); serde (`{ secs = 1, nanos = 0 }`) |
/// | No timeout or limit | null, `""`, `"none"`, `"off"`, `"never"`, `"disabled"`, `"unlimited"`, `false` |
/// | A choice with a value | `"bounded(100)"`, `"block 250ms"`, `"block forever"`; in YAML a map or a tag, `!bounded 100` |
/// | Task limits | One line: `"resize=2, upload=4"` |
///
/// Task names are kept exactly as given. The crates `figment` and `config` lower the case of a variable's name, so put
/// a task name that has capitals in the variable's value: `APP_LIMIT_RUNNING="sendMail=2"`.
///
/// # What is refused
///
/// | Input | Why |
/// |---|---|
/// | An unknown key, or one given twice in any spellings | It would be ignored |
/// | A duration without a unit; `"1M"`; `"1:30"`; `"1,500s"` | It could mean seconds or milliseconds; minutes or months; hours or minutes; 1.5 or 1500 |
/// | `queue = "none"` | It could mean no queue, or no limit |
/// | `"block"` or `"bounded"` alone | There is no default for its value |
/// | A number or duration that does not fit; less than a nanosecond | It cannot be held |
/// | Text over 8,192 bytes; a table of over 64 entries; a list; a table in a table | No setting needs it, and reading stops there |
///
/// A custom rejection handler is written as `"custom"`, which cannot be read back.
///
/// # Under `#[serde(flatten)]`
///
/// serde keeps unknown keys from `Config`, so put `deny_unknown_fields` on your own struct to catch a misspelt one.
/// Keys are then found in lower, upper, title, sentence and camel case. serde cannot flatten a YAML tag, which is how
/// `serde_yaml` writes a bounded queue and `block`: use a map there, or nest `Config` under a key.
#[derive(Clone, PartialEq)]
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
    /// The diagnosis takes a longer wait in the queue for trouble, and `shed_load` aims below it. Above zero. Default: 250 ms.
    pub wait_target: Duration,
    /// Whether long waits, blocked submitters and evictions are by design, and so no findings. Stalls, deadlocks and
    /// failures are still reported. Default: no.
    pub expect_backlog: bool,
    /// Whether a background thread samples the pool, for its history and for the findings that need one. Default: yes.
    pub monitor: bool,
    /// By task name, the most tasks that may run at once, from 1. The rest wait, and take no worker. This and
    /// `limit_queued` can hold 32 names between them. Default: none.
    pub limit_running: BTreeMap<String, usize>,
    /// By task name, the most tasks that may be queued, from 1. Default: none.
    pub limit_queued: BTreeMap<String, usize>,
    /// The most tasks that may be queued for any one key, from 1. Default: none.
    pub limit_queued_per_key: Option<usize>,
    /// Whether the stacks of workers that are computing are sampled too. That takes a signal handler, which is the
    /// host's to allow. The stacks of waiting workers are read without one. Default: no.
    pub sample_computing: bool,
    /// Whether a queue that stands makes the pool reject the tasks that would wait past `wait_target`: see
    /// [`shed_load`](crate::Builder::shed_load). Not with `expect_backlog`. Default: no.
    pub shed_load: bool,
    /// The most tasks of any one [tenant](crate::TaskBuilder::tenant) that may run at once, from 1. Default: none.
    pub limit_running_per_tenant: Option<usize>,
    pub(crate) given: Given,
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
            wait_target: Duration::from_millis(250),
            expect_backlog: false,
            monitor: true,
            limit_running: BTreeMap::new(),
            limit_queued: BTreeMap::new(),
            limit_queued_per_key: None,
            sample_computing: false,
            shed_load: false,
            limit_running_per_tenant: None,
            given: Given::Nothing,
        }
    }
}

/// The core and maximum sizes, with a default for each one that was not given.
pub(crate) fn thread_counts(core: Option<usize>, max: Option<usize>) -> (usize, usize) {
    let cpus = || std::thread::available_parallelism().map_or(1, usize::from);
    let core = core.unwrap_or_else(|| cpus().min(max.unwrap_or(THREAD_LIMIT)));
    (core, max.unwrap_or(core.clamp(1, THREAD_LIMIT)))
}

/// Calls the macro `$visit` once, with the names of all the settings.
///
/// A setting that is listed here is read, written, merged and shown with no more code. Version 2 of the stored format goes
/// by this order, so a new one goes last.
macro_rules! all_settings {
    ($visit:ident $($before:tt)*) => {
        $visit!($($before)* core_threads max_threads keep_alive core_timeout queue growth rejection queue_timeout
            run_timeout stuck_after wait_target expect_backlog monitor limit_running limit_queued limit_queued_per_key
            sample_computing shed_load limit_running_per_tenant)
    };
}

/// Calls the macro `$visit` for each setting. Leaving a field out of [`all_settings`] does not compile.
macro_rules! each_setting {
    ($visit:ident) => {
        $crate::config::all_settings!(each_setting $visit:)
    };
    ($visit:ident: $($field:ident)+) => {{
        let _ = |Config { $($field: _,)+ given: _ }| ();
        $($visit!($field);)+
    }};
}
use {all_settings, each_setting};

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Config");
        macro_rules! show {
            ($field:ident) => {
                fields.field(stringify!($field), &self.$field)
            };
        }
        each_setting!(show);
        fields.finish()
    }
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
        } else if self.wait_target.is_zero() {
            Fault::ZeroWaitTarget
        } else if self.limit_queued_per_key == Some(0) {
            Fault::ZeroLimit("limit_queued_per_key")
        } else if self.limit_running_per_tenant == Some(0) {
            Fault::ZeroLimit("limit_running_per_tenant")
        } else if self.shed_load && self.expect_backlog {
            Fault::ShedsItsBacklog
        } else {
            return Ok(self.validate_task_limits()?);
        };
        Err(fault.into())
    }

    fn validate_task_limits(&self) -> Result<(), Fault> {
        let mut names = BTreeSet::new();
        for (setting, limits) in [("limit_running", &self.limit_running), ("limit_queued", &self.limit_queued)] {
            for (name, &limit) in limits {
                check_limited_name(setting, name)?;
                if limit == 0 {
                    return Err(Fault::ZeroTaskLimit { setting, name: name.clone() });
                }
                names.insert(name);
                if names.len() > LIMITED_NAMES {
                    return Err(Fault::TooManyLimitedNames(setting));
                }
            }
        }
        Ok(())
    }

    /// The maximum that the pool can reach. A queue that never fills makes it grow only so as not to lose tasks.
    pub(crate) fn reachable_threads(&self) -> usize {
        match (self.queue, self.growth) {
            _ if self.queue_timeout.is_some() || self.shed_load => self.max_threads,
            (Queue::Unbounded, Growth::WhenQueueFull) => self.core_threads.max(1),
            (Queue::Unbounded, Growth::Adaptive) if !self.monitor => self.core_threads.max(1),
            _ => self.max_threads,
        }
    }

    /// Takes over the settings in which `after` differs from `before`. Each task name's limit is a setting of its own.
    pub(crate) fn merge_changes(&mut self, before: &Self, after: &Self) {
        macro_rules! merge {
            (limit_running) => {
                merge_entries(&mut self.limit_running, &before.limit_running, &after.limit_running)
            };
            (limit_queued) => {
                merge_entries(&mut self.limit_queued, &before.limit_queued, &after.limit_queued)
            };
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
        Self { rejection, ..self.clone() }
    }
}

fn merge_entries(
    into: &mut BTreeMap<String, usize>,
    before: &BTreeMap<String, usize>,
    after: &BTreeMap<String, usize>,
) {
    into.retain(|name, _| after.contains_key(name) || !before.contains_key(name));
    let changed = after.iter().filter(|&(name, limit)| before.get(name) != Some(limit));
    into.extend(changed.map(|(name, &limit)| (name.clone(), limit)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limited(limits: &[(&str, usize)]) -> Config {
        let limits = BTreeMap::from_iter(limits.iter().map(|&(name, limit)| (name.to_owned(), limit)));
        Config { limit_running: limits.clone(), limit_queued: limits, ..Config::default() }
    }

    #[test]
    fn limits_merge_by_task_name() {
        let before = limited(&[("kept", 1), ("raised", 1), ("removed", 1), ("their-removal", 1)]);
        let after = limited(&[("kept", 1), ("raised", 2), ("added", 3), ("their-removal", 1)]);
        let mut current = limited(&[("kept", 7), ("raised", 1), ("removed", 1), ("theirs", 4)]);
        current.merge_changes(&before, &after);
        assert_eq!(current, limited(&[("kept", 7), ("raised", 2), ("added", 3), ("theirs", 4)]));
    }

    #[test]
    fn adaptive_growth_needs_the_monitor_to_pass_an_unbounded_queue() {
        let (queue, growth) = (Queue::Unbounded, Growth::Adaptive);
        let config = Config { core_threads: 2, max_threads: 8, queue, growth, ..Config::default() };
        assert_eq!(config.reachable_threads(), 8);
        assert_eq!(Config { monitor: false, ..config }.reachable_threads(), 2);
    }
}
