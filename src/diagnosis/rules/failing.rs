//! `tasks_failing`.

use std::time::Duration;

use super::faults;
use crate::diagnosis::evidence::{blame, describe_failure};
use crate::diagnosis::past::{Load, Message, NamePast, Span, fails_far_more};
use crate::diagnosis::thresholds::failures::*;
use crate::diagnosis::thresholds::{A_MOMENT_AGO, LISTED, RECENT};
use crate::diagnosis::words::{percent, seconds, time};
use crate::diagnosis::{Cause, Evidence, Finding, Past};
use crate::label::FindingCode;
use crate::snapshot::Snapshot;
use crate::sort::Sort;

/// Runs that end by timing out fail in waves. Between those, the next runs are on their way to the same end.
fn awaits_a_wave(pool: &Snapshot, past: &Past, name: &NamePast) -> bool {
    let is_running = pool.named(&name.name).is_some_and(|now| now.running > 0);
    name.series.is_some_and(|series| is_running && (past.at() - series.end).as_secs_f64() <= NEXT_WAVE * series.run)
}

pub(in crate::diagnosis) fn is_between_waves(pool: &Snapshot, past: &Past) -> bool {
    past.names()
        .iter()
        .any(|name| name.series.is_some_and(|all| all.count >= FEWEST) && awaits_a_wave(pool, past, name))
}

fn is_failing(pool: &Snapshot, past: &Past, span: &Span, load: &Load) -> bool {
    let failing_ticks =
        || load.past.flows().zip(past.ticks()).filter(|(flow, _)| flow.failed > 0).map(|(_, tick)| tick.at);
    let (last, first) = (failing_ticks().next(), failing_ticks().last());
    let is_going_on = last.is_some_and(|last| past.at() - last <= A_MOMENT_AGO) || awaits_a_wave(pool, past, load.past);
    let series = load.past.series.filter(|series| series.count >= FEWEST);
    let series = series.map(|series| (series.count, (series.end - series.start).as_secs_f64()));
    let is_unusual = match load.usual.filter(|usual| usual.runs >= 1.0) {
        Some(usual) => {
            let lasted = last.zip(first).map_or(0.0, |(last, first)| (last - first).as_secs_f64()).min(span.seconds);
            lasted >= SHORTEST_STORM && load.flow.failed >= FEWEST && fails_far_more(&load.flow, &usual)
                || series.is_some_and(|(count, lasted)| {
                    lasted >= SHORTEST_STORM && usual.failure_share.powf(count.into()) < UNLIKELY
                })
        }
        None => series.is_some_and(|(_, lasted)| lasted >= SHORTEST_WITHOUT_BASELINE),
    };
    let is_told = pool.troubled_jobs.iter().any(|job| job.name == load.now.name && faults::is_failing(job));
    is_unusual && is_going_on && !is_told
}

pub(in crate::diagnosis) fn tasks_failing(evidence: &Evidence) -> Option<Cause> {
    let Evidence { pool, past, .. } = *evidence;
    let between_waves = || is_between_waves(pool, past).then(|| Span::of(pool, past, RECENT, |_| true))?;
    let span = Span::of(pool, past, RECENT, |tick| tick.is_failing).or_else(between_waves)?;
    let is_failing = |load: &&Load| is_failing(pool, past, &span, load);
    let mut failing: Vec<_> = span.loads.iter().filter(is_failing).collect();
    failing.order_by_key(|load| std::cmp::Reverse(load.flow.failed));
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
    // A message is forgotten sooner than a wave of long timeouts returns.
    let latest = describe_failure(past, &worst.now.name, Duration::MAX).filter(|_| messages.is_empty());
    let next = new().find(|message| !is_quoted(message)).map(|message| quote("also early", message));
    let share = |load: &Load| match load.flow.finished {
        0 => 1.0,
        finished => f64::from(load.flow.failed) / f64::from(finished),
    };
    let describe = |load: &&Load| {
        let usual = load.usual.filter(|usual| usual.runs >= 1.0).map(|usual| match usual.failure_share {
            ..0.005 => ", where next to none usually do".to_owned(),
            share => format!(", where {} usually do", percent(share)),
        });
        format!("{} of {:?} tasks fail or panic{}", percent(share(load)), load.now.name, usual.unwrap_or_default())
    };
    let (failed, count) = match worst.past.series.filter(|series| series.count > worst.flow.failed) {
        Some(all) => (all.count, format!("the last {} in a row, over {}", all.count, time(all.end - all.start))),
        None => {
            let (failed, finished) = (worst.flow.failed, worst.flow.finished);
            (failed, format!("{failed} of {finished} in the last {}", seconds(span.seconds)))
        }
    };
    let advice = match messages.len() + usize::from(next.is_some()) {
        0 | 1 => "Fix what the message names.",
        _ => "Begin with the first message: the later failures may only follow from it, as after a poisoned lock.",
    };
    let finding = Finding {
        code: FindingCode::TasksFailing,
        summary: describe(worst) + ".",
        evidence: messages
            .into_iter()
            .chain(next)
            .chain(latest)
            .chain([count])
            .chain(failing.iter().take(LISTED).skip(1).map(describe))
            .collect(),
        culprits: blame(pool, failing.iter().map(|load| &*load.now.name)),
        advice: advice.into(),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    };
    Some(finding.weighing(f64::from(failed) * share(worst)))
}
