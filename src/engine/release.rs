//! What follows when a turn ends or a task leaves the queue unrun: others may now be ready, and may need a worker.

use super::completion::{self, Disposal, Removed};
use super::{Engine, spawn};
use crate::queue::{Ran, Turn, Walk};
use crate::task::{DropReason, Entry};

/// How many chunks of the queue are moved to the turns at one go.
const CHUNKS_AT_ONCE: usize = 64;

/// Ends a turn, for a thread that will not look for the next task itself. Runs user code.
pub(super) fn pass_on(engine: &Engine, turn: Turn, ran: Option<Ran>) {
    completion::end_turn(engine, turn, ran);
    spawn::start_for_backlog(engine, 0);
}

/// Drops a task that will not run. Runs user code.
pub(super) fn end_unrun(engine: &Engine, removed: Removed) {
    completion::finish(engine, removed, Disposal::Drop);
    spawn::start_for_backlog(engine, 0);
}

/// Ends an entry that has left the queue with `turn`, and has expired or is a tombstone. Runs user code.
#[cold]
pub(super) fn pass_over(engine: &Engine, entry: Entry, turn: Option<Turn>) {
    let expired = completion::remove_from_queue(engine, entry, DropReason::Expired);
    if let Some(turn) = turn {
        pass_on(engine, turn, None);
    }
    if let Some(expired) = expired {
        end_unrun(engine, expired);
    }
}

/// Moves some of the tasks that were queued before they needed a turn to where they wait for one.
/// Gives the walk back if it must go on.
/// A worker that meets such a task first moves it itself.
pub(super) fn adopt_some(engine: &Engine, mut walk: Walk) -> Option<Walk> {
    let goes_on =
        |_| engine.queue.adopt_next(&mut walk, |entry| engine.limits.takes_turns(engine.limits.sizes(), entry.name()));
    (0..CHUNKS_AT_ONCE).all(goes_on).then_some(walk)
}

/// Has every worker and submitter look at the settings again, and starts the workers that they now allow. Runs user code.
pub(super) fn wake_everyone(engine: &Engine) {
    engine.idle.wake_all();
    engine.blocked.wake_all(&engine.guard);
    spawn::start_for_backlog(engine, 0);
}
