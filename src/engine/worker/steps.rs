//! A worker's loop one step at a time, for a manual pool.

use std::sync::Arc;
use std::time::Instant;

use super::{Exit, WorkerLoop, exit};
use crate::engine::parts::Worker;
use crate::engine::{Engine, FirstTask, lifecycle};

/// For a free worker. It is no longer free if this gives a task, which has been claimed for it.
pub(in crate::engine) fn take_task(engine: &Engine, worker: &Arc<Worker>) -> Option<FirstTask> {
    let mut this = WorkerLoop::new(engine, worker, true);
    while exit::reason(engine).is_none() {
        let mut turn = None;
        let mut popped = Some(engine.queue.pop(Some(&worker.taker), &mut turn)?);
        if this.claim(&mut popped, turn).is_some() {
            return popped.map(|entry| (entry, turn));
        }
    }
    None
}

/// Unless the worker exits, it is free afterwards.
pub(in crate::engine) fn run_task<'a>(engine: &'a Engine, worker: &'a Arc<Worker>, mut task: FirstTask) -> Exit<'a> {
    // The time for which it was held is no wait in the queue.
    let held = worker.counters.running().map(|taken| engine.now().since(taken.since));
    task.0.stamp = task.0.stamp.plus(held.unwrap_or_default());
    let (mut this, _entered) = (WorkerLoop::new(engine, worker, false), worker.context.enter());
    let exit = this.run_claimed(task);
    this.stop_searching();
    if exit.is_none() {
        this.become_free();
        this.offer_room();
        lifecycle::notify_if_idle(engine);
    }
    exit
}

/// For a free worker. `timed_since` is when its keep-alive began, if that has run out.
pub(in crate::engine) fn try_exit<'a>(
    engine: &'a Engine,
    worker: &'a Arc<Worker>,
    timed_since: Option<Instant>,
) -> Exit<'a> {
    let mut this = WorkerLoop { timed_since, ..WorkerLoop::new(engine, worker, true) };
    this.exit_if_unwanted().or_else(|| timed_since.and_then(|_| this.exit_unless_needed()))
}
