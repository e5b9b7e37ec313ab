//! `executor_stalled`: new work does not start.

use std::time::Duration;

use super::thresholds::{LATE, STALLED, STARVED};
use super::{ExecutorEvidence, StacksWanted};
use crate::diagnosis::threads::whereabouts;
use crate::diagnosis::words::{counted, time};
use crate::diagnosis::{Cause, Finding};
use crate::label::{ExecutorKind, FindingCode};
use crate::snapshot::WorkerSamples;

fn latest_stacks<'a>(evidence: &ExecutorEvidence<'a>) -> Option<&'a WorkerSamples> {
    let sample = evidence.sample;
    evidence.past.stack_rounds().next_back().filter(|round| round.at + sample.unanswered >= sample.at)
}

pub(super) fn wants_stacks(evidence: &ExecutorEvidence) -> StacksWanted {
    match latest_stacks(evidence) {
        _ if evidence.sample.unanswered + LATE < STALLED => StacksWanted::No,
        Some(_) => StacksWanted::Again,
        None => StacksWanted::Now,
    }
}

pub(in crate::diagnosis) fn executor_stalled(evidence: &ExecutorEvidence) -> Option<Cause> {
    let ExecutorEvidence { sample, past } = *evidence;
    let round = latest_stacks(evidence).filter(|_| sample.unanswered >= STALLED)?;
    let since = sample.at.saturating_sub(sample.unanswered);
    let threads = Vec::from_iter(round.busy.iter().map(|thread| (thread.worker, since)));
    let places = whereabouts(&threads, past.rounds_since(Duration::ZERO), past.stack_rounds());
    if places.is_computing() && sample.threads.cores < STARVED {
        return None;
    }

    let waited = time(sample.unanswered);
    let (what, remedy) = match (sample.kind, sample.dropped) {
        (ExecutorKind::TokioBlocking, _) => (
            format!("Tokio's blocking pool is full, and new work has waited {waited} to start"),
            "Give that call a timeout, and move it to a pool of its own, whose limit holds up nothing else. tokio::fs and \
             name lookups wait for these threads too.",
        ),
        (_, dropped) => (
            if dropped > 0 {
                format!("It has dropped new work for {waited}")
            } else {
                format!("New work has waited {waited} to start")
            },
            "Fix what its threads are blocked on, and make sure that the call has a short enough timeout. Move calls \
             that wait to a pool of their own.",
        ),
    };
    let list = places.list().map_or_else(String::new, |list| format!(". Its threads: {list}"));
    let mut finding = Finding::new(FindingCode::ExecutorStalled, format!("{what}{list}."), "");
    let (seen, moving) = (threads.len(), sample.threads.moving.min(threads.len()));
    finding.evidence.push(match (seen, moving) {
        (0, _) => "none of its threads could be read".to_owned(),
        (_, 0) => format!("of {} read, none has run in the last second", counted(seen, "thread")),
        _ => format!("of {} read, {moving} ran in the last second, so this may be a backlog", counted(seen, "thread")),
    });
    if sample.threads.inferred > 0 {
        let count = sample.threads.inferred;
        finding
            .evidence
            .push(format!("{count} of those never ran a ping, and are known by their name and their stack"));
    }
    places.explain(remedy, &mut finding);
    if places.is_computing() {
        let how = if finding.stacks.is_empty() { sample.how_to_name_the_function() } else { "" };
        finding.advice =
            format!("Give work that computes for long a pool of its own, or look for a loop that does not end.{how}");
    }
    Some(finding.weighing(sample.unanswered.as_secs_f64()))
}
