//! The pool that a task belongs to, as the task sees it.

use std::sync::Arc;

use super::control::Withdrawer;
use super::directory::find_pool;
use super::{Attachments, DropReason, Ending, Key, NameId, Site, Tag, Tracked, drop_unrun};
use crate::callback::{PanicGuard, PoolId};
use crate::clock::Stamp;

/// When a scheduled task is due, in the timers' nanoseconds, and then its place among those due at once.
pub(crate) type TimerKey = (u64, u64);

/// Where in a pool a task waits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) pool: PoolId,
    pub(crate) tag: Tag,
    pub(crate) position: super::Position,
}

/// A refused or drained task that is being run by whoever got it back.
#[derive(Clone, Copy)]
pub(crate) struct CallerRun {
    pub(crate) name: NameId,
    pub(crate) site: Site,
    /// Set if it runs in the turn of its key or its limited name.
    pub(crate) turn: Option<Option<Key>>,
}

/// Runs a task, and passes its ending to the function that it is given, to be counted.
pub(crate) type RunOnCaller<'a> = &'a mut dyn FnMut(&PanicGuard, &mut dyn FnMut(Ending));

pub(crate) trait Owner: Send + Sync {
    fn id(&self) -> PoolId;

    /// Ends a task that was withdrawn while it waited at `place`.
    fn end_withdrawn(&self, task: &dyn Tracked, place: &Place, attachments: Attachments, why: DropReason);

    /// Runs a queued task at once, if this thread is one of the pool's workers. False if it did not.
    fn run_inline(&self, task: &Arc<dyn Tracked>, submitted: (Site, Stamp)) -> bool;

    /// Calls `run`, and counts and reports what it gives.
    fn account_for(&self, task: CallerRun, run: RunOnCaller<'_>);
}

/// Ends a task that has not started, wherever it is. False if it is too late.
pub(crate) fn withdraw(task: &dyn Tracked, why: DropReason) -> bool {
    withdraw_by(Withdrawer::Another, task, why)
}

pub(super) fn withdraw_by(withdrawer: Withdrawer, task: &dyn Tracked, why: DropReason) -> bool {
    let mut place = None;
    let Some(attachments) = task.control().withdraw_noting(withdrawer, &mut place) else { return false };
    match (&place, place.as_ref().and_then(|place| find_pool(place.pool))) {
        (Some(place), Some(owner)) => owner.end_withdrawn(task, place, attachments, why),
        _ => drop_unrun(task, attachments.into_context(), why, &PanicGuard::default()),
    }
    true
}
