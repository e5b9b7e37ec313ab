//! Taking a task in.
//!
//! [`offer`] asks the [`Decider`] where the task goes and carries that out. A task that is refused comes back to the pool's
//! rejection policy, which uses `waiting` to wait for room, and `refusal` to count it or to evict another.

use super::completion::{self, Origin, Removed};
use super::parts::{Attempt, Decider, Decision, MeasuredFor, Sizes};
use super::spawn::{self, Caller};
use super::{Engine, helper, lifecycle, overload, process_exit, release};
use crate::clock::Stamp;
use crate::event::PendingEvent;
use crate::label::{RejectReason, StartFailure, StartReason};
use crate::queue::{Obstacle, Standing, Turn, Turns};
use crate::sync::{Deadline, drive};
use crate::task::{Attachments, Body, Context, Entry, Offered, Permit, Place, Position, Timeouts};

/// A task that was not taken. Nothing has been counted for it yet.
pub(crate) struct Refused {
    pub(crate) entry: Entry,
    pub(crate) reason: RejectReason,
    /// What would have to make way for it, if waiting could help.
    pub(crate) obstacle: Option<Obstacle>,
}

/// Attaches the submitter's context to a new task.
#[inline(always)]
pub(crate) fn capture_context(engine: &Engine, attachments: &mut Attachments) {
    if Context::is_wanted(&engine.propagators) {
        Context::capture(&engine.propagators, &engine.guard, attachments);
    }
}

#[inline]
pub(crate) fn offer(engine: &Engine, entry: Entry, caller: Caller) -> Result<(), Refused> {
    offer_in_place(engine, &mut entry.into(), caller)
}

#[inline(always)]
pub(crate) fn offer_in_place(engine: &Engine, offered: &mut Offered, caller: Caller) -> Result<(), Refused> {
    offered.entry().stamp = engine.now();
    if !fix_timeouts(engine, offered.entry()) {
        return Err(Refused { entry: offered.take(), reason: RejectReason::SpawnFailed, obstacle: None });
    }
    let sizes = engine.limits.sizes();
    if needs_turn(engine, offered.entry(), sizes) {
        return place(engine, offered, None, caller);
    }
    match decider(engine).decide(sizes, Attempt::default()) {
        Decision::Queue(permit) => {
            let accepted = accept(engine, offered, permit, None);
            announce(engine, accepted);
            Ok(())
        }
        decision => place(engine, offered, Some(decision), caller),
    }
}

/// Takes a task that a waiting worker is about to run, whatever the queue's capacity and the limits on queued tasks.
pub(crate) fn insist(engine: &Engine, mut entry: Entry) -> Result<(), Refused> {
    entry.stamp = engine.now();
    if !fix_timeouts(engine, &mut entry) {
        return Err(Refused { entry, reason: RejectReason::SpawnFailed, obstacle: None });
    }
    let refuse = |entry| Refused { entry, reason: RejectReason::Shutdown, obstacle: None };
    take_over_capacity(engine, entry, |_| true).map_err(refuse)
}

/// Takes a task if the pool is running, and `make_room` says so under the turns' lock.
pub(super) fn take_over_capacity(
    engine: &Engine,
    entry: Entry,
    make_room: impl FnOnce(&mut Turns) -> bool,
) -> Result<(), Entry> {
    let needs_turn = needs_turn(engine, &entry, engine.limits.sizes());
    let mut offered = Offered::from(entry);
    let accepted = engine.queue.with_turns(|turns, capacity| {
        // Taken first, so that nobody else gets the place that is made.
        let permit = capacity.take_unlimited();
        match engine.state.word.load().is_running() && make_room(turns) {
            true => Ok(accept(engine, &mut offered, permit, needs_turn.then_some(turns))),
            false => Err(offered.take()),
        }
    });
    accepted.map(|accepted| announce(engine, accepted)).inspect_err(|_| give_back_permit(engine))
}

/// False if there is no thread to enforce them, or none of the pool's threads is in this process.
#[inline(always)]
pub(super) fn fix_timeouts(engine: &Engine, entry: &mut Entry) -> bool {
    if process_exit::is_left_behind(engine) {
        return false;
    }
    let has_timeouts = engine.limits.sizes().has_timeouts();
    entry.timeouts = if has_timeouts { engine.limits.timeouts() } else { Timeouts::NONE };
    if !entry.attachments.is_empty() {
        apply_attachments(engine, entry);
    }
    entry.timeouts == Timeouts::NONE && !has_timeouts
        || helper::start_watchdog(engine).map_err(|error| report_watchdog(engine, error)).is_ok()
}

