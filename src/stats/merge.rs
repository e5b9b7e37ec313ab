//! Adding snapshots up: the names within a pool, and the pools that share a name.

use std::time::{Duration, UNIX_EPOCH};

use super::{Counts, Histogram, ScheduleStats, Stats, TaskStats};
use crate::label::{Label, Outcome, RunState};

fn add_options<T>(a: Option<T>, b: Option<T>, add: fn(T, T) -> T) -> Option<T> {
    [a, b].into_iter().flatten().reduce(add)
}

impl Stats {
    /// Sets the pool's totals from its tasks' numbers.
    pub(crate) fn sum_tasks(&mut self) {
        let tasks = || self.tasks.iter();
        let finished = |outcome| tasks().map(|task| task.finished.get(outcome)).sum();
        self.queued = tasks().map(|task| task.queued).sum();
        self.held = tasks().map(|task| task.held).sum();
        self.active_threads = tasks().map(|task| task.running).sum();
        self.accepted = tasks().map(|task| task.accepted).sum();
        self.rejected = tasks().map(|task| task.rejected.total()).sum();
        self.succeeded = finished(Outcome::Succeeded);
        self.failed = finished(Outcome::Failed);
        self.panicked = finished(Outcome::Panicked);
        self.interrupted = finished(Outcome::Interrupted);
        self.cancelled = finished(Outcome::Cancelled);
        self.evicted = finished(Outcome::Evicted);
        self.expired = finished(Outcome::Expired);
        self.drained = finished(Outcome::Drained);
        self.busy = tasks().map(|task| task.busy).sum();
        self.run_time = Histogram::default();
        tasks().for_each(|task| self.run_time.add(&task.run_time));
    }

    /// Adds another pool's counters, and none of its gauges.
    pub(crate) fn add_counters(&mut self, other: &Self) {
        self.wait_time.add(&other.wait_time);
        self.cpu = add_options(self.cpu, other.cpu, Duration::saturating_add);
        self.submit_blocked += other.submit_blocked;
        self.state_transitions.add(&other.state_transitions);
        self.worker_starts.add(&other.worker_starts);
        self.worker_start_failures.add(&other.worker_start_failures);
        self.worker_idle_timeouts.add(&other.worker_idle_timeouts);
        self.worker_exits.add(&other.worker_exits);
        self.reconfigurations += other.reconfigurations;
        self.events_dropped += other.events_dropped;
        self.callback_panics += other.callback_panics;
        self.incidents += other.incidents;
        self.findings.add_counters(&other.findings);
        other.tasks.iter().for_each(|task| self.counterpart(task).add_counters(task));
        self.sum_tasks();
    }

    /// Adds another pool's gauges, and none of its counters.
    pub(crate) fn add_gauges(&mut self, other: &Self) {
        self.state = self.state.min(other.state);
        self.pools.add(&other.pools);
        self.threads += other.threads;
        self.largest_threads += other.largest_threads;
        self.core_threads += other.core_threads;
        self.max_threads += other.max_threads;
        self.effective_threads = add_options(self.effective_threads, other.effective_threads, usize::saturating_add);
        self.wait_target = self.wait_target.max(other.wait_target);
        self.expects_backlog |= other.expects_backlog;
        self.findings.add_gauges(&other.findings);
        self.keep_alive = self.keep_alive.max(other.keep_alive);
        self.queue_capacity = add_options(self.queue_capacity, other.queue_capacity, usize::saturating_add);
        self.queue_peak += other.queue_peak;
        self.oldest_queued = self.oldest_queued.max(other.oldest_queued);
        self.blocked_submitters += other.blocked_submitters;
        self.is_shedding |= other.is_shedding;
        self.scheduled = add_options(self.scheduled, other.scheduled, usize::saturating_add);
        other.tasks.iter().for_each(|task| self.counterpart(task).add_gauges(task));
        self.sum_tasks();
    }

    /// Stops counting the pool that `Stats::empty` stands for, before the gauges of real ones are added.
    pub(crate) fn clear_pools(&mut self) {
        self.pools = Counts::from_fn(RunState::ALL.iter().copied(), |_| 0);
    }

    fn counterpart(&mut self, task: &TaskStats) -> &mut TaskStats {
        let place = self.tasks.iter().position(|known| known.name == task.name).unwrap_or(self.tasks.len());
        if place == self.tasks.len() {
            self.tasks.push(task.blank());
        }
        &mut self.tasks[place]
    }
}

impl TaskStats {
    fn blank(&self) -> Self {
        Self {
            name: self.name.clone(),
            queued: 0,
            running: 0,
            oldest_running: Duration::ZERO,
            accepted: 0,
            finished: Counts::from_fn(self.finished.iter().map(|(label, _)| label), |_| 0),
            rejected: Counts::from_fn(self.rejected.iter().map(|(labels, _)| labels), |_| 0),
            caller_runs: Counts::from_fn(Outcome::of_runs(), |_| 0),
            held: 0,
            site: None,
            abandoned: 0,
            abandoned_time: Duration::ZERO,
            run_timeouts: 0,
            busy: Duration::ZERO,
            run_time: Histogram::default(),
            schedule: None,
        }
    }

    fn schedule_mut(&mut self) -> &mut ScheduleStats {
        let blank = ScheduleStats { active: 0, missed_ticks: 0, period: None, start: None, last_success: None };
        self.schedule.get_or_insert(blank)
    }

    fn add_counters(&mut self, other: &Self) {
        self.accepted += other.accepted;
        self.finished.add(&other.finished);
        self.rejected.add(&other.rejected);
        self.caller_runs.add(&other.caller_runs);
        self.run_timeouts += other.run_timeouts;
        self.busy += other.busy;
        self.run_time.add(&other.run_time);
        if let Some(theirs) = &other.schedule {
            self.schedule_mut().missed_ticks += theirs.missed_ticks;
        }
    }

    fn add_gauges(&mut self, other: &Self) {
        self.queued += other.queued;
        self.held += other.held;
        self.running += other.running;
        self.oldest_running = self.oldest_running.max(other.oldest_running);
        if let Some(theirs) = &other.schedule {
            self.schedule_mut().add_gauges(theirs);
        }
    }
}

impl ScheduleStats {
    /// Shows the most overdue job, as a pool does among its own, so that a healthy one hides no failing one.
    fn add_gauges(&mut self, other: &Self) {
        self.active += other.active;
        let shows_other = match (self.overdue_at(), other.overdue_at()) {
            (Some(ours), Some(theirs)) => theirs < ours,
            (None, None) => other.last_success > self.last_success,
            (ours, _) => ours.is_none(),
        };
        if shows_other {
            (self.period, self.start, self.last_success) = (other.period, other.start, other.last_success);
        }
    }

    /// When two periods will have passed without a success, in Unix time. `None` if there is no job.
    fn overdue_at(&self) -> Option<Duration> {
        let since = self
            .last_success
            .or(self.start)
            .map_or(Duration::MAX, |time| time.duration_since(UNIX_EPOCH).unwrap_or_default());
        Some(since.saturating_add(self.period?.saturating_mul(2)))
    }
}
