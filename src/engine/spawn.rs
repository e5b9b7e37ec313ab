//! Starting a worker: Java's `addWorker`. The *requester* reserves a place in the control word, and then:
//!
//! - If the start runs no user code, the OS says at once whether there is a thread. The requester adds the worker to the set,
//!   and hands it its first task.
//! - With a thread factory or a start hook, the start may take any time and fail at any point. So no task waits with it: the
//!   requester queues its own. The new thread adds its worker when it is ready, or gives the place back.
//!
//! If a failure leaves accepted tasks with no worker, the watchdog tries again, at intervals that grow.

use std::sync::Arc;
use std::{fmt, io};

use super::completion::{self, Disposal, Origin};
use super::lifecycle::{self, TerminationGuard};
use super::parts::{LockedWorkers, Role, Seat, Worker, short_name, take_one_thread};
use super::{Engine, FirstTask, drain, helper, process_exit, watch};
use crate::callback::{Hook, catch, panic_message, with_causes};
use crate::event::{EventKind, PendingEvent};
use crate::label::{ExitReason, RunState, StartFailure, StartReason};
use crate::nesting::with_stack_room;
use crate::queue::Holder;
use crate::raw::{ThreadProbe, set_thread_name};
use crate::stats::Running;
use crate::sync::{Mutex, thread};
use crate::task::WorkerId;

const DROPPED: &str = "the thread factory dropped its WorkerThread without running it";

/// Whether a thread may call a thread factory itself. If not, a helper thread does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    MayBlock,
    MustNotBlock,
}

/// A worker that needs a thread. A [thread factory](crate::Builder::thread_factory) calls [`run`](Self::run) on one.
///
/// If it is dropped unrun, the start counts as failed. Queued tasks end as [`Drained`](crate::Outcome::Drained) only if
/// the pool is left with no way to start a thread.
pub struct WorkerThread(Arc<Start>);

struct Start {
    engine: Arc<Engine>,
    worker: Arc<Worker>,
    /// The worker that a panic has ended, whose place this one takes.
    replaces: Option<Arc<Worker>>,
    stage: Mutex<Stage>,
}

/// Whoever moves a start to `Failed` gives its place back, or has the requester do so if the factory has yet to return.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    InFactory,
    Returned,
    Running,
    Failed,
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
        if self.0.advance(Stage::Running) == Stage::Failed {
            return;
        }
        let (engine, worker) = (self.0.engine.clone(), self.0.worker.clone());
        enter_thread(&engine, &worker);
        if let Err(error) = engine.spawner.run_start_hooks(&engine.guard) {
            return self.0.fail_late(error);
        }
        let events = join_set(&engine, &mut engine.workers.lock(), &worker, self.0.replaces.as_deref());
        // It holds the worker that this one replaces.
        drop(self);
        engine.notify(events);
        (engine.worker_body)(&engine, &worker, None);
    }
}

impl Start {
    /// Gives the stage that it was in. `Running` and `Failed` are final.
    fn advance(&self, to: Stage) -> Stage {
        let stage = &mut *self.stage.lock();
        std::mem::replace(stage, if matches!(stage, Stage::Running | Stage::Failed) { *stage } else { to })
    }

    /// For a start that its requester takes for a success. A worker that it replaces leaves the set before their place is
    /// given back, or the set could have one more than the maximum.
    fn fail_late(&self, error: String) {
        self.replaces.as_deref().inspect(|old| retire_replaced(&self.engine, old));
        fail(&self.engine, &self.worker, error);
    }
}

impl Drop for WorkerThread {
    fn drop(&mut self) {
        if self.0.advance(Stage::Failed) == Stage::Returned {
            self.0.fail_late(DROPPED.to_owned());
        }
    }
}

