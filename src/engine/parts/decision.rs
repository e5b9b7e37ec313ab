//! Where a new task goes: a core thread, else the queue, else a thread up to the maximum, else nowhere.
//!
//! A submitter takes its permit and *then* reads the control word. Shutdown, a retiring worker and a failed start write the
//! control word and *then* read the permits. All are `SeqCst`, so at least one side sees the other: the submitter gives
//! its permit back and starts over, or the pool finds a worker for the task.

use super::limits::UNBOUNDED;
use super::{Limits, Sizes, Spawner, State, WorkerSet};
use crate::label::{RejectReason, StartReason};
use crate::queue::{Capacity, Obstacle, Standing};
use crate::task::Permit;

pub(crate) enum Decision {
    Queue(Permit),
    /// Start a worker, if there are still fewer than this.
    Start(StartReason, usize),
    /// With what would have to make way for the task, if waiting could help.
    Refuse(RejectReason, Option<Obstacle>),
    /// The pool changed meanwhile.
    Retry,
    /// A permit was taken and cannot be used. Give it back, and decide again once no start is undecided.
    GiveBack,
}

/// What one offer has been through.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attempt {
    pub(crate) spawn_failed: bool,
    /// It has started a thread, so it may be queued even if the queue is full.
    pub(crate) has_thread: bool,
    /// How many of the queue's places it must leave to other tenants.
    pub(crate) kept_for_others: usize,
}

/// The components that a decision depends on.
#[derive(Clone, Copy)]
pub(crate) struct Decider<'a> {
    pub(crate) state: &'a State,
    pub(crate) limits: &'a Limits,
    pub(crate) capacity: &'a Capacity,
    pub(crate) workers: &'a WorkerSet,
    pub(crate) spawner: &'a Spawner,
}

const SHUT_DOWN: Decision = Decision::Refuse(RejectReason::Shutdown, None);
const NO_THREAD: Decision = Decision::Refuse(RejectReason::SpawnFailed, None);
const FULL: Decision = Decision::Refuse(RejectReason::Saturated, Some(Obstacle::Full));