#[inline(never)]
fn apply_attachments(engine: &Engine, entry: &mut Entry) {
    if entry.attachments.tenant().is_some() {
        overload::measure(engine, MeasuredFor::Tenants);
    }
    let Some(options) = entry.attachments.options() else { return };
    entry.timeouts = entry.timeouts.overridden_by(options.timeouts);
    if let Some(deadline) = options.deadline {
        overload::measure(engine, MeasuredFor::Deadlines);
        entry.timeouts.queue = entry.timeouts.queue.at_most(deadline.since(entry.stamp));
    }
}

#[cold]
fn report_watchdog(engine: &Engine, error: std::io::Error) {
    let error = format!("the watchdog: {error}");
    engine.spawner.record_failure(&error);
    spawn::report_failure(engine, StartFailure::Spawn, Some(error));
}

#[inline(always)]
fn needs_turn(engine: &Engine, entry: &Entry, sizes: Sizes) -> bool {
    entry.attachments.key().is_some() || entry.tag.is_in_batch() || engine.limits.takes_turns(sizes, entry.name())
}

#[inline(always)]
fn decider(engine: &Engine) -> Decider<'_> {
    let Engine { state, limits, queue, workers, spawner, .. } = engine;
    Decider { state, limits, capacity: &queue.capacity, workers, spawner }
}

/// Goes on deciding until the task is taken or refused. `plain` is the first decision for a task that needs no turn.
#[inline(never)]
fn place(engine: &Engine, offered: &mut Offered, mut plain: Option<Decision>, caller: Caller) -> Result<(), Refused> {
    let (mut takes_turn, mut attempt) = (plain.is_none(), Attempt::default());
    // A manual pool's workers take tasks only once room is short.
    let mut are_all_awake = false;
    loop {
        let mut turns = takes_turn.then(|| engine.queue.lock_turns());
        let decision = match &mut turns {
            Some(turns) => decide_in_turn(engine, turns, offered.entry(), attempt),
            None => plain.take().unwrap_or_else(|| decider(engine).decide(engine.limits.sizes(), attempt)),
        };
        if let Decision::Queue(permit) = decision {
            let accepted = accept(engine, offered, permit, turns.as_deref_mut());
            drop(turns);
            break announce(engine, accepted);
        }
        let rides = matches!(decision, Decision::Start(why, _) if may_ride(engine, why));
        let lacks_room = rides || matches!(decision, Decision::Refuse(_, Some(_)));
        if let Some(pool) = engine.driven().filter(|_| lacks_room && !std::mem::replace(&mut are_all_awake, true)) {
            drop(turns);
            pool.occupy_workers();
            continue;
        }
        let turn = turns.filter(|_| rides).map(|mut turns| turns.give_turn(offered.entry(), &engine.queue.capacity));
        match decision {
            Decision::Refuse(reason, obstacle) => return Err(Refused { entry: offered.take(), reason, obstacle }),
            Decision::Start(why, bound) if rides => {
                let mut first = Some((offered.take(), turn));
                attempt.spawn_failed |=
                    spawn::add_worker(engine, (why, bound), &mut first, caller) == Err(StartFailure::Spawn);
                let Some((back, _)) = first else { return Ok(()) };
                if let Some(turn) = turn {
                    release::pass_on(engine, turn, None);
                }
                takes_turn |= needs_turn(engine, &back, engine.limits.sizes());
                *offered = back.into();
            }
            Decision::Start(why, bound) => match spawn::add_worker(engine, (why, bound), &mut None, caller) {
                Ok(()) => attempt.has_thread = engine.spawner.runs_user_code() || engine.is_manual(),
                Err(failure) => attempt.spawn_failed |= failure == StartFailure::Spawn,
            },
            Decision::GiveBack => {
                give_back_permit(engine);
                await_starts(engine);
            }
            Decision::Retry | Decision::Queue(_) => {}
        }
    }
    if attempt.has_thread || attempt.spawn_failed && engine.state.word.load().workers() == 0 {
        // The worker that it counts on may have failed to start, or have been claimed by another task.
        spawn::start_for_backlog(engine, 0);
    }
    Ok(())
}

#[inline(always)]
fn decide_in_turn(engine: &Engine, turns: &mut Turns, entry: &mut Entry, attempt: Attempt) -> Decision {
    let (ticket, lane) = (entry.ticket(), entry.tag.lane());
    let (standing, attempt) =
        (turns.judge(ticket, lane), Attempt { kept_for_others: turns.kept_for_others(ticket), ..attempt });
    overload::screen(engine, turns, entry, standing).unwrap_or_else(|| {
        decider(engine).decide_in_turn(standing, Obstacle::Tenant(ticket.tenant, ticket.name, lane), attempt)
    })
}

