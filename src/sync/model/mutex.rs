//! The checker's mutex with parking_lot's face. It counts what each thread holds, so that user code can tell.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use super::{checker, per_thread};

per_thread! {
    static HELD: Cell<usize> = Cell::new(0);
}

pub(crate) fn holds_a_lock() -> bool {
    HELD.with(Cell::get) > 0
}

#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(checker::sync::Mutex<T>);

pub(crate) struct MutexGuard<'a, T>(checker::sync::MutexGuard<'a, T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(checker::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let guard = self.0.lock().expect("nothing panics under a lock");
        HELD.with(|held| held.set(held.get() + 1));
        MutexGuard(guard)
    }

    pub(crate) fn lock_promptly(&self) -> MutexGuard<'_, T> {
        self.lock()
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        HELD.with(|held| held.set(held.get() - 1));
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
