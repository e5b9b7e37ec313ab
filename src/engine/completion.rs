//! The one way that a task ends, whether it ran on a worker or on its caller, or was cancelled, evicted, expired or
//! drained. The steps, in an order that users can rely on:
//!
//! 1. [`record`] counts the outcome and records the event. A task that never ran also gives up its place. None of that
//!    is user code, so it can happen under a lock.
//! 2. The observers hear the event.
//! 3. The closure, an unwanted result and the context are freed (in `task::run`).
//! 4. The turn of its key or its limited name passes to the next task.
//! 5. Its handle is resolved.
//! 6. It counts as settled, for `wait_idle`, and the pool ends if this was the last thing that it waited for.
//!
//! A task that runs goes through these in `workers::run`, or in [`Owner::account_for`] below. Any other is first
//! [`Removed`], which is step 1, and then finished. For it, step 4 comes before 2 and 3, since it never began.

use std::sync::Arc;
use std::time::Duration;

use super::holding::late_check::{self, Popped};
use super::holding::{Turn, schedule, turn_taking};
use super::state::{lifecycle, waits};
use super::workers::inline;
use super::{Engine, admission};
use crate::callback::PoolId;
use crate::clock::Stamp;
use crate::event::{EventKind, PendingEvent, Routine};
use crate::label::Outcome;
use crate::stats::{HeldBy, WorkerCounters};
use crate::sync::yield_now;
use crate::task::{Attachments, Body, CallerRun, DropReason, Ending, Entry, Key, NameId, Owner, Place, Position, Site};
use crate::task::{RunOnCaller, Tag, Task, Tracked, drop_unrun};

/// Whose counters an outcome goes to.
pub(super) enum Counters<'a> {
    /// It was this worker's running task.
    Worker(&'a WorkerCounters),
    /// It ran inside this worker's running task.
    Inline(&'a WorkerCounters),
    /// It was handed back, and run by whoever got it.
    Caller,
    /// It was cancelled before it fell due, and the timers are still locked.
    Timers,
    /// It never ran, for any other reason.
    Pool,
}

/// Step 1, apart from giving up the task's place.
#[inline(always)]
pub(super) fn record(engine: &Engine, counters: Counters<'_>, name: NameId, ending: Ending) -> Option<PendingEvent> {
    match counters {
        Counters::Worker(worker) => worker.finish(name, &ending),
        Counters::Inline(worker) => worker.count_outcome(name, &ending),
        Counters::Caller => engine.counters.count_caller_run(name, ending.outcome),
        Counters::Timers => engine.counters.count_cancelled_timer(name),
        Counters::Pool => engine.counters.count_unrun(name, ending.outcome),
    }
    let (is_on_caller, Ending { outcome, message, at, run_nanos, .. }) = (matches!(counters, Counters::Caller), ending);
    let is_wanted = outcome.is_notable() || engine.events.has_listeners() && !is_on_caller;
    is_wanted.then(|| match outcome {
        Outcome::Succeeded => record_success(engine, name, at, run_nanos),
        _ => record_other_end(engine, is_on_caller, name, (outcome, message), at, run_nanos),
    })
}

#[inline(never)]
fn record_success(engine: &Engine, name: NameId, at: Stamp, run_nanos: u64) -> PendingEvent {
    engine.record_routine(Routine::Succeeded { run_nanos }, name, at)
}

#[cold]
fn record_other_end(
    engine: &Engine,
    is_on_caller: bool,
    name: NameId,
    (outcome, message): (Outcome, Option<String>),
    at: Stamp,
    run_nanos: u64,
) -> PendingEvent {
    if let Some(message) = &message {
        engine.counters.rare().failures.record(name, message, at);
    }
    let (task, run_time) = (engine.names().label(name), Duration::from_nanos(run_nanos));
    engine.events.record(match is_on_caller {
        true => EventKind::CallerRunFailed { task, outcome, run_time, message },
        false => EventKind::TaskFinished { task, outcome, run_time, message },
    })
}

/// Where a task was when it was withdrawn, which says what it must give up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Queue,
    Held,
    /// It was not yet due, so it has not been counted as accepted. The timers stay locked through step 1.
    Timer,
    /// A periodic job between runs, which is no task yet and is not counted at all.
    PeriodicTimer,
    /// It was accepted for a new thread, and had no place.
    NewThread,
}

/// What becomes of the closure of a task that never ran.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Disposal {
    Drop,
    HandBack,
}

/// Step 1 has been done for a task that will not run.
#[must_use]
pub(super) struct Recorded {
    tag: Tag,
    origin: Origin,
    accepted: Option<PendingEvent>,
    finished: Option<PendingEvent>,
}

impl Recorded {
    #[inline(always)]
    pub(super) fn new(engine: &Engine, tag: Tag, why: DropReason, origin: Origin) -> Self {
        let accepted = match origin {
            Origin::Timer => admission::record_accepted(engine, tag.name(), Stamp::now),
            _ => None,
        };
        let finished = match origin {
            Origin::PeriodicTimer => None,
            Origin::Timer if why == DropReason::Cancelled => {
                record(engine, Counters::Timers, tag.name(), Ending::unrun(why))
            }
            _ => record(engine, Counters::Pool, tag.name(), Ending::unrun(why)),
        };
        match origin {
            Origin::Queue => engine.capacity.release(),
            Origin::Held => engine.capacity.release_held(),
            Origin::Timer | Origin::PeriodicTimer | Origin::NewThread => {}
        }
        Self { tag, origin, accepted, finished }
    }

