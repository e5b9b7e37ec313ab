//! Waiting for a pool to come to rest, or to end.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Core;
use super::idle::fence_after_update;
use crate::callback::Shield;
use crate::stats::TaskInfo;
use crate::sync::{AcqRel, Acquire, AtomicBool, AtomicUsize, Deadline, Mutex, Relaxed, SeqCst, Signal, Waiter};
use crate::sync::{fence, thread, until_woken};

/// How many tasks a timed-out wait lists of each kind, and how many its message names.
const QUEUED_LISTED: usize = 16;
const TASKS_NAMED: usize = 3;
/// Threads that have left a terminated pool get this long to exit, however short the timeout.
const JOIN_GRACE: Duration = Duration::from_millis(100);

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
pub(super) struct Waits {
    rest_waiters: AtomicUsize,
    /// How often the pool has been seen at rest. A waiter returns when this moves, even if work has come since.
    rests: Mutex<u64>,
    rested: Signal,
    /// Terminated, and the observers have heard so.
    has_ended: AtomicBool,
    is_joining: AtomicBool,
    is_joined: AtomicBool,
    ended: Signal,
}

impl Waits {
    pub(super) fn declare_ended(&self, shield: &Shield) {
        self.declare(&self.has_ended, shield);
    }

    fn declare(&self, fact: &AtomicBool, shield: &Shield) {
        fact.store(true, SeqCst);
        for waiter in self.ended.take_waiters() {
            shield.call(|| waiter.wake());
        }
    }

    fn wait_until(&self, fact: &AtomicBool, deadline: Deadline) -> bool {
        self.ended.wait_for(deadline, || fact.load(SeqCst).then_some(())).is_some()
    }
}

impl Core {
    /// Counts a task as done with, from outside a worker's block.
    pub(super) fn settle_elsewhere(&self) {
        self.ledger.rare().settled.fetch_add(1, AcqRel);
        fence_after_update();
        self.tell_rest_waiters();
    }

    /// Call after settling a task, before going idle. Runs no user code.
    pub(super) fn notice_if_at_rest(&self) {
        // Pairs with the fence in `wait_idle`: this sees the waiter, or the waiter sees the task settled.
        fence(SeqCst);
        self.tell_rest_waiters();
    }

    fn tell_rest_waiters(&self) {
        if self.waits.rest_waiters.load(Relaxed) > 0 {
            self.check_rest(&mut self.waits.rests.lock());
        }
    }

    fn check_rest(&self, rests: &mut u64) {
        // Settled first: if it equals a later count of accepted, there was a moment with nothing in between.
        let settled = self.crew.lock().settled() + self.ledger.rare().settled.load(Acquire);
        if settled == self.ledger.accepted() {
            *rests += 1;
            self.waits.rested.notify_all();
        }
    }

    pub(crate) fn wait_idle(&self, timeout: Duration) -> Result<(), WaitError> {
        let (waits, deadline) = (&self.waits, self.deadline_for_wait(timeout)?);
        self.promote_all_due();
        waits.rest_waiters.fetch_add(1, SeqCst);
        fence(SeqCst);
        let mut rests = waits.rests.lock();
        let before = *rests;
        self.check_rest(&mut rests);
        drop(rests);
        let rested = waits.rested.wait_for(deadline, || (*waits.rests.lock() != before).then_some(()));
        waits.rest_waiters.fetch_sub(1, SeqCst);
        rested.ok_or_else(|| self.timed_out())
    }

    pub(crate) fn await_termination(&self, timeout: Duration) -> Result<(), WaitError> {
        let (waits, deadline) = (&self.waits, self.deadline_for_wait(timeout)?);
        if waits.wait_until(&waits.has_ended, deadline) {
            self.start_joining(deadline);
            if waits.wait_until(&waits.is_joined, deadline.max(Deadline::after(JOIN_GRACE))) {
                return Ok(());
            }
        }
        Err(self.timed_out())
    }

    /// A join has no timeout and a thread-local's destructor may block, so a wait with a deadline leaves it to a helper.
    fn start_joining(&self, deadline: Deadline) {
        if self.waits.is_joining.swap(true, SeqCst) {
            return;
        }
        let wants_helper = deadline != Deadline::Never && !self.crew.lock().unjoined.is_empty();
        let (core, helper) = (self.shared(), thread::Builder::new().name(format!("{}-joiner", self.name)));
        if !wants_helper || helper.spawn(move || core.join_all()).is_err() {
            self.join_all();
        }
    }

    fn join_all(&self) {
        let slots = std::mem::take(&mut self.crew.lock().unjoined);
        self.join(slots.iter().filter_map(|slot| slot.lock().take()));
        self.waits.declare(&self.waits.is_joined, &self.shield);
    }

    pub(crate) async fn terminated(self: Arc<Self>) {
        loop {
            let _listening = self.waits.ended.listen(Waiter::this_future().await);
            if self.waits.has_ended.load(SeqCst) {
                return;
            }
            until_woken().await;
        }
    }

    fn deadline_for_wait(&self, timeout: Duration) -> Result<Deadline, WaitError> {
        if self.id.depends_on_this_thread() { Err(WaitError::WouldDeadlock) } else { Ok(Deadline::after(timeout)) }
    }

    fn timed_out(&self) -> WaitError {
        let (running, queued) = (self.running_tasks(), self.queued_tasks(QUEUED_LISTED));
        WaitError::TimedOut { running, queued, scheduled: self.scheduled().unwrap_or(0) }
    }
}
