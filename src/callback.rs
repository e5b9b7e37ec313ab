//! Calling user code: surviving its panics, and knowing when it calls back into the same pool.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::sync::per_thread;

pub(crate) type Payload = Box<dyn Any + Send>;

/// Runs user code, and gives its panic back as a value.
#[inline]
pub(crate) fn catch<T>(user_code: impl FnOnce() -> T) -> Result<T, Payload> {
    // No pool state is ever half-updated while user code runs.
    catch_unwind(AssertUnwindSafe(user_code))
}

pub(crate) fn panic_message(payload: &Payload) -> &str {
    let literal = payload.downcast_ref::<&str>().copied();
    literal.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("(the panic's payload is not text)")
}

/// An error and its sources, outermost first.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string)).join(": ")
}

/// Stops user code's panics and counts them.
#[derive(Debug, Default)]
pub(crate) struct PanicGuard {
    panics: AtomicU64,
}

impl PanicGuard {
    #[inline]
    pub(crate) fn call<T>(&self, user_code: impl FnOnce() -> T) -> Option<T> {
        catch(user_code).map_err(|payload| self.absorb(payload)).ok()
    }

    /// Drops a value whose destructor is user code.
    #[inline]
    pub(crate) fn discard<T>(&self, value: T) {
        self.call(|| drop(value));
    }

    /// Counts a panic and drops its payload.
    #[cold]
    pub(crate) fn absorb(&self, payload: Payload) {
        self.count_panic();
        // A payload's destructor can panic with another such payload, without end.
        if let Err(nested) = catch(|| drop(payload)) {
            std::mem::forget(nested);
        }
    }

    pub(crate) fn count_panic(&self) {
        self.panics.fetch_add(1, Relaxed);
    }

    pub(crate) fn panics(&self) -> u64 {
        self.panics.load(Relaxed)
    }
}

/// Tells pools apart for as long as the process lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct PoolId(u64);

/// A kind of user code that can call back into its pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hook {
    Observer,
    RejectionHandler,
    ThreadFactory,
    Terminated,
}

/// The most hooks that one thread can be inside at once. Past it, every guard against recursion takes effect.
const HOOK_NESTING_LIMIT: usize = 64;

// None of these has a destructor, so they still work while the thread's other thread-locals are destroyed.
per_thread! {
    static THREAD_OF: Cell<Option<PoolId>> = Cell::new(None);
}
per_thread! {
    static HOOKS: RefCell<HookStack> = RefCell::new(HookStack { entered: [None; HOOK_NESTING_LIMIT], depth: 0 });
}

/// The hooks that a thread is inside, outermost first.
struct HookStack {
    entered: [Option<(PoolId, Hook)>; HOOK_NESTING_LIMIT],
    depth: usize,
}

impl PoolId {
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    /// Spreads pools evenly over `0..buckets`.
    #[inline]
    pub(crate) fn bucket(self, buckets: usize) -> usize {
        (self.0 % buckets as u64) as usize
    }

    /// Marks this thread as one of the pool's own.
    pub(crate) fn adopt_this_thread(self) {
        THREAD_OF.with(|pool| pool.set(Some(self)));
    }

    /// The same, until the guard is dropped.
    pub(crate) fn borrow_this_thread(self) -> impl Drop {
        struct Restore(Option<PoolId>);
        impl Drop for Restore {
            fn drop(&mut self) {
                THREAD_OF.with(|pool| pool.set(self.0));
            }
        }
        Restore(THREAD_OF.with(|pool| pool.replace(Some(self))))
    }

    /// Marks this thread as inside `hook` until the guard is dropped.
    #[inline]
    pub(crate) fn enter(self, hook: Hook) -> InHook {
        let push = |hooks: &RefCell<HookStack>| {
            let HookStack { entered, depth } = &mut *hooks.borrow_mut();
            if let Some(slot) = entered.get_mut(*depth) {
                *slot = Some((self, hook));
            }
            *depth += 1;
        };
        HOOKS.with(push);
        InHook(())
    }

    /// How many calls of `hook` this thread is inside.
    #[inline]
    pub(crate) fn depth(self, hook: Hook) -> usize {
        let count = |entered: &[_]| entered.iter().filter(|&&entered| entered == Some((self, hook))).count();
        HOOKS.with(|hooks| {
            let HookStack { entered, depth } = &*hooks.borrow();
            entered.get(..*depth).map_or(usize::MAX, count)
        })
    }

    /// Whether the pool cannot become idle, or end, until this thread gets on with its work.
    pub(crate) fn depends_on_this_thread(self) -> bool {
        THREAD_OF.with(Cell::get) == Some(self)
            || [Hook::Observer, Hook::ThreadFactory, Hook::Terminated].iter().any(|&hook| self.depth(hook) > 0)
    }
}

pub(crate) struct InHook(());

impl Drop for InHook {
    #[inline]
    fn drop(&mut self) {
        HOOKS.with(|hooks| hooks.borrow_mut().depth -= 1);
    }
}
