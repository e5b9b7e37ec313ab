//! Waiting for a task's result.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use super::cell::Joinable;
use super::directory::find_manual;
use super::run_context::OpenWait;
use super::{Budget, Control, DropReason, Interest, JoinError, Manner, RunContext, Tracked, Wait, withdraw};
use crate::host_thread::PoolCall;
use crate::nesting::with_stack_room;
use crate::sync::{Deadline, SecondLook, Waiter, drive, spin_until};

/// The result of a submitted task, to block on or to `.await` on any runtime.
///
/// It always resolves: if the task will never run, with the [reason](JoinError). By then the pool's counters include
/// the task. Dropping the handle lets the task run on.
///
/// ```
/// # futures_lite::future::block_on(async {
/// let pool = glasspool::ThreadPool::fixed("maths", 2).build()?;
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// assert_eq!(pool.submit(|| 6 * 7)?.await?, 42);
/// # anyhow::Ok(()) }).unwrap();
/// ```
pub struct TaskHandle<T> {
    cell: Arc<dyn Joinable<T>>,
    interrupt_on_drop: bool,
    is_taken: bool,
    /// Whether anyone has asked for the result before it was there. Dropping the handle then abandons the task.
    was_awaited: AtomicBool,
    budget: Budget,
    second_look: SecondLook,
    /// Set while a worker's task polls it.
    wait: Option<OpenWait>,
}

impl<T> TaskHandle<T> {
    #[inline]
    pub(super) fn new(cell: Arc<dyn Joinable<T>>) -> Self {
        Self {
            cell,
            interrupt_on_drop: false,
            is_taken: false,
            was_awaited: false.into(),
            budget: Budget::default(),
            second_look: SecondLook::default(),
            wait: None,
        }
    }

    /// Blocks until the task has ended.
    ///
    /// See [`TaskHandle`] for an example, and [`JoinError`] for one with a panic.
    pub fn join(mut self) -> Result<T, JoinError> {
        self.wait_until(|| Deadline::Never);
        self.take_result()
    }

    /// Blocks until the task has ended, or gives the handle back after `timeout`.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::single("mail").build()?;
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// let reply = pool.submit(move || receiver.recv())?;
    /// let reply = reply.join_timeout(std::time::Duration::from_millis(1)).unwrap_err();
    /// assert!(!reply.is_finished());
    /// sender.send("thanks")?;
    /// assert_eq!(reply.join()??, "thanks");
    /// # anyhow::Ok(())
    /// ```
    pub fn join_timeout(mut self, timeout: Duration) -> Result<Result<T, JoinError>, Self> {
        if self.wait_until(|| Deadline::after(timeout)) { Ok(self.take_result()) } else { Err(self) }
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        let is_finished = self.control().is_published();
        if !is_finished {
            self.was_awaited.store(true, Relaxed);
        }
        is_finished
    }

    /// Cancels the task if it has not started, freeing its closure and its place in the queue.
    ///
    /// Returns `true` if this call did so: the task will never run.
    ///
    /// ```
    #[doc = crate::pool::occupy_a_worker!(ThreadPool)]
    /// let pool = glasspool::ThreadPool::single("mail").build()?;
    /// let _busy = occupy_a_worker(&pool);
    /// let queued = pool.submit(|| "sent")?;
    /// assert!(queued.cancel());
    /// assert_eq!(queued.join(), Err(glasspool::JoinError::Cancelled));
    /// # anyhow::Ok(())
    /// ```
    #[inline]
    pub fn cancel(&self) -> bool {
        withdraw(self.cell.task(), DropReason::Cancelled)
    }

    /// Cancels the task if it has not started, and otherwise asks it to stop.
    ///
    /// A running task sees the request through [`current`](crate::current), and is free to ignore it.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::single("search").build()?;
    /// let (started, has_started) = std::sync::mpsc::channel();
    /// let search = pool.submit(move || {
    ///     started.send(()).unwrap();
    ///     while !glasspool::current::is_interrupted() {
    ///         // Try the next candidate.
    ///     }
    ///     "the best so far"
    /// })?;
    /// has_started.recv()?;
    /// search.interrupt();
    /// assert_eq!(search.join()?, "the best so far");
    /// # anyhow::Ok(())
    /// ```
    pub fn interrupt(&self) {
        if !self.cancel() {
            self.control().interrupt_run();
        }
    }

    /// Makes dropping this handle [`interrupt`](Self::interrupt) the task: for a request whose client may go away.
    ///
    /// ```
    #[doc = crate::pool::occupy_a_worker!(ThreadPool)]
    /// let pool = glasspool::ThreadPool::single("api").build()?;
    /// let _busy = occupy_a_worker(&pool);
    /// let response = pool.submit(|| "a costly page")?.interrupt_on_drop();
    /// drop(response);
    /// assert_eq!(pool.stats().cancelled, 1);
    /// # anyhow::Ok(())
    /// ```
    #[must_use = "dropping this handle interrupts the task"]
    pub fn interrupt_on_drop(mut self) -> Self {
        self.interrupt_on_drop = true;
        self
    }

    fn take_result(&mut self) -> Result<T, JoinError> {
        (self.is_taken, self.wait) = (true, None);
        self.cell.take_result()
    }

    pub(crate) fn control(&self) -> &Control {
        self.cell.task().control()
    }

    pub(crate) fn task(&self) -> Arc<dyn Tracked> {
        self.cell.clone().into_task()
    }

    /// Blocks until the task has ended. False if the deadline came first.
    #[inline]
    fn wait_until(&self, deadline: impl FnOnce() -> Deadline) -> bool {
        if self.is_finished() {
            return true;
        }
        let _driving = drive(find_manual(|| self.control().pool()));
        let (control, deadline) = (self.control(), deadline());
        let finished = || control.is_published().then_some(());
        if deadline.has_passed() || spin_until(|| control.is_published()) {
            return control.is_published();
        }
        control.set_waiter(Some(Waiter::this_thread()));
        let _call = PoolCall::Join.enter();
        let _wait =
            RunContext::begin_wait(Manner::Idly.until(deadline), || Wait::Tasks([Arc::downgrade(&self.task())].into()));
        deadline.park_until(finished).is_some() || !control.set_waiter(None) && !deadline.is_overrun()
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if find_manual(|| self.control().pool()).is_some() {
            self.wait_until(|| Deadline::Never);
        }
        let leave_waker = |control: &Control| control.set_waiter(Some(Waiter::Future(cx.waker().clone())));
        if self.is_finished() || !(self.second_look.ask(cx) || leave_waker(self.control())) {
            self.second_look.note_ready();
            return self.budget.poll_spend(cx).map(|()| self.take_result());
        }
        self.wait = RunContext::begin_wait(Manner::Briefly, || Wait::Polled(Arc::downgrade(&self.task())));
        Poll::Pending
    }
}

impl<T> Drop for TaskHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_taken {
            // Its result may own the handle of another task, and so on.
            with_stack_room(|| self.give_up());
        }
    }
}

impl<T> TaskHandle<T> {
    /// Drops the result, or leaves that to whoever ends the task.
    fn give_up(&mut self) {
        let interest = if *self.was_awaited.get_mut() { Interest::Abandoned } else { Interest::None };
        if self.control().is_published() || !self.control().lose_interest(interest) {
            drop(self.take_result());
        } else if self.interrupt_on_drop {
            self.interrupt();
        }
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("finished", &self.control().is_published()).finish_non_exhaustive()
    }
}
