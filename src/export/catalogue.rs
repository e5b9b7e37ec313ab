//! Every metric. Names, types and labels are a promise: dashboards and alerts are written against them.
//!
//! A new metric is one entry here, and a run of `UPDATE_DOCS=1 cargo test --lib manual`. A counter's name ends in
//! `_total`, and a time has `_seconds` last before that: the exporters take the unit and their own names from these.

use super::family::MetricKind::{Counter, Gauge, Histogram};
use super::metric::Metric;
use super::metric::Source::{Executor, Findings, Pool, Task};
use crate::label::Label;

const WAIT_SECONDS: &str = "glasspool_task_wait_seconds";
const PING_SECONDS: &str = "glasspool_ping_delay_seconds";
const RUN_SECONDS: &str = "glasspool_task_run_seconds";

/// The names of the histograms, so that a host can give its own exporter their [`BUCKETS`](crate::BUCKETS).
pub const HISTOGRAMS: &[&str] = &[WAIT_SECONDS, RUN_SECONDS, PING_SECONDS];

pub(super) const CATALOGUE: &[Metric] = &[
    // The pool
    Metric {
        name: "glasspool_state",
        kind: Gauge,
        labels: &["state"],
        help: "Pools of this name in each state: 1 for the current state and 0 for the others. A pool that stays in \
               shutdown or stop is waiting for a task.",
        source: Pool(|pool, out| out.each(&pool.pools)),
    },
    Metric {
        name: "glasspool_state_transitions_total",
        kind: Counter,
        labels: &["from", "to"],
        help: "Changes of state. A steady rise means that pools are built and dropped again and again.",
        source: Pool(|pool, out| out.each_pair(&pool.state_transitions)),
    },
    Metric {
        name: "glasspool_reconfigurations_total",
        kind: Counter,
        labels: &[],
        help: "Changes of settings that were applied. A refused change is not counted.",
        source: Pool(|pool, out| out.one(pool.reconfigurations)),
    },
    Metric {
        name: "glasspool_incidents_total",
        kind: Counter,
        labels: &[],
        help: "Incidents: each is the first rejection or eviction after 5 s without one. The pool keeps \
               the evidence of the last 8.",
        source: Pool(|pool, out| out.one(pool.incidents)),
    },
    Metric {
        name: "glasspool_events_dropped_total",
        kind: Counter,
        labels: &[],
        help: "Events that a listener missed. A rise means that a subscription is read too slowly, or that an \
               observer keeps causing events. No other metric is affected.",
        source: Pool(|pool, out| out.one(pool.events_dropped)),
    },
    Metric {
        name: "glasspool_callback_panics_total",
        kind: Counter,
        labels: &[],
        help: "Panics in observers, hooks, wakers and destructors. The pool survives them, but each is a bug in the \
               callback.",
        source: Pool(|pool, out| out.one(pool.callback_panics)),
    },
    // Findings
    Metric {
        name: "glasspool_finding_active",
        kind: Gauge,
        labels: &["code", "task"],
        help: "1 for each finding that holds now, and absent otherwise. The task is its first culprit, and is empty \
               if it has none.",
        source: Findings(|findings, _, out| {
            for (code, task) in &findings.active {
                out.labelled([code.as_str().into(), task.clone().into()], 1_u64);
            }
        }),
    },
    Metric {
        name: "glasspool_finding_seconds_total",
        kind: Counter,
        labels: &["code"],
        help: "Time for which each kind of finding has held. It shows the findings that came and went between two \
               scrapes.",
        source: Findings(|findings, codes, out| {
            for code in codes {
                out.labelled([code.as_str().into()], findings.time_by_code[code.index()]);
            }
        }),
    },
    Metric {
        name: "glasspool_suggested_threads",
        kind: Gauge,
        labels: &[],
        help: "The size that the findings advise. Present only while more threads would cure the pool.",
        source: Pool(|pool, out| out.if_any(pool.findings.suggested_threads)),
    },
    Metric {
        name: "glasspool_wait_target_seconds",
        kind: Gauge,
        labels: &[],
        help: "The setting wait_target: a longer wait for a worker is trouble.",
        source: Pool(|pool, out| out.one(pool.wait_target)),
    },
    Metric {
        name: "glasspool_expects_backlog",
        kind: Gauge,
        labels: &[],
        help: "1 if the pool's waits, blocked submitters and evictions are by design, and 0 otherwise.",
        source: Pool(|pool, out| out.one(u64::from(pool.expects_backlog))),
    },
    Metric {
        name: "glasspool_shedding",
        kind: Gauge,
        labels: &[],
        help: "1 while the pool is shedding load, and 0 otherwise. What it rejects meanwhile has the reason overloaded.",
        source: Pool(|pool, out| out.one(u64::from(pool.is_shedding))),
    },
    // Workers
    Metric {
        name: "glasspool_threads",
        kind: Gauge,
        labels: &[],
        help: "Workers alive, busy or idle. It passes the core size only under pressure.",
        source: Pool(|pool, out| out.one(pool.threads)),
    },
    Metric {
        name: "glasspool_active_threads",
        kind: Gauge,
        labels: &[],
        help: "Workers running a task at the moment of the scrape. For short tasks, the rate of busy seconds is \
               steadier.",
        source: Pool(|pool, out| out.one(pool.active_threads)),
    },
    Metric {
        name: "glasspool_core_threads",
        kind: Gauge,
        labels: &[],
        help: "The core size: up to this many workers, each new task starts one.",
        source: Pool(|pool, out| out.one(pool.core_threads)),
    },
    Metric {
        name: "glasspool_max_threads",
        kind: Gauge,
        labels: &[],
        help: "The most workers that the pool can reach. It is below the setting if the pool grows only when an \
               unbounded queue is full.",
        source: Pool(|pool, out| out.one(pool.max_threads)),
    },
    Metric {
        name: "glasspool_effective_threads",
        kind: Gauge,
        labels: &[],
        help: "The size that a pool with adaptive growth has chosen, from its core size to its maximum. Absent for \
               other pools.",
        source: Pool(|pool, out| out.if_any(pool.effective_threads)),
    },
    Metric {
        name: "glasspool_largest_threads",
        kind: Gauge,
        labels: &[],
        help: "The most workers that have been alive at once. At the maximum, the pool has had no headroom at least \
               once.",
        source: Pool(|pool, out| out.one(pool.largest_threads)),
    },
    Metric {
        name: "glasspool_keep_alive_seconds",
        kind: Gauge,
        labels: &[],
        help: "How long a surplus worker may idle before it retires.",
        source: Pool(|pool, out| out.one(pool.keep_alive)),
    },
    Metric {
        name: "glasspool_worker_starts_total",
        kind: Counter,
        labels: &["reason"],
        help: "Workers started. Starts and idle exits that rise together mean that the keep-alive is too short for \
               the bursts.",
        source: Pool(|pool, out| out.each(&pool.worker_starts)),
    },
    Metric {
        name: "glasspool_worker_start_failures_total",
        kind: Counter,
        labels: &["reason"],
        help: "Workers that were wanted and not started. The reason limit is saturation, and spawn is a refusal by \
               the OS or the thread factory.",
        source: Pool(|pool, out| out.each(&pool.worker_start_failures)),
    },
    Metric {
        name: "glasspool_worker_idle_timeouts_total",
        kind: Counter,
        labels: &["action"],
        help: "Keep-alives that ran out, by whether the worker retired. A rise means that load has fallen.",
        source: Pool(|pool, out| out.each(&pool.worker_idle_timeouts)),
    },
    Metric {
        name: "glasspool_worker_exits_total",
        kind: Counter,
        labels: &["reason"],
        help: "Workers that exited. The reason panic means that a task with no handle panicked, or that a thread \
               factory dropped a worker that had been counted.",
        source: Pool(|pool, out| out.each(&pool.worker_exits)),
    },
    // The queue
    Metric {
        name: "glasspool_queued_tasks",
        kind: Gauge,
        labels: &[],
        help: "Tasks waiting to start. A rise means that work arrives faster than it finishes.",
        source: Task(|task, out| out.one(task.queued)),
    },
    Metric {
        name: "glasspool_held_tasks",
        kind: Gauge,
        labels: &[],
        help: "Those of the queued tasks that wait behind a running limit or a key. More workers would not start them.",
        source: Pool(|pool, out| out.one(pool.held)),
    },
    Metric {
        name: "glasspool_queue_capacity_tasks",
        kind: Gauge,
        labels: &[],
        help: "The capacity of a bounded queue. Absent for an unbounded or hand-off queue.",
        source: Pool(|pool, out| out.if_any(pool.queue_capacity)),
    },
    Metric {
        name: "glasspool_queue_peak_tasks",
        kind: Gauge,
        labels: &[],
        help: "The most tasks seen queued in about the last 60 s, by sampling. It shows bursts between scrapes, and \
               reading it resets nothing.",
        source: Pool(|pool, out| out.one(pool.queue_peak)),
    },
    Metric {
        name: "glasspool_oldest_queued_task_seconds",
        kind: Gauge,
        labels: &[],
        help: "How long the oldest queued task has waited, or 0. Unlike the wait histogram, it rises while no task \
               starts.",
        source: Pool(|pool, out| out.one(pool.oldest_queued)),
    },
    Metric {
        name: "glasspool_blocked_submitters",
        kind: Gauge,
        labels: &[],
        help: "Threads and futures waiting for room. Above 0, the pool is holding up its callers.",
        source: Pool(|pool, out| out.one(pool.blocked_submitters)),
    },
    Metric {
        name: "glasspool_submit_blocked_seconds_total",
        kind: Counter,
        labels: &[],
        help: "Time that submitters have waited for room. Its rate is the mean number of them blocked.",
        source: Pool(|pool, out| out.one(pool.submit_blocked)),
    },
    // Tasks
    Metric {
        name: "glasspool_tasks_accepted_total",
        kind: Counter,
        labels: &[],
        help: "Tasks that the pool took. A scheduled task is counted when it falls due, and a periodic one for each \
               run.",
        source: Task(|task, out| out.one(task.accepted)),
    },
    Metric {
        name: "glasspool_tasks_finished_total",
        kind: Counter,
        labels: &["outcome"],
        help: "Accepted tasks that reached their one outcome, counted before the result is visible. Cancelled, \
               evicted, expired and drained tasks never ran.",
        source: Task(|task, out| out.each(&task.finished)),
    },
    Metric {
        name: "glasspool_tasks_rejected_total",
        kind: Counter,
        labels: &["reason", "action"],
        help: "Tasks that the pool rejected, by why and by what became of them. The action discarded is work lost with \
               no error.",
        source: Task(|task, out| out.each_pair(&task.rejected)),
    },
    Metric {
        name: "glasspool_caller_runs_total",
        kind: Counter,
        labels: &["outcome"],
        help: "Tasks that the pool rejected or drained and that then ran on another thread, as under CallerRuns, by \
               how they ended. They are not among the finished tasks.",
        source: Task(|task, out| out.each(&task.caller_runs)),
    },
    Metric {
        name: "glasspool_run_timeouts_total",
        kind: Counter,
        labels: &[],
        help: "Tasks interrupted for running past their run timeout, counted at the interrupt. A task that ignores it \
               runs on.",
        source: Task(|task, out| out.one(task.run_timeouts)),
    },
    Metric {
        name: "glasspool_running_tasks",
        kind: Gauge,
        labels: &[],
        help: "Tasks running at the moment of the scrape. It tells which names hold the workers.",
        source: Task(|task, out| out.one(task.running)),
    },
    Metric {
        name: "glasspool_oldest_running_task_seconds",
        kind: Gauge,
        labels: &[],
        help: "How long the oldest running task has run, or 0. A steady climb is a stuck task.",
        source: Task(|task, out| out.one(task.oldest_running)),
    },
    Metric {
        name: WAIT_SECONDS,
        kind: Histogram,
        labels: &[],
        help: "How long each task waited from its acceptance or due time, recorded for the tasks that start. A rise \
               is latency that the pool adds.",
        source: Pool(|pool, out| out.one(&pool.wait_time)),
    },
    Metric {
        name: RUN_SECONDS,
        kind: Histogram,
        labels: &[],
        help: "How long each task ran, recorded when it ends. A rise means slower work or too few cores, not \
               queueing.",
        source: Task(|task, out| out.one(&task.run_time)),
    },
    Metric {
        name: "glasspool_busy_seconds_total",
        kind: Counter,
        labels: &[],
        help: "Time spent in tasks, running ones included. Its rate is the mean number of busy workers.",
        source: Task(|task, out| out.one(task.busy)),
    },
    Metric {
        name: "glasspool_cpu_seconds_total",
        kind: Counter,
        labels: &[],
        help: "CPU time used by the workers, on Linux only. A rate far below that of busy seconds means that tasks \
               are blocked or short of cores.",
        source: Pool(|pool, out| out.if_any(pool.cpu)),
    },
    // Scheduling
    Metric {
        name: "glasspool_scheduled_tasks",
        kind: Gauge,
        labels: &[],
        help: "Tasks not yet due, in a scheduled pool. They are no backlog, but a steady rise is a leak of timers.",
        source: Pool(|pool, out| out.if_any(pool.scheduled)),
    },
    Metric {
        name: "glasspool_schedule_active_tasks",
        kind: Gauge,
        labels: &[],
        help: "Periodic jobs that will run again. It falls when one is cancelled, is stopped by a panic, or its pool \
               shuts down.",
        source: Task(|task, out| out.if_any(task.schedule.as_ref().map(|jobs| jobs.active))),
    },
    Metric {
        name: "glasspool_schedule_missed_ticks_total",
        kind: Counter,
        labels: &[],
        help: "Ticks that passed while an earlier run was waiting or running. A rise means that the job cannot keep \
               its rate.",
        source: Task(|task, out| out.if_any(task.schedule.as_ref().map(|jobs| jobs.missed_ticks))),
    },
    Metric {
        name: "glasspool_schedule_period_seconds",
        kind: Gauge,
        labels: &[],
        help: "The period or delay of a periodic job. Absent once the job is cancelled or its pool shuts down.",
        source: Task(|task, out| out.if_any(task.schedule.as_ref().and_then(|jobs| jobs.period))),
    },
    Metric {
        name: "glasspool_schedule_start_timestamp_seconds",
        kind: Gauge,
        labels: &[],
        help: "When a periodic job's first run was due, in Unix time. It stands in for the last success until there \
               is one.",
        source: Task(|task, out| out.if_any(task.schedule.as_ref().and_then(|jobs| jobs.start))),
    },
    Metric {
        name: "glasspool_schedule_last_success_timestamp_seconds",
        kind: Gauge,
        labels: &[],
        help: "When a run of a periodic job last succeeded, in Unix time. Absent until one has. If it stands still, \
               the job is failing or stuck.",
        source: Task(|task, out| out.if_any(task.schedule.as_ref().and_then(|jobs| jobs.last_success))),
    },
    // Watched executors
    Metric {
        name: PING_SECONDS,
        kind: Histogram,
        labels: &["kind"],
        help: "How long each ping waited to run on a watched executor. There are one to four a second, and each waits as \
               any new task would.",
        source: Executor(|queue, out| out.labelled([queue.kind.as_str().into()], &queue.delays)),
    },
    Metric {
        name: "glasspool_ping_wait_seconds",
        kind: Gauge,
        labels: &["kind"],
        help: "The delay of the latest ping, or the age of an unanswered one if that is more. Unlike the histogram, it \
               rises while nothing runs.",
        source: Executor(|queue, out| out.labelled([queue.kind.as_str().into()], queue.gauges.ping)),
    },
    Metric {
        name: "glasspool_runtime_workers",
        kind: Gauge,
        labels: &["kind"],
        help: "The workers of a watched tokio runtime.",
        source: Executor(|queue, out| {
            queue.gauges.workers.into_iter().for_each(|count| out.labelled([queue.kind.as_str().into()], count));
        }),
    },
    Metric {
        name: "glasspool_blocked_workers",
        kind: Gauge,
        labels: &["kind"],
        help: "How many of them were blocked in the last second, on average. It is 0 unless runtime_blocked holds.",
        source: Executor(|queue, out| {
            queue.gauges.blocked.into_iter().for_each(|mean| out.labelled([queue.kind.as_str().into()], mean));
        }),
    },
];