impl Decider<'_> {
    #[inline(always)]
    pub(crate) fn decide(self, sizes: Sizes, attempt: Attempt) -> Decision {
        let status = self.state.word.load();
        // Where a start runs user code, the task that it is for waits in the queue, and must take nobody's place there.
        let extra = if self.spawner.runs_user_code() { status.starting() } else { 0 };
        if !status.is_running() {
            return SHUT_DOWN;
        } else if attempt.has_thread {
            return self.decide_with_thread(sizes, attempt);
        } else if attempt.spawn_failed && !status.has_live_worker() && extra == 0 && !self.spawner.is_pausing() {
            return NO_THREAD;
        } else if status.workers() < sizes.floor() && !attempt.spawn_failed {
            let is_core = sizes.floor() == sizes.core() || status.workers() < sizes.core();
            return Decision::Start(if is_core { StartReason::Core } else { StartReason::Backlog }, sizes.floor());
        }
        let can_grow = status.workers() < sizes.max() && !attempt.spawn_failed;
        let limit = self.places_for(attempt).saturating_add(extra);
        let permit = if !sizes.prefers_free_workers() {
            if limit == UNBOUNDED { Some(self.capacity.take_unlimited()) } else { self.capacity.take(limit) }
        } else if let Some(permit) = self.capacity.take_counting_free_workers(0) {
            return self.confirm(permit, Sizes::floor, attempt);
        } else {
            (!can_grow).then(|| self.capacity.take_counting_free_workers(limit)).flatten()
        };
        match permit {
            Some(permit) => self.confirm(permit, Sizes::for_backlog, attempt),
            None if can_grow => Decision::Start(StartReason::Overflow, sizes.max()),
            None if attempt.spawn_failed => NO_THREAD,
            None if sizes.is_handoff() => match look_for_free_worker_again(self.workers, self.capacity, self.state) {
                Ok(permit) => self.confirm(permit, Sizes::floor, attempt),
                Err(workers) if workers < sizes.max() => Decision::Retry,
                Err(_) => FULL,
            },
            None => FULL,
        }
    }

    /// Another task may have taken the place that its start added, so each thread is allowed two. There must be a bound,
    /// since a start that fails late leaves its task in the queue, and lets the next task start a thread.
    #[cold]
    fn decide_with_thread(self, sizes: Sizes, attempt: Attempt) -> Decision {
        let extra = if self.spawner.runs_user_code() { 2 * sizes.max() } else { UNBOUNDED };
        let permit = self.capacity.take(self.limits.capacity().saturating_add(extra));
        permit.map_or(FULL, |permit| self.confirm(permit, |_| 0, attempt))
    }

    #[inline(always)]
    fn places_for(self, attempt: Attempt) -> usize {
        let capacity = self.limits.capacity();
        if capacity == UNBOUNDED { capacity } else { capacity.saturating_sub(attempt.kept_for_others) }
    }

    /// The second read of the control word. `needed` says how many workers the permit was given on the strength of.
    #[inline(always)]
    fn confirm(self, permit: Permit, needed: impl Fn(Sizes) -> usize, attempt: Attempt) -> Decision {
        // A `reconfigure` that has raised the sizes may have looked at the queue before this permit was taken.
        let (status, sizes) = (self.state.word.load(), self.limits.sizes());
        let has_enough = status.workers() >= needed(sizes) || attempt.spawn_failed;
        // Nobody waits for user code to start a worker. If that fails, the pool tries again.
        let has_worker = status.has_live_worker()
            || self.spawner.runs_user_code() && (status.workers() > 0 || attempt.spawn_failed || attempt.has_thread);
        if status.is_running() && has_enough && has_worker { Decision::Queue(permit) } else { Decision::GiveBack }
    }

    /// For a task that needs a turn. `tenant` is what stands in its way if its tenant has its share of the queue.
    #[inline(always)]
    pub(crate) fn decide_in_turn(self, standing: Standing, tenant: Obstacle, attempt: Attempt) -> Decision {
        match self.decide_by_standing(standing, attempt) {
            Decision::Refuse(RejectReason::Saturated, _)
                if attempt.kept_for_others > 0 && self.limits.capacity() > 0 =>
            {
                let is_full = self.capacity.depth() >= self.limits.capacity();
                Decision::Refuse(if is_full { RejectReason::Saturated } else { RejectReason::Limited }, Some(tenant))
            }
            decision => decision,
        }
    }

    /// A task that must wait for its turn uses capacity, and starts no thread.
    #[inline(always)]
    fn decide_by_standing(self, standing: Standing, attempt: Attempt) -> Decision {
        let (sizes, is_running) = (self.limits.sizes(), || self.state.word.load().is_running());
        match standing {
            Standing::Ready => self.decide(sizes, attempt),
            _ if !is_running() => SHUT_DOWN,
            Standing::Behind(_) if !sizes.is_handoff() => match self.capacity.take(self.places_for(attempt)) {
                Some(permit) if is_running() => Decision::Queue(permit),
                Some(_) => Decision::GiveBack,
                None => FULL,
            },
            Standing::Behind(obstacle) | Standing::OverLimit(obstacle) => {
                Decision::Refuse(RejectReason::Limited, Some(obstacle))
            }
        }
    }
}

/// A retiring worker stops being free before it stops being counted, so for a moment the pool looks full and is not.
/// It does both under the worker set's lock, so a look under that lock settles it. The error is the number of workers.
///
/// As a method, it would have every caller of `decide` keep the `Decider` in memory.
#[cold]
fn look_for_free_worker_again(workers: &WorkerSet, capacity: &Capacity, state: &State) -> Result<Permit, usize> {
    let _members = workers.lock();
    capacity.take_counting_free_workers(0).ok_or_else(|| state.word.load().workers())
}
