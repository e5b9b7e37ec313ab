//! The engine as the plain data that the diagnosis reads. Nothing here runs user code or blocks.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::parts::{MeasuredFor, Worker};
use super::{Engine, snapshot};
use crate::clock::Stamp;
use crate::config::Config;
use crate::label::{ExitReason, Outcome, RejectAction, RejectReason};
use crate::snapshot::{
    Detail, Failure, Happening, HeldCaller, NameSnapshot, NameTotals, PastEvent, PoolKind, PoolTotals, SinceLastTick,
};
use crate::snapshot::{RunningTask, Snapshot, TenantFlow, Timer, TroubledJob, Wait, WorkerSnapshot};
use crate::sort::Sort;
use crate::stats::{HeldBy, TaskStats};
use crate::task::{self, NameId, Place, Tracked, Whereabouts};

/// How many jobs, timers, and waits of one worker are read.
const LISTED: usize = 64;
/// How far into the queue a name is looked for, to learn its call site.
const SEARCHED: usize = 1_000;

pub(crate) fn is_monitored(engine: &Engine) -> bool {
    engine.limits.read(|config| config.monitor)
}

pub(crate) fn samples_computing(engine: &Engine) -> bool {
    engine.limits.read(|config| config.sample_computing)
}

pub(crate) fn threads(engine: &Engine) -> usize {
    engine.workers.lock().iter().len()
}

/// For a thread that is to run the destructors of the pool's observers.
pub(crate) fn thread_to_free(engine: &Engine) -> crate::sync::thread::Builder {
    engine.spawner.builder("glasspool-free".into())
}

/// Without its detail.
pub(crate) fn take(engine: &Engine) -> Snapshot {
    let (stats, at) = (snapshot::counters_quietly(engine), engine.now());
    let (label, timers) = (|name| engine.names().label(name), engine.timers.as_deref());
    let mut held = Vec::new();
    engine
        .queue
        .peek(usize::from(stats.held > 0), |entry, is_held| held.extend(is_held.then(|| (entry.name(), entry.stamp))));
    let describe = |(id, name): (NameId, &str)| {
        let oldest_held = held.iter().filter(|(name, _)| *name == id).map(|(_, stamp)| at.since(*stamp)).max();
        Some(name_snapshot(id, label(id), stats.task(name)?, oldest_held.unwrap_or_default()))
    };
    let callers = engine.counters.rare().callers.read().into_iter().map(|caller| HeldCaller {
        thread: caller.thread.as_deref().unwrap_or("unnamed").into(),
        task: label(caller.task),
        site: caller.site,
        ran_it: caller.by == HeldBy::CallerRuns,
        time: caller.total,
    });
    let troubled_jobs = timers.into_iter().flat_map(|timers| timers.troubled_jobs(LISTED)).map(|job| TroubledJob {
        name: label(job.name),
        site: job.site,
        period: job.period.into(),
        last_success: job.last_success.map(|time| at.since(time)),
        failures_in_a_row: job.failures_in_a_row,
        stopped_by_panic: job.stopped_by_panic,
    });
    let (first_runs, first_run_time) = engine.counters.first_runs();
    let retired = stats.worker_exits.get(ExitReason::Idle);
    Snapshot {
        id: engine.id,
        name: engine.name.clone(),
        kind: match (timers, engine.limits.is_single()) {
            (Some(_), _) => PoolKind::Scheduled,
            (None, true) => PoolKind::Single,
            (None, false) => PoolKind::General,
        },
        config: engine.limits.read(Config::for_the_record),
        at: at.since(Stamp::default()),
        state: stats.state,
        in_state: engine.state.shut_down_at().map_or(Duration::ZERO, |time| at.since(time)),
        threads: stats.threads,
        size: stats.effective_threads.unwrap_or(stats.max_threads),
        oldest_wait: if stats.queued > stats.held { snapshot::oldest_waits(engine).0 } else { Duration::ZERO },
        blocked_submitters: stats.blocked_submitters,
        timers: stats.scheduled.unwrap_or(0),
        totals: PoolTotals {
            cpu: stats.cpu,
            submit_blocked: stats.submit_blocked,
            retired,
            first_runs,
            first_run_time,
        },
        names: engine.names().in_use().filter_map(describe).collect(),
        callers: callers.collect(),
        spawn_failures: engine.spawner.failures(),
        troubled_jobs: troubled_jobs.collect(),
        starting: starting_workers(engine),
        pause: None,
        detail: Detail::default(),
    }
}

