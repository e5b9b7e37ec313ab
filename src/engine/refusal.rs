//! The engine's part in the rejection policies: counting a refusal, and evicting to make room.

use super::admission::{self, Refused};
use super::spawn::{self, Caller};
use super::{Engine, completion, drain, incident, overload, process_exit, release};
use crate::event::EventKind;
use crate::label::{RejectAction, RejectReason, StartFailure};
use crate::queue::{Holder, Obstacle, Ran, Standing, Turns};
use crate::sync::nap;
use crate::task::{DropReason, Entry, NameId, Rejected, Site, TaskLabel, Tenant};

/// Reports the worker that a refused offer would have needed. A failed spawn has reported itself.
pub(crate) fn report_missing_worker(engine: &Engine, reason: RejectReason) {
    match reason {
        RejectReason::Saturated => spawn::report_failure(engine, StartFailure::Limit, None),
        RejectReason::Shutdown => spawn::report_failure(engine, StartFailure::Shutdown, None),
        RejectReason::SpawnFailed | RejectReason::Limited | RejectReason::Overloaded | RejectReason::Deadline => {}
    }
}

/// What a rejection's counts and event say of its task.
pub(crate) struct Identity(NameId, Site, Option<TaskLabel>, Option<Tenant>);

pub(crate) fn identify(entry: &Entry) -> Identity {
    Identity(entry.name(), entry.site, entry.attachments.label().cloned(), entry.attachments.tenant().copied())
}

pub(crate) fn report(engine: &Engine, task: Identity, reason: RejectReason, action: RejectAction) {
    let Identity(name, site, label, tenant) = task;
    tenant.inspect(|tenant| engine.queue.with_turns(|turns, _| turns.count_refusal(tenant)));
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
    let retry_after = overload::retry_after(engine, &refused.entry, refused.obstacle);
    Rejected::new(engine.name.clone(), refused.reason, retry_after, engine.hand_back(refused.entry))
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

/// Runs a refused task on this thread. It comes back if that would break the order of its key or a running limit.
pub(crate) fn run_on_caller(engine: &Engine, refused: Refused) -> Result<(), Refused> {
    // Every such run has a turn, so that a limit that is set meanwhile counts it. But after a fork the turns are the parent's.
    let has_turns = !process_exit::is_left_behind(engine);
    let turn = has_turns.then(|| admission::try_take_turn(engine, &refused.entry)).flatten();
    if has_turns && turn.is_none() {
        return Err(refused);
    }
    report(engine, identify(&refused.entry), refused.reason, RejectAction::CallerRan);
    let task = engine.hand_back(refused.entry);
    let Some(turn) = turn else {
        task.run();
        return Ok(());
    };
    task.run_between(
        |run| engine.queue.with_turns(|turns, _| turns.note_holder(turn, Holder::Inside(run.outermost().clone()))),
        |time| release::pass_on(engine, turn, time.map(|(at, nanos)| Ran { at, nanos })),
    );
    Ok(())
}

/// Takes the task in, in place of the oldest task of the lowest priority among those that stand in its way. A hand-off
/// queue has none, and a tenant that has tasks waiting evicts only its own.
pub(crate) fn evict_for(engine: &Engine, mut refused: Refused) -> Result<(), Refused> {
    while let Some(obstacle) = refused.obstacle.filter(|_| !engine.limits.sizes().is_handoff()) {
        incident::note_overload(engine, refused.entry.name(), refused.reason);
        let (ticket, lane, mut victims) = (refused.entry.ticket(), refused.entry.tag.lane(), Vec::new());
        let mut evict = |turns: &mut Turns, obstacle| {
            let entry = engine.queue.evict(turns, obstacle);
            entry
                .and_then(|entry| completion::remove_from_queue(engine, entry, DropReason::Evicted))
                .map(|it| victims.push(it))
        };
        // It may be over the limits of both its name and its key.
        let make_room = |turns: &mut Turns| match (evict(turns, obstacle), turns.judge(ticket, lane)) {
            (Some(()), Standing::OverLimit(other)) if other != obstacle => evict(turns, other).is_some(),
            (evicted, _) => evicted.is_some(),
        };
        let taken = admission::take_over_capacity(engine, refused.entry, make_room);
        victims.into_iter().for_each(|victim| release::end_unrun(engine, victim));
        let Err(entry) = taken else { return Ok(()) };
        // What came out may have been a tombstone that stood for a key.
        completion::announce_release(engine, ticket);
        let Err(again) = admission::offer(engine, entry, Caller::MayBlock) else { return Ok(()) };
        refused = again;
        // A full queue has something to evict, if only a task that is on its way. These may have nothing.
        if matches!(refused.reason, RejectReason::Overloaded | RejectReason::Deadline)
            || matches!(refused.obstacle, Some(Obstacle::Tenant(..)))
        {
            break;
        }
        if engine.queue.is_empty() {
            nap(drain::PUSH_WAIT);
        }
    }
    Err(refused)
}
