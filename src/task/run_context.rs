//! What a running task shares with other threads: whether it is interrupted, and what it waits for.
//!
//! A worker has one `RunContext` for all its runs. A task that is run by its caller gets a new one, nested in that of
//! the task that called it, if any. An interrupt of the outer run reaches the nested one, and not the other way round.
//!
//! There is one exception. A task that is already interrupted may hand its clean-up to another pool, and that must not be
//! cut short just because the other pool was full. Only `shutdown_now` reaches it.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{self, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::Tracked;
use crate::callback::PoolId;
use crate::label::Outcome;
use crate::sync::{AtomicU64, Mutex, SeqCst, Thread, per_thread, thread};

per_thread! {
    /// It has no destructor, so a task can run inside another thread-local's. `Entered` always empties it again.
    static CURRENT: ManuallyDrop<RefCell<Option<Arc<RunContext>>>> = ManuallyDrop::new(RefCell::new(None));
}

/// In place of a run's number: every run.
const FOR_GOOD: u64 = u64::MAX;

/// A worker, by its pool and the number in its thread's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WorkerId {
    pub(crate) pool: PoolId,
    pub(crate) number: u64,
}

/// What a run waits for.
#[derive(Clone)]
pub(crate) enum Wait {
    /// It is parked until any one of these tasks ends.
    Tasks(Arc<[Weak<dyn Tracked>]>),
    /// It has polled this task's handle and still has it. It may since have turned to something else.
    Polled(Weak<dyn Tracked>),
    /// It is parked until this pool has room for a task.
    Room(PoolId),
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct RunContext {
    /// Goes up as each run begins and ends, so it is odd during one.
    run: atomic::AtomicU64,
    /// The latest run that was interrupted. A late interrupt names an earlier run, and misses.
    interrupted: AtomicU64,
    failed: atomic::AtomicBool,
    outer: Option<Arc<RunContext>>,
    /// The exception above.
    is_clean_up: bool,
    /// The worker whose thread this is.
    worker: Option<WorkerId>,
    failure: Mutex<Option<String>>,
    thread: Mutex<Option<Thread>>,
    waits: Mutex<Waits>,
}

#[derive(Default)]
struct Waits {
    /// The run that they belong to.
    run: u64,
    last_id: u64,
    open: std::collections::BTreeMap<u64, Wait>,
}

impl RunContext {
    pub(crate) fn of_worker(worker: WorkerId) -> Arc<Self> {
        Arc::new(Self { worker: Some(worker), ..Self::default() })
    }

    /// For one run on this thread, of a task of the same pool as the one that it is running.
    pub(crate) fn nested() -> Arc<Self> {
        Self::nested_for(Self::current_worker().map(|worker| worker.pool))
    }

    /// Like `nested`, for a task that came out of `pool`.
    pub(super) fn nested_for(pool: Option<PoolId>) -> Arc<Self> {
        let outer = Self::with_current(Arc::clone);
        let worker = outer.as_ref().and_then(|outer| outer.worker);
        let is_foreign = worker.is_none_or(|worker| Some(worker.pool) != pool);
        let is_clean_up = is_foreign && outer.as_ref().is_some_and(|outer| outer.is_interrupted());
        Arc::new(Self { worker, outer, is_clean_up, ..Self::default() })
    }

    /// Makes this the calling thread's context until the guard is dropped.
    pub(crate) fn enter(self: &Arc<Self>) -> Entered {
        *self.thread.lock() = Some(thread::current());
        Entered { previous: CURRENT.with(|current| current.replace(Some(self.clone()))) }
    }

    /// Calls `f` if this thread is running a task.
    #[inline]
    pub(super) fn with_current<T>(f: impl FnOnce(&Arc<Self>) -> T) -> Option<T> {
        CURRENT.with(|current| current.borrow().as_ref().filter(|context| context.is_running()).map(f))
    }

    /// The worker whose task this thread is running.
    pub(crate) fn current_worker() -> Option<WorkerId> {
        Self::with_current(|context| context.worker).flatten()
    }

