//! Starting a worker: Java's `addWorker`.
//!
//! The *requester* reserves a place in the control word, and gives the thread factory a [`WorkerThread`]. Then one of two
//! things happens to the [`PendingSpawn`], once, under its lock:
//!
//! - It is *committed*: the worker joins the set and its first task is accepted. The new thread does this as it starts,
//!   or the requester when the factory returns, whichever is first. So neither waits for the other.
//! - It is *abandoned*: the factory or a start hook failed, or the `WorkerThread` was dropped. The place and the task go
//!   back.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::spawner::short_name;
use super::{Role, Worker, budget, exit, recovery, worker_loop};
use crate::callback::{Hook, catch, panic_message};
use crate::clock::Stamp;
use crate::engine::completion::{self, Disposal, Origin, Removed};
use crate::engine::holding::turn_taking;
use crate::engine::state::lifecycle::{self, TerminationGuard};
use crate::engine::{Engine, admission, watch};
use crate::event::{EventKind, PendingEvent};
use crate::label::{ExitReason, RunState, StartFailure, StartReason};
use crate::raw::set_thread_name;
use crate::stats::Running;
use crate::sync::{Deadline, JoinHandle, Mutex, SeqCst, fence, thread};
use crate::task::{Body, DropReason, Entry, WorkerId, withdraw};

/// How long to wait for user code on a new thread to run or drop its worker, if no other worker could take the task.
const DECISION_WAIT: Duration = Duration::from_millis(250);
/// The same, if another could.
const SHORT_DECISION_WAIT: Duration = Duration::from_millis(20);
const DROPPED: &str = "the thread factory dropped its WorkerThread without running it";

/// A worker that needs a thread. A [thread factory](crate::Builder::thread_factory) calls [`run`](Self::run) on one.
///
/// If it is dropped unrun, the start counts as failed, and its first task goes back to the submitter or into the queue.
/// Queued tasks end as [`Drained`](crate::Outcome::Drained) only if the pool is left with no way to start a thread.
pub struct WorkerThread(Arc<PendingSpawn>);

struct PendingSpawn {
    engine: Arc<Engine>,
    worker: Arc<Worker>,
    reason: StartReason,
    /// The worker that a panic has ended, whose place this one takes.
    replaces: Option<Arc<Worker>>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    stage: Stage,
    first: Option<Entry>,
    /// Why a start hook failed.
    error: Option<String>,
    /// What the commit leaves for the requester, who may run user code.
    events: Vec<PendingEvent>,
    cancelled: Option<Removed>,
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
        self.0.engine.spawner.builder(self.name().to_owned())
    }

    /// Runs tasks on this thread until the worker exits.
    pub fn run(self) {
        let (engine, worker) = (self.0.engine.clone(), self.0.worker.clone());
        // A name that the factory chose is left alone.
        let os_name = short_name(&worker.name, &worker.id.number.to_string());
        os_name.filter(|_| std::thread::current().name() == Some(self.name())).inspect(|name| set_thread_name(name));
        engine.id.adopt_this_thread();
        if let Err(error) = engine.spawner.run_start_hooks(&engine.guard) {
            self.0.progress.lock().error = Some(error);
            return;
        }
        let mut progress = self.0.progress.lock();
        match progress.stage {
            Stage::Offered => self.0.commit(&mut progress),
            Stage::Committed => {}
            Stage::Running | Stage::Abandoned => {
                drop(progress);
                return engine.spawner.run_stop_hooks(&engine.guard);
            }
        }
        progress.stage = Stage::Running;
        let first = progress.first.take();
        drop(progress);
        // It holds the worker that this one replaces.
        drop(self);
        worker_loop::work(&engine, &worker, first);
    }
}

