//! Moving scheduled tasks to the queue as they fall due.

use super::periodic::calendar;
use super::time::{NEVER, Time};
use super::timers::BATCH;
use crate::clock::Stamp;
use crate::engine::Engine;
use crate::event::PendingEvent;
use crate::task::Position;

/// Call after a task or a job has left the timers.
#[inline]
pub(in crate::engine) fn release_last_worker(engine: &Engine) {
    if engine.timers.as_ref().is_some_and(|timers| timers.no_longer_keeps_a_worker()) {
        engine.idle.wake_all();
    }
}

/// Moves some due tasks. Runs no user code.
pub(in crate::engine) fn some_due(engine: &Engine) -> Vec<PendingEvent> {
    let timers = engine.timers();
    if timers.next_due() == NEVER { Vec::new() } else { due_by(engine, timers.time.now()) }
}

pub(in crate::engine) fn all_due(engine: &Engine) {
    all_due_with(engine, |event| engine.notify([event]));
}

/// `notify` gets each event, outside any lock.
pub(in crate::engine) fn all_due_with(engine: &Engine, notify: impl Fn(PendingEvent)) {
    let Some(timers) = &engine.timers else { return };
    let now = timers.time.now();
    while timers.next_due() <= now {
        due_by(engine, now).into_iter().for_each(&notify);
    }
}

fn due_by(engine: &Engine, now: Time) -> Vec<PendingEvent> {
    calendar::follow_wall_clock(engine);
    let mut events = Vec::new();
    if engine.timers().next_due() > now {
        return events;
    }
    let (mut timers, stamp) = (engine.timers().lock(), engine.now());
    for _ in 0..BATCH {
        let Some((key @ (due, _), _)) = timers.keys_from((0, 0)).next().filter(|((due, _), _)| *due <= now) else {
            break;
        };
        let mut entry = timers.remove(key).expect("it was the first").into_entry();
        entry.stamp = Stamp(stamp.0.saturating_sub(now - due));
        entry.tag.set_permit(engine.queue.capacity.take_unlimited());
        entry.relocate(Position::Lane);
        events.extend(engine.record_accepted(entry.name(), &entry.attachments, || stamp));
        engine.queue.push(&mut entry.into());
    }
    drop(timers);
    engine.idle.wake_for_work();
    release_last_worker(engine);
    events
}
