//! The engine's part in the rejection policies: counting a refusal, and evicting to make room.

use super::admission::{self, Refused};
use super::spawn::{self, Caller};
use super::{Engine, completion, drain, incident, release};
use crate::event::EventKind;
use crate::label::{RejectAction, RejectReason, StartFailure};
use crate::queue::{Standing, Turns};
use crate::sync::nap;
use crate::task::{DropReason, Entry, NameId, Rejected, Site, TaskLabel};

/// Reports the worker that a refused offer would have needed. A failed spawn has reported itself.
pub(crate) fn report_missing_worker(engine: &Engine, reason: RejectReason) {
    match reason {
        RejectReason::Saturated => spawn::report_failure(engine, StartFailure::Limit, None),
        RejectReason::Shutdown => spawn::report_failure(engine, StartFailure::Shutdown, None),
        _ => {}
    }
}

/// What a rejection's count and event say of its task.
pub(crate) fn identify(entry: &Entry) -> (NameId, Site, Option<TaskLabel>) {
    (entry.name(), entry.site, entry.attachments.label())
}

pub(crate) fn report(
    engine: &Engine,
    task: (NameId, Site, Option<TaskLabel>),
    reason: RejectReason,
    action: RejectAction,
) {
    let (name, site, label) = task;
    engine.counters.count_rejected(name, site, reason, action);
    let kind = EventKind::TaskRejected { task: engine.names().label(name), reason, action };
    let event = engine.events.record_labelled(kind, label);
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
    report(engine, identify(&refused.entry), refused.reason, action);
    package(engine, refused)
}

/// For a caller with no rejection policy: counts the refusal, and the worker that was missing.
pub(crate) fn give_back(engine: &Engine, refused: Refused) -> Rejected {
    report_missing_worker(engine, refused.reason);
    reject(engine, refused, RejectAction::Returned)
}

pub(crate) fn discard(engine: &Engine, Refused { mut entry, reason, .. }: Refused) {
    report(engine, identify(&entry), reason, RejectAction::Discarded);
    let why = entry.claim_unrun().then_some(DropReason::Discarded);
    completion::free(engine, entry, why, None);
}

/// Frees what is left of a refused task that has been cancelled, and counts nothing.
pub(crate) fn forget(engine: &Engine, refused: Refused) {
    completion::free(engine, refused.entry, None, None);
}

/// Runs a refused task on this thread. It comes back if that would break the order of its key or the limit on its name.
pub(crate) fn run_on_caller(engine: &Engine, refused: Refused) -> Result<(), Refused> {
    let turn = admission::needs_turn(engine, &refused.entry, engine.limits.sizes()).then(|| refused.entry.turn());
    if turn.is_some() && !admission::try_take_turn(engine, &refused.entry) {
        return Err(refused);
    }
    reject(engine, refused, RejectAction::CallerRan).into_task().run_with_turn(turn);
    Ok(())
}

/// Takes the task in, in place of the oldest task of the lowest priority among those that stand in its way. A hand-off
/// queue has none.
pub(crate) fn evict_for(engine: &Engine, mut refused: Refused) -> Result<(), Refused> {
    while let Some(obstacle) = refused.obstacle.filter(|_| !engine.limits.sizes().is_handoff()) {
        incident::note_overload(engine, refused.entry.name(), refused.reason);
        let (turn, mut victims) = (refused.entry.turn(), Vec::new());
        let mut evict = |turns: &mut Turns, obstacle| {
            let entry = engine.queue.evict(turns, obstacle);
            entry
                .and_then(|entry| completion::remove_from_queue(engine, entry, DropReason::Evicted))
                .map(|it| victims.push(it))
        };
        // It may be over the limits of both its name and its key.
        let make_room = |turns: &mut Turns| match (evict(turns, obstacle), turns.judge(turn)) {
            (Some(()), Standing::OverLimit(other)) if other != obstacle => evict(turns, other).is_some(),
            (evicted, _) => evicted.is_some(),
        };
        let taken = admission::take_over_capacity(engine, refused.entry, make_room);
        victims.into_iter().for_each(|victim| release::end_unrun(engine, victim));
        let Err(entry) = taken else { return Ok(()) };
        // What came out may have been a tombstone that stood for a key.
        completion::announce_release(engine, turn);
        let Err(again) = admission::offer(engine, entry, Caller::MayBlock) else { return Ok(()) };
        refused = again;
        if engine.queue.is_empty() {
            nap(drain::PUSH_WAIT);
        }
    }
    Err(refused)
}
