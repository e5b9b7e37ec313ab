//! Running one task on a worker: Java's `runWorker`. Its end follows the steps in `engine::completion`.
//!
//! Where admission looks for free workers, the worker counts as free before the result is visible, so that whoever has
//! the result can hand it the next task. If no user code follows the task, it counts as free even before the outcome is
//! counted, for a caller who watches the counters instead.

use super::{Exit, WorkerLoop, exit};
use crate::callback::Payload;
use crate::clock::Stamp;
use crate::engine::completion::{self, Counters};
use crate::engine::holding::schedule;
use crate::engine::{FirstTask, helper, lifecycle, release, snapshot, spawn, watch};
use crate::event::Routine;
use crate::label::Outcome;
use crate::queue::{Ran, Turn};
use crate::stats::Running;
use crate::sync::Release;
use crate::task::{self, Attachments, Body, Ending, Entry, NameId, Runner, TaskLabel, Timeout, Took, Tracked};

/// A worker looks at the queue's depth at most this often, since that takes a cache line from the producers.
const SAMPLE_GAP_NANOS: u64 = 20_000;
/// If the next task arrived later than this, spinning for it would have been waste.
const SPIN_GAP_NANOS: u64 = 50_000;

impl<'a> WorkerLoop<'a> {
    /// Runs the task that the worker was started for.
    pub(super) fn run_first(&mut self, task: FirstTask) -> Exit<'a> {
        let (submitted, exit) = (task.0.stamp, self.run_claimed(task));
        self.engine.counters.count_first_run(submitted.elapsed());
        exit
    }

    /// Runs a task that was claimed and taken a while ago.
    pub(super) fn run_claimed(&mut self, (mut entry, turn): FirstTask) -> Exit<'a> {
        let start = self.engine.now();
        self.worker.counters.restart(start);
        self.run_any(&mut entry, start, turn)
    }

    /// Runs or otherwise ends an entry that has left the queue. It is lent, since a move would copy it.
    #[inline(always)]
    pub(super) fn run_popped(&mut self, popped: &mut Option<Entry>, turn: Option<Turn>) -> Exit<'a> {
        let start = self.claim(popped, turn)?;
        match (popped.as_mut()?, turn) {
            // Most tasks are like this. They get a copy of `run` from which the compiler leaves the rest out.
            (entry, None) if entry.attachments.is_empty() => self.run(entry, None, start, None),
            (entry, turn) => self.run_any(entry, start, turn),
        }
    }

    /// Gives the time that its run starts, unless it has been dealt with otherwise.
    #[inline(always)]
    pub(super) fn claim(&mut self, popped: &mut Option<Entry>, turn: Option<Turn>) -> Option<Stamp> {
        let (engine, entry) = (self.engine, popped.as_mut()?);
        let now = self.last_end.take().unwrap_or_else(|| engine.now());
        if turn.is_none() && engine.limits.takes_turns(engine.limits.sizes(), entry.name()) {
            // It was queued before it needed a turn.
            let (first_look, entry) = (entry.first_look(), popped.take()?);
            self.worker.taker.show(None);
            engine.queue.with_turns(|turns, _| engine.queue.adopt(turns, entry));
            helper::look_by(engine, first_look);
            return None;
        }
        if entry.expires_at() <= now || !entry.claim_to_run(&self.worker.context) {
            self.worker.taker.show(None);
            self.prepare_for_user_code();
            release::pass_over(engine, popped.take()?, turn);
            return None;
        }
        Some(self.take(Running { name: entry.name(), site: entry.site, since: entry.stamp }, now))
    }

    /// Moves a claimed task, queued at `task.since`, out of the queue's counts. Gives the time that its run starts.
    #[inline(always)]
    fn take(&mut self, task: Running, now: Stamp) -> Stamp {
        let (engine, mut start) = (self.engine, now.max(task.since));
        // Before the release, so that a snapshot never shows more queued than the capacity.
        self.worker.counters.take(Running { since: start, ..task });
        if start.nanos_since(self.last_sample) >= SAMPLE_GAP_NANOS {
            self.last_sample = start;
            snapshot::sample_depth(engine, start);
            // A worker with a backlog never sleeps, and may be the only thread that can retry a monitor that did not start.
            watch::report_activity(engine);
        }
        if std::mem::take(&mut self.is_free) {
            engine.queue.capacity.release_by_free_worker()
        } else {
            engine.queue.capacity.release()
        }
        if let Some(idle_since) = self.idle_since.take() {
            self.should_spin = task.since.nanos_since(idle_since) < SPIN_GAP_NANOS;
            (self.timed_since, self.is_kept_for_timers, self.streak) = (None, false, 0);
        }
        self.streak += 1;
        if self.streak == 1 {
            watch::report_activity(engine);
            self.finish_starting();
        }
        // A wake-up is a system call, which belongs to the task's wait and not to its run.
        if self.stop_searching() | self.offer_room() {
            start = engine.now();
            self.worker.counters.restart(start);
        }
        start
    }

    #[inline(never)]
    fn run_any(&mut self, entry: &mut Entry, start: Stamp, turn: Option<Turn>) -> Exit<'a> {
        let attachments = &mut std::mem::take(&mut entry.attachments);
        self.run(entry, Some(attachments), start, turn)
    }

    /// Runs a task that has been claimed and taken. `its` are its attachments.
    #[inline(always)]
    fn run(&mut self, entry: &mut Entry, its: Option<&mut Attachments>, start: Stamp, turn: Option<Turn>) -> Exit<'a> {
        let (engine, worker, wait_nanos) = (self.engine, self.worker, start.nanos_since(entry.stamp));
        worker.counters.record_wait(wait_nanos);
        let has_spawned = engine.timers.is_some() && schedule::relieve_last_free_worker(engine);
        let is_awaited = turn.is_some() && engine.blocked.is_any_over_a_limit();
        if let Some(its) = its.as_ref().filter(|_| is_awaited) {
            engine.blocked.offer_turn(its.ticket(entry.name()), &engine.guard);
        }
        let (name, timeout, options) = (entry.name(), entry.timeouts.run, its.as_ref().and_then(|its| its.options()));
        let (label, deadline) = options.map_or((None, None), |options| (options.label.clone(), options.deadline));
        let is_delayed = has_spawned || is_awaited;
        let runner = &mut Run {
            worker: self,
            name,
            label,
            start,
            wait_nanos,
            timeout,
            deadline,
            is_delayed,
            ran: Ran::default(),
        };
        let context = (its, &engine.propagators[..]);
        let (outcome, panic) = task::run(&mut entry.body, context, &worker.context, &engine.guard, runner);
        let ran = runner.ran;
        if panic.is_none() {
            self.become_free_for_handoff();
        }
        match turn {
            Some(turn) => self.pass_turn_on(turn, ran),
            None => worker.taker.show(None),
        }
        if let Body::Tracked(task) = &entry.body {
            self.publish(&**task, outcome);
        }
        self.move_on(panic)
    }

    #[inline(never)]
    fn pass_turn_on(&mut self, turn: Turn, ran: Ran) {
        let engine = self.engine;
        let (ticket, has_released) = engine.queue.lock_turns().end_turn(turn, Some(ran), &engine.queue.capacity);
        if has_released {
            // This worker is about to look for a task, so the one that is now ready need not wake another.
            if !self.search() {
                engine.idle.wake_for_work();
            }
        }
        let spare = usize::from(!self.is_free);
        if spawn::wanted_for_backlog(engine, spare) > 0 || engine.blocked.is_any_over_a_limit() {
            self.prepare_for_user_code();
            spawn::start_for_backlog(engine, spare);
            engine.blocked.offer_turn(ticket, &engine.guard);
        }
    }

    #[inline]
    fn publish(&mut self, task: &dyn Tracked, outcome: Outcome) {
        let (guard, last_end) = (&self.engine.guard, self.last_end.take());
        // A caller who joins each task submits the next at once. Finding a searcher, it need not wake another worker.
        if self.streak == 1 && self.begin_search() && task.control().publish_quietly(guard) {
            return;
        }
        let has_woken = self.stop_searching();
        match task.finish(outcome, guard) {
            Took::NoTime => self.last_end = last_end.filter(|_| !has_woken),
            Took::AnyTime => self.has_woken_callers = true,
        }
    }

    /// Other pools need not know that a worker is free until it parks, which spares them a shared write per task.
    #[inline(always)]
    fn become_free_for_handoff(&mut self) {
        let sizes = self.engine.limits.sizes();
        if sizes.prefers_free_workers() && self.engine.state.word.load().workers() <= sizes.max() {
            self.become_free();
        }
    }

    /// The last step of a task's end. `panic` is that of a task with no handle, which ends its worker.
    #[inline(always)]
    fn move_on(&mut self, panic: Option<Payload>) -> Exit<'a> {
        if let Some(payload) = panic {
            return self.end_with_panic(payload);
        }
        self.become_free_for_handoff();
        if self.is_free {
            self.offer_room();
        }
        self.worker.counters.settle();
        None
    }

    #[cold]
    fn end_with_panic(&mut self, payload: Payload) -> Exit<'a> {
        self.prepare_for_user_code();
        self.engine.guard.discard(payload);
        let exit = self.exit_after_panic();
        self.worker.is_dying.store(false, Release);
        // Last, so that an idle pool has its replacement. By now this worker's counters may have been retired.
        lifecycle::settle_elsewhere(self.engine);
        exit
    }
}

