//! `runtime_blocked`: tokio's workers are kept from their tasks, for long or again and again.

use std::time::Duration;

use super::role::pool_call_in;
use super::thresholds::{FEWEST_BLOCKS, LEAST_BLOCKED, SHORTEST_SPREAD};
use super::{Count, ExecutorEvidence, StacksWanted};
use crate::diagnosis::threads::{main_place, stacks_of, whereabouts};
use crate::diagnosis::thresholds::{JUST_NOW, LATELY, LISTED};
use crate::diagnosis::words::{counted, figure, percent, time};
use crate::diagnosis::{Cause, Finding};
use crate::host_thread::PoolCall;
use crate::label::FindingCode;
use crate::snapshot::{WorkerSample, WorkerSamples};

const MOVE_IT: &str = "Move that call to a pool and await it: pool.submit(move || ..)?.await. Or use its async form.";

pub(in crate::diagnosis) fn runtime_blocked(evidence: &ExecutorEvidence) -> Option<Cause> {
    let (mut finding, weight, call) = held(evidence).or_else(|| adding_up(evidence))?;
    if let Some(call) = call {
        let (what, remedy) = own_call(call);
        finding.summary = format!("{} {what}", finding.summary);
        finding.advice = remedy.to_owned();
    }
    let longest = evidence.past.ticks_within(JUST_NOW).map(|tick| tick.wait).max().unwrap_or_default();
    finding.evidence.push(format!("new tasks wait up to {} to start", time(longest)));
    Some(finding.weighing(weight))
}

pub(super) fn wants_stacks(evidence: &ExecutorEvidence) -> StacksWanted {
    let has_enough = if held_threads(evidence).next().is_some() {
        // On a crowded machine, a thread that computes is often off its core while it is sampled.
        let has_stack =
            |thread: &WorkerSample| stacked(evidence).any(|it| it.worker == thread.worker && it.stack.is_some());
        let is_read = |thread| !evidence.sample.samples_computing || has_stack(thread);
        held_threads(evidence).all(|thread| is_borne_out(evidence, thread) && is_read(thread))
    } else if blocks(evidence).is_some() {
        stacked(evidence).next().is_some()
    } else {
        return StacksWanted::No;
    };
    if has_enough { StacksWanted::Again } else { StacksWanted::Now }
}

fn own_call(call: PoolCall) -> (&'static str, &'static str) {
    match call {
        PoolCall::Join => (
            "A task is blocked in a join of a pool's task.",
            "Await the task's handle, and do not join it. Run a map or a scope inside a task of the pool, and await that.",
        ),
        PoolCall::Block => (
            "A task is blocked in a submit to a full pool, under Rejection::Block.",
            "Await submit_when_room, which waits for room without holding the thread.",
        ),
        PoolCall::CallerRuns => (
            "A task is running a full pool's work, which Rejection::CallerRuns gave back to it.",
            "Await submit_when_room, which leaves the task to the pool. Or reject it, with Rejection::Abort.",
        ),
    }
}

/// Those that the tick's own look found to have been held for long.
fn held_threads<'a>(evidence: &ExecutorEvidence<'a>) -> impl Iterator<Item = &'a WorkerSample> + use<'a> {
    let latest = evidence.past.rounds_since(evidence.sample.at).next_back();
    latest.into_iter().flat_map(|round| &round.busy).filter(|thread| !thread.age.is_zero())
}

fn is_borne_out(evidence: &ExecutorEvidence, thread: &WorkerSample) -> bool {
    let is_it = |other: &WorkerSample| other.worker == thread.worker && !other.age.is_zero();
    let has_it = |round: &WorkerSamples| round.at + thread.age >= evidence.sample.at && round.busy.iter().any(is_it);
    evidence.past.stack_rounds().next_back().is_some_and(has_it)
}

