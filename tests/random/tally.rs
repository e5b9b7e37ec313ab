//! Events and counters, brought to one form.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use glasspool::{Event, EventKind, ExitReason, IdleAction, Outcome, RejectAction, RejectReason, RunState};
use glasspool::{StartFailure, StartReason, Stats};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Transition {
    State(RunState, RunState),
    WorkerStarted(StartReason),
    WorkerStartFailed(StartFailure),
    IdleTimeout(IdleAction),
    WorkerExited(ExitReason),
    Rejected(Arc<str>, RejectReason, RejectAction),
    Accepted(Arc<str>),
    Started,
    Finished(Arc<str>, Outcome),
    CallerRunFailed(Arc<str>, Outcome),
    RunTimedOut(Arc<str>),
    Reconfigured,
}

/// It holds no zeros.
pub type Transitions = HashMap<Transition, u64>;

#[derive(Default)]
pub struct Tally {
    pub heard: Transitions,
    /// Every sequence number below this has been heard, and so have those in `ahead`.
    unbroken: u64,
    ahead: BTreeSet<u64>,
}

impl Tally {
    pub fn add(&mut self, event: &Event) {
        let is_new = event.sequence() >= self.unbroken && self.ahead.insert(event.sequence());
        assert!(is_new, "a sequence number was used twice: {event}");
        while self.ahead.remove(&self.unbroken) {
            self.unbroken += 1;
        }
        // These come from the monitor or the watchdog, and no counter in `Stats` stands for them.
        use EventKind::{FindingBegan, FindingEnded, LoadShedding, Resized};
        if !matches!(event.kind(), FindingBegan { .. } | FindingEnded { .. } | LoadShedding { .. } | Resized { .. }) {
            *self.heard.entry(transition(event.kind())).or_default() += 1;
        }
    }
}

fn transition(kind: &EventKind) -> Transition {
    match kind {
        EventKind::StateChanged { from, to, .. } => Transition::State(*from, *to),
        EventKind::WorkerStarted { reason, .. } => Transition::WorkerStarted(*reason),
        EventKind::WorkerStartFailed { reason, .. } => Transition::WorkerStartFailed(*reason),
        EventKind::WorkerIdleTimeout { action, .. } => Transition::IdleTimeout(*action),
        EventKind::WorkerExited { reason, .. } => Transition::WorkerExited(*reason),
        EventKind::TaskRejected { task, reason, action, .. } => Transition::Rejected(task.clone(), *reason, *action),
        EventKind::TaskAccepted { task, .. } => Transition::Accepted(task.clone()),
        EventKind::TaskStarted { .. } => Transition::Started,
        EventKind::TaskFinished { task, outcome, .. } => Transition::Finished(task.clone(), *outcome),
        EventKind::CallerRunFailed { task, outcome, .. } => Transition::CallerRunFailed(task.clone(), *outcome),
        EventKind::RunTimedOut { task, .. } => Transition::RunTimedOut(task.clone()),
        EventKind::Reconfigured { .. } => Transition::Reconfigured,
        other => panic!("no counter is known for {other:?}"),
    }
}

pub fn counted(stats: &Stats) -> Transitions {
    let mut all =
        vec![(Transition::Started, stats.wait_time.count()), (Transition::Reconfigured, stats.reconfigurations)];
    all.extend(stats.state_transitions.iter().map(|((from, to), n)| (Transition::State(from, to), n)));
    all.extend(stats.worker_starts.iter().map(|(reason, n)| (Transition::WorkerStarted(reason), n)));
    all.extend(stats.worker_start_failures.iter().map(|(reason, n)| (Transition::WorkerStartFailed(reason), n)));
    all.extend(stats.worker_idle_timeouts.iter().map(|(action, n)| (Transition::IdleTimeout(action), n)));
    all.extend(stats.worker_exits.iter().map(|(reason, n)| (Transition::WorkerExited(reason), n)));
    for task in &stats.tasks {
        let name = Arc::<str>::from(&*task.name);
        all.extend(task.rejected.iter().map(|((why, action), n)| (Transition::Rejected(name.clone(), why, action), n)));
        all.extend(task.finished.iter().map(|(outcome, n)| (Transition::Finished(name.clone(), outcome), n)));
        let failures = task.caller_runs.iter().filter(|(outcome, _)| *outcome != Outcome::Succeeded);
        all.extend(failures.map(|(outcome, n)| (Transition::CallerRunFailed(name.clone(), outcome), n)));
        all.push((Transition::RunTimedOut(name.clone()), task.run_timeouts));
        all.push((Transition::Accepted(name), task.accepted));
    }
    all.into_iter().filter(|&(_, n)| n > 0).collect()
}
