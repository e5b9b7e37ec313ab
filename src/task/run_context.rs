//! What a running task shares with other threads: its label, its deadline, whether it is interrupted, and what it waits for.
//!
//! A worker has one `RunContext` for all its runs. A task that is run by its caller or its waiter gets a new one, nested in that of
//! the task that called it, if any. An interrupt of the outer run reaches the nested one, and not the other way round.
//!
//! There is one exception. A task that is already interrupted may hand its clean-up to another pool, and that must not be
//! cut short just because the other pool was full. Only `shutdown_now` reaches it.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{self, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crossbeam_utils::atomic::AtomicCell;

use super::run_deadline::RunDeadline;
use super::{NameId, Span, TaskLabel, Tracked};
use crate::callback::{PanicGuard, PoolId};
use crate::clock::Stamp;
use crate::label::Outcome;
use crate::sync::{AtomicU64, Deadline, Mutex, SeqCst, Thread, per_thread, thread};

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

/// How a thread waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    /// For as long as it takes. If it is a worker, it runs the task that it waits for itself.
    Helping,
    /// For as long as it takes.
    Idly,
    /// It will go on by itself, as after a timeout.
    Briefly,
}

impl Manner {
    pub(crate) fn until(self, deadline: Deadline) -> Self {
        if deadline == Deadline::Never { self } else { Self::Briefly }
    }
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct RunContext {
    /// Goes up as each run begins and ends, so it is odd during one.
    run: atomic::AtomicU64,
    /// The latest run that was interrupted. A late interrupt names an earlier run, and misses.
    interrupted: AtomicU64,
    deadline: RunDeadline,
    /// The worker whose thread this is.
    worker: Option<WorkerId>,
    /// The pool that the task came from.
    pub(super) pool: Option<PoolId>,
    /// For a nested run: the outermost context, and the earliest interrupt of the run around it that reaches it.
    nested_in: Option<(Arc<RunContext>, u64)>,
    /// The run that is nested in this one now.
    inner: Mutex<Weak<RunContext>>,
    name: AtomicCell<Option<NameId>>,
    /// Whether the run has written to `notes`.
    has_notes: atomic::AtomicBool,
    notes: Mutex<Notes>,
    thread: Mutex<Option<Thread>>,
    waits: Mutex<Waits>,
}

#[derive(Default)]
struct Notes {
    label: Option<TaskLabel>,
    /// Only for a run with a timeout, whose end is logged from another thread.
    span: Option<Span>,
    timed_out_at: Option<Stamp>,
    failure: Option<String>,
}

#[derive(Default)]
struct Waits {
    /// The run that they belong to.
    run: u64,
    last_id: u64,
    open: std::collections::BTreeMap<u64, (Wait, Manner)>,
}

impl RunContext {
    pub(crate) fn of_worker(worker: WorkerId) -> Arc<Self> {
        Arc::new(Self { worker: Some(worker), pool: Some(worker.pool), ..Self::default() })
    }

    /// For one run on this thread, of a task that came out of `pool`.
    pub(crate) fn nested(pool: Option<PoolId>) -> Arc<Self> {
        let Some(outer) = Self::with_current(Arc::clone) else { return Arc::new(Self { pool, ..Self::default() }) };
        let is_foreign = pool.is_none_or(|pool| !outer.is_worker_of(pool));
        let reaching = if is_foreign && outer.is_interrupted() { FOR_GOOD } else { outer.run.load(Relaxed) };
        let nested_in = Some((outer.outermost().clone(), reaching));
        let this = Arc::new(Self { worker: outer.worker, pool, nested_in, ..Self::default() });
        // An interrupt is written before it looks here, so it finds this run or is found below.
        *outer.inner.lock() = Arc::downgrade(&this);
        this.inherit(outer.interrupted.load(SeqCst));
        this
    }

    /// Takes on an interrupt of the run around it. Gives it as this context's own, if it is news here.
    fn inherit(&self, run: u64) -> Option<u64> {
        let (own, (_, reaching)) = (if run == FOR_GOOD { run } else { 1 }, self.nested_in.as_ref()?);
        (run >= *reaching && self.interrupted.fetch_max(own, SeqCst) < own).then_some(own)
    }

    pub(crate) fn outermost(self: &Arc<Self>) -> &Arc<Self> {
        self.nested_in.as_ref().map_or(self, |(outermost, _)| outermost)
    }