fn held(evidence: &ExecutorEvidence) -> Option<(Finding, f64, Option<PoolCall>)> {
    let ExecutorEvidence { sample, past } = *evidence;
    let threads: Vec<_> = held_threads(evidence).filter(|thread| is_borne_out(evidence, thread)).collect();
    let lasted = threads.iter().map(|thread| thread.age).min()?;
    let count = threads.len().min(sample.stuck.len());
    let since = Vec::from_iter(threads.iter().map(|thread| (thread.worker, sample.at.saturating_sub(thread.age))));
    let places = whereabouts(&since, past.rounds_since(Duration::ZERO), past.stack_rounds());

    let who = match (count, sample.workers) {
        (_, 1) => "The runtime's only worker has".to_owned(),
        (1, all) => format!("1 of {all} workers has"),
        (count, all) => format!("{count} of {all} workers have"),
    };
    let summary = match (places.deed(&time(lasted)), places.list()) {
        (Some(deed), _) => format!("{who} {deed}."),
        (None, Some(list)) if count == threads.len() => format!("{who} been blocked for {}: {list}.", time(lasted)),
        (None, _) => format!("{who} been blocked for {}.", time(lasted)),
    };
    let mut finding = Finding::new(FindingCode::RuntimeBlocked, summary, "");
    let longest = time(sample.stuck.first().copied()?);
    finding.evidence.push(format!("tokio shows a worker that has neither parked nor made progress for {longest}"));
    let named = threads.iter().filter(|thread| thread.activity.is_some()).take(LISTED);
    let named =
        Vec::from_iter(named.map(|thread| format!("{:?} (thread {})", thread.thread, thread.worker))).join(", ");
    if count < threads.len() {
        let list = places.list().map_or_else(String::new, |list| format!(": {list}"));
        finding.evidence.push(format!(
            "{} match, and only {count} can be a blocked worker{list}",
            counted(threads.len(), "thread")
        ));
    }
    finding.evidence.extend((!named.is_empty()).then(|| format!("look at {named}")));
    places.explain(MOVE_IT, &mut finding);
    if places.is_computing() {
        let how = if finding.stacks.is_empty() { sample.how_to_name_the_function() } else { "" };
        finding.advice = format!("Move that work to a pool and await it: pool.submit(move || ..)?.await.{how}");
    } else if !finding.advice.contains(MOVE_IT) {
        finding.advice += " Run what takes that lock on a pool, and await it: pool.submit(move || ..)?.await.";
    }
    let call = sample.looks.last().and_then(|look| look.call).or_else(|| places.stacks().iter().find_map(pool_call_in));
    let call = call.filter(|_| count == threads.len());
    Some((finding, lasted.as_secs_f64() * count as f64, call))
}

/// The looks from the first that found a worker blocked, if there are enough such, and it is not over.
fn blocks<'a>(evidence: &ExecutorEvidence<'a>) -> Option<(&'a [Count], f64)> {
    let sample = evidence.sample;
    let looks = &sample.looks[sample.looks.iter().position(|look| look.blocked > 0)?..];
    let (first, last) = (looks[0].at, looks.iter().rfind(|look| look.blocked > 0)?.at);
    // The first was chosen for being blocked, so it would make the share look higher.
    let mean = sample.blocked_since(first);
    let is_enough = looks.iter().filter(|look| look.blocked > 0).count() >= FEWEST_BLOCKS && mean >= LEAST_BLOCKED;
    (is_enough && last - first >= SHORTEST_SPREAD && sample.was_just_blocked()).then_some((looks, mean))
}

/// Their age is counted from the latest round, since a slow reading can keep the next one back.
fn stacked<'a>(evidence: &ExecutorEvidence<'a>) -> impl Iterator<Item = &'a WorkerSample> + Clone + use<'a> {
    let latest = evidence.past.stack_rounds().next_back().map(|round| round.at).unwrap_or_default();
    evidence.past.stack_rounds().filter(move |round| round.at + LATELY >= latest).flat_map(|round| &round.busy)
}

fn adding_up(evidence: &ExecutorEvidence) -> Option<(Finding, f64, Option<PoolCall>)> {
    let ExecutorEvidence { sample, past } = *evidence;
    let (looks, mean) = blocks(evidence)?;
    stacked(evidence).next()?;
    // One long block is not many short ones, whether it has just ended or its thread is yet to be borne out.
    let blocked = past.rounds_since(looks[0].at).flat_map(|round| &round.busy);
    if 2 * blocked.clone().filter(|thread| !thread.age.is_zero()).count() > blocked.clone().count() {
        return None;
    }
    // A wait that looks like parking is only among the samples that have stacks.
    let place = main_place(blocked.chain(stacked(evidence)), stacked(evidence));
    let place = place.words().map_or_else(String::new, |words| format!(", mostly {words}"));
    let span = time(sample.at - looks[0].at);
    let summary = match sample.workers {
        1 => format!("The runtime's only worker was blocked for {} of the last {span}{place}.", percent(mean)),
        all => format!("On average, {} of {all} workers were blocked in the last {span}{place}.", figure(mean)),
    };
    let mut finding = Finding::new(FindingCode::RuntimeBlocked, summary, MOVE_IT);
    let found = looks.iter().filter(|look| look.blocked > 0);
    finding.evidence.push(format!(
        "short blocks add up: {} of {} samples found a worker that was neither parked nor running",
        found.clone().count(),
        looks.len()
    ));
    finding.stacks = stacks_of(stacked(evidence)).into_iter().take(LISTED).collect();
    let is_main =
        |call: &PoolCall| 2 * found.clone().filter(|look| look.call == Some(*call)).count() > found.clone().count();
    Some((finding, mean, found.clone().filter_map(|look| look.call).find(is_main)))
}
