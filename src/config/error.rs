//! What can be wrong with a pool's settings.

use super::{LIMITED_NAMES, THREAD_LIMIT};
use crate::label::{BadName, NAME_LIMIT, check_label_value};

/// A setting that was refused. The message names the setting and the remedy.
///
/// ```
/// let error = glasspool::ThreadPool::builder("images").core_threads(5).max_threads(3).build().unwrap_err();
/// assert_eq!(error.setting(), "core_threads");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct ConfigError(Fault);

impl ConfigError {
    /// The name of the setting at fault: a field of [`Config`](crate::Config) or `"name"`, and for a scheduled pool
    /// also `"threads"` or `"max_pending"`.
    pub fn setting(&self) -> &'static str {
        match self.0 {
            Fault::CoreAboveMax { .. } | Fault::CoreOutOfRange(_) => "core_threads",
            Fault::MaxOutOfRange(_) => "max_threads",
            Fault::ThreadsOutOfRange(_) => "threads",
            Fault::ZeroCapacity | Fault::HandoffSwitched => "queue",
            Fault::ZeroPending => "max_pending",
            Fault::ZeroKeepAlive | Fault::ZeroScheduledKeepAlive => "keep_alive",
            Fault::NothingToEvict => "rejection",
            Fault::ZeroTimeout(setting) | Fault::ZeroLimit(setting) | Fault::SingleResized(setting) => setting,
            Fault::ZeroWaitTarget => "wait_target",
            Fault::ShedsItsBacklog => "shed_load",
            Fault::ZeroTaskLimit { setting, .. }
            | Fault::BadLimitedName { setting, .. }
            | Fault::TooManyLimitedNames(setting) => setting,
            Fault::NoRoomForName(_) => "limit_running",
            Fault::EmptyName | Fault::LongName(_) | Fault::BadCharacter(_) => "name",
        }
    }

    /// The same fault in the terms of a scheduled pool, which has one size and no `core_timeout`.
    pub(crate) fn for_scheduled_pool(self) -> Self {
        Self(match self.0 {
            Fault::MaxOutOfRange(threads) => Fault::ThreadsOutOfRange(threads),
            Fault::ZeroKeepAlive => Fault::ZeroScheduledKeepAlive,
            fault => fault,
        })
    }
}

impl From<Fault> for ConfigError {
    fn from(fault: Fault) -> Self {
        Self(fault)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("core_threads ({core}) is above max_threads ({max}): lower core_threads or raise max_threads")]
    CoreAboveMax { core: usize, max: usize },
    #[error("core_threads is {0}: lower it to {THREAD_LIMIT}, the most that max_threads can be")]
    CoreOutOfRange(usize),
    #[error("max_threads is {0}: choose a number of threads from 1 to {THREAD_LIMIT}")]
    MaxOutOfRange(usize),
    #[error("threads is {0}: choose a number from 1 to {THREAD_LIMIT}")]
    ThreadsOutOfRange(usize),
    #[error("queue is Bounded(0): give it a capacity of 1 or more, or use Queue::Handoff to queue nothing")]
    ZeroCapacity,
    #[error("max_pending is zero, which would reject every task: raise it, or leave it unset for no limit")]
    ZeroPending,
    #[error("keep_alive is zero while core_timeout is on: raise keep_alive or turn core_timeout off")]
    ZeroKeepAlive,
    #[error("keep_alive is zero: raise it, or leave it unset to keep the threads")]
    ZeroScheduledKeepAlive,
    #[error("rejection is DiscardOldest, but a Handoff queue holds nothing to evict: use Discard or a Bounded queue")]
    NothingToEvict,
    #[error("{0} is zero, which no task can meet: raise it, or leave it unset for no limit")]
    ZeroTimeout(&'static str),
    #[error("wait_target is zero, which every wait would miss: raise it, or set expect_backlog if waits are by design")]
    ZeroWaitTarget,
    #[error("{0} is zero: raise it, or leave it unset for no limit")]
    ZeroLimit(&'static str),
    #[error(
        "shed_load rejects tasks that would wait long, but expect_backlog says that long waits are normal: turn one off"
    )]
    ShedsItsBacklog,
    #[error("{setting} is zero for the task {name:?}: raise it, or leave the task out for no limit")]
    ZeroTaskLimit { setting: &'static str, name: String },
    #[error("{setting} names the task {name:?}, {why}")]
    BadLimitedName { setting: &'static str, name: String, why: &'static str },
    #[error("limit_running and limit_queued name more than {LIMITED_NAMES} tasks, the most that a pool can track")]
    TooManyLimitedNames(&'static str),
    #[error(
        "limit_running or limit_queued names the task {0:?}, but the pool already has its {LIMITED_NAMES} task names: \
         use fewer names, or set the limit when the pool is built"
    )]
    NoRoomForName(String),
    #[error("{0} of a single pool must stay 1 to keep its tasks in order: use ThreadPool::fixed to resize")]
    SingleResized(&'static str),
    #[error("queue cannot be switched to or from Handoff in a running pool: build a new pool")]
    HandoffSwitched,
    #[error("the pool's name is empty: give it one, to label its metrics")]
    EmptyName,
    #[error("the pool's name is {0} bytes long: shorten it to {NAME_LIMIT}")]
    LongName(usize),
    #[error("the pool's name contains {0:?}: remove control characters and backslashes")]
    BadCharacter(char),
}

pub(crate) fn check_name(name: &str) -> Result<(), Fault> {
    check_label_value(name).map_err(|why| match why {
        BadName::Empty => Fault::EmptyName,
        BadName::TooLong => Fault::LongName(name.len()),
        BadName::Holds(character) => Fault::BadCharacter(character),
    })
}

/// Whether a limit in `setting` can apply to tasks called `name`.
pub(super) fn check_limited_name(setting: &'static str, name: &str) -> Result<(), Fault> {
    let why = match check_name(name) {
        Ok(()) if name == "_other" => "which is where the pool counts all names past its limit: name one task",
        Ok(()) => return Ok(()),
        Err(Fault::EmptyName) => "which is empty: tasks without a name are \"_unnamed\"",
        Err(Fault::LongName(_)) => "which is too long for a task's name: shorten it to 128 bytes",
        Err(_) => "which a task cannot be called: remove control characters and backslashes",
    };
    Err(Fault::BadLimitedName { setting, name: name.chars().take(NAME_LIMIT).collect(), why })
}
