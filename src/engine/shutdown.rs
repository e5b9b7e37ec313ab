//! Shutting a pool down.

use std::collections::BTreeSet;

use super::completion::Disposal;
use super::holding::{periodic, schedule};
use super::lifecycle::{self, TerminationGuard};
use super::parts::Milestone;
use super::{Engine, drain, process_exit, watch};
use crate::label::RunState;
use crate::task::{NameId, Task};

/// For a pool whose last clone is gone. Nobody asked for that to end its periodic jobs, so the log hears of them.
pub(crate) fn on_drop(engine: &Engine) {
    // A forked child must leave alone the locks that its parent's workers may have held.
    let stopped = if process_exit::is_left_behind(engine) { BTreeSet::new() } else { shutdown(engine) };
    stopped.into_iter().for_each(|job| engine.events.warn_of_dropped_job(engine.names().get(job), &engine.guard));
    engine.driven().inspect(|pool| pool.let_go());
}

/// Gives the names of the periodic jobs that this has ended.
pub(crate) fn shutdown(engine: &Engine) -> BTreeSet<NameId> {
    let _guard = TerminationGuard::new(engine);
    let Some(event) = lifecycle::advance(engine, RunState::Shutdown) else { return BTreeSet::new() };
    wake_everyone(engine);
    engine.notify([event]);
    if engine.timers.is_none() {
        return BTreeSet::new();
    }
    let stopped = periodic::stop_at_shutdown(engine);
    schedule::cancel_at_shutdown(engine);
    stopped
}

pub(crate) fn shutdown_now(engine: &Engine) -> Vec<Task> {
    let _guard = TerminationGuard::new(engine);
    let event = lifecycle::advance(engine, RunState::Stop);
    // Before the interrupts, or a task that stops would let the next of its key overtake those being handed back.
    engine.queue.with_turns(|turns, _| turns.close());
    engine.workers.list().iter().for_each(|worker| worker.context.interrupt_for_good());
    wake_everyone(engine);
    engine.notify(event);
    drain::drain_while(engine, || true, Disposal::HandBack)
}

fn wake_everyone(engine: &Engine) {
    engine.idle.wake_all();
    engine.blocked.wake_all(&engine.guard);
    if engine.is_manual() {
        engine.progress.declare(Milestone::ShutDown, &engine.guard);
    }
    if lifecycle::has_work(engine) || engine.state.word.load().workers() > engine.idle.sleepers() {
        watch::report_activity(engine);
    }
}
