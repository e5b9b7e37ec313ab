//! The transitions.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Config;
use crate::label::{ExitReason, FindingCode, IdleAction, Outcome, RejectAction, RejectReason};
use crate::label::{ResizeReason, RunState, StartFailure, StartReason};
#[cfg(feature = "serde")]
use crate::serialize::seconds;

/// What an [`Event`](crate::Event) reports. Each is also counted in a metric, before the event is delivered.
///
/// A `task` is the name that the metrics have, and a `thread` is a worker's name.
///
/// | Event | Counted in `glasspool_…` |
/// |---|---|
/// | `StateChanged` | `state_transitions_total` |
/// | `WorkerStarted` | `worker_starts_total` |
/// | `WorkerStartFailed` | `worker_start_failures_total` |
/// | `WorkerIdleTimeout` | `worker_idle_timeouts_total` |
/// | `WorkerExited` | `worker_exits_total` |
/// | `TaskRejected` | `tasks_rejected_total` |
/// | `TaskAccepted` | `tasks_accepted_total` |
/// | `TaskStarted` | `task_wait_seconds` |
/// | `TaskFinished` | `tasks_finished_total`, and `task_run_seconds` if it ran |
/// | `RunTimedOut` | `run_timeouts_total` |
/// | `Reconfigured` | `reconfigurations_total` |
///
/// `CallerRunFailed` is a run that `caller_runs_total` counts and that did not succeed. `FindingBegan` and `FindingEnded` go with `finding_active`, `LoadShedding` with `shedding`, and `Resized` with `effective_threads`. A pool's termination ends its findings with no further event.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(tag = "kind", rename_all = "snake_case"))]
#[non_exhaustive]
pub enum EventKind {
    /// The pool moved to a later state.
    #[non_exhaustive]
    StateChanged {
        /// The state before.
        from: RunState,
        /// The state now.
        to: RunState,
    },
    /// A worker was started.
    #[non_exhaustive]
    WorkerStarted {
        /// The new worker.
        thread: Arc<str>,
        /// Why it was wanted.
        reason: StartReason,
        /// How many workers there are with it.
        workers: usize,
    },
    /// A worker was wanted and not started.
    #[non_exhaustive]
    WorkerStartFailed {
        /// Why not.
        reason: StartFailure,
        /// How many workers there are.
        workers: usize,
        /// What the OS or the thread factory said.
        error: Option<String>,
    },
    /// A worker's keep-alive ran out.
    #[non_exhaustive]
    WorkerIdleTimeout {
        /// The worker.
        thread: Arc<str>,
        /// Whether it retired.
        action: IdleAction,
    },
    /// A worker exited.
    #[non_exhaustive]
    WorkerExited {
        /// The worker.
        thread: Arc<str>,
        /// Why.
        reason: ExitReason,
        /// How many tasks it ran.
        tasks_done: u64,
        /// Whether a new worker took its place.
        replaced: bool,
    },
    /// The pool rejected a task.
    #[non_exhaustive]
    TaskRejected {
        /// The task.
        task: Arc<str>,
        /// Why.
        reason: RejectReason,
        /// What became of it.
        action: RejectAction,
    },
    /// The pool took a task, or a scheduled one fell due.
    #[non_exhaustive]
    TaskAccepted {
        /// The task.
        task: Arc<str>,
    },
    /// A task is about to run on this thread: Java's `beforeExecute`.
    #[non_exhaustive]
    TaskStarted {
        /// The task.
        task: Arc<str>,
        /// How long it waited.
        #[cfg_attr(feature = "serde", serde(rename = "wait_seconds", serialize_with = "seconds"))]
        wait: Duration,
    },
    /// An accepted task reached its outcome. If it ran, this is Java's `afterExecute`.
    #[non_exhaustive]
    TaskFinished {
        /// The task.
        task: Arc<str>,
        /// How it ended.
        outcome: Outcome,
        /// How long it ran: zero if it never did.
        #[cfg_attr(feature = "serde", serde(rename = "run_seconds", serialize_with = "seconds"))]
        run_time: Duration,
        /// The message of its panic or failure.
        message: Option<String>,
    },
    /// A task has run past its run timeout or its deadline, and has been interrupted. It goes on until it stops by itself.
    #[non_exhaustive]
    RunTimedOut {
        /// The task.
        task: Arc<str>,
    },
    /// A pool with [`shed_load`](crate::Builder::shed_load) began to shed load, or stopped.
    #[non_exhaustive]
    LoadShedding {
        /// Whether it does now.
        is_on: bool,
    },
    /// The settings changed.
    #[non_exhaustive]
    Reconfigured {
        /// The settings before.
        old: Box<Config>,
        /// The settings now.
        new: Box<Config>,
    },
    /// A task that the pool had rejected or drained was run by whoever got it back, and did not succeed.
    #[non_exhaustive]
    CallerRunFailed {
        /// The task.
        task: Arc<str>,
        /// How it ended: it failed, panicked or was interrupted.
        outcome: Outcome,
        /// How long it ran.
        #[cfg_attr(feature = "serde", serde(rename = "run_seconds", serialize_with = "seconds"))]
        run_time: Duration,
        /// The message of its panic or failure.
        message: Option<String>,
    },
    /// The monitor has made a [finding](crate::Finding).
    #[non_exhaustive]
    FindingBegan {
        /// Its kind.
        code: FindingCode,
        /// Its first culprit, if it has one.
        task: Option<Arc<str>>,
        /// What is wrong, in a sentence.
        summary: String,
    },
    /// A finding no longer holds.
    #[non_exhaustive]
    FindingEnded {
        /// Its kind.
        code: FindingCode,
        /// From when it was first seen to when it was last.
        #[cfg_attr(feature = "serde", serde(rename = "lasted_seconds", serialize_with = "seconds"))]
        lasted: Duration,
    },
    /// [`Growth::Adaptive`](crate::Growth::Adaptive) changed the pool's effective size. The settings are as they were.
    #[non_exhaustive]
    Resized {
        /// The size before.
        from: usize,
        /// The size now.
        to: usize,
        /// Why.
        reason: ResizeReason,
    },
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Users' text is quoted and escaped, so that it cannot end the line.
        let detail = |text: &Option<String>| text.as_ref().map_or_else(String::new, |text| format!(": {text:?}"));
        match self {
            Self::StateChanged { from, to } => write!(f, "state {from} -> {to}"),
            Self::WorkerStarted { thread, reason, workers } => {
                write!(f, "worker {thread} started ({reason}), {workers} alive")
            }
            Self::WorkerStartFailed { reason, workers, error } => {
                write!(f, "no worker started ({reason}), {workers} alive{}", detail(error))
            }
            Self::WorkerIdleTimeout { thread, action } => write!(f, "worker {thread} timed out idle, {action}"),
            Self::WorkerExited { thread, reason, tasks_done, replaced } => {
                let (plural, end) =
                    (if *tasks_done == 1 { "" } else { "s" }, if *replaced { ", replaced" } else { "" });
                write!(f, "worker {thread} exited ({reason}) after {tasks_done} task{plural}{end}")
            }
            Self::TaskRejected { task, reason, action } => write!(f, "task {task:?} rejected ({reason}), {action}"),
            Self::TaskAccepted { task } => write!(f, "task {task:?} accepted"),
            Self::TaskStarted { task, wait } => write!(f, "task {task:?} started after {wait:.1?}"),
            Self::TaskFinished { task, outcome, run_time, message } if outcome.ran() => {
                write!(f, "task {task:?} {outcome} after {run_time:.1?}{}", detail(message))
            }
            Self::TaskFinished { task, outcome, .. } => write!(f, "task {task:?} {outcome}"),
            Self::CallerRunFailed { task, outcome, run_time, message } => {
                write!(f, "task {task:?} {outcome} on its caller's thread after {run_time:.1?}{}", detail(message))
            }
            Self::RunTimedOut { task } => write!(f, "task {task:?} is past its run timeout"),
            Self::LoadShedding { is_on } => write!(f, "load shedding {}", if *is_on { "began" } else { "ended" }),
            Self::Reconfigured { old, new } => f.write_str("reconfigured:").and_then(|()| old.write_changes(new, f)),
            Self::FindingBegan { code, summary, .. } => write!(f, "{code} began: {summary}"),
            Self::FindingEnded { code, lasted } => write!(f, "{code} ended after {lasted:.1?}"),
            Self::Resized { from, to, reason } => write!(f, "resized from {from} to {to} threads ({reason})"),
        }
    }
}
