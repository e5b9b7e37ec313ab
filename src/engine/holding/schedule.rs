//! Putting tasks into the timers.

use super::time::{NEVER, Time};
use super::timers::{LockedTimers, Repeat, Timed, Watcher};
use super::{Due, promote};
use crate::engine::admission::{self, Refused};
use crate::engine::completion::{self, Origin};
use crate::engine::spawn::{self, Caller};
use crate::engine::{Engine, drain, release};
use crate::label::{RejectReason, StartFailure, StartReason};
use crate::task::{Body, DropReason, Entry, Position};

pub(crate) fn schedule(engine: &Engine, mut entry: Entry, due: Due) -> Result<(), Refused> {
    let time = &engine.timers().time;
    let now = time.now();
    let due = time.resolve(due, now);
    let mut timers = match admit(engine, &mut entry) {
        Ok(timers) => timers,
        Err(reason) => return Err(Refused { entry, reason, obstacle: None }),
    };
    match insert(engine, &mut timers, entry, due, Repeat::Once) {
        Ok(watcher) => {
            drop(timers);
            after_insert(engine, watcher, due <= now);
        }
        Err(cancelled) => {
            let removed = completion::remove_resolved(engine, cancelled, Origin::Unaccepted);
            drop(timers);
            release::end_unrun(engine, *removed);
        }
    }
    Ok(())
}

/// Starts a worker if one is missing, and locks the timers if they may take one more task. Shutdown sweeps them after it
/// has changed the state, so it finds whatever is inserted under this lock.
#[inline(always)]
pub(super) fn admit<'a>(engine: &'a Engine, entry: &mut Entry) -> Result<LockedTimers<'a>, RejectReason> {
    if !admission::fix_timeouts(engine, entry) || !ensure_worker(engine) {
        return Err(RejectReason::SpawnFailed);
    }
    let (timers, cap) = (engine.timers().lock(), engine.timers().options.max_pending);
    if !engine.state.word.load().is_running() {
        Err(RejectReason::Shutdown)
    } else if cap != usize::MAX && timers.len() + engine.queue.capacity.depth() >= cap {
        Err(RejectReason::Saturated)
    } else {
        Ok(timers)
    }
}

/// Java's `ensurePrestart`. False if the pool has no worker and cannot start one. Until the task is inserted, nothing stops
/// a worker from retiring or failing to start: `after_insert` covers that.
#[inline]
fn ensure_worker(engine: &Engine) -> bool {
    let core = engine.limits.sizes().core();
    let start = || spawn::add_worker(engine, (StartReason::Core, core), &mut None, Caller::MayBlock);
    let has_failed = engine.state.word.load().workers() < core && start() == Err(StartFailure::Spawn);
    admission::await_starts(engine);
    !has_failed || engine.state.word.load().workers() > 0 || engine.spawner.is_pausing()
}

/// Called by a worker that is about to run a task. If threads have retired and this was the last free one, starts another
/// to watch what is left. True if it tried.
pub(in crate::engine) fn relieve_last_free_worker(engine: &Engine) -> bool {
    let (core, capacity) = (engine.limits.sizes().core(), &engine.queue.capacity);
    let is_needed = engine.state.word.load().workers() < core
        && !capacity.has_free_worker()
        && (engine.not_yet_due() > 0 || capacity.pending() > 0);
    is_needed.then(|| spawn::start_many(engine, 1, core)).is_some()
}

/// Gives the entry back if its task has been cancelled.
#[inline(always)]
pub(super) fn insert(
    engine: &Engine,
    timers: &mut LockedTimers<'_>,
    entry: Entry,
    due: Time,
    repeat: Repeat,
) -> Result<Watcher, Entry> {
    let (key, mut entry) = (timers.new_key(due), Entry { body: Body::Tracked(entry.body.into_tracked()), ..entry });
    if !admission::attach(engine, &mut entry, Position::Timer(key)) {
        return Err(entry);
    }
    let (name, site, run_timeout) = (entry.name(), entry.site, entry.timeouts.run);
    Ok(timers.insert(key, Timed { name, site, run_timeout, task: entry.body.into_tracked(), repeat }))
}

/// What must follow `insert`, once the lock is released.
#[inline]
pub(super) fn after_insert(engine: &Engine, watcher: Watcher, is_due: bool) {
    if is_due {
        promote::all_due(engine);
    } else if watcher == Watcher::Needed {
        engine.idle.wake_for_work();
    }
    if engine.state.word.load().workers() == 0 && spawn::is_stranded(engine) {
        spawn::start_many(engine, 1, engine.limits.sizes().max());
    }
}

/// Ends the delayed tasks that the pool's options do not keep after `shutdown`.
pub(in crate::engine) fn cancel_at_shutdown(engine: &Engine) {
    let timers = engine.timers();
    let first = if timers.options.delayed_after_shutdown { NEVER } else { timers.time.now().saturating_add(1) };
    let finish = |removed| release::end_unrun(engine, removed);
    drain::sweep_timers(engine, DropReason::Cancelled, first, |timed| timed.repeat == Repeat::Once, finish);
}
