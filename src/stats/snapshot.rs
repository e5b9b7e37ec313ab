//! What a pool looked like at one moment.

use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{Counts, FindingStats, Histogram};
use crate::label::{ExitReason, IdleAction, Label, Outcome, RejectAction, RejectReason};
use crate::label::{RunState, StartFailure, StartReason};
#[cfg(feature = "serde")]
use crate::serialize::{display, seconds, timestamp};

/// Every metric of a pool.
///
/// At rest, `accepted` equals `queued + active_threads` plus the eight outcomes. Under load the parts are read one
/// after another, so they may fall short of that, but no counter goes back.
///
/// With the feature `serde`, a duration serializes as a number of seconds, under its name plus `_seconds`.
///
/// ```
/// use glasspool::{Outcome, ThreadPool, current};
///
/// let pool = ThreadPool::fixed("mail", 2).build()?;
/// pool.task("send").submit(|| ())?.join()?;
/// pool.task("send").submit(|| current::fail("no such address"))?.join()?;
///
/// let stats = pool.stats();
/// assert_eq!((stats.completed(), stats.succeeded), (2, 1));
/// assert_eq!(stats.task("send").unwrap().finished.get(Outcome::Failed), 1);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Stats {
    /// The pool's name.
    pub name: String,
    /// Where it is in its life. For several pools of one name, the earliest state among them.
    pub state: RunState,
    /// How many of the pools summed here are in each state.
    pub pools: Counts<RunState>,

    /// Workers alive.
    pub threads: usize,
    /// Workers running a task.
    pub active_threads: usize,
    /// The most workers that have been alive at once.
    pub largest_threads: usize,
    /// The core size.
    pub core_threads: usize,
    /// The most threads that the pool can reach. With a queue that never fills, that is less than its setting.
    pub max_threads: usize,
    /// The size that the pool has chosen, under [`Growth::Adaptive`](crate::Growth::Adaptive).
    pub effective_threads: Option<usize>,
    /// How long a surplus worker may idle.
    #[cfg_attr(feature = "serde", serde(rename = "keep_alive_seconds", serialize_with = "seconds"))]
    pub keep_alive: Duration,

    /// Tasks waiting to start.
    pub queued: usize,
    /// Those of them that wait behind a [running limit](crate::Config::limit_running) or a
    /// [key](crate::TaskBuilder::key), and not for a worker.
    pub held: usize,
    /// The queue's capacity, if it is bounded.
    pub queue_capacity: Option<usize>,
    /// The most tasks that were seen queued in about the last minute.
    pub queue_peak: usize,
    /// How long the oldest queued task has waited.
    #[cfg_attr(feature = "serde", serde(rename = "oldest_queued_seconds", serialize_with = "seconds"))]
    pub oldest_queued: Duration,
    /// Threads and futures waiting for room.
    pub blocked_submitters: usize,
    /// Whether it is [shedding load](crate::Builder::shed_load) now. For several pools of one name, whether any is.
    pub is_shedding: bool,
    /// Tasks that are not yet due, in a [`ScheduledPool`](crate::ScheduledPool).
    pub scheduled: Option<usize>,

    /// Tasks that the pool has taken.
    pub accepted: u64,
    /// Tasks that it has rejected, whatever then became of them.
    pub rejected: u64,
    /// Tasks that ran and returned.
    pub succeeded: u64,
    /// Tasks that ran and called [`current::fail`](crate::current::fail).
    pub failed: u64,
    /// Tasks that ran and panicked.
    pub panicked: u64,
    /// Tasks that ran and returned after an interrupt.
    pub interrupted: u64,
    /// Tasks cancelled before they ran.
    pub cancelled: u64,
    /// Tasks dropped to make room for newer ones.
    pub evicted: u64,
    /// Tasks that waited past their queue timeout, or too long for their deadline or for a pool that sheds load.
    pub expired: u64,
    /// Tasks taken out of a pool that was ending.
    pub drained: u64,

    /// How long each task that started had waited.
    pub wait_time: Histogram,
    /// How long each task ran.
    pub run_time: Histogram,
    /// Time spent in tasks, running ones included.
    #[cfg_attr(feature = "serde", serde(rename = "busy_seconds", serialize_with = "seconds"))]
    pub busy: Duration,
    /// CPU time used by the workers, on Linux.
    #[cfg_attr(feature = "serde", serde(rename = "cpu_seconds", serialize_with = "seconds"))]
    pub cpu: Option<Duration>,
    /// Time that submitters have spent waiting for room.
    #[cfg_attr(feature = "serde", serde(rename = "submit_blocked_seconds", serialize_with = "seconds"))]
    pub submit_blocked: Duration,

    /// Changes of state, from and to.
    pub state_transitions: Counts<(RunState, RunState)>,
    /// Workers started.
    pub worker_starts: Counts<StartReason>,
    /// Workers that were wanted and not started.
    pub worker_start_failures: Counts<StartFailure>,
    /// Keep-alives that ran out.
    pub worker_idle_timeouts: Counts<IdleAction>,
    /// Workers that exited.
    pub worker_exits: Counts<ExitReason>,
    /// Changes of settings.
    pub reconfigurations: u64,
    /// Events that a listener missed.
    pub events_dropped: u64,
    /// Panics in observers, hooks, wakers and destructors, which the pool survived.
    pub callback_panics: u64,
    /// [Incidents](crate::Incident) recorded.
    pub incidents: u64,

    /// The breakdown by task name.
    pub tasks: Vec<TaskStats>,

    /// The rest is for the exporters. For several pools of one name, it is the longest target, and whether any expects one.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) wait_target: Duration,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) expects_backlog: bool,
    /// The engine knows nothing of these. The registry fills them in.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) findings: FindingStats,
}

