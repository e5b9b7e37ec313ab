//! Telling when a pool is idle, and ending it.
//!
//! A task is *settled* once nothing of it is left to do: it has been counted, reported, published and dropped. A pool is
//! idle when as many tasks are settled as were accepted.
//!
//! No thread waits in order to end a pool. Instead, whoever takes away a reason for it to go on (a worker, a
//! [`TerminationGuard`], a waiting task) calls [`try_terminate`] afterwards, and the last of them ends it.

use super::Engine;
use super::parts::Milestone;
use crate::callback::Hook;
use crate::event::{EventKind, PendingEvent};
use crate::label::RunState;
use crate::sync::{AcqRel, Acquire};

/// Keeps a pool from ending while it lives. Dropping it may end the pool, so do that outside any lock.
pub(super) struct TerminationGuard<'a>(&'a Engine);

impl<'a> TerminationGuard<'a> {
    pub(super) fn new(engine: &'a Engine) -> Self {
        engine.state.word.add_guard();
        Self(engine)
    }

    /// Takes charge of a guard that the control word has added together with another change.
    pub(super) fn adopt(engine: &'a Engine) -> Self {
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

pub(super) fn advance(engine: &Engine, to: RunState) -> Option<PendingEvent> {
    engine.state.advance(to, engine.now(), |from| {
        engine.counters.count_transition(from, to);
        engine.events.record(EventKind::StateChanged { from, to })
    })
}

/// Whether any accepted or scheduled task has yet to start.
pub(super) fn has_work(engine: &Engine) -> bool {
    // In the direction that tasks move, so that none slips between the two reads.
    engine.timers.as_ref().is_some_and(|timers| timers.has_outstanding()) || !engine.queue.capacity.is_empty()
}

pub(super) fn settled(engine: &Engine) -> u64 {
    engine.workers.settled() + engine.counters.rare().settled.load(Acquire)
}

pub(super) fn is_idle(engine: &Engine) -> bool {
    // Settled first: if it equals a later count of accepted, there was a moment with nothing in between.
    settled(engine) == engine.counters.accepted()
}

/// Counts a task as settled, from a thread that has no worker's counters to count it in.
pub(super) fn settle_elsewhere(engine: &Engine) {
    engine.counters.rare().settled.fetch_add(1, AcqRel);
    notify_if_idle(engine);
}

/// Call after settling a task, before going idle. Runs no user code.
pub(super) fn notify_if_idle(engine: &Engine) {
    engine.progress.notify_if(|| is_idle(engine));
}

#[inline]
pub(super) fn try_terminate(engine: &Engine) {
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
    while engine.queue.pop(None, &mut None).is_some() {}
    engine.timers.iter().for_each(|timers| timers.forget_stopped_jobs());
    engine.state.take_terminated_hooks().into_iter().for_each(|hook| _ = engine.guard.call(hook));
    engine.notify(advance(engine, RunState::Terminated));
    engine.events.end();
    engine.alarm.close();
    engine.progress.declare(Milestone::Terminated, &engine.guard);
}
