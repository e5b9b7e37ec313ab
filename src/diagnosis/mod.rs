//! Saying what is wrong with a pool.
//!
//! Nothing is collected for it beforehand. The engine gathers [`Evidence`] from what the pool keeps anyway, and only if
//! that looks bad does it take a [`Sample`] of the workers. The judging is a pure function of the two.

mod evidence;
mod faults;
mod finding;
mod pressure;
mod sizing;
#[cfg(test)]
mod tests;

pub(crate) use evidence::{Awaited, Evidence, PoolKind, Sample};
pub use finding::{Culprit, Finding, FindingCode};
use pressure::Pressure;

pub(crate) fn needs_sample(pool: &Evidence) -> bool {
    faults::looks_deadlocked(pool) || sizing::queues_below_maximum(pool) || Pressure::suspected(pool).is_some()
}

pub(crate) fn judge(pool: &Evidence, sample: Option<&Sample>) -> Vec<Finding> {
    let deadlock = sample.and_then(|sample| faults::self_deadlock(pool, sample));
    let spawn = faults::spawn_failing(pool);
    let stuck = deadlock.is_none().then(|| faults::stuck_task(pool)).flatten();
    // Each of these explains a backlog, and advice on the pool's size would lead away from it.
    let is_explained = deadlock.is_some() || spawn.is_some() || faults::stuck_tasks(pool).len() >= pool.stats.threads;
    let sizing = sample.filter(|_| !is_explained).map(|sample| sizing::findings(pool, sample)).unwrap_or_default();
    [deadlock, spawn, stuck].into_iter().flatten().chain(sizing).chain(faults::schedule_failing(pool)).collect()
}
