//! The state machine of a task that others can reach while it waits.
//!
//! ```text
//! Detached ──attach──▶ Waiting ──start──▶ Running ──publish──▶ Ended
//!    │ └─────────────────│──────start───────▲                    ▲
//!    └───────────────────┴──────────────withdraw─────────────────┘
//! ```
//!
//! 1. Of `start` and `withdraw`, exactly one succeeds, once. That decides between run, cancel, evict, expire and drain.
//! 2. The winner gives back the task's place in the pool and counts its outcome.
//! 3. The winner publishes last, so whoever sees a result also sees the counters.

use std::sync::{Arc, Weak};

use super::{Interrupter, NameId};
use crate::callback::{Payload, PoolId, Shield};
use crate::label::Outcome;
use crate::raw::Job;
use crate::sync::{Acquire, AtomicBool, BriefGuard, BriefLock, Release, Waiter};

pub(crate) trait Tracked: Send + Sync {
    fn control(&self) -> &Control;

    /// Runs the closure and keeps its result unpublished. Only after winning `start`.
    fn run(&self) -> Result<(), Crash>;

    /// Whether dropping this task will run the destructor of a result that no handle waits for.
    fn has_unwanted_result(&self) -> bool {
        false
    }

    /// Publishes the result of `run`.
    fn finish(&self, _outcome: Outcome, shield: &Shield) {
        self.control().publish(shield);
    }

    /// Publishes that it will never run, and gives up the closure if `keep`, else drops it first. Only after winning
    /// `withdraw`.
    fn abandon(&self, why: Unrun, keep: bool, shield: &Shield) -> Option<Job>;
}

pub(crate) enum Crash {
    /// The payload went to a handle. This is its message.
    Contained(String),
    /// The task has no handle, so the panic ends its worker.
    Fatal(Payload),
}

/// Why a task never ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unrun {
    Cancelled,
    Discarded,
    Evicted,
    Expired,
    Drained,
}

impl Unrun {
    pub(crate) fn outcome(self) -> Outcome {
        match self {
            Self::Cancelled | Self::Discarded => Outcome::Cancelled,
            Self::Evicted => Outcome::Evicted,
            Self::Expired => Outcome::Expired,
            Self::Drained => Outcome::Drained,
        }
    }
}

/// When a scheduled task is due, in the timer's nanoseconds, and then its place among those due at once.
pub(crate) type TimerKey = (u64, u64);

/// What a waiting task holds of its pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) pool: PoolId,
    pub(crate) name: NameId,
    /// Where the timer filed it. If it is no longer there, it has moved to the queue.
    pub(crate) timer_key: Option<TimerKey>,
}

/// The pool that a task waits in.
pub(crate) trait Owner: Send + Sync {
    /// Does rules 2 and 3 for a task that was withdrawn from outside the queue.
    fn let_go(&self, task: &dyn Tracked, claim: &Claim, why: Unrun);
}

#[derive(Default)]
enum Phase {
    /// In no pool: on its way in, or in the hands of a rejection handler.
    #[default]
    Detached,
    Waiting(Claim),
    Running(Interrupter),
    Ended,
}

#[derive(Default)]
pub(crate) struct Control {
    state: BriefLock<State>,
    withdrawn: AtomicBool,
    published: AtomicBool,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// Kept to the end, so that the pool's reference count is seldom touched by its workers.
    owner: Option<Weak<dyn Owner>>,
    /// While there is a handle, dropping a published result is its business.
    has_handle: bool,
    waiter: Option<Waiter>,
}

/// The proof of having won `withdraw`, with the task's place if it had one.
pub(crate) struct Withdrawn(pub(crate) Option<(Claim, Weak<dyn Owner>)>);

impl Control {
    pub(super) fn with_handle() -> Self {
        Self { state: BriefLock::new(State { has_handle: true, ..State::default() }), ..Self::default() }
    }