    /// The other steps. `free` does 3 and 5.
    #[inline(always)]
    fn finish<T>(self, engine: &Engine, key: Option<Key>, free: impl FnOnce() -> T) -> T {
        let Self { tag, origin, accepted, finished } = self;
        match origin {
            Origin::Timer | Origin::PeriodicTimer => {}
            Origin::Queue | Origin::Held | Origin::NewThread => {
                turn_taking::after_removal(engine, tag, key, origin == Origin::Held);
                engine.blocked.offer_room(&engine.guard);
            }
        }
        engine.notify(accepted);
        engine.notify(finished);
        let freed = free();
        if origin != Origin::PeriodicTimer {
            waits::settle_elsewhere(engine);
        }
        schedule::release_last_worker(engine);
        lifecycle::try_terminate(engine);
        freed
    }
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
        engine.queue.note_tombstone_removed();
        return None;
    }
    Some(remove_claimed(engine, entry, why, Origin::Queue))
}

/// Step 1, for an entry on which `claim_unrun` has succeeded.
pub(super) fn remove_claimed(engine: &Engine, entry: Entry, why: DropReason, origin: Origin) -> Removed {
    Removed { recorded: Recorded::new(engine, entry.tag, why, origin), entry, why: Some(why) }
}

/// Step 1, for an entry whose task was cancelled on its way into the pool.
#[cold]
pub(super) fn remove_resolved(engine: &Engine, entry: Entry, origin: Origin) -> Removed {
    Removed { why: None, ..remove_claimed(engine, entry, DropReason::Cancelled, origin) }
}

impl Removed {
    /// Runs user code.
    pub(super) fn finish(self, engine: &Engine, disposal: Disposal) -> Option<Task> {
        let Self { recorded, mut entry, why } = self;
        recorded.finish(engine, entry.attachments.key(), || {
            let Some(why) = why.filter(|_| disposal == Disposal::HandBack) else {
                free(engine, entry, why);
                return None;
            };
            if let Body::Tracked(task) = &entry.body {
                let closure = task.take_closure(why);
                task.control().publish(&engine.guard);
                entry.body = Body::Plain(closure?);
            }
            Some(engine.hand_back(entry))
        })
    }
}

/// Steps 3 and 5 for an entry that never ran. `why` is `None` if its closure is gone and its handle resolved already.
pub(super) fn free(engine: &Engine, entry: Entry, why: Option<DropReason>) {
    let (context, guard) = (entry.attachments.into_context(), &engine.guard);
    match (entry.body, why) {
        (Body::Tracked(task), Some(why)) => drop_unrun(&*task, context, why, guard),
        (body, _) => context.discard_after(guard, || guard.discard(body)),
    }
}

/// Ends everything that waits, for as long as `wanted`. What is handed back is in the order that it would have run.
pub(super) fn drain_while(engine: &Engine, wanted: impl Fn() -> bool, disposal: Disposal) -> Vec<Task> {
    // First, so that nothing falls due behind the loop's back.
    let not_yet_due = schedule::remove_all(engine);
    let mut tasks = Vec::new();
    while wanted() && !engine.capacity.is_empty() {
        let removed = match late_check::pop(engine, |popped, next| (popped, next.take())) {
            (Popped::Held, _) => continue,
            (_, Some(entry)) => remove_from_queue(engine, entry, DropReason::Drained),
            (_, None) => turn_taking::drain_one(engine),
        };
        match removed {
            Some(removed) => tasks.extend(removed.finish(engine, disposal)),
            // Rule 1 of `admission::capacity`: whoever has the permit is about to push or to release.
            None if engine.queue.is_empty() => yield_now(),
            None => {}
        }
    }
    tasks.extend(not_yet_due.into_iter().filter_map(|removed| removed.finish(engine, disposal)));
    tasks
}

impl Owner for Engine {
    fn id(&self) -> PoolId {
        self.id
    }

    fn end_withdrawn(&self, task: &dyn Tracked, place: &Place, attachments: Attachments, why: DropReason) {
        let (mut tag, key, mut timers) = (place.tag, attachments.key(), None);
        let origin = match place.position {
            // They stay locked until it is counted, or the pool could end first.
            Position::Timer(timer) => timers.insert(self.timers().lock()).remove_withdrawn(timer),
            Position::Held(index) if self.holding.turns.remove_held(index, task) => Origin::Held,
            Position::Held(_) => {
                // It was given its turn as it was being withdrawn.
                tag.set_turn(true);
                Origin::Queue
            }
            Position::Queue => Origin::Queue,
        };
        if origin == Origin::Queue {
            self.queue.note_tombstone();
        }
        let recorded = Recorded::new(self, tag, why, origin);
        drop(timers);
        recorded.finish(self, key, || drop_unrun(task, attachments.into_context(), why, &self.guard));
        if origin == Origin::Queue {
            self.queue.sweep_if_crowded(self.capacity.depth());
        }
    }

    fn run_inline(&self, task: &Arc<dyn Tracked>, submitted: (Site, Stamp)) -> bool {
        inline::run(self, task, submitted)
    }

    fn account_for(&self, task: CallerRun, run: RunOnCaller<'_>) {
        let held = self.counters.rare().callers.hold_this_thread(HeldBy::CallerRuns, task.name, task.site);
        run(&self.guard, &mut |ending: Ending| {
            self.notify(record(self, Counters::Caller, task.name, ending));
        });
        drop(held);
        if let Some(key) = task.turn {
            turn_taking::pass_on(self, Turn::started(task.name, key));
        }
    }
}
