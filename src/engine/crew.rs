//! The workers that are alive, and what is left of those that were.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Core;
use crate::event::{EventKind, Posted};
use crate::label::ExitReason;
use crate::raw::ThreadProbe;
use crate::stats::{Block, Totals};
use crate::sync::{JoinHandle, Mutex, has_finished};
use crate::task::Seat;

/// Filled when the thread factory returns, which may be after the worker has come and gone.
pub(super) type ThreadSlot = Arc<Mutex<Option<JoinHandle<()>>>>;

/// A worker as other threads see it.
pub(super) struct Worker {
    number: u64,
    pub(super) name: Arc<str>,
    pub(super) block: Block,
    pub(super) seat: Arc<Seat>,
    pub(super) probe: OnceLock<ThreadProbe>,
    pub(super) thread: ThreadSlot,
    /// A panic has ended it, and its replacement has yet to start. The gauge of threads leaves it out.
    pub(super) is_dying: AtomicBool,
}

impl Worker {
    pub(super) fn new(pool: &str, number: u64) -> Self {
        let name = format!("{pool}-{number}").into();
        Self {
            number,
            name,
            block: Block::new(),
            seat: Arc::default(),
            probe: OnceLock::new(),
            thread: Arc::default(),
            is_dying: false.into(),
        }
    }

    pub(super) fn cpu_time(&self) -> Duration {
        self.probe.get().and_then(|probe| probe.cpu_time()).unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Crew {
    workers: BTreeMap<u64, Arc<Worker>>,
    pub(super) retired: Totals,
    pub(super) largest: usize,
    /// Threads that have no more work to take, and that nobody has joined.
    pub(super) unjoined: Vec<ThreadSlot>,
}

impl Crew {
    pub(super) fn workers(&self) -> impl ExactSizeIterator<Item = &Arc<Worker>> {
        self.workers.values()
    }

    pub(super) fn add(&mut self, worker: Arc<Worker>) {
        self.workers.insert(worker.number, worker);
        self.largest = self.largest.max(self.workers.len());
    }

    fn remove(&mut self, worker: &Worker) {
        self.workers.remove(&worker.number);
        self.retired.add_finished(&worker.block);
        self.retired.add_taken(&worker.block);
        self.retired.cpu += worker.cpu_time();
        self.unjoined.push(worker.thread.clone());
    }

    pub(super) fn settled(&self) -> u64 {
        self.retired.settled + self.workers().map(|worker| worker.block.settled()).sum::<u64>()
    }
}

impl Core {
    pub(super) fn record_exit(&self, crew: &mut Crew, worker: &Worker, reason: ExitReason, replaced: bool) -> Posted {
        crew.remove(worker);
        self.ledger.rare().worker_exits.count(reason);
        let (thread, tasks_done) = (worker.name.clone(), worker.block.tasks_done());
        self.hub.post(EventKind::WorkerExited { thread, reason, tasks_done, replaced })
    }

    /// Joins the threads that have finished, so that their handles do not pile up. Called by a worker as it exits:
    /// whoever joins that one has then waited for these too.
    pub(super) fn reap(&self) {
        let mut finished = Vec::new();
        self.crew.lock().unjoined.retain(|slot| {
            // With no other owner, an empty slot will never be filled.
            let is_orphan = Arc::strong_count(slot) == 1;
            let mut thread = slot.lock();
            finished.extend(thread.take_if(|thread| has_finished(thread)));
            thread.is_some() || !is_orphan
        });
        self.join(finished);
    }

    pub(super) fn join(&self, threads: impl IntoIterator<Item = JoinHandle<()>>) {
        // Only a thread factory's own code, around the worker, can have panicked.
        threads.into_iter().filter_map(|thread| thread.join().err()).for_each(|payload| self.shield.absorb(payload));
    }
}
