//! `stuck_task`: single tasks that do not end, whatever the others do.

use std::time::Duration;

use super::stall::{follows_ended_runs, how_to_see_the_stack, still_hung, usual_run};
use super::tenants::advise_tenant_limit;
use crate::diagnosis::evidence::{Running, culprits, describe_failure, describe_queue, describe_task, origin};
use crate::diagnosis::thresholds::LISTED;
use crate::diagnosis::thresholds::baseline::FEWEST_RUNS;
use crate::diagnosis::thresholds::stall::{SUSPECTED, TIMES_ENDED};
use crate::diagnosis::thresholds::stuck::*;
use crate::diagnosis::words::{seconds, time};
use crate::diagnosis::{Cause, Evidence, Finding, Past};
use crate::label::FindingCode;
use crate::snapshot::{NameSnapshot, RunningTask, Snapshot};

/// The ages at which runs of `name` are far beyond its others: if there are several such, and if there is one.
fn limits(pool: &Snapshot, past: &Past, name: &NameSnapshot) -> Option<(Duration, Duration)> {
    let (long, longest) = name.long_run.zip(name.longest_run).filter(|_| name.totals.finished as f64 >= FEWEST_RUNS)?;
    let lately = Duration::from_secs_f64(TIMES_ENDED * past.longest_lately(&name.name));
    let least = SHORTEST.max(pool.config.stuck_after.mul_f64(SHARE_OF_THE_LIMIT)).max(lately);
    let for_one = long.mul_f64(TIMES_LONG_FOR_ONE).max(longest.mul_f64(TIMES_ENDED));
    Some((least.max(long.mul_f64(TIMES_LONG_FOR_SEVERAL)), least.max(for_one)))
}

/// Whether a task is stuck, or will be so soon that it is time to sample the workers.
pub(in crate::diagnosis) fn is_suspected(pool: &Snapshot, past: &Past) -> bool {
    pool.names.iter().filter(|name| name.running > 0).any(|name| {
        let age = name.oldest_running;
        let is_unusual = || limits(pool, past, name).is_some_and(|(limit, _)| age + SUSPECTED >= limit);
        age >= pool.config.stuck_after || age >= SUSPECTED && is_unusual()
    })
}

fn is_past_its_timeout(task: &RunningTask) -> bool {
    task.past_timeout.is_some_and(|time| time >= GRACE)
}

/// Oldest first.
pub(in crate::diagnosis) fn stuck_tasks<'a>(evidence: &Evidence<'a>) -> Vec<Running<'a>> {
    let Evidence { pool, past, .. } = *evidence;
    let limits_of = |running: &Running| {
        let name = pool.named(&running.1.name).filter(|_| running.1.age >= SHORTEST)?;
        limits(pool, past, name).filter(|_| follows_ended_runs(evidence, running))
    };
    let is_unusual = |running: &Running| limits_of(running).is_some_and(|(limit, _)| running.1.age >= limit);
    let unusual = pool.tasks().filter(is_unusual).count();
    let left_by_a_stall = still_hung(evidence);
    let is_stuck = |running @ (worker, task): &Running| {
        task.age >= pool.config.stuck_after
            || is_past_its_timeout(task)
            || limits_of(running).is_some_and(|(several, one)| task.age >= if unusual > 1 { several } else { one })
            || left_by_a_stall.iter().any(|(hung, _)| hung.number == worker.number)
    };
    pool.tasks().filter(is_stuck).collect()
}

pub(in crate::diagnosis) fn stuck_task(evidence: &Evidence) -> Option<Cause> {
    let (Evidence { pool, past, .. }, stuck) = (*evidence, stuck_tasks(evidence));
    let (&(worker, oldest), &(_, youngest)) = (stuck.first()?, stuck.last()?);
    let (limit, usual) = (pool.config.stuck_after, usual_run(evidence, &oldest.name));
    let has_one_name = stuck.iter().all(|(_, task)| task.name == oldest.name);
    let (subject, its) = match stuck.len() {
        1 => (format!("Task {:?} has", oldest.name), "its"),
        count if has_one_name => (format!("{count} {:?} tasks have", oldest.name), "their"),
        count => (format!("{count} tasks have"), "their"),
    };
    let measure = match usual {
        _ if youngest.age >= limit => format!("is past the limit of {limit:?}"),
        _ if stuck.iter().all(|(_, task)| is_past_its_timeout(task)) => format!("is past {its} run timeout"),
        Some(usual) if has_one_name => format!("is far past {its} usual {}", seconds(usual)),
        _ => "is far longer than expected".to_owned(),
    };
    let whereabouts = evidence.whereabouts(stuck.iter().map(|(worker, _)| *worker));
    let (age, at_least) = (time(youngest.age), if stuck.len() > 1 { "at least " } else { "" });
    let deed = whereabouts.deed(&format!("{at_least}{age}")).unwrap_or_else(|| {
        let places = whereabouts.list().map_or_else(String::new, |places| format!(": {places}"));
        format!("run for {at_least}{age}{places}")
    });
    let advice = match stuck.iter().any(|(_, task)| is_past_its_timeout(task)) {
        true => "A run timeout cannot end a call: it only interrupts a task that checks current::is_interrupted.",
        false if youngest.age < limit => "If some are meant to run this long, give those a name of their own.",
        false => "If tasks are meant to run this long, raise stuck_after.",
    };
    let mut finding = Finding::new(FindingCode::StuckTask, format!("{subject} {deed}. That {measure}."), advice);
    finding.evidence.extend(stuck.iter().take(LISTED).copied().map(describe_task));
    finding.evidence.push(format!("workers held: {} of {}", stuck.len(), pool.size.max(stuck.len())));
    whereabouts.explain("Fix what they are blocked on, and give that call a timeout.", &mut finding);
    finding.evidence.extend(describe_failure(past, &oldest.name, oldest.age).into_iter().chain(describe_queue(pool)));
    finding.culprits = culprits(pool, stuck.iter().copied().map(origin));
    how_to_see_the_stack(evidence, (worker, oldest), whereabouts.is_computing(), &mut finding);
    advise_tenant_limit(evidence, &mut finding);
    Some(finding.weighing(stuck.iter().map(|(_, task)| task.age.as_secs_f64()).sum()))
}
