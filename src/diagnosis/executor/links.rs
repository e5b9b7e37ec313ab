//! Pointing from a finding about threads that wait to the watched executor that they wait for.

use std::sync::Arc;
use std::time::Duration;

use super::ExecutorSample;
use super::thresholds::ONSET_ERROR;
use crate::diagnosis::thresholds::JUST_NOW;
use crate::diagnosis::{Cause, Past};
use crate::label::{ExecutorKind, FindingCode};
use crate::raw::{Activity, FutexKind};
use crate::snapshot::WorkerSample;
use crate::stacks::{Frame, Origin, Stack};

/// Where a thread that is not tokio's sleeps in `Handle::block_on` or a `blocking_recv`.
const WAITING_FOR_TOKIO: &str = "tokio::runtime::park::";

/// A watched executor that has a finding.
#[derive(Clone, Debug)]
pub(crate) struct TroubledExecutor {
    name: Arc<str>,
    code: FindingCode,
    summary: String,
    lasted: Duration,
    /// Part of the name of a function that a thread is in when it waits for this executor.
    sign: Option<String>,
    /// Then it is more likely to suffer from a pool's trouble than to cause it.
    waits_for_a_pool: bool,
}

impl TroubledExecutor {
    pub(crate) fn new(name: Arc<str>, sample: &ExecutorSample, cause: &Cause) -> Self {
        // The library that its threads start in is the one that its callers wait in.
        let library = || {
            let start = cause.finding.stacks.first()?.frames.iter().rfind(|frame| frame.origin != Origin::Std)?;
            let (name, _) = start.function.as_deref().filter(|_| start.origin == Origin::Library)?.split_once("::")?;
            Some(format!("{}::", name.trim_start_matches('<')))
        };
        let looked_for = sample.looks.first().map(|look| sample.at - look.at);
        Self {
            name,
            code: cause.code(),
            summary: cause.summary().to_owned(),
            lasted: sample.stuck.first().copied().or(looked_for).unwrap_or_default().max(sample.unanswered),
            sign: if sample.kind == ExecutorKind::Other { library() } else { Some(WAITING_FOR_TOKIO.to_owned()) },
            waits_for_a_pool: sample.looks.iter().any(|look| look.call.is_some()),
        }
    }

    fn is_awaited_in(&self, stack: &Stack) -> bool {
        let is_sign = |frame: &Frame| {
            frame.function.as_ref().zip(self.sign.as_ref()).is_some_and(|(name, sign)| name.contains(sign))
        };
        stack.frames.iter().take_while(|frame| frame.origin != Origin::Own).any(is_sign)
    }
}

/// `past` is that of the source that has `causes`.
pub(crate) fn point_to_executors(causes: &mut [Cause], past: &Past, executors: &[TroubledExecutor]) {
    for cause in causes.iter_mut().filter(|cause| cause.code().row().has_stacks) {
        let (is_pool, finding) = (cause.code().executors().is_empty(), &mut cause.finding);
        let stack = finding.stacks.first();
        let awaited = |executor: &&TroubledExecutor| stack.is_some_and(|stack| executor.is_awaited_in(stack));
        let line =
            |TroubledExecutor { name, code, summary, .. }: &TroubledExecutor| format!("{name:?} has {code}: {summary}");
        if let Some(first) = executors.iter().find(awaited) {
            let lines = executors.iter().filter(awaited).map(line);
            finding
                .evidence
                .extend(lines.map(|line| format!("they wait for another executor, and the watched {line}")));
            finding.advice = format!("Start with the finding of {:?}. {}", first.name, finding.advice);
        } else if let Some(waited) = wait_for_an_answer(past, stack).filter(|_| is_pool) {
            // A channel does not show who is to send on it, so this says no more than that both are so.
            let fits =
                |executor: &&TroubledExecutor| !executor.waits_for_a_pool && waited <= executor.lasted + ONSET_ERROR;
            let lines = executors.iter().filter(fits).map(line);
            finding
                .evidence
                .extend(lines.map(|line| format!("they wait for another thread, and meanwhile the watched {line}")));
        }
    }
}

/// For how long at most the threads have waited, if most wait on a channel, a future or a condition variable.
fn wait_for_an_answer(past: &Past, stack: Option<&Stack>) -> Option<Duration> {
    let samples = past.rounds_since(past.at().saturating_sub(JUST_NOW)).flat_map(|round| &round.busy);
    let waits = |sample: &&WorkerSample| {
        !sample.waits_for_a_pool
            && matches!(sample.activity, Some(Activity::Futex { kind, .. }) if kind != FutexKind::Lock)
    };
    let is_at_a_lock = stack.and_then(Stack::primitive).is_some_and(|primitive| primitive.is_lock());
    let is_most = 2 * samples.clone().filter(waits).count() > samples.clone().count();
    samples.filter(waits).map(|sample| sample.age).max().filter(|_| is_most && !is_at_a_lock)
}
