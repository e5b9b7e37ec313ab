//! A pool at one moment, as plain data: all that the diagnosis may know of it.
//!
//! Every time here is an age or a reading of the monotonic clock, so nothing depends on the wall clock.

#[cfg(test)]
mod blank;
mod pause;
mod sample;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use pause::Pause;
pub(crate) use sample::{Cpu, MachineLoad, Sample, WorkerSample, WorkerSamples};

pub(crate) use crate::callback::PoolId;
use crate::config::{Config, Growth, Queue};
use crate::event::EventKind;
use crate::label::{Outcome, RejectAction, RejectReason, RunState, StartFailure};
use crate::raw::ThreadProbe;
use crate::stats::TaskInfo;
use crate::task::{NameId, Site};

#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Snapshot {
    pub(crate) id: PoolId,
    pub(crate) name: Arc<str>,
    pub(crate) kind: PoolKind,
    pub(crate) config: Config,
    /// When it was taken, by the monotonic clock.
    pub(crate) at: Duration,
    pub(crate) state: RunState,
    /// How long ago it was shut down, if it has been.
    pub(crate) in_state: Duration,
    /// Workers alive.
    pub(crate) threads: usize,
    /// The most workers that it may have as things stand.
    pub(crate) size: usize,
    /// How long the oldest task that lacks only a worker has waited.
    pub(crate) oldest_wait: Duration,
    pub(crate) blocked_submitters: usize,
    /// Tasks that are not yet due.
    pub(crate) timers: usize,
    pub(crate) totals: PoolTotals,
    pub(crate) names: Vec<NameSnapshot>,
    pub(crate) callers: Vec<HeldCaller>,
    /// How many spawns in a row have failed, and the last error.
    pub(crate) spawn_failures: Option<(u64, String)>,
    /// The periodic jobs whose last run did not succeed.
    pub(crate) troubled_jobs: Vec<TroubledJob>,
    /// Workers that are still in their start hook.
    pub(crate) starting: Vec<WorkerSnapshot>,
    /// The last pause of the process. The ages and waits here leave it out.
    pub(crate) pause: Option<Pause>,
    /// Left empty for a pool that looks well, since it costs more to read.
    pub(crate) detail: Detail,
}

/// Decides which settings the advice may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum PoolKind {
    General,
    Single,
    Scheduled,
}

/// Counted since the pool was built.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct PoolTotals {
    /// `None` where the OS does not tell.
    pub(crate) cpu: Option<Duration>,
    pub(crate) submit_blocked: Duration,
    /// Workers whose keep-alive ran out.
    pub(crate) retired: u64,
    /// New threads that have finished their first task, and the time that starting up and that task took them.
    pub(crate) first_runs: u64,
    pub(crate) first_run_time: Duration,
}

/// The tasks of one name.
#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct NameSnapshot {
    pub(crate) id: NameId,
    pub(crate) name: Arc<str>,
    /// Where one was last submitted.
    #[cfg_attr(all(test, feature = "serde"), serde(skip, default = "blank::some_site"))]
    pub(crate) site: Option<Site>,
    pub(crate) running: usize,
    pub(crate) oldest_running: Duration,
    /// Queued tasks that lack only a worker.
    pub(crate) waiting: usize,
    /// Queued tasks behind a running limit or a key.
    pub(crate) held: usize,
    pub(crate) oldest_held: Duration,
    /// The time within which 99 runs in 100 have ended.
    pub(crate) long_run: Option<Duration>,
    pub(crate) longest_run: Option<Duration>,
    pub(crate) totals: NameTotals,
}

/// Counted since the pool was built.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct NameTotals {
    pub(crate) accepted: u64,
    /// Refused for want of room or of a thread, and returned or dropped.
    pub(crate) rejected: u64,
    /// Refused likewise, and run by the submitter or taken by a handler.
    pub(crate) diverted: u64,
    /// Those of both that had room, and would have waited too long or missed their deadline.
    #[cfg_attr(all(test, feature = "serde"), serde(default))]
    pub(crate) shed: u64,
    /// Like the first two, for a limit on the name or on a key, or a tenant's share of the queue.
    pub(crate) limited: u64,
    pub(crate) limited_and_diverted: u64,
    pub(crate) evicted: u64,
    pub(crate) expired: u64,
    /// Runs that have ended, in any way.
    pub(crate) finished: u64,
    /// Those of them that failed or panicked.
    pub(crate) failed: u64,
    /// Those of them whose caller had waited, and then dropped the handle.
    pub(crate) abandoned: u64,
    /// The time of the runs that have ended.
    pub(crate) run_time: Duration,
    /// The same, with the runs in progress.
    pub(crate) busy: Duration,
}

