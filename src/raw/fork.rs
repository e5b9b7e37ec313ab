//! State that outlives a `fork`.
//!
//! A forked child has a copy of all memory, and only the thread that forked. So a record of another thread is stale
//! there, and a lock that another thread held is never released. Nothing is done at the fork but to count it, so the
//! parent never waits, and the child repairs each lock when it first takes it.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

/// How many forks lie between the process that started this program and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Tells this process from those that it was forked from. Unlike a process id, it takes no system call to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(u32);

impl Process {
    #[inline]
    pub(crate) fn current() -> Self {
        static IS_COUNTING: AtomicBool = AtomicBool::new(false);
        // Not a `Once`, which a fork could catch half-way. To count each fork twice does no harm.
        if !IS_COUNTING.load(Acquire) {
            count_forks();
            IS_COUNTING.store(true, Release);
        }
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

#[cold]
fn count_forks() {
    #[cfg(unix)]
    {
        type Handler = Option<extern "C" fn()>;
        unsafe extern "C" {
            fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> std::ffi::c_int;
        }
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler only updates an atomic, which a child may do.
        unsafe { pthread_atfork(None, None, Some(in_child)) };
    }
}

/// A lock for what pools share. A forked child keeps the value if the lock was free at the fork. If it was held, the value
/// may be half changed, so the child leaks it and starts from the default.
///
/// No user code may run under it, since that could fork.
#[derive(Default)]
pub(crate) struct ProcessLock<T> {
    /// Twice the [`Process`] that may use `lock`, less one while a thread of that process is repairing it.
    ready_for: AtomicU32,
    /// The standard one, since `parking_lot` lists waiters in a table of its own, which a fork leaves stale.
    lock: UnsafeCell<Mutex<T>>,
}

// SAFETY: it is a `Mutex<T>`, which is written to only in `repair`, while no other thread can reach it.
unsafe impl<T: Send> Sync for ProcessLock<T> {}

impl<T: Default> ProcessLock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { ready_for: AtomicU32::new(0), lock: UnsafeCell::new(Mutex::new(value)) }
    }

    /// A panic under the lock does not poison it.
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let ready = 2 * Process::current().0;
        if self.ready_for.load(Acquire) != ready {
            self.repair(ready);
        }
        // SAFETY: once it is ready for this process, it is not written to again in this process.
        unsafe { &*self.lock.get() }.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    fn repair(&self, ready: u32) {
        let claim = |seen| (seen < ready - 1).then_some(ready - 1);
        let Ok(before) = self.ready_for.fetch_update(Acquire, Acquire, claim) else {
            while self.ready_for.load(Acquire) != ready {
                std::thread::sleep(std::time::Duration::from_micros(50));
            }
            return;
        };
        let was_being_repaired = before % 2 == 1;
        // SAFETY: the other threads of this process wait above, and the one that forked held no guard. The threads that
        // borrowed the lock before the fork do not exist here.
        unsafe {
            if was_being_repaired || matches!((*self.lock.get()).try_lock(), Err(TryLockError::WouldBlock)) {
                self.lock.get().write(Mutex::default());
            }
        }
        self.ready_for.store(ready, Release);
    }
}

#[cfg(all(test, target_os = "linux", not(miri), not(any(glasspool_loom, glasspool_shuttle))))]
mod tests {
    use std::sync::Barrier;

    use super::*;

    /// `check` must not allocate or print, since the threads of other tests may have held those locks.
    fn holds_in_a_child(check: impl FnOnce() -> bool) -> bool {
        let mut status = 0;
        // SAFETY: the child runs only `check`, and the alarm ends it if that hangs.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(20);
                libc::_exit((!check()).into());
            }
            libc::waitpid(child, &mut status, 0) == child && status == 0
        }
    }

    #[test]
    fn a_child_keeps_a_value_that_was_free_and_starts_afresh_on_one_that_was_locked() {
        let (free, held, step, parent) =
            (ProcessLock::new(1), ProcessLock::new(2), Barrier::new(2), Process::current());
        let child_is_right = std::thread::scope(|scope| {
            scope.spawn(|| {
                let _guard = held.lock();
                step.wait();
                step.wait();
            });
            step.wait();
            let is_right = holds_in_a_child(|| {
                *held.lock() += 5;
                let has_both = || (*free.lock(), *held.lock()) == (1, 5);
                Process::current() != parent && has_both() && holds_in_a_child(has_both)
            });
            step.wait();
            is_right
        });
        assert!(child_is_right);
        assert_eq!((*free.lock(), *held.lock(), Process::current()), (1, 2, parent));
    }
}
