//! The pool's helper thread. It enforces timeouts, sheds load, retries a failed start, and runs user code on behalf of the monitor,
//! which must never run any. A pool that needs none of that never starts it.

use std::time::Duration;

use super::parts::Chore;
use super::{Engine, helper, overload, release, spawn};
use crate::clock::Stamp;
use crate::event::EventKind;
use crate::label::ResizeReason;
use crate::sync::Deadline;
use crate::task::Span;

/// How often to look whether the runs that began before their name had a limit are over. They have no turn to pass on.
const EARLIER_RUNS_CHECK: Duration = Duration::from_millis(10);

pub(super) fn run(engine: &Engine) {
    while let Some(has_worked) = work(engine) {
        match engine.alarm.next_look() {
            _ if has_worked => {}
            Stamp::NEVER => Deadline::Never.park(),
            at => Deadline::after(at.since(engine.now())).park(),
        }
    }
}

/// Does one chore, and one look if it is due. Says whether there was either. `None` once the pool has ended.
pub(super) fn work(engine: &Engine) -> Option<bool> {
    let chore = engine.alarm.next_chore()?;
    let has_chore = chore.is_some();
    match chore {
        Some(Chore::Notify(event)) => engine.notify([event]),
        Some(Chore::Grow) => release::wake_everyone(engine),
        Some(Chore::Adopt(walk)) => {
            _ = release::adopt_some(engine, walk).map(|rest| helper::delegate(engine, Chore::Adopt(rest)))
        }
        None => {}
    }
    let now = engine.now();
    let is_due = engine.alarm.next_look() <= now;
    if is_due {
        engine.alarm.look_with(|| look(engine, now));
    }
    Some(has_chore || is_due)
}

/// Acts on what is due, and gives the earliest deadline that is left.
fn look(engine: &Engine, now: Stamp) -> Stamp {
    // The runs first: interrupting needs no user code, which could block.
    let runs = interrupt_overdue_runs(engine, now);
    // `expire` comes before `review`, since it takes the locks that make new tasks visible (rule 2 in `parts::alarm`).
    let queued = expire(engine, now).min(overload::review(engine, now, || grow(engine)));
    let waiting = queued.min(engine.blocked.wake_due(now, &engine.guard));
    runs.min(waiting).min(review_earlier_runs(engine, now)).min(retry_start(engine, now))
}

fn interrupt_overdue_runs(engine: &Engine, now: Stamp) -> Stamp {
    let (mut earliest, mut overdue) = (Stamp::NEVER, Vec::new());
    for context in engine.workers.list().iter().flat_map(|worker| worker.context.with_inner()) {
        earliest = earliest.min(context.enforce_deadline(now, |name, label, span| {
            engine.counters.count_run_timeout(name);
            let kind = EventKind::RunTimedOut { task: engine.names().label(name) };
            overdue.push((engine.events.record_labelled(kind, label), span));
        }));
    }
    for (event, span) in overdue {
        Span::within(span, &engine.guard, || engine.notify([event]));
    }
    earliest
}

fn expire(engine: &Engine, now: Stamp) -> Stamp {
    let overdue = engine.queue.find_overdue(now);
    overload::expire(engine, overdue.expired, || _ = overdue.is_any_urgent.then(|| grow(engine)));
    overdue.next_look
}

/// A task is halfway to expiring or to the target for shedding, so the pool starts every thread that it may for the tasks that wait.
fn grow(engine: &Engine) {
    let (workers, waiting) = (engine.state.word.load().workers(), engine.queue.capacity.unclaimed());
    if let Some((from, to)) = engine.limits.set_effective_threads(|size| size.max(workers + waiting)) {
        engine.emit(EventKind::Resized { from, to, reason: ResizeReason::Demand });
    }
    spawn::start_many(engine, waiting, engine.limits.sizes().max());
}

fn review_earlier_runs(engine: &Engine, now: Stamp) -> Stamp {
    let (has_any_ended, is_any_left) = engine.queue.with_turns(|turns, capacity| turns.review_earlier_runs(capacity));
    if has_any_ended {
        release::wake_everyone(engine);
    }
    if is_any_left { now.plus(EARLIER_RUNS_CHECK) } else { Stamp::NEVER }
}

/// A failure plans the next try itself.
fn retry_start(engine: &Engine, now: Stamp) -> Stamp {
    match engine.spawner.retry_time(true).filter(|_| spawn::is_stranded(engine)) {
        Some(time) if time > now => return time,
        Some(_) => spawn::start_many(engine, 1, engine.limits.sizes().max()),
        None => {}
    }
    Stamp::NEVER
}
