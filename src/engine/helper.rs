//! Starting a pool's threads that are no workers, and giving the watchdog something to do.

use std::io;

use super::Engine;
use super::parts::{Chore, Role};
use crate::clock::Stamp;
use crate::event::{EventKind, PendingEvent};
use crate::label::Outcome;
use crate::task::{NameId, RunContext, TaskLabel, with_handle};

/// Starts a thread that belongs to the pool, and is joined with its workers.
pub(super) fn start(engine: &Engine, role: Role, body: impl FnOnce(&Engine) + Send + 'static) -> io::Result<()> {
    let shared = engine.shared();
    let thread = engine.spawner.spawn_helper(&engine.name, role, move || {
        shared.id.adopt_this_thread();
        body(&shared);
    })?;
    engine.workers.add_helper(thread);
    Ok(())
}

/// Calls `f` on a new thread, for a future that must not block. Nobody joins that thread.
pub(super) fn unblock<T: Send + 'static, F: FnOnce(&Engine) -> T + Send + 'static>(
    engine: &Engine,
    role: Role,
    f: F,
) -> io::Result<impl Future<Output = T> + use<T, F>> {
    let (own, waking) = (engine.shared(), engine.shared());
    let (body, handle) = with_handle(move || f(&own));
    engine.spawner.spawn_helper(&engine.name, role, move || {
        let task = body.into_tracked();
        task.finish(task.run().map_or(Outcome::Panicked, |()| Outcome::Succeeded), &waking.guard);
    })?;
    Ok(async { handle.await.expect("user code's panics are caught") })
}

#[inline]
pub(super) fn start_watchdog(engine: &Engine) -> io::Result<()> {
    engine.alarm.ensure_started(|| {
        if engine.is_manual() { Ok(()) } else { start(engine, Role::Watchdog, engine.watchdog_body) }
    })
}

/// Has the watchdog, which has been started, look no later than `deadline` (rule 2 in `parts::alarm`).
#[inline]
pub(super) fn look_by(engine: &Engine, deadline: Stamp) {
    if deadline != Stamp::NEVER && engine.alarm.lower_next_look(deadline) {
        engine.alarm.wake(None);
    }
}

/// False if the watchdog cannot start, or is too far behind.
pub(super) fn delegate(engine: &Engine, chore: Chore) -> bool {
    start_watchdog(engine).is_ok() && engine.alarm.wake(Some(chore))
}

/// Records an event now, and leaves it to the watchdog to tell the observers and the log.
pub(crate) fn emit_later(engine: &Engine, kind: EventKind) {
    notify_later(engine, engine.events.record(kind));
}

pub(super) fn notify_later(engine: &Engine, event: PendingEvent) {
    if engine.events.has_audience() && !delegate(engine, Chore::Notify(event)) {
        engine.events.count_dropped();
    }
}

/// Shows a run's label to other threads, and has the watchdog interrupt it at `deadline`.
#[inline(always)]
pub(super) fn begin_run(
    engine: &Engine,
    context: &RunContext,
    (name, label): (NameId, &Option<TaskLabel>),
    deadline: Stamp,
) {
    if let Some(label) = label {
        context.set_label(label);
    }
    if deadline != Stamp::NEVER {
        context.set_deadline(name, deadline, &engine.guard);
        look_by(engine, deadline);
    }
}
