//! Starting a worker: Java's `addWorker`.
//!
//! A launch reserves a place in the control word, and gives the thread factory a [`WorkerThread`]. Then one of two
//! things happens, once, under the lock of the launch's *pad*:
//!
//! - It is *committed*: the worker joins the crew and its first task is accepted. The new thread does this as it
//!   starts, or the launcher when the factory returns, whichever is first. So neither waits for the other.
//! - It is *abandoned*: the factory failed, or dropped the `WorkerThread`. The place and the task go back.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;
use std::{fmt, io};

use super::Core;
use super::crew::Worker;
use super::lifecycle::Hold;
use crate::callback::{Hook, catch, panic_message};
use crate::event::{EventKind, Posted};
use crate::label::{ExitReason, RunState, StartFailure, StartReason};
use crate::stats::Running;
use crate::sync::{Deadline, JoinHandle, Mutex, Relaxed, Signal, thread};
use crate::task::{Body, Entry, Unrun};

pub(crate) type ThreadFactory = Box<dyn Fn(WorkerThread) -> io::Result<JoinHandle<()>> + Send + Sync>;

/// How long to wait for a custom factory's thread to run or drop its worker, if no other worker could take the task.
const VERDICT_WAIT: Duration = Duration::from_millis(250);
/// The same, if another could.
const SHORT_VERDICT_WAIT: Duration = Duration::from_millis(20);
const DROPPED: &str = "the thread factory dropped its WorkerThread without running it";

pub(super) struct Launcher {
    factory: Option<ThreadFactory>,
    stack_size: Option<usize>,
    last_number: AtomicU64,
    /// Notified when a launch is committed or abandoned.
    decided: Signal,
    /// How many spawns in a row have failed, and the last error.
    failing: Mutex<Option<(u64, String)>>,
}

impl Launcher {
    pub(super) fn new(factory: Option<ThreadFactory>, stack_size: Option<usize>) -> Self {
        Self {
            factory,
            stack_size,
            last_number: AtomicU64::new(0),
            decided: Signal::default(),
            failing: Mutex::new(None),
        }
    }

    pub(super) fn take_factory(&mut self) -> Option<ThreadFactory> {
        self.factory.take()
    }

    pub(super) fn failing(&self) -> Option<(u64, String)> {
        self.failing.lock().clone()
    }
}

/// A worker that needs a thread. A [thread factory](crate::Builder::thread_factory) calls [`run`](Self::run) on one.
///
/// If it is dropped unrun, the start counts as failed, and its first task goes back to the submitter or into the queue.
/// Queued tasks end as [`Drained`](crate::Outcome::Drained) only if the pool is left with no way to start a thread.
pub struct WorkerThread(Arc<Pad>);

struct Pad {
    core: Arc<Core>,
    worker: Arc<Worker>,
    reason: StartReason,
    replaces: Option<Arc<Worker>>,
    state: Mutex<PadState>,
}

#[derive(Default)]
struct PadState {
    stage: Stage,
    first: Option<Entry>,
    /// What the commit leaves for the launcher, who may run user code.
    news: Vec<Posted>,
    cancelled: Option<(Entry, Option<Posted>)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Offered,
    Committed,
    Running,
    Abandoned,
}

impl WorkerThread {
    /// The name for the thread: the pool's, a hyphen and a number that counts from 1.
    pub fn name(&self) -> &str {
        &self.0.worker.name
    }

    /// A builder with the name and the pool's stack size set.
    pub fn builder(&self) -> thread::Builder {
        let builder = thread::Builder::new().name(self.name().to_owned());
        self.0.core.launcher.stack_size.into_iter().fold(builder, thread::Builder::stack_size)
    }

    /// Runs tasks on this thread until the worker exits.
    pub fn run(self) {
        let core = self.0.core.clone();
        let mut state = self.0.state.lock();
        match state.stage {
            Stage::Offered => core.commit(&self.0, &mut state),
            Stage::Committed => {}
            Stage::Running | Stage::Abandoned => return,
        }
        state.stage = Stage::Running;
        let (worker, first) = (self.0.worker.clone(), state.first.take());
        drop(state);
        // The pad holds the worker that this one replaces.
        drop(self);
        core.work(&worker, first);
    }
}

