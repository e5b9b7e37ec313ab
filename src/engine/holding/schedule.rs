//! Putting tasks into the timers, and taking them out.

use super::time::{NEVER, Time};
use super::timers::{BATCH, LockedTimers, Repeat, Timed, Watcher};
use super::{Due, PeriodicEnd, periodic};
use crate::clock::Stamp;
use crate::engine::Engine;
use crate::engine::admission::{self, Refused};
use crate::engine::completion::{self, Disposal, Origin, Removed};
use crate::engine::deadlines::watchdog;
use crate::engine::workers::{recovery, spawn};
use crate::event::PendingEvent;
use crate::label::{RejectReason, StartFailure, StartReason};
use crate::task::{DropReason, Entry, Offered, Position};

pub(crate) fn schedule(engine: &Engine, offered: &mut Offered, due: Due) -> Result<(), Refused> {
    let time = &engine.timers().time;
    let now = time.now();
    let due = time.resolve(due, now);
    let mut timers = match admit(engine, offered.entry()) {
        Ok(timers) => timers,
        Err(reason) => return Err(Refused::new(offered.take(), reason)),
    };
    match insert(engine, &mut timers, offered, due, Repeat::Once) {
        Ok(watcher) => {
            drop(timers);
            after_insert(engine, watcher, due <= now);
        }
        Err(cancelled) => {
            let removed = completion::remove_resolved(engine, cancelled, Origin::Timer);
            drop(timers);
            removed.finish(engine, Disposal::Drop);
        }
    }
    Ok(())
}

/// Starts a worker if one is missing, and locks the timers if they may take one more task. Shutdown sweeps them after it
/// has changed the state, so it finds whatever is inserted under this lock.
#[inline(always)]
pub(super) fn admit<'a>(engine: &'a Engine, entry: &Entry) -> Result<LockedTimers<'a>, RejectReason> {
    if !watchdog::can_enforce_timeouts(engine, entry, engine.limits.sizes()) || !ensure_worker(engine) {
        return Err(RejectReason::SpawnFailed);
    }
    let (timers, cap) = (engine.timers().lock(), engine.timers().options.max_pending);
    if !engine.state.word.load().is_running() {
        Err(RejectReason::Shutdown)
    } else if cap != usize::MAX && timers.len() + engine.capacity.depth() >= cap {
        Err(RejectReason::Saturated)
    } else {
        Ok(timers)
    }
}

/// Java's `ensurePrestart`. False if the pool is running, has no worker and cannot start one.
#[inline]
fn ensure_worker(engine: &Engine) -> bool {
    loop {
        let (core, before) = (engine.limits.sizes().core(), engine.state.word.load());
        let is_short = before.is_running() && before.workers() < core;
        let has_failed =
            is_short && spawn::add_worker(engine, StartReason::Core, core, &mut None) == Err(StartFailure::Spawn);
        let status = engine.state.word.load();
        // Until the task is inserted, nothing stops a worker from retiring. `after_insert` covers that.
        if status.has_live_worker() || !status.is_running() || status.workers() == 0 || !spawn::await_pending(engine) {
            return !has_failed || status.has_live_worker() || !status.is_running();
        }
    }
}

/// Called by a worker that is about to run a task. If threads have retired and this was the last free one, starts another
/// to watch what is left. True if it tried.
pub(in crate::engine) fn relieve_last_free_worker(engine: &Engine) -> bool {
    let core = engine.limits.sizes().core();
    let is_needed = engine.state.word.load().workers() < core
        && !engine.capacity.has_free_worker()
        && (engine.timers().len() > 0 || engine.capacity.pending() > 0);
    // A failure has been reported, and this worker is still there.
    is_needed.then(|| spawn::add_worker(engine, StartReason::Backlog, core, &mut None)).is_some()
}

/// Gives the entry back if its task has been cancelled. Otherwise what is left in `offered` is only to be dropped.
#[inline(always)]
pub(super) fn insert(
    engine: &Engine,
    timers: &mut LockedTimers<'_>,
    offered: &mut Offered,
    due: Time,
    repeat: Repeat,
) -> Result<Watcher, Entry> {
    offered.entry().body.make_tracked();
    let key = timers.new_key(due);
    if !admission::begin_wait(engine, offered.entry(), Position::Timer(key)) {
        return Err(offered.take());
    }
    let entry = offered.entry();
    let task = entry.body.take_tracked().expect("it is tracked");
    Ok(timers.insert(key, Timed { name: entry.name(), site: entry.site, task, repeat }))
}

/// What must follow `insert`, once the lock is released.
#[inline]
pub(super) fn after_insert(engine: &Engine, watcher: Watcher, is_due: bool) {
    if is_due {
        promote_all_due(engine);
    } else if watcher == Watcher::Needed {
        engine.idle.wake_for_work();
    }
    if engine.state.word.load().workers() == 0 {
        recovery::start_if_stranded(engine);
    }
}

