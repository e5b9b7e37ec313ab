"""Which pool is in trouble?"""

import executors
import queries as q
import verdict
from causes import RUNBOOK_LINKS, causes_table
from findings import CAUSE_MAPPINGS, HARM_MAPPINGS, Harm
from layout import PAGE_LINKS, PAGE_VARIABLES, ROW_LINKS, SERIES_LINKS, dashboard
from panels import POOL_LEGEND, filled, graph, sized, stat, table, thresholds, timeline


def percent(share: str) -> str:
    return f"round(100 * {share}, 0.1)"


def top_pools(title: str, expr: str, *, about: str, **rest) -> dict:
    about += " The ten pools that reached highest."
    return graph(title, {POOL_LEGEND: q.top(expr, q.POOL)}, about=about, links=SERIES_LINKS, **rest)


def pools_at(title: str, least: Harm, most: Harm, about: str) -> dict:
    pools = q.count(f"({verdict.HARM}) >= {least} < {most + 1}")
    colors = thresholds("text", **{least.color.removeprefix("dark-"): 1})
    return stat(title, pools, about=about, bad="any. The table below names them.", colors=colors)


HEADLINES = [
    pools_at("Stopped", Harm.STOPPED, Harm.STOPPED, "Pools and watched executors that have stalled or deadlocked."),
    pools_at("All failing", Harm.ALL_FAILING, Harm.ALL_FAILING, "Pools in which no run succeeds."),
    pools_at("Losing work", Harm.LOSING_WORK, Harm.LOSING_WORK, "Pools that reject work, evict it or let it expire."),
    pools_at("Failing", Harm.FAILING, Harm.FAILING, "Pools with failing tasks, a late job, or threads that will not start."),
    pools_at("Other trouble", Harm.DEGRADED, Harm.DELAYED, "Pools that are delayed or degraded: long waits, or any other finding."),
    stat(
        "Running pools",
        q.count(q.in_state("running")),
        about="Pools that accept work, counted once for each instance.",
        bad="fewer than you deployed: a process is down, or is not being scraped.",
    ),
]

RANKING = causes_table(
    "Pools, worst first",
    {"Harm": verdict.HARM, "Cause": verdict.with_task_and_size(verdict.FIRST_CAUSE)},
    {"Pool": "name"},
    about=f"Every live pool and watched executor on every instance, with its first finding. {verdict.HARM_SCALE}",
    order=["Harm", "Pool", "Instance", "Cause", "Task", "Threads to try", "Runbook"],
    wide=["Pool", "Instance", "Cause"],
    links=[*ROW_LINKS, *PAGE_LINKS, *RUNBOOK_LINKS],
    linked=["Pool", "Instance", "Runbook"],
    overrides=[filled("Harm")],
)

TIMELINE = timeline(
    "Findings over time",
    POOL_LEGEND,
    q.top(verdict.PAST_CAUSE, q.POOL),
    about="The cause at each moment, for the ten pools with the gravest causes in the time range.",
    bad="anything but green. Pools that turn at the same moment usually share a host or a dependency.",
    mappings=CAUSE_MAPPINGS,
    links=SERIES_LINKS,
)

FIGURES = {
    "Max threads": q.gauge("max_threads"),
    "Busy %": percent(q.or_zero(q.BUSY_SHARE)),
    "Queued": q.or_zero(q.QUEUED),
    "Oldest wait (s)": f"round({q.OLDEST_QUEUED}, 0.01)",
    "Offered /s": f"round({q.or_zero(q.offered(q.POOL))}, 0.1)",
    "Lost %": percent(q.or_zero(q.LOST_SHARE)),
}

TABLE = table(
    "Every pool's figures",
    {"Harm": f"({verdict.HARM}) and {q.gauge('state')}", **{name: q.live(expr) for name, expr in FIGURES.items()}},
    {"Pool": "name", "Instance": "instance"},
    about="Busy time is a share of the maximum threads. Lost work was rejected, was evicted or expired.",
    bad="lost work, or a long queue with few threads busy.",
    order=["Harm", "Pool", "Instance", *FIGURES],
    wide=["Pool", "Instance"],
    width=120,
    links=[*ROW_LINKS, *PAGE_LINKS],
    linked=["Pool", "Instance"],
    mappings=HARM_MAPPINGS,
    mapped=["Harm"],
    overrides=[filled("Harm")],
)

SYMPTOMS = [
    top_pools(
        "Lost work",
        q.LOST,
        about="Tasks rejected, evicted or expired.",
        bad="anything that outlasts a burst.",
        unit="ops",
    ),
    top_pools(
        "Oldest queued task",
        q.OLDEST_QUEUED,
        about="How long each pool's oldest queued task has waited.",
        bad="a steady climb: work arrives faster than it is done, or nothing is done at all.",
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
    "Every pool on every instance, ranked by harm, with its cause.",
    [
        HEADLINES,
        [sized(RANKING, height=12)],
        [sized(TIMELINE, height=8)],
        "Symptoms",
        SYMPTOMS,
        *executors.CONTENTS,
        "Figures",
        [sized(TABLE, height=14)],
    ],
    variables=PAGE_VARIABLES,
)
