//! Waiting for a pool to become idle, or to end.
//!
//! A task is *settled* once nothing of it is left to do: it has been counted, reported, published and dropped. A pool is
//! idle when as many tasks are settled as were accepted.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::lifecycle;
use crate::callback::PanicGuard;
use crate::engine::holding::schedule;
use crate::engine::workers::Role;
use crate::engine::{Engine, snapshot};
use crate::stats::TaskInfo;
use crate::sync::{Acquire, AtomicBool, AtomicUsize, Deadline, Mutex, Relaxed, SeqCst, Signal, Waiter};
use crate::sync::{fence, until_woken};

/// How many tasks a timed-out wait lists of each kind, and how many its message names.
const QUEUED_LISTED: usize = 16;
const TASKS_NAMED: usize = 3;
/// Threads that have left a terminated pool get this long to exit, however short the timeout.
const JOIN_GRACE: Duration = Duration::from_millis(100);
/// The least and the most time that a graceful shutdown gives to the tasks that it has interrupted.
const SHORTEST_LAST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_LAST_WAIT: Duration = Duration::from_secs(2);

/// Why a wait for a pool ended early.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitError {
    /// The time ran out. These are the tasks that held it up.
    #[non_exhaustive]
    TimedOut {
        /// Every running task, oldest first.
        running: Vec<TaskInfo>,
        /// The first 16 queued tasks.
        queued: Vec<TaskInfo>,
        /// How many tasks are not yet due, in a [`ScheduledPool`](crate::ScheduledPool).
        scheduled: usize,
    },
    /// It was called from one of the pool's own threads or hooks, so it would wait for itself.
    WouldDeadlock,
}

impl fmt::Display for WaitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::TimedOut { running, queued, scheduled } = self else {
            return f.write_str("a pool's own task or hook cannot wait for that pool: wait from another thread");
        };
        let tasks = running.iter().chain(queued);
        let mut causes: Vec<_> = tasks.clone().take(TASKS_NAMED).map(ToString::to_string).collect();
        causes.extend((tasks.count() > TASKS_NAMED).then(|| "more tasks".to_owned()));
        causes.extend((*scheduled > 0).then(|| format!("{scheduled} scheduled and not yet due")));
        match causes.is_empty() {
            true => f.write_str(
                "timed out with no task left: the pool is not shut down, or a hook or thread is slow to end",
            ),
            false => write!(f, "timed out waiting for {}", causes.join("; ")),
        }
    }
}

impl std::error::Error for WaitError {}

#[derive(Default)]
pub(in crate::engine) struct Waits {
    idle_waiters: AtomicUsize,
    /// How often the pool has been seen idle. A waiter returns when this moves, even if work has come since.
    times_idle: Mutex<u64>,
    seen_idle: Signal,
    /// Terminated, and the observers have heard so.
    is_terminated: AtomicBool,
    is_joining: AtomicBool,
    /// Terminated, and every thread has exited.
    is_joined: AtomicBool,
    progress: Signal,
}

impl Waits {
    pub(super) fn declare_terminated(&self, guard: &PanicGuard) {
        self.declare(&self.is_terminated, guard);
    }

    fn declare(&self, fact: &AtomicBool, guard: &PanicGuard) {
        fact.store(true, SeqCst);
        for waiter in self.progress.take_waiters() {
            guard.call(|| waiter.wake());
        }
    }

    fn wait_until(&self, fact: &AtomicBool, deadline: Deadline) -> bool {
        self.progress.wait_for(deadline, || fact.load(SeqCst).then_some(())).is_some()
    }

    async fn until(&self, fact: &AtomicBool) {
        loop {
            let _listening = self.progress.listen(Waiter::this_future().await);
            if fact.load(SeqCst) {
                return;
            }
            until_woken().await;
        }
    }

    /// Wakes the waiters if `is_idle`. Gives the count of idle moments from before.
    fn look(&self, is_idle: impl FnOnce() -> bool) -> u64 {
        let mut times = self.times_idle.lock();
        let before = *times;
        if is_idle() {
            *times += 1;
            self.seen_idle.notify_all();
        }
        before
    }
}

/// Counts a task as settled, from a thread that has no worker's counters to count it in.
#[inline]
pub(in crate::engine) fn settle_elsewhere(engine: &Engine) {
    // As in `notify_if_idle`, with two `SeqCst` accesses in place of its fence.
    engine.counters.rare().settled.fetch_add(1, SeqCst);
    if engine.waits.idle_waiters.load(SeqCst) > 0 {
        engine.waits.look(|| is_idle(engine));
    }
}

/// Call after settling a task, before going idle. Runs no user code.
pub(in crate::engine) fn notify_if_idle(engine: &Engine) {
    // Pairs with the fence in `wait_idle`: this sees the waiter, or the waiter sees the task settled.
    fence(SeqCst);
    if engine.waits.idle_waiters.load(Relaxed) > 0 {
        engine.waits.look(|| is_idle(engine));
    }
}

