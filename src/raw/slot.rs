//! Keeping a `T` in raw storage `S`: in place if it fits in size and alignment, and as a `Box<T>` otherwise.

use std::mem::MaybeUninit;

pub(super) const fn fits<T, S>() -> bool {
    size_of::<T>() <= size_of::<S>() && align_of::<T>() <= align_of::<S>()
}

#[inline]
pub(super) fn store<T, S>(value: T) -> MaybeUninit<S> {
    const { assert!(fits::<Box<T>, S>()) };
    let mut storage = MaybeUninit::<S>::uninit();
    // SAFETY: whichever is written has just been checked to fit.
    unsafe {
        if const { fits::<T, S>() } {
            storage.as_mut_ptr().cast::<T>().write(value);
        } else {
            storage.as_mut_ptr().cast::<Box<T>>().write(Box::new(value));
        }
    }
    storage
}

/// # Safety
///
/// `storage` was filled by `store::<T>`, and is not read again.
#[inline]
pub(super) unsafe fn take<T, S>(storage: *mut S) -> T {
    // SAFETY: the caller's promise.
    unsafe { if const { fits::<T, S>() } { storage.cast::<T>().read() } else { *storage.cast::<Box<T>>().read() } }
}

/// # Safety
///
/// `storage` was filled by `store::<T>`, and is neither moved nor borrowed mutably during `'a`.
#[inline]
pub(super) unsafe fn get<'a, T, S>(storage: *mut S) -> &'a T {
    // SAFETY: the caller's promise.
    unsafe { if const { fits::<T, S>() } { &*storage.cast::<T>() } else { &*storage.cast::<Box<T>>() } }
}

/// # Safety
///
/// `storage` was filled by `store::<T>`, and nothing else reaches it during `'a`.
#[inline]
pub(super) unsafe fn get_mut<'a, T, S>(storage: *mut S) -> &'a mut T {
    // SAFETY: the caller's promise.
    unsafe { if const { fits::<T, S>() } { &mut *storage.cast::<T>() } else { &mut *storage.cast::<Box<T>>() } }
}