impl Drop for WorkerThread {
    fn drop(&mut self) {
        let mut progress = self.0.progress.lock();
        match progress.stage {
            Stage::Offered => {
                progress.stage = Stage::Abandoned;
                self.0.engine.spawner.decided.notify_all();
            }
            Stage::Committed => {
                let (first, error) = (progress.first.take(), progress.error.take());
                drop(progress);
                self.0.undo_commit(first, error.unwrap_or_else(|| DROPPED.to_owned()));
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

/// Starts a worker if there are fewer than `bound`. On success it has taken `first`.
pub(in crate::engine) fn add_worker(
    engine: &Engine,
    why: StartReason,
    bound: usize,
    first: &mut Option<Entry>,
) -> Result<(), StartFailure> {
    let word = &engine.state.word;
    if engine.spawner.is_pausing() && word.load().has_live_worker() {
        return Err(StartFailure::Spawn);
    }
    let is_for_backlog = first.is_none() && lifecycle::has_work(engine);
    word.reserve_worker(bound, if is_for_backlog { RunState::Shutdown } else { RunState::Running })?;
    let _guard = TerminationGuard::adopt(engine);
    if why != StartReason::Prestart {
        watch::report_activity(engine);
    }
    spawn(engine, why, None, first).map_err(|error| {
        word.roll_back_worker();
        engine.spawner.decided.notify_all();
        recovery::after_failed_spawn(engine, error);
        StartFailure::Spawn
    })
}

/// Gives the place of `old` to a new worker. False if `old` must carry on.
pub(super) fn replace_worker(engine: &Engine, old: &Arc<Worker>) -> bool {
    let spawned = spawn(engine, StartReason::Replacement, Some(old.clone()), &mut None);
    spawned.map_err(|error| report_failure(engine, StartFailure::Spawn, Some(error))).is_ok()
}

/// How many more workers the settings allow for tasks that are waiting, beyond `spare` that are about to look for one.
#[inline]
pub(in crate::engine) fn wanted_for_backlog(engine: &Engine, spare: usize) -> usize {
    let room = engine.limits.sizes().for_backlog().saturating_sub(engine.state.word.load().workers());
    let waiting = || engine.capacity.unclaimed() + engine.holding.timers().map_or(0, |timers| timers.len());
    if room == 0 { 0 } else { room.min(waiting().saturating_sub(spare)) }
}

/// Starts the workers that `wanted_for_backlog` counts.
pub(in crate::engine) fn start_for_backlog(engine: &Engine, spare: usize) {
    let start =
        |_: &usize| add_worker(engine, StartReason::Backlog, engine.limits.sizes().for_backlog(), &mut None).is_ok();
    (0..wanted_for_backlog(engine, spare)).take_while(start).for_each(drop);
}

pub(crate) fn prestart_core_thread(engine: &Engine) -> bool {
    let core = engine.limits.sizes().core();
    let is_short = engine.state.word.load().workers() < core;
    let started = is_short.then(|| add_worker(engine, StartReason::Prestart, core, &mut None));
    if started == Some(Err(StartFailure::Shutdown)) {
        report_failure(engine, StartFailure::Shutdown, None);
    }
    started == Some(Ok(()))
}

/// Waits for the workers that are starting to succeed or fail. False if that takes too long.
pub(in crate::engine) fn await_pending(engine: &Engine) -> bool {
    let decided = || Some(engine.state.word.load()).filter(|status| status.has_live_worker() || status.workers() == 0);
    engine.id.depth(Hook::ThreadFactory) == 0
        && engine.spawner.decided.wait_for(Deadline::after(DECISION_WAIT), decided).is_some()
}

/// Starts a thread that belongs to the pool and is no worker.
pub(in crate::engine) fn start_helper(
    engine: &Engine,
    role: Role,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let id = engine.id;
    let thread = engine.spawner.spawn_helper(&engine.name, role, move || {
        id.adopt_this_thread();
        body();
    })?;
    engine.workers.add_helper(thread);
    Ok(())
}

pub(in crate::engine) fn report_failure(engine: &Engine, reason: StartFailure, error: Option<String>) {
    if let Some(error) = &error {
        engine.spawner.record_failure(error);
        watch::report_activity(engine);
    }
    engine.counters.rare().worker_start_failures.count(reason);
    engine.emit(EventKind::WorkerStartFailed { reason, workers: engine.state.word.load().workers(), error });
}

fn spawn(
    engine: &Engine,
    reason: StartReason,
    replaces: Option<Arc<Worker>>,
    first: &mut Option<Entry>,
) -> Result<(), String> {
    let worker =
        Arc::new(Worker::new(&engine.name, WorkerId { pool: engine.id, number: engine.spawner.next_number() }));
    let progress = Mutex::new(Progress { first: first.take(), ..Progress::default() });
    let pending = Arc::new(PendingSpawn { engine: engine.shared(), worker, reason, replaces, progress });
    let spawned = pending.start_thread().map(|thread| *pending.worker.thread.lock() = Some(thread));
    if spawned.is_ok() && engine.spawner.runs_user_code() {
        pending.await_decision();
    }

    let mut progress = pending.progress.lock();
    match (progress.stage, spawned) {
        (Stage::Offered, Ok(())) => pending.commit(&mut progress),
        (Stage::Offered | Stage::Abandoned, spawned) => {
            (progress.stage, *first) = (Stage::Abandoned, progress.first.take());
            return Err(spawned.err().or(progress.error.take()).unwrap_or_else(|| DROPPED.to_owned()));
        }
        (Stage::Committed | Stage::Running, _) => {}
    }
    let (events, cancelled) = (std::mem::take(&mut progress.events), progress.cancelled.take());
    drop(progress);
    engine.blocked.offer_room(&engine.guard);
    engine.notify(events);
    cancelled.map(|cancelled| cancelled.finish(engine, Disposal::Drop));
    Ok(())
}

impl PendingSpawn {
    fn start_thread(self: &Arc<Self>) -> Result<JoinHandle<()>, String> {
        let (engine, worker) = (&self.engine, WorkerThread(self.clone()));
        budget::take_one_thread().map_err(|error| error.to_string())?;
        let Some(factory) = engine.spawner.factory() else {
            return worker.builder().spawn(|| worker.run()).map_err(|error| error.to_string());
        };
        let _in_factory = engine.id.enter(Hook::ThreadFactory);
        catch(|| factory(worker).map_err(|error| error.to_string())).unwrap_or_else(|payload| {
            let error = format!("the thread factory panicked: {}", panic_message(&payload));
            engine.guard.absorb(payload);
            Err(error)
        })
    }

    /// The thread may yet fail to set itself up. Hearing so now lets the task go back to its submitter.
    fn await_decision(&self) {
        let has_backup = self.replaces.is_none() && self.engine.state.word.load().has_live_worker();
        let deadline = Deadline::after(if has_backup { SHORT_DECISION_WAIT } else { DECISION_WAIT });
        self.engine.spawner.decided.wait_for(deadline, || (self.progress.lock().stage != Stage::Offered).then_some(()));
    }

    fn commit(&self, progress: &mut Progress) {
        let (engine, worker, reason) = (&*self.engine, &self.worker, self.reason);
        progress.stage = Stage::Committed;
        let mut workers = engine.workers.lock();
        match &self.replaces {
            Some(old) => progress.events.push(exit::record(engine, &mut workers, old, ExitReason::Panic, true)),
            None => engine.state.word.confirm_worker(),
        }
        workers.add(worker.clone());
        engine.counters.rare().worker_starts.count(reason);
        let started = EventKind::WorkerStarted { thread: worker.name.clone(), reason, workers: workers.iter().len() };
        progress.events.push(engine.events.record(started));
        // `shutdown_now` may have been through the set already.
        if engine.state.word.load().state() >= RunState::Stop {
            worker.context.interrupt_for_good();
        }
        if let Some(mut entry) = progress.first.take() {
            progress.events.extend(admission::record_accepted(engine, entry.name(), Stamp::now));
            if entry.claim_to_run(&worker.context) {
                worker.counters.take(Running { name: entry.name(), site: entry.site, since: Stamp::now() });
                progress.first = Some(entry);
            } else {
                progress.cancelled = Some(completion::remove_resolved(engine, entry, Origin::NewThread));
            }
        }
        if progress.first.is_none() {
            engine.capacity.add_free_worker();
        }
        drop(workers);
        engine.spawner.forget_failures();
        engine.spawner.decided.notify_all();
    }

    /// For a worker that failed after its requester had stopped waiting. Its first task is already accepted, so it goes in
    /// the queue, full or not.
    fn undo_commit(&self, first: Option<Entry>, error: String) {
        let (engine, worker) = (&*self.engine, &self.worker);
        let mut workers = engine.workers.lock();
        let mut interrupted = None;
        let cancelled = match first {
            Some(entry) => {
                worker.counters.undo_take(entry.name());
                if let Body::Tracked(task) = &entry.body {
                    task.control().undo_start();
                    // Its handle found it running, and asked this worker to stop it. No other worker would know.
                    let is_stopping = engine.state.word.load().state() >= RunState::Stop;
                    interrupted = (worker.context.is_interrupted() && !is_stopping).then(|| task.clone());
                }
                admission::put_in_queue(
                    engine,
                    &mut entry.into(),
                    engine.capacity.take_unlimited(),
                    engine.limits.sizes(),
                )
            }
            None => {
                engine.capacity.remove_free_worker();
                None
            }
        };
        let exited = exit::record(engine, &mut workers, worker, ExitReason::Panic, false);
        engine.state.word.release_worker_above(0);
        drop(workers);
        let _guard = TerminationGuard::adopt(engine);
        // A limit that was set meanwhile counted the first task as running. This pairs with the fence in `apply_limits`.
        fence(SeqCst);
        turn_taking::review_uncounted_runs(engine);
        engine.notify([exited]);
        cancelled.map(|cancelled| cancelled.finish(engine, Disposal::Drop));
        interrupted.map(|task| withdraw(&*task, DropReason::Cancelled));
        recovery::after_failed_spawn(engine, error);
    }
}
