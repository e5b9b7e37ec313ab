//! `self_deadlock` and `pool_deadlock`: waits for tasks, and for room, that can never end.

use std::collections::HashSet;

use crate::diagnosis::evidence::{culprits, describe_queue, describe_task, origin};
use crate::diagnosis::thresholds::LISTED;
use crate::diagnosis::{Cause, Evidence, Finding};
use crate::label::FindingCode;
use crate::snapshot::{PoolId, Snapshot, Wait, WorkerSnapshot};
use crate::task::{NameId, Site};

/// Workers, by pool and number.
type Workers = HashSet<(PoolId, u64)>;

pub(in crate::diagnosis) fn self_deadlock(evidence: &Evidence) -> Option<Cause> {
    let pool = evidence.pool;
    is_jammed(pool, &trapped(&[pool])).then(|| with_stacks(evidence, pool.detail.workers.iter(), of_one_pool(pool)))
}

pub(in crate::diagnosis) fn pool_deadlock(evidence: &Evidence) -> Option<Cause> {
    let pool = Some(evidence.pool).filter(|_| !evidence.others.is_empty())?;
    let pools: Vec<_> = [pool].into_iter().chain(evidence.others).collect();
    let trapped = trapped(&pools);
    let leads_to = |from: &Snapshot, to: PoolId| reached(&pools, &trapped, from).contains(&to);
    // A pool that only waits for a deadlock elsewhere is its victim, and is stalled.
    let cycle: Vec<_> =
        pools.iter().filter(|other| leads_to(pool, other.id) && leads_to(other, pool.id)).copied().collect();
    (cycle.len() > 1).then(|| with_stacks(evidence, trapped_in(pool, &trapped), of_pools(evidence, &cycle, &trapped)))
}

fn with_stacks<'a>(evidence: &Evidence, workers: impl Iterator<Item = &'a WorkerSnapshot>, finding: Finding) -> Cause {
    let pool = evidence.pool;
    Finding { stacks: evidence.whereabouts(workers).stacks(), ..finding }.weighing(pool.oldest_run().as_secs_f64())
}

/// The workers none of whose waits can end. It begins with all that wait, and frees those that wait for a free one.
fn trapped(pools: &[&Snapshot]) -> Workers {
    let workers = || pools.iter().flat_map(|pool| pool.detail.workers.iter().map(|worker| (pool.id, worker)));
    let waiting = workers().filter(|(_, worker)| !worker.waits.is_empty());
    let mut trapped: Workers = waiting.map(|(pool, worker)| (pool, worker.number)).collect();
    loop {
        let jammed: Vec<_> = pools.iter().filter(|pool| is_jammed(pool, &trapped)).map(|pool| pool.id).collect();
        let is_endless = |wait: &Wait| match wait {
            Wait::Queued { pool, .. } | Wait::Room { pool } => jammed.contains(pool),
            Wait::Running { pool, worker } => trapped.contains(&(*pool, *worker)),
            Wait::Elsewhere => false,
        };
        let stays =
            |(_, worker): &(_, &WorkerSnapshot)| !worker.waits.is_empty() && worker.waits.iter().all(is_endless);
        let still: Workers = workers().filter(stays).map(|(pool, worker)| (pool, worker.number)).collect();
        if still.len() == trapped.len() {
            return trapped;
        }
        trapped = still;
    }
}

fn is_jammed(pool: &Snapshot, trapped: &Workers) -> bool {
    let workers = &pool.detail.workers;
    !workers.is_empty() && !pool.detail.is_starting && workers.iter().all(|w| trapped.contains(&(pool.id, w.number)))
}

fn trapped_in<'a>(pool: &'a Snapshot, trapped: &Workers) -> impl Iterator<Item = &'a WorkerSnapshot> {
    pool.detail.workers.iter().filter(|worker| trapped.contains(&(pool.id, worker.number)))
}

/// The pools to which endless waits lead from `start`.
fn reached(pools: &[&Snapshot], trapped: &Workers, start: &Snapshot) -> HashSet<PoolId> {
    let (mut reached, mut next) = (HashSet::new(), vec![start]);
    while let Some(pool) = next.pop() {
        let awaited = trapped_in(pool, trapped).flat_map(|worker| &worker.waits).filter_map(Wait::pool);
        next.extend(awaited.filter(|id| reached.insert(*id)).filter_map(|id| pools.iter().find(|pool| pool.id == id)));
    }
    reached
}

