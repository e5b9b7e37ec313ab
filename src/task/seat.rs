//! The place where one thread runs tasks, one after another, as the running task and its interrupters see it.

use std::cell::RefCell;
use std::sync::atomic::{self, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::Tracked;
use crate::sync::{AtomicU64, Mutex, SeqCst, Thread, per_thread, thread};

per_thread! {
    static CURRENT: RefCell<Option<Arc<Seat>>> = RefCell::new(None);
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Seat {
    /// Goes up as each run begins and ends, so it is odd during one.
    run: atomic::AtomicU64,
    /// The latest run that was interrupted. A late interrupt names an earlier run, and misses.
    interrupted: AtomicU64,
    failed: atomic::AtomicBool,
    failure: Mutex<Option<String>>,
    thread: Mutex<Option<Thread>>,
    /// A run, and the tasks of which it waits for one to finish.
    awaited: Mutex<(u64, Vec<Weak<dyn Tracked>>)>,
}

/// How a run ended, apart from its result.
pub(crate) struct RunEnd {
    pub(crate) failure: Option<String>,
    pub(crate) interrupted: bool,
}

impl RunEnd {
    #[inline]
    pub(crate) fn is_clean(&self) -> bool {
        self.failure.is_none() && !self.interrupted
    }
}

impl Seat {
    /// Makes this the calling thread's seat until the guard is dropped.
    pub(crate) fn occupy(self: &Arc<Self>) -> Occupied {
        *self.thread.lock() = Some(thread::current());
        Occupied { outer: CURRENT.try_with(|seat| seat.replace(Some(self.clone()))).ok().flatten() }
    }

    /// Calls `f` if this thread is running a task.
    pub(super) fn with_current<T>(f: impl FnOnce(&Self) -> T) -> Option<T> {
        let if_running = |seat: &RefCell<Option<Arc<Self>>>| seat.borrow().as_deref().filter(|s| s.is_running()).map(f);
        CURRENT.try_with(if_running).ok().flatten()
    }

    fn is_running(&self) -> bool {
        self.run.load(Relaxed) % 2 == 1
    }

    /// What interrupts the run in progress or, between runs, the next one.
    pub(crate) fn interrupter(self: &Arc<Self>) -> Interrupter {
        Interrupter { seat: self.clone(), run: self.run.load(Relaxed) | 1 }
    }

    #[inline]
    pub(crate) fn begin_run(&self) {
        self.run.store(self.run.load(Relaxed) | 1, Relaxed);
    }

    #[inline]
    pub(crate) fn end_run(&self) -> RunEnd {
        let interrupted = self.is_interrupted();
        self.run.store(self.run.load(Relaxed) + 1, Relaxed);
        RunEnd { failure: if self.failed.load(Relaxed) { self.take_failure() } else { None }, interrupted }
    }

    #[cold]
    fn take_failure(&self) -> Option<String> {
        self.failed.store(false, Relaxed);
        self.failure.lock().take()
    }

    pub(super) fn fail(&self, message: String) {
        self.failure.lock().get_or_insert(message);
        self.failed.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupted.load(SeqCst) >= self.run.load(Relaxed) | 1
    }

    /// Interrupts this run and every later one.
    pub(crate) fn interrupt_for_good(&self) {
        self.interrupt(u64::MAX);
    }

    fn interrupt(&self, run: u64) {
        self.interrupted.fetch_max(run, SeqCst);
        if let Some(thread) = &*self.thread.lock() {
            thread.unpark();
        }
    }

    pub(super) fn set_awaited(&self, tasks: impl IntoIterator<Item = Weak<dyn Tracked>>) {
        *self.awaited.lock() = (self.run.load(Relaxed), tasks.into_iter().collect());
    }

    /// The tasks that the run in progress waits for.
    pub(crate) fn awaited(&self) -> Vec<Weak<dyn Tracked>> {
        let (run, tasks) = &*self.awaited.lock();
        if *run == self.run.load(Relaxed) { tasks.clone() } else { Vec::new() }
    }
}

pub(crate) struct Occupied {
    outer: Option<Arc<Seat>>,
}

impl Drop for Occupied {
    fn drop(&mut self) {
        // Fails only while the thread is exiting, and then `occupy` failed too.
        let _ = CURRENT.try_with(|seat| seat.replace(self.outer.take()));
    }
}

/// Interrupts one run on one seat.
#[derive(Clone)]
pub(crate) struct Interrupter {
    seat: Arc<Seat>,
    run: u64,
}

impl Interrupter {
    pub(crate) fn interrupt(&self) {
        self.seat.interrupt(self.run);
    }

    pub(crate) fn is_on(&self, seat: &Arc<Seat>) -> bool {
        Arc::ptr_eq(&self.seat, seat)
    }
}
