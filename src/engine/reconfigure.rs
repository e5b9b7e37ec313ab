//! Changing the settings or the effective size of a live pool, and making the change felt at once.

use super::deadlines::watchdog::{self, Chore};
use super::holding::turn_taking;
use super::workers::spawn;
use super::{Engine, watch};
use crate::config::{Config, ConfigError, Fault, Rejection};
use crate::event::EventKind;
use crate::sync::AcqRel;
use crate::task::NameId;

pub(crate) fn reconfigure(engine: &Engine, change: impl FnOnce(&mut Config)) -> Result<(), ConfigError> {
    // The closure works on a copy, outside the lock.
    let before = engine.config();
    let mut after = before.clone();
    change(&mut after);

    let applied = |old: Config, new: &Config| {
        engine.deadlines.set_pool_timeouts(new, engine.capacity.next_permit());
        engine.counters.rare().reconfigurations.fetch_add(1, AcqRel);
        engine.events.record(EventKind::Reconfigured { old: Box::new(old), new: Box::new(new.clone()) })
    };
    let workers = engine.state.word.load().workers();
    let check = |new: &Config| reserve_limited_names(engine, new);
    let Some(event) = engine.limits.change((&before, &after), workers, check, applied)? else { return Ok(()) };

    turn_taking::apply_limits(engine);
    watchdog::review_timeouts(engine);
    engine.idle.wake_all();
    engine.blocked.wake_all(&engine.guard);
    watch::report_change(engine);
    // These may hold the last references to the old rejection handler.
    engine.guard.call(|| engine.notify([event]));
    engine.guard.discard((before, after));
    spawn::start_for_backlog(engine, 0);
    Ok(())
}

/// A limit on a name that counts as `_other` would fall on every other such name too.
fn reserve_limited_names(engine: &Engine, config: &Config) -> Result<(), ConfigError> {
    let mut names = config.limit_running.keys().chain(config.limit_queued.keys());
    let unfitting = names.find(|name| engine.names().intern(name) == NameId::OTHER);
    unfitting.map_or(Ok(()), |name| Err(Fault::NoRoomForName(name.clone()).into()))
}

pub(crate) fn rejection(engine: &Engine) -> Rejection {
    engine.limits.read(|config| config.rejection.clone())
}

/// Moves an adaptive pool's size, within its settings, and gives the old and the new size if they differ. It runs no user
/// code and never waits: the pool's watchdog starts the threads.
pub(crate) fn set_effective_threads(engine: &Engine, wanted: usize) -> Option<(usize, usize)> {
    let (old, new) = engine.limits.set_effective_threads(wanted)?;
    if new > old {
        watchdog::delegate(engine, Chore::Grow);
    } else {
        engine.idle.wake_all();
    }
    Some((old, new))
}
