"""Are the periodic jobs running, on time, and succeeding?"""

import queries as q
from layout import ROW_LINKS, SERIES_LINKS, dashboard
from panels import JOB_LEGEND, POOL_LEGEND, graph, ranking, stat, table, thresholds

ACTIVE = q.gauge("schedule_active_tasks", q.TASK)
PENDING = q.gauge("scheduled_tasks")


def of_scheduled_pools(expr: str) -> str:
    return f"{expr} and on ({q.POOL}) {q.first_of(f'{PENDING} > 0', q.PERIOD)}"


def by_job(title: str, expr: str, **rest) -> dict:
    return graph(title, {JOB_LEGEND: q.top(q.of_jobs(expr), q.TASK)}, links=SERIES_LINKS, **rest)


HEADLINES = [
    stat(
        "Active jobs",
        f"{q.total(ACTIVE)} or vector(0)",
        about="Periodic jobs that will run again.",
        bad="fewer than you scheduled. A cancelled job leaves this page, and no alert fires for it.",
    ),
    stat(
        "Overdue",
        q.count(f"{q.OVERDUE} > 1"),
        about="Jobs that have gone too long without a success.",
        bad="any. They lead the ranking below.",
        colors=thresholds("text", red=1),
    ),
    stat(
        "Stopped by a panic",
        q.count(q.STOPPED_JOBS),
        about="Jobs that panicked and are set to stop when they do.",
        bad="any. They will not run until they are scheduled again.",
        colors=thresholds("text", red=1),
    ),
    stat(
        "Missed ticks",
        q.in_range("schedule_missed_ticks_total"),
        about="Ticks of fixed-rate jobs that were missed in the time range.",
        bad="any, for a job that must run every period.",
        colors=thresholds("text", orange=1),
    ),
]

OVERVIEW = [
    ranking(
        "Closest to overdue",
        JOB_LEGEND,
        q.OVERDUE,
        about="Time without a success, as a share of what the alert allows: "
        f"twice the sum of period and mean run time, plus {q.JOB_GRACE_SECONDS} s.",
        bad="100% or more. A healthy job stays under 50%.",
        unit="percentunit",
        colors=thresholds(orange=0.6, red=1),
        max=1,
        links=SERIES_LINKS,
    ),
    by_job(
        "Time since last success",
        q.SINCE_SUCCESS,
        about="Counted from the first due time for a job that has not yet succeeded.",
        bad="a ramp that does not fall back each period.",
        unit="s",
    ),
]

TABLE = table(
    "Every job",
    {"Since last success": q.SINCE_SUCCESS, "Period": q.PERIOD, "Mean run time": q.of_jobs(q.JOB_RUN_TIME)},
    {"Task": "task", "Pool": "name", "Instance": "instance"},
    about="Each periodic job. For a fixed-delay job, the period is the delay between runs. For a calendar job, it is "
    "half the time from the last success to the second run after it.",
    bad="several periods since the last success, or a fixed-rate job whose run time nears its period.",
    unit="s",
    order=["Task", "Pool", "Instance", "Since last success", "Period", "Mean run time"],
    wide=["Task", "Pool", "Instance"],
    width=170,
    links=ROW_LINKS,
    linked=["Pool"],
)

RESULTS = [
    by_job(
        "Successful runs",
        q.per_minute("tasks_finished_total", q.TASK, 'outcome="succeeded"'),
        about="Runs that ended well.",
        bad="a fall with no matching rise in failures: the job is hung, or cannot get a worker.",
        unit="cpm",
    ),
    by_job(
        "Failed runs",
        q.per_minute("tasks_finished_total", q.TASK, f"outcome=~{q.quoted(q.UNSUCCESSFUL)}"),
        about="Runs that reported a failure, panicked or were interrupted.",
        bad="one for every period. Recent messages are on the service's /pools page.",
        unit="cpm",
    ),
    by_job(
        "Missed ticks by job",
        q.per_minute("schedule_missed_ticks_total", q.TASK),
        about="Ticks that passed while the previous run was still waiting or running.",
        bad="a steady rate: the job takes longer than its period, or the pool has too few threads.",
        unit="cpm",
    ),
]

TIMING = [
    graph(
        "Lateness, 99th percentile",
        {POOL_LEGEND: of_scheduled_pools(q.quantile(0.99, q.buckets("task_wait_seconds", q.POOL)))},
        about="The time from when a task fell due to when it started.",
        bad="more than a few milliseconds: every worker was busy when a task fell due.",
        unit="s",
        links=SERIES_LINKS,
    ),
    by_job(
        "Run time, 99th percentile",
        q.quantile(0.99, q.buckets("task_run_seconds", q.TASK)),
        about="The slowest runs of each job.",
        bad="near the period. Runs never overlap, so the next tick is missed.",
        unit="s",
    ),
    graph(
        "Waiting tasks",
        {"not yet due": q.total(PENDING), "due": q.total(of_scheduled_pools(q.QUEUED))},
        about="Tasks waiting for their time, and tasks that are due and waiting for a worker.",
        bad="due above zero for long; or not yet due growing without end, when timers are set and never cancelled.",
        unit="short",
    ),
]

DASHBOARD = dashboard(
    "scheduled",
    "Scheduled jobs",
    "Whether periodic jobs run, on time, and succeed.",
    [HEADLINES, OVERVIEW, [TABLE], "Results", RESULTS, "Timing", TIMING],
)