impl Drop for WorkerThread {
    fn drop(&mut self) {
        let core = &self.0.core;
        let mut state = self.0.state.lock();
        match state.stage {
            Stage::Offered => {
                state.stage = Stage::Abandoned;
                core.launcher.decided.notify_all();
            }
            Stage::Committed => {
                let first = state.first.take();
                drop(state);
                core.undo_commit(&self.0.worker, first);
            }
            Stage::Running | Stage::Abandoned => {}
        }
    }
}

impl fmt::Debug for WorkerThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerThread").field("name", &self.name()).finish_non_exhaustive()
    }
}

impl Core {
    /// Starts a worker if there are fewer than `bound`. On success it has taken `first`.
    pub(super) fn add_worker(
        &self,
        why: StartReason,
        bound: usize,
        first: &mut Option<Entry>,
    ) -> Result<(), StartFailure> {
        let drains_backlog = first.is_none() && self.has_work();
        self.ctl.reserve_worker(bound, if drains_backlog { RunState::Shutdown } else { RunState::Running })?;
        let _hold = Hold(self);
        self.launch(why, None, first).map_err(|error| {
            self.ctl.roll_back_worker();
            self.launcher.decided.notify_all();
            self.recover_from_failed_spawn(error);
            StartFailure::Spawn
        })
    }

    /// Gives the place of `old` to a new worker. False if `old` must carry on.
    pub(super) fn replace_worker(&self, old: &Arc<Worker>) -> bool {
        let _hold = self.hold();
        let launched = self.launch(StartReason::Replacement, Some(old.clone()), &mut None);
        launched.map_err(|error| self.report_start_failure(StartFailure::Spawn, Some(error))).is_ok()
    }

    pub(crate) fn prestart_core_thread(&self) -> bool {
        let core = self.limits.load().core();
        let started =
            (self.ctl.load().workers() < core).then(|| self.add_worker(StartReason::Prestart, core, &mut None));
        if started == Some(Err(StartFailure::Shutdown)) {
            self.report_start_failure(StartFailure::Shutdown, None);
        }
        started == Some(Ok(()))
    }

    /// Waits for the workers that are starting to succeed or fail. False if that takes too long.
    pub(super) fn await_launch(&self) -> bool {
        let decided = || Some(self.ctl.load()).filter(|ctl| ctl.has_live_worker() || ctl.workers() == 0);
        self.id.depth(Hook::ThreadFactory) == 0
            && self.launcher.decided.wait_for(Deadline::after(VERDICT_WAIT), decided).is_some()
    }

    fn launch(
        &self,
        reason: StartReason,
        replaces: Option<Arc<Worker>>,
        first: &mut Option<Entry>,
    ) -> Result<(), String> {
        let worker = Arc::new(Worker::new(&self.name, self.launcher.last_number.fetch_add(1, Relaxed) + 1));
        let state = Mutex::new(PadState { first: first.take(), ..PadState::default() });
        let pad = Arc::new(Pad { core: self.shared(), worker, reason, replaces, state });
        let spawned = self.spawn(&pad).map(|thread| *pad.worker.thread.lock() = Some(thread));

        let mut state = pad.state.lock();
        match (state.stage, spawned) {
            (Stage::Offered, Ok(())) => self.commit(&pad, &mut state),
            (Stage::Offered | Stage::Abandoned, spawned) => {
                (state.stage, *first) = (Stage::Abandoned, state.first.take());
                return Err(spawned.err().unwrap_or_else(|| DROPPED.to_owned()));
            }
            (Stage::Committed | Stage::Running, _) => {}
        }
        let (news, cancelled) = (std::mem::take(&mut state.news), state.cancelled.take());
        drop(state);
        self.room.wake_heads(&self.shield);
        self.announce(news);
        cancelled.into_iter().for_each(|husk| self.write_off(husk));
        Ok(())
    }