#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct TroubledJob {
    pub(crate) name: Arc<str>,
    #[cfg_attr(all(test, feature = "serde"), serde(skip, default = "blank::site"))]
    pub(crate) site: Site,
    pub(crate) period: Option<Duration>,
    /// How long ago it last succeeded.
    pub(crate) last_success: Option<Duration>,
    pub(crate) failures_in_a_row: u64,
    pub(crate) stopped_by_panic: bool,
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Detail {
    /// Those with the oldest tasks first, and idle ones last.
    pub(crate) workers: Vec<WorkerSnapshot>,
    /// Whether a worker is on its way that is not yet among them.
    pub(crate) is_starting: bool,
    /// The mean of the workers' last few runs.
    pub(crate) recent_run_time: Option<Duration>,
    pub(crate) events: Vec<PastEvent>,
    /// The first few tasks that are not yet due.
    pub(crate) timers: Vec<Timer>,
    /// The oldest queued tasks. Listing them makes the workers take a lock, so the monitor leaves this empty.
    #[cfg_attr(all(test, feature = "serde"), serde(skip))]
    pub(crate) queued: Vec<TaskInfo>,
}

#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct WorkerSnapshot {
    pub(crate) number: u64,
    pub(crate) name: Arc<str>,
    #[cfg_attr(all(test, feature = "serde"), serde(skip))]
    pub(crate) thread: Option<ThreadProbe>,
    /// For how long it has been in its start hook, if it still is.
    pub(crate) starting_for: Option<Duration>,
    pub(crate) finished: u64,
    pub(crate) task: Option<RunningTask>,
    /// What its task waits for, of which any one would let it go on. Empty if the pool knows of no wait.
    pub(crate) waits: Vec<Wait>,
    /// Whether it only polled for those, and may since have turned to something else.
    pub(crate) only_polled: bool,
}

#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct RunningTask {
    pub(crate) name: Arc<str>,
    #[cfg_attr(all(test, feature = "serde"), serde(skip, default = "blank::site"))]
    pub(crate) site: Site,
    pub(crate) age: Duration,
    pub(crate) label: Option<Arc<str>>,
    pub(crate) tenant: Option<Arc<str>>,
    /// For how long it has run on since its run timeout fired.
    pub(crate) past_timeout: Option<Duration>,
}

/// Something of a pool's that a task waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Wait {
    /// A task that needs a worker of `pool`.
    Queued { pool: PoolId, name: NameId },
    /// A task that is running on the worker of that number in `pool`.
    Running { pool: PoolId, worker: u64 },
    /// Room in the queue of `pool`.
    Room { pool: PoolId },
    /// A task that has just ended, or that no worker runs.
    Elsewhere,
}

/// A line of the flight recorder.
#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct PastEvent {
    pub(crate) kind: Happening,
    pub(crate) count: u64,
    /// How long ago the first was, and the last.
    pub(crate) began: Duration,
    pub(crate) ended: Duration,
}

/// The events that the rules ask about.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Happening {
    /// A task did not fit, and was returned or dropped.
    Rejected,
    /// A task did not fit, and its submitter ran it or a handler took it.
    Diverted,
    /// A task would have waited too long, or missed its deadline, and was refused.
    Shed,
    Evicted,
    Expired,
    Failed {
        task: Arc<str>,
        message: String,
    },
    /// The pool wanted another worker, and had all that it may.
    AtMaximum,
    SpawnFailed,
    Reconfigured,
}

#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Timer {
    pub(crate) name: Arc<str>,
    #[cfg_attr(all(test, feature = "serde"), serde(skip, default = "blank::site"))]
    pub(crate) site: Site,
}

/// What a pool keeps only until it is taken. The monitor alone takes it.
#[derive(Clone, Debug, Default)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct SinceLastTick {
    /// Of the tasks that have started.
    pub(crate) longest_wait: Duration,
    /// In the order in which each first occurred.
    pub(crate) failures: Vec<Failure>,
    /// The few that sent the most tasks, or used the most time.
    #[cfg_attr(all(test, feature = "serde"), serde(default))]
    pub(crate) tenants: Vec<TenantFlow>,
}

