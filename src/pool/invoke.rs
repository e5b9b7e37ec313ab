//! Running a batch of tasks to one deadline: Java's `invokeAll` and `invokeAny`.

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};
use std::time::Duration;

use crate::host_thread::PoolCall;
use crate::sync::{Deadline, Mutex, Thread, Waiter, thread};
use crate::task::{
    Body, DropReason, JoinError, Manner, Rejected, RunContext, TaskHandle, Tracked, Wait, with_handle, withdraw,
};

/// Gives the time at which a wait for room must end. It is asked again after each wake-up.
pub(crate) type Cutoff<'a> = &'a dyn Fn() -> Deadline;

/// Why one task of a batch gave no value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvokeError<E = Infallible> {
    /// The pool rejected it.
    #[error(transparent)]
    Rejected(Rejected),
    /// It panicked, or never ran.
    #[error(transparent)]
    Join(JoinError),
    /// It returned this error, in [`invoke_any`](crate::ThreadPool::invoke_any).
    #[error("{0:#}")]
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

/// Offers one task of a batch. Every way out of the batch, a panic included, interrupts the tasks that are left.
fn start<T, E>(
    (body, handle): (Body, TaskHandle<T>),
    deadline: Deadline,
    offer: impl FnOnce(Body) -> Result<(), Rejected>,
) -> Result<TaskHandle<T>, InvokeError<E>> {
    if deadline.has_passed() {
        return Err(InvokeError::TimedOut);
    }
    offer(body).map(|()| handle.interrupt_on_drop()).map_err(InvokeError::Rejected)
}

pub(crate) fn invoke_all<T: Send + 'static>(
    tasks: impl IntoIterator<Item = impl FnOnce() -> T + Send + 'static>,
    timeout: Duration,
    offer: impl Fn(Body, Cutoff<'_>) -> Result<(), Rejected>,
) -> Vec<Result<T, InvokeError>> {
    let deadline = Deadline::after(timeout);
    let start = |task| start(with_handle(task), deadline, |body| offer(body, &|| deadline));
    let handles: Vec<_> = tasks.into_iter().map(start).collect();
    let joined: Vec<_> = handles.into_iter().map(|handle| Ok(handle?.join_timeout(deadline.remaining()))).collect();
    // The last first, or interrupting a running task would let a queued one start.
    let settle =
        |joined: Result<Result<Result<T, _>, _>, _>| joined?.or(Err(InvokeError::TimedOut))?.map_err(InvokeError::Join);
    let mut results: Vec<_> = joined.into_iter().rev().map(settle).collect();
    results.reverse();
    results
}

pub(crate) fn invoke_any<T: Send + 'static, E: Send + 'static>(
    tasks: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
    timeout: Duration,
    offer: impl Fn(Body, Cutoff<'_>) -> Result<(), Rejected>,
) -> Result<T, InvokeAnyError<E>> {
    let deadline = Deadline::after(timeout);
    let board = Arc::new(Scoreboard { caller: thread::current(), scores: Mutex::default() });
    let cutoff = || if board.has_winner() { Deadline::after(Duration::ZERO) } else { deadline };
    let mut race = Race { handles: Vec::new(), unfinished: 0, errors: Vec::new() };
    for (place, task) in tasks.into_iter().enumerate() {
        let shared = board.clone();
        let (body, handle) = with_handle(move || task().inspect(|_| shared.declare_winner(place)));
        if !board.begin_offer(place, &handle.task()) {
            break;
        }
        handle.control().set_waiter(Some(Waiter::Future(Waker::from(Arc::new(Finish(board.clone(), place))))));
        let started = start((body, handle), deadline, |body| offer(body, &cutoff));
        race.unfinished += usize::from(started.is_ok());
        let (handle, error) =
            started.map_or_else(|error| (None, error), |handle| (Some(handle), InvokeError::TimedOut));
        race.handles.push(handle);
        race.errors.push(error);
    }
    board.scores.lock().being_offered = None;
    race.winner_by(&board, deadline).ok_or_else(|| InvokeAnyError { errors: std::mem::take(&mut race.errors) })
}

/// What the tasks of an `invoke_any` tell its caller.
struct Scoreboard {
    caller: Thread,
    scores: Mutex<Scores>,
}

#[derive(Default)]
struct Scores {
    /// The places of the tasks that have ended and have yet to be looked at.
    ended: Vec<usize>,
    has_winner: bool,
    /// The latest task. The caller may be waiting for room for it, or running it.
    being_offered: Option<(usize, Weak<dyn Tracked>)>,
}

impl Scoreboard {
    fn has_winner(&self) -> bool {
        self.scores.lock().has_winner
    }

    /// False if there is a winner already.
    fn begin_offer(&self, place: usize, task: &Arc<dyn Tracked>) -> bool {
        let mut scores = self.scores.lock();
        scores.being_offered = Some((place, Arc::downgrade(task)));
        !scores.has_winner
    }

    /// Called by the task at `place`, as it returns `Ok`. It frees the caller from whatever holds it in an offer.
    fn declare_winner(&self, place: usize) {
        let mut scores = self.scores.lock();
        scores.has_winner = true;
        let loser = scores.being_offered.take().filter(|(offered, _)| *offered != place);
        drop(scores);
        let loser = loser.and_then(|(_, task)| task.upgrade());
        if let Some(loser) = loser.filter(|loser| !withdraw(&**loser, DropReason::Cancelled)) {
            loser.control().interrupt_run();
        }
        self.caller.unpark();
    }
}

/// Reports the end of the task at one place.
struct Finish(Arc<Scoreboard>, usize);

impl Wake for Finish {
    fn wake(self: Arc<Self>) {
        self.0.scores.lock().ended.push(self.1);
        self.0.caller.unpark();
    }
}

struct Race<T, E> {
    /// By place. `None` for a task that was not taken, or whose result has been looked at.
    handles: Vec<Option<TaskHandle<Result<T, E>>>>,
    unfinished: usize,
    errors: Vec<InvokeError<E>>,
}

impl<T, E> Race<T, E> {
    fn winner_by(&mut self, board: &Scoreboard, deadline: Deadline) -> Option<T> {
        let awaited = || self.handles.iter().flatten().map(|handle| Arc::downgrade(&handle.task())).collect();
        let _call = PoolCall::Join.enter();
        let _wait = RunContext::begin_wait(Manner::Idly.until(deadline), || Wait::Tasks(awaited()));
        let take_ended = || Some(std::mem::take(&mut board.scores.lock().ended)).filter(|ended| !ended.is_empty());
        while self.unfinished > 0 {
            for place in deadline.park_until(take_ended)? {
                let Some(handle) = self.handles.get_mut(place).and_then(Option::take) else { continue };
                self.unfinished -= 1;
                self.errors[place] = match handle.join() {
                    Ok(Ok(value)) => return Some(value),
                    Ok(Err(error)) => InvokeError::Failed(error),
                    Err(error) => InvokeError::Join(error),
                };
            }
            // Tasks that keep failing must not keep the caller past its timeout.
            if deadline.has_passed() && !board.has_winner() {
                break;
            }
        }
        None
    }
}

impl<T, E> Drop for Race<T, E> {
    fn drop(&mut self) {
        // The last first, as in `invoke_all`.
        self.handles.drain(..).rev().for_each(drop);
    }
}
