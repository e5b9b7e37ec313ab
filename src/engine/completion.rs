//! The one way that a task ends, whether it ran on a worker or on its caller, or was cancelled, evicted, expired or
//! drained. The steps, in an order that users can rely on:
//!
//! 1. [`record`] counts the outcome and records the event. A task that never ran also gives up its place. None of that
//!    is user code, so it can happen under a lock.
//! 2. The observers and the log hear the event, inside the task's span.
//! 3. The closure, an unwanted result and the context are freed (in `task::run`).
//! 4. Its turn, if it has one, passes to the next task.
//! 5. Its handle is resolved.
//! 6. It counts as settled, for `wait_idle`, and the pool ends if this was the last thing that it waited for.
//!
//! A task that runs goes through these in `worker`, `help` or `owner`. Any other is first [`Removed`], which is step 1,
//! and then finished. For it, step 4 comes first, since it never began.

use std::time::Duration;

use super::holding::promote;
use super::{Engine, lifecycle};
use crate::clock::Stamp;
use crate::event::{EventKind, PendingEvent, Routine};
use crate::label::Outcome;
use crate::queue::{Ran, Turn};
use crate::stats::WorkerCounters;
use crate::task::{Attachments, Body, DropReason, Ending, Entry, NameId, Task, TaskLabel, Ticket, drop_unrun};

/// Whose counters an outcome goes to.
pub(super) enum Counters<'a> {
    /// It was this worker's running task.
    Worker(&'a WorkerCounters),
    /// It ran inside this worker's running task.
    Inline(&'a WorkerCounters),
    /// It was handed back, and run by whoever got it.
    Caller,
    /// It never ran.
    Pool,
}

/// Step 1, apart from giving up the task's place.
#[inline(always)]
pub(super) fn record(
    engine: &Engine,
    counters: Counters<'_>,
    (name, label): (NameId, Option<&TaskLabel>),
    ending: Ending,
) -> Option<PendingEvent> {
    match counters {
        Counters::Worker(worker) => worker.finish(name, &ending),
        Counters::Inline(worker) => worker.count_outcome(name, &ending),
        Counters::Caller => engine.counters.count_caller_run(name, ending.outcome),
        Counters::Pool => engine.counters.count_unrun(name, ending.outcome),
    }
    let is_on_caller = matches!(counters, Counters::Caller);
    let is_wanted = ending.outcome.is_notable() || engine.events.has_listeners() && !is_on_caller;
    let Ending { outcome, message, at, run_nanos, .. } = ending;
    match outcome {
        _ if !is_wanted => None,
        Outcome::Succeeded => Some(engine.record_routine(Routine::Succeeded { run_nanos }, name, label, at)),
        _ => Some(record_other_end(engine, is_on_caller, (name, label), (outcome, message), (at, run_nanos))),
    }
}

#[cold]
fn record_other_end(
    engine: &Engine,
    is_on_caller: bool,
    (name, label): (NameId, Option<&TaskLabel>),
    (outcome, message): (Outcome, Option<Box<str>>),
    (at, run_nanos): (Stamp, u64),
) -> PendingEvent {
    if let Some(message) = &message {
        engine.counters.rare().failures.record(name, message, at);
    }
    let message = message.map(String::from);
    let (task, run_time) = (engine.names().label(name), Duration::from_nanos(run_nanos));
    let kind = match is_on_caller {
        true => EventKind::CallerRunFailed { task, outcome, run_time, message },
        false => EventKind::TaskFinished { task, outcome, run_time, message },
    };
    engine.events.record_labelled(kind, label.cloned())
}

/// Where a task was when it was withdrawn, which says what it must give up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// It has a permit.
    Queue,
    /// It was not yet due, or on its way to a new thread, so it has not been counted as accepted.
    Unaccepted,
    /// A periodic job between runs, which is no task yet and is not counted at all.
    PeriodicTimer,
}

/// What becomes of the closure of a task that never ran.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Disposal {
    Drop,
    HandBack,
}

/// The events of an unrun task's acceptance and of its end, where they have yet to be heard.
pub(super) type Events = std::iter::Flatten<std::array::IntoIter<Option<PendingEvent>, 2>>;

/// Step 1 has been done for a task that will not run.
#[must_use]
pub(super) struct Recorded {
    ticket: Ticket,
    origin: Origin,
    events: Events,
}

