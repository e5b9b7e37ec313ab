//! The pool that a task belongs to, as the task sees it.

use std::sync::Arc;

use super::directory::find_pool;
use super::{Attachments, DropReason, Ending, NameId, RunContext, Site, SlotId, TaskLabel, Tracked, drop_unrun};
use crate::callback::{PanicGuard, PoolId};
use crate::clock::Clock;
use crate::nesting::with_stack_room;
use crate::sync::Driven;

/// When a scheduled task is due, in the timers' nanoseconds, and then its place among those due at once.
pub(crate) type TimerKey = (u64, u64);

/// Where in a pool a task waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) pool: PoolId,
    pub(crate) name: NameId,
    pub(crate) position: super::Position,
}

/// A refused or drained task that is being run by whoever got it back.
pub(crate) struct CallerRun {
    pub(crate) name: NameId,
    pub(crate) site: Site,
    pub(crate) label: Option<TaskLabel>,
}

/// Runs a task, and passes its ending to the function that it is given, to be counted.
pub(crate) type RunOnCaller<'a> = &'a mut dyn FnMut(&PanicGuard, &mut dyn FnMut(Ending));

pub(crate) trait Owner: Send + Sync {
    fn id(&self) -> PoolId;

    fn clock(&self) -> &Clock;

    /// `None` unless it is a manual pool.
    fn as_driven(&self) -> Option<Arc<dyn Driven>>;

    /// Ends a task that was withdrawn while it waited at `place`.
    fn end_withdrawn(&self, task: &dyn Tracked, place: Place, attachments: Attachments, why: DropReason);

    /// Calls `run`, and counts and reports what it gives.
    fn account_for(&self, task: CallerRun, run: RunOnCaller<'_>);

    /// The outermost runs of which one must get on before a queued task can start: see `engine::circle`.
    fn in_the_way(&self, slot: Option<SlotId>, has_helper: bool) -> Option<Vec<Arc<RunContext>>>;

    /// For one of its workers, who waits for `task`: runs a task of this pool without which that cannot end. False if there
    /// is none.
    fn help_towards(&self, task: &dyn Tracked) -> bool;
}

/// Ends a task that has not started, wherever it is. False if it is too late.
pub(crate) fn withdraw(task: &dyn Tracked, why: DropReason) -> bool {
    let Some((attachments, place)) = task.control().withdraw() else { return false };
    // Its closure may own the handle of another task, which is then withdrawn in turn, and so on.
    with_stack_room(|| match place.zip(place.and_then(|place| find_pool(place.pool))) {
        Some((place, owner)) => owner.end_withdrawn(task, place, attachments, why),
        None => drop_unrun(task, attachments.into_context(), why, &PanicGuard::default(), || ()),
    });
    true
}
