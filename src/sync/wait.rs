//! Waiting for a condition, from a thread or from a future.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::driving::{manual_now, stand_in};
use super::{Mutex, Thread, now, park, thread};

/// A time to give up at. A time too far off to represent is never.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Deadline {
    At(Instant),
    Never,
}

impl Deadline {
    /// The time now, by the clock of the pool that this thread is [driving](super::drive), if it is.
    #[inline]
    pub(crate) fn clock() -> Instant {
        manual_now().unwrap_or_else(now)
    }

    pub(crate) fn now() -> Self {
        Self::At(Self::clock())
    }

    pub(crate) fn after(timeout: Duration) -> Self {
        Self::from_start(Self::clock(), timeout)
    }

    pub(crate) fn from_start(start: Instant, timeout: Duration) -> Self {
        start.checked_add(timeout).map_or(Self::Never, Self::At)
    }

    pub(crate) fn has_passed(self) -> bool {
        matches!(self, Self::At(at) if Self::clock() >= at)
    }

    /// Whether a manual pool has run a task past it. A thread that had been parked would have given up before that ended.
    #[inline]
    pub(crate) fn is_overrun(self) -> bool {
        manual_now().is_some_and(|now| Self::At(now) > self)
    }

    pub(crate) fn remaining(self) -> Duration {
        match self {
            Self::At(at) => at.saturating_duration_since(Self::clock()),
            Self::Never => Duration::MAX,
        }
    }

    /// Parks this thread once. It may wake early.
    pub(crate) fn park(self) {
        let until = match self {
            Self::At(at) => Some(at),
            Self::Never => None,
        };
        if !stand_in(until) {
            park(until);
        }
    }

    /// Parks this thread until `poll` gives a value, or gives up at the deadline.
    pub(crate) fn park_until<T>(self, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
        loop {
            match poll() {
                None if !self.has_passed() => self.park(),
                verdict => return verdict,
            }
            if self.is_overrun() {
                return None;
            }
        }
    }
}

/// Someone to wake. Cloning, waking and dropping a [`Waker`] run user code, so none of them happens under a lock.
#[derive(Clone, Debug)]
pub(crate) enum Waiter {
    Thread(Thread),
    Future(Waker),
}

impl Waiter {
    pub(crate) fn this_thread() -> Self {
        Self::Thread(thread::current())
    }

    pub(crate) async fn this_future() -> Self {
        poll_fn(|context| Poll::Ready(Self::Future(context.waker().clone()))).await
    }

    pub(crate) fn wake(self) {
        match self {
            Self::Thread(thread) => thread.unpark(),
            Self::Future(waker) => waker.wake(),
        }
    }
}

/// A future's way to park: pending once, and ready when it is next polled.
pub(crate) async fn until_woken() {
    let mut has_waited = false;
    poll_fn(|_| if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

/// Wakes everyone who waits for some condition. Make the condition true first, then notify.
#[derive(Debug, Default)]
pub(crate) struct Signal(Mutex<Waiters>);

#[derive(Debug, Default)]
struct Waiters {
    last_id: u64,
    waiting: BTreeMap<u64, Waiter>,
}

impl Signal {
    /// Has `waiter` woken by the next notification, unless the returned guard is dropped first.
    pub(crate) fn listen(&self, waiter: Waiter) -> Listening<'_> {
        let mut waiters = self.0.lock();
        waiters.last_id += 1;
        let id = waiters.last_id;
        waiters.waiting.insert(id, waiter);
        Listening { signal: self, id }
    }

    /// Blocks until `poll` gives a value, or gives up at the deadline.
    pub(crate) fn wait_for<T>(&self, deadline: Deadline, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
        loop {
            let _listening = self.listen(Waiter::this_thread());
            match poll() {
                None if !deadline.has_passed() => deadline.park(),
                verdict => return verdict,
            }
            if deadline.is_overrun() {
                return None;
            }
        }
    }

    pub(crate) fn notify_all(&self) {
        self.take_waiters().for_each(Waiter::wake);
    }

    /// Leaves the waking to a caller who must survive a waker's panic.
    pub(crate) fn take_waiters(&self) -> impl Iterator<Item = Waiter> + use<> {
        std::mem::take(&mut self.0.lock().waiting).into_values()
    }
}

#[derive(Debug)]
pub(crate) struct Listening<'a> {
    signal: &'a Signal,
    id: u64,
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        let mut waiters = self.signal.0.lock();
        let removed = waiters.waiting.remove(&self.id);
        drop(waiters);
        drop(removed);
    }
}