impl fmt::Debug for WorkerThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerThread").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// Starts a worker if there are fewer than `bound`. On success it has taken `first`, unless that has come to need a turn.
/// `first` must be `None` where the start runs user code.
pub(super) fn add_worker(
    engine: &Engine,
    (why, bound): (StartReason, usize),
    first: &mut Option<FirstTask>,
    caller: Caller,
) -> Result<(), StartFailure> {
    if engine.spawner.is_pausing() {
        return Err(StartFailure::Spawn);
    }
    let is_for_backlog = why == StartReason::Backlog && first.is_none() && lifecycle::has_work(engine);
    engine.state.word.reserve_worker(bound, if is_for_backlog { RunState::Shutdown } else { RunState::Running })?;
    let _guard = TerminationGuard::adopt(engine);
    if why != StartReason::Prestart {
        watch::report_activity(engine);
    }
    process_exit::note_thread(engine);
    let worker = new_worker(engine, why);
    if let Some((_, Some(turn))) = *first {
        engine.queue.with_turns(|turns, _| turns.note_holder(turn, Holder::Worker(worker.id.number)));
    }
    let started = if caller == Caller::MustNotBlock && engine.spawner.factory().is_some() {
        let worker = worker.clone();
        let call_factory = move |engine: &Engine| {
            let _guard = TerminationGuard::new(engine);
            start(engine, &worker, None, &mut None).unwrap_or_else(|error| fail(engine, &worker, error));
        };
        helper::start(engine, Role::Starter, call_factory).map_err(|error| error.to_string())
    } else {
        start(engine, &worker, None, first)
    };
    started.map_err(|error| {
        fail(engine, &worker, error);
        StartFailure::Spawn
    })
}

/// Gives the place of `old` to a new worker. False if `old` must carry on.
pub(super) fn replace_worker(engine: &Engine, old: &Arc<Worker>) -> bool {
    let worker = new_worker(engine, StartReason::Replacement);
    engine.state.word.restart_worker();
    let Err(error) = start(engine, &worker, Some(old), &mut None) else {
        retire_replaced(engine, old);
        return true;
    };
    engine.workers.lock().remove_starting(&worker);
    confirm(engine);
    engine.spawner.record_failure(&error);
    report_failure(engine, StartFailure::Spawn, Some(error));
    false
}

fn retire_replaced(engine: &Engine, old: &Worker) {
    let exited = record_exit(engine, &mut engine.workers.lock(), old, ExitReason::Panic, true);
    engine.notify(exited);
}

fn new_worker(engine: &Engine, why: StartReason) -> Arc<Worker> {
    let worker =
        Arc::new(Worker::new(&engine.name, WorkerId { pool: engine.id, number: engine.spawner.next_number() }, why));
    engine.workers.lock().add_starting(worker.clone());
    worker
}

/// An error leaves the worker's place to the caller to give back.
fn start(
    engine: &Engine,
    worker: &Arc<Worker>,
    replaces: Option<&Arc<Worker>>,
    first: &mut Option<FirstTask>,
) -> Result<(), String> {
    if !engine.is_manual() {
        take_one_thread().map_err(|error| error.to_string())?;
    }
    if !engine.spawner.runs_user_code() {
        return start_at_once(engine, worker, replaces, first).map_err(|error| error.to_string());
    }
    let (replaces, stage) = (replaces.cloned(), Mutex::new(Stage::InFactory));
    let start = Arc::new(Start { engine: engine.shared(), worker: worker.clone(), replaces, stage });
    let (thread, _in_factory) = (WorkerThread(start.clone()), engine.id.enter(Hook::ThreadFactory));
    let spawn = || match engine.spawner.factory() {
        Some(factory) => factory(thread),
        None => thread.builder().spawn(|| thread.run()),
    };
    let spawned = catch(|| spawn().map_err(|error| with_causes(&error))).unwrap_or_else(|payload| {
        let error = format!("the thread factory panicked: {}", panic_message(&payload));
        engine.guard.absorb(payload);
        Err(error)
    });
    let spawned = spawned.map(|thread| *worker.thread.lock() = Some(thread));
    match start.advance(if spawned.is_ok() { Stage::Returned } else { Stage::Failed }) {
        Stage::Running => Ok(()),
        Stage::Failed => spawned.and(Err(DROPPED.to_owned())),
        Stage::InFactory | Stage::Returned => spawned,
    }
}

