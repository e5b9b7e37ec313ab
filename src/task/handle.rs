//! Waiting for a task's result.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::cell::Joinable;
use super::{Control, JoinError, Seat, Unrun, abort};
use crate::sync::{Deadline, Waiter, spin_until};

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
}

impl<T> TaskHandle<T> {
    pub(super) fn new(cell: Arc<dyn Joinable<T>>) -> Self {
        Self { cell, interrupt_on_drop: false, is_taken: false }
    }

    /// Blocks until the task has ended.
    pub fn join(mut self) -> Result<T, JoinError> {
        Self::wait_for_any(&[&self], Deadline::Never);
        self.take_result()
    }

    /// Blocks until the task has ended, or gives the handle back after `timeout`.
    pub fn join_timeout(mut self, timeout: Duration) -> Result<Result<T, JoinError>, Self> {
        match Self::wait_for_any(&[&self], Deadline::after(timeout)) {
            Some(_) => Ok(self.take_result()),
            None => Err(self),
        }
    }

    /// Whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        self.control().is_published()
    }

    /// Cancels the task if it has not started, freeing its closure and its place in the queue.
    ///
    /// Returns `true` if this call did so: the task will never run.
    pub fn cancel(&self) -> bool {
        abort(self.cell.task(), Unrun::Cancelled)
    }

    /// Cancels the task if it has not started, and otherwise asks it to stop.
    ///
    /// A running task sees the request through [`current`](crate::current), and is free to ignore it.
    pub fn interrupt(&self) {
        if let Some(run) = (!self.cancel()).then(|| self.control().interrupter()).flatten() {
            run.interrupt();
        }
    }

    /// Makes dropping this handle [`interrupt`](Self::interrupt) the task: for a request whose client may go away.
    #[must_use = "dropping this handle interrupts the task"]
    pub fn interrupt_on_drop(mut self) -> Self {
        self.interrupt_on_drop = true;
        self
    }

    fn take_result(&mut self) -> Result<T, JoinError> {
        self.is_taken = true;
        self.cell.take_result()
    }

    fn control(&self) -> &Control {
        self.cell.task().control()
    }

    /// Blocks until one of `handles` has finished, and gives its index.
    pub(crate) fn wait_for_any(handles: &[&Self], deadline: Deadline) -> Option<usize> {
        let finished = || handles.iter().position(|handle| handle.is_finished());
        if finished().is_some() || deadline.has_passed() || spin_until(|| finished().is_some()) {
            return finished();
        }
        handles.iter().for_each(|handle| handle.control().set_waiter(Some(Waiter::this_thread())));
        Seat::with_current(|seat| seat.set_awaited(handles.iter().map(|handle| handle.cell.clone().downgrade())));
        let index = deadline.park_until(finished);
        Seat::with_current(|seat| seat.set_awaited([]));
        handles.iter().for_each(|handle| handle.control().set_waiter(None));
        index
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if !self.is_finished() {
            self.control().set_waiter(Some(Waiter::Future(cx.waker().clone())));
        }
        if self.is_finished() {
            return Poll::Ready(self.take_result());
        }
        Seat::with_current(|seat| seat.set_awaited([self.cell.clone().downgrade()]));
        Poll::Pending
    }
}

impl<T> Drop for TaskHandle<T> {
    fn drop(&mut self) {
        if !self.is_finished() {
            self.control().drop_handle();
        }
        if self.is_finished() {
            // A task that never ran left nothing of the user's.
            drop((!self.is_taken && !self.control().is_withdrawn()).then(|| self.take_result()));
        } else if self.interrupt_on_drop {
            self.interrupt();
        }
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("finished", &self.is_finished()).finish_non_exhaustive()
    }
}
