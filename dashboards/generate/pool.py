"""Why is this pool in trouble? The first screen answers, and pool_detail.py has what lies below it."""

import pool_detail
import queries as q
import verdict
from causes import RUNBOOK_LINKS, causes_table
from findings import CAUSE_MAPPINGS, HARM_MAPPINGS, HEALTHY, NUMBER
from layout import INCIDENT_RECORDED, PAGE_LINKS, PAGE_VARIABLES, SETTINGS_CHANGED, dashboard, runbook_link
from panels import USUAL, filled, graph, sized, stat, thresholds, timeline

HARM = stat(
    "Harm",
    q.worst(verdict.HARM),
    about=f"The worst of the selected instances. {verdict.HARM_SCALE}",
    bad="anything but OK.",
    unit="none",
    noValue="Not running",
    mappings=HARM_MAPPINGS,
)

CAUSES = causes_table(
    "What is wrong now, causes first",
    {"Cause": verdict.with_task_and_size(verdict.EVERY_CAUSE)},
    {},
    about="The pool's own findings. Click an instance for its live page, which has the evidence and the stacks.",
    order=["Cause", "Task", "Threads to try", "Runbook", "Instance"],
    wide=["Cause", "Task", "Instance"],
    links=[*RUNBOOK_LINKS, *PAGE_LINKS],
    linked=["Runbook", "Instance"],
    overrides=[filled("Cause")],
)

# No figure is ever green: a deadlocked pool loses nothing and fails nothing.
HEADLINES = [
    stat(
        "Threads busy",
        q.worst(q.or_zero(q.BUSY_SHARE)),
        about="Busy time as a share of the maximum threads, on the worst instance.",
        bad="near 100%. A low figure is no comfort while the queue fills: by default a pool grows only once it is full.",
        unit="percentunit",
        decimals=0,
    ),
    stat(
        "Queued",
        q.worst(q.or_zero(q.QUEUED)),
        about="Tasks waiting, on the worst instance. Some may wait behind a limit or a key: see Queue.",
        bad="a figure that does not return to zero.",
    ),
    stat(
        "Oldest wait",
        q.worst(q.OLDEST_QUEUED),
        about="How long the oldest queued task has waited, on the worst instance.",
        bad="longer than the pool's wait target, unless it expects a backlog.",
        unit="s",
    ),
    stat(
        "Oldest running task",
        q.worst(q.or_zero(q.OLDEST_RUNNING)),
        about="How long the oldest running task has run, on the worst instance.",
        bad="many times the usual run time.",
        unit="s",
    ),
    stat(
        "Work lost",
        q.worst(q.or_zero(q.LOST_SHARE)),
        about="The share of offered work that was rejected, was evicted or expired, on the worst instance.",
        bad="above zero.",
        unit="percentunit",
        colors=thresholds("text", red=1e-6),
    ),
    stat(
        "Runs failing",
        q.worst(q.or_zero(q.FAILED_SHARE)),
        about="The share of runs that failed, panicked or were interrupted, on the worst instance. Runs on callers count.",
        bad="above what is usual for these tasks.",
        unit="percentunit",
        colors=thresholds("text", orange=0.01, red=0.5),
    ),
]

_ROWS = f'label_join({q.worst(verdict.PAST_FINDINGS, "code, task")}, "row", " ", "code", "task")'
_NO_FINDING = q.labelled(f"{NUMBER[HEALTHY.code]} * group({q.gauge('state')})", "row", "no finding")
_GREY_WHILE_NONE = {"type": "value", "options": {str(NUMBER[HEALTHY.code]): {"text": "None", "color": "#808080"}}}
TIMELINE = timeline(
    "Findings over time",
    "{{row}}",
    f"{_ROWS} or on () {_NO_FINDING}",
    about="A row for each finding and the task that it blamed. Click one for its entry in the runbook.",
    bad="any finding. The one that began first is usually the cause.",
    mappings=[_GREY_WHILE_NONE, *CAUSE_MAPPINGS],
    links=[runbook_link("__value.raw")],
)

CHOSEN = 'task=~"$task"'
# Of the selected tasks, the one blamed for the gravest finding in the time range, or else the busiest.
_BLAMED = q.worst(verdict.numbered(verdict.active_within("$__range", " @ end()")), "task")
_BUSY = q.total(f"increase({q.metric('busy_seconds_total', CHOSEN)}[$__range] @ end())", "task")
# Where nothing runs, as in a pool that cannot start a thread, the rejections decide.
_REJECTED = q.total(f"increase({q.metric('tasks_rejected_total', CHOSEN)}[$__range] @ end())", "task")
_ONE_TASK = f"topk(1, {q.first_of(f'1e12 * {_BLAMED} + {_BUSY}', f'{_BUSY} > 0', f'1e-12 * {_REJECTED}', _BUSY)})"


def against_usual(title: str, now: str, usual: str, **rest) -> dict:
    """One task, beside its median while the pool had no finding: in the time range, or else in the one before."""
    well = f"({usual}) unless on () {verdict.active_within('$__rate_interval')}"
    medians = [f"quantile_over_time(0.5, ({well})[$__range:$__interval] @ end(){back})" for back in ("", " offset $__range")]
    both = f"({q.first_of(now, q.labelled(q.first_of(*medians), 'line', 'usual'))} and on (task) {_ONE_TASK})"
    named = f'label_replace({both}, "task", "{USUAL}", "line", "usual")'
    return graph(title, {"{{task}}": named}, name_zeros=True, **rest)


_WHICH = "Choose it under Task. Otherwise it is the task that the findings blame, or else the busiest."
_RUNS = f"({q.rate('task_run_seconds_count', 'task')} > 0)"
_MEAN_RUN = q.first_of(
    f"{q.rate('task_run_seconds_sum', 'task')} / {_RUNS}",
    f"{q.rate('busy_seconds_total', 'task')} / ({q.outcomes(q.RAN, 'task')} > 0)",
)

BLAME = [
    graph(
        "Who holds the workers",
        {"{{task}}": q.rate("busy_seconds_total", "task")},
        about="The mean number of workers that each task name keeps busy, counting tasks still running.",
        bad="one name taking most of the pool. It is often not the one that fills the queue.",
        unit="short",
        stack=True,
    ),
    against_usual(
        "One task's mean run time, and the usual",
        q.first_of(_MEAN_RUN, q.gauge("oldest_running_task_seconds", "task")),
        _MEAN_RUN,
        about=f"The mean run time of one task, or the age of its oldest run while none finishes. {_WHICH}",
        bad="above the dashed line while arrivals are not: the task has slowed.",
        unit="s",
    ),
    against_usual(
        "Its arrivals, and the usual",
        q.offered("task"),
        q.offered("task"),
        about=f"How often the same task is offered. {_WHICH}",
        bad="above the dashed line while its run time is not: load has surged. Retries look like this too.",
        unit="ops",
    ),
]

DASHBOARD = dashboard(
    "pool",
    "Pool",
    "What is wrong with one pool, and why. Graphs add up the selected instances; headline figures show the worst.",
    [
        [sized(HARM, width=4), sized(CAUSES, height=5)],
        HEADLINES,
        [sized(TIMELINE, height=5)],
        [sized(panel, height=8) for panel in BLAME],
        *pool_detail.CONTENTS,
    ],
    annotations=(SETTINGS_CHANGED, INCIDENT_RECORDED),
    variables=PAGE_VARIABLES,
    one_pool=True,
)
