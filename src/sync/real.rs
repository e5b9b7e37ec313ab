//! The primitives of a normal build.

use std::time::{Duration, Instant};

pub(crate) use crossbeam_queue::SegQueue;
pub(crate) use parking_lot::{Mutex, MutexGuard};
pub(crate) use quanta::Clock as Counter;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, fence};
pub(crate) use std::thread::{self, JoinHandle, Thread, yield_now};

/// A lock that is held for a few instructions and almost never contended. Releasing it is a plain store, where a lock
/// that parks needs an atomic update. A thread that finds it taken yields, as it does in `SegQueue`.
pub(crate) type BriefLock<T> = spin::mutex::SpinMutex<T, spin::Yield>;
pub(crate) type BriefGuard<'a, T> = spin::mutex::SpinMutexGuard<'a, T, spin::Yield>;

macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $kind:ty = $init:expr;) => {
        std::thread_local!($(#[$doc])* static $name: $kind = const { $init });
    };
}
pub(crate) use per_thread;

#[inline]
pub(crate) fn now() -> Instant {
    Instant::now()
}

/// Parks until unparked or `until`. May return early.
pub(crate) fn park(until: Option<Instant>) {
    match until {
        Some(until) => thread::park_timeout(until.saturating_duration_since(now())),
        None => thread::park(),
    }
}

pub(crate) fn has_finished(thread: &JoinHandle<()>) -> bool {
    thread.is_finished()
}

/// Polls `ready` for a few microseconds, at a steady pace. Parking and waking cost more than that.
#[inline]
pub(crate) fn spin_until(mut ready: impl FnMut() -> bool) -> bool {
    const POLLS: usize = 48;
    const YIELDS: usize = 6;
    /// On a busy machine, one yield can take a whole time slice.
    const YIELD_LIMIT: Duration = Duration::from_micros(100);

    let pause_and_poll = |_| {
        // Each poll takes a cache line from the thread that is about to write it.
        (0..4).for_each(|_| std::hint::spin_loop());
        ready()
    };
    (0..POLLS).any(pause_and_poll) || {
        let start = now();
        (0..YIELDS).take_while(|_| start.elapsed() < YIELD_LIMIT).any(|_| {
            yield_now();
            ready()
        })
    }
}