fn start_at_once(
    engine: &Engine,
    worker: &Arc<Worker>,
    replaces: Option<&Arc<Worker>>,
    first: &mut Option<FirstTask>,
) -> io::Result<()> {
    // The new thread waits at this lock until its worker is in the set.
    let hand_over = Arc::new(Mutex::new(None));
    let (mut handed, (shared, own, receive)) = (hand_over.lock(), (engine.shared(), worker.clone(), hand_over.clone()));
    let body = move || {
        enter_thread(&shared, &own);
        let first = receive.lock().take();
        (shared.worker_body)(&shared, &own, first);
    };
    if !engine.is_manual() {
        *worker.thread.lock() = Some(engine.spawner.builder(worker.name.to_string()).spawn(body)?);
    }
    let mut workers = engine.workers.lock();
    let (mut events, mut cancelled) = (join_set(engine, &mut workers, worker, replaces.map(|old| &**old)), None);
    // Whoever sets a limit after this reads the set of workers, and finds the task shown.
    let may_start = |(entry, turn): &mut FirstTask| {
        turn.is_some() || !engine.limits.takes_turns(engine.limits.sizes(), entry.name())
    };
    if let Some((mut entry, turn)) = first.take_if(may_start) {
        if entry.claim_to_run(&worker.context) {
            worker.taker.show(turn.is_none().then(|| entry.name()));
            events.extend(engine.record_accepted(entry.name(), &entry.attachments, || engine.now()));
            worker.counters.take(Running { name: entry.name(), site: entry.site, since: engine.now() });
            *handed = Some((entry, turn));
        } else {
            cancelled = Some((completion::remove_resolved(engine, entry, Origin::Unaccepted), turn));
        }
    }
    if handed.is_none() {
        engine.queue.capacity.add_free_worker();
    }
    if let Some((desk, time)) = engine.desk.as_ref().zip(engine.clock.manual()) {
        let seat = Seat { worker: worker.clone(), idle_since: Some(time.instant()), has_run_start_hooks: false };
        desk.seat(seat, handed.take());
    }
    confirm(engine);
    drop((workers, handed));
    engine.blocked.offer_room(&engine.guard);
    engine.notify(events);
    if let Some((cancelled, turn)) = cancelled {
        if let Some(turn) = turn {
            completion::end_turn(engine, turn, None);
        }
        completion::finish(engine, *cancelled, Disposal::Drop);
    }
    Ok(())
}

/// The first thing that a worker's thread does. Runs no user code.
fn enter_thread(engine: &Engine, worker: &Worker) {
    // A name that a factory chose is left alone.
    let os_name = short_name(&worker.name, &worker.id.number.to_string());
    os_name.filter(|_| std::thread::current().name() == Some(&worker.name)).inspect(|name| set_thread_name(name));
    ThreadProbe::of_this_thread().map(|probe| worker.probe.set(probe));
    engine.id.adopt_this_thread();
    engine.spawner.prepare_this_thread();
}

fn join_set(
    engine: &Engine,
    workers: &mut LockedWorkers<'_>,
    worker: &Arc<Worker>,
    replaces: Option<&Worker>,
) -> Vec<PendingEvent> {
    let exited = replaces.and_then(|old| record_exit(engine, workers, old, ExitReason::Panic, true));
    workers.add(worker.clone());
    engine.counters.rare().worker_starts.count(worker.reason);
    engine.spawner.forget_failures();
    // `shutdown_now` may have been through the set already.
    if engine.state.word.load().state() >= RunState::Stop {
        worker.context.interrupt_for_good();
    }
    let (thread, reason, workers) = (worker.name.clone(), worker.reason, workers.iter().len());
    exited.into_iter().chain([engine.events.record(EventKind::WorkerStarted { thread, reason, workers })]).collect()
}

/// Takes a worker out of the set. `None` if its replacement has done so.
pub(super) fn record_exit(
    engine: &Engine,
    workers: &mut LockedWorkers<'_>,
    worker: &Worker,
    reason: ExitReason,
    replaced: bool,
) -> Option<PendingEvent> {
    workers.remove(worker).then(|| {
        engine.counters.rare().worker_exits.count(reason);
        let (thread, tasks_done) = (worker.name.clone(), worker.counters.tasks_done());
        engine.events.record(EventKind::WorkerExited { thread, reason, tasks_done, replaced })
    })
}

