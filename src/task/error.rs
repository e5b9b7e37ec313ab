//! Why a task gave no value.

use std::any::Any;
use std::fmt;

use super::DropReason;
use crate::callback::{Payload, panic_message};

/// Why a [`TaskHandle`](crate::TaskHandle) has no value.
///
/// ```
/// use glasspool::{JoinError, ThreadPool};
///
/// let pool = ThreadPool::single("parser").build()?;
/// let Err(JoinError::Panicked(panic)) = pool.submit(|| panic!("bad input"))?.join() else { unreachable!() };
/// assert_eq!(panic.message(), "bad input");
/// # anyhow::Ok(())
/// ```
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// The task ran and panicked.
    #[error("the task panicked: {0}")]
    Panicked(Panic),
    /// It was cancelled before it ran.
    #[error("the task was cancelled before it ran")]
    Cancelled,
    /// The pool rejected it, and the rejection policy or handler dropped it.
    #[error("the task was rejected by its pool and dropped without running")]
    Discarded,
    /// It was dropped from a full queue to make room for a newer task.
    #[error("the task was evicted from a full queue")]
    Evicted,
    /// It waited past its queue timeout, or too long for its deadline or for a pool that sheds load.
    #[error("the task expired in the queue")]
    Expired,
    /// It was taken out of a pool that was ending, or that had no thread left to run it.
    #[error("the task was drained from its pool before it ran")]
    Drained,
}

impl From<DropReason> for JoinError {
    fn from(why: DropReason) -> Self {
        match why {
            DropReason::Cancelled => Self::Cancelled,
            DropReason::Discarded => Self::Discarded,
            DropReason::Evicted => Self::Evicted,
            DropReason::Expired => Self::Expired,
            DropReason::Drained => Self::Drained,
        }
    }
}

/// A task's panic. Two are equal if their messages are.
pub struct Panic(Box<Caught>);

struct Caught {
    message: String,
    /// The lock only makes the payload `Sync`, as errors must be.
    payload: parking_lot::Mutex<Payload>,
}

impl Panic {
    pub(super) fn new(payload: Payload) -> Self {
        Self(Box::new(Caught { message: panic_message(&payload).to_owned(), payload: payload.into() }))
    }

    /// The panic's message, or a placeholder if its payload is not text.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The value that the task panicked with, to inspect or to give to [`std::panic::resume_unwind`].
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        self.0.payload.into_inner()
    }
}

impl PartialEq for Panic {
    fn eq(&self, other: &Self) -> bool {
        self.message() == other.message()
    }
}

impl Eq for Panic {}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.message()).finish()
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Panic {}

/// The running task has been asked to stop. Returned by [`current::sleep`](crate::current::sleep).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the task was interrupted")]
#[non_exhaustive]
pub struct Interrupted;
