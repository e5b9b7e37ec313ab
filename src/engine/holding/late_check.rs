//! Looking a task's key up when a worker comes to it, instead of when it is submitted.
//!
//! Where keyed tasks are tiny, submitters and workers fight for the [`Turns`](super::Turns), and a backlog is held only to
//! be queued again. So once its submitters keep finding the turns locked, a pool queues keyed tasks *unchecked*, like plain
//! ones. The queue keeps them in order, and one is held only if its key is taken when it reaches the head. The rules:
//!
//! 1. An unchecked entry leaves the queue to run or be handed back only under the turns' lock, and is checked in the same
//!    hold. So keys are checked in the order of the queue.
//! 2. Whatever could overtake an unchecked task, such as a priority, a new thread or a caller, first has them all checked.
//!    That takes as long as the queue is, so the pool then checks at submission for good.
//! 3. A submitter reads the mode again after its push, and checks the queue itself if that has changed. The lock at the
//!    queue's tail orders the two, so the thread that changed it finds the entry, or the submitter finds the change.

use super::turn_taking;
use super::turns::LockedTurns;
use crate::engine::Engine;
use crate::engine::deadlines::watchdog::{self, Chore};
use crate::engine::limits::Sizes;
use crate::engine::workers::spawn;
use crate::queue::{NORMAL, Visit};
use crate::sync::{AtomicUsize, SeqCst};
use crate::task::{Attachments, Entry, Key, Tag};

/// The most live entries that are visited under one hold of the lock.
const BATCH: usize = 64;

// The modes, in the only order that a pool goes through them.
const EARLY: usize = 0;
const LATE: usize = 1;
const CATCHING_UP: usize = 2;
const EARLY_FOR_GOOD: usize = 3;

/// When a pool checks keys.
#[derive(Default)]
pub(in crate::engine) struct KeyCheck(AtomicUsize);

impl KeyCheck {
    #[inline]
    pub(in crate::engine) fn is_late(&self) -> bool {
        self.0.load(SeqCst) == LATE
    }

    /// Whether an entry in the queue may be unchecked. It stays true, and every pop then takes the turns' lock.
    #[inline]
    pub(in crate::engine) fn has_been_late(&self) -> bool {
        self.0.load(SeqCst) != EARLY
    }

    /// Calls `catch_up` unless it is sure that no entry is unchecked.
    #[inline]
    fn make_early(&self, catch_up: impl FnOnce()) {
        if matches!(self.0.load(SeqCst), LATE | CATCHING_UP) {
            _ = self.0.compare_exchange(LATE, CATCHING_UP, SeqCst, SeqCst);
            catch_up();
            self.0.store(EARLY_FOR_GOOD, SeqCst);
        }
    }
}

/// Whether a keyed task may be queued unchecked: no priority, limit or hand-off needs to know its turn at once.
#[inline]
pub(in crate::engine) fn suits(tag: Tag, sizes: Sizes) -> bool {
    tag.lane() == NORMAL && !sizes.has_task_limits() && !sizes.prefers_free_workers()
}

/// Does nothing to a pool that has checked keys late before.
pub(crate) fn begin(engine: &Engine) {
    _ = engine.holding.key_check.0.compare_exchange(EARLY, LATE, SeqCst, SeqCst);
}

/// Rule 2. Runs wakers.
#[inline]
pub(in crate::engine) fn end(engine: &Engine) {
    engine.holding.key_check.make_early(|| check_queue(engine));
}

/// Rule 3. Runs wakers.
#[inline]
pub(in crate::engine) fn after_push(engine: &Engine) {
    if !engine.holding.key_check.is_late() {
        check_queue(engine);
    }
}

/// Holds every unchecked task, oldest first, and lets those go whose turn it is.
#[cold]
fn check_queue(engine: &Engine) {
    let (end, mut next) = (engine.capacity.next_permit(), Some(None));
    engine.queue.sort_by_permit(NORMAL);
    while let Some(first) = next.take() {
        turn_taking::releasing(
            engine,
            engine.holding.turns.lock(),
            || (),
            |turns, mut release| {
                let mut left = BATCH;
                let unchecked = engine.queue.scan(NORMAL, first, |entry| {
                    left -= 1;
                    next = (entry.tag.permit() < end).then(|| Some(entry.tag.permit().next()));
                    match next {
                        Some(_) if entry.tag.is_unchecked() => Visit::Remove,
                        Some(_) if left > 0 => Visit::Continue,
                        _ => Visit::Stop,
                    }
                });
                if let Some(entry) = unchecked {
                    hold(engine, turns, entry);
                    turns.release_all(&mut release);
                }
            },
        );
    }
    // For a moment each task counted twice, and may have kept another out.
    engine.blocked.offer_room(&engine.guard);
    // And for a moment it was not pending, so the last worker may have retired. A future must not start another itself.
    if spawn::wanted_for_backlog(engine, 0) > 0 {
        watchdog::delegate(engine, Chore::Grow);
    }
}

/// What became of the entry at the head of the queue.
#[derive(PartialEq, Eq)]
pub(in crate::engine) enum Popped {
    /// It may run or be handed back, if there was one.
    Checked,
    /// It is no longer in the queue, and `offer_room` must follow.
    Held,
}

/// Pops an entry, and checks its key if nobody has (rule 1). `receive` is called outside the lock.
#[inline(always)]
pub(in crate::engine) fn pop<T>(engine: &Engine, receive: impl FnOnce(Popped, &mut Option<Entry>) -> T) -> T {
    let turns = engine.holding.key_check.has_been_late().then(|| engine.holding.turns.lock());
    let is_locked = turns.is_some();
    engine.queue.pop_in_place(
        |entry| is_locked || !entry.tag.is_unchecked(),
        |next| receive(turns.map_or(Popped::Checked, |turns| check(engine, turns, next)), next),
    )
}

#[inline(never)]
fn check(engine: &Engine, mut turns: LockedTurns<'_>, next: &mut Option<Entry>) -> Popped {
    let Some(entry) = next.as_mut().filter(|entry| entry.tag.is_unchecked()) else { return Popped::Checked };
    // A tombstone has no key.
    let Some(key) = key_of(entry) else { return Popped::Checked };
    if turns.try_take_key(entry, key) {
        return Popped::Checked;
    }
    next.take().into_iter().for_each(|entry| hold(engine, &mut turns, entry));
    Popped::Held
}

fn key_of(entry: &Entry) -> Option<Key> {
    entry.with_attachments(Attachments::key)
}

/// Holds an unchecked task that has been taken out of the queue.
#[cold]
fn hold(engine: &Engine, turns: &mut LockedTurns<'_>, mut entry: Entry) {
    let (key, pools) = (key_of(&entry), engine.deadlines.of_permit(entry.tag.permit(), &mut Default::default()));
    entry.tag.set_unchecked(false);
    if !turn_taking::prepare_to_hold(engine, turns, &mut entry, pools) {
        return engine.queue.note_tombstone_removed();
    }
    turns.forget_if_uncounted(entry.name());
    turns.hold_new(entry, key);
    engine.capacity.move_to_held();
}

#[cfg(all(test, not(any(glasspool_loom, glasspool_shuttle))))]
mod tests;