fn of_one_pool(pool: &Snapshot) -> Finding {
    let for_room = |worker: &WorkerSnapshot| worker.waits.iter().any(|wait| matches!(wait, Wait::Room { .. }));
    let waiting = pool.tasks().take(LISTED).map(|task| {
        format!(
            "waits for {} this pool: {}",
            if for_room(task.0) { "room in" } else { "a task of" },
            describe_task(task)
        )
    });
    let needed = pool.detail.workers.iter().flat_map(|worker| &worker.waits).filter_map(|wait| match wait {
        Wait::Queued { name, .. } => queued_origin(pool, *name),
        _ => None,
    });
    let first_needed = needed.clone().next().map(|(name, site)| format!("needs a worker: {name:?} from {site}"));
    let (summary, remedy) = match pool.detail.workers.iter().any(for_room) {
        true => (
            "Every worker waits for this same pool, whose queue is full and which only they can empty.",
            "Submit follow-up tasks to another pool, or use CallerRuns in place of Block.",
        ),
        false => (
            "Every worker waits for a task that needs a worker of this same pool, so none can go on.",
            "Run the inner tasks on another pool or inline, or join them from outside this pool.",
        ),
    };
    Finding {
        code: FindingCode::SelfDeadlock,
        summary: summary.into(),
        evidence: waiting.chain(first_needed).chain(describe_queue(pool)).collect(),
        culprits: culprits(pool, pool.tasks().map(origin).chain(needed)),
        advice: format!("{remedy} More threads only delay the deadlock until the load is higher."),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    }
}

fn of_pools(evidence: &Evidence, cycle: &[&Snapshot], trapped: &Workers) -> Finding {
    let mut names: Vec<_> = cycle.iter().map(|pool| format!("{:?}", pool.name)).collect();
    let last = names.pop().unwrap_or_default();
    let describe = |pool: &&Snapshot| {
        let elsewhere = |wait: &&Wait| wait.pool() != Some(pool.id);
        let (worker, wait) = trapped_in(pool, trapped).find_map(|w| Some((w, w.waits.iter().find(elsewhere)?)))?;
        let (count, task, awaited) =
            (trapped_in(pool, trapped).count(), worker.task.as_ref()?, describe_wait(evidence, wait)?);
        Some(format!(
            "in {:?}, {count} of {} workers wait: {:?} from {} for {awaited}",
            pool.name, pool.size, task.name, task.site
        ))
    };
    let pool = evidence.pool;
    let own = trapped_in(pool, trapped).filter_map(|worker| Some(origin((worker, worker.task.as_ref()?))));
    Finding {
        code: FindingCode::PoolDeadlock,
        summary: format!(
            "The pools {} and {last} wait for each other in a cycle, so none can go on.",
            names.join(", ")
        ),
        evidence: cycle.iter().filter_map(describe).chain(describe_queue(pool)).collect(),
        culprits: culprits(pool, own),
        advice: "Let waits go one way only: run the inner tasks of one side inline, or on a pool that waits for no \
                 other. More threads only delay the deadlock until the load is higher."
            .into(),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    }
}

fn queued_origin(pool: &Snapshot, id: NameId) -> Option<(&str, Site)> {
    let name = pool.names.iter().find(|name| name.id == id)?;
    let listed = pool.detail.queued.iter().find(|task| *task.name == *name.name).map(|task| task.call_site);
    Some((&name.name, listed.or(name.site)?))
}

pub(super) fn describe_wait(evidence: &Evidence, wait: &Wait) -> Option<String> {
    let pool = evidence.find(wait.pool()?)?;
    match wait {
        Wait::Queued { name, .. } => Some(match queued_origin(pool, *name) {
            Some((name, site)) => format!("{name:?} from {site}, queued in {:?}", pool.name),
            None => format!("a task that is queued in {:?}", pool.name),
        }),
        Wait::Running { worker, .. } => {
            let (_, task) = pool.tasks().find(|(known, _)| known.number == *worker)?;
            Some(format!("{:?} from {}, running in {:?}", task.name, task.site, pool.name))
        }
        Wait::Room { .. } => Some(format!("room in {:?}", pool.name)),
        Wait::Elsewhere => None,
    }
}