fn is_idle(engine: &Engine) -> bool {
    // Settled first: if it equals a later count of accepted, there was a moment with nothing in between.
    let settled = engine.workers.settled() + engine.counters.rare().settled.load(Acquire);
    settled == engine.counters.accepted()
}

pub(crate) fn wait_idle(engine: &Engine, timeout: Duration) -> Result<(), WaitError> {
    let (waits, deadline) = (&engine.waits, deadline_for_wait(engine, timeout)?);
    schedule::promote_all_due(engine);
    // A worker may have taken a due task out of the timers and not yet counted it. It does both under their lock.
    _ = engine.holding.timers().map(|timers| timers.len());
    waits.idle_waiters.fetch_add(1, SeqCst);
    fence(SeqCst);
    let before = waits.look(|| is_idle(engine));
    let was_idle = waits.seen_idle.wait_for(deadline, || (*waits.times_idle.lock() != before).then_some(()));
    waits.idle_waiters.fetch_sub(1, SeqCst);
    was_idle.ok_or_else(|| timed_out(engine))
}

pub(crate) fn await_termination(engine: &Engine, timeout: Duration) -> Result<(), WaitError> {
    let (waits, deadline) = (&engine.waits, deadline_for_wait(engine, timeout)?);
    if waits.wait_until(&waits.is_terminated, deadline) {
        start_joining(engine, deadline);
        if waits.wait_until(&waits.is_joined, deadline.max(Deadline::after(JOIN_GRACE))) {
            return Ok(());
        }
    }
    Err(timed_out(engine))
}

/// A join has no timeout and a thread-local's destructor may block, so a wait with a deadline leaves it to a helper.
fn start_joining(engine: &Engine, deadline: Deadline) {
    if engine.waits.is_joining.swap(true, SeqCst) {
        return;
    }
    let wants_helper = deadline != Deadline::Never && engine.workers.has_unjoined();
    let shared = engine.shared();
    if !wants_helper || engine.spawner.spawn_helper(&engine.name, Role::Joiner, move || join_all(&shared)).is_err() {
        join_all(engine);
    }
}

fn join_all(engine: &Engine) {
    engine.workers.join_all(&engine.guard);
    engine.waits.declare(&engine.waits.is_joined, &engine.guard);
}

pub(crate) async fn terminated(engine: Arc<Engine>) {
    engine.waits.until(&engine.waits.is_terminated).await;
}

/// What the thread that keeps the time of a graceful shutdown tells the future.
#[derive(Default)]
struct Reply {
    result: Mutex<Option<Result<(), WaitError>>>,
    sent: Signal,
}

pub(crate) async fn shutdown_gracefully(engine: Arc<Engine>, grace: Duration) -> Result<(), WaitError> {
    let deadline = deadline_for_wait(&engine, grace)?;
    lifecycle::shutdown(&engine);
    let reply = Arc::new(Reply::default());
    let (shared, sender) = (engine.clone(), reply.clone());
    let keep_time = move || {
        let result = wait_then_interrupt(&shared, deadline, grace);
        *sender.result.lock() = Some(result);
        sender.sent.take_waiters().for_each(|waiter| _ = shared.guard.call(|| waiter.wake()));
    };
    if engine.spawner.spawn_helper(&engine.name, Role::Joiner, keep_time).is_err() {
        return wait_then_interrupt(&engine, deadline, grace);
    }
    loop {
        let _listening = reply.sent.listen(Waiter::this_future().await);
        if let Some(result) = reply.result.lock().take() {
            return result;
        }
        until_woken().await;
    }
}

fn wait_then_interrupt(engine: &Engine, deadline: Deadline, grace: Duration) -> Result<(), WaitError> {
    let Err(WaitError::TimedOut { running, mut queued, mut scheduled }) =
        await_termination(engine, deadline.remaining())
    else {
        return Ok(());
    };
    let unrun = lifecycle::shutdown_now(engine);
    let has_dropped_tasks = !unrun.is_empty();
    unrun.into_iter().for_each(|task| engine.guard.discard(task));
    if !has_dropped_tasks {
        // They started just in time.
        (queued, scheduled) = (Vec::new(), 0);
    }
    match await_termination(engine, grace.clamp(SHORTEST_LAST_WAIT, LONGEST_LAST_WAIT)) {
        Err(WaitError::TimedOut { running, .. }) => Err(WaitError::TimedOut { running, queued, scheduled }),
        _ if has_dropped_tasks => Err(WaitError::TimedOut { running, queued, scheduled }),
        ended => ended,
    }
}

fn deadline_for_wait(engine: &Engine, timeout: Duration) -> Result<Deadline, WaitError> {
    if engine.id.depends_on_this_thread() { Err(WaitError::WouldDeadlock) } else { Ok(Deadline::after(timeout)) }
}

fn timed_out(engine: &Engine) -> WaitError {
    let (running, queued) = (snapshot::running_tasks(engine), snapshot::queued_tasks(engine, QUEUED_LISTED));
    WaitError::TimedOut { running, queued, scheduled: engine.holding.timers().map_or(0, |timers| timers.len()) }
}
