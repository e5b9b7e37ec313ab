//! Turning away the tasks that would start too late to be of use: past their deadline, or past the target while the pool
//! sheds load.
//!
//! That takes a forecast of each task's wait, and so does sharing the workers among tenants. Only the queue's turns can make
//! one. So from its first tenant or deadline on, and while it sheds, a pool is *measured*: all its tasks wait there.

use std::time::Duration;

use super::parts::{Chore, Decision, MeasuredFor, Reading};
use super::{Engine, completion, helper, release, snapshot};
use crate::clock::Stamp;
use crate::event::EventKind;
use crate::label::RejectReason;
use crate::queue::{Lengths, Obstacle, Standing, Turns};
use crate::sync::Relaxed;
use crate::task::{DropReason, Entry};

/// A forecast is taken to be too low by this factor, since a task that misses its deadline has wasted a worker.
const DEADLINE_MARGIN: f64 = 1.1;
/// How often in each target's time a long wait is looked at, and the shortest time between looks.
const LOOKS_PER_TARGET: u32 = 4;
const SHORTEST_LOOK: Duration = Duration::from_millis(2);

#[inline]
pub(super) fn measure(engine: &Engine, why: MeasuredFor) {
    if !engine.limits.sizes().is_measured_for(why) {
        begin_measuring(engine, why);
    }
}

#[cold]
fn begin_measuring(engine: &Engine, why: MeasuredFor) {
    /// The quantile of a name's past runs that stands for its shortest.
    const SHORT: f64 = 0.05;
    let stats = snapshot::read_counters(engine);
    let history = engine.names().in_use().filter_map(|(id, name)| {
        let runs = &stats.task(name)?.run_time;
        Some((id, runs.count(), runs.quantile(SHORT).zip(runs.mean())?))
    });
    let history = history.collect();
    engine.queue.with_turns(|turns, _| {
        turns.begin_measuring(history, engine.clock.clone());
        match why {
            MeasuredFor::Tenants => turns.expect_tenants(),
            MeasuredFor::Deadlines => turns.expect_deadlines(),
            MeasuredFor::Shedding => {}
        }
    });
    if !engine.limits.set_measured(why, true) {
        adopt_queued(engine);
    }
}

/// Moves the queued tasks that now need a turn to where they wait for one. The watchdog finishes a long queue.
pub(super) fn adopt_queued(engine: &Engine) {
    if let Some(rest) = release::adopt_some(engine, engine.queue.begin_walk()) {
        helper::delegate(engine, Chore::Adopt(rest));
    }
}

/// The refusal of a task that would start too late. Otherwise it has the task expire once it can no longer end in time.
#[inline]
pub(super) fn screen(engine: &Engine, turns: &mut Turns, entry: &mut Entry, standing: Standing) -> Option<Decision> {
    let is_wanted = engine.shedding.is_on() || entry.attachments.deadline() != Stamp::NEVER;
    (is_wanted && engine.state.word.load().is_running()).then(|| forecast(engine, turns, entry, standing))?
}

#[inline(never)]
fn forecast(engine: &Engine, turns: &mut Turns, entry: &mut Entry, standing: Standing) -> Option<Decision> {
    let (ticket, lane, now) = (entry.ticket(), entry.tag.lane(), entry.stamp);
    // A pool that can still grow does so first: see `watchdog::grow`.
    let will_grow = standing == Standing::Ready && can_grow(engine);
    let wait =
        if will_grow { Duration::ZERO } else { turns.expected_wait(ticket, lane, engine.limits.configured_max()) };
    let obstacle = match standing {
        Standing::Behind(obstacle @ Obstacle::Key(_)) | Standing::OverLimit(obstacle) => obstacle,
        _ => Obstacle::Tenant(ticket.tenant, ticket.name, lane),
    };
    let deadline = entry.attachments.deadline();
    if deadline != Stamp::NEVER {
        let left = deadline.since(now);
        let is_hopeless = turns.lengths(ticket, now).shortest >= left;
        if is_hopeless && (left.is_zero() || !wait.is_zero() || turns.may_refuse(ticket.name, now)) {
            return Some(Decision::Refuse(RejectReason::Deadline, None));
        }
        // With a worker free, any chance is worth taking. The longer the queue, the better the chance must be.
        let Lengths { shortest, mean, longest } = turns.lengths(ticket, now);
        if !wait.is_zero() && wait.mul_f64(DEADLINE_MARGIN) + longest.min(mean + wait) > left {
            return Some(Decision::Refuse(RejectReason::Deadline, Some(obstacle)));
        }
        entry.timeouts.queue = entry.timeouts.queue.at_most(left - shortest);
    }
    let is_stalled = engine.shedding.is_stalled.load(Relaxed) && !engine.queue.capacity.has_free_worker();
    let is_too_long = engine.limits.shed_target().is_some_and(|target| is_stalled || wait > target);
    (engine.shedding.is_on() && is_too_long).then(|| {
        engine.shedding.note_shed(now);
        Decision::Refuse(RejectReason::Overloaded, Some(obstacle))
    })
}