impl Stats {
    pub(crate) fn empty(name: &str, state: RunState) -> Self {
        fn zeros<L: Label + PartialEq>() -> Counts<L> {
            Counts::from_fn(L::ALL.iter().copied(), |_| 0)
        }
        Self {
            name: name.to_owned(),
            state,
            pools: Counts::from_fn(RunState::ALL.iter().copied(), |each| (each == state).into()),
            threads: 0,
            active_threads: 0,
            largest_threads: 0,
            core_threads: 0,
            max_threads: 0,
            effective_threads: None,
            keep_alive: Duration::ZERO,
            queued: 0,
            held: 0,
            queue_capacity: None,
            queue_peak: 0,
            oldest_queued: Duration::ZERO,
            blocked_submitters: 0,
            is_shedding: false,
            scheduled: None,
            accepted: 0,
            rejected: 0,
            succeeded: 0,
            failed: 0,
            panicked: 0,
            interrupted: 0,
            cancelled: 0,
            evicted: 0,
            expired: 0,
            drained: 0,
            wait_time: Histogram::default(),
            run_time: Histogram::default(),
            busy: Duration::ZERO,
            cpu: None,
            submit_blocked: Duration::ZERO,
            state_transitions: Counts::from_fn(RunState::TRANSITIONS, |_| 0),
            worker_starts: zeros(),
            worker_start_failures: zeros(),
            worker_idle_timeouts: zeros(),
            worker_exits: zeros(),
            reconfigurations: 0,
            events_dropped: 0,
            callback_panics: 0,
            incidents: 0,
            tasks: Vec::new(),
            wait_target: Duration::ZERO,
            expects_backlog: false,
            findings: FindingStats::default(),
        }
    }

    /// Tasks that ran to an end: succeeded, failed, panicked or interrupted.
    pub fn completed(&self) -> u64 {
        self.succeeded + self.failed + self.panicked + self.interrupted
    }

    /// The numbers of one task name, if it has been used.
    pub fn task(&self, name: &str) -> Option<&TaskStats> {
        self.tasks.iter().find(|task| task.name == name)
    }
}

