//! `spawn_failing` and `schedule_failing`: faults that one snapshot shows.

use crate::diagnosis::evidence::{culprit, describe_queue, occupants, streak};
use crate::diagnosis::thresholds::LISTED;
use crate::diagnosis::thresholds::failures::FEWEST_OF_A_JOB;
use crate::diagnosis::thresholds::stall::SUSPECTED;
use crate::diagnosis::thresholds::stuck::START_HOOK;
use crate::diagnosis::words::{counted, time};
use crate::diagnosis::{Cause, Evidence, Finding};
use crate::label::FindingCode;
use crate::snapshot::{Happening, Snapshot, TroubledJob};

pub(in crate::diagnosis) fn spawn_failing(evidence: &Evidence) -> Option<Cause> {
    let finding = refused_threads(evidence.pool).or_else(|| hung_hooks(evidence))?;
    Some(finding.weighing(evidence.pool.oldest_wait.as_secs_f64()))
}

pub(in crate::diagnosis) fn is_slow_to_start(pool: &Snapshot) -> bool {
    pool.starting.iter().any(|worker| worker.busy_for() >= Some(SUSPECTED))
}

fn hung_hooks(evidence: &Evidence) -> Option<Finding> {
    let pool = evidence.pool;
    // A hook may be meant to take long. It is not if tasks wait for it, or if another worker's has returned.
    let is_doubtful = pool.waiting() > 0 || pool.names.iter().any(|name| name.running > 0 || name.totals.finished > 0);
    let limit = if is_doubtful { START_HOOK } else { pool.config.stuck_after.max(START_HOOK) };
    let hung = || pool.starting.iter().filter(|worker| worker.busy_for() >= Some(limit));
    let (count, lasted) = (hung().count(), time(hung().filter_map(|worker| worker.busy_for()).min()?));
    let (workers, whereabouts) = (counted(count, "worker"), evidence.whereabouts(hung()));
    let deed = whereabouts.deed(&lasted).unwrap_or_else(|| format!("been in it for {lasted}"));
    let summary =
        format!("A start hook has not returned: {workers} {} {deed}.", if count == 1 { "has" } else { "have" });
    let mut finding = Finding::new(FindingCode::SpawnFailing, summary, "Until it returns, the pool is a worker short.");
    let names = Vec::from_iter(hung().take(LISTED).map(|worker| &*worker.name)).join(", ");
    finding.evidence.push(format!("still starting: {names}, of up to {} workers", pool.size));
    whereabouts
        .explain("Add a timeout to the call that on_worker_start or the thread factory is blocked in.", &mut finding);
    finding.evidence.extend(describe_queue(pool));
    Some(finding)
}

fn refused_threads(pool: &Snapshot) -> Option<Finding> {
    let (failures, error) = pool.spawn_failures.as_ref()?;
    let (threads, core) = (pool.threads, pool.config.core_threads.max(1));
    // Only a later start clears the failure, and the pool may never need another thread.
    let recent = streak(pool, |kind| *kind == Happening::SpawnFailed);
    let is_missed = threads < core && pool.waiting() > 0;
    (recent.is_some() || is_missed).then(|| Finding {
        code: FindingCode::SpawnFailing,
        summary: "The pool needs another thread and cannot start one.".into(),
        evidence: [
            format!("failed starts in a row: {failures}; the last said {error:?}"),
            format!("workers alive: {threads}, of up to {}", pool.size),
        ]
        .into_iter()
        .chain(describe_queue(pool))
        .collect(),
        culprits: occupants(pool),
        advice: "Check the limits on threads and memory (ulimit -u, the cgroup's pids.max, the stack size), what else \
                 in the process holds threads, and the thread factory if there is one. The pool recovers by itself \
                 once threads start."
            .into(),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    })
}

pub(in crate::diagnosis) fn schedule_failing(&Evidence { pool, .. }: &Evidence) -> Option<Cause> {
    let jobs: Vec<_> = pool.troubled_jobs.iter().filter(|job| is_failing(job)).collect();
    let summary = match jobs[..] {
        [] => return None,
        [job] if job.stopped_by_panic => format!("A panic has stopped the periodic job {:?}.", job.name),
        [job] => format!("The periodic job {:?} keeps failing.", job.name),
        _ => format!("{} periodic jobs are not succeeding.", jobs.len()),
    };
    let mut advice = "Fix what makes the runs fail. The next run that succeeds clears this.".to_owned();
    if jobs.iter().any(|job| job.stopped_by_panic) {
        advice += " A job that a panic stopped does not run again: schedule it anew, or cancel it through its handle.";
    }
    let listed = || jobs.iter().take(LISTED);
    let mut culprits: Vec<_> = listed().map(|job| culprit(pool, &job.name, job.site)).collect();
    culprits.dedup();
    let finding = Finding {
        code: FindingCode::ScheduleFailing,
        summary,
        evidence: listed().map(|job| describe_job(pool, job)).collect(),
        culprits,
        advice,
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    };
    Some(finding.weighing(jobs.len() as f64))
}

pub(in crate::diagnosis) fn is_failing(job: &TroubledJob) -> bool {
    job.stopped_by_panic || job.failures_in_a_row >= FEWEST_OF_A_JOB
}

fn describe_job(pool: &Snapshot, job: &TroubledJob) -> String {
    let state = match job.stopped_by_panic {
        true => "was stopped by a panic".to_owned(),
        false => format!("has failed {} times in a row", job.failures_in_a_row),
    };
    let success = job
        .last_success
        .map_or_else(|| "has never succeeded".to_owned(), |ago| format!("last succeeded {} ago", time(ago)));
    let message = pool.detail.events.iter().rev().find_map(|event| match &event.kind {
        Happening::Failed { task, message } if *task == job.name => Some(format!("; a run said {message:?}")),
        _ => None,
    });
    let period = job.period.map_or_else(String::new, |period| format!(", due every {period:?},"));
    format!("{:?}{period} {state} and {success}{}", job.name, message.unwrap_or_default())
}