/// What one tenant has done, at least.
#[derive(Clone, Debug, Default)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct TenantFlow {
    pub(crate) name: Arc<str>,
    /// Offered to the pool, and those of them that it refused.
    pub(crate) arrived: u64,
    pub(crate) refused: u64,
    /// The runs that have ended, and their time.
    pub(crate) finished: u64,
    pub(crate) busy: Duration,
}

/// The failures and panics of one name that had one message.
#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Failure {
    pub(crate) name: Arc<str>,
    pub(crate) message: String,
    pub(crate) count: u64,
}

/// The time that `CallerRuns` or `Block` has taken from the submitting threads of one name, for tasks of one name.
#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct HeldCaller {
    pub(crate) thread: Arc<str>,
    pub(crate) task: Arc<str>,
    #[cfg_attr(all(test, feature = "serde"), serde(skip, default = "blank::site"))]
    pub(crate) site: Site,
    /// Whether they ran the tasks, as opposed to waiting for room.
    pub(crate) ran_it: bool,
    pub(crate) time: Duration,
}

impl Snapshot {
    pub(crate) fn named(&self, name: &str) -> Option<&NameSnapshot> {
        self.names.iter().find(|each| *each.name == *name)
    }

    pub(crate) fn running(&self) -> usize {
        self.names.iter().map(|name| name.running).sum()
    }

    /// Queued tasks that lack only a worker.
    pub(crate) fn waiting(&self) -> usize {
        self.names.iter().map(|name| name.waiting).sum()
    }

    pub(crate) fn queued(&self) -> usize {
        self.names.iter().map(NameSnapshot::queued).sum()
    }

    /// Whether a task that nothing holds back would start at once.
    pub(crate) fn has_a_free_worker(&self) -> bool {
        let grows_first = self.config.growth != Growth::WhenQueueFull || self.config.queue == Queue::Handoff;
        self.running() < if grows_first { self.size } else { self.threads.max(self.config.core_threads) }
    }

    pub(crate) fn oldest_run(&self) -> Duration {
        self.names.iter().map(|name| name.oldest_running).max().unwrap_or_default()
    }

    /// Zero unless the queue is bounded.
    pub(crate) fn capacity(&self) -> usize {
        if let Queue::Bounded(capacity) = self.config.queue { capacity } else { 0 }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.running() + self.queued() == 0
    }

    /// Oldest first. It needs the detail.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = (&WorkerSnapshot, &RunningTask)> + Clone {
        self.detail.workers.iter().filter_map(|worker| Some((worker, worker.task.as_ref()?)))
    }
}

impl NameSnapshot {
    pub(crate) fn queued(&self) -> usize {
        self.waiting + self.held
    }
}

impl WorkerSnapshot {
    /// For how long it has been in its task or its start hook. `None` if it is idle.
    pub(crate) fn busy_for(&self) -> Option<Duration> {
        self.task.as_ref().map(|task| task.age).or(self.starting_for)
    }
}

impl Happening {
    pub(crate) fn of(event: &EventKind) -> Option<Self> {
        Some(match event {
            EventKind::TaskRejected { reason: RejectReason::Saturated, action, .. } => match action {
                RejectAction::Returned | RejectAction::Discarded => Self::Rejected,
                RejectAction::CallerRan | RejectAction::Handled => Self::Diverted,
            },
            EventKind::TaskRejected { reason: RejectReason::Overloaded | RejectReason::Deadline, .. } => Self::Shed,
            EventKind::TaskFinished { outcome: Outcome::Evicted, .. } => Self::Evicted,
            EventKind::TaskFinished { outcome: Outcome::Expired, .. } => Self::Expired,
            EventKind::TaskFinished { task, message: Some(text), .. } => {
                Self::Failed { task: task.clone(), message: text.to_string() }
            }
            EventKind::WorkerStartFailed { reason: StartFailure::Limit, .. } => Self::AtMaximum,
            EventKind::WorkerStartFailed { reason: StartFailure::Spawn, .. } => Self::SpawnFailed,
            EventKind::Reconfigured { .. } => Self::Reconfigured,
            _ => return None,
        })
    }
}

impl Wait {
    pub(crate) fn pool(&self) -> Option<PoolId> {
        match *self {
            Self::Queued { pool, .. } | Self::Running { pool, .. } | Self::Room { pool } => Some(pool),
            Self::Elsewhere => None,
        }
    }
}
