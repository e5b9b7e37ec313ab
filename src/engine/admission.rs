//! Taking a task in: a core thread, else the queue, else a thread up to the maximum, else a refusal.
//!
//! A submitter takes its ticket and *then* reads the control word. Shutdown and a retiring worker write the control
//! word and *then* read the tickets. All four are `SeqCst`, so at least one side sees the other: the submitter gives
//! its ticket back and starts over, or the pool keeps a worker for the task.

use std::sync::{Arc, Weak};

use super::Core;
use super::limits::{Limits, UNBOUNDED};
use crate::event::{EventKind, Posted};
use crate::label::{RejectReason, StartFailure, StartReason};
use crate::raw::Job;
use crate::sync::Deadline;
use crate::task::{
    Alarm, Body, Claim, Context, Entry, NameId, Owner, Priority, Site, Ticket, Timeouts, TimerKey, Tracked, Unrun,
};

/// A task that was not taken. Nothing has been counted for it yet.
pub(crate) struct Refused {
    pub(crate) entry: Entry,
    pub(crate) reason: RejectReason,
}

enum Decision {
    Queue(Ticket),
    StartCore,
    StartOverflow,
    /// The only workers are still starting, and may yet fail.
    AwaitLaunch,
    Refuse(RejectReason),
    /// The pool changed meanwhile.
    Retry,
}

/// What one offer has been through.
#[derive(Clone, Copy, Default)]
struct Attempt {
    spawn_failed: bool,
    tired_of_waiting: bool,
}

impl Core {
    /// Attaches the submitter's context to a new task.
    #[inline]
    pub(crate) fn capture_context(&self, entry: &mut Entry) {
        if Context::is_wanted(&self.carriers) {
            if let Some(context) = Context::capture(&self.carriers, &self.shield) {
                entry.extras().context = context;
            }
        }
    }

    /// `capture_context` and `offer`, for a new task with no handle and no options. It takes `job` only once it has a
    /// ticket: moving a value that has only just been written stalls the CPU.
    #[inline(always)]
    pub(crate) fn offer_plain(&self, job: &mut Option<Job>, site: Site, name: NameId) -> Result<(), Refused> {
        let (stamp, limits) = (self.clock.now(), self.limits.load());
        let mut entry = || {
            let mut entry = Entry::new(Body::Plain(job.take().expect("a job is given")), site, name, Priority::Normal);
            entry.stamp = stamp;
            entry
        };
        if limits.has_timeouts() || self.hub.has_listeners() || Context::is_wanted(&self.carriers) {
            let mut entry = entry();
            self.capture_context(&mut entry);
            return self.offer(entry);
        }
        match self.decide(limits, Attempt::default()) {
            Decision::Queue(ticket) => {
                self.ledger.count_accepted(name);
                let mut entry = entry();
                entry.set_ticket(ticket);
                self.queue.push(entry);
                self.idle.notify();
                Ok(())
            }
            decision => self.carry_out(decision, entry()),
        }
    }

    #[inline(never)]
    pub(crate) fn offer(&self, mut entry: Entry) -> Result<(), Refused> {
        entry.stamp = self.clock.now();
        let limits = self.limits.load();
        if (limits.has_timeouts() || entry.extras.is_some()) && !self.prepare_timeouts(&mut entry) {
            return Err(Refused { entry, reason: RejectReason::SpawnFailed });
        }
        match self.decide(limits, Attempt::default()) {
            Decision::Queue(ticket) => {
                self.enqueue(entry, ticket);
                Ok(())
            }
            decision => self.carry_out(decision, entry),
        }
    }

    /// Fills in the pool's timeouts. False if the task has some and there is no thread to enforce them.
    pub(super) fn prepare_timeouts(&self, entry: &mut Entry) -> bool {
        let own = entry.extras.as_ref().map_or_else(Timeouts::default, |extras| extras.own_timeouts);
        let timeouts = own.or(self.limits.timeouts());
        if timeouts != entry.timeouts() {
            entry.extras().timeouts = timeouts;
        }
        let report = |error| self.report_start_failure(StartFailure::Spawn, Some(format!("the watchdog: {error}")));
        timeouts == Timeouts::default()
            || !self.ctl.load().is_running()
            || self.ensure_watchdog().map_err(report).is_ok()
    }

    #[inline(always)]
    fn decide(&self, limits: Limits, attempt: Attempt) -> Decision {
        let ctl = self.ctl.load();
        if !ctl.is_running() {
            return Decision::Refuse(RejectReason::Shutdown);
        }
        if ctl.workers() < limits.floor() && !attempt.spawn_failed {
            return Decision::StartCore;
        }
        let can_grow = ctl.workers() < limits.max() && !attempt.spawn_failed;
        match self.take_ticket(limits, can_grow) {
            Some((ticket, workers_needed)) => self.confirm(ticket, workers_needed, attempt),
            None if can_grow => Decision::StartOverflow,
            None if attempt.spawn_failed => Decision::Refuse(RejectReason::SpawnFailed),
            None if limits.is_handoff() => self.decide_handoff_at_rest(limits, attempt),
            None => Decision::Refuse(RejectReason::Saturated),
        }
    }

    /// A place in the queue, and how many workers it needs if that is more than the floor.
    #[inline(always)]
    fn take_ticket(&self, limits: Limits, can_grow: bool) -> Option<(Ticket, usize)> {
        let capacity = self.limits.capacity();
        if !limits.uses_credit() {
            let ticket = if capacity == UNBOUNDED { self.gate.take_unlimited() } else { self.gate.take(capacity)? };
            return Some((ticket, 0));
        }
        match self.gate.take_with_credit(0) {
            Some(ticket) => Some((ticket, 0)),
            None if can_grow || limits.is_handoff() => None,
            None => Some((self.gate.take_with_credit(capacity)?, limits.max())),
        }
    }

