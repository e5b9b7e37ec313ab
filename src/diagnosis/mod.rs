//! Saying what is wrong with a pool or a watched [`executor`], and what size a pool should have.
//!
//! ```text
//! samples ──▶ Past ──▶ Evidence ──▶ rules ──▶ precedence ──▶ findings, and one size for all of them
//! ```
//!
//! All of it is pure: nothing here reads a clock, a lock or the OS. The monitor takes the samples and keeps what is
//! found. [`threads`] has the reasoning that needs only samples of threads, and knows of no queue and no settings.

mod adaptive;
mod evidence;
pub(crate) mod executor;
mod finding;
mod memory;
mod past;
mod precedence;
mod rules;
mod sizing;
#[cfg(test)]
mod tests;
mod threads;
pub(crate) mod thresholds;
mod trouble;
mod words;

pub(crate) use adaptive::Controller;
pub(crate) use evidence::Evidence;
pub(crate) use finding::{Cause, publish};
pub use finding::{Culprit, Finding};
pub(crate) use memory::Memory;
pub use past::HeavyTenant;
pub(crate) use past::{Flow, Past, TenantTotals, Tick};
use precedence::Rule;
pub(crate) use precedence::{resolve, size_beside};
pub(crate) use rules::saturation::looks_overloaded;
use rules::{failing, faults, saturation, stall, stuck, tenants};
pub(crate) use sizing::Size;
pub(crate) use threads::{Occupancy, awaited_locks, stacks_of};
use thresholds::{JUST_NOW, LATELY};
use trouble::Trouble;

use crate::config::Growth;
use crate::label::RunState;
use crate::snapshot::Snapshot;

#[derive(Debug, Default)]
pub(crate) struct Diagnosis {
    /// In order of rank.
    pub(crate) causes: Vec<Cause>,
    /// What the figures say of more threads, whatever the findings say against them.
    pub(crate) size: Size,
}

/// Runs every rule.
pub(crate) fn judge(evidence: &Evidence) -> Diagnosis {
    let trouble = Trouble::of(evidence);
    let causes = run_rules(&Evidence { trouble: trouble.as_ref(), ..*evidence }, |_| true);
    Diagnosis { causes, size: trouble.map(|trouble| trouble.size).unwrap_or_default() }
}

/// Runs the rules that one moment can satisfy.
pub(crate) fn judge_the_moment(evidence: &Evidence) -> Vec<Cause> {
    run_rules(evidence, |row| row.shows_at_once)
}

/// Runs the rules for its kind of executor.
pub(crate) fn judge_executor(evidence: &executor::ExecutorEvidence) -> Vec<Cause> {
    let run = |row: &precedence::Row| match row.rule {
        Rule::Executor(kinds, rule) if kinds.contains(&evidence.sample.kind) => rule(evidence),
        _ => None,
    };
    let mut causes = precedence::TABLE.iter().filter_map(run).collect();
    resolve(&mut causes);
    causes
}

fn run_rules(evidence: &Evidence, is_wanted: fn(&precedence::Row) -> bool) -> Vec<Cause> {
    let rows = precedence::TABLE.iter().filter(|row| is_wanted(row));
    let mut causes: Vec<_> =
        rows.filter_map(|row| if let Rule::Pool(rule) = row.rule { rule(evidence) } else { None }).collect();
    resolve(&mut causes);
    if !causes.is_empty() {
        let heaviest = tenants::heaviest(evidence);
        causes.iter_mut().for_each(|cause| cause.finding.tenants.clone_from(&heaviest));
    }
    if let Some(pause) = evidence::describe_pause(evidence.pool) {
        causes.iter_mut().for_each(|cause| cause.finding.evidence.push(pause.clone()));
    }
    causes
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
    needs_samples(pool, past)
        || pool.config.growth == Growth::Adaptive && pool.size > pool.config.core_threads
        || past.ticks_within(LATELY).any(is_eventful)
        || pool.names.iter().any(|name| name.held > 0 || name.oldest_running >= JUST_NOW)
        || pool.spawn_failures.is_some()
        || pool.troubled_jobs.iter().any(faults::is_failing)
        || failing::is_between_waves(pool, past)
        || pool.state != RunState::Running
}

/// Whether it is worth asking the OS what the workers are doing.
pub(crate) fn needs_samples(pool: &Snapshot, past: &Past) -> bool {
    let is_adapting = pool.config.growth == Growth::Adaptive;
    past.ticks_within(JUST_NOW).any(|tick| tick.is_costly() || is_adapting && tick.is_behind)
        || stall::is_suspected(pool, past)
        || stuck::is_suspected(pool, past)
        || faults::is_slow_to_start(pool)
        || saturation::is_capped(pool)
}
