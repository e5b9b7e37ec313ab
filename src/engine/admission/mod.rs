//! Taking a task in.
//!
//! [`offer`] asks `decision` where the task goes and carries that out. A task that is refused comes back to the pool's
//! rejection policy, which uses `waiting` to wait for room, and `refusal` to count it or to evict another.

mod blocked;
mod capacity;
mod decision;
pub(crate) mod refusal;
pub(crate) mod waiting;

pub(super) use blocked::BlockedSubmitters;
pub(crate) use blocked::Obstacle;
pub(crate) use capacity::Capacity;
use decision::{Afterwards, Attempt, Decider, Decision};

use super::Engine;
use super::completion::{self, Origin};
use super::deadlines::watchdog;
use super::holding::late_check;
use super::holding::turn_taking::{self, Admission};
use super::limits::Sizes;
use super::state::lifecycle;
use super::workers::spawn;
use crate::clock::Stamp;
use crate::event::{PendingEvent, Routine};
use crate::label::{RejectReason, StartFailure, StartReason};
use crate::sync::{SeqCst, fence};
use crate::task::{Attachments, Body, Context, Entry, NameId, Offered, Permit, Place, Position};

/// A task that was not taken. Nothing has been counted for it yet.
pub(crate) struct Refused {
    pub(crate) entry: Entry,
    pub(crate) reason: RejectReason,
    /// What would have to make way for it, if waiting could help.
    pub(crate) obstacle: Option<Obstacle>,
}

impl Refused {
    pub(super) fn new(entry: Entry, reason: RejectReason) -> Self {
        Self { entry, reason, obstacle: (reason == RejectReason::Saturated).then_some(Obstacle::Full) }
    }
}

/// Whether an offer may wait while a thread starts. It matters only where user code takes part in a start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    MayBlock,
    MustNotBlock,
}

/// Attaches the submitter's context to a new task.
#[inline]
pub(crate) fn capture_context(engine: &Engine, attachments: &mut Attachments) {
    if Context::is_wanted(&engine.propagators) {
        attachments.set_context(Context::capture(&engine.propagators, &engine.guard));
    }
}

#[inline(never)]
pub(crate) fn offer(engine: &Engine, entry: Entry) -> Result<(), Refused> {
    offer_in_place(engine, &mut entry.into(), Caller::MayBlock)
}

#[inline(always)]
pub(crate) fn offer_in_place(engine: &Engine, offered: &mut Offered, caller: Caller) -> Result<(), Refused> {
    let (entry, sizes) = (offered.entry(), engine.limits.sizes());
    entry.stamp = Stamp::now();
    if !watchdog::can_enforce_timeouts(engine, entry, sizes) {
        return Err(Refused::new(offered.take(), RejectReason::SpawnFailed));
    }
    if turn_taking::applies_to(engine, entry, sizes) {
        return offer_in_turn(engine, offered, sizes, caller);
    }
    place(engine, offered, sizes, caller)
}

#[inline(never)]
fn offer_in_turn(engine: &Engine, offered: &mut Offered, sizes: Sizes, caller: Caller) -> Result<(), Refused> {
    if engine.holding.key_check.is_late() && late_check::suits(offered.entry().tag, sizes) {
        match decider(engine).decide(sizes, Attempt::default()) {
            Decision::Queue(permit, sizes) => {
                offered.entry().tag.set_unchecked(true);
                enqueue(engine, offered, permit, sizes);
                return Ok(());
            }
            Decision::Refuse(reason) => return Err(Refused::new(offered.take(), reason)),
            Decision::GiveBack(_) => give_back_permit(engine),
            Decision::Retry | Decision::StartCore | Decision::StartOverflow => {}
        }
    }
    match turn_taking::admit(engine, offered.take(), sizes) {
        Admission::Held => Ok(()),
        Admission::Refused(refused) => Err(refused),
        Admission::HasTurn(entry) => place(engine, &mut entry.into(), sizes, caller).map_err(|mut refused| {
            turn_taking::give_up(engine, &mut refused.entry);
            refused
        }),
    }
}

/// Gives a runnable task to a new thread or to the queue.
#[inline(always)]
fn place(engine: &Engine, offered: &mut Offered, sizes: Sizes, caller: Caller) -> Result<(), Refused> {
    match decider(engine).decide(sizes, Attempt::default()) {
        Decision::Queue(permit, sizes) => {
            enqueue(engine, offered, permit, sizes);
            Ok(())
        }
        decision => carry_out(engine, decision, offered.take(), caller),
    }
}

#[inline(always)]
fn decider(engine: &Engine) -> Decider<'_> {
    Decider { word: &engine.state.word, limits: &engine.limits, capacity: &engine.capacity, workers: &engine.workers }
}