fn name_snapshot(id: NameId, name: Arc<str>, task: &TaskStats, oldest_held: Duration) -> NameSnapshot {
    let mut totals = NameTotals {
        accepted: task.accepted,
        evicted: task.finished.get(Outcome::Evicted),
        expired: task.finished.get(Outcome::Expired),
        finished: task.finished.iter().filter(|(outcome, _)| outcome.ran()).map(|(_, count)| count).sum(),
        failed: task.finished.get(Outcome::Failed) + task.finished.get(Outcome::Panicked),
        abandoned: task.abandoned,
        run_time: task.run_time.sum(),
        busy: task.busy,
        ..NameTotals::default()
    };
    for ((reason, action), count) in task.rejected.iter() {
        let is_lost = matches!(action, RejectAction::Returned | RejectAction::Discarded);
        match reason {
            RejectReason::Shutdown => {}
            RejectReason::Limited if is_lost => totals.limited += count,
            RejectReason::Limited => totals.limited_and_diverted += count,
            _ if is_lost => totals.rejected += count,
            _ => totals.diverted += count,
        }
        totals.shed += if matches!(reason, RejectReason::Overloaded | RejectReason::Deadline) { count } else { 0 };
    }
    NameSnapshot {
        id,
        name,
        site: task.site,
        running: task.running,
        oldest_running: task.oldest_running,
        waiting: task.queued.saturating_sub(task.held),
        held: task.held,
        oldest_held,
        long_run: task.run_time.quantile(0.99),
        longest_run: task.run_time.quantile(1.0),
        totals,
    }
}

/// What the pool has kept since the last call.
pub(crate) fn take_news(engine: &Engine) -> SinceLastTick {
    let waits = engine.workers.lock().iter().map(|worker| worker.counters.take_longest_wait()).max();
    let failures = engine.counters.rare().failures.take().into_iter().map(|failure| Failure {
        name: engine.names().label(failure.name),
        message: failure.message,
        count: failure.count,
    });
    let has_tenants = engine.limits.sizes().is_measured_for(MeasuredFor::Tenants);
    let heaviest = has_tenants.then(|| engine.queue.with_turns(|turns, _| turns.take_heaviest()));
    let tenants = heaviest.into_iter().flatten().map(|load| TenantFlow {
        name: load.tenant.to_string().into(),
        arrived: load.arrived,
        refused: load.refused,
        finished: load.finished,
        busy: load.busy,
    });
    SinceLastTick { longest_wait: waits.unwrap_or_default(), failures: failures.collect(), tenants: tenants.collect() }
}

