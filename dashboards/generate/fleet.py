"""Which pool is in trouble?"""

import queries as q
from layout import ROW_LINKS, SERIES_LINKS, dashboard
from panels import POOL_LEGEND, SATURATION_COLORS, SATURATION_FIELD, graph, ranking, stat, table, thresholds


def percent(share: str) -> str:
    return f"round(100 * {share}, 0.1)"


def top_pools(title: str, expr: str, *, about: str, **rest) -> dict:
    about += " The ten highest pools at each moment."
    return graph(title, {POOL_LEGEND: f"topk(10, {expr})"}, about=about, links=SERIES_LINKS, **rest)


HEADLINES = [
    stat(
        "Running pools",
        q.count(q.in_state("running")),
        about="Pools that accept work, counted once for each instance.",
        bad="fewer than you deployed: a process is down, or is not being scraped.",
    ),
    stat(
        "Rejecting",
        q.count(f"({q.SATURATION}) > 2"),
        about="Pools that are rejecting or evicting work for want of room.",
        bad="any. They lead the ranking below.",
        colors=thresholds(red=1),
    ),
    stat(
        "Queueing",
        q.count(f"({q.SATURATION}) > 1 <= 2"),
        about="Pools with a backlog that are not yet turning work away.",
        bad="a pool that stays here for longer than its bursts last.",
        colors=thresholds(orange=1),
    ),
    stat(
        "Longest running task",
        q.worst(q.or_zero(q.OLDEST_RUNNING)),
        about="The age of the oldest task now running in any pool.",
        bad="minutes, where tasks should take seconds: a worker is stuck.",
        unit="s",
        colors=thresholds(orange=60, red=300),
    ),
    stat(
        "Panics",
        q.in_range("tasks_finished_total", 'outcome="panicked"'),
        about="Tasks that panicked in the time range.",
        bad="any. The Lifecycle dashboard names the tasks.",
        colors=thresholds(red=1),
    ),
    stat(
        "Overdue jobs",
        q.count(q.first_of(f"{q.OVERDUE} > 1", q.STOPPED_JOBS)),
        about="Periodic jobs that have stopped, or have gone too long without a success.",
        bad="any. The Scheduled jobs dashboard names them.",
        colors=thresholds(red=1),
    ),
]

RANKING = ranking(
    "Most saturated pools",
    POOL_LEGEND,
    q.SATURATION,
    about=f"The ten pools under most pressure. Click one to see why. {q.SATURATION_SCALE}",
    bad="Rejecting, or Queueing with a bar that keeps growing.",
    unit="none",
    colors=SATURATION_COLORS,
    links=SERIES_LINKS,
    **SATURATION_FIELD,
)

HISTORY = top_pools(
    "Saturation over time",
    q.SATURATION,
    about=q.SATURATION_SCALE,
    bad="a line that stays above 1. If one instance stands apart, suspect its host or its share of the load.",
    unit="none",
    max=3,
)

COLUMNS = {
    "Threads": q.gauge("threads"),
    "Max threads": q.gauge("max_threads"),
    "Busy %": percent(q.or_zero(q.BUSY_SHARE)),
    "Queued": q.or_zero(q.QUEUED),
    "Queue full %": percent(q.QUEUE_FILL),
    "Oldest wait (s)": f"round({q.OLDEST_QUEUED}, 0.001)",
    "Offered /s": f"round({q.or_zero(q.offered(q.POOL))}, 0.01)",
    "Turned away %": percent(q.or_zero(q.SHED_SHARE)),
}

TABLE = table(
    "Every pool",
    ["pool", "instance", "job"],
    {"Saturation": f"round({q.SATURATION}, 0.01)", **{name: q.live(expr) for name, expr in COLUMNS.items()}},
    about=f"Every live pool on every instance. Only a bounded queue can be full. Saturation: {q.SATURATION_SCALE}",
    bad="coloured cells. A long queue with few threads busy means that the pool grows only once its queue is full.",
    unit="none",
    colors={
        "Saturation": SATURATION_COLORS,
        "Queue full %": thresholds("transparent", orange=50, red=80),
        "Oldest wait (s)": thresholds("transparent", orange=1, red=q.FULL_WAIT_SECONDS),
        "Turned away %": thresholds("transparent", red=0.1),
    },
    links=ROW_LINKS,
)

SYMPTOMS = [
    top_pools(
        "Rejections",
        q.rejected(q.POOL),
        about="Tasks rejected, for any reason and under any policy.",
        bad="anything that outlasts a burst or a shutdown.",
        unit="ops",
    ),
    top_pools(
        "Wait, 99th percentile",
        q.quantile(0.99, q.buckets("task_wait_seconds", q.POOL)),
        about="How long tasks waited for a worker.",
        bad="a steady climb: work arrives faster than it is done.",
        unit="s",
    ),
    top_pools(
        "Oldest running task",
        q.or_zero(q.OLDEST_RUNNING),
        about="The age of each pool's oldest running task.",
        bad="a straight rising line: one task is not returning.",
        unit="s",
    ),
]

DASHBOARD = dashboard(
    "fleet",
    "Fleet",
    "Every pool on every instance, ranked by saturation.",
    [HEADLINES, [RANKING, HISTORY], [TABLE], "Symptoms", SYMPTOMS],
)