/// Goes on deciding until the task is taken or refused.
#[cold]
fn carry_out(engine: &Engine, mut decision: Decision, mut entry: Entry, caller: Caller) -> Result<(), Refused> {
    let mut attempt = Attempt::default();
    let would_block = caller == Caller::MustNotBlock && engine.spawner.runs_user_code();
    let slow_start = |entry| Refused { entry, reason: RejectReason::Saturated, obstacle: Some(Obstacle::SlowStart) };
    loop {
        match decision {
            Decision::Queue(permit, sizes) => {
                enqueue(engine, &mut entry.into(), permit, sizes);
                return Ok(());
            }
            Decision::Refuse(reason) => return Err(Refused::new(entry, reason)),
            Decision::Retry => {}
            Decision::StartCore | Decision::StartOverflow if would_block => return Err(slow_start(entry)),
            Decision::StartCore | Decision::StartOverflow => {
                let mut first = Some(entry);
                let started = start_worker(engine, matches!(decision, Decision::StartCore), &mut first);
                attempt.spawn_failed |= started == Err(StartFailure::Spawn);
                let Some(unplaced) = first else { return Ok(()) };
                entry = unplaced;
            }
            Decision::GiveBack(afterwards) => {
                give_back_permit(engine);
                match afterwards {
                    Afterwards::Retry => {}
                    Afterwards::AwaitSpawn if would_block => return Err(slow_start(entry)),
                    Afterwards::AwaitSpawn => attempt.has_timed_out |= !spawn::await_pending(engine),
                    Afterwards::RefuseForWantOfThread => return Err(Refused::new(entry, RejectReason::SpawnFailed)),
                }
            }
        }
        decision = decider(engine).decide(engine.limits.sizes(), attempt);
    }
}

/// Takes the task out of `task` if the new worker will run it first.
fn start_worker(engine: &Engine, is_below_floor: bool, task: &mut Option<Entry>) -> Result<(), StartFailure> {
    let sizes = engine.limits.sizes();
    if !is_below_floor {
        return spawn::add_worker(engine, StartReason::Overflow, sizes.max(), task);
    }
    let is_core = sizes.floor() == sizes.core() || engine.state.word.load().workers() < sizes.core();
    let reason = if is_core { StartReason::Core } else { StartReason::Backlog };
    // As in Java, a task that starts a core thread overtakes the queue.
    let may_overtake = sizes.core() > 0 && !engine.limits.is_single();
    let first = if may_overtake || engine.capacity.pending() == 0 { task } else { &mut None };
    spawn::add_worker(engine, reason, sizes.floor(), first)
}

/// Others may have been refused, or the pool kept from ending, on account of the permit.
#[cold]
pub(super) fn give_back_permit(engine: &Engine) {
    engine.capacity.release();
    engine.blocked.offer_room(&engine.guard);
    lifecycle::try_terminate(engine);
}

/// Counts a task as taken, at the time `now` gives. Runs no user code.
#[inline(always)]
pub(super) fn record_accepted(engine: &Engine, name: NameId, now: impl FnOnce() -> Stamp) -> Option<PendingEvent> {
    engine.counters.count_accepted(name);
    engine.events.has_listeners().then(|| record_accepted_event(engine, name, now()))
}

#[inline(never)]
fn record_accepted_event(engine: &Engine, name: NameId, at: Stamp) -> PendingEvent {
    engine.record_routine(Routine::Accepted, name, at)
}

#[inline(always)]
fn enqueue(engine: &Engine, offered: &mut Offered, permit: Permit, sizes: Sizes) {
    let entry = offered.entry();
    let accepted = record_accepted(engine, entry.name(), || entry.stamp);
    let is_unchecked = entry.tag.is_unchecked();
    let cancelled = put_in_queue(engine, offered, permit, sizes);
    if is_unchecked {
        late_check::after_push(engine);
    }
    engine.notify(accepted);
    if let Some(cancelled) = cancelled {
        cancelled.finish(engine, completion::Disposal::Drop);
    }
}

/// Puts an accepted task in the queue, and runs no user code. If it was cancelled on its way here, it is counted as such
/// instead, and the caller must finish its ending.
#[inline(always)]
pub(super) fn put_in_queue(
    engine: &Engine,
    offered: &mut Offered,
    permit: Permit,
    sizes: Sizes,
) -> Option<Box<completion::Removed>> {
    let entry = offered.entry();
    entry.tag.set_permit(permit);
    if !begin_wait(engine, entry, Position::Queue) {
        return Some(Box::new(completion::remove_resolved(engine, offered.take(), Origin::Queue)));
    }
    let stamp = entry.stamp;
    engine.queue.lane_for(entry.tag).push(|| offered.take());
    after_push(engine, stamp, sizes);
    None
}

/// Sets the task's own deadline going, if it has one, and lets its handle find it at `position`. False if its task has
/// been cancelled.
#[inline(always)]
#[must_use]
pub(super) fn begin_wait(engine: &Engine, entry: &mut Entry, position: Position) -> bool {
    let timeouts =
        entry.attachments.extras().map(|extras| extras.own_timeouts.or(extras.pool_timeouts.unwrap_or_default()));
    let own_timeout = timeouts.and_then(|timeouts| timeouts.queue).filter(|_| !matches!(position, Position::Timer(_)));
    if own_timeout.is_some() {
        entry.body.make_tracked();
        entry.tag.set_own_expiry();
    }
    let Body::Tracked(task) = &entry.body else { return true };
    let place = Place { pool: engine.id, tag: entry.tag, position };
    let is_attached = task.control().attach(place, &mut entry.attachments);
    // Only now, or the watchdog could expire the task while it is in no pool.
    if let Some(timeout) = own_timeout.filter(|_| is_attached) {
        watchdog::expire_at(engine, entry.stamp.plus(timeout), task);
    }
    is_attached
}

/// Tells a worker and the watchdog about a task that was queued at `stamp`.
#[inline(always)]
fn after_push(engine: &Engine, stamp: Stamp, sizes: Sizes) {
    engine.idle.wake_for_work();
    if sizes.has_timeouts() {
        // Rule 2 in `deadlines`.
        fence(SeqCst);
        watchdog::look_by(engine, engine.deadlines.pool_queue_deadline(stamp));
    }
}

/// Frees the tombstones that withdrawn tasks have left in the queue.
pub(crate) fn purge(engine: &Engine) {
    engine.queue.purge();
}
