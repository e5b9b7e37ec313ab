//! Waiting on a manual pool, which has no threads: where a thread would park, it does the pool's work instead.
//!
//! Every call that may block on a pool, but for reading its events, begins with [`drive`].
//! While that lasts, a [`Deadline`](super::Deadline) on this thread
//! is by the pool's clock. Without the feature `testing`, all of this compiles to nothing.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Instant;

pub(crate) const CAN_BE_MANUAL: bool = cfg!(feature = "testing");

/// A manual pool, for the layers below its driver.
pub(crate) trait Driven: Send + Sync {
    fn instant(&self) -> Instant;

    /// Does the next thing that the pool would do while this thread was parked. Panics if the wait can never end.
    fn stand_in(&self, until: Option<Instant>, wait: &mut Progress);

    /// Has each free worker take a task, and not yet run it. False if none did.
    fn occupy_workers(&self) -> bool;

    /// Says that the pool's last clone is gone, or its driver.
    fn let_go(&self);
}

/// How far one wait has got.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// A task that sleeps only moves the clock. Any other run would be inside it, and could outlast the sleep.
    pub(crate) is_sleep: bool,
    /// The pool's count of steps when the waiter last looked whether it was done.
    pub(crate) steps_seen: Option<u64>,
    pub(crate) clock_moves: usize,
}

type Wait = Option<(Arc<dyn Driven>, Progress)>;

std::thread_local! {
    /// It has no destructor, so a pool can be used inside another thread-local's. `Driving` always empties it again.
    static WAIT: ManuallyDrop<RefCell<Wait>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Puts the wait around this one back as it is dropped.
#[must_use]
pub(crate) struct Driving(Wait);

/// `None` is for a pool with threads, which may be used in the middle of a wait for a manual one.
#[inline(always)]
pub(crate) fn drive(pool: Option<Arc<dyn Driven>>) -> Driving {
    Driving(replace(pool.map(|pool| (pool, Progress::default()))))
}

#[inline(always)]
pub(crate) fn drive_asleep(pool: Option<Arc<dyn Driven>>) -> Driving {
    Driving(replace(pool.map(|pool| (pool, Progress { is_sleep: true, ..Progress::default() }))))
}

impl Drop for Driving {
    #[inline(always)]
    fn drop(&mut self) {
        replace(self.0.take());
    }
}

#[inline(always)]
fn replace(wait: Wait) -> Wait {
    CAN_BE_MANUAL.then(|| WAIT.with(|current| current.replace(wait))).flatten()
}

/// By the clock of the pool that this thread is driving, if it is.
#[inline(always)]
pub(super) fn manual_now() -> Option<Instant> {
    CAN_BE_MANUAL.then(|| WAIT.with(|wait| wait.borrow().as_ref().map(|(pool, _)| pool.instant()))).flatten()
}

/// False if this thread is driving no pool, and must park.
#[inline(always)]
pub(super) fn stand_in(until: Option<Instant>) -> bool {
    // The tasks that it runs are no part of this wait.
    let mut own = drive(None);
    own.0.as_mut().map(|(pool, progress)| pool.stand_in(until, progress)).is_some()
}