impl Recorded {
    #[inline(always)]
    pub(super) fn new(engine: &Engine, name: NameId, its: &Attachments, why: DropReason, origin: Origin) -> Self {
        let accepted = (origin == Origin::Unaccepted).then(|| engine.record_accepted(name, its, || engine.now()));
        let finish = || record(engine, Counters::Pool, (name, its.label()), Ending::unrun(why));
        let events = [accepted.flatten(), (origin != Origin::PeriodicTimer).then(finish).flatten()];
        if origin == Origin::Queue {
            engine.queue.capacity.release();
        }
        Self { ticket: its.ticket(name), origin, events: events.into_iter().flatten() }
    }

    /// The other steps. `free` does 2, 3 and 5.
    #[inline(always)]
    pub(super) fn finish<T>(self, engine: &Engine, free: impl FnOnce(Events) -> T) -> T {
        if self.origin == Origin::Queue {
            announce_release(engine, self.ticket);
        }
        let freed = free(self.events);
        if self.origin != Origin::PeriodicTimer {
            lifecycle::settle_elsewhere(engine);
        }
        promote::release_last_worker(engine);
        lifecycle::try_terminate(engine);
        freed
    }
}

/// Step 4. Runs wakers.
pub(super) fn end_turn(engine: &Engine, turn: Turn, ran: Option<Ran>) {
    let (ticket, _) = engine.queue.with_turns(|turns, capacity| turns.end_turn(turn, ran, capacity));
    announce_release(engine, ticket);
}

/// Wakes whoever may go on now that a task with this ticket has left the queue or ended. Runs wakers.
pub(super) fn announce_release(engine: &Engine, ticket: Ticket) {
    if engine.queue.capacity.pending() > 0 {
        engine.idle.wake_for_work();
    }
    engine.blocked.offer_room(&engine.guard);
    engine.blocked.offer_turn(ticket, &engine.guard);
}

/// An entry that will not run, between step 1 and the others.
#[must_use]
pub(super) struct Removed {
    recorded: Recorded,
    entry: Entry,
    /// `None` if whoever cancelled it has freed its closure and resolved its handle.
    why: Option<DropReason>,
}

/// Step 1, for an entry that has been taken out of the queue. `None` if it was a tombstone.
pub(super) fn remove_from_queue(engine: &Engine, mut entry: Entry, why: DropReason) -> Option<Removed> {
    if !entry.claim_unrun() {
        engine.queue.count_tombstones(-1);
        return None;
    }
    Some(remove_claimed(engine, entry, why, Origin::Queue))
}

/// Step 1, for an entry on which `claim_unrun` has succeeded.
pub(super) fn remove_claimed(engine: &Engine, entry: Entry, why: DropReason, origin: Origin) -> Removed {
    Removed { recorded: Recorded::new(engine, entry.name(), &entry.attachments, why, origin), entry, why: Some(why) }
}

/// Step 1, for an entry whose task was cancelled on its way into the pool.
#[cold]
pub(super) fn remove_resolved(engine: &Engine, entry: Entry, origin: Origin) -> Box<Removed> {
    Box::new(Removed { why: None, ..remove_claimed(engine, entry, DropReason::Cancelled, origin) })
}

/// Steps 2 to 6. Runs user code.
pub(super) fn finish(engine: &Engine, removed: Removed, disposal: Disposal) -> Option<Task> {
    let Removed { recorded, mut entry, why } = removed;
    recorded.finish(engine, |events| {
        let Some(why) = why.filter(|_| disposal == Disposal::HandBack) else {
            free(engine, entry, why, events);
            return None;
        };
        engine.notify(events);
        if let Body::Tracked(task) = &entry.body {
            let closure = task.take_closure(why);
            task.control().publish(&engine.guard);
            entry.body = Body::Plain(closure?);
        }
        Some(engine.hand_back(entry))
    })
}

/// Steps 2, 3 and 5 for an entry that never ran. `why` is `None` if its closure is gone and its handle resolved already.
pub(super) fn free(
    engine: &Engine,
    entry: Entry,
    why: Option<DropReason>,
    events: impl IntoIterator<Item = PendingEvent>,
) {
    let (context, guard, report) = (entry.attachments.into_context(), &engine.guard, || engine.notify(events));
    match (entry.body, why) {
        (Body::Tracked(task), Some(why)) => drop_unrun(&*task, context, why, guard, report),
        (body, _) => context.discard_after(guard, || {
            report();
            guard.discard(body);
        }),
    }
}
