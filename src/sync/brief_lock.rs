//! A lock for the few instructions that every task spends in the queue.
//!
//! Two threads that take turns at one lock wait for its cache line at every task. So a thread that finds it taken first
//! stands back for a moment, and leaves the holder a run of tasks. If that does not help it parks, like any other waiter.

use super::spin::stand_back;
use crate::raw::{LightGuard, LightMutex};

const TRIES_BEFORE_PARKING: usize = 3;

pub(crate) type BriefGuard<'a, T> = LightGuard<'a, T>;

#[derive(Default)]
pub(crate) struct BriefLock<T>(LightMutex<T>);

impl<T> BriefLock<T> {
    #[inline(always)]
    pub(crate) fn lock(&self) -> BriefGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.lock_contended())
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
