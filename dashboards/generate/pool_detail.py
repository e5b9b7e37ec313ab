"""The Pool dashboard below its first screen: the evidence."""

import executors
import queries as q
import verdict
from findings import CAUSE_MAPPINGS
from layout import SERIES_LINKS
from panels import graph, heatmap, sized, timeline

WAIT = q.buckets("task_wait_seconds")
RUN = q.buckets("task_run_seconds")


def summed(name: str) -> str:
    return q.total(q.gauge(name))


def optional(name: str) -> str:
    """A figure that only some pools have. For the others it is zero, which the legend leaves out."""
    return q.total(q.or_zero(q.gauge(name)))


LOAD = [
    graph(
        "Threads",
        {
            "active": summed("active_threads"),
            "threads": summed("threads"),
            "core": summed("core_threads"),
            "maximum": summed("max_threads"),
            "chosen": optional("effective_threads"),
        },
        about="Workers alive and workers in a task, against the core size and the maximum that can be reached. "
        "Under adaptive growth, chosen is the size that the pool has picked between the two.",
        bad="active pinned at the maximum, or pinned at the core size while the queue fills.",
        unit="short",
    ),
    graph(
        "Queue",
        {
            "queued": q.total(q.QUEUED),
            "held": optional("held_tasks"),
            "peak": summed("queue_peak_tasks"),
            "capacity": optional("queue_capacity_tasks"),
        },
        about="Queue depth, its peak over the last minute, and the capacity of a bounded queue. "
        "Held tasks are the queued ones that wait behind a limit or a key, and not for a worker.",
        bad="depth that does not return to zero. A peak at capacity over a low depth means bursts between scrapes.",
        unit="short",
    ),
    graph(
        "Throughput",
        {"offered": q.offered(), "finished": q.outcomes(q.RAN)},
        about="Tasks offered, and runs that workers finished, well or not.",
        bad="offered above finished. If offered rose, load is the cause; if finished fell, tasks have slowed.",
        unit="ops",
        name_zeros=True,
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
        "Offered by task",
        {"{{task}}": q.offered("task")},
        about="Tasks offered, by name.",
        bad="one name surging just before the queue grows. Retries of rejected tasks look like this too.",
        unit="ops",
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

# The histograms count a task only when it starts or ends. The ages keep moving when nothing does.
TIMES = [
    graph(
        "Wait time",
        {**q.quantiles(WAIT), "oldest queued": q.worst(q.OLDEST_QUEUED), "target": q.worst(q.WAIT_TARGET)},
        about="The time from acceptance to start for tasks that started, and the age of the oldest that has not.",
        bad="a median above the target: everyone waits. A straight rising line: nothing is starting.",
        unit="s",
    ),
    graph(
        "Run time",
        {**q.quantiles(RUN), "oldest running": q.worst(q.or_zero(q.OLDEST_RUNNING))},
        about="The time that finished tasks spent on a worker, and the age of the oldest that is still on one.",
        bad="a rise at constant load: something that the tasks depend on has slowed.",
        unit="s",
    ),
    graph(
        "Oldest running, by task",
        {"{{task}}": q.gauge("oldest_running_task_seconds", "task")},
        about="The age of the oldest running task of each name.",
        bad="a straight rising line: that task is not returning. The /pools page gives its call site and thread.",
        unit="s",
    ),
]

_SLOWEST = f"{q.quantile(0.99, q.buckets('task_run_seconds', 'task'))} >= 0"
DISTRIBUTIONS = [
    heatmap(
        "Wait time distribution",
        WAIT,
        about="Tasks started each second, by how long they waited.",
        bad="a band that drifts upward, or a second band above the first.",
    ),
    heatmap(
        "Run time distribution",
        RUN,
        about="Tasks finished each second, by how long they ran.",
        bad="a new band at a round figure, which is usually a downstream timeout.",
    ),
    graph(
        "Run time by task, 99th percentile",
        {"{{task}}": q.first_of(_SLOWEST, q.gauge("oldest_running_task_seconds", "task"))},
        about="The slowest runs of each task name, or the age of its oldest run while none finishes.",
        bad="one name slowing alone: look at its dependency. All slowing together: look at the host.",
        unit="s",
    ),
]


def _refused_share(reason: str) -> str:
    refused = q.total(q.or_zero(q.rate("tasks_rejected_total", q.POOL, f"reason={q.quoted(reason)}")))
    return q.first_of(f"{refused} / ({q.offered()} > 0)", refused)


REFUSALS = [
    graph(
        "Load shedding",
        {
            "time shedding": f"avg(avg_over_time({q.metric('shedding')}[$__rate_interval]))",
            "shed": _refused_share("overloaded"),
            "too late": _refused_share("deadline"),
        },
        about="The share of the time in which the pool sheds load, and of offered tasks that it rejects at once: shed, since "
        "they would wait past the target, or too late for their deadline. The live page names the heaviest tenants.",
        bad="shedding that outlasts a spike: the pool is too small for its load. Wait time should stay near the target.",
        unit="percentunit",
    ),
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
        about="Why tasks were rejected, and what the policy did with them. "
        "Saturated is a full pool, overloaded is load shedding, and limited is a limit by name, key or tenant.",
        bad="discarded, which loses work silently; or shutdown long after a deploy, when something holds a dead pool.",
        unit="ops",
        stack=True,
    ),
    graph(
        "Dropped from the queue",
        {"{{outcome}}": q.outcomes("evicted|expired", "outcome")},
        about="Accepted tasks that never ran: evicted by DiscardOldest, or expired at a timeout, at a deadline or by shedding.",
        bad="any. This is overload that the rejection counters do not show.",
        unit="ops",
        stack=True,
    ),
]

FAILURES = [
    graph(
        "Failures by task",
        {"{{task}} {{outcome}}": q.runs(q.UNSUCCESSFUL, "task, outcome")},
        about="Runs that failed, panicked or were interrupted, on a worker or on a caller's thread.",
        bad="any panic, or failures that begin with a deploy. The /pools page has the messages.",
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

INSTANCES = timeline(
    "Cause by instance",
    "{{instance}}",
    q.top(verdict.PAST_CAUSE, q.POOL),
    about="The cause at each moment, on the ten instances with the gravest causes.",
    bad="one instance apart from the rest, which the sums on this page hide. Click it to see it alone.",
    mappings=CAUSE_MAPPINGS,
    links=SERIES_LINKS,
)

CONTENTS = [
    "Is it keeping up?",
    LOAD,
    BLAME,
    "How long does work take?",
    TIMES,
    DISTRIBUTIONS,
    "What is turned away, or fails?",
    REFUSALS,
    FAILURES,
    *executors.CONTENTS,
    "Is it one instance?",
    [sized(INSTANCES, height=7)],
]
