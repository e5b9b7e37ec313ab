//! The counters that any thread may write, and the order in which a snapshot reads them.
//!
//! Nothing is locked against the workers, so the order is what keeps a snapshot sane under load:
//!
//! 1. Outcomes and running tasks are read before `accepted`, so they never add up to more than it.
//! 2. What has left the queue is read after `accepted`, so `queued` errs low and never exceeds the capacity.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use crossbeam_utils::atomic::AtomicCell;

use super::callers::Callers;
use super::counts::Counters;
use super::failures::FailureLog;
use super::stripes::Stripes;
use super::{Counts, Running, Stats, TaskStats, Totals, WorkerCounters};
use crate::clock::{Clock, saturating_nanos};
use crate::label::{ExitReason, IdleAction, Label, Outcome, RejectAction, RejectReason};
use crate::label::{RunState, StartFailure, StartReason};
use crate::sync::CachePadded;
use crate::task::{NAME_SLOTS, NameId, Names, Site};

pub(crate) struct PoolCounters {
    pub(crate) names: Names,
    accepted: Stripes,
    rare: Box<CachePadded<Rare>>,
}

/// Counters that a healthy pool seldom writes.
pub(crate) struct Rare {
    by_name: [NameCounters; NAME_SLOTS],
    /// Indexed by the state moved from.
    transitions: [Counters<RunState>; 5],
    pub(crate) worker_starts: Counters<StartReason>,
    pub(crate) worker_start_failures: Counters<StartFailure>,
    pub(crate) worker_idle_timeouts: Counters<IdleAction>,
    pub(crate) worker_exits: Counters<ExitReason>,
    pub(crate) reconfigurations: AtomicU64,
    /// Tasks that no worker counts as settled.
    pub(crate) settled: AtomicU64,
    /// New threads that have ended their first task, and the time from asking for each until then.
    first_runs: parking_lot::Mutex<(u64, Duration)>,
    pub(crate) failures: FailureLog,
    pub(crate) callers: Callers,
}

#[derive(Default)]
struct NameCounters {
    unrun: Counters<Outcome>,
    /// Indexed by reason.
    rejected: [Counters<RejectAction>; RejectReason::ALL.len()],
    caller_runs: Counters<Outcome>,
    /// Where the latest rejected task was submitted.
    site: AtomicCell<Option<Site>>,
    run_timeouts: AtomicU64,
    /// The most that has been reported. A task is briefly in neither the running time nor the finished time.
    busy_nanos: AtomicU64,
}

impl PoolCounters {
    pub(crate) fn new() -> Self {
        let rare = Rare {
            by_name: std::array::from_fn(|_| NameCounters::default()),
            transitions: Default::default(),
            worker_starts: Counters::default(),
            worker_start_failures: Counters::default(),
            worker_idle_timeouts: Counters::default(),
            worker_exits: Counters::default(),
            reconfigurations: AtomicU64::new(0),
            settled: AtomicU64::new(0),
            first_runs: Default::default(),
            failures: FailureLog::default(),
            callers: Callers::default(),
        };
        Self { names: Names::new(), accepted: Stripes::new(), rare: Box::new(rare.into()) }
    }

    pub(crate) fn rare(&self) -> &Rare {
        &self.rare
    }

    #[inline]
    pub(crate) fn count_accepted(&self, name: NameId) {
        self.accepted.count(name);
    }

    pub(crate) fn count_unrun(&self, name: NameId, outcome: Outcome) {
        self.rare.by_name[name.index()].unrun.count(outcome);
    }

    pub(crate) fn count_rejected(&self, name: NameId, site: Site, reason: RejectReason, action: RejectAction) {
        let counters = &self.rare.by_name[name.index()];
        counters.site.store(Some(site));
        counters.rejected[reason.index()].count(action);
    }

    pub(crate) fn count_caller_run(&self, name: NameId, outcome: Outcome) {
        self.rare.by_name[name.index()].caller_runs.count(outcome);
    }

