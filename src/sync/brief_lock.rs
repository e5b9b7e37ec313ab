//! A lock that is nearly always held for a few instructions. Releasing it is a plain store, where a lock that parks needs
//! an atomic update. Those who wait yield and then sleep, so a rare long hold wastes little.

use ::spin::mutex::{SpinMutex, SpinMutexGuard};

use super::spin::give_way;

#[derive(Default)]
pub(crate) struct BriefLock<T>(SpinMutex<T>);

pub(crate) type BriefGuard<'a, T> = SpinMutexGuard<'a, T>;

impl<T> BriefLock<T> {
    #[inline]
    pub(crate) const fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> BriefGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    #[inline(always)]
    fn try_lock(&self) -> Option<BriefGuard<'_, T>> {
        self.0.try_lock()
    }

    /// Only a hint.
    #[inline]
    pub(crate) fn is_locked(&self) -> bool {
        self.0.is_locked()
    }

    #[cold]
    fn lock_contended(&self) -> BriefGuard<'_, T> {
        loop {
            give_way();
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
    }
}
