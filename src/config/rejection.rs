//! The policies for a task that a pool cannot take.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

// `Rejection::custom` hands its handler the pool. This is the one place where a lower module names a higher one.
use crate::{Rejected, ThreadPool};

/// What a pool does with a task that it cannot take.
///
/// After shutdown every built-in policy returns [`Rejected`]; a custom handler is still called.
///
/// See [`Builder::rejection`](crate::Builder::rejection) for an example.
///
/// # At a limit by name or key
///
/// A task over a limit on queued tasks is rejected as [`Limited`](crate::RejectReason::Limited). So is any task that a
/// hand-off pool would have to hold.
///
/// | Policy | What it does |
/// |---|---|
/// | `Abort`, `Discard` | As for a full queue |
/// | `Block`, `execute_when_room` | Waits, and holds up nobody of another name or key |
/// | `DiscardOldest` | Evicts the oldest task of that name or key, at the lowest priority |
/// | `CallerRuns` | Runs it on the caller if its key and running limit allow. If not, the caller waits, with no time limit. Inside a task or a hook, where that could deadlock, it gets the error |
/// | `custom` | Gets the task. `execute_task` puts it behind those accepted meanwhile. `Task::run` ignores its key and limit |
///
/// # With tenants, deadlines and load shedding
///
/// | Policy | A task that is `Overloaded`, `Limited` or has too long a wait for its deadline |
/// |---|---|
/// | `Abort`, `Discard`, a handler | As for a full queue |
/// | `Block`, `submit_when_room`, a map or a scope | Waits until it would be taken, or until its deadline. It holds up no other tenant |
/// | `CallerRuns` | Runs on its caller, if its key and the running limits allow. No deadline interrupts it there |
/// | `DiscardOldest` | Evicts its own tenant's oldest task of no higher priority. With none, or for a deadline, it is given back |
///
/// A task that has no time for even a run is never waited for or run by its caller.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Rejection {
    /// Return [`Rejected`], with the task in it.
    #[default]
    Abort,
    /// Run the task on the submitting thread. It counts as rejected. A panic goes to the task's handle if it has one,
    /// and to the submitter otherwise.
    CallerRuns,
    /// Drop the task and return `Ok`. Its handle resolves to [`Discarded`](crate::JoinError::Discarded).
    Discard,
    /// Evict the oldest queued task of the lowest priority, and accept the new one. The evicted task's handle resolves
    /// to [`Evicted`](crate::JoinError::Evicted).
    DiscardOldest,
    /// Wait up to this long for room, then return [`Rejected`]. `Duration::MAX` waits until shutdown.
    ///
    /// Where waits are very short, a submitter lets the queue run down for up to 1 ms, to be woken once for many tasks.
    ///
    /// If tasks turn slow during such a wait, the submitter notices room up to 5 ms late, once.
    Block(Duration),
    /// Call a handler made by [`Rejection::custom`].
    Custom(RejectionHandler),
}

impl Rejection {
    /// A policy that calls `handler` on the submitting thread. `Ok` means that it took the task; on `Err` the submitter
    /// gets the task back.
    ///
    /// The handle of a task that the handler keeps stays pending until the task is run or dropped. If the handler
    /// submits to the same pool and is rejected, it gets that rejection back instead of being called again. A panic in
    /// the handler reaches the submitter.
    ///
    /// ```
    /// use glasspool::{Rejection, ThreadPool};
    ///
    /// let overflow = ThreadPool::fixed("overflow", 1).build()?;
    /// let pool = ThreadPool::builder("main")
    ///     .rejection(Rejection::custom(move |rejected, _| overflow.execute_task(rejected.into_task())))
    ///     .build()?;
    /// pool.shutdown();
    /// assert_eq!(pool.submit(|| 7)?.join()?, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn custom(handler: impl Fn(Rejected, &ThreadPool) -> Result<(), Rejected> + Send + Sync + 'static) -> Self {
        Self::Custom(RejectionHandler(Arc::new(handler)))
    }
}

type HandlerFn = dyn Fn(Rejected, &ThreadPool) -> Result<(), Rejected> + Send + Sync;

/// The closure of a [`Rejection::custom`] policy. It equals its own clones and nothing else.
#[derive(Clone)]
pub struct RejectionHandler(pub(crate) Arc<HandlerFn>);

impl PartialEq for RejectionHandler {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for RejectionHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
