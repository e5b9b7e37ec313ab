//! Sparing a task's path a wait for memory.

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

macro_rules! prefetch {
    ($(#[$doc:meta])* $name:ident, $instruction:literal) => {
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name<T>(_place: *const T) {
            #[cfg(all(target_arch = "x86_64", not(miri)))]
            for offset in (0..size_of::<T>()).step_by(64) {
                let line = _place.wrapping_byte_add(offset);
                // SAFETY: a prefetch changes no memory, and never faults.
                unsafe { std::arch::asm!($instruction, in(reg) line, options(nostack, readonly, preserves_flags)) };
            }
        }
    };
}

prefetch!(
    /// Asks the CPU for the cache lines of a `T` that is soon to be read. Any address will do.
    prefetch_for_reading,
    "prefetcht0 [{}]"
);
prefetch!(
    /// Like [`prefetch_for_reading`], and takes the lines from the other cores.
    prefetch_for_writing,
    "prefetchw [{}]"
);