pub(crate) fn add_detail(engine: &Engine, pool: &mut Snapshot) {
    let run_times: Vec<_> =
        engine.workers.lock().iter().filter_map(|worker| worker.counters.recent_run_time()).collect();
    let (mut workers, tenants, now) = (workers(engine), snapshot::tenants_by_worker(engine), engine.now());
    for (number, task) in workers.iter_mut().filter_map(|worker| Some((worker.number, worker.task.as_mut()?))) {
        task.tenant = tenants.get(&number).map(|tenant| tenant.to_string().into());
    }
    let events = engine.events.recent().into_iter().filter_map(|recorded| {
        Some(PastEvent {
            kind: Happening::of(recorded.event.kind())?,
            count: recorded.count,
            began: now.since(recorded.stamps.0),
            ended: now.since(recorded.stamps.1),
        })
    });
    let timers = engine.timers.as_deref().into_iter().flat_map(|timers| timers.upcoming(LISTED));
    pool.detail = Detail {
        is_starting: engine.state.word.load().workers() > workers.len(),
        workers,
        recent_run_time: run_times.iter().sum::<Duration>().checked_div(run_times.len() as u32),
        events: events.collect(),
        timers: timers.map(|(name, site, _)| Timer { name: engine.names().label(name), site }).collect(),
        queued: Vec::new(),
    };
    // A name's call site is noted when one of its tasks starts, which none may yet have done.
    let lacks_a_site = |name: &&mut NameSnapshot| name.site.is_none() && name.queued() > 0;
    let mut queued = None;
    for name in pool.names.iter_mut().filter(lacks_a_site) {
        let queued = queued.get_or_insert_with(|| snapshot::queued_tasks_quietly(engine, SEARCHED));
        name.site = queued.iter().find(|task| *task.name == *name.name).map(|task| task.call_site);
    }
}

/// Those with the oldest tasks first, and idle ones last.
pub(crate) fn workers(engine: &Engine) -> Vec<WorkerSnapshot> {
    let describe = |worker: &Arc<Worker>| {
        let task = worker.counters.running().map(|task| RunningTask {
            name: engine.names().label(task.name),
            site: task.site,
            age: engine.now().since(task.since),
            label: worker.context.label(),
            tenant: None,
            past_timeout: worker.context.timed_out_at().map(|at| engine.now().since(at)),
        });
        let (waits, only_polled) = if task.is_some() { waits_of(worker) } else { Default::default() };
        let (name, thread, finished) = (worker.name.clone(), worker.probe.get().copied(), worker.counters.settled());
        WorkerSnapshot {
            number: worker.id.number,
            name,
            thread,
            starting_for: None,
            finished,
            task,
            waits,
            only_polled,
        }
    };
    let mut workers: Vec<_> = engine.workers.list().iter().map(describe).collect();
    workers.order_by_key(|worker| Reverse(worker.task.as_ref().map(|task| task.age)));
    workers
}

pub(crate) fn starting_workers(engine: &Engine) -> Vec<WorkerSnapshot> {
    let describe = |worker: Arc<Worker>| WorkerSnapshot {
        number: worker.id.number,
        name: worker.name.clone(),
        thread: worker.probe.get().copied(),
        starting_for: Some(worker.since.elapsed()),
        finished: 0,
        task: None,
        waits: Vec::new(),
        only_polled: false,
    };
    // Any other start is over in a moment.
    engine.workers.starting().into_iter().filter(|_| engine.spawner.runs_user_code()).map(describe).collect()
}

/// And whether they were only polled for. A thread that is parked gets no further, whatever it has polled.
fn waits_of(worker: &Worker) -> (Vec<Wait>, bool) {
    let mut polled = Vec::new();
    for wait in worker.context.waits(LISTED) {
        match wait {
            task::Wait::Tasks(tasks) if tasks.len() > SEARCHED => return (vec![Wait::Elsewhere], false),
            task::Wait::Tasks(tasks) => return (tasks.iter().map(locate).collect(), false),
            task::Wait::Room(pool) => return (vec![Wait::Room { pool }], false),
            task::Wait::Polled(task) => polled.push(locate(&task)),
        }
    }
    (polled, true)
}

fn locate(task: &Weak<dyn Tracked>) -> Wait {
    match task.upgrade().map(|task| task.control().whereabouts()) {
        Some(Whereabouts::OnWorker(worker)) => Wait::Running { pool: worker.pool, worker: worker.number },
        Some(Whereabouts::Waiting(Place { pool, name, .. })) => Wait::Queued { pool, name },
        _ => Wait::Elsewhere,
    }
}
