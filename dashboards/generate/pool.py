"""Why is this pool in trouble?"""

import queries as q
from layout import INCIDENT_RECORDED, SERIES_LINKS, SETTINGS_CHANGED, dashboard
from panels import POOL_LEGEND, SATURATION_COLORS, SATURATION_FIELD, graph, heatmap, stat, thresholds

WAIT = q.buckets("task_wait_seconds")
RUN = q.buckets("task_run_seconds")


def summed(name: str) -> str:
    return q.total(q.gauge(name))


HEADLINES = [
    stat(
        "Saturation",
        q.worst(q.SATURATION),
        about=f"The worst of the selected instances. {q.SATURATION_SCALE}",
        bad="Rejecting, or Queueing for longer than a burst lasts.",
        unit="none",
        colors=SATURATION_COLORS,
        noValue="Not running",
        **SATURATION_FIELD,
    ),
    stat(
        "Threads busy",
        q.worst(q.or_zero(q.BUSY_SHARE)),
        about="Busy time as a share of the maximum threads, on the worst instance.",
        bad="near 100%. A low figure is no comfort while the queue fills: by default a pool grows only once it is full.",
        unit="percentunit",
        colors=thresholds(yellow=0.8),
    ),
    stat(
        "Queue full",
        q.worst(q.QUEUE_FILL),
        about="Queued tasks as a share of the capacity, on the worst instance. Only a bounded queue has one.",
        bad="above 80%: the next burst will not fit.",
        unit="percentunit",
        colors=thresholds(orange=0.5, red=0.8),
        noValue="No capacity set",
    ),
    stat(
        "Oldest wait",
        q.worst(q.OLDEST_QUEUED),
        about="How long the oldest queued task has waited, on the worst instance.",
        bad="longer than its submitter is willing to wait.",
        unit="s",
        colors=thresholds(orange=1, red=q.FULL_WAIT_SECONDS),
    ),
    stat(
        "Turned away",
        q.worst(q.or_zero(q.SHED_SHARE)),
        about="The share of offered work rejected or evicted for want of room, on the worst instance.",
        bad="above zero.",
        unit="percentunit",
        colors=thresholds(orange=1e-6, red=0.01),
    ),
    stat(
        "Incidents",
        q.in_range("incidents_total"),
        about="Episodes of rejection that the flight recorder froze in the time range.",
        bad="any. The service's /pools page keeps the last few, with what was running and who filled the queue.",
        colors=thresholds(orange=1),
    ),
]

LOAD = [
    graph(
        "Threads",
        {
            "active": summed("active_threads"),
            "threads": summed("threads"),
            "core": summed("core_threads"),
            "maximum": summed("max_threads"),
        },
        about="Workers alive and workers in a task, against the core size and the maximum that can be reached.",
        bad="active pinned at the maximum, or pinned at the core size while the queue fills.",
        unit="short",
    ),
    graph(
        "Queue",
        {"queued": q.total(q.QUEUED), "peak": summed("queue_peak_tasks"), "capacity": q.total(q.CAPACITY)},
        about="Queue depth, its peak over the last minute, and the capacity of a bounded queue.",
        bad="depth that does not return to zero. A peak at capacity over a low depth means bursts between scrapes.",
        unit="short",
    ),
    graph(
        "Throughput",
        {"offered": q.offered(), "finished": q.rate("tasks_finished_total"), "rejected": q.rejected()},
        about="Tasks offered, finished with any outcome, and rejected.",
        bad="offered above finished. If offered rose, load is the cause; if finished fell, tasks have slowed.",
        unit="ops",
    ),
]

BLAME = [
    graph(
        "Who fills the queue",
        {"{{task}}": q.total(q.gauge("queued_tasks", q.TASK), "task")},
        about="Queued tasks, by name.",
        bad="one name crowding out the others.",
        unit="short",
        stack=True,
    ),
    graph(
        "Who holds the workers",
        {"{{task}}": q.rate("busy_seconds_total", "task")},
        about="The mean number of workers that each task name keeps busy, counting tasks still running.",
        bad="one name taking most of the pool. It is often not the one that fills the queue.",
        unit="short",
        stack=True,
    ),
    graph(
        "CPU against busy time",
        {"busy": q.rate("busy_seconds_total"), "CPU": q.rate("cpu_seconds_total")},
        about="Workers kept busy, and the cores that they use. CPU is absent where the operating system does not tell.",
        bad="in a saturated pool, CPU level with busy or with the cores available: more threads will not help. "
        "CPU far below both: tasks are blocked, and more threads may.",
        unit="short",
    ),
]

