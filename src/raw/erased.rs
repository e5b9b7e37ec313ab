//! Like `Box<dyn Any + Send>`, but a value of one word needs no allocation.
//!
//! It carries a task's context or key, where an allocation would double the cost of an empty task. The rules:
//!
//! 1. `storage` holds one initialised value of the type that `vtable` was made for, from `new` until `downcast` or
//!    `drop` moves it out. `downcast` forgets `self` before it does, so only one can.
//! 2. That type is `T` if `T` fits the storage in size and alignment, and `Box<T>` otherwise.
//! 3. `&Erased` reaches the value only through `downcast_ref`, which demands `Sync`.

use std::any::TypeId;
use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::slot;

type Storage = MaybeUninit<u64>;

pub(crate) struct Erased {
    // In a cell because the value may have interior mutability that `downcast_ref` exposes.
    storage: UnsafeCell<Storage>,
    vtable: &'static VTable,
}

// SAFETY: rule 3.
unsafe impl Sync for Erased {}

struct VTable {
    drop: unsafe fn(*mut Storage),
    type_id: fn() -> TypeId,
    /// Tells most types apart without a call.
    size: usize,
}

/// Stands for the type of an [`Erased::word`], so that no downcast matches one.
enum Word {}

/// One for the whole program, so that its address tells the type.
static WORD: VTable = VTable { drop: |_| (), type_id: TypeId::of::<Word>, size: size_of::<Word>() };

impl Erased {
    /// A number that `as_word` finds without a call.
    #[inline]
    pub(crate) fn word(word: u64) -> Self {
        Self { storage: UnsafeCell::new(MaybeUninit::new(word)), vtable: &WORD }
    }

    #[inline]
    pub(crate) fn as_word(&self) -> Option<u64> {
        // SAFETY: only `word` uses this vtable, and it filled the storage.
        std::ptr::eq(self.vtable, &WORD).then(|| unsafe { (*self.storage.get()).assume_init() })
    }

    #[inline]
    pub(crate) fn new<T: Send + 'static>(value: T) -> Self {
        let vtable = &VTable {
            // SAFETY: rule 1; `Erased::drop` is the only caller.
            drop: |storage| drop(unsafe { slot::take::<T, Storage>(storage) }),
            type_id: TypeId::of::<T>,
            size: size_of::<T>(),
        };
        Self { storage: UnsafeCell::new(slot::store(value)), vtable }
    }

    #[inline]
    fn is<T: 'static>(&self) -> bool {
        self.vtable.size == size_of::<T>() && (self.vtable.type_id)() == TypeId::of::<T>()
    }

    #[inline]
    pub(crate) fn downcast<T: 'static>(self) -> Result<T, Self> {
        if !self.is::<T>() {
            return Err(self);
        }
        let erased = ManuallyDrop::new(self);
        // SAFETY: the type was checked; rule 1.
        Ok(unsafe { slot::take::<T, Storage>(erased.storage.get()) })
    }

    #[inline]
    pub(crate) fn downcast_ref<T: Sync + 'static>(&self) -> Option<&T> {
        // SAFETY: the type was checked; rule 1. The borrow of `self` keeps the value in place.
        self.is::<T>().then(|| unsafe { slot::get::<T, Storage>(self.storage.get()) })
    }

    #[inline]
    pub(crate) fn downcast_mut<T: 'static>(&mut self) -> Option<&mut T> {
        // SAFETY: the type was checked; rule 1. The borrow of `self` is exclusive.
        self.is::<T>().then(|| unsafe { slot::get_mut::<T, Storage>(self.storage.get()) })
    }
}

impl Drop for Erased {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: rule 1.
        unsafe { (self.vtable.drop)(self.storage.get()) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn every_exit_frees_once<T: Send + Sync + 'static>(wrap: fn(Arc<u8>) -> T, peek: fn(&T) -> u8) {
        let shared = Arc::new(7);
        let erased = || Erased::new(wrap(shared.clone()));
        drop(erased());
        assert_eq!(erased().downcast_ref().map(peek), Some(7));
        assert_eq!(erased().downcast_mut().map(|value| peek(value)), Some(7));
        assert!(erased().downcast_ref::<char>().is_none() && erased().downcast_mut::<char>().is_none());
        let given_back = erased().downcast::<char>().expect_err("the wrong type gives the value back");
        assert_eq!(given_back.downcast().ok().as_ref().map(peek), Some(7));
        assert_eq!(Arc::strong_count(&shared), 1);
    }

    #[test]
    fn values_in_place_and_boxed_are_freed_once() {
        every_exit_frees_once(|shared| shared, |shared| **shared);
        every_exit_frees_once(|shared| (shared, [0_u64; 3]), |(shared, _)| **shared);
    }
}
