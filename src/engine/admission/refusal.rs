//! The engine's part in the rejection policies: counting a refusal, and evicting to make room.

use super::{Obstacle, Refused, give_back_permit, offer, put_in_queue, record_accepted};
use crate::clock::Stamp;
use crate::engine::completion::{self, Disposal, Origin, Removed};
use crate::engine::holding::turn_taking;
use crate::engine::workers::spawn;
use crate::engine::{Engine, incident};
use crate::event::EventKind;
use crate::label::{RejectAction, RejectReason, StartFailure};
use crate::queue::Visit;
use crate::sync::yield_now;
use crate::task::{DropReason, Entry, NameId, Rejected, Site};

/// Reports the worker that a refused offer would have needed. A failed spawn has reported itself.
pub(crate) fn report_missing_worker(engine: &Engine, reason: RejectReason) {
    match reason {
        RejectReason::Saturated => spawn::report_failure(engine, StartFailure::Limit, None),
        RejectReason::Shutdown => spawn::report_failure(engine, StartFailure::Shutdown, None),
        RejectReason::SpawnFailed | RejectReason::Limited => {}
    }
}

pub(crate) fn report(engine: &Engine, (name, site): (NameId, Site), reason: RejectReason, action: RejectAction) {
    engine.counters.count_rejected(name, site, reason, action);
    let event = engine.events.record(EventKind::TaskRejected { task: engine.names().label(name), reason, action });
    if reason != RejectReason::Shutdown {
        incident::note_overload(engine, name, reason);
    }
    engine.notify([event]);
}

/// Wraps a refused task for its owner, without counting it.
pub(crate) fn package(engine: &Engine, refused: Refused) -> Rejected {
    Rejected::new(engine.name.clone(), refused.reason, engine.hand_back(refused.entry))
}

pub(crate) fn reject(engine: &Engine, refused: Refused, action: RejectAction) -> Rejected {
    report(engine, (refused.entry.name(), refused.entry.site), refused.reason, action);
    package(engine, refused)
}

pub(crate) fn discard(engine: &Engine, Refused { mut entry, reason, .. }: Refused) {
    report(engine, (entry.name(), entry.site), reason, RejectAction::Discarded);
    let why = entry.claim_unrun().then_some(DropReason::Discarded);
    completion::free(engine, entry, why);
}

/// Frees what is left of a refused task that has been cancelled, and counts nothing.
pub(crate) fn forget(engine: &Engine, refused: Refused) {
    completion::free(engine, refused.entry, None);
}

/// Runs a refused task on this thread. It comes back if that would break the order of its key or the limit on its name.
pub(crate) fn run_on_caller(engine: &Engine, refused: Refused) -> Result<(), Refused> {
    let needs_turn = turn_taking::applies_to(engine, &refused.entry, engine.limits.sizes());
    if needs_turn && !turn_taking::try_take_for_caller(engine, refused.entry.name(), refused.entry.attachments.key()) {
        return Err(refused);
    }
    reject(engine, refused, RejectAction::CallerRan).into_task().run_with_turn(needs_turn);
    Ok(())
}

/// Takes the task in, in place of the oldest task of the lowest priority among those that stand in its way.
pub(crate) fn evict_for(engine: &Engine, mut refused: Refused) -> Result<(), Refused> {
    incident::note_overload(engine, refused.entry.name(), refused.reason);
    while let Some(obstacle) = refused.obstacle {
        let is_limit = obstacle != Obstacle::Full;
        if is_limit || turn_taking::applies_to(engine, &refused.entry, engine.limits.sizes()) {
            // Only `offer` can find such a task its place, so another submitter may get the victim's first.
            match remove_victim(engine, obstacle) {
                Some(victim) => _ = victim.finish(engine, Disposal::Drop),
                None if is_limit && engine.holding.turns.may_count_a_run_as_queued() => {
                    return offer(engine, refused.entry);
                }
                None => yield_now(),
            }
        } else {
            let Err(entry) = replace_victim(engine, refused.entry) else { return Ok(()) };
            refused.entry = entry;
            // The queue may be full of tasks that have permits and are not yet pushed.
            yield_now();
        }
        let Err(again) = offer(engine, refused.entry) else { return Ok(()) };
        refused = again;
    }
    Err(refused)
}

/// Gives the entry back if there was nothing to evict.
fn replace_victim(engine: &Engine, entry: Entry) -> Result<(), Entry> {
    // Taken first, so that nobody else gets the victim's place.
    let permit = engine.capacity.take_unlimited();
    let status = engine.state.word.load();
    let Some(victim) =
        (status.is_running() && status.workers() > 0).then(|| remove_victim(engine, Obstacle::Full)).flatten()
    else {
        give_back_permit(engine);
        return Err(entry);
    };
    let accepted = record_accepted(engine, entry.name(), Stamp::now);
    let cancelled = put_in_queue(engine, &mut entry.into(), permit, engine.limits.sizes());
    engine.notify(accepted);
    for removed in cancelled.map(|cancelled| *cancelled).into_iter().chain([victim]) {
        removed.finish(engine, Disposal::Drop);
    }
    Ok(())
}

/// The first half of an eviction.
fn remove_victim(engine: &Engine, obstacle: Obstacle) -> Option<Removed> {
    let is_in_the_way = |entry: &Entry| match obstacle {
        Obstacle::Full | Obstacle::SlowStart => true,
        Obstacle::Name(name) => entry.name() == name,
        Obstacle::Key(key) => entry.tag.has_turn() && entry.with_attachments(|attached| attached.key()) == Some(key),
    };
    let turns = &engine.holding.turns;
    for lane in (0..crate::queue::LANES).rev() {
        let oldest_held = turns.oldest_held(lane, obstacle);
        let judge = |entry: &Entry| match is_in_the_way(entry) {
            true if oldest_held.is_some_and(|held| held < entry.stamp) => Visit::Stop,
            true => Visit::Remove,
            false => Visit::Continue,
        };
        while let Some(entry) = turns.may_be_in_queue(obstacle).then(|| engine.queue.scan(lane, None, judge)).flatten()
        {
            if let Some(victim) = completion::remove_from_queue(engine, entry, DropReason::Evicted) {
                return Some(victim);
            }
        }
        if let Some(entry) = oldest_held.and_then(|_| turns.claim_oldest_held(Some(lane), obstacle)) {
            return Some(completion::remove_claimed(engine, entry, DropReason::Evicted, Origin::Held));
        }
    }
    None
}
