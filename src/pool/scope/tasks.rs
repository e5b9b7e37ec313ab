//! The tasks of one scope, from their offer until nothing of their closures is left.
//!
//! The pool gets each closure as a [`Loan`], which the scope can recall. That is needed when the pool hands it out as a
//! [`Task`](crate::Task), which its receiver may keep for ever. Safety does not depend on it: without the recall the
//! scope would wait for that `Task` (see `raw::lender`).

use std::collections::VecDeque;
use std::iter::once;
use std::panic::resume_unwind;

use super::ScopeError;
use crate::label::RejectReason;
use crate::pool::Description;
use crate::pool::batch::{Batch, Help, Member, Offer};
use crate::pool::submit::NO_CUTOFF;
use crate::raw::{Loan, Recall};
use crate::sync::Mutex;
use crate::task::{JoinError, Panic, Site, Whereabouts, with_handle};

/// A caller with many tasks to wait for is woken once for this many.
const TASKS_PER_WAKE_UP: usize = 256;

pub(super) struct ScopedTask {
    member: Member<()>,
    recall: Recall,
    /// Why the pool refused it, if it did.
    refusal: Option<RejectReason>,
}

pub(super) struct Tasks {
    batch: Batch,
    /// Those that have no [`ScopedHandle`](super::ScopedHandle), oldest first.
    detached: Mutex<VecDeque<ScopedTask>>,
    failures: Mutex<Failures>,
}

/// What went wrong with the tasks that nobody joined.
#[derive(Default)]
struct Failures {
    first_panic: Option<Panic>,
    unrun: Option<ScopeError>,
}

impl Tasks {
    pub(super) fn new(batch: Batch) -> Self {
        Self { batch, detached: Mutex::default(), failures: Mutex::default() }
    }

    /// Blocks until the pool has taken or rejected the task.
    pub(super) fn start(&self, loan: Loan, description: Description, site: Site) -> ScopedTask {
        let recall = loan.recall();
        let (body, handle) = with_handle(move || loan.run());
        let member = Member::new(handle, site);
        let mut offer = self.batch.offer(&member, description.entry_in_context(self.batch.engine(), body, site));
        let refusal = loop {
            match offer {
                Offer::Taken => break None,
                Offer::Rejected(rejected) => {
                    let reason = rejected.reason();
                    self.batch.engine().guard.discard(rejected);
                    break Some(reason);
                }
                Offer::NoRoom(refused) if self.let_backlog_shrink() => offer = self.batch.offer(&member, refused.entry),
                Offer::NoRoom(refused) => offer = self.batch.wait_for_room(&member, refused, NO_CUTOFF),
            }
        };
        // A rejection handler has kept it, and may never run it.
        if self.batch.has_own_policy() && member.handle.control().whereabouts() == Whereabouts::Elsewhere {
            member.handle.cancel();
        }
        ScopedTask { member, recall, refusal }
    }

    /// Naps while the workers have plenty of this scope's tasks ahead of them, so as not to be woken for each free place.
    /// True if that many have ended.
    fn let_backlog_shrink(&self) -> bool {
        let mut detached = self.detached.lock();
        // Tasks start more or less in order, and a wrong guess costs only time.
        let started = detached.partition_point(|task| !task.member.is_waiting());
        let place = started + ((detached.len() - started) / 2).min(TASKS_PER_WAKE_UP);
        let task = (place > started && !self.batch.is_on_worker()).then(|| detached.remove(place)).flatten();
        drop(detached);
        let Some(task) = task else { return false };
        task.member.nap();
        let has_ended = task.member.has_ended();
        self.detached.lock().push_front(task);
        has_ended
    }

    /// Leaves the task to the scope's end. It also frees those that have ended, so that a long scope does not grow.
    pub(super) fn detach(&self, task: ScopedTask) {
        let mut detached = self.detached.lock();
        // One for one, which lets the next task reuse its memory. The sweep is for tasks that end out of order.
        let oldest =
            if detached.front().is_some_and(|task| task.member.has_ended()) { detached.pop_front() } else { None };
        let mut ended = Vec::new();
        if detached.len() == detached.capacity() {
            for _ in 0..detached.len() {
                let first = detached.pop_front().expect("it was counted");
                if first.member.has_ended() { ended.push(first) } else { detached.push_back(first) }
            }
            // As many again can be added before the next sweep, which keeps the cost for each task constant.
            let left = detached.len();
            detached.reserve(left);
        }
        detached.push_back(task);
        drop(detached);
        oldest.into_iter().chain(ended).for_each(|task| self.settle(task));
    }

    pub(super) fn join(&self, task: ScopedTask, help: Help) -> Result<(), JoinError> {
        self.batch.wait_for_any(once(&task.member), help);
        let result = task.member.handle.join();
        if result.is_err() {
            self.batch.engine().guard.call(|| task.recall.drop_closure());
        }
        result
    }

    /// Joins a task that has no handle, and keeps its failure for the scope's end.
    fn settle(&self, task: ScopedTask) {
        let refusal = task.refusal;
        let Err(error) = self.join(task, Help::All) else { return };
        let mut failures = self.failures.lock();
        match error {
            JoinError::Panicked(panic) if failures.first_panic.is_none() => failures.first_panic = Some(panic),
            JoinError::Panicked(later) => {
                drop(failures);
                self.batch.engine().guard.discard(later);
            }
            first => failures.unrun.get_or_insert(ScopeError { unrun: 0, first, refusal }).unrun += 1,
        }
    }

    /// Blocks until every task has ended, with those that they start meanwhile.
    pub(super) fn finish(&self) {
        loop {
            let mut detached = self.detached.lock();
            let count = detached.len().min(TASKS_PER_WAKE_UP);
            let tasks: Vec<_> = detached.drain(..count).collect();
            drop(detached);
            match (tasks.last(), self.batch.is_on_worker()) {
                (Some(last), false) => last.member.nap(),
                (Some(_), true) => {}
                // A task whose handle was leaked is not listed here, and may have no other worker.
                (None, true) if self.batch.run_any() => {}
                (None, _) => return,
            }
            tasks.into_iter().for_each(|task| self.settle(task));
        }
    }

    /// After `finish`. Resumes the first panic, if there was one.
    pub(super) fn outcome(&self) -> Result<(), ScopeError> {
        let Failures { first_panic, unrun } = std::mem::take(&mut *self.failures.lock());
        if let Some(panic) = first_panic {
            resume_unwind(panic.into_payload());
        }
        unrun.map_or(Ok(()), Err)
    }
}