    pub(crate) fn count_first_run(&self, start_up_and_run: Duration) {
        let (count, total) = &mut *self.rare.first_runs.lock();
        (*count, *total) = (*count + 1, total.saturating_add(start_up_and_run));
    }

    /// How many new threads have been started for a task and have ended it, and how long that took them in all.
    pub(crate) fn first_runs(&self) -> (u64, Duration) {
        *self.rare.first_runs.lock()
    }

    pub(crate) fn count_run_timeout(&self, name: NameId) {
        self.rare.by_name[name.index()].run_timeouts.fetch_add(1, AcqRel);
    }

    pub(crate) fn count_transition(&self, from: RunState, to: RunState) {
        self.rare.transitions[from.index()].count(to);
    }

    pub(crate) fn accepted(&self) -> u64 {
        self.accepted.by_name().iter().sum()
    }

    /// Reads everything about tasks and workers into `stats`. `retired` covers the workers that `workers` does not.
    pub(crate) fn read_into(&self, stats: &mut Stats, retired: &Totals, workers: &[&WorkerCounters], clock: &Clock) {
        let rare = self.rare();
        // Rule 1.
        let unrun = rare.by_name.each_ref().map(|name| name.unrun.read());
        let mut totals = retired.clone();
        workers.iter().for_each(|worker| totals.add_finished(worker));
        // Before the running tasks, or one that ends meanwhile would be given time that it did not have.
        let now = clock.now();
        let running: Vec<Running> = workers.iter().filter_map(|worker| worker.running()).collect();
        let accepted = self.accepted.by_name();
        // Rule 2.
        workers.iter().for_each(|worker| totals.add_taken(worker));

        for (id, name) in self.names.in_use() {
            let (index, counters) = (id.index(), &rare.by_name[id.index()]);
            let ran = std::mem::take(totals.of(index));
            let ages = || running.iter().filter(|task| task.name == id).map(|task| now.since(task.since));
            let busy = saturating_nanos(ran.run.sum() + ages().sum::<Duration>());
            let finished = |outcome: Outcome| ran.outcomes.get(outcome.index()).copied();
            stats.tasks.push(TaskStats {
                name: name.to_owned(),
                queued: accepted[index].saturating_sub(ran.taken + counters.unrun.read().total()) as usize,
                running: ages().count(),
                oldest_running: ages().max().unwrap_or_default(),
                accepted: accepted[index],
                finished: Counts::from_fn(Outcome::ALL.iter().copied(), |outcome| {
                    finished(outcome).unwrap_or_else(|| unrun[index].get(outcome))
                }),
                rejected: Counts::from_fn(RejectReason::possible_actions(), |(reason, action)| {
                    counters.rejected[reason.index()].get(action)
                }),
                caller_runs: Counts::from_fn(Outcome::of_runs(), |outcome| counters.caller_runs.get(outcome)),
                held: 0,
                site: ran.site.or(counters.site.load()),
                abandoned: ran.abandoned,
                abandoned_time: ran.abandoned_time,
                run_timeouts: counters.run_timeouts.load(Acquire),
                busy: Duration::from_nanos(counters.busy_nanos.fetch_max(busy, Relaxed).max(busy)),
                run_time: ran.run,
                schedule: None,
            });
        }
        stats.wait_time = totals.wait;
        stats.state_transitions =
            Counts::from_fn(RunState::TRANSITIONS, |(from, to)| rare.transitions[from.index()].get(to));
        stats.worker_starts = rare.worker_starts.read();
        stats.worker_start_failures = rare.worker_start_failures.read();
        stats.worker_idle_timeouts = rare.worker_idle_timeouts.read();
        stats.worker_exits = rare.worker_exits.read();
        stats.reconfigurations = rare.reconfigurations.load(Acquire);
        stats.sum_tasks();
    }
}
