//! Looking at a pool from outside. Nothing here changes what becomes of a task.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use super::holding::promote;
use super::parts::MeasuredFor;
use super::{Engine, helper};
use crate::clock::Stamp;
use crate::config::Queue;
use crate::label::RunState;
use crate::raw::ThreadProbe;
use crate::sort::Sort;
use crate::stats::{Stats, TaskInfo};
use crate::sync::Acquire;
use crate::task::{Attachments, NameId, Tenant};

pub(crate) fn stats(engine: &Engine) -> Stats {
    // With every worker busy, nobody else would notice that scheduled tasks are late.
    promote::all_due(engine);
    let mut stats = read_counters(engine);
    if stats.queued > 0 {
        stats.oldest_queued = oldest_waits(engine).1;
    }
    stats
}

/// Like `stats` without the oldest wait, for a thread that must run no user code.
pub(super) fn counters_quietly(engine: &Engine) -> Stats {
    promote::all_due_with(engine, |event| helper::notify_later(engine, event));
    read_counters(engine)
}

/// How long the oldest task that waits for a worker has waited, and the oldest of all.
///
/// A task that was held counts its time from when it was accepted, even once it is in the queue.
pub(crate) fn oldest_waits(engine: &Engine) -> (Duration, Duration) {
    let (ready, any) = engine.queue.oldest();
    (engine.now().since(ready), engine.now().since(any))
}

/// All of the statistics that can be had without looking into the queue.
pub(super) fn read_counters(engine: &Engine) -> Stats {
    // The state first: if it is Terminated, what follows is final.
    let mut stats = Stats::empty(&engine.name, engine.state.current());
    engine.limits.read(|config| {
        (stats.core_threads, stats.max_threads) = (config.core_threads, config.reachable_threads());
        (stats.keep_alive, stats.wait_target, stats.expects_backlog) =
            (config.keep_alive, config.wait_target, config.expect_backlog);
        stats.queue_capacity = if let Queue::Bounded(capacity) = config.queue { Some(capacity) } else { None };
    });
    stats.effective_threads = engine.limits.effective_threads();
    read_workers(engine, &mut stats);

    let now = engine.now();
    engine.peak.record(now, stats.queued);
    stats.queue_peak = engine.peak.read(now);
    (stats.blocked_submitters, stats.submit_blocked) = engine.blocked.read();
    stats.is_shedding = engine.shedding.is_on() && stats.state == RunState::Running;
    stats.events_dropped = engine.events.dropped();
    stats.callback_panics = engine.guard.panics();
    stats.incidents = engine.incidents.count();
    read_holding(engine, &mut stats);
    stats
}

fn read_workers(engine: &Engine, stats: &mut Stats) {
    let workers = engine.workers.lock();
    let counters: Vec<_> = workers.iter().map(|worker| &worker.counters).collect();
    engine.counters.read_into(stats, workers.retired(), &counters, &engine.clock);
    stats.threads = workers.iter().filter(|worker| !worker.is_dying.load(Acquire)).count().max(stats.active_threads);
    stats.largest_threads = workers.largest();
    let cpu = || workers.iter().filter_map(|worker| worker.cpu_time()).sum::<Duration>() + workers.retired().cpu;
    stats.cpu = ThreadProbe::SUPPORTED.then(cpu);
}

fn read_holding(engine: &Engine, stats: &mut Stats) {
    let place_of = |stats: &Stats, name: NameId| {
        let label = engine.names().label(name);
        stats.tasks.iter().position(|task| *task.name == *label)
    };
    if let Some(timers) = &engine.timers {
        stats.scheduled = Some(timers.len());
        for (name, schedule) in timers.health_by_name() {
            if let Some(place) = place_of(stats, name) {
                stats.tasks[place].schedule = Some(schedule);
            }
        }
    }
    if engine.queue.capacity.held() > 0 {
        for (name, held) in engine.queue.with_turns(|turns, _| turns.held_by_name()).into_iter().filter(|it| it.1 > 0) {
            if let Some(place) = place_of(stats, name) {
                stats.tasks[place].held = held.min(stats.tasks[place].queued);
            }
        }
        stats.sum_tasks();
    }
}

#[inline(never)]
pub(super) fn sample_depth(engine: &Engine, now: Stamp) {
    // The permits also count hand-offs, and the extra one of an eviction.
    let depth = engine.queue.capacity.depth().min(engine.limits.capacity());
    engine.peak.record(now, depth);
}

/// Up to `limit` of the tasks that wait to start, held ones included, oldest first.
pub(crate) fn queued_tasks(engine: &Engine, limit: usize) -> Vec<TaskInfo> {
    promote::all_due(engine);
    queued_tasks_quietly(engine, limit)
}

/// Like `queued_tasks`, for a thread that must run no user code. It leaves out scheduled tasks that are only just due.
pub(crate) fn queued_tasks_quietly(engine: &Engine, limit: usize) -> Vec<TaskInfo> {
    let mut tasks = Vec::new();
    let read = |its: &Attachments| (its.label().cloned(), its.tenant().copied());
    engine.queue.peek(limit, |it, _| tasks.push((it.stamp, it.name(), it.site, it.with_attachments(read))));
    tasks.order_by_key(|(stamp, ..)| *stamp);
    let now = engine.now();
    let info = |(stamp, name, site, (label, tenant)): (_, _, _, (_, Option<Tenant>))| TaskInfo {
        tenant: tenant.map(|tenant| tenant.to_string()),
        ..TaskInfo::new(engine.names().label(name), label, site, now.since(stamp))
    };
    tasks.into_iter().take(limit).map(info).collect()
}

/// By the worker's number, the tenant of each running task that has one.
pub(crate) fn tenants_by_worker(engine: &Engine) -> HashMap<u64, Tenant> {
    let has_any = engine.limits.sizes().is_measured_for(MeasuredFor::Tenants);
    has_any.then(|| engine.queue.with_turns(|turns, _| turns.tenants_by_worker())).into_iter().flatten().collect()
}

/// Oldest first.
pub(crate) fn running_tasks(engine: &Engine) -> Vec<TaskInfo> {
    let tenants = tenants_by_worker(engine);
    let running = engine.workers.list().into_iter().filter_map(|worker| {
        let task = worker.counters.running()?;
        let info = TaskInfo::new(
            engine.names().label(task.name),
            worker.context.label(),
            task.site,
            engine.now().since(task.since),
        );
        let tenant = tenants.get(&worker.id.number).map(Tenant::to_string);
        Some(TaskInfo { thread: Some(worker.name.to_string()), tenant, ..info })
    });
    let mut tasks: Vec<_> = running.collect();
    tasks.order_by_key(|task| Reverse(task.age));
    tasks
}
