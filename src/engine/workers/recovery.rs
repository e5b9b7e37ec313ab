//! Finding a worker for accepted tasks after a thread has failed to start.

use super::spawn;
use super::spawner::Retry;
use crate::callback::Hook;
use crate::clock::Stamp;
use crate::engine::Engine;
use crate::engine::completion::{self, Disposal};
use crate::engine::deadlines::watchdog;
use crate::engine::state::lifecycle;
use crate::label::{RunState, StartFailure, StartReason};

/// Whether accepted work has no worker to count on.
fn is_stranded(engine: &Engine) -> bool {
    let (workers, sizes) = (engine.state.word.load().workers(), engine.limits.sizes());
    workers == 0 && lifecycle::has_work(engine)
        || sizes.is_handoff() && workers < sizes.max() && engine.capacity.unclaimed() > 0
}

/// Starts a worker for stranded work. A failure plans the next try.
pub(in crate::engine) fn start_if_stranded(engine: &Engine) {
    let start = || spawn::add_worker(engine, StartReason::Backlog, engine.limits.sizes().max(), &mut None);
    if !is_stranded(engine) || start().is_ok() {
        engine.spawner.reset_retry_delay();
    } else if engine.spawner.is_pausing() {
        // It was not even tried, so nothing else has planned the next try.
        retry_later(engine);
    }
}

/// For the watchdog. Gives the time of a retry that is not yet due.
pub(in crate::engine) fn retry_if_due(engine: &Engine, now: Stamp) -> Stamp {
    engine.spawner.take_due_retry(now).map(|()| start_if_stranded(engine)).err().unwrap_or(Stamp::NEVER)
}

/// Where no retry is possible, stranded tasks are drained, so that no handle hangs.
pub(super) fn after_failed_spawn(engine: &Engine, error: String) {
    engine.blocked.offer_room(&engine.guard);
    spawn::report_failure(engine, StartFailure::Spawn, Some(error));
    // Draining a task passes its key on, which asks for a thread again. The drain that is under way will get that task too.
    if engine.id.depth(Hook::Drain) > 0 {
        return;
    }
    let _draining = engine.id.enter(Hook::Drain);
    let has_no_worker = || engine.state.word.load().workers() == 0;
    if engine.state.word.load().state() >= RunState::Stop {
        completion::drain_while(engine, || true, Disposal::Drop);
    } else if is_stranded(engine) && !retry_later(engine) && has_no_worker() {
        completion::drain_while(engine, has_no_worker, Disposal::Drop);
    }
}

/// False if there will be no retry.
fn retry_later(engine: &Engine) -> bool {
    if watchdog::ensure_started(engine).is_err() {
        return false;
    }
    match engine.spawner.plan_retry(engine.state.word.load().is_running()) {
        Retry::At(time) => watchdog::look_by(engine, time),
        Retry::GiveUp => return false,
    }
    true
}
