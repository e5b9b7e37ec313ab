//! `never_grows` and the three kinds of saturation: that a pool cannot keep up, whatever the cause.

use std::time::Duration;

use super::pressure::{Pressure, advise_shedding};
use super::stuck::stuck_tasks;
use crate::diagnosis::evidence::{blame, describe_queue, occupants};
use crate::diagnosis::past::Span;
use crate::diagnosis::sizing::is_computing;
use crate::diagnosis::threads::{main_place, stacks_of};
use crate::diagnosis::thresholds::LISTED;
use crate::diagnosis::thresholds::saturation::{ALWAYS_BUSY, BRIEF_WAIT, SAMPLED};
use crate::diagnosis::words::{figure, percent, seconds};
use crate::diagnosis::{Cause, Culprit, Evidence, Finding, Size};
use crate::label::FindingCode;
use crate::snapshot::Snapshot;

/// Whether watching the workers might show one of these. It needs the snapshot's detail.
pub(crate) fn looks_overloaded(pool: &Snapshot) -> bool {
    queues_below_maximum(pool) || Pressure::suspected(pool).is_some()
}

fn queues_below_maximum(pool: &Snapshot) -> bool {
    pool.waiting() > 0 && pool.config.reachable_threads().max(pool.threads) < pool.config.max_threads
}

pub(in crate::diagnosis) fn is_capped(pool: &Snapshot) -> bool {
    queues_below_maximum(pool) && pool.oldest_wait >= BRIEF_WAIT
}

/// The workers as they were just watched.
fn watched<'a>(evidence: &Evidence<'a>) -> Option<Span<'a>> {
    // A moment of refusals may end between two tasks. A pool that is idle after a second of them has caught up.
    let has_caught_up = evidence.pool.is_idle() && evidence.watched_for >= SAMPLED;
    evidence.watched().filter(|_| !has_caught_up)
}

/// If none is left to do work, no size would change that.
fn has_a_worker(evidence: &Evidence) -> bool {
    stuck_tasks(evidence).len() < evidence.pool.threads
}

pub(in crate::diagnosis) fn never_grows(evidence: &Evidence) -> Option<Cause> {
    let pool = Some(evidence.pool).filter(|pool| is_capped(pool))?;
    let span = watched(evidence).filter(|_| has_a_worker(evidence))?;
    if Pressure::confirmed(pool, &span).is_none() && span.occupancy().busy_share() < ALWAYS_BUSY {
        return None;
    }
    let (core, max, reachable) = (pool.config.core_threads, pool.config.max_threads, pool.config.reachable_threads());
    let mut finding = Finding::new(
        FindingCode::NeverGrows,
        format!("Work is queueing, but the pool stays at {reachable} of its {max} threads."),
        "Set Growth::BeforeQueueing or Growth::Adaptive, or bound the queue.",
    );
    finding.evidence = vec![
        format!("core_threads is {core} and max_threads is {max}, but the queue is unbounded"),
        "a pool grows past its core size only when its queue is full".into(),
    ];
    finding.evidence.extend(describe_queue(pool));
    Some(with_occupants(evidence, finding).sized_if("Or"))
}

pub(in crate::diagnosis) fn saturated_cpu(evidence: &Evidence) -> Option<Cause> {
    let (what, advice) = match (evidence.pool.threads as f64) < evidence.cpu.cores.available() {
        true => (", and its tasks are computing", "Threads help only up to the number of cores."),
        false => (", and its tasks are computing: more threads will not help", "Or give the process more cores."),
    };
    let advice = format!("Make the tasks cheaper, or send fewer of them. {advice}");
    let finding = overload(evidence, Some(true), FindingCode::SaturatedCpu, what, &advice)?;
    Some(finding.sized_if("If the other cores are free"))
}

pub(in crate::diagnosis) fn saturated_blocked(evidence: &Evidence) -> Option<Cause> {
    let (what, advice) = (", and its tasks are waiting, not computing", "Speed up what they wait for, or send fewer.");
    let finding = overload(evidence, Some(false), FindingCode::SaturatedBlocked, what, advice)?;
    Some(finding.sized_if("If it can take more at once"))
}

pub(in crate::diagnosis) fn saturated(evidence: &Evidence) -> Option<Cause> {
    let advice = "Find what the tasks spend their time on, or send fewer.";
    Some(overload(evidence, None, FindingCode::Saturated, "", advice)?.sized_if("If they mostly wait"))
}

/// The finding, if the pool is overloaded and that much is known of whether its tasks are `computing`.
fn overload(
    evidence: &Evidence,
    computing: Option<bool>,
    code: FindingCode,
    what: &str,
    advice: &str,
) -> Option<Cause> {
    let Evidence { pool, past, cpu, .. } = *evidence;
    Pressure::suspected(pool)?;
    let is_of_this_kind = |span: &Span| is_computing(pool, span, cpu.cores) == computing && has_a_worker(evidence);
    let span = watched(evidence).filter(is_of_this_kind)?;
    let (pressure, occupancy) = (Pressure::confirmed(pool, &span)?, span.occupancy());
    let is_catching_up = evidence.trouble.is_some_and(|trouble| trouble.size == Size::Enough) && pool.waiting() > 0;
    let state = match () {
        () if pressure.sheds_load() => "sheds what it cannot serve in time",
        () if is_catching_up => "is working off a backlog",
        () => "cannot keep up",
    };
    let mut finding = Finding::new(code, format!("The pool {state}{what}."), advice);
    advise_shedding(pool, &mut finding);
    finding.evidence.extend(pressure.describe(pool));
    let (threads, busy) = (pool.threads, percent(occupancy.busy_share()));
    finding.evidence.push(format!("workers: {threads}, busy {busy} of a {} sample", seconds(span.seconds)));
    finding.evidence.extend(occupancy.computing_share().map(|share| {
        let (share, used, cores) = (percent(share), figure(span.cpu.unwrap_or(0.0)), figure(cpu.cores.available()));
        format!("tasks were on a core or waiting for one {share} of the time, and used {used} of {cores} cores")
    }));
    let place = main_place(span.samples(), past.stacked());
    finding.evidence.extend(
        place
            .words()
            .filter(|_| place.has_function() || computing == Some(false))
            .map(|words| format!("they are mostly {words}")),
    );
    Some(with_occupants(evidence, finding))
}

fn with_occupants(evidence: &Evidence, mut finding: Finding) -> Cause {
    let Evidence { pool, past, .. } = *evidence;
    finding.culprits = occupants_or_last_seen(evidence);
    finding.stacks = stacks_of(past.stack_rounds().next_back().into_iter().flat_map(|round| &round.busy));
    finding.stacks.truncate(LISTED);
    finding.weighing(pool.oldest_wait.max(pool.oldest_run()).as_secs_f64())
}

/// A pool with no queue may be caught between two tasks.
fn occupants_or_last_seen(evidence: &Evidence) -> Vec<Culprit> {
    let last_seen = || evidence.past.rounds_since(Duration::ZERO).rev().find_map(|round| round.busy.first());
    Some(occupants(evidence.pool))
        .filter(|occupants| !occupants.is_empty())
        .unwrap_or_else(|| blame(evidence.pool, last_seen().map(|sample| &*sample.task)))
}
