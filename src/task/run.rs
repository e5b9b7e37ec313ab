//! The steps of a task's end that run user code: its closure, and the destructors of what it leaves.
//!
//! A worker, a caller and a task that helps its own pool all run tasks through [`run`]. Every task that does not run is
//! freed by [`drop_unrun`]. `engine::completion` has the order of all the steps.

use super::{Attachments, Body, Context, ContextPropagator, Crash, DropReason, Interest, RunContext, Tracked};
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
    pub(crate) message: Option<Box<str>>,
    /// Whether it ran for a caller who had given up waiting.
    pub(crate) was_abandoned: bool,
    /// Whether its panic has no handle to go to.
    pub(crate) is_fatal: bool,
    /// Whether destructors of the user's are still to run: those of its context, or of an unwanted result.
    pub(crate) has_clean_up: bool,
}

impl Ending {
    pub(crate) fn unrun(why: DropReason) -> Self {
        let (outcome, at) = (why.outcome(), Stamp::default());
        Self { outcome, at, run_nanos: 0, message: None, was_abandoned: false, is_fatal: false, has_clean_up: false }
    }
}

/// Whoever runs a task. `starting` and `ended` are called inside the task's context.
pub(crate) trait Runner {
    fn now(&self) -> Stamp;

    /// Called just before the closure. Gives the time that the run counts from.
    fn starting(&mut self) -> Stamp;

    /// Counts and reports the outcome.
    fn ended(&mut self, ending: Ending);
}

/// Runs a task that has been claimed for `run_context`. Gives its outcome, and its panic if it has no handle. The result of
/// a tracked task is still to be published.
#[inline(always)]
pub(crate) fn run(
    body: &mut Body,
    (attachments, propagators): (Option<&mut Attachments>, &[ContextPropagator]),
    run_context: &RunContext,
    guard: &PanicGuard,
    runner: &mut impl Runner,
) -> (Outcome, Option<Payload>) {
    let Some(attachments) = attachments.filter(|attachments| attachments.has_context()) else {
        return run_closure(body, false, run_context, guard, runner);
    };
    let mut ran = (Outcome::Succeeded, None);
    let context = std::mem::take(attachments).into_context();
    context.within(propagators, guard, || ran = run_closure(body, true, run_context, guard, runner));
    ran
}

#[inline(always)]
fn run_closure(
    body: &mut Body,
    has_context: bool,
    context: &RunContext,
    guard: &PanicGuard,
    runner: &mut impl Runner,
) -> (Outcome, Option<Payload>) {
    let start = runner.starting();
    context.begin_run();
    let (verdict, task) = match body {
        Body::Plain(closure) => (catch(|| closure.run_in_place()).map_err(Crash::fatal), None),
        Body::Tracked(task) => (task.run(), Some(&**task)),
    };
    let (mut outcome, mut message) = context.end_run(guard);
    let at = runner.now();
    let mut panic = None;
    if let Err(crash) = verdict {
        (outcome, (message, panic)) = (Outcome::Panicked, describe(*crash));
    }
    let interest = task.map_or(Interest::Wanted, |task| task.control().interest());
    runner.ended(Ending {
        outcome,
        at,
        run_nanos: at.nanos_since(start),
        message,
        was_abandoned: interest == Interest::Abandoned,
        is_fatal: panic.is_some(),
        has_clean_up: has_context || interest != Interest::Wanted,
    });
    if let Some(task) = task.filter(|_| interest != Interest::Wanted) {
        guard.call(|| task.drop_result());
    }
    (outcome, panic)
}

#[cold]
fn describe(crash: Crash) -> (Option<Box<str>>, Option<Payload>) {
    match crash {
        Crash::Contained(message) => (Some(message), None),
        Crash::Fatal(payload) => (Some(panic_message(&payload).into()), Some(payload)),
    }
}

/// Calls `report` in the span of a task that has been withdrawn, frees its closure and its context, and then resolves its
/// handle.
pub(crate) fn drop_unrun(
    task: &dyn Tracked,
    context: Context,
    why: DropReason,
    guard: &PanicGuard,
    report: impl FnOnce(),
) {
    context.discard_after(guard, || {
        report();
        guard.call(|| task.drop_closure(why));
    });
    task.control().publish(guard);
}
