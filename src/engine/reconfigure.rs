//! Changing the settings or the effective size of a live pool, and making the change felt at once.

use super::parts::Chore;
use super::{Engine, helper, overload, release, watch};
use crate::config::{Config, ConfigError, Fault, Rejection};
use crate::event::EventKind;
use crate::sync::AcqRel;
use crate::task::NameId;

pub(crate) fn reconfigure(engine: &Engine, change: impl FnOnce(&mut Config)) -> Result<(), ConfigError> {
    reconfigure_noting(engine, change, |_, _| ())
}

/// If anything changes, `note` is given the old and the new settings as they come into force, before any user code can
/// block. It runs under the settings' lock.
pub(crate) fn reconfigure_noting(
    engine: &Engine,
    change: impl FnOnce(&mut Config),
    note: impl FnOnce(&Config, &Config),
) -> Result<(), ConfigError> {
    // The closure works on a copy, outside the lock.
    let before = engine.config();
    let mut after = before.clone();
    change(&mut after);

    // A limit on a name that counts as `_other` would fall on every other such name too.
    let check = |new: &Config| {
        let limited = new.limit_running.keys().chain(new.limit_queued.keys());
        engine.names().intern_all(limited).map_err(|name| Fault::NoRoomForName(name.clone()).into())
    };
    let applied = |old: Config, new: &Config| {
        let has_new_limit = set_task_limits(engine, new);
        engine.counters.rare().reconfigurations.fetch_add(1, AcqRel);
        note(&old, new);
        (
            has_new_limit,
            engine.events.record(EventKind::Reconfigured { old: Box::new(old), new: Box::new(new.clone()) }),
        )
    };
    let workers = engine.state.word.load().workers();
    let Some((has_new_limit, event)) = engine.limits.change((&before, &after), workers, check, applied)? else {
        return Ok(());
    };
    if has_new_limit {
        overload::adopt_queued(engine);
    }
    let may_shed = before.shed_load || after.shed_load;
    // What is queued already may be a reason to shed load, or the pool may have to stop.
    if may_shed && helper::start_watchdog(engine).is_ok() {
        helper::look_by(engine, engine.now());
    }
    watch::report_change(engine);
    // These may hold the last references to the old rejection handler.
    engine.guard.call(|| engine.notify([event]));
    engine.guard.discard((before, after));
    release::wake_everyone(engine);
    Ok(())
}

/// Call under the settings' lock, so that two changes are applied in the order that they were made. True if a name has a
/// limit that had none.
pub(super) fn set_task_limits(engine: &Engine, config: &Config) -> bool {
    let mut has_new_limit = false;
    for (id, name) in engine.names().in_use() {
        let (running, queued) = (config.limit_running.get(name).copied(), config.limit_queued.get(name).copied());
        let is_limited = running.or(queued).is_some();
        let tell_turns =
            || engine.queue.with_turns(|turns, capacity| turns.set_limits(id, (running, queued), capacity));
        // The turns know of a limit for as long as the workers do, or a task would go back to them for a turn and get none.
        is_limited.then(tell_turns);
        match (engine.limits.set_limited(id, is_limited), is_limited) {
            (false, true) => {
                count_earlier_runs(engine, id);
                has_new_limit = true;
            }
            (true, false) => tell_turns(),
            _ => {}
        }
    }
    engine.queue.with_turns(|turns, capacity| {
        turns.queued_per_key = config.limit_queued_per_key;
        turns.set_tenant_limit(config.limit_running_per_tenant, config.max_threads, capacity);
    });
    has_new_limit
}

/// Has a name's new limit count the runs that have no turn: see `queue::taker`.
fn count_earlier_runs(engine: &Engine, name: NameId) {
    engine.queue.await_pops();
    let mut earlier = Vec::from_iter(engine.workers.list().iter().map(|worker| worker.taker.clone()));
    earlier.retain(|worker| worker.shows(name));
    // Only the watchdog sees them end.
    if !earlier.is_empty() && helper::start_watchdog(engine).is_ok() {
        engine.queue.with_turns(|turns, capacity| turns.count_earlier_runs(name, earlier, capacity));
        helper::look_by(engine, engine.now());
    }
}

pub(crate) fn rejection(engine: &Engine) -> Rejection {
    engine.limits.read(|config| config.rejection.clone())
}

/// Moves an adaptive pool's size, within its settings, and gives the old and the new size if they differ. It runs no user
/// code and never waits: the pool's watchdog starts the threads.
pub(crate) fn set_effective_threads(engine: &Engine, wanted: usize) -> Option<(usize, usize)> {
    let (old, new) = engine.limits.set_effective_threads(|_| wanted)?;
    if new > old {
        helper::delegate(engine, Chore::Grow);
    } else {
        engine.idle.wake_all();
    }
    Some((old, new))
}
