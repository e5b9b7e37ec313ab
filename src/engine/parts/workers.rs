//! The workers that are alive, and what is left of those that were.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::callback::PanicGuard;
use crate::clock::Stamp;
use crate::label::StartReason;
use crate::queue::Taker;
use crate::raw::ThreadProbe;
use crate::stats::{Totals, WorkerCounters};
use crate::sync::{JoinHandle, Mutex, MutexGuard, has_finished};
use crate::task::{RunContext, WorkerId};

/// Filled when the thread factory returns, which may be after the worker has come and gone.
type ThreadSlot = Arc<Mutex<Option<JoinHandle<()>>>>;

/// A worker as other threads see it.
pub(crate) struct Worker {
    pub(crate) id: WorkerId,
    pub(crate) name: Arc<str>,
    pub(crate) counters: WorkerCounters,
    pub(crate) context: Arc<RunContext>,
    pub(crate) taker: Arc<Taker>,
    /// Why it was wanted, and when.
    pub(crate) reason: StartReason,
    pub(crate) since: Stamp,
    /// Set once its thread runs, where the OS can be asked about a thread.
    pub(crate) probe: OnceLock<ThreadProbe>,
    /// A panic has ended it, and its replacement has yet to start. The gauge of threads leaves it out.
    pub(crate) is_dying: AtomicBool,
    pub(crate) thread: ThreadSlot,
}

impl Worker {
    pub(crate) fn new(pool: &str, id: WorkerId, reason: StartReason) -> Self {
        Self {
            id,
            name: format!("{pool}-{}", id.number).into(),
            counters: WorkerCounters::new(),
            context: RunContext::of_worker(id),
            taker: Taker::new(id.number),
            reason,
            since: Stamp::now(),
            probe: OnceLock::new(),
            is_dying: false.into(),
            thread: Arc::default(),
        }
    }

    pub(crate) fn cpu_time(&self) -> Option<Duration> {
        self.probe.get()?.cpu_time()
    }
}

pub(crate) struct RecentRuns {
    /// The mean of the workers' last few runs, if any has ended one.
    pub(crate) usual: Option<Duration>,
    /// When the oldest run in progress began, or never if there is none.
    pub(crate) earliest_start: Stamp,
    /// When the youngest run in progress began, or never if a worker has none.
    pub(crate) latest_start: Stamp,
}

#[derive(Default)]
pub(crate) struct WorkerSet {
    members: Mutex<Members>,
    /// Threads that have no more tasks to take, or are no workers, and that nobody has joined.
    unjoined: Mutex<Vec<ThreadSlot>>,
}

#[derive(Default)]
struct Members {
    by_number: BTreeMap<u64, Arc<Worker>>,
    /// Those that have a place in the control word, and are not yet ready for tasks.
    starting: BTreeMap<u64, Arc<Worker>>,
    /// The counters of the workers that have exited.
    retired: Totals,
    largest: usize,
}

/// The set, locked. Workers join and leave under this lock, so that their counts and events stay in step with it.
pub(crate) struct LockedWorkers<'a> {
    members: MutexGuard<'a, Members>,
    set: &'a WorkerSet,
}

impl LockedWorkers<'_> {
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Worker>> {
        self.members.by_number.values()
    }

    pub(crate) fn retired(&self) -> &Totals {
        &self.members.retired
    }

    pub(crate) fn largest(&self) -> usize {
        self.members.largest
    }

    pub(crate) fn add_starting(&mut self, worker: Arc<Worker>) {
        self.members.starting.insert(worker.id.number, worker);
    }

    /// For a worker whose start has failed.
    pub(crate) fn remove_starting(&mut self, worker: &Worker) {
        self.members.starting.remove(&worker.id.number);
        self.set.unjoined.lock().push(worker.thread.clone());
    }

    pub(crate) fn add(&mut self, worker: Arc<Worker>) {
        let members = &mut *self.members;
        members.starting.remove(&worker.id.number);
        members.by_number.insert(worker.id.number, worker);
        members.largest = members.largest.max(members.by_number.len());
    }

    /// False if it had been removed already.
    pub(crate) fn remove(&mut self, worker: &Worker) -> bool {
        let members = &mut *self.members;
        if members.by_number.remove(&worker.id.number).is_none() {
            return false;
        }
        members.retired.add_finished(&worker.counters);
        members.retired.add_taken(&worker.counters);
        members.retired.cpu += worker.cpu_time().unwrap_or_default();
        self.set.unjoined.lock().push(worker.thread.clone());
        true
    }
}

impl WorkerSet {
    pub(crate) fn lock(&self) -> LockedWorkers<'_> {
        LockedWorkers { members: self.members.lock(), set: self }
    }

    pub(crate) fn list(&self) -> Vec<Arc<Worker>> {
        self.lock().iter().cloned().collect()
    }

    /// Those that are still in a thread factory's code or a start hook.
    pub(crate) fn starting(&self) -> Vec<Arc<Worker>> {
        self.members.lock().starting.values().cloned().collect()
    }

    pub(crate) fn get(&self, number: u64) -> Option<Arc<Worker>> {
        self.members.lock().by_number.get(&number).cloned()
    }

    /// Of up to so many workers.
    pub(crate) fn recent_runs(&self, most: usize) -> RecentRuns {
        let workers = self.lock();
        let counters = || workers.iter().take(most).map(|worker| &worker.counters);
        let add = |(sum, count): (Duration, u32), run| (sum.saturating_add(run), count + 1);
        let (sum, count) = counters().filter_map(WorkerCounters::recent_run_time).fold((Duration::ZERO, 0), add);
        let starts = || counters().map(|worker| worker.running().map_or(Stamp::NEVER, |task| task.since));
        RecentRuns {
            usual: sum.checked_div(count),
            earliest_start: starts().min().unwrap_or(Stamp::NEVER),
            latest_start: starts().max().unwrap_or(Stamp::NEVER),
        }
    }

    /// How many tasks the workers, past and present, have settled.
    pub(crate) fn settled(&self) -> u64 {
        let workers = self.lock();
        workers.retired().settled + workers.iter().map(|worker| worker.counters.settled()).sum::<u64>()
    }

    /// Has a helper thread joined along with the workers.
    pub(crate) fn add_helper(&self, thread: JoinHandle<()>) {
        self.unjoined.lock().push(Arc::new(Mutex::new(Some(thread))));
    }

    pub(crate) fn has_unjoined(&self) -> bool {
        !self.unjoined.lock().is_empty()
    }

    /// Joins the threads that have finished, so that their handles do not pile up. A thread calls this as it exits, so
    /// whoever joins that one has then waited for these too.
    pub(crate) fn join_finished(&self, guard: &PanicGuard) {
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

    pub(crate) fn join_all(&self, guard: &PanicGuard) {
        let slots = std::mem::take(&mut *self.unjoined.lock());
        join(slots.iter().filter_map(|slot| slot.lock().take()), guard);
    }
}

fn join(threads: impl IntoIterator<Item = JoinHandle<()>>, guard: &PanicGuard) {
    // Only a thread factory's own code, around the worker, can have panicked.
    threads.into_iter().filter_map(|thread| thread.join().err()).for_each(|payload| guard.absorb(payload));
}
