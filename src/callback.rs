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

/// Stops user code's panics and counts them.
#[derive(Debug, Default)]
pub(crate) struct Shield {
    panics: AtomicU64,
}

impl Shield {
    #[inline]
    pub(crate) fn call<T>(&self, user_code: impl FnOnce() -> T) -> Option<T> {
        catch(user_code).map_err(|payload| self.absorb(payload)).ok()
    }

    #[inline]
    pub(crate) fn discard<T>(&self, value: T) {
        self.call(|| drop(value));
    }

    pub(crate) fn keep_or_discard<T>(&self, keep: bool, value: T) -> Option<T> {
        if keep {
            return Some(value);
        }
        self.discard(value);
        None
    }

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PoolId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hook {
    Observer,
    RejectionHandler,
    ThreadFactory,
    Terminated,
}

per_thread! {
    /// Has no destructor, so it still answers while other thread-locals are destroyed.
    static THREAD_OF: Cell<Option<PoolId>> = Cell::new(None);
}
per_thread! {
    static HOOKS: RefCell<Vec<(PoolId, Hook)>> = RefCell::new(Vec::new());
}

impl PoolId {
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    pub(crate) fn adopt_this_thread(self) {
        THREAD_OF.with(|pool| pool.set(Some(self)));
    }

    /// Marks this thread as inside `hook` until the guard is dropped.
    pub(crate) fn enter(self, hook: Hook) -> InHook {
        InHook { pushed: HOOKS.try_with(|hooks| hooks.borrow_mut().push((self, hook))).is_ok() }
    }

    /// How many calls of `hook` this thread is inside.
    pub(crate) fn depth(self, hook: Hook) -> usize {
        HOOKS.try_with(|hooks| hooks.borrow().iter().filter(|&&entered| entered == (self, hook)).count()).unwrap_or(0)
    }

    /// Whether the pool cannot come to rest until this thread gets on with its work.
    pub(crate) fn depends_on_this_thread(self) -> bool {
        THREAD_OF.try_with(Cell::get).is_ok_and(|pool| pool == Some(self))
            || [Hook::Observer, Hook::ThreadFactory, Hook::Terminated].iter().any(|&hook| self.depth(hook) > 0)
    }
}

pub(crate) struct InHook {
    pushed: bool,
}

impl Drop for InHook {
    fn drop(&mut self) {
        if self.pushed {
            HOOKS.with(|hooks| hooks.borrow_mut().pop());
        }
    }
}
