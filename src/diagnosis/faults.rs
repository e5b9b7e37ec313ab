//! The findings that name a fault: a deadlock, threads that do not start, a stuck task and a failing job.

use super::evidence::LISTED;
use super::{Awaited, Evidence, Finding, FindingCode, Sample};
use crate::event::EventKind;
use crate::label::StartFailure;
use crate::stats::{JobHealth, TaskInfo};

/// One failed run is an accident.
const FAILURES_IN_A_ROW: u64 = 2;

/// If every worker waits, and only for tasks that need one of these workers, no chain of waits can end.
pub(super) fn looks_deadlocked(pool: &Evidence) -> bool {
    let is_trapped = |waits: &Vec<Awaited>| !waits.is_empty() && !waits.contains(&Awaited::Elsewhere);
    !pool.waits.is_empty() && pool.waits.iter().all(is_trapped)
}

pub(super) fn self_deadlock(pool: &Evidence, sample: &Sample) -> Option<Finding> {
    // The workers are read one after another. Only if no task ended meanwhile were the waits all there at once.
    if !looks_deadlocked(pool) || sample.completed > 0 {
        return None;
    }
    let is_awaited = |task: &&TaskInfo| {
        pool.waits.iter().flatten().any(|awaited| matches!(awaited, Awaited::Queued(name) if *name == task.name))
    };
    let awaited: Vec<_> = pool.queued.iter().filter(is_awaited).collect();
    let waiting = pool.running.iter().take(LISTED).map(|task| format!("waits for a task of this pool: {task}"));
    let needed = awaited.first().map(|task| format!("needs a worker: {task}"));
    Some(Finding {
        code: FindingCode::SelfDeadlock,
        summary: "Every worker waits for a task that needs a worker of this same pool, so none can go on.".into(),
        evidence: waiting.chain(needed).chain(pool.describe_queue()).collect(),
        culprits: pool.culprits(pool.running.iter().chain(awaited)),
        advice:
            "Run the inner tasks on another pool or inline, or join them from outside this pool. More threads only \
                 put the deadlock off until the load is higher."
                .into(),
        suggested_threads: None,
    })
}

pub(super) fn spawn_failing(pool: &Evidence) -> Option<Finding> {
    let (failures, error) = pool.spawn_failures.as_ref()?;
    let (threads, core) = (pool.stats.threads, pool.config.core_threads.max(1));
    // Only a later start clears the failure, and the pool may never need another thread.
    let recent = pool.streak(|kind| matches!(kind, EventKind::WorkerStartFailed { reason: StartFailure::Spawn, .. }));
    let is_missed = threads < core && pool.stats.queued > 0;
    (recent.is_some() || is_missed).then(|| Finding {
        code: FindingCode::SpawnFailing,
        summary: "The pool needs another thread and cannot start one.".into(),
        evidence: [
            format!("failed starts in a row: {failures}; the last said {error:?}"),
            format!("workers alive: {threads}, of up to {}", pool.stats.max_threads),
        ]
        .into_iter()
        .chain(pool.describe_queue())
        .collect(),
        culprits: pool.occupants(),
        advice: "Check the limits on threads and memory (ulimit -u, the cgroup's pids.max, the stack size), what else \
                 in the process holds threads, and the thread factory if there is one. The pool recovers by itself \
                 once threads start."
            .into(),
        suggested_threads: None,
    })
}

pub(super) fn stuck_tasks(pool: &Evidence) -> &[TaskInfo] {
    &pool.running[..pool.running.partition_point(|task| task.age >= pool.config.stuck_after)]
}

pub(super) fn stuck_task(pool: &Evidence) -> Option<Finding> {
    let (stuck, limit) = (stuck_tasks(pool), pool.config.stuck_after);
    let summary = match stuck {
        [] => return None,
        [task] => format!("Task {:?} has run for {:.1?}, past the limit of {limit:?}.", task.name, task.age),
        _ => format!("{} tasks have run for longer than {limit:?}.", stuck.len()),
    };
    let held = format!("workers held: {} of {}", stuck.len(), pool.stats.threads.max(stuck.len()));
    let tasks = stuck.iter().take(LISTED).map(ToString::to_string);
    Some(Finding {
        code: FindingCode::StuckTask,
        summary,
        evidence: tasks.chain([held]).chain(pool.describe_queue()).collect(),
        culprits: pool.culprits(stuck),
        advice: "Take a stack trace of the thread, and give the call that it waits in a timeout. A run_timeout \
                 interrupts a task that checks current::is_interrupted. If tasks are meant to run this long, raise \
                 stuck_after."
            .into(),
        suggested_threads: None,
    })
}

pub(super) fn schedule_failing(pool: &Evidence) -> Option<Finding> {
    let is_failing = |job: &JobHealth| job.stopped_by_panic || job.failures_in_a_row >= FAILURES_IN_A_ROW;
    let jobs: Vec<_> = pool.troubled_jobs.iter().filter(|(_, job)| is_failing(job)).collect();
    let summary = match jobs[..] {
        [] => return None,
        [(name, job)] if job.stopped_by_panic => format!("A panic has stopped the periodic job {name:?}."),
        [(name, _)] => format!("The periodic job {name:?} keeps failing."),
        _ => format!("{} periodic jobs are not succeeding.", jobs.len()),
    };
    let mut advice = "Mend what makes the runs fail. The next run that succeeds clears this.".to_owned();
    if jobs.iter().any(|(_, job)| job.stopped_by_panic) {
        advice += " A job that a panic stopped does not run again: schedule it anew, or cancel it through its handle.";
    }
    let listed = || jobs.iter().take(LISTED);
    let mut culprits: Vec<_> = listed().map(|(name, job)| pool.culprit(name, job.site)).collect();
    culprits.dedup();
    Some(Finding {
        code: FindingCode::ScheduleFailing,
        summary,
        evidence: listed().map(|(name, job)| describe_job(pool, name, job)).collect(),
        culprits,
        advice,
        suggested_threads: None,
    })
}

fn describe_job(pool: &Evidence, name: &str, job: &JobHealth) -> String {
    let state = match job.stopped_by_panic {
        true => "was stopped by a panic".to_owned(),
        false => format!("has failed {} times in a row", job.failures_in_a_row),
    };
    let success = job
        .last_success
        .map_or_else(|| "has never succeeded".to_owned(), |time| format!("last succeeded {:.1?} ago", time.elapsed()));
    let message = pool.events.iter().rev().find_map(|record| match record.event.kind() {
        EventKind::TaskFinished { task, message: Some(text), .. } if **task == *name => {
            Some(format!("; a run said {text:?}"))
        }
        _ => None,
    });
    format!("{name:?}, due every {:?}, {state} and {success}{}", job.period, message.unwrap_or_default())
}
