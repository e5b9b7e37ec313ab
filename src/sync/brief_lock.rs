//! A lock for the few instructions that every task spends in the queue.
//!
//! Two threads that take turns at one lock wait for its cache line at every task. So a thread that finds it taken first
//! stands back for a moment, and leaves the holder a run of tasks. If that does not help it parks, like any other waiter.

use super::spin::{is_chance_collision, stand_back};
use crate::raw::{LightGuard, LightMutex};

const TRIES_BEFORE_PARKING: usize = 3;
/// In the CPU's pauses. It outlasts any holder that has a core.
const SPIN: usize = 64;

pub(crate) type BriefGuard<'a, T> = LightGuard<'a, T>;

#[derive(Default)]
pub(crate) struct BriefLock<T>(LightMutex<T>);

impl<T> BriefLock<T> {
    #[inline(always)]
    pub(crate) fn lock(&self) -> BriefGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    /// For a lock that users' threads take. One of them may be an async runtime's, whose other tasks all wait while it
    /// stands back. So it spins through a chance collision.
    #[inline(always)]
    pub(crate) fn lock_promptly(&self) -> BriefGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.spin_for_lock())
    }

    #[cold]
    fn spin_for_lock(&self) -> BriefGuard<'_, T> {
        let try_again = |_| {
            std::hint::spin_loop();
            (!self.0.is_locked()).then(|| self.0.try_lock())?
        };
        is_chance_collision().then(|| (0..SPIN).find_map(try_again)).flatten().unwrap_or_else(|| self.lock_contended())
    }

    #[cold]
    fn lock_contended(&self) -> BriefGuard<'_, T> {
        for _ in 0..TRIES_BEFORE_PARKING {
            stand_back();
            if let Some(guard) = self.0.try_lock() {
                return guard;
            }
        }
        self.0.lock()
    }
}
