//! Two ways to spare a task's path a wait for memory.

use std::sync::Arc;

/// Like `Arc::new(make())`, which would build the value on the stack and then copy it.
#[inline(always)]
pub(crate) fn arc_in_place<T>(make: impl FnOnce() -> T) -> Arc<T> {
    let arc = Arc::<T>::new_uninit();
    // SAFETY: nothing else has the allocation yet, and it is filled before it is called initialised.
    unsafe {
        Arc::as_ptr(&arc).cast::<T>().cast_mut().write(make());
        arc.assume_init()
    }
}

/// Asks the CPU for the cache lines of a `T` that is soon to be written. Any address will do.
#[inline(always)]
pub(crate) fn prefetch_for_writing<T>(_place: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    for offset in (0..size_of::<T>()).step_by(64) {
        let line = _place.wrapping_byte_add(offset);
        // SAFETY: a prefetch changes no memory, and never faults.
        unsafe { std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags)) };
    }
}