/// Stops counting one worker as starting.
pub(super) fn confirm(engine: &Engine) {
    engine.state.word.confirm_worker();
    engine.spawner.decided.notify_all();
}

/// Gives back the place of a worker that will never run.
fn fail(engine: &Engine, worker: &Worker, error: String) {
    let _guard = TerminationGuard::new(engine);
    engine.workers.lock().remove_starting(worker);
    engine.spawner.record_failure(&error);
    engine.state.word.roll_back_worker();
    engine.spawner.decided.notify_all();
    engine.blocked.offer_room(&engine.guard);
    report_failure(engine, StartFailure::Spawn, Some(error));
    plan_retry(engine);
    engine.workers.join_finished(&engine.guard);
}

pub(super) fn report_failure(engine: &Engine, reason: StartFailure, error: Option<String>) {
    if error.is_some() {
        watch::report_activity(engine);
    }
    engine.counters.rare().worker_start_failures.count(reason);
    engine.emit(EventKind::WorkerStartFailed { reason, workers: engine.state.word.load().workers(), error });
}

/// Whether accepted work has no worker to count on.
pub(super) fn is_stranded(engine: &Engine) -> bool {
    let (workers, sizes) = (engine.state.word.load().workers(), engine.limits.sizes());
    workers == 0 && lifecycle::has_work(engine) || sizes.is_handoff() && wanted_for_backlog(engine, 0) > 0
}

/// Has the watchdog start a worker for stranded tasks. Where it never will, they are drained, so that no handle hangs.
fn plan_retry(engine: &Engine) {
    if !is_stranded(engine) {
        return;
    }
    match engine.spawner.retry_time(engine.state.word.load().is_running()) {
        Some(time) if helper::start_watchdog(engine).is_ok() => helper::look_by(engine, time),
        // A destructor may submit another task, and so come here again.
        _ => with_stack_room(|| {
            _ = drain::drain_while(engine, || engine.state.word.load().workers() == 0, Disposal::Drop)
        }),
    }
}

/// How many more workers the settings allow for tasks that are waiting, beyond `spare` that are about to look for one.
#[inline]
pub(super) fn wanted_for_backlog(engine: &Engine, spare: usize) -> usize {
    let status = engine.state.word.load();
    let room = engine.limits.sizes().for_backlog().saturating_sub(status.workers());
    let on_the_way = || if engine.spawner.runs_user_code() { status.starting() } else { 0 };
    let waiting = || engine.queue.capacity.unclaimed() + engine.not_yet_due();
    if room == 0 { 0 } else { room.min(waiting().saturating_sub(spare + on_the_way())) }
}

/// Starts the workers that `wanted_for_backlog` counts.
#[inline]
pub(super) fn start_for_backlog(engine: &Engine, spare: usize) {
    start_many(engine, wanted_for_backlog(engine, spare), engine.limits.sizes().for_backlog());
}

/// Starts up to `count` workers for tasks that have been accepted, while there are fewer than `bound`.
pub(super) fn start_many(engine: &Engine, count: usize, bound: usize) {
    let start = |_| add_worker(engine, (StartReason::Backlog, bound), &mut None, Caller::MustNotBlock);
    // A start that was not even tried has planned nothing.
    if (0..count).try_for_each(start).is_err() && engine.spawner.is_pausing() {
        plan_retry(engine);
    }
}

pub(crate) fn prestart_core_thread(engine: &Engine) -> bool {
    let core = engine.limits.sizes().core();
    let is_short = engine.state.word.load().workers() < core;
    let started = is_short.then(|| add_worker(engine, (StartReason::Prestart, core), &mut None, Caller::MayBlock));
    if started == Some(Err(StartFailure::Shutdown)) {
        report_failure(engine, StartFailure::Shutdown, None);
    }
    started == Some(Ok(()))
}