    /// Whether this thread is running any task, on a worker or not.
    pub(crate) fn is_in_task() -> bool {
        Self::with_current(|_| ()).is_some()
    }

    fn is_running(&self) -> bool {
        self.run.load(Relaxed) % 2 == 1
    }

    /// What interrupts the run in progress or, between runs, the next one.
    #[inline]
    pub(crate) fn interrupter(self: &Arc<Self>) -> Interrupter {
        Interrupter { context: self.clone(), run: self.run.load(Relaxed) | 1 }
    }

    #[inline]
    pub(super) fn begin_run(&self) {
        self.run.store(self.run.load(Relaxed) | 1, Relaxed);
    }

    /// The outcome of the run, supposing that it did not panic, and the message if it failed.
    #[inline]
    pub(super) fn end_run(&self) -> (Outcome, Option<String>) {
        let is_interrupted = self.is_interrupted();
        self.run.store(self.run.load(Relaxed) + 1, Relaxed);
        if self.failed.load(Relaxed) {
            return (Outcome::Failed, self.take_failure());
        }
        (if is_interrupted { Outcome::Interrupted } else { Outcome::Succeeded }, None)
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
            || self.outer.as_ref().is_some_and(|o| self.inherits(o))
    }

    #[cold]
    fn inherits(&self, outer: &Self) -> bool {
        let mut around = std::iter::successors(Some(outer), |context| context.outer.as_deref());
        if self.is_clean_up {
            around.any(|context| context.interrupted.load(SeqCst) == FOR_GOOD)
        } else {
            outer.is_interrupted()
        }
    }

    /// Interrupts this run and every later one.
    pub(crate) fn interrupt_for_good(&self) {
        self.interrupt(FOR_GOOD);
    }

    fn interrupt(&self, run: u64) {
        self.interrupted.fetch_max(run, SeqCst);
        if let Some(thread) = &*self.thread.lock() {
            thread.unpark();
        }
    }

    /// Records a wait until the result is dropped. `None` unless this thread is a worker that is running a task.
    pub(crate) fn begin_wait(wait: impl FnOnce() -> Wait) -> Option<OpenWait> {
        let outermost =
            |context: &Arc<Self>| std::iter::successors(Some(context), |c| c.outer.as_ref()).last().cloned();
        let context = Self::with_current(outermost).flatten().filter(|context| context.worker.is_some())?;
        let (wait, run) = (wait(), context.run.load(Relaxed));
        let mut waits = context.waits.lock();
        if std::mem::replace(&mut waits.run, run) != run {
            waits.open.clear();
        }
        waits.last_id += 1;
        let id = waits.last_id;
        waits.open.insert(id, wait);
        drop(waits);
        Some(OpenWait { context, id })
    }

    /// What the run in progress waits for, latest first, up to `limit` waits. The end of any one may let it go on.
    pub(crate) fn waits(&self, limit: usize) -> Vec<Wait> {
        let waits = self.waits.lock();
        let is_current = waits.run == self.run.load(Relaxed);
        waits.open.values().rev().take(if is_current { limit } else { 0 }).cloned().collect()
    }
}

pub(crate) struct Entered {
    previous: Option<Arc<RunContext>>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.with(|current| current.replace(self.previous.take()));
    }
}

pub(crate) struct OpenWait {
    context: Arc<RunContext>,
    id: u64,
}

impl Drop for OpenWait {
    fn drop(&mut self) {
        let ended = self.context.waits.lock().open.remove(&self.id);
        drop(ended);
    }
}

/// Interrupts one run.
#[derive(Clone)]
pub(crate) struct Interrupter {
    context: Arc<RunContext>,
    run: u64,
}

impl Interrupter {
    pub(crate) fn interrupt(&self) {
        self.context.interrupt(self.run);
    }

    pub(super) fn worker(&self) -> Option<WorkerId> {
        self.context.worker
    }
}