    /// This context, and those that are nested in it now.
    pub(crate) fn with_inner(self: &Arc<Self>) -> impl Iterator<Item = Arc<Self>> + use<> {
        std::iter::successors(Some(self.clone()), |context| context.inner.lock().upgrade())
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

    pub(crate) fn is_worker_of(&self, pool: PoolId) -> bool {
        self.worker.is_some_and(|worker| worker.pool == pool)
    }

    /// The run that this thread is in, on a worker or not.
    pub(crate) fn current_run() -> Option<Interrupter> {
        Self::with_current(Self::interrupter)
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
    pub(super) fn end_run(&self, guard: &PanicGuard) -> (Outcome, Option<Box<str>>) {
        self.deadline.clear();
        let is_interrupted = self.is_interrupted();
        self.run.store(self.run.load(Relaxed) + 1, Relaxed);
        match self.has_notes.load(Relaxed).then(|| self.clear_notes(guard)).flatten() {
            None => (if is_interrupted { Outcome::Interrupted } else { Outcome::Succeeded }, None),
            failure => (Outcome::Failed, failure),
        }
    }

    /// Gives the message of a failure.
    #[inline(never)]
    fn clear_notes(&self, guard: &PanicGuard) -> Option<Box<str>> {
        self.has_notes.store(false, Relaxed);
        let Notes { span, failure, .. } = std::mem::take(&mut *self.notes.lock());
        guard.discard(span);
        failure.map(Into::into)
    }

    fn note(&self, write: impl FnOnce(&mut Notes)) {
        write(&mut self.notes.lock());
        self.has_notes.store(true, Relaxed);
    }

    pub(super) fn fail(&self, message: String) {
        self.note(|notes| _ = notes.failure.get_or_insert(message));
    }

    /// For the run that is about to begin.
    pub(crate) fn set_label(&self, label: &TaskLabel) {
        self.note(|notes| notes.label = Some(label.clone()));
    }

    pub(crate) fn label(&self) -> Option<TaskLabel> {
        self.notes.lock().label.clone()
    }

    /// For the run that is about to begin, from inside its span.
    #[inline]
    pub(crate) fn set_deadline(&self, name: NameId, at: Stamp, guard: &PanicGuard) {
        if let Some(span) = Span::is_possible().then(|| guard.call(Span::current)).flatten().flatten() {
            self.note(|notes| notes.span = Some(span));
        }
        self.name.store(Some(name));
        self.deadline.set(at);
    }

    /// When the run in progress was found to be past its run timeout, if it was.
    pub(crate) fn timed_out_at(&self) -> Option<Stamp> {
        self.notes.lock().timed_out_at
    }

    /// Interrupts a run whose deadline has passed, after giving `report` its name, label and span. The run cannot end
    /// meanwhile, so `report` must run no user code. Gives the deadline if it is still ahead.
    pub(crate) fn enforce_deadline(
        &self,
        now: Stamp,
        report: impl FnOnce(NameId, Option<TaskLabel>, Option<Span>),
    ) -> Stamp {
        self.deadline.enforce(now, || {
            self.note(|notes| notes.timed_out_at = Some(now));
            let (label, span) = (self.label(), self.notes.lock().span.take());
            report(self.name.load().unwrap_or(NameId::UNNAMED), label, span);
            self.interrupt(self.run.load(Relaxed) | 1);
        })
    }

    #[inline]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupted.load(SeqCst) >= self.run.load(Relaxed) | 1
    }

    /// Interrupts this run and every later one.
    pub(crate) fn interrupt_for_good(&self) {
        self.interrupt(FOR_GOOD);
    }

    fn interrupt(&self, run: u64) {
        self.interrupted.fetch_max(run, SeqCst);
        let inner = self.inner.lock().upgrade();
        inner.iter().flat_map(Self::with_inner).try_fold(run, |run, context| context.inherit(run));
        if let Some(thread) = &*self.thread.lock() {
            thread.unpark();
        }
    }

    /// Records a wait until the result is dropped. `None` unless this thread is running a task.
    pub(crate) fn begin_wait(manner: Manner, wait: impl FnOnce() -> Wait) -> Option<OpenWait> {
        let context = Self::with_current(|context| context.outermost().clone())?;
        let (wait, run) = (wait(), context.run.load(Relaxed));
        let mut waits = context.waits.lock();
        if std::mem::replace(&mut waits.run, run) != run {
            waits.open.clear();
        }
        waits.last_id += 1;
        let id = waits.last_id;
        waits.open.insert(id, (wait, manner));
        drop(waits);
        Some(OpenWait { context, id })
    }

    /// What the run in progress waits for, latest first, up to `limit` waits. The end of any one may let it go on.
    pub(crate) fn waits(&self, limit: usize) -> Vec<Wait> {
        let waits = self.waits.lock();
        let is_current = waits.run == self.run.load(Relaxed);
        waits.open.values().rev().take(if is_current { limit } else { 0 }).map(|(wait, _)| wait.clone()).collect()
    }

    /// The tasks that the run in progress is parked for, of which any one would let it go on.
    pub(crate) fn awaited(&self) -> Option<(Vec<Arc<dyn Tracked>>, Manner)> {
        let waits = self.waits.lock();
        let (Wait::Tasks(tasks), manner) = waits.open.values().next_back()?.clone() else { return None };
        let is_current = waits.run == self.run.load(Relaxed);
        drop(waits);
        tasks.iter().map(Weak::upgrade).collect::<Option<_>>().filter(|_| is_current).zip(Some(manner))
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

/// Names one run, to interrupt it or to see that it is over.
#[derive(Clone)]
pub(crate) struct Interrupter {
    context: Arc<RunContext>,
    run: u64,
}

impl PartialEq for Interrupter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.context, &other.context) && self.run == other.run
    }
}

impl Interrupter {
    pub(crate) fn interrupt(&self) {
        self.context.interrupt(self.run);
    }

    pub(super) fn pool(&self) -> Option<PoolId> {
        self.context.pool
    }

    pub(crate) fn outermost(&self) -> Arc<RunContext> {
        self.context.outermost().clone()
    }

    pub(crate) fn worker(&self) -> Option<WorkerId> {
        self.context.worker
    }
}