/// What a worker does around a task's closure.
struct Run<'w, 'a> {
    worker: &'w mut WorkerLoop<'a>,
    name: NameId,
    label: Option<TaskLabel>,
    start: Stamp,
    wait_nanos: u64,
    timeout: Timeout,
    deadline: Option<Stamp>,
    ran: Ran,
    /// Whether the pool has done slow work since `start`, which must then be read again. A context is part of the run.
    is_delayed: bool,
}

impl Runner for Run<'_, '_> {
    #[inline(always)]
    fn now(&self) -> Stamp {
        self.worker.engine.now()
    }

    #[inline(always)]
    fn starting(&mut self) -> Stamp {
        let (engine, worker, wait_nanos) = (self.worker.engine, self.worker.worker, self.wait_nanos);
        let has_listeners = engine.events.has_listeners();
        if has_listeners {
            let step = Routine::Started { wait_nanos };
            engine.notify([engine.record_routine(step, self.name, self.label.as_ref(), self.start)]);
        }
        if self.is_delayed || has_listeners {
            self.start = engine.now();
            worker.counters.restart(self.start);
        }
        let deadline = self.timeout.after(self.start, 1).min(self.deadline.unwrap_or(Stamp::NEVER));
        helper::begin_run(engine, &worker.context, (self.name, &self.label), deadline);
        self.start
    }

    #[inline(always)]
    fn ended(&mut self, ending: Ending) {
        let (engine, worker) = (self.worker.engine, self.worker.worker);
        self.ran = Ran { at: ending.at, nanos: ending.run_nanos };
        if ending.is_fatal {
            worker.is_dying.store(exit::reason(engine).is_none(), Release);
        } else if !ending.has_clean_up && !engine.events.has_listeners() {
            self.worker.become_free_for_handoff();
            self.worker.last_end = Some(ending.at);
        }
        if let Some(event) =
            completion::record(engine, Counters::Worker(&worker.counters), (self.name, self.label.as_ref()), ending)
        {
            self.worker.last_end = None;
            engine.notify([event]);
        }
    }
}
