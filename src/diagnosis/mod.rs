//! Saying what is wrong with a pool, and what size it should have.
//!
//! All of it is pure: functions of [`Evidence`], which is a snapshot and the pool's [`Past`]. Nothing here reads a clock,
//! a lock or the OS. The monitor gathers the evidence, and keeps what is found.

mod adaptive;
mod evidence;
mod finding;
mod past;
mod rules;
mod sample;
mod sizing;
#[cfg(test)]
mod tests;
mod words;

use std::time::Duration;

pub(crate) use adaptive::Controller;
pub(crate) use evidence::Evidence;
pub use finding::{Culprit, Finding};
pub(crate) use past::{Flow, Past, Tick};
use past::{RECENT, Span};
use rules::change::{self, Spent};
pub(crate) use rules::saturation::needs_sample;
use rules::{bursts, contention, deadlock, failing, faults, holding, saturation, stall, starvation, waste};
pub(crate) use sample::Sample;
pub(crate) use sizing::Size;

use crate::config::Growth;
use crate::label::{FindingCode, RunState};
use crate::snapshot::Snapshot;

/// Trouble is given a cause once there has been this much of it. Less cannot be told from the calm before it.
const SHORTEST_TROUBLE: Duration = Duration::from_millis(1_200);
/// With no history, a backlog this old stands in for that.
const OLD_BACKLOG: Duration = Duration::from_secs(3);

/// A finding, and how bad it is beside others of its code.
#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub(crate) finding: Finding,
    pub(crate) weight: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    pub(crate) causes: Vec<Cause>,
    pub(crate) size: Size,
}

/// Whether the rules could find anything, which decides whether the snapshot's detail is read.
pub(crate) fn needs_judging(pool: &Snapshot, past: &Past) -> bool {
    let is_eventful = |tick: &Tick| {
        !tick.is_well()
            || tick.holds_callers
            || tick.flow.abandoned > 0
            || tick.flow.limited > 0
            || tick.first_runs > 0 && pool.totals.retired > 0
    };
    needs_looks(pool, past)
        || pool.config.growth == Growth::Adaptive && pool.size > pool.config.core_threads
        || past.ticks_within(2 * RECENT).any(is_eventful)
        || pool
            .names
            .iter()
            .any(|name| name.held > 0 || name.running > 0 && name.oldest_running >= pool.config.stuck_after)
        || pool.spawn_failures.is_some()
        || pool.troubled_jobs.iter().any(faults::is_failing)
        || pool.state != RunState::Running
        || pool.running() > 1 && pool.names.iter().any(|name| name.oldest_running >= Duration::from_secs(1))
}

/// Whether it is worth asking the OS what the workers are doing.
pub(crate) fn needs_looks(pool: &Snapshot, past: &Past) -> bool {
    let is_adapting = pool.config.growth == Growth::Adaptive;
    past.ticks_within(Duration::from_secs(1)).any(|tick| tick.is_costly() || is_adapting && tick.is_behind)
        || stall::is_suspected(pool, past)
        || saturation::is_capped(pool)
}

/// A circle of waits that the pool is part of. It needs no past.
pub(crate) fn deadlock(evidence: &Evidence) -> Option<Finding> {
    deadlock::deadlock(evidence)
}

/// The findings that rest on the pool's past, and the size that would cure it.
pub(crate) fn causes(evidence: &Evidence, is_deadlocked: bool) -> Verdict {
    let mut verdict = Verdict::default();
    let (bursts, churn) = (bursts::bursts(evidence), waste::thread_churn(evidence));
    let mut stop = stall::shutdown_held(evidence).or_else(|| stall::stalled(evidence).filter(|_| !is_deadlocked));
    let no_cure = match (&stop, &bursts, &churn) {
        _ if is_deadlocked => Some("they would only put the deadlock off"),
        (Some(_), ..) => Some("nothing is finishing"),
        (_, Some(_), _) => Some("the workers have time to spare between the bursts"),
        (.., Some(_)) => Some("the time goes on starting threads"),
        _ => None,
    };
    if let Some(span) = troubled_span(evidence).filter(|_| !is_deadlocked) {
        let explained =
            Explained { is_stopped: stop.is_some(), has_bursts: bursts.is_some(), has_churn: churn.is_some() };
        verdict = slowness(evidence, &span, explained, no_cure);
    } else if let Some(reason) = no_cure {
        verdict.size = Size::Obstructed(reason);
    }
    // Workers that get no CPU finish nothing either.
    let is_starved = verdict.causes.iter().any(|cause| cause.finding.code == FindingCode::CpuStarved);
    stop.take_if(|stop| is_starved && stop.finding.code == FindingCode::Stalled);
    let callers = holding::callers_held(evidence).filter(|_| !is_deadlocked);
    let others = [failing::tasks_failing(evidence), waste::work_abandoned(evidence), holding::held_back(evidence)];
    verdict.causes.extend([stop, bursts, churn, callers].into_iter().chain(others).flatten());
    verdict
}

