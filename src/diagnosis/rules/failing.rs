//! `tasks_failing`.

use std::time::Duration;

use super::faults;
use crate::diagnosis::evidence::{LISTED, blame};
use crate::diagnosis::past::{Load, Message, RECENT, Span, fails_far_more};
use crate::diagnosis::words::{percent, seconds};
use crate::diagnosis::{Cause, Evidence, Finding, FindingCode};

const FEWEST_FAILURES: u32 = 5;
/// A handful that fail together are an accident.
const SHORTEST_STORM: f64 = 0.75;
/// With no baseline, only a name whose every task fails is plainly wrong, and only once that has lasted.
const SHORTEST_WITHOUT_BASELINE: f64 = 3.0;

pub(in crate::diagnosis) fn tasks_failing(evidence: &Evidence) -> Option<Cause> {
    let Evidence { pool, past, .. } = *evidence;
    let span = Span::of(pool, past, RECENT, |tick| tick.is_failing)?;
    let is_failing = |load: &&Load| {
        let failing_ticks =
            || load.past.flows().zip(past.ticks()).filter(|(flow, _)| flow.failed > 0).map(|(_, tick)| tick);
        let (last, first) = (failing_ticks().next().map(|tick| tick.at), failing_ticks().last().map(|tick| tick.at));
        let lasted = last.zip(first).map_or(0.0, |(last, first)| (last - first).as_secs_f64());
        let is_going_on = last.is_some_and(|last| past.at() - last <= Duration::from_millis(1_500));
        let all_fail = load.past.failures_in_a_row >= FEWEST_FAILURES;
        let is_unusual = match load.usual.filter(|usual| usual.runs >= 1.0) {
            Some(usual) => {
                let is_sure = load.flow.failed >= FEWEST_FAILURES && fails_far_more(&load.flow, &usual);
                let is_long_run = all_fail && usual.failure_share.powf(load.past.failures_in_a_row.into()) < 1e-4;
                lasted >= SHORTEST_STORM && span.seconds >= SHORTEST_STORM && (is_sure || is_long_run)
            }
            None => all_fail && load.flow.failed == load.flow.finished && lasted >= SHORTEST_WITHOUT_BASELINE,
        };
        let is_told = pool.troubled_jobs.iter().any(|job| job.name == load.now.name && faults::is_failing(job));
        is_unusual && is_going_on && !is_told
    };
    let mut failing: Vec<_> = span.loads.iter().filter(is_failing).collect();
    failing.sort_by_key(|load| std::cmp::Reverse(load.flow.failed));
    let worst = failing.first()?;

    let new = || past.messages().iter().filter(|message| !message.is_routine);
    let first = new().next();
    let of_culprit = |message: &&Message| failing.iter().any(|load| load.now.name == message.failure.name);
    let commonest = past.messages().iter().filter(of_culprit).rev().max_by_key(|message| message.failure.count);
    let is_quoted =
        |message: &Message| [first, commonest].into_iter().flatten().any(|known| std::ptr::eq(known, message));
    let quote = |which: &str, Message { failure, .. }: &Message| {
        format!("{which}, from {:?}: {:?}", failure.name, failure.message)
    };
    let messages = match first.zip(commonest) {
        Some((first, commonest)) if std::ptr::eq(first, commonest) => {
            vec![quote("the first message and the commonest", first)]
        }
        _ => first
            .map(|first| quote("the first message", first))
            .into_iter()
            .chain(commonest.map(|most| quote("the commonest", most)))
            .collect(),
    };
    let next = new().find(|message| !is_quoted(message)).map(|message| quote("also early", message));
    let share = |load: &Load| f64::from(load.flow.failed) / f64::from(load.flow.finished.max(1));
    let describe = |load: &&Load| {
        let usual = load.usual.filter(|usual| usual.runs >= 1.0).map(|usual| match usual.failure_share {
            ..0.005 => ", where next to none usually do".to_owned(),
            share => format!(", where {} usually do", percent(share)),
        });
        format!("{} of {:?} tasks fail or panic{}", percent(share(load)), load.now.name, usual.unwrap_or_default())
    };
    let count = format!("{} of {} in the last {}", worst.flow.failed, worst.flow.finished, seconds(span.seconds));
    let finding = Finding {
        code: FindingCode::TasksFailing,
        summary: describe(worst) + ".",
        evidence: messages
            .into_iter()
            .chain(next)
            .chain([count])
            .chain(failing.iter().take(LISTED).skip(1).map(describe))
            .collect(),
        culprits: blame(pool, failing.iter().map(|load| &*load.now.name)),
        advice: "Begin with the first message: the later failures may only follow from it, as after a poisoned lock."
            .into(),
        suggested_threads: None,
    };
    Some(Cause { finding, weight: f64::from(worst.flow.failed) * share(worst) })
}
