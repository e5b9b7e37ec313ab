//! Where a new task goes: a core thread, else the queue, else a thread up to the maximum, else nowhere.
//!
//! A submitter takes its permit and *then* reads the control word. Shutdown and a retiring worker write the control word
//! and *then* read the permits. All four are `SeqCst`, so at least one side sees the other: the submitter gives its
//! permit back and starts over, or the pool keeps a worker for the task.

use super::Capacity;
use crate::engine::limits::{Limits, Sizes, UNBOUNDED};
use crate::engine::state::ControlWord;
use crate::engine::workers::WorkerSet;
use crate::label::RejectReason;
use crate::task::Permit;

pub(super) enum Decision {
    /// With the sizes as they were once the permit had been taken.
    Queue(Permit, Sizes),
    StartCore,
    StartOverflow,
    Refuse(RejectReason),
    /// The pool changed meanwhile.
    Retry,
    /// A permit was taken and cannot be used. Give it back, and then do this.
    GiveBack(Afterwards),
}

#[derive(Clone, Copy)]
pub(super) enum Afterwards {
    Retry,
    /// The only workers are still starting, and may yet fail.
    AwaitSpawn,
    RefuseForWantOfThread,
}

/// Why a permit was given.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grounds {
    /// A worker is free to take the task at once.
    FreeWorker,
    /// The queue has room, and the pool has as many workers as it starts for a backlog.
    Room,
}

/// What one offer has been through.
#[derive(Clone, Copy, Default)]
pub(super) struct Attempt {
    pub(super) spawn_failed: bool,
    /// It has waited for a starting worker for as long as it will.
    pub(super) has_timed_out: bool,
}

/// The components that a decision depends on.
#[derive(Clone, Copy)]
pub(super) struct Decider<'a> {
    pub(super) word: &'a ControlWord,
    pub(super) limits: &'a Limits,
    pub(super) capacity: &'a Capacity,
    pub(super) workers: &'a WorkerSet,
}

impl Decider<'_> {
    #[inline(always)]
    pub(super) fn decide(self, sizes: Sizes, attempt: Attempt) -> Decision {
        let status = self.word.load();
        if !status.is_running() {
            return Decision::Refuse(RejectReason::Shutdown);
        }
        if status.workers() < sizes.floor() && !attempt.spawn_failed {
            return Decision::StartCore;
        }
        let can_grow = status.workers() < sizes.max() && !attempt.spawn_failed;
        match self.take_permit(sizes, can_grow) {
            Some((permit, grounds)) => self.confirm(permit, grounds, attempt),
            None if can_grow => Decision::StartOverflow,
            None if attempt.spawn_failed => Decision::Refuse(RejectReason::SpawnFailed),
            None if sizes.is_handoff() => self.decide_handoff_again(sizes, attempt),
            None => Decision::Refuse(RejectReason::Saturated),
        }
    }

    #[inline(always)]
    fn take_permit(self, sizes: Sizes, can_grow: bool) -> Option<(Permit, Grounds)> {
        let limit = self.limits.capacity();
        if !sizes.prefers_free_workers() {
            let permit = if limit == UNBOUNDED { self.capacity.take_unlimited() } else { self.capacity.take(limit)? };
            return Some((permit, Grounds::Room));
        }
        match self.capacity.take_counting_free_workers(0) {
            Some(permit) => Some((permit, Grounds::FreeWorker)),
            None if can_grow || sizes.is_handoff() => None,
            None => Some((self.capacity.take_counting_free_workers(limit)?, Grounds::Room)),
        }
    }

    /// A retiring worker stops being free before it stops being counted, so for a moment the pool looks full and is not.
    /// It does both under the worker set's lock, so a look under that lock settles it.
    #[cold]
    fn decide_handoff_again(self, sizes: Sizes, attempt: Attempt) -> Decision {
        let members = self.workers.lock();
        let (permit, workers) = (self.capacity.take_counting_free_workers(0), self.word.load().workers());
        drop(members);
        match permit {
            Some(permit) => self.confirm(permit, Grounds::FreeWorker, attempt),
            None if workers < sizes.max() => Decision::Retry,
            None => Decision::Refuse(RejectReason::Saturated),
        }
    }

    /// The second read of the control word.
    #[inline(always)]
    fn confirm(self, permit: Permit, grounds: Grounds, attempt: Attempt) -> Decision {
        // A `reconfigure` that has raised the sizes may have looked at the queue before this permit was taken.
        let (status, sizes) = (self.word.load(), self.limits.sizes());
        let workers_needed = if grounds == Grounds::Room { sizes.for_backlog() } else { sizes.floor() };
        let has_enough = status.workers() >= workers_needed.max(1) || attempt.spawn_failed;
        let has_worker = status.has_live_worker() || attempt.has_timed_out && !attempt.spawn_failed;
        if status.is_running() && has_enough && has_worker {
            return Decision::Queue(permit, sizes);
        }
        Decision::GiveBack(if !status.is_running() || !has_enough {
            Afterwards::Retry
        } else if status.workers() > 0 && !attempt.has_timed_out {
            Afterwards::AwaitSpawn
        } else {
            Afterwards::RefuseForWantOfThread
        })
    }
}
