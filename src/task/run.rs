//! The steps of a task's end that run user code: its closure, and the destructors of what it leaves.
//!
//! A worker, a caller and a task that helps its own pool all run tasks through [`run`]. Every task that does not run is
//! freed by [`drop_unrun`]. `engine::completion` has the order of all the steps.

use std::sync::Arc;

use super::{Body, Context, ContextPropagator, Crash, DropReason, Interest, RunContext, Tracked};
use crate::callback::{PanicGuard, Payload, catch, panic_message};
use crate::clock::Stamp;
use crate::label::Outcome;

/// How a task ended.
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    /// When its closure returned.
    pub(crate) at: Stamp,
    pub(crate) run_nanos: u64,
    /// The message of its panic or failure.
    pub(crate) message: Option<String>,
    /// Whether it ran for a caller who had given up waiting.
    pub(crate) was_abandoned: bool,
    /// Whether its panic has no handle to go to.
    pub(crate) is_fatal: bool,
    /// Whether destructors of the user's are still to run: those of its context, or of an unwanted result.
    pub(crate) has_clean_up: bool,
}

impl Ending {
    pub(crate) fn unrun(why: DropReason) -> Self {
        Self::of(why.outcome(), Stamp::default(), 0)
    }

    #[inline]
    fn of(outcome: Outcome, at: Stamp, run_nanos: u64) -> Self {
        Self { outcome, at, run_nanos, message: None, was_abandoned: false, is_fatal: false, has_clean_up: false }
    }
}

/// Whoever runs a task. Both methods are called inside the task's context.
pub(crate) trait Runner {
    /// Called just before the closure. Gives the time that the run counts from.
    fn starting(&mut self) -> Stamp;

    /// Called as soon as the closure has returned.
    fn returned(&mut self) {}

    /// Counts and reports the outcome.
    fn ended(&mut self, ending: Ending);
}

/// A task that has run and been counted, and whose context has been left.
#[must_use = "a tracked task's result is still to be published"]
pub(crate) struct Ran {
    pub(crate) task: Option<Arc<dyn Tracked>>,
    pub(crate) outcome: Outcome,
    /// The panic of a task that has no handle.
    pub(crate) panic: Option<Payload>,
}

/// Runs a task that has been claimed for `run_context`.
#[inline(always)]
pub(crate) fn run(
    body: Body,
    (context, propagators): (Context, &[ContextPropagator]),
    run_context: &RunContext,
    guard: &PanicGuard,
    runner: &mut impl Runner,
) -> Ran {
    if let Context::None = context {
        return run_closure(body, false, run_context, guard, runner);
    }
    let (mut body, mut ran) = (Some(body), None);
    context.within(propagators, guard, || {
        ran = body.take().map(|body| run_closure(body, true, run_context, guard, runner));
    });
    ran.expect("a context calls what it is given")
}

#[inline(always)]
fn run_closure(
    body: Body,
    has_context: bool,
    context: &RunContext,
    guard: &PanicGuard,
    runner: &mut impl Runner,
) -> Ran {
    let start = runner.starting();
    context.begin_run();
    let (verdict, task) = match body {
        Body::Plain(closure) => (catch(|| closure.run()).map_err(Crash::Fatal), None),
        Body::Tracked(task) => (task.run(), Some(task)),
    };
    runner.returned();
    let end = Stamp::now();
    let (outcome, message) = context.end_run();
    let mut ending = Ending { message, has_clean_up: has_context, ..Ending::of(outcome, end, end.nanos_since(start)) };
    let panic = verdict.err().and_then(|crash| note_crash(crash, &mut ending));
    let interest = task.as_ref().map_or(Interest::Wanted, |task| task.control().interest());
    ending.was_abandoned = interest == Interest::Abandoned;
    ending.has_clean_up |= interest != Interest::Wanted;
    let outcome = ending.outcome;
    runner.ended(ending);
    if let Some(task) = task.as_ref().filter(|_| interest != Interest::Wanted) {
        guard.call(|| task.drop_result());
    }
    Ran { task, outcome, panic }
}

#[cold]
fn note_crash(crash: Crash, ending: &mut Ending) -> Option<Payload> {
    let (message, panic) = match crash {
        Crash::Contained(message) => (message, None),
        Crash::Fatal(payload) => (panic_message(&payload).to_owned(), Some(payload)),
    };
    (ending.outcome, ending.message, ending.is_fatal) = (Outcome::Panicked, Some(message), panic.is_some());
    panic
}

/// Frees the closure and the context of a task that has been withdrawn, and then resolves its handle.
#[inline]
pub(crate) fn drop_unrun(task: &dyn Tracked, context: Context, why: DropReason, guard: &PanicGuard) {
    context.discard_after(guard, || guard.discard(task.take_closure(why)));
    task.control().publish(guard);
}
