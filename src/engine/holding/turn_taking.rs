//! Moving tasks between the queue and the [`Turns`](super::Turns): limits by name, and order by key.

use std::sync::Arc;

use super::turns::{LockedTurns, UncountedRun, Verdict};
use super::{Turn, late_check};
use crate::engine::Engine;
use crate::engine::admission::{self, Obstacle, Refused};
use crate::engine::completion::{self, Disposal, Origin, Removed};
use crate::engine::deadlines::watchdog::{self, Chore};
use crate::engine::limits::Sizes;
use crate::engine::state::lifecycle;
use crate::engine::workers::spawn;
use crate::label::RejectReason;
use crate::queue::Visit;
use crate::sync::{SeqCst, fence};
use crate::task::{Attachments, Body, DropReason, Entry, Key, NAME_SLOTS, NameId, Position, RunContext, Tag};
use crate::task::{Timeouts, Tracked};

/// Whether this task needs a turn.
#[inline]
pub(in crate::engine) fn applies_to(engine: &Engine, entry: &Entry, sizes: Sizes) -> bool {
    entry.attachments.key().is_some() || sizes.has_task_limits() && engine.holding.turns.is_limited(entry.name())
}

pub(in crate::engine) enum Admission {
    /// It goes on like any other task. If that refuses it, `give_up` must follow.
    HasTurn(Entry),
    /// It has been accepted.
    Held,
    Refused(Refused),
}

#[inline]
pub(in crate::engine) fn admit(engine: &Engine, mut entry: Entry, sizes: Sizes) -> Admission {
    let (name, key, capacity) = (entry.name(), entry.attachments.key(), engine.limits.capacity());
    let refuse = |entry, reason, obstacle| Admission::Refused(Refused { entry, reason, obstacle });
    let is_running = || engine.state.word.load().is_running();
    if sizes.has_timeouts() {
        // It gets a new permit each time that it leaves the turns, so its permit will not tell when it was accepted.
        entry.attachments.extras_mut().pool_timeouts = Some(engine.deadlines.current());
    }
    late_check::end(engine);
    let (mut turns, is_contended) = engine.holding.turns.lock_to_admit();
    if is_contended && late_check::suits(entry.tag, sizes) {
        late_check::begin(engine);
    }
    match turns.judge(name, key) {
        Verdict::Go => {
            entry.tag.set_turn(true);
            return Admission::HasTurn(entry);
        }
        _ if !is_running() => return refuse(entry, RejectReason::Shutdown, None),
        Verdict::OverLimit(obstacle) => return refuse(entry, RejectReason::Limited, Some(obstacle)),
        Verdict::Wait(obstacle) if sizes.is_handoff() => return refuse(entry, RejectReason::Limited, Some(obstacle)),
        Verdict::Wait(_) => match engine.capacity.try_hold(capacity) {
            Some(permit) => entry.tag.set_permit(permit),
            None => return refuse(entry, RejectReason::Saturated, Some(Obstacle::Full)),
        },
    }
    // Counted as held, and then the state is read again, as in `admission::decision`.
    if !is_running() {
        drop(turns);
        engine.capacity.release_held();
        lifecycle::try_terminate(engine);
        return refuse(entry, RejectReason::Shutdown, None);
    }
    let accepted = admission::record_accepted(engine, name, || entry.stamp);
    let cancelled = if admission::begin_wait(engine, &mut entry, Position::Held(turns.next_index())) {
        turns.hold_new(entry, key);
        None
    } else {
        Some(Box::new(completion::remove_resolved(engine, entry, Origin::Held)))
    };
    drop(turns);
    // For a moment the task counted twice, and may have kept another out.
    engine.blocked.offer_room(&engine.guard);
    engine.notify(accepted);
    cancelled.map(|cancelled| cancelled.finish(engine, Disposal::Drop));
    Admission::Held
}

