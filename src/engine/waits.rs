//! Waiting for a pool to become idle, or to end.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::holding::promote;
use super::parts::{Milestone, Role};
use super::{Engine, helper, lifecycle, shutdown, snapshot};
use crate::stats::TaskInfo;
use crate::sync::Deadline;
use crate::task::Budget;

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

pub(crate) fn wait_idle(engine: &Engine, timeout: Duration) -> Result<(), WaitError> {
    let _driving = engine.begin_wait();
    let deadline = deadline_for_wait(engine, timeout)?;
    promote::all_due(engine);
    // A worker may have taken a due task out of the timers and not yet counted it. It does both under their lock.
    engine.not_yet_due();
    engine.progress.wait_idle(deadline, || lifecycle::is_idle(engine)).then_some(()).ok_or_else(|| timed_out(engine))
}

pub(crate) fn await_termination(engine: &Engine, timeout: Duration) -> Result<(), WaitError> {
    let _driving = engine.begin_wait();
    let deadline = deadline_for_wait(engine, timeout)?;
    if engine.progress.wait_until(Milestone::Terminated, deadline) {
        start_joining(engine, deadline);
        if engine.progress.wait_until(Milestone::Joined, deadline.max(Deadline::after(JOIN_GRACE))) {
            return Ok(());
        }
    }
    Err(timed_out(engine))
}

/// A join has no timeout and a thread-local's destructor may block, so a wait with a deadline leaves it to a helper.
fn start_joining(engine: &Engine, deadline: Deadline) {
    if !engine.progress.declare(Milestone::Joining, &engine.guard) {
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
    engine.progress.declare(Milestone::Joined, &engine.guard);
}

pub(crate) async fn terminated(engine: Arc<Engine>) {
    if engine.is_manual() {
        engine.progress.until(Milestone::ShutDown).await;
        let _driving = engine.begin_wait();
        engine.progress.wait_until(Milestone::Terminated, Deadline::Never);
    }
    engine.progress.until(Milestone::Terminated).await;
    Budget::default().spend().await;
}

pub(crate) async fn shutdown_gracefully(engine: Arc<Engine>, grace: Duration) -> Result<(), WaitError> {
    let deadline = {
        let _by_its_clock = engine.begin_wait();
        deadline_for_wait(&engine, grace)?
    };
    shutdown::shutdown(&engine);
    match helper::unblock(&engine, Role::Joiner, move |engine| wait_then_interrupt(engine, deadline, grace)) {
        Ok(result) => result.await,
        Err(_) => wait_then_interrupt(&engine, deadline, grace),
    }
}

fn wait_then_interrupt(engine: &Engine, deadline: Deadline, grace: Duration) -> Result<(), WaitError> {
    let _driving = engine.begin_wait();
    if let (Some(desk), Deadline::At(end)) = (&engine.desk, deadline) {
        *desk.grace_ends.lock() = Some(end);
    }
    let Err(WaitError::TimedOut { running, mut queued, mut scheduled }) =
        await_termination(engine, deadline.remaining())
    else {
        return Ok(());
    };
    let unrun = shutdown::shutdown_now(engine);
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
    WaitError::TimedOut { running, queued, scheduled: engine.not_yet_due() }
}
