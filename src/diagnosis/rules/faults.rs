//! `spawn_failing`, `stuck_task` and `schedule_failing`: faults that one snapshot shows.

use crate::diagnosis::evidence::{LISTED, culprit, culprits, describe_queue, describe_task, occupants, origin, streak};
use crate::diagnosis::words::time;
use crate::diagnosis::{Finding, FindingCode};
use crate::event::EventKind;
use crate::label::StartFailure;
use crate::snapshot::{RunningTask, Snapshot, TroubledJob, WorkerSnapshot};

/// One failed run is an accident.
const FAILURES_IN_A_ROW: u64 = 2;

pub(in crate::diagnosis) fn spawn_failing(pool: &Snapshot) -> Option<Finding> {
    let (failures, error) = pool.spawn_failures.as_ref()?;
    let (threads, core) = (pool.threads, pool.config.core_threads.max(1));
    // Only a later start clears the failure, and the pool may never need another thread.
    let recent = streak(pool, |kind| matches!(kind, EventKind::WorkerStartFailed { reason: StartFailure::Spawn, .. }));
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
        suggested_threads: None,
    })
}

pub(in crate::diagnosis) fn stuck_tasks(pool: &Snapshot) -> Vec<(&WorkerSnapshot, &RunningTask)> {
    pool.tasks().filter(|(_, task)| task.age >= pool.config.stuck_after).collect()
}

pub(in crate::diagnosis) fn stuck_task(pool: &Snapshot) -> Option<Finding> {
    let (stuck, limit) = (stuck_tasks(pool), pool.config.stuck_after);
    let summary = match stuck[..] {
        [] => return None,
        [(_, task)] => format!("Task {:?} has run for {}, past the limit of {limit:?}.", task.name, time(task.age)),
        _ => format!("{} tasks have run for longer than {limit:?}.", stuck.len()),
    };
    let held = format!("workers held: {} of {}", stuck.len(), pool.size.max(stuck.len()));
    let tasks = stuck.iter().take(LISTED).copied().map(describe_task);
    Some(Finding {
        code: FindingCode::StuckTask,
        summary,
        evidence: tasks.chain([held]).chain(describe_queue(pool)).collect(),
        culprits: culprits(pool, stuck.iter().copied().map(origin)),
        advice: "Take a stack trace of the thread, and give the call that it waits in a timeout. A run_timeout \
                 interrupts a task that checks current::is_interrupted. If tasks are meant to run this long, raise \
                 stuck_after."
            .into(),
        suggested_threads: None,
    })
}

pub(in crate::diagnosis) fn schedule_failing(pool: &Snapshot) -> Option<Finding> {
    let jobs: Vec<_> = pool.troubled_jobs.iter().filter(|job| is_failing(job)).collect();
    let summary = match jobs[..] {
        [] => return None,
        [job] if job.stopped_by_panic => format!("A panic has stopped the periodic job {:?}.", job.name),
        [job] => format!("The periodic job {:?} keeps failing.", job.name),
        _ => format!("{} periodic jobs are not succeeding.", jobs.len()),
    };
    let mut advice = "Mend what makes the runs fail. The next run that succeeds clears this.".to_owned();
    if jobs.iter().any(|job| job.stopped_by_panic) {
        advice += " A job that a panic stopped does not run again: schedule it anew, or cancel it through its handle.";
    }
    let listed = || jobs.iter().take(LISTED);
    let mut culprits: Vec<_> = listed().map(|job| culprit(pool, &job.name, job.site)).collect();
    culprits.dedup();
    Some(Finding {
        code: FindingCode::ScheduleFailing,
        summary,
        evidence: listed().map(|job| describe_job(pool, job)).collect(),
        culprits,
        advice,
        suggested_threads: None,
    })
}

pub(in crate::diagnosis) fn is_failing(job: &TroubledJob) -> bool {
    job.stopped_by_panic || job.failures_in_a_row >= FAILURES_IN_A_ROW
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
        EventKind::TaskFinished { task, message: Some(text), .. } if *task == job.name => {
            Some(format!("; a run said {text:?}"))
        }
        _ => None,
    });
    let period = job.period.map_or_else(String::new, |period| format!(", due every {period:?},"));
    format!("{:?}{period} {state} and {success}{}", job.name, message.unwrap_or_default())
}
