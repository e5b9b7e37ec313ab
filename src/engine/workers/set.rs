//! The workers that are alive, and what is left of those that were.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::callback::PanicGuard;
use crate::engine::deadlines::RunDeadline;
use crate::raw::ThreadProbe;
use crate::stats::{Totals, WorkerCounters};
use crate::sync::{CachePadded, JoinHandle, Mutex, MutexGuard, has_finished};
use crate::task::{RunContext, WorkerId};

/// Filled when the thread factory returns, which may be after the worker has come and gone.
type ThreadSlot = Arc<Mutex<Option<JoinHandle<()>>>>;

/// A worker as other threads see it.
pub(in crate::engine) struct Worker {
    pub(in crate::engine) id: WorkerId,
    pub(in crate::engine) name: Arc<str>,
    pub(in crate::engine) counters: WorkerCounters,
    pub(in crate::engine) context: Arc<RunContext>,
    pub(in crate::engine) run_deadline: CachePadded<RunDeadline>,
    /// Set once its thread runs, where the OS can be asked about a thread.
    pub(in crate::engine) probe: OnceLock<ThreadProbe>,
    /// A panic has ended it, and its replacement has yet to start. The gauge of threads leaves it out.
    pub(in crate::engine) is_dying: AtomicBool,
    pub(super) thread: ThreadSlot,
}

impl Worker {
    pub(super) fn new(pool: &str, id: WorkerId) -> Self {
        Self {
            id,
            name: format!("{pool}-{}", id.number).into(),
            counters: WorkerCounters::new(),
            context: RunContext::of_worker(id),
            run_deadline: CachePadded::default(),
            probe: OnceLock::new(),
            is_dying: false.into(),
            thread: Arc::default(),
        }
    }

    pub(in crate::engine) fn cpu_time(&self) -> Option<Duration> {
        self.probe.get()?.cpu_time()
    }
}

#[derive(Default)]
pub(in crate::engine) struct WorkerSet {
    members: Mutex<Members>,
    /// Threads that have no more tasks to take, or are no workers, and that nobody has joined.
    unjoined: Mutex<Vec<ThreadSlot>>,
}

#[derive(Default)]
struct Members {
    by_number: BTreeMap<u64, Arc<Worker>>,
    /// The counters of the workers that have exited.
    retired: Totals,
    largest: usize,
}

/// The set, locked. Workers join and leave under this lock, so that their counts and events stay in step with it.
pub(in crate::engine) struct LockedWorkers<'a> {
    members: MutexGuard<'a, Members>,
    set: &'a WorkerSet,
}

impl LockedWorkers<'_> {
    pub(in crate::engine) fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Worker>> {
        self.members.by_number.values()
    }

    pub(in crate::engine) fn retired(&self) -> &Totals {
        &self.members.retired
    }

    pub(in crate::engine) fn largest(&self) -> usize {
        self.members.largest
    }

    pub(super) fn add(&mut self, worker: Arc<Worker>) {
        let members = &mut *self.members;
        members.by_number.insert(worker.id.number, worker);
        members.largest = members.largest.max(members.by_number.len());
    }

    pub(super) fn remove(&mut self, worker: &Worker) {
        let members = &mut *self.members;
        members.by_number.remove(&worker.id.number);
        members.retired.add_finished(&worker.counters);
        members.retired.add_taken(&worker.counters);
        members.retired.cpu += worker.cpu_time().unwrap_or_default();
        self.set.unjoined.lock().push(worker.thread.clone());
    }
}

impl WorkerSet {
    pub(in crate::engine) fn lock(&self) -> LockedWorkers<'_> {
        LockedWorkers { members: self.members.lock(), set: self }
    }

    pub(in crate::engine) fn list(&self) -> Vec<Arc<Worker>> {
        self.lock().iter().cloned().collect()
    }

    pub(super) fn get(&self, number: u64) -> Option<Arc<Worker>> {
        self.members.lock().by_number.get(&number).cloned()
    }

    /// How many tasks the workers, past and present, have settled.
    pub(in crate::engine) fn settled(&self) -> u64 {
        let workers = self.lock();
        workers.retired().settled + workers.iter().map(|worker| worker.counters.settled()).sum::<u64>()
    }

    /// Has a helper thread joined along with the workers.
    pub(super) fn add_helper(&self, thread: JoinHandle<()>) {
        self.unjoined.lock().push(Arc::new(Mutex::new(Some(thread))));
    }

    pub(in crate::engine) fn has_unjoined(&self) -> bool {
        !self.unjoined.lock().is_empty()
    }

    /// Joins the threads that have finished, so that their handles do not pile up. A thread calls this as it exits, so
    /// whoever joins that one has then waited for these too.
    pub(in crate::engine) fn join_finished(&self, guard: &PanicGuard) {
        let mut finished = Vec::new();
        self.unjoined.lock().retain(|slot| {
            // With no other owner, an empty slot will never be filled.
            let is_orphan = Arc::strong_count(slot) == 1;
            let mut thread = slot.lock();
            finished.extend(thread.take_if(|thread| has_finished(thread)));
            thread.is_some() || !is_orphan
        });
        join(finished, guard);
    }

    pub(in crate::engine) fn join_all(&self, guard: &PanicGuard) {
        let slots = std::mem::take(&mut *self.unjoined.lock());
        join(slots.iter().filter_map(|slot| slot.lock().take()), guard);
    }
}

fn join(threads: impl IntoIterator<Item = JoinHandle<()>>, guard: &PanicGuard) {
    // Only a thread factory's own code, around the worker, can have panicked.
    threads.into_iter().filter_map(|thread| thread.join().err()).for_each(|payload| guard.absorb(payload));
}