/// Passes on the turn of a task that was refused after it had been given one.
pub(in crate::engine) fn give_up(engine: &Engine, entry: &mut Entry) {
    entry.tag.set_turn(false);
    pass_on(engine, Turn::unstarted(entry.name(), entry.attachments.key()));
}

/// Runs `change` and unlocks. `change` gets a function that puts a released task in the queue. True if any was released.
#[inline(never)]
pub(super) fn releasing(
    engine: &Engine,
    mut turns: LockedTurns<'_>,
    before_waking: impl FnOnce(),
    change: impl FnOnce(&mut LockedTurns<'_>, &mut dyn FnMut(Entry)),
) -> bool {
    let mut has_released = false;
    change(&mut turns, &mut |mut entry| {
        // Where keys are checked late, it keeps its place. At the tail, every queued task of its key would have to be held.
        let (permit, keeps_place) = (engine.capacity.move_from_held(), engine.holding.key_check.is_late());
        if !keeps_place {
            entry.tag.set_permit(permit);
        }
        if engine.limits.sizes().has_timeouts() {
            keep_earlier_timeouts(&mut entry);
        }
        entry.relocate(Position::Queue);
        if keeps_place {
            engine.queue.put_back(entry)
        } else {
            engine.queue.push(entry)
        }
        has_released = true;
    });
    turns.unlock();
    if has_released {
        before_waking();
        engine.idle.wake_for_work();
    }
    has_released
}

/// A task's new permit must not bring it under timeouts that were set while it was held. Any that it had are attached.
fn keep_earlier_timeouts(entry: &mut Entry) {
    entry.tag.set_own_expiry();
    let attach_none =
        |attachments: &mut Attachments| _ = attachments.extras_mut().pool_timeouts.get_or_insert_default();
    match &entry.body {
        Body::Plain(_) => attach_none(&mut entry.attachments),
        Body::Tracked(task) => _ = task.control().relocate(|_, attachments| attach_none(attachments)),
    }
}

/// Ends a turn, and runs no user code. True if that put a task in the queue. Then the pool may need another worker, and
/// `wake_submitters` must follow in any case.
#[inline]
pub(in crate::engine) fn finish(engine: &Engine, turn: Turn, before_waking: impl FnOnce()) -> bool {
    let mut turns = engine.holding.turns.lock();
    !turns.try_finish_alone(turn)
        && releasing(engine, turns, before_waking, |turns, mut release| turns.finish(turn, &mut release))
}

/// `finish` and all that must follow it, for a thread that will not look for the next task itself.
pub(in crate::engine) fn pass_on(engine: &Engine, turn: Turn) {
    if finish(engine, turn, || ()) {
        after_release(engine);
    }
    wake_submitters(engine, turn.name, turn.key);
}

fn after_release(engine: &Engine) {
    engine.blocked.offer_room(&engine.guard);
    spawn::start_for_backlog(engine, 0);
}

/// Call after a task of this name and key has started or ended. True if any submitter waits on account of a limit.
#[inline]
pub(in crate::engine) fn wake_submitters(engine: &Engine, name: NameId, key: Option<Key>) -> bool {
    let is_any_waiting = engine.blocked.is_any_over_a_limit();
    if is_any_waiting {
        engine.blocked.offer_turn(name, key, &engine.guard);
    }
    is_any_waiting
}

/// Step 4 of the end of a task that never ran.
#[inline]
pub(in crate::engine) fn after_removal(engine: &Engine, tag: Tag, key: Option<Key>, was_held: bool) {
    if tag.has_turn() {
        return pass_on(engine, Turn::unstarted(tag.name(), key));
    }
    if was_held && release_all(engine) {
        after_release(engine);
    } else if !was_held && engine.holding.turns.is_limited(tag.name()) {
        engine.holding.turns.lock().forget_uncounted(tag.name());
    }
    wake_submitters(engine, tag.name(), key);
}

/// Releases every task that may go. Runs no user code. True if there were any.
fn release_all(engine: &Engine) -> bool {
    let (mut has_released, mut may_be_more) = (false, true);
    while may_be_more {
        has_released |= releasing(
            engine,
            engine.holding.turns.lock(),
            || (),
            |turns, mut release| may_be_more = turns.release_all(&mut release),
        );
    }
    has_released
}

/// A run that began before its name had a limit has no turn to pass on, so each worker calls this between tasks instead.
/// Runs no user code. True if it put a task in the queue.
#[inline]
pub(in crate::engine) fn review_uncounted_runs(engine: &Engine) -> bool {
    let turns = &engine.holding.turns;
    if !turns.has_uncounted_runs() || !turns.lock().forget_ended_runs() {
        return false;
    }
    let has_released = release_all(engine);
    // Waking a submitter and starting a thread can both run user code.
    if engine.blocked.is_any_over_a_limit() || spawn::wanted_for_backlog(engine, 1) > 0 {
        watchdog::delegate(engine, Chore::Grow);
    }
    has_released
}

/// Call after the settings have changed, and then wake the blocked submitters.
pub(in crate::engine) fn apply_limits(engine: &Engine) {
    let turns = &engine.holding.turns;
    let running = |_: &_| engine.workers.list().into_iter().filter_map(UncountedRun::of).collect();
    // Under the settings' lock, so that two changes are applied in the order that they were made.
    engine.limits.read(|config| {
        turns.set_limits(config, engine.names(), running);
        if turns.is_any_name_limited() {
            turns.add_uncounted_queued(count_queued_without_turn(engine));
        }
    });
    // This sees that a run has ended, or whoever ended it sees that it is counted.
    fence(SeqCst);
    turns.lock().forget_ended_runs();
    release_all(engine);
}

/// By name. Whoever takes one of these out of the queue does so after this look, and so sees its name's limit.
fn count_queued_without_turn(engine: &Engine) -> [isize; NAME_SLOTS] {
    let mut counts = [0; NAME_SLOTS];
    for lane in engine.queue.lanes() {
        engine.queue.scan(lane, None, |entry| {
            counts[entry.name().index()] += isize::from(!entry.tag.has_turn());
            Visit::Continue
        });
    }
    counts
}

pub(in crate::engine) enum Start {
    /// It is claimed, with its turn if it needs one.
    Claimed(Entry, Option<Turn>),
    /// It was a tombstone, or is held again.
    NotNow,
}

/// Claims a popped entry to run, in a pool that has limits. `pools` are the pool's timeouts for it.
pub(in crate::engine) fn start_within_limits(
    engine: &Engine,
    mut entry: Entry,
    pools: Timeouts,
    runner: &Arc<RunContext>,
) -> Start {
    review_uncounted_runs(engine);
    let (name, has_turn) = (entry.name(), entry.tag.has_turn());
    let mut turns = (has_turn || engine.holding.turns.is_limited(name)).then(|| engine.holding.turns.lock());
    let is_alive = match turns.as_mut().and_then(|turns| (!turns.may_start(name, has_turn)).then_some(turns)) {
        Some(turns) => hold_again(engine, turns, entry, pools),
        None if entry.claim_to_run(runner) => {
            let turn = turns.map(|mut turns| record_start(&mut turns, entry.tag, entry.attachments.key()));
            return Start::Claimed(entry, turn);
        }
        None => false,
    };
    if !is_alive {
        engine.queue.note_tombstone_removed();
    }
    Start::NotNow
}

fn record_start(turns: &mut LockedTurns<'_>, tag: Tag, key: Option<Key>) -> Turn {
    if !tag.has_turn() {
        turns.adopt(tag.name());
    }
    turns.record_start(tag.name(), key)
}

/// Takes a task out of the queue's counts and holds it. False if it has been withdrawn.
fn hold_again(engine: &Engine, turns: &mut LockedTurns<'_>, mut entry: Entry, pools: Timeouts) -> bool {
    let (had_turn, key) = (entry.tag.has_turn(), entry.with_attachments(Attachments::key));
    if !prepare_to_hold(engine, turns, &mut entry, pools) {
        return false;
    }
    if !had_turn {
        turns.adopt(entry.name());
    }
    turns.hold_again(entry, key);
    engine.capacity.move_to_held();
    true
}

/// Tells a task from the queue that it is the next to be held, and attaches the pool's timeouts for it. False if it has
/// been withdrawn.
pub(super) fn prepare_to_hold(engine: &Engine, turns: &LockedTurns<'_>, entry: &mut Entry, pools: Timeouts) -> bool {
    let position = Position::Held(turns.next_index());
    let deadline = pools.queue.filter(|_| !entry.tag.has_own_expiry()).map(|timeout| entry.stamp.plus(timeout));
    let keep_timeouts = |attachments: &mut Attachments| {
        if !pools.is_none() {
            attachments.extras_mut().pool_timeouts.get_or_insert(pools);
        }
    };
    entry.tag.set_turn(false);
    match &entry.body {
        Body::Plain(_) => {
            keep_timeouts(&mut entry.attachments);
            assert!(admission::begin_wait(engine, entry, position), "it has no handle to cancel it");
        }
        Body::Tracked(task) => {
            deadline.inspect(|_| entry.tag.set_own_expiry());
            let is_alive = task.control().relocate(|place, attachments| {
                (place.tag, place.position) = (entry.tag, position);
                keep_timeouts(attachments);
            });
            if !is_alive {
                return false;
            }
            deadline.inspect(|&at| watchdog::expire_at(engine, at, task));
        }
    }
    true
}

/// Records the start of a task that was given its turn and then a new thread.
pub(in crate::engine) fn start_first(engine: &Engine, entry: &Entry) -> Turn {
    engine.holding.turns.lock().record_start(entry.name(), entry.attachments.key())
}

/// Claims a task that is still in the queue, to run it at once. `None` if it is not there, or is over its name's limit.
pub(in crate::engine) fn start_out_of_order(
    engine: &Engine,
    task: &dyn Tracked,
    runner: &Arc<RunContext>,
) -> Option<(NameId, Attachments, Option<Turn>)> {
    let needs_turn = |tag: Tag| tag.has_turn() || engine.holding.turns.is_limited(tag.name());
    if task.control().tag_in_queue()?.is_unchecked() {
        late_check::end(engine);
    }
    let tag = task.control().tag_in_queue()?;
    let mut turns = needs_turn(tag).then(|| engine.holding.turns.lock());
    let may_start = |tag: Tag| {
        !tag.is_unchecked()
            && turns.as_mut().map_or(!tag.has_turn(), |turns| turns.may_start(tag.name(), tag.has_turn()))
    };
    let (tag, attachments) = task.control().start_out_of_order(runner.interrupter(), may_start)?;
    let turn = turns.map(|mut turns| record_start(&mut turns, tag, attachments.key()));
    Some((tag.name(), attachments, turn))
}

/// Gives a refused task its turn, to run on this thread, if that overtakes nobody.
pub(in crate::engine) fn try_take_for_caller(engine: &Engine, name: NameId, key: Option<Key>) -> bool {
    late_check::end(engine);
    engine.holding.turns.try_take_for_caller(name, key)
}

/// Step 1 of the end of the oldest held task. `None` while any task is pending, since that may be an earlier one of its key.
pub(in crate::engine) fn drain_one(engine: &Engine) -> Option<Removed> {
    let is_next = engine.capacity.pending() == 0 && engine.capacity.held() > 0;
    let entry = is_next.then(|| engine.holding.turns.claim_oldest_held(None, Obstacle::Full))??;
    Some(completion::remove_claimed(engine, entry, DropReason::Drained, Origin::Held))
}
