//! Shutting a pool down, and ending it.
//!
//! No thread waits in order to end a pool. Instead, whoever takes away a reason for it to go on (a worker, a
//! [`TerminationGuard`], a waiting task) calls [`try_terminate`] afterwards, and the last of them ends it.

use crate::callback::Hook;
use crate::engine::holding::schedule;
use crate::engine::{Engine, completion, watch};
use crate::event::{EventKind, PendingEvent};
use crate::label::RunState;
use crate::task::Task;

/// Keeps a pool from ending while it lives. Dropping it may end the pool, so do that outside any lock.
pub(in crate::engine) struct TerminationGuard<'a>(&'a Engine);

impl<'a> TerminationGuard<'a> {
    pub(in crate::engine) fn new(engine: &'a Engine) -> Self {
        engine.state.word.add_guard();
        Self(engine)
    }

    /// Takes charge of a guard that the control word has added together with another change.
    pub(in crate::engine) fn adopt(engine: &'a Engine) -> Self {
        Self(engine)
    }
}

impl Drop for TerminationGuard<'_> {
    fn drop(&mut self) {
        self.0.state.word.remove_guard();
        try_terminate(self.0);
    }
}

pub(crate) fn state(engine: &Engine) -> RunState {
    engine.state.current()
}

fn advance(engine: &Engine, to: RunState) -> Option<PendingEvent> {
    engine.state.advance(to, |from| {
        engine.counters.count_transition(from, to);
        engine.events.record(EventKind::StateChanged { from, to })
    })
}

pub(crate) fn shutdown(engine: &Engine) {
    let _guard = TerminationGuard::new(engine);
    let Some(event) = advance(engine, RunState::Shutdown) else { return };
    wake_everyone(engine);
    engine.notify([event]);
    schedule::cancel_at_shutdown(engine);
}

pub(crate) fn shutdown_now(engine: &Engine) -> Vec<Task> {
    let _guard = TerminationGuard::new(engine);
    let event = advance(engine, RunState::Stop);
    // Before the interrupts, or a task that stops would let the next of its key overtake those being handed back.
    engine.holding.turns.close();
    engine.workers.list().iter().for_each(|worker| worker.context.interrupt_for_good());
    wake_everyone(engine);
    engine.notify(event);
    completion::drain_while(engine, || true, completion::Disposal::HandBack)
}

fn wake_everyone(engine: &Engine) {
    engine.idle.wake_all();
    engine.blocked.wake_all(&engine.guard);
    if has_work(engine) || engine.state.word.load().workers() > engine.idle.sleepers() {
        watch::report_activity(engine);
    }
}

/// Whether any accepted or scheduled task has yet to start.
pub(in crate::engine) fn has_work(engine: &Engine) -> bool {
    // In the direction that tasks move, so that none slips between the two reads.
    engine.holding.timers().is_some_and(|timers| timers.has_outstanding()) || !engine.capacity.is_empty()
}

#[inline]
pub(in crate::engine) fn try_terminate(engine: &Engine) {
    if !engine.state.word.load().is_running() {
        terminate_if_done(engine);
    }
}

fn terminate_if_done(engine: &Engine) {
    let workers = engine.state.word.load().workers();
    if has_work(engine) {
        return;
    }
    if workers > 0 {
        // They may have parked while there was still work on its way.
        return engine.idle.wake_all();
    }
    let Some(event) = advance(engine, RunState::Tidying) else { return };
    let _in_hook = engine.id.enter(Hook::Terminated);
    engine.notify([event]);
    // The tombstone of a periodic run would keep the engine alive.
    while engine.queue.pop().is_some() {}
    if let Some(timers) = engine.holding.timers() {
        timers.forget_stopped_jobs();
    }
    for hook in engine.state.take_terminated_hooks() {
        engine.guard.call(hook);
    }
    engine.notify(advance(engine, RunState::Terminated));
    engine.events.end();
    engine.watchdog.close();
    engine.waits.declare_terminated(&engine.guard);
}
