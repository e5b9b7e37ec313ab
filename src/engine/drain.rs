//! Ending the tasks that wait, when the pool stops or has no thread left to run them.

use std::time::Duration;

use super::Engine;
use super::completion::{self, Disposal, Removed};
use super::holding::Timed;
use crate::sync::nap;
use crate::task::{DropReason, Entry, Task};

/// How long to wait for a thread that has a permit, and is about to push or to release (rule 1 in `queue::capacity`).
pub(super) const PUSH_WAIT: Duration = Duration::from_micros(50);

/// Ends everything that waits, for as long as `wanted`. What is handed back is in the order that it would have run.
pub(super) fn drain_while(engine: &Engine, wanted: impl Fn() -> bool, disposal: Disposal) -> Vec<Task> {
    // First, so that nothing falls due behind the loop's back.
    let (mut not_yet_due, mut tasks, queue) = (Vec::new(), Vec::new(), &engine.queue);
    sweep_timers(engine, DropReason::Drained, 0, |_| true, |removed| not_yet_due.push(removed));
    while wanted() && !queue.capacity.is_empty() {
        let mut turn = None;
        // A task that is pending may be an earlier one of a held task's key.
        let held = || (queue.capacity.pending() == 0).then(|| queue.remove_oldest_held()).flatten();
        let Some(entry) = queue.pop(None, &mut turn).or_else(held) else {
            nap(PUSH_WAIT);
            continue;
        };
        let removed = completion::remove_from_queue(engine, entry, DropReason::Drained);
        if let Some(turn) = turn {
            queue.with_turns(|turns, capacity| turns.end_turn(turn, None, capacity));
        }
        tasks.extend(removed.and_then(|removed| completion::finish(engine, removed, disposal)));
    }
    tasks.extend(not_yet_due.into_iter().filter_map(|removed| completion::finish(engine, removed, disposal)));
    tasks
}

/// Withdraws the timers that are due from `first` on and are `doomed`, and passes them to `finish`, outside the lock.
pub(super) fn sweep_timers(
    engine: &Engine,
    why: DropReason,
    first: u64,
    doomed: fn(&Timed) -> bool,
    mut finish: impl FnMut(Removed),
) {
    let mut next = Some((first, 0));
    while let Some((timers, first)) = engine.timers.as_ref().zip(next) {
        let mut timers = timers.lock();
        next = timers.keys_from(first).last().map(|((due, id), _)| (due, id + 1));
        let claim = |(key, timed): (_, &Timed)| Some((key, timed.task.control().withdraw()?.0));
        let claimed: Vec<_> = timers.keys_from(first).filter(|(_, timed)| doomed(timed)).filter_map(claim).collect();
        let remove = |(key, attachments)| {
            let timed = timers.remove(key).expect("it was seen under this lock");
            let origin = timed.origin();
            completion::remove_claimed(engine, Entry { attachments, ..timed.into_entry() }, why, origin)
        };
        let batch: Vec<_> = claimed.into_iter().map(remove).collect();
        drop(timers);
        batch.into_iter().for_each(&mut finish);
    }
}