/// Call after a task or a job has left the timers.
#[inline]
pub(in crate::engine) fn release_last_worker(engine: &Engine) {
    if engine.holding.timers().is_some_and(|timers| timers.no_longer_keeps_a_worker()) {
        engine.idle.wake_all();
    }
}

/// Moves some due tasks to the queue. Runs no user code.
pub(in crate::engine) fn promote_batch(engine: &Engine) -> Vec<PendingEvent> {
    let timers = engine.timers();
    if timers.next_due() == NEVER { Vec::new() } else { promote_until(engine, timers.time.now()) }
}

pub(in crate::engine) fn promote_all_due(engine: &Engine) {
    promote_all_due_with(engine, |event| engine.notify([event]));
}

/// `notify` gets each event, outside any lock.
pub(in crate::engine) fn promote_all_due_with(engine: &Engine, notify: impl Fn(PendingEvent)) {
    let Some(timers) = engine.holding.timers() else { return };
    let now = timers.time.now();
    while timers.next_due() <= now {
        promote_until(engine, now).into_iter().for_each(&notify);
    }
}

fn promote_until(engine: &Engine, now: Time) -> Vec<PendingEvent> {
    periodic::calendar::follow_wall_clock(engine);
    let mut events = Vec::new();
    if engine.timers().next_due() > now {
        return events;
    }
    let (mut timers, stamp) = (engine.timers().lock(), Stamp::now());
    for _ in 0..BATCH {
        let Some((key @ (due, _), _)) = timers.keys_from((0, 0)).next().filter(|((due, _), _)| *due <= now) else {
            break;
        };
        let mut entry = timers.remove(key).expect("it was the first").into_entry();
        entry.stamp = Stamp(stamp.0.saturating_sub(now - due));
        entry.tag.set_permit(engine.capacity.take_unlimited());
        entry.relocate(Position::Queue);
        events.extend(admission::record_accepted(engine, entry.name(), || stamp));
        engine.queue.push(entry);
    }
    drop(timers);
    engine.idle.wake_for_work();
    release_last_worker(engine);
    events
}

/// Step 1 of the end of every task that is not yet due.
pub(in crate::engine) fn remove_all(engine: &Engine) -> Vec<Removed> {
    let mut removed = Vec::new();
    sweep(engine, DropReason::Drained, 0, |_| true, |batch| removed.extend(batch));
    removed
}

/// Withdraws the tasks that are due from `first` on and are `doomed`, and passes them to `finish` a batch at a time.
fn sweep(
    engine: &Engine,
    why: DropReason,
    first: Time,
    doomed: fn(&Timed) -> bool,
    mut finish: impl FnMut(Vec<Removed>),
) {
    let Some(timers) = engine.holding.timers() else { return };
    let mut next = Some((first, 0));
    while let Some(first) = next {
        let mut timers = timers.lock();
        next = timers.keys_from(first).last().map(|((due, id), _)| (due, id + 1));
        let claim = |(key, timed): (_, &Timed)| Some((key, timed.task.control().withdraw()?));
        let claimed: Vec<_> = timers.keys_from(first).filter(|(_, timed)| doomed(timed)).filter_map(claim).collect();
        let remove = |(key, attachments)| {
            let timed = timers.remove(key).expect("it was seen under this lock");
            let origin = timed.origin();
            completion::remove_claimed(engine, Entry { attachments, ..timed.into_entry() }, why, origin)
        };
        let batch = claimed.into_iter().map(remove).collect();
        drop(timers);
        finish(batch);
    }
}

/// Ends the periodic jobs and the delayed tasks that the pool's options do not keep after `shutdown`.
pub(in crate::engine) fn cancel_at_shutdown(engine: &Engine) {
    let Some(timers) = engine.holding.timers() else { return };
    let mut next = Some(0);
    while let Some(first) = next {
        let jobs = timers.lock().jobs_from(first);
        next = jobs.last().map(|(id, _)| id + 1);
        for (_, job) in jobs.iter().filter(|(_, job)| !periodic::may_run(engine, job.due())) {
            job.stop(PeriodicEnd::Shutdown);
        }
    }
    timers.forget_stopped_jobs();
    let first = if timers.options.delayed_after_shutdown { NEVER } else { timers.time.now().saturating_add(1) };
    let finish = |batch: Vec<Removed>| batch.into_iter().for_each(|removed| _ = removed.finish(engine, Disposal::Drop));
    sweep(engine, DropReason::Cancelled, first, |timed| timed.repeat == Repeat::Once, finish);
}