/// As in Java, a task that starts a thread overtakes the queue, except where that would be the only thread.
fn may_ride(engine: &Engine, why: StartReason) -> bool {
    if engine.is_manual() {
        return why == StartReason::Overflow && !engine.limits.sizes().prefers_free_workers();
    }
    let may_overtake = why == StartReason::Overflow || engine.limits.sizes().core() > 0 && !engine.limits.is_single();
    !engine.spawner.runs_user_code() && (may_overtake || engine.queue.capacity.pending() == 0)
}

/// If the only workers are still starting, and run no user code to do so, waits to hear whether the OS gave them threads.
pub(super) fn await_starts(engine: &Engine) {
    let is_decided =
        || Some(engine.state.word.load()).filter(|status| status.has_live_worker() || status.workers() == 0);
    if !engine.spawner.runs_user_code() && is_decided().is_none() {
        let _wait = drive(None);
        engine.spawner.decided.wait_for(Deadline::Never, is_decided);
    }
}

/// Others may have been refused, or the pool kept from ending, on account of the permit.
#[cold]
fn give_back_permit(engine: &Engine) {
    engine.queue.capacity.release();
    engine.blocked.offer_room(&engine.guard);
    lifecycle::try_terminate(engine);
}

/// What is left to do for a task that has been accepted, outside any lock.
#[must_use]
struct Accepted {
    event: Option<PendingEvent>,
    first_look: Stamp,
    is_in_turns: bool,
    /// If it was cancelled on its way here, it has been counted as such in place of being queued.
    cancelled: Option<Box<Removed>>,
}

/// Counts a task as taken, and puts it in `turns` or else in its lane. Runs no user code.
#[inline(always)]
fn accept(engine: &Engine, offered: &mut Offered, permit: Permit, turns: Option<&mut Turns>) -> Accepted {
    let entry = offered.entry();
    entry.tag.set_permit(permit);
    let event = engine.record_accepted(entry.name(), &entry.attachments, || entry.stamp);
    let first_look = entry.first_look().min(overload::first_look(engine, entry.stamp));
    let mut accepted = Accepted { event, first_look, is_in_turns: turns.is_some(), cancelled: None };
    let slot = turns.map(|turns| {
        entry.attachments.tenant().inspect(|tenant| turns.open_account(tenant));
        (turns.next_id(), entry.ticket(), turns)
    });
    let is_alive = attach(engine, entry, slot.as_ref().map_or(Position::Lane, |slot| Position::Slot(slot.0)));
    match slot {
        _ if !is_alive => {
            slot.into_iter().for_each(|(_, ticket, turns)| turns.close_account(ticket, &engine.queue.capacity));
            accepted.cancelled = Some(completion::remove_resolved(engine, offered.take(), Origin::Queue));
        }
        Some((_, ticket, turns)) => turns.insert(offered, ticket, false, &engine.queue.capacity),
        None => engine.queue.push(offered),
    }
    accepted
}

/// Lets a task's handle find it at `position`. False if it has been cancelled.
#[inline(always)]
#[must_use]
pub(super) fn attach(engine: &Engine, entry: &mut Entry, position: Position) -> bool {
    let Body::Tracked(task) = &entry.body else { return true };
    task.control().attach(Place { pool: engine.id, name: entry.name(), position }, &mut entry.attachments)
}

#[inline(always)]
fn announce(engine: &Engine, Accepted { event, first_look, is_in_turns, cancelled }: Accepted) {
    if !is_in_turns || !engine.queue.is_empty() {
        engine.idle.wake_for_work();
    }
    helper::look_by(engine, first_look);
    engine.notify(event);
    if let Some(cancelled) = cancelled {
        release::end_unrun(engine, *cancelled);
    }
}

/// Gives a refused task its turn, to run on its caller, if that overtakes nobody.
pub(super) fn try_take_turn(engine: &Engine, entry: &Entry) -> Option<Turn> {
    engine.queue.with_turns(|turns, capacity| {
        (turns.standing(entry.ticket(), entry.tag.lane()) == Standing::Ready).then(|| turns.give_turn(entry, capacity))
    })
}

/// Frees the tombstones that withdrawn tasks have left in the queue.
pub(crate) fn purge(engine: &Engine) {
    engine.queue.purge();
}