WAITING = [
    graph(
        "Wait time",
        q.quantiles(WAIT),
        about="The time from acceptance to start, for tasks that started.",
        bad="a rising median: everyone waits. A gap while tasks are queued: nothing is starting.",
        unit="s",
    ),
    heatmap(
        "Wait time distribution",
        WAIT,
        about="Tasks started each second, by how long they waited.",
        bad="a band that drifts upward, or a second band above the first.",
    ),
    graph(
        "Oldest queued task",
        {"{{instance}}": q.worst(q.OLDEST_QUEUED, "instance")},
        about="The age of the oldest queued task. Unlike the quantiles, it moves even when nothing starts.",
        bad="a straight rising line: the workers are stuck or deadlocked.",
        unit="s",
    ),
]

RUNNING = [
    graph(
        "Run time",
        q.quantiles(RUN),
        about="The time that finished tasks spent on a worker.",
        bad="a rise at constant load: something that the tasks depend on has slowed.",
        unit="s",
    ),
    heatmap(
        "Run time distribution",
        RUN,
        about="Tasks finished each second, by how long they ran.",
        bad="a new band at a round figure, which is usually a downstream timeout.",
    ),
    graph(
        "Oldest running task",
        {"{{task}}": q.gauge("oldest_running_task_seconds", "task")},
        about="The age of the oldest running task of each name.",
        bad="a straight rising line: that task is not returning. The /pools page gives its call site and thread.",
        unit="s",
    ),
]

COMPARISONS = [
    graph(
        "Offered by task",
        {"{{task}}": q.offered("task")},
        about="Tasks offered, by name.",
        bad="one name surging just before the queue grows. Retries of rejected tasks look like this too.",
        unit="ops",
        stack=True,
    ),
    graph(
        "Run time by task, 99th percentile",
        {"{{task}}": q.quantile(0.99, q.buckets("task_run_seconds", "task"))},
        about="The slowest runs of each task name.",
        bad="one name slowing alone: look at its dependency. All slowing together: look at the host.",
        unit="s",
    ),
    graph(
        "Saturation by instance",
        {POOL_LEGEND: q.SATURATION},
        about=q.SATURATION_SCALE,
        bad="one instance far above the rest, which the sums on this page hide. Click it to see it alone.",
        unit="none",
        max=3,
        links=SERIES_LINKS,
    ),
]

REFUSALS = [
    graph(
        "Rejections by task",
        {"{{task}}": q.rejected("task")},
        about="Whose work is rejected.",
        bad="an important task rejected because another filled the queue.",
        unit="ops",
        stack=True,
    ),
    graph(
        "Rejections by reason and action",
        {"{{reason}}, {{action}}": q.rejected("reason, action")},
        about="Why tasks were rejected, and what the policy did with them.",
        bad="discarded, which loses work silently; or shutdown long after a deploy, when something holds a dead pool.",
        unit="ops",
        stack=True,
    ),
]

LOSSES = [
    graph(
        "Dropped from the queue",
        {"{{outcome}}": q.outcomes("evicted|expired", "outcome")},
        about="Accepted tasks that never ran: evicted by DiscardOldest, or expired at their deadline.",
        bad="any. This is overload that the rejection counters do not show.",
        unit="ops",
        stack=True,
    ),
    graph(
        "Run timeouts",
        {"{{task}}": q.rate("run_timeouts_total", "task")},
        about="Tasks interrupted because they ran past their run timeout.",
        bad="a steady rate. If the oldest running task still grows, that task ignores the interrupt.",
        unit="ops",
        stack=True,
    ),
    graph(
        "Blocked submitters",
        {"at the scrape": summed("blocked_submitters"), "mean": q.rate("submit_blocked_seconds_total")},
        about="Submitters waiting for room. They count as rejected only if the wait times out.",
        bad="above zero for long: the backlog has spread to the callers.",
        unit="short",
    ),
]

DASHBOARD = dashboard(
    "pool",
    "Pool saturation",
    "Why one pool is saturated. Graphs add up the selected instances; headline figures show the worst.",
    [
        HEADLINES,
        "Is it keeping up?",
        LOAD,
        "What is it doing?",
        BLAME,
        COMPARISONS,
        "How long does work take?",
        WAITING,
        RUNNING,
        "What is turned away or cut short?",
        REFUSALS,
        LOSSES,
    ],
    annotations=(SETTINGS_CHANGED, INCIDENT_RECORDED),
    all_pools=False,
)