    fn spawn(&self, pad: &Arc<Pad>) -> Result<JoinHandle<()>, String> {
        let worker = WorkerThread(pad.clone());
        let Some(factory) = &self.launcher.factory else {
            return worker.builder().spawn(|| worker.run()).map_err(|error| error.to_string());
        };
        let in_factory = self.id.enter(Hook::ThreadFactory);
        let spawned = catch(|| factory(worker).map_err(|error| error.to_string())).unwrap_or_else(|payload| {
            let error = format!("the thread factory panicked: {}", panic_message(&payload));
            self.shield.absorb(payload);
            Err(error)
        })?;
        drop(in_factory);
        // The thread may yet drop the worker, say if it cannot set itself up. Hearing so now lets the task go back.
        let has_backup = pad.replaces.is_none() && self.ctl.load().has_live_worker();
        let deadline = Deadline::after(if has_backup { SHORT_VERDICT_WAIT } else { VERDICT_WAIT });
        self.launcher.decided.wait_for(deadline, || (pad.state.lock().stage != Stage::Offered).then_some(()));
        Ok(spawned)
    }

    fn commit(&self, pad: &Pad, state: &mut PadState) {
        let (worker, reason) = (&pad.worker, pad.reason);
        state.stage = Stage::Committed;
        let mut crew = self.crew.lock();
        match &pad.replaces {
            Some(old) => state.news.push(self.record_exit(&mut crew, old, ExitReason::Panic, true)),
            None => self.ctl.confirm_worker(),
        }
        crew.add(worker.clone());
        self.ledger.rare().worker_starts.count(reason);
        let (thread, workers) = (worker.name.clone(), crew.workers().len());
        state.news.push(self.hub.post(EventKind::WorkerStarted { thread, reason, workers }));
        // `shutdown_now` may have been through the crew already.
        if self.ctl.load().state() >= RunState::Stop {
            worker.seat.interrupt_for_good();
        }
        if let Some(entry) = state.first.take() {
            state.news.extend(self.record_accepted(entry.name()));
            if matches!(&entry.body, Body::Tracked(task) if !task.control().start(worker.seat.interrupter())) {
                let posted = self.record_unrun(entry.name(), Unrun::Cancelled);
                state.cancelled = Some((entry, posted));
            } else {
                worker.block.take(Running { name: entry.name(), site: entry.site, since: self.clock.now() });
                state.first = Some(entry);
            }
        }
        if state.first.is_none() {
            self.gate.add_free_worker();
        }
        drop(crew);
        *self.launcher.failing.lock() = None;
        self.launcher.decided.notify_all();
    }

    /// For a worker that was dropped unrun after its launcher had stopped waiting. Its first task is already accepted,
    /// so it goes in the queue, full or not.
    fn undo_commit(&self, worker: &Worker, first: Option<Entry>) {
        let mut crew = self.crew.lock();
        let cancelled = match first {
            Some(entry) => {
                worker.block.undo_take(entry.name());
                if let Body::Tracked(task) = &entry.body {
                    task.control().undo_start();
                }
                self.file(entry, self.gate.take_unlimited())
            }
            None => {
                self.gate.remove_free_worker();
                None
            }
        };
        let exit = self.record_exit(&mut crew, worker, ExitReason::Panic, false);
        self.ctl.release_worker_above(0);
        drop(crew);
        let _hold = Hold(self);
        self.announce([exit]);
        cancelled.into_iter().for_each(|husk| self.write_off(husk));
        self.recover_from_failed_spawn(DROPPED.to_owned());
    }

    fn recover_from_failed_spawn(&self, error: String) {
        self.room.wake_heads(&self.shield);
        self.report_start_failure(StartFailure::Spawn, Some(error));
        self.plan_rescue();
    }

    pub(super) fn report_start_failure(&self, reason: StartFailure, error: Option<String>) {
        if let Some(error) = &error {
            let mut failing = self.launcher.failing.lock();
            *failing = Some((failing.as_ref().map_or(0, |(count, _)| *count) + 1, error.clone()));
        }
        self.ledger.rare().worker_start_failures.count(reason);
        self.emit(EventKind::WorkerStartFailed { reason, workers: self.ctl.load().workers(), error });
    }
}
