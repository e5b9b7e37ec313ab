//! Running one task on a worker: Java's `runWorker`.
//!
//! The order at a task's end is a promise: counters, then `TaskFinished`, then the worker counts as free, and only then
//! is the result visible. With no listener to wait for, it counts as free first, so that whoever sees the task counted
//! can hand it another.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::worker::Shift;
use crate::callback::{catch, panic_message};
use crate::clock::Stamp;
use crate::event::EventKind;
use crate::label::Outcome;
use crate::raw::Job;
use crate::stats::Running;
use crate::sync::{Deadline, Release};
use crate::task::{Alarm, Body, Crash, Entry, NameId, RunEnd, Tracked, Unrun};

/// A worker looks at the queue's depth at most this often, since that takes a cache line from the producers.
const SAMPLE_GAP_NANOS: u64 = 20_000;
/// If the next task arrived later than this, spinning for it would have been waste.
const SPIN_GAP_NANOS: u64 = 50_000;

/// `Break` once the worker has exited.
type Flow = ControlFlow<()>;

impl Shift<'_> {
    pub(super) fn run_first(&mut self, entry: Entry) -> Flow {
        let start = self.core.clock.now();
        self.worker.block.restart(start);
        self.run_watched(entry, start)
    }

    /// `None` if there is no entry.
    #[inline(always)]
    pub(super) fn claim_and_run(&mut self, next: &mut Option<Entry>) -> Option<Flow> {
        let (core, entry) = (self.core, next.as_ref()?);
        if matches!(entry.body, Body::Tracked(_)) || entry.extras.is_some() || core.hub.has_listeners() {
            return next.take().map(|entry| self.claim_and_run_watched(entry));
        }
        let (name, queued_at) = (entry.name(), entry.stamp);
        let start = self.take(Running { name, site: entry.site, since: queued_at });
        self.worker.block.record_wait(core.clock.nanos_between(queued_at, start));
        let Some(Entry { body: Body::Plain(job), .. }) = next.take() else { unreachable!("it was seen to be plain") };
        Some(self.run_plain(job, name, start))
    }

    #[inline(always)]
    fn run_plain(&mut self, job: Job, name: NameId, start: Stamp) -> Flow {
        let core = self.core;
        self.worker.seat.begin_run();
        let verdict = catch(|| job.run());
        let end = core.clock.now();
        let run_end = self.worker.seat.end_run();
        let run_nanos = core.clock.nanos_between(start, end);
        if verdict.is_err() || !run_end.is_clean() || core.hub.has_listeners() {
            let verdict = verdict.map_err(Crash::Fatal);
            self.report_end(name, run_nanos, &verdict, run_end, true);
            return self.move_on(verdict);
        }
        self.fresh_stamp = Some(end);
        let became_free = self.free_up_for_handoff();
        self.worker.block.finish(name, Outcome::Succeeded, run_nanos);
        if became_free {
            self.offer_room();
        }
        self.worker.block.settle();
        Flow::Continue(())
    }

    #[inline(never)]
    fn claim_and_run_watched(&mut self, entry: Entry) -> Flow {
        let core = self.core;
        let has_expired = entry.extras.as_ref().and_then(|e| e.expiry.as_ref()).is_some_and(|(at, _)| at.has_passed());
        let unrun = match &entry.body {
            Body::Tracked(_) if has_expired => core.remove(entry, Unrun::Expired),
            Body::Tracked(task) if !task.control().start(self.worker.seat.interrupter()) => {
                core.queue.note_removed(1);
                Err(entry)
            }
            _ => {
                let start = self.take(Running { name: entry.name(), site: entry.site, since: entry.stamp });
                return self.run_watched(entry, start);
            }
        };
        self.stop_searching();
        self.fresh_stamp = None;
        match unrun {
            Ok(expired) => drop(core.conclude(expired, false)),
            Err(husk) => core.shield.discard(husk),
        }
        Flow::Continue(())
    }

    /// Moves a claimed task, queued at `task.since`, out of the queue's counts. Gives the time that its run starts.
    #[inline(always)]
    fn take(&mut self, task: Running) -> Stamp {
        let core = self.core;
        let mut start = self.fresh_stamp.take().unwrap_or_else(|| core.clock.now()).max(task.since);
        // Before the release, so that a snapshot never shows more queued than the capacity.
        self.worker.block.take(Running { since: start, ..task });
        if core.clock.nanos_between(self.last_sample, start) >= SAMPLE_GAP_NANOS {
            self.last_sample = start;
            core.sample_depth(start);
        }
        if std::mem::take(&mut self.is_free) {
            core.gate.release_by_free_worker()
        } else {
            core.gate.release()
        }
        if let Some(idle_since) = self.idle_since.take() {
            self.should_spin = core.clock.nanos_between(idle_since, task.since) < SPIN_GAP_NANOS;
            (self.timed_since, self.streak) = (None, 0);
        }
        self.streak += 1;
        // A wake-up is a system call, which belongs to the task's wait and not to its run.
        if self.stop_searching() | self.offer_room() {
            start = core.clock.now();
            self.worker.block.restart(start);
        }
        start
    }

    /// The long way, for a task with a handle, a timeout, a context or a listener.
    fn run_watched(&mut self, entry: Entry, mut start: Stamp) -> Flow {
        let (core, worker, name) = (self.core, self.worker, entry.name());
        let wait = core.clock.nanos_between(entry.stamp, start);
        worker.block.record_wait(wait);
        let started_thread = core.timer.is_some() && core.relieve_last_free_worker();
        let (run_timeout, context) = entry.extras.map(|extras| (extras.timeouts.run, extras.context)).unzip();
        let context = context.filter(|context| !context.is_empty()).map(|context| context.enter(&core.shield));
        let has_listeners = core.hub.has_listeners();
        if has_listeners {
            core.emit(EventKind::TaskStarted { task: core.names().label(name), wait: Duration::from_nanos(wait) });
        }
        if has_listeners || context.is_some() || started_thread {
            start = core.clock.now();
            worker.block.restart(start);
        }
        let alarm = run_timeout.flatten().map(|timeout| {
            core.watchdog.alarms.guard(Deadline::after(timeout), Alarm::Interrupt(worker.seat.interrupter(), name))
        });

        worker.seat.begin_run();
        let (verdict, tracked) = match entry.body {
            Body::Plain(job) => (catch(|| job.run()).map_err(Crash::Fatal), None),
            Body::Tracked(task) => (task.run(), Some(task)),
        };
        drop(alarm);
        let run_nanos = core.clock.nanos_between(start, core.clock.now());
        // A hand-off must not be promised to a worker that has a destructor still to run.
        let is_promisable = core.limits.load().uses_credit()
            && !matches!(verdict, Err(Crash::Fatal(_)))
            && !tracked.as_ref().is_some_and(|task| task.has_unwanted_result());
        let run_end = worker.seat.end_run();
        let outcome = self.report_end(name, run_nanos, &verdict, run_end, is_promisable && context.is_none());
        drop(context);

        if let Some(task) = tracked {
            if is_promisable {
                self.free_up_for_handoff();
            }
            self.publish(task, outcome);
        }
        self.move_on(verdict)
    }

    fn publish(&mut self, task: Arc<dyn Tracked>, outcome: Outcome) {
        let shield = &self.core.shield;
        // A caller who joins each task submits the next at once. Finding a searcher, it need not wake another worker.
        if self.streak == 1 && self.begin_search() && task.control().publish_quietly(shield) {
            return;
        }
        self.stop_searching();
        task.finish(outcome, shield);
        // If the handle is gone, this drops the result.
        shield.discard(task);
    }

    /// `is_last_step` if no user code follows but observers and wakers.
    fn report_end(
        &mut self,
        name: NameId,
        run_nanos: u64,
        verdict: &Result<(), Crash>,
        end: RunEnd,
        is_last_step: bool,
    ) -> Outcome {
        let (outcome, message) = match verdict {
            Err(Crash::Contained(message)) => (Outcome::Panicked, Some(message.clone())),
            Err(Crash::Fatal(payload)) => (Outcome::Panicked, Some(panic_message(payload).to_owned())),
            Ok(()) if end.failure.is_some() => (Outcome::Failed, end.failure),
            Ok(()) if end.interrupted => (Outcome::Interrupted, None),
            Ok(()) => (Outcome::Succeeded, None),
        };
        let has_listeners = self.core.hub.has_listeners();
        match verdict {
            Err(Crash::Fatal(_)) => self.worker.is_dying.store(self.core.reason_to_exit().is_none(), Release),
            _ if has_listeners || !is_last_step => {}
            _ => _ = self.free_up_for_handoff(),
        }
        self.worker.block.finish(name, outcome, run_nanos);
        if outcome.is_notable() || has_listeners {
            let (task, run_time) = (self.core.names().label(name), Duration::from_nanos(run_nanos));
            self.core.emit(EventKind::TaskFinished { task, outcome, run_time, message });
        }
        outcome
    }

    /// Other pools need not know that a worker is free until it parks, which spares them a shared write per task.
    #[inline]
    fn free_up_for_handoff(&mut self) -> bool {
        let limits = self.core.limits.load();
        limits.uses_credit() && self.core.ctl.load().workers() <= limits.max() && self.become_free()
    }

    fn move_on(&mut self, verdict: Result<(), Crash>) -> Flow {
        let Err(Crash::Fatal(payload)) = verdict else {
            self.free_up_for_handoff();
            self.offer_room();
            self.worker.block.settle();
            return Flow::Continue(());
        };
        self.core.shield.discard(payload);
        let has_exited = self.exit_after_panic();
        self.worker.is_dying.store(false, Release);
        // Last, so that a pool at rest has its replacement. By now this worker's block may have been retired.
        self.core.settle_elsewhere();
        if has_exited { Flow::Break(()) } else { Flow::Continue(()) }
    }
}
