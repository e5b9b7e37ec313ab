//! Running a batch of tasks to one deadline: Java's `invokeAll` and `invokeAny`.

use std::convert::Infallible;
use std::fmt;
use std::time::Duration;

use crate::sync::Deadline;
use crate::task::{JoinError, Rejected, TaskHandle};

/// Why one task of a batch gave no value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvokeError<E = Infallible> {
    /// The pool refused it.
    #[error(transparent)]
    Rejected(Rejected),
    /// It panicked, or never ran.
    #[error(transparent)]
    Join(JoinError),
    /// It returned this error, in [`invoke_any`](crate::ThreadPool::invoke_any).
    #[error("{0}")]
    Failed(E),
    /// The batch's time ran out first.
    #[error("the batch timed out before the task ended")]
    TimedOut,
}

/// No task of an [`invoke_any`](crate::ThreadPool::invoke_any) succeeded.
///
/// ```
/// use std::time::Duration;
///
/// let pool = glasspool::ThreadPool::fixed("parsers", 2).build()?;
/// let parse_any = |texts: [&'static str; 2]| pool.invoke_any(texts.map(|text| || text.parse::<u8>()), Duration::MAX);
/// assert_eq!(parse_any(["x", "7"])?, 7);
/// assert_eq!(parse_any(["x", "y"]).unwrap_err().errors.len(), 2);
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct InvokeAnyError<E> {
    /// What became of each task, in the order given.
    pub errors: Vec<InvokeError<E>>,
}

impl<E: fmt::Display> fmt::Display for InvokeAnyError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.errors.first() {
            Some(first) => write!(f, "none of {} tasks succeeded; the first: {first}", self.errors.len()),
            None => f.write_str("invoke_any was given no tasks"),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for InvokeAnyError<E> {}

/// Every way out of a batch, a panic included, interrupts the tasks that are left.
fn start<F, T, E>(
    task: F,
    deadline: Deadline,
    submit: impl Fn(F, Deadline) -> Result<TaskHandle<T>, Rejected>,
) -> Result<TaskHandle<T>, InvokeError<E>> {
    if deadline.has_passed() {
        return Err(InvokeError::TimedOut);
    }
    submit(task, deadline).map(TaskHandle::interrupt_on_drop).map_err(InvokeError::Rejected)
}

pub(crate) fn invoke_all<F, T>(
    tasks: impl IntoIterator<Item = F>,
    timeout: Duration,
    submit: impl Fn(F, Deadline) -> Result<TaskHandle<T>, Rejected>,
) -> Vec<Result<T, InvokeError>> {
    let deadline = Deadline::after(timeout);
    let handles: Vec<_> = tasks.into_iter().map(|task| start(task, deadline, &submit)).collect();
    let joined: Vec<_> = handles.into_iter().map(|handle| Ok(handle?.join_timeout(deadline.remaining()))).collect();
    // The last first, or interrupting a running task would let a queued one start.
    let settle =
        |joined: Result<Result<Result<T, _>, _>, _>| joined?.or(Err(InvokeError::TimedOut))?.map_err(InvokeError::Join);
    let mut results: Vec<_> = joined.into_iter().rev().map(settle).collect();
    results.reverse();
    results
}

pub(crate) fn invoke_any<F, T, E>(
    tasks: impl IntoIterator<Item = F>,
    timeout: Duration,
    submit: impl Fn(F, Deadline) -> Result<TaskHandle<Result<T, E>>, Rejected>,
) -> Result<T, InvokeAnyError<E>> {
    let deadline = Deadline::after(timeout);
    let mut race = Race { unfinished: Vec::new(), errors: Vec::new() };
    for task in tasks {
        match start(task, deadline, &submit) {
            Ok(handle) => {
                race.unfinished.push((race.errors.len(), handle));
                race.errors.push(InvokeError::TimedOut);
            }
            Err(error) => race.errors.push(error),
        }
        // Submitting may have blocked or run the task, and with a winner the rest are needless.
        // A look costs as much as there are tasks, so they get rarer.
        let is_worth_a_look =
            race.errors.len().is_power_of_two() || race.unfinished.last().is_some_and(|(_, new)| new.is_finished());
        if let Some(value) = is_worth_a_look.then(|| race.winner_by(Deadline::after(Duration::ZERO))).flatten() {
            return Ok(value);
        }
    }
    race.winner_by(deadline).ok_or_else(|| InvokeAnyError { errors: std::mem::take(&mut race.errors) })
}

struct Race<T, E> {
    /// Each with its place among the errors.
    unfinished: Vec<(usize, TaskHandle<Result<T, E>>)>,
    errors: Vec<InvokeError<E>>,
}

impl<T, E> Race<T, E> {
    fn winner_by(&mut self, deadline: Deadline) -> Option<T> {
        while !self.unfinished.is_empty() {
            let handles: Vec<_> = self.unfinished.iter().map(|(_, handle)| handle).collect();
            let (place, handle) = self.unfinished.remove(TaskHandle::wait_for_any(&handles, deadline)?);
            self.errors[place] = match handle.join() {
                Ok(Ok(value)) => return Some(value),
                Ok(Err(error)) => InvokeError::Failed(error),
                Err(error) => InvokeError::Join(error),
            };
        }
        None
    }
}

impl<T, E> Drop for Race<T, E> {
    fn drop(&mut self) {
        // The last first, as in `invoke_all`.
        self.unfinished.drain(..).rev().for_each(drop);
    }
}