    /// A retiring worker stops being free before it stops being counted. It does both under the crew's lock.
    #[cold]
    fn decide_handoff_at_rest(&self, limits: Limits, attempt: Attempt) -> Decision {
        let crew = self.crew.lock();
        let (ticket, workers) = (self.gate.take_with_credit(0), self.ctl.load().workers());
        drop(crew);
        match ticket {
            Some(ticket) => self.confirm(ticket, 0, attempt),
            None if workers < limits.max() => Decision::Retry,
            None => Decision::Refuse(RejectReason::Saturated),
        }
    }

    /// The second read of the control word.
    #[inline(always)]
    fn confirm(&self, ticket: Ticket, workers_needed: usize, attempt: Attempt) -> Decision {
        let ctl = self.ctl.load();
        // A `reconfigure` that has raised the core size may have looked at the queue before this ticket.
        let workers_needed = workers_needed.max(self.limits.load().floor()).max(1);
        let has_enough = ctl.workers() >= workers_needed || attempt.spawn_failed;
        let has_worker = ctl.has_live_worker() || attempt.tired_of_waiting && !attempt.spawn_failed;
        if ctl.is_running() && has_enough && has_worker {
            return Decision::Queue(ticket);
        }
        self.give_back_ticket();
        match () {
            () if !ctl.is_running() || !has_enough => Decision::Retry,
            () if ctl.workers() > 0 && !attempt.tired_of_waiting => Decision::AwaitLaunch,
            () => Decision::Refuse(RejectReason::SpawnFailed),
        }
    }

    #[cold]
    pub(super) fn give_back_ticket(&self) {
        self.gate.release();
        self.room.wake_heads(&self.shield);
        self.try_terminate();
    }

    #[cold]
    fn carry_out(&self, mut decision: Decision, entry: Entry) -> Result<(), Refused> {
        let (mut unplaced, mut attempt) = (Some(entry), Attempt::default());
        while let Some(entry) = unplaced.take() {
            let started = match decision {
                Decision::Queue(ticket) => {
                    self.enqueue(entry, ticket);
                    break;
                }
                Decision::Refuse(reason) => return Err(Refused { entry, reason }),
                Decision::StartCore => {
                    unplaced = Some(entry);
                    self.start_core_worker(&mut unplaced)
                }
                Decision::StartOverflow => {
                    unplaced = Some(entry);
                    self.add_worker(StartReason::Overflow, self.limits.load().max(), &mut unplaced)
                }
                Decision::AwaitLaunch | Decision::Retry => {
                    attempt.tired_of_waiting |= matches!(decision, Decision::AwaitLaunch) && !self.await_launch();
                    unplaced = Some(entry);
                    Ok(())
                }
            };
            attempt.spawn_failed |= started == Err(StartFailure::Spawn);
            if unplaced.is_some() {
                decision = self.decide(self.limits.load(), attempt);
            }
        }
        Ok(())
    }

    fn start_core_worker(&self, task: &mut Option<Entry>) -> Result<(), StartFailure> {
        let limits = self.limits.load();
        let reason = if limits.core() > 0 { StartReason::Core } else { StartReason::Backlog };
        let may_overtake = limits.core() > 0 && !self.is_single;
        let first = if may_overtake || self.gate.pending() == 0 { task } else { &mut None };
        self.add_worker(reason, limits.floor(), first)
    }

    /// Counts a task as taken. Runs no user code.
    #[inline]
    pub(super) fn record_accepted(&self, name: NameId) -> Option<Posted> {
        self.ledger.count_accepted(name);
        self.hub.has_listeners().then(|| self.post_accepted(name))
    }

    #[inline(never)]
    fn post_accepted(&self, name: NameId) -> Posted {
        self.hub.post(EventKind::TaskAccepted { task: self.names().label(name) })
    }

    #[inline]
    pub(super) fn enqueue(&self, entry: Entry, ticket: Ticket) {
        let accepted = self.record_accepted(entry.name());
        let cancelled = self.file(entry, ticket);
        self.announce(accepted);
        if let Some(husk) = cancelled {
            self.write_off(husk);
        }
    }

    /// Puts an accepted task in the queue, and runs no user code. Gives it back, counted, if it was cancelled on its
    /// way here.
    pub(super) fn file(&self, mut entry: Entry, ticket: Ticket) -> Option<(Entry, Option<Posted>)> {
        entry.set_ticket(ticket);
        let mut expiry = None;
        if let Some(timeout) = entry.timeouts().queue {
            let task;
            (entry, task) = entry.into_tracked();
            expiry = Some((Deadline::after(timeout), Alarm::Expire(Arc::downgrade(&task))));
        }
        if matches!(&entry.body, Body::Tracked(task) if !self.attach(&**task, entry.name(), None)) {
            let posted = self.vacate(entry.name(), Unrun::Cancelled);
            return Some((entry, posted));
        }
        if let Some((deadline, alarm)) = expiry {
            entry.extras().expiry = Some((deadline, self.watchdog.alarms.guard(deadline, alarm)));
        }
        self.queue.push(entry);
        self.idle.notify();
        None
    }

    /// Tells a tracked task where it waits. False if it has been cancelled.
    #[inline]
    pub(super) fn attach(&self, task: &dyn Tracked, name: NameId, timer_key: Option<TimerKey>) -> bool {
        task.control().attach(Claim { pool: self.id, name, timer_key }, self.me.clone() as Weak<dyn Owner>)
    }
}
