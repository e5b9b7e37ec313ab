//! Waiting for a pool to become idle, or to end.

use crate::callback::PanicGuard;
use crate::sync::{AtomicBool, AtomicUsize, Deadline, Mutex, SeqCst, Signal, Waiter, fence, until_woken};

#[derive(Clone, Copy)]
pub(crate) enum Milestone {
    /// Declared only in a manual pool.
    ShutDown,
    /// And the observers have heard so.
    Terminated,
    /// Someone has begun to join the threads.
    Joining,
    /// Every thread has exited.
    Joined,
}

#[derive(Default)]
pub(crate) struct Progress {
    idle_waiters: AtomicUsize,
    /// How often the pool has been seen idle. A waiter returns when this moves, even if work has come since.
    times_idle: Mutex<u64>,
    seen_idle: Signal,
    reached: [AtomicBool; 4],
    advanced: Signal,
}

impl Progress {
    /// False if it had been reached already. Runs wakers.
    pub(crate) fn declare(&self, milestone: Milestone, guard: &PanicGuard) -> bool {
        let is_news = !self.reached[milestone as usize].swap(true, SeqCst);
        self.advanced.take_waiters().for_each(|waiter| _ = guard.call(|| waiter.wake()));
        is_news
    }

    pub(crate) fn wait_until(&self, milestone: Milestone, deadline: Deadline) -> bool {
        self.advanced.wait_for(deadline, || self.reached[milestone as usize].load(SeqCst).then_some(())).is_some()
    }

    pub(crate) async fn until(&self, milestone: Milestone) {
        loop {
            let _listening = self.advanced.listen(Waiter::this_future().await);
            if self.reached[milestone as usize].load(SeqCst) {
                return;
            }
            until_woken().await;
        }
    }

    /// Call after settling a task. Runs no user code.
    pub(crate) fn notify_if(&self, is_idle: impl FnOnce() -> bool) {
        // Pairs with the fence in `wait_idle`: this sees the waiter, or the waiter sees the task settled.
        fence(SeqCst);
        if self.idle_waiters.load(SeqCst) > 0 {
            self.look(is_idle);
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

    /// False if the deadline came before an idle moment.
    pub(crate) fn wait_idle(&self, deadline: Deadline, is_idle: impl FnOnce() -> bool) -> bool {
        self.idle_waiters.fetch_add(1, SeqCst);
        fence(SeqCst);
        let before = self.look(is_idle);
        let was_idle = self.seen_idle.wait_for(deadline, || (*self.times_idle.lock() != before).then_some(()));
        self.idle_waiters.fetch_sub(1, SeqCst);
        was_idle.is_some()
    }
}