fn can_grow(engine: &Engine) -> bool {
    engine.state.word.load().workers() < engine.limits.configured_max() && !engine.spawner.is_pausing()
}

/// When the watchdog must look, on account of a task that was accepted at this time.
#[inline(always)]
pub(super) fn first_look(engine: &Engine, accepted: Stamp) -> Stamp {
    engine.limits.shed_target().map_or(Stamp::NEVER, |target| accepted.plus(target / 2))
}

/// The watchdog's part. Calls `grow` if tasks have waited long for a worker, and gives the time of its next look.
pub(super) fn review(engine: &Engine, now: Stamp, grow: impl FnOnce()) -> Stamp {
    let Some(target) = engine.limits.shed_target() else {
        engine.shedding.forget();
        switch_shedding(engine, false);
        return Stamp::NEVER;
    };
    let ((oldest_ready, oldest), runs) = (engine.queue.oldest(), engine.workers.recent_runs(usize::MAX));
    if first_look(engine, oldest_ready) <= now {
        grow();
    }
    let (usual_run, queued) = (runs.usual.unwrap_or_default(), engine.queue.capacity.depth());
    let accepted = engine.counters.accepted();
    // A task that is held behind one long run is no sign of overload.
    let oldest_wait = now.since(oldest_ready).max(runs.earliest_start.min(now).since(oldest));
    let reading = Reading { at: now, target, oldest_wait, queued, accepted, usual_run };
    let is_on = engine.shedding.review(reading);
    let is_stalled = is_on && !can_grow(engine) && now.since(runs.latest_start) > target.saturating_add(usual_run);
    engine.shedding.is_stalled.store(is_stalled, Relaxed);
    switch_shedding(engine, is_on);

    let next = now.plus(SHORTEST_LOOK.max(target / LOOKS_PER_TARGET));
    if !is_on {
        return next.max(first_look(engine, oldest));
    }
    // A task that was on its way to a lane as shedding began is still there, if no worker has come for it.
    release::adopt_some(engine, engine.queue.begin_walk());
    let stale = engine.queue.take_stale(now, target.saturating_add(target / 2), usual_run);
    if stale.is_empty() {
        return next;
    }
    engine.shedding.note_shed(now);
    expire(engine, stale, || ());
    now
}

fn switch_shedding(engine: &Engine, is_on: bool) {
    if is_on {
        measure(engine, MeasuredFor::Shedding);
    }
    if engine.shedding.set(is_on) != is_on {
        if !is_on {
            engine.limits.set_measured(MeasuredFor::Shedding, false);
            engine.blocked.wake_all(&engine.guard);
        }
        engine.emit(EventKind::LoadShedding { is_on });
    }
}

/// Ends entries that have been taken out of the queue. Each gives its permit back before `meanwhile`, or any user code, runs.
pub(super) fn expire(engine: &Engine, entries: Vec<Entry>, meanwhile: impl FnOnce()) {
    let remove = |entry| completion::remove_from_queue(engine, entry, DropReason::Expired);
    let (has_taken_any, expired) = (!entries.is_empty(), Vec::from_iter(entries.into_iter().filter_map(remove)));
    if has_taken_any && engine.queue.capacity.pending() > 0 {
        engine.idle.wake_for_work();
    }
    meanwhile();
    expired.into_iter().for_each(|expired| release::end_unrun(engine, expired));
}

/// About how long the tasks that are in the way of a refused one will take to start. `None` if waiting cannot help it.
pub(super) fn retry_after(engine: &Engine, entry: &Entry, obstacle: Option<Obstacle>) -> Option<Duration> {
    /// So many workers' last runs are enough for a hint, and a pool with thousands refuses as quickly as any.
    const SAMPLED: usize = 4;
    let workers = obstacle.map(|_| engine.state.word.load().workers().max(1))?;
    let usual = engine.workers.recent_runs(SAMPLED).usual;
    let Some(usual) = usual else { return Some(engine.limits.read(|config| config.wait_target)) };
    let for_each = |tasks: usize| usual.mul_f64(tasks as f64 / workers as f64);
    Some(match engine.limits.sizes().is_measured() {
        true => engine.queue.with_turns(|turns, _| turns.expected_wait(entry.ticket(), entry.tag.lane(), workers)),
        false => for_each(engine.queue.capacity.depth()),
    })
    .map(|wait| wait.max(for_each(1)))
}