/// The metrics of the tasks that share a name.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct TaskStats {
    /// The name. Tasks without one are `_unnamed`, and those past the pool's 32 names are `_other`.
    pub name: String,
    /// Waiting to start.
    pub queued: usize,
    /// Those of them that wait behind a running limit or a key.
    pub held: usize,
    /// Running now.
    pub running: usize,
    /// How long the oldest of those has run.
    #[cfg_attr(feature = "serde", serde(rename = "oldest_running_seconds", serialize_with = "seconds"))]
    pub oldest_running: Duration,
    /// Taken by the pool.
    pub accepted: u64,
    /// Ended, by outcome.
    pub finished: Counts<Outcome>,
    /// Rejected, by why and by what became of them.
    pub rejected: Counts<(RejectReason, RejectAction)>,
    /// Rejected or drained, and then run by whoever got them back, by how they ended. They are not among `finished`.
    pub caller_runs: Counts<Outcome>,
    /// Interrupted for running past their run timeout or deadline.
    pub run_timeouts: u64,
    /// Time spent in them, running ones included.
    #[cfg_attr(feature = "serde", serde(rename = "busy_seconds", serialize_with = "seconds"))]
    pub busy: Duration,
    /// How long each ran.
    pub run_time: Histogram,
    /// Present once a periodic job has had this name.
    pub schedule: Option<ScheduleStats>,
    /// Where one of the latest of them was submitted.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) site: Option<&'static Location<'static>>,
    /// Runs for a caller who had waited and then dropped the handle, and their time.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) abandoned: u64,
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) abandoned_time: Duration,
}

/// The health of the periodic jobs that share a name.
///
/// `period`, `start` and `last_success` are those of the job that is most overdue. A job counts until it is cancelled
/// or its pool shuts down, even if a panic has stopped it.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ScheduleStats {
    /// Jobs that will run again.
    pub active: usize,
    /// Ticks that passed while an earlier run was waiting or running.
    pub missed_ticks: u64,
    /// The period or delay.
    #[cfg_attr(feature = "serde", serde(rename = "period_seconds", serialize_with = "seconds"))]
    pub period: Option<Duration>,
    /// When the first run was due.
    #[cfg_attr(feature = "serde", serde(serialize_with = "timestamp"))]
    pub start: Option<SystemTime>,
    /// When a run last succeeded.
    #[cfg_attr(feature = "serde", serde(serialize_with = "timestamp"))]
    pub last_success: Option<SystemTime>,
}

/// A queued or running task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct TaskInfo {
    /// Its name, as the metrics have it.
    pub name: String,
    /// Its [label](crate::TaskBuilder::label), if it has one.
    pub label: Option<String>,
    /// Its [tenant](crate::TaskBuilder::tenant), if it has one.
    pub tenant: Option<String>,
    /// Where it was submitted.
    #[cfg_attr(feature = "serde", serde(serialize_with = "display"))]
    pub call_site: &'static Location<'static>,
    /// How long it has waited if it is queued, or has run if it is running.
    #[cfg_attr(feature = "serde", serde(rename = "age_seconds", serialize_with = "seconds"))]
    pub age: Duration,
    /// The name of the worker that runs it.
    pub thread: Option<String>,
}

impl TaskInfo {
    pub(crate) fn new(
        name: Arc<str>,
        label: Option<Arc<str>>,
        call_site: &'static Location<'static>,
        age: Duration,
    ) -> Self {
        Self {
            name: name.to_string(),
            label: label.as_deref().map(String::from),
            tenant: None,
            call_site,
            age,
            thread: None,
        }
    }
}

impl std::fmt::Display for TaskInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let label = self.label.as_ref().map_or_else(String::new, |label| format!(" ({label:?})"));
        let tenant = self.tenant.as_ref().map_or_else(String::new, |tenant| format!(" for {tenant:?}"));
        write!(f, "{:?}{label}{tenant} from {}, ", self.name, self.call_site)?;
        match &self.thread {
            Some(thread) => write!(f, "running on {thread} for {:.1?}", self.age),
            None => write!(f, "queued for {:.1?}", self.age),
        }
    }
}