    /// False if the task was cancelled before it got here.
    #[inline]
    pub(crate) fn attach(&self, claim: Claim, owner: Weak<dyn Owner>) -> bool {
        let mut state = self.state.lock();
        let detached = matches!(state.phase, Phase::Detached);
        if detached {
            (state.phase, state.owner) = (Phase::Waiting(claim), Some(owner));
        }
        detached
    }

    pub(crate) fn start(&self, interrupter: Interrupter) -> bool {
        let phase = &mut self.state.lock().phase;
        let unclaimed = matches!(phase, Phase::Detached | Phase::Waiting(..));
        if unclaimed {
            *phase = Phase::Running(interrupter);
        }
        unclaimed
    }

    /// Takes back a `start` whose thread never came.
    pub(crate) fn undo_start(&self) {
        self.state.lock().phase = Phase::Detached;
    }

    #[inline(always)]
    pub(crate) fn withdraw(&self) -> Option<Withdrawn> {
        let State { phase, owner, .. } = &mut *self.state.lock();
        if matches!(phase, Phase::Running(_) | Phase::Ended) {
            return None;
        }
        self.withdrawn.store(true, Release);
        Some(Withdrawn(match std::mem::replace(phase, Phase::Ended) {
            Phase::Waiting(claim) => Some(claim).zip(owner.take()),
            _ => None,
        }))
    }

    pub(crate) fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Acquire)
    }

    /// The run in progress, if there is one.
    pub(crate) fn interrupter(&self) -> Option<Interrupter> {
        match &self.state.lock().phase {
            Phase::Running(interrupter) => Some(interrupter.clone()),
            _ => None,
        }
    }

    pub(crate) fn claim(&self) -> Option<Claim> {
        match self.state.lock().phase {
            Phase::Waiting(claim) => Some(claim),
            _ => None,
        }
    }

    pub(crate) fn publish(&self, shield: &Shield) {
        self.publish_locked(self.state.lock(), shield);
    }

    /// Publishes, unless that or dropping the task afterwards could run user code: a waker, or a result's destructor.
    pub(crate) fn publish_quietly(&self, shield: &Shield) -> bool {
        let state = self.state.lock();
        let is_quiet = state.has_handle && !matches!(state.waiter, Some(Waiter::Future(_)));
        is_quiet.then(|| self.publish_locked(state, shield)).is_some()
    }

    #[inline(always)]
    fn publish_locked(&self, mut state: BriefGuard<'_, State>, shield: &Shield) {
        state.phase = Phase::Ended;
        let waiter = state.waiter.take();
        self.published.store(true, Release);
        drop(state);
        if let Some(waiter) = waiter {
            shield.call(|| waiter.wake());
        }
    }

    #[inline]
    pub(crate) fn is_published(&self) -> bool {
        self.published.load(Acquire)
    }

    pub(super) fn has_handle(&self) -> bool {
        self.state.lock().has_handle
    }

    /// Check `is_published` afterwards.
    pub(super) fn drop_handle(&self) {
        let mut state = self.state.lock();
        state.has_handle = false;
        // A waker left behind would keep its whole future alive until the task ends.
        let waiter = state.waiter.take();
        drop(state);
        drop(waiter);
    }

    /// Replaces whoever `publish` would wake. Check `is_published` afterwards.
    pub(crate) fn set_waiter(&self, waiter: Option<Waiter>) {
        let replaced = std::mem::replace(&mut self.state.lock().waiter, waiter);
        drop(replaced);
    }
}

/// Ends a task that has not started. False if it is too late.
pub(crate) fn abort(task: &dyn Tracked, why: Unrun) -> bool {
    let Some(Withdrawn(place)) = task.control().withdraw() else { return false };
    let place: Option<(&Claim, Arc<dyn Owner>)> =
        place.as_ref().and_then(|(claim, owner)| Some((claim, owner.upgrade()?)));
    match place {
        Some((claim, owner)) => owner.let_go(task, claim, why),
        None => drop(task.abandon(why, false, &Shield::default())),
    }
    true
}
