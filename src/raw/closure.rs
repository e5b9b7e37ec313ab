//! A type-erased [`Runnable`] that keeps small values in place.
//!
//! Boxing every closure would triple the cost of an empty task. The rules:
//!
//! 1. `storage` holds one initialised value of the type that `vtable` was made for, from `new` until one of
//!    `run_in_place`, `downcast` and `drop` moves it out. Before they do, the first replaces the vtable and the second
//!    forgets `self`, so only one can.
//! 2. That type is `R` if `R` fits the storage in size and alignment, and `Box<R>` otherwise.
//! 3. `&Closure` reaches the value only through `downcast_ref`, which demands `Sync`.

use std::any::TypeId;
use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::slot;

/// A task whose data can be got back if it does not run.
///
/// A closure is opaque once submitted. A `Runnable` that was rejected or drained can be recovered with
/// [`Task::downcast`](crate::Task::downcast), to be saved or sent elsewhere.
///
/// ```
/// use glasspool::{Runnable, ThreadPool};
///
/// struct Email { to: String }
///
/// impl Runnable for Email {
///     fn run(self) { println!("sending to {}", self.to) }
/// }
///
/// let pool = ThreadPool::single("mail").build()?;
/// pool.shutdown();
/// let rejected = pool.execute_runnable(Email { to: "ops@example.com".into() }).unwrap_err();
/// let email: Email = rejected.into_task().downcast().unwrap();
/// assert_eq!(email.to, "ops@example.com");
/// # Ok::<(), glasspool::ConfigError>(())
/// ```
pub trait Runnable: Send + 'static {
    /// Does the work.
    fn run(self);
}

struct Call<F>(F);

impl<F: FnOnce() + Send + 'static> Runnable for Call<F> {
    #[inline]
    fn run(self) {
        self.0()
    }
}

type Storage = MaybeUninit<[u64; 4]>;

pub(crate) struct Closure {
    // In a cell because the value may have interior mutability that `downcast_ref` exposes.
    storage: UnsafeCell<Storage>,
    vtable: &'static VTable,
}

// SAFETY: rule 3.
unsafe impl Sync for Closure {}

struct VTable {
    run: unsafe fn(*mut Storage),
    drop: unsafe fn(*mut Storage),
    type_id: fn() -> TypeId,
}

impl VTable {
    #[inline]
    fn of<R: Runnable>() -> &'static Self {
        &Self {
            // SAFETY: rule 1; `Closure::run_in_place` is the only caller.
            run: |storage| unsafe { slot::take::<R, Storage>(storage) }.run(),
            // SAFETY: rule 1; `Closure::drop` is the only caller.
            drop: |storage| drop(unsafe { slot::take::<R, Storage>(storage) }),
            type_id: TypeId::of::<R>,
        }
    }
}

/// What is left of a closure that has run. It has no size, so any storage holds one.
struct Spent;

impl Runnable for Spent {
    fn run(self) {}
}

impl Closure {
    #[inline]
    pub(crate) fn new<R: Runnable>(runnable: R) -> Self {
        Self { storage: UnsafeCell::new(slot::store(runnable)), vtable: VTable::of::<R>() }
    }

    #[inline]
    pub(crate) fn from_fn(f: impl FnOnce() + Send + 'static) -> Self {
        Self::new(Call(f))
    }

    #[inline]
    pub(crate) fn run(mut self) {
        self.run_in_place();
    }

    /// Leaves a closure that does nothing. Moving a closure that has only just been written would stall the CPU.
    #[inline]
    pub(crate) fn run_in_place(&mut self) {
        let vtable = std::mem::replace(&mut self.vtable, VTable::of::<Spent>());
        // SAFETY: rule 1.
        unsafe { (vtable.run)(self.storage.get()) }
    }

    fn holds<R: Runnable>(&self) -> bool {
        (self.vtable.type_id)() == TypeId::of::<R>()
    }

    pub(crate) fn downcast<R: Runnable>(self) -> Result<R, Self> {
        if !self.holds::<R>() {
            return Err(self);
        }
        let closure = ManuallyDrop::new(self);
        // SAFETY: the type was checked; rule 1.
        Ok(unsafe { slot::take::<R, Storage>(closure.storage.get()) })
    }

    pub(crate) fn downcast_ref<R: Runnable + Sync>(&self) -> Option<&R> {
        // SAFETY: the type was checked; rules 1 and 2. The borrow of `self` keeps the value in place.
        self.holds::<R>().then(|| unsafe { slot::get::<R, Storage>(self.storage.get()) })
    }
}

impl Drop for Closure {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: rule 1.
        unsafe { (self.vtable.drop)(self.storage.get()) }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    /// Counts its runs in the `Arc`'s value; the `Arc`'s own count shows a leak or a double drop.
    struct Probe<Filler>(Arc<AtomicUsize>, Filler);

    impl<Filler: Send + 'static> Runnable for Probe<Filler> {
        fn run(self) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    fn fits<R>() -> bool {
        slot::fits::<R, Storage>()
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(16))]
    struct OverAligned(u8);

    fn every_exit_frees_once<Filler: Copy + std::fmt::Debug + PartialEq + Send + Sync + 'static>(filler: Filler) {
        let runs = Arc::new(AtomicUsize::new(0));
        let closure = || Closure::new(Probe(runs.clone(), filler));

        drop(closure());
        assert_eq!(closure().downcast_ref::<Probe<Filler>>().map(|probe| probe.1), Some(filler));
        assert_eq!(closure().downcast::<Probe<Filler>>().ok().map(|probe| probe.1), Some(filler));
        assert!(closure().downcast_ref::<Probe<char>>().is_none());
        assert_eq!(runs.load(SeqCst), 0);

        closure().run();
        closure().downcast::<Probe<char>>().err().expect("the wrong type gives the closure back").run();
        assert_eq!((runs.load(SeqCst), Arc::strong_count(&runs)), (2, 1));
    }

    #[test]
    fn values_in_place_and_boxed_are_freed_once() {
        assert!(fits::<Probe<[u8; 24]>>() && !fits::<Probe<[u8; 25]>>() && !fits::<Probe<OverAligned>>());
        every_exit_frees_once(());
        every_exit_frees_once([7u8; 24]);
        every_exit_frees_once([7u8; 25]);
        every_exit_frees_once(OverAligned(7));
    }

    #[test]
    fn a_panic_frees_the_captures_once() {
        let capture = Arc::new(());
        let held = capture.clone();
        let closure = Closure::from_fn(move || panic!("{held:?}"));
        assert!(catch_unwind(AssertUnwindSafe(|| closure.run())).is_err());
        assert_eq!(Arc::strong_count(&capture), 1);
    }
}