/// The time since trouble with the pool's speed began, if there has been enough of it and it is not over.
fn troubled_span<'a>(&Evidence { pool, past, .. }: &Evidence<'a>) -> Option<Span<'a>> {
    let has_lasted = past.lasted(Tick::is_costly) >= SHORTEST_TROUBLE || pool.oldest_wait >= OLD_BACKLOG;
    let is_going_on = past.ticks_within(Duration::from_secs(1)).any(Tick::is_costly);
    Span::of(pool, past, RECENT, Tick::is_costly).filter(|_| has_lasted && is_going_on)
}

/// Findings that account for long runs or a full queue in their own way.
#[derive(Clone, Copy)]
struct Explained {
    is_stopped: bool,
    has_bursts: bool,
    has_churn: bool,
}

/// Why the pool is too slow. A lock and a lack of CPU each make runs longer, so they are looked for first.
fn slowness(evidence: &Evidence, span: &Span, explained: Explained, no_cure: Option<&'static str>) -> Verdict {
    let Evidence { pool, past, .. } = *evidence;
    let harmed_ticks = past.ticks().take(span.ticks).filter(|tick| tick.is_harmed).count();
    let mut slowed = change::slowdowns(evidence, span, harmed_ticks > 0);
    // Beside bursts, which are the news, only a gross slowdown is worth telling.
    slowed.retain(|slowed| !explained.has_churn && (!explained.has_bursts || slowed.ratio >= 3.0));
    let is_overloaded = 10 * harmed_ticks >= 7 * span.ticks && span.seconds >= 1.0 && !explained.has_bursts;
    let surged = if is_overloaded { change::surges(evidence, span, &slowed) } else { Vec::new() };
    let is_silent =
        explained.is_stopped || stall::silence(pool, past) >= Duration::from_secs(1) && span.flow.finished == 0;
    let resource = contention::find(span, !slowed.is_empty()).filter(|_| !is_silent);
    let starved = starvation::find(evidence, span, &slowed).filter(|_| resource.is_none());

    let size = match no_cure {
        Some(reason) => Size::Obstructed(reason),
        None if resource.is_some() => Size::Obstructed("the workers already wait for each other"),
        None if starved.is_some() => Size::Obstructed("the workers already wait for a core"),
        None if harmed_ticks == 0 => Size::NoCure("no task is waiting for a worker"),
        None => Size::measure(evidence, span),
    };
    let mut causes = Vec::from_iter(change::load_surged(evidence, span, &surged, &size));
    if let Some(resource) = resource {
        causes.push(contention::contended(evidence, span, resource, &slowed));
    } else if let Some(waiting) = starved {
        causes.push(starvation::cpu_starved(evidence, span, waiting, &slowed));
    } else if !is_silent {
        // Runs that wait for a core that their own pool has taken are a symptom.
        slowed.retain(|slowed| slowed.spent != Spent::WaitingForACore && !slowed.is_beside_the_point(&surged));
        // The runs that a stall held up all end at once, and look like a slowdown that is already over.
        slowed.retain(|slowed| !(evidence.has_stalled && slowed.is_over()));
        causes.extend(change::tasks_slowed(evidence, span, &slowed, &size));
    }
    Verdict { causes, size }
}

/// The findings that one snapshot shows, with a sample of the workers if the pool looks overloaded.
pub(crate) fn symptoms(evidence: &Evidence, sample: Option<&Sample>, size: &Size, is_deadlocked: bool) -> Vec<Finding> {
    let pool = evidence.pool;
    let spawn = faults::spawn_failing(pool);
    let stuck = faults::stuck_task(pool).filter(|_| !is_deadlocked);
    // Each of these explains a backlog, and advice on the pool's size would lead away from it.
    let is_explained = is_deadlocked || spawn.is_some() || faults::stuck_tasks(pool).len() >= pool.threads;
    let saturation = sample.filter(|_| !is_explained).map(|sample| saturation::findings(evidence, sample, size));
    [spawn, stuck]
        .into_iter()
        .flatten()
        .chain(saturation.into_iter().flatten())
        .chain(faults::schedule_failing(pool))
        .collect()
}
