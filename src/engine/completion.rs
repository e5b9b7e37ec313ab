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

use super::holding::{Turn, schedule, turn_taking};
use super::state::{lifecycle, waits};
use super::workers::inline;
use super::{Engine, admission};
use crate::callback::PoolId;
use crate::clock::Stamp;
use crate::event::{EventKind, PendingEvent};
use crate::stats::{HeldBy, WorkerCounters};
use crate::sync::yield_now;
use crate::task::{Attachments, Body, CallerRun, DropReason, Ending, Entry, Key, NameId, Owner, Place, Position, Site};
use crate::task::{RunOnCaller, Tag, Task, Tracked, drop_unrun};

/// Whose counters an outcome goes to.
pub(super) enum Counters<'a> {
    /// It was this worker's running task.
    Worker(&'a WorkerCounters, &'a mut EventNames),
    /// It ran inside this worker's running task.
    Inline(&'a WorkerCounters),
    /// It was handed back, and run by whoever got it.
    Caller,
    /// It never ran.
    Pool,
}

/// A worker keeps the names in its last event for its next. Cloning them each time would have all threads write to the
/// same two reference counts.
#[derive(Default)]
pub(super) struct EventNames(Option<(NameId, PoolAndTask)>);

type PoolAndTask = (Arc<str>, Arc<str>);

impl EventNames {
    /// The pool's name and the task's.
    #[inline]
    pub(super) fn take(&mut self, engine: &Engine, name: NameId) -> (Arc<str>, Arc<str>) {
        match self.0.take() {
            Some((kept, names)) if kept == name => names,
            _ => (engine.name.clone(), engine.names().label(name)),
        }
    }

    /// Tells the observers, and keeps the names.
    #[inline]
    pub(super) fn notify(&mut self, engine: &Engine, name: NameId, event: PendingEvent) {
        engine.events.notify(&event, &engine.guard);
        self.0 = event.into_names().map(|names| (name, names));
    }
}

/// Step 1, apart from giving up the task's place.
#[inline(always)]
pub(super) fn record(engine: &Engine, counters: Counters<'_>, name: NameId, ending: Ending) -> Option<PendingEvent> {
    match counters {
        Counters::Worker(worker, _) => worker.finish(name, &ending),
        Counters::Inline(worker) => worker.count_outcome(name, &ending),
        Counters::Caller => engine.counters.count_caller_run(name, ending.outcome),
        Counters::Pool => engine.counters.count_unrun(name, ending.outcome),
    }
    let is_on_caller = matches!(counters, Counters::Caller);
    let is_wanted = ending.outcome.is_notable() || engine.events.has_listeners() && !is_on_caller;
    is_wanted.then(|| record_event(engine, counters, name, ending))
}

#[inline(never)]
fn record_event(engine: &Engine, counters: Counters<'_>, name: NameId, ending: Ending) -> PendingEvent {
    let Ending { outcome, message, at, run_nanos, .. } = ending;
    if let Some(message) = &message {
        engine.counters.rare().failures.record(name, message, at);
    }
    let run_time = Duration::from_nanos(run_nanos);
    let finished = |task, message| EventKind::TaskFinished { task, outcome, run_time, message };
    match counters {
        Counters::Worker(_, names) if !outcome.is_notable() => {
            let (pool, task) = names.take(engine, name);
            engine.events.record_routine(pool, at, finished(task, message))
        }
        Counters::Caller => engine.events.record(EventKind::CallerRunFailed {
            task: engine.names().label(name),
            outcome,
            run_time,
            message,
        }),
        _ => engine.events.record(finished(engine.names().label(name), message)),
    }
}

/// Where a task was when it was withdrawn, which says what it must give up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Queue,
    Held,
    /// It was not yet due, so it has not been counted as accepted.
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
    /// Boxed because most cancelled tasks have none, and cancelling must be cheap.
    events: Option<Box<[Option<PendingEvent>; 2]>>,
}

impl Recorded {
    #[inline]
    pub(super) fn new(engine: &Engine, tag: Tag, why: DropReason, origin: Origin) -> Self {
        let accepted = (origin == Origin::Timer).then(|| admission::record_accepted(engine, tag.name())).flatten();
        let is_counted = origin != Origin::PeriodicTimer;
        let finished = is_counted.then(|| record(engine, Counters::Pool, tag.name(), Ending::unrun(why))).flatten();
        match origin {
            Origin::Queue => engine.capacity.release(),
            Origin::Held => engine.capacity.release_held(),
            Origin::Timer | Origin::PeriodicTimer | Origin::NewThread => {}
        }
        Self { tag, origin, events: (accepted.is_some() || finished.is_some()).then(|| Box::new([accepted, finished])) }
    }

    /// The other steps. `free` does 3 and 5.
    #[inline]
    fn finish<T>(self, engine: &Engine, key: Option<Key>, free: impl FnOnce() -> T) -> T {
        let Self { tag, origin, events } = self;
        match origin {
            Origin::Timer | Origin::PeriodicTimer => {}
            Origin::Queue | Origin::Held | Origin::NewThread => {
                turn_taking::after_removal(engine, tag, key, origin == Origin::Held);
                engine.blocked.offer_room(&engine.guard);
            }
        }
        engine.notify(events.into_iter().flat_map(|events| *events).flatten());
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
        let removed = match engine.queue.pop() {
            Some(entry) => remove_from_queue(engine, entry, DropReason::Drained),
            None => turn_taking::drain_one(engine),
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

    fn end_withdrawn(
        &self,
        task: &dyn Tracked,
        Place { mut tag, position, .. }: Place,
        attachments: Attachments,
        why: DropReason,
    ) {
        let key = attachments.key();
        let elsewhere = match position {
            Position::Timer(timer) => self.timers().remove(timer, |origin| Recorded::new(self, tag, why, origin)),
            Position::Held(index) if self.holding.turns.remove_held(index, task) => {
                Some(Recorded::new(self, tag, why, Origin::Held))
            }
            Position::Held(_) => {
                // It was given its turn as it was being withdrawn.
                tag.set_turn(true);
                None
            }
            Position::Queue => None,
        };
        let is_in_queue = elsewhere.is_none();
        let recorded = elsewhere.unwrap_or_else(|| {
            self.queue.note_tombstone();
            Recorded::new(self, tag, why, Origin::Queue)
        });
        recorded.finish(self, key, || drop_unrun(task, attachments.into_context(), why, &self.guard));
        if is_in_queue {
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
