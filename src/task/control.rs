//! The state machine of a task that others can reach while it waits.
//!
//! ```text
//! Detached ──attach──▶ Waiting ──start──▶ Running ──publish──▶ Ended
//!    │ └─────────────────│──────start───────▲                    ▲
//!    └───────────────────┴──────────────withdraw─────────────────┘
//! ```
//!
//! 1. Of `start` and `withdraw`, exactly one succeeds, once. That decides between run, cancel, evict, expire and drain.
//! 2. The winner gets the task's attachments, gives back its place in the pool and counts its outcome.
//! 3. The winner publishes last, so whoever sees a result also sees the counters.
//! 4. The result is dropped by the handle if that outlives `publish`, and by the publisher if not. So dropping the last
//!    reference to a task that has ended runs no user code.

use std::sync::Arc;

use super::{Attachments, Interrupter, Place, RunContext, TimerKey, WorkerId};
use crate::callback::{PanicGuard, Payload, PoolId};
use crate::label::Outcome;
use crate::raw::Closure;
use crate::sync::{Acquire, AtomicBool, LightMutex, Relaxed, Release, Waiter};

/// A task in an allocation of its own, which the queue shares with a handle or the timers.
pub(crate) trait Tracked: Send + Sync {
    fn control(&self) -> &Control;

    /// Runs the closure and keeps its result unpublished. Only after winning `start`.
    fn run(&self) -> Result<(), Box<Crash>>;

    /// Drops the result of `run`, which no handle waits for.
    fn drop_result(&self) {}

    /// Publishes the result of `run`.
    fn finish(&self, _outcome: Outcome, guard: &PanicGuard) -> Took {
        self.control().finish(guard, &|| self.drop_result())
    }

    /// Takes the closure out, and leaves `why` as the unpublished result. Only after winning `withdraw`.
    fn take_closure(&self, why: DropReason) -> Option<Closure>;

    /// Like `take_closure`, and drops it.
    fn drop_closure(&self, why: DropReason) {
        drop(self.take_closure(why));
    }
}

/// Whether a step may have made a system call or run user code, so that the clock must be read again after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Took {
    NoTime,
    AnyTime,
}

/// A panic in a task. It is passed in a box, so that a run that ends well returns in a register.
pub(crate) enum Crash {
    /// The payload went to a handle. This is its message.
    Contained(Box<str>),
    /// The task has no handle, so the panic ends its worker, or goes on in the caller that ran it.
    Fatal(Payload),
}

impl Crash {
    #[cold]
    pub(crate) fn contained(message: &str) -> Box<Self> {
        Box::new(Self::Contained(message.into()))
    }

    #[cold]
    pub(super) fn fatal(payload: Payload) -> Box<Self> {
        Box::new(Self::Fatal(payload))
    }
}

/// Why a task never ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DropReason {
    Cancelled,
    Discarded,
    Evicted,
    Expired,
    Drained,
}

impl DropReason {
    pub(crate) fn outcome(self) -> Outcome {
        match self {
            Self::Cancelled | Self::Discarded => Outcome::Cancelled,
            Self::Evicted => Outcome::Evicted,
            Self::Expired => Outcome::Expired,
            Self::Drained => Outcome::Drained,
        }
    }
}

/// The number under which a task waits for its turn.
pub(crate) type SlotId = std::num::NonZeroU64;

/// Where a task was put when it began to wait. If it is no longer there, it counts as in a lane of the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    Lane,
    Timer(TimerKey),
    Slot(SlotId),
}

/// Whether anyone wants a task's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Interest {
    /// It has no handle, or the handle was dropped without ever being waited on.
    #[default]
    None,
    Wanted,
    /// Its caller waited for it, and then dropped the handle.
    Abandoned,
}

/// Where a task is, for the search for deadlocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    Waiting(Place),
    OnWorker(WorkerId),
    /// In no pool, or running on a thread that is no worker.
    Elsewhere,
    Ended,
}

#[derive(Default)]
enum Phase {
    /// In no pool: on its way in, or in the hands of a rejection handler.
    #[default]
    Detached,
    Waiting(Place),
    Running(Interrupter),
    Ended,
}

#[derive(Default)]
pub(crate) struct Control {
    state: LightMutex<State>,
    withdrawn: AtomicBool,
    published: AtomicBool,
    /// Whether `interest` is `Wanted`, to be read without the lock. It may be stale, so `publish` decides.
    is_wanted: std::sync::atomic::AtomicBool,
}

#[derive(Default)]
struct State {
    phase: Phase,
    attachments: Attachments,
    interest: Interest,
    waiter: Option<Waiter>,
}

impl Control {
    #[inline]
    pub(super) fn with_handle() -> Self {
        let state = State { interest: Interest::Wanted, ..State::default() };
        Self { state: LightMutex::new(state), is_wanted: true.into(), ..Self::default() }
    }

    /// Records where the task waits, and takes its attachments. False if it was cancelled before it got here.
    #[must_use]
    #[inline]
    pub(crate) fn attach(&self, place: Place, attachments: &mut Attachments) -> bool {
        let mut state = self.state.lock();
        let is_detached = matches!(state.phase, Phase::Detached);
        if is_detached {
            state.phase = Phase::Waiting(place);
            if !attachments.is_empty() {
                state.attachments = std::mem::take(attachments);
            }
        }
        is_detached
    }

