//! A mutex that a plain store releases, and whose waiters sleep.
//!
//! `parking_lot`'s takes an atomic update to release it too, and each task passes through several locks. The rules:
//!
//! 1. Exclusion rests on `is_locked` alone, which is taken with `Acquire` and released with `Release`.
//! 2. A waiter spins briefly, sets `has_sleepers`, and sleeps if the lock is still held. A holder releases the lock, and
//!    wakes a waiter if that flag is set.
//! 3. The holder has no fence between its two steps, so it can miss a waiter who comes in that instant. So each sleep has
//!    a limit, which starts short and doubles. A missed wake-up costs at most the first limit plus the wait so far.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::time::{Duration, Instant};

use parking_lot::lock_api::{self, GuardNoSend, RawMutex};
use parking_lot_core::{
    DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN, ParkResult, SpinWait, UnparkResult, park, unpark_one,
};

const FIRST_SLEEP: Duration = Duration::from_micros(200);

pub(crate) type LightMutex<T> = lock_api::Mutex<RawLock, T>;
pub(crate) type LightGuard<'a, T> = lock_api::MutexGuard<'a, RawLock, T>;

pub(crate) struct RawLock {
    is_locked: AtomicBool,
    /// Written only under `parking_lot_core`'s lock for this address.
    has_sleepers: AtomicBool,
}

// SAFETY: rule 1.
unsafe impl RawMutex for RawLock {
    const INIT: Self = Self { is_locked: AtomicBool::new(false), has_sleepers: AtomicBool::new(false) };

    type GuardMarker = GuardNoSend;

    #[inline(always)]
    fn lock(&self) {
        if !self.try_lock() {
            self.lock_contended();
        }
    }

    #[inline(always)]
    fn try_lock(&self) -> bool {
        self.is_locked.compare_exchange(false, true, Acquire, Relaxed).is_ok()
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        self.is_locked.store(false, Release);
        // Free at run time, and it keeps rule 3's instant short.
        compiler_fence(SeqCst);
        if self.has_sleepers.load(Relaxed) {
            self.wake_one();
        }
    }

    #[inline]
    fn is_locked(&self) -> bool {
        self.is_locked.load(Relaxed)
    }
}

impl RawLock {
    #[cold]
    fn lock_contended(&self) {
        let (mut spins, mut limit) = (SpinWait::new(), FIRST_SLEEP);
        while self.is_locked() || !self.try_lock() {
            if !spins.spin() && self.sleep(limit) == ParkResult::TimedOut {
                limit *= 2;
            }
        }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn sleep(&self, limit: Duration) -> ParkResult {
        let is_held = || {
            self.has_sleepers.store(true, SeqCst);
            self.is_locked.load(SeqCst)
        };
        // SAFETY: the address is this lock's own, and no closure can panic or call `parking_lot`.
        unsafe { park(self.address(), is_held, || (), |_, _| (), DEFAULT_PARK_TOKEN, Some(Instant::now() + limit)) }
    }

    #[cold]
    fn wake_one(&self) {
        let note_the_rest = |woken: UnparkResult| {
            self.has_sleepers.store(woken.have_more_threads, Relaxed);
            DEFAULT_UNPARK_TOKEN
        };
        // SAFETY: as in `sleep`.
        unsafe { unpark_one(self.address(), note_the_rest) };
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn threads_that_sleep_for_it_all_get_it_and_never_share_it() {
        let count = LightMutex::new(0);
        let add_slowly = |_| {
            let mut count = count.lock();
            let before = *count;
            thread::yield_now();
            *count = before + 1;
        };
        thread::scope(|threads| (0..8).for_each(|_| _ = threads.spawn(|| (0..100).for_each(add_slowly))));
        assert_eq!(count.into_inner(), 800);
    }

    #[test]
    fn a_release_wakes_a_sleeper_before_its_limit() {
        let lock = RawLock::INIT;
        let sleep = || lock.sleep(Duration::from_secs(60));
        lock.lock();
        thread::scope(|threads| {
            let sleeper = threads.spawn(sleep);
            while !lock.has_sleepers.load(SeqCst) {
                thread::yield_now();
            }
            // SAFETY: this thread holds it.
            unsafe { lock.unlock() };
            assert_ne!(sleeper.join().unwrap(), ParkResult::TimedOut);
        });
        assert!(!lock.has_sleepers.load(SeqCst));
    }

    #[test]
    fn a_waiter_whose_wake_up_is_missed_gets_it_all_the_same() {
        let lock = RawLock::INIT;
        lock.lock();
        thread::scope(|threads| {
            threads.spawn(|| lock.lock());
            while !lock.has_sleepers.load(SeqCst) {
                thread::yield_now();
            }
            lock.is_locked.store(false, SeqCst);
        });
        assert!(lock.is_locked());
    }
}
