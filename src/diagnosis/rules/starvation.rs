//! `cpu_starved`: tasks that cost what they did, and do not get the CPU for it.

use super::change::{Slowdown, Spent, describe_slowdown};
use crate::diagnosis::evidence::{blame, describe_queue, occupants};
use crate::diagnosis::past::{Span, Tick};
use crate::diagnosis::thresholds::starvation::*;
use crate::diagnosis::words::{counted, figure, percent};
use crate::diagnosis::{Cause, Evidence, Finding};
use crate::label::FindingCode;

/// The share of the workers' time in tasks that goes on waiting for a core, if that is not the pool's own doing.
pub(in crate::diagnosis) fn find(evidence: &Evidence, span: &Span, slowed: &[Slowdown]) -> Option<f64> {
    let (used, runnable, cores) = (span.cpu?, span.runnable_share(|_| true)?, evidence.cpu.cores);
    let waiting = runnable - used / span.busy();
    let is_starved = match (slowed.first(), usual_cores(span)) {
        // A pool that gets more CPU than ever has been asked for more, and its workers are in each other's way.
        (Some(slowed), Some(usual)) => {
            slowed.spent == Spent::WaitingForACore
                && (cores.is_throttled || used <= MORE_THAN_USUAL.0 * usual + MORE_THAN_USUAL.1)
        }
        (None, Some(_)) => cores.is_throttled && waiting >= WAITING_SHARE,
        (_, None) => {
            let could_use = (runnable * span.busy()).min(cores.count as f64);
            let has_lasted = evidence.past.lasted(Tick::is_costly) >= SHORTEST_WITHOUT_BASELINE;
            has_lasted && waiting >= WAITING_SHARE && (cores.is_throttled || used <= MOST_RECEIVED * could_use)
        }
    };
    is_starved.then_some(waiting)
}

fn usual_cores(span: &Span) -> Option<f64> {
    span.loads.iter().map(|load| load.usual.map(|usual| usual.per_second * usual.cpu)).sum()
}

pub(in crate::diagnosis) fn cpu_starved(evidence: &Evidence) -> Option<Cause> {
    let (span, slowed) = evidence.trouble.map(|trouble| (&trouble.span, &trouble.slowed[..]))?;
    let waiting = find(evidence, span, slowed)?;
    let (pool, cores, share) = (evidence.pool, evidence.cpu.cores, percent(waiting));
    let (summary, advice) = match cores.quota.filter(|_| cores.is_throttled) {
        Some(quota) => (
            format!(
                "The process is throttled at its CPU quota of {} cores, and tasks wait for a core {share} of the time.",
                (quota * 100.0).round() / 100.0
            ),
            "Raise the quota, or find what else in the cgroup uses it up.",
        ),
        None => (
            format!("The tasks wait for a core {share} of the time: other threads or processes have the CPU."),
            "Find what else runs on those CPUs, and check the workers' affinity and priority.",
        ),
    };
    let usual =
        usual_cores(span).map_or_else(String::new, |usual| format!(", where they usually use {}", figure(usual)));
    let got = format!(
        "the workers may run on {}, and get {} cores{usual}",
        counted(cores.count, "CPU"),
        figure(span.cpu.unwrap_or(0.0))
    );
    let slower =
        slowed.first().map(|slowed| format!("{}, and need no more CPU than they did", describe_slowdown(slowed)));
    let finding = Finding {
        code: FindingCode::CpuStarved,
        summary,
        evidence: slower.into_iter().chain([got]).chain(describe_queue(pool)).collect(),
        culprits: match slowed {
            [] => occupants(pool),
            _ => blame(pool, slowed.iter().map(|slowed| &*slowed.load.now.name)),
        },
        advice: format!("{advice} The tasks are not to blame, and more threads would not help."),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    };
    Some(finding.weighing(waiting))
}
