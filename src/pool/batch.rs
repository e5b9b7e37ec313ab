//! What a map and a scope have in common: offering tasks without losing any, and waiting for them.
//!
//! A worker that waits for a batch of its own pool may be the only one that could run it. So it runs the tasks that it
//! waits for itself. It runs no others unless the pool would deadlock, since any of them could take long, or need a lock that
//! the waiting task holds.
//!
//! No task waits for room, in any pool: the room may depend on its own end. It puts one task at a time over the capacity.

use std::sync::Arc;
use std::time::Duration;

use super::submit::NO_CUTOFF;
use super::{Description, ThreadPool};
use crate::config::Rejection;
use crate::engine::admission::{self, Refused};
use crate::engine::spawn::Caller;
use crate::engine::{Engine, refusal};
use crate::host_thread::PoolCall;
use crate::sync::Deadline;
use crate::task::{Body, Entry, Manner, Rejected, RunContext, Site, Tracked, Wait};

/// How often a waiting task looks for tasks that were added, or became ready, on another thread: at first, and at last.
const LOOK_AGAIN: (Duration, Duration) = (Duration::from_micros(250), Duration::from_millis(10));
/// How many of the oldest tasks that it waits for it tries to help.
pub(super) const TASKS_TRIED: usize = 16;
/// The longest that a caller sleeps on when it could go on, so as to be woken once for many short tasks.
pub(super) const LONGEST_NAP: Duration = Duration::from_millis(2);

/// What became of an offer.
pub(super) enum Offer {
    Taken,
    /// Nothing has been counted, and it can be offered again.
    NoRoom(Refused),
    Rejected(Rejected),
}

pub(super) fn is_in_task() -> bool {
    RunContext::current_run().is_some()
}

pub(super) fn entry(engine: &Engine, description: Description, body: Body, site: Site) -> Entry {
    let mut entry = description.entry_in_context(engine, body, site);
    entry.tag.set_in_batch();
    entry
}

/// Offers a task once. The builder's `own` policy takes the place of waiting for room.
pub(super) fn offer(pool: &ThreadPool, entry: Entry, own: Option<&Rejection>) -> Offer {
    match own {
        Some(_) => pool.offer(entry, own, NO_CUTOFF).map_or_else(Offer::Rejected, |()| Offer::Taken),
        None => judge(&pool.0, admission::offer(&pool.0, entry, Caller::MayBlock)),
    }
}

pub(super) fn judge(engine: &Engine, answer: Result<(), Refused>) -> Offer {
    match answer {
        Ok(()) => Offer::Taken,
        Err(refused) if refused.obstacle.is_some() => Offer::NoRoom(refused),
        Err(refused) => Offer::Rejected(refusal::give_back(engine, refused)),
    }
}

/// Blocks until `is_done`, or the deadline. A task calls `help` meanwhile, which says whether it got anywhere.
///
/// `listen` has this thread unparked when it may be done, for as long as its first value lives. Its second is the tasks of
/// which one must end first.
pub(super) fn wait<L>(
    deadline: Deadline,
    is_done: impl Fn() -> bool,
    help: impl Fn() -> bool,
    listen: impl Fn() -> (L, Vec<Arc<dyn Tracked>>),
) {
    let (is_in_task, mut pause) = (is_in_task(), LOOK_AGAIN.0);
    while !is_done() && !deadline.has_passed() {
        if is_in_task && help() {
            pause = LOOK_AGAIN.0;
            continue;
        }
        let (_listening, awaited) = listen();
        let _call = PoolCall::Join.enter();
        let _wait = RunContext::begin_wait(Manner::Helping.until(deadline), || {
            Wait::Tasks(awaited.iter().map(Arc::downgrade).collect())
        });
        if !is_done() {
            if is_in_task { deadline.min(Deadline::after(pause)) } else { deadline }.park();
            pause = LOOK_AGAIN.1.min(2 * pause);
        }
    }
}