    /// Records that a waiting task has moved within its pool. False if it has been withdrawn.
    #[must_use]
    pub(crate) fn relocate(&self, change: impl FnOnce(&mut Place, &mut Attachments)) -> bool {
        let State { phase: Phase::Waiting(place), attachments, .. } = &mut *self.state.lock() else { return false };
        change(place, attachments);
        true
    }

    /// `None` if it has been withdrawn.
    #[inline]
    pub(crate) fn start(&self, interrupter: Interrupter) -> Option<Attachments> {
        let mut state = self.state.lock();
        if !matches!(state.phase, Phase::Detached | Phase::Waiting(..)) {
            return None;
        }
        state.phase = Phase::Running(interrupter);
        Some(std::mem::take(&mut state.attachments))
    }

    /// Gives its attachments, and its place if it was in a pool. `None` if it has started or been withdrawn already.
    #[inline]
    pub(crate) fn withdraw(&self) -> Option<(Attachments, Option<Place>)> {
        let mut state = self.state.lock();
        let place = match state.phase {
            Phase::Running(_) | Phase::Ended => return None,
            Phase::Waiting(place) => Some(place),
            Phase::Detached => None,
        };
        self.withdrawn.store(true, Release);
        state.phase = Phase::Ended;
        Some((std::mem::take(&mut state.attachments), place))
    }

    #[inline]
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Acquire)
    }

    pub(super) fn with_attachments<T>(&self, read: impl FnOnce(&Attachments) -> T) -> T {
        read(&self.state.lock().attachments)
    }

    /// Or has ended unrun.
    pub(crate) fn has_started(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Running(_) | Phase::Ended)
    }

    /// Interrupts the run in progress, if there is one.
    pub(crate) fn interrupt_run(&self) {
        let run = match &self.state.lock().phase {
            Phase::Running(interrupter) => interrupter.clone(),
            _ => return,
        };
        run.interrupt();
    }

    /// The pool that it waits or runs in.
    pub(super) fn pool(&self) -> Option<PoolId> {
        match &self.state.lock().phase {
            Phase::Waiting(place) => Some(place.pool),
            Phase::Running(run) => run.pool(),
            Phase::Detached | Phase::Ended => None,
        }
    }

    /// The outermost run on the thread that is running it.
    pub(crate) fn runner(&self) -> Option<Arc<RunContext>> {
        let Phase::Running(run) = &self.state.lock().phase else { return None };
        Some(run.outermost())
    }

    pub(crate) fn whereabouts(&self) -> Whereabouts {
        match &self.state.lock().phase {
            Phase::Waiting(place) => Whereabouts::Waiting(*place),
            Phase::Running(run) => run.worker().map_or(Whereabouts::Elsewhere, Whereabouts::OnWorker),
            Phase::Detached => Whereabouts::Elsewhere,
            Phase::Ended => Whereabouts::Ended,
        }
    }

    /// Makes the result visible and wakes whoever waits. Unless the result is wanted, the caller must drop it (rule 4).
    #[inline]
    pub(crate) fn publish(&self, guard: &PanicGuard) -> (Interest, Took) {
        self.publish_if(|_| true, guard).expect("the condition always holds")
    }

    /// The body of [`Tracked::finish`], which would otherwise be compiled for each closure.
    fn finish(&self, guard: &PanicGuard, drop_result: &dyn Fn()) -> Took {
        let (interest, took) = self.publish(guard);
        if interest == Interest::Wanted {
            return took;
        }
        guard.call(drop_result);
        Took::AnyTime
    }

    /// Publishes, unless that could run user code: a waker, or the destructor of an unwanted result.
    #[inline]
    pub(crate) fn publish_quietly(&self, guard: &PanicGuard) -> bool {
        let is_quiet =
            |state: &State| state.interest == Interest::Wanted && !matches!(state.waiter, Some(Waiter::Future(_)));
        self.publish_if(is_quiet, guard).is_some()
    }

    #[inline(always)]
    fn publish_if(&self, condition: impl FnOnce(&State) -> bool, guard: &PanicGuard) -> Option<(Interest, Took)> {
        let mut state = self.state.lock();
        if !condition(&state) {
            return None;
        }
        state.phase = Phase::Ended;
        let (waiter, interest) = (state.waiter.take(), state.interest);
        self.published.store(true, Release);
        drop(state);
        let Some(waiter) = waiter else { return Some((interest, Took::NoTime)) };
        guard.call(|| waiter.wake());
        Some((interest, Took::AnyTime))
    }

    #[inline]
    pub(crate) fn is_published(&self) -> bool {
        self.published.load(Acquire)
    }

    #[inline]
    pub(super) fn interest(&self) -> Interest {
        if self.is_wanted.load(Relaxed) { Interest::Wanted } else { self.state.lock().interest }
    }

    /// For a handle that is being dropped. False if the result is published already, and so is the handle's to drop.
    pub(super) fn lose_interest(&self, now: Interest) -> bool {
        let mut state = self.state.lock();
        state.interest = now;
        self.is_wanted.store(false, Relaxed);
        // A waker left behind would keep its whole future alive until the task ends.
        let (waiter, is_published) = (state.waiter.take(), self.is_published());
        drop(state);
        drop(waiter);
        !is_published
    }

    /// Replaces whoever `publish` would wake. False if it is published already, and nobody will be woken.
    #[inline]
    pub(crate) fn set_waiter(&self, mut waiter: Option<Waiter>) -> bool {
        let mut state = self.state.lock();
        let is_pending = !self.is_published();
        if is_pending {
            std::mem::swap(&mut state.waiter, &mut waiter);
        }
        drop(state);
        is_pending
    }
}
