"""PromQL for the dashboards.

Every series is reduced to known labels before it is joined, so labels that a scrape adds (a pod's name, say) can
neither double a line nor break a join. Ratios are taken for one pool in one process, and only then compared.
"""

# One pool in one process, and one task name within it.
POOL = "job, instance, pool"
TASK = f"{POOL}, task"

UNSUCCESSFUL = "failed|panicked|interrupted"
RAN = f"succeeded|{UNSUCCESSFUL}"


def metric(name: str, match: str = "") -> str:
    """A selector, narrowed by the dashboard's variables."""
    matchers = ['job=~"$job"', 'instance=~"$instance"', 'pool=~"$pool"', match]
    return f"glasspool_{name}{{{', '.join(filter(None, matchers))}}}"


def aggregate(operator: str, expr: str, by: str = "") -> str:
    return f"{operator} by ({by}) ({expr})" if by else f"{operator}({expr})"


def total(expr: str, by: str = "") -> str:
    return aggregate("sum", expr, by)


def worst(expr: str, by: str = "") -> str:
    return aggregate("max", expr, by)


def first_of(*exprs: str) -> str:
    """For each set of labels, the value of the first expression that has one."""
    return "(" + " or ".join(f"({expr})" for expr in exprs) + ")"


def labelled(expr: str, label: str, value: str) -> str:
    return f'label_replace({expr}, "{label}", "{value}", "", "")'


def _together(exprs: tuple[str, ...]) -> str:
    return " or ".join(labelled(expr, "part", str(position)) for position, expr in enumerate(exprs))


def largest_of(by: str, *exprs: str) -> str:
    """For each set of labels, the largest value among the expressions that have one."""
    return worst(_together(exprs), by)


def sum_of(by: str, *exprs: str) -> str:
    """Unlike `+`, this has a value even if some of the expressions have none."""
    return total(_together(exprs), by)


def over_range(function: str, expr: str) -> str:
    """One value for the whole time range, the same at every step."""
    return f"{function}_over_time(({expr})[$__range:$__interval] @ end())"


def top(expr: str, by: str, limit: int = 10) -> str:
    """The series that reached highest in the time range. A plain topk would choose afresh at each step."""
    return f"({expr}) and on ({by}) topk({limit}, {over_range('max', expr)})"


def _named(expr: str, rewrites: dict[str, str]) -> str:
    """Adds the label `name`: the pool's, as the last pattern that matches rewrites it."""
    for pattern, replacement in {"(.*)": "$1", **rewrites}.items():
        expr = f'label_replace({expr}, "name", "{replacement}", "pool", "{pattern}")'
    return expr


# Grafana cuts the end off a long name, and the end is often where names differ.
def short_names(expr: str) -> str:
    """For a legend, a long name loses its middle."""
    return _named(expr, {"(.{10}).{2,}(.{22})": "$1…$2"})


def broken_names(expr: str) -> str:
    """For a table, the end of a long name gets a line of its own, from a separator if there is one."""
    return _named(expr, dict.fromkeys(["(.{12,})(.{24})", "(.{20,}?[-_.:/])(.{12,26})"], r"$1\n$2"))


def gauge(name: str, by: str = POOL, match: str = "") -> str:
    """A gauge, counted once even while the series of a restarted process overlaps its successor's."""
    return worst(metric(name, match), by)


def rate(name: str, by: str = "", match: str = "") -> str:
    return total(f"rate({metric(name, match)}[$__rate_interval])", by)


def per_minute(name: str, by: str = "", match: str = "") -> str:
    return f"60 * {rate(name, by, match)}"


def in_range(name: str, match: str = "") -> str:
    """How often something happened in the time range. increase() alone misses what is in a series' first sample."""
    series = metric(name, match)
    rise = f"increase({series}[$__range])"
    new = f"(max_over_time({series}[$__range]) unless last_over_time({series}[1h] offset $__range))"
    return f"round({total(first_of(f'{rise} > {new}', new, rise))})"


def stepped(name: str, by: str = POOL) -> str:
    """The pools whose counter rose during the last step. Unlike increase(), this marks each rise once."""
    return total(f"({metric(name)} - {metric(name)} offset $__interval) > 0", by)


def buckets(histogram: str, by: str = "") -> str:
    return rate(f"{histogram}_bucket", f"{by}, le" if by else "le")


def quantile(q: float, expr: str) -> str:
    return f"histogram_quantile({q}, {expr})"


def quantiles(expr: str) -> dict[str, str]:
    return {f"p{percent}": quantile(percent / 100, expr) for percent in (50, 99)}


def in_state(states: str) -> str:
    """The pools in any of these states."""
    return f"({gauge('state', match=f'state=~{quoted(states)}')} > 0)"


def quoted(text: str) -> str:
    return f'"{text}"'


def count(expr: str) -> str:
    return f"count({expr}) or vector(0)"


def or_zero(expr: str) -> str:
    """Zero for a pool that has no such series, as before its first task."""
    return first_of(expr, f"0 * {gauge('state')}")


def live(expr: str) -> str:
    """Without terminated pools, and without processes that are gone but still inside a rate's window.

    A process that pushes leaves its last samples standing, so it counts as gone once they are over two minutes old.
    """

    def reporting(name: str) -> str:
        return worst(f"time() - timestamp({metric(name)}) < 130", POOL)

    pools = f"{in_state('running|shutdown|stop|tidying')} and {reporting('threads')}"
    return f"({expr}) and on ({POOL}) ({pools} or {reporting('ping_wait_seconds')})"


def rejected(by: str = "") -> str:
    return rate("tasks_rejected_total", by)


def offered(by: str = "") -> str:
    return f"({rate('tasks_accepted_total', by)} + {rejected(by)})"


def outcomes(names: str, by: str = "") -> str:
    return rate("tasks_finished_total", by, f"outcome=~{quoted(names)}")


def runs(names: str, by: str = "") -> str:
    """Runs with these outcomes, on a worker or on the thread of a caller that was refused."""
    return sum_of(by, outcomes(names, by), rate("caller_runs_total", by, f"outcome=~{quoted(names)}"))


# A watched executor has its name in the label `pool`, and findings as a pool has. Its other series are its own.
PING_WAIT = gauge("ping_wait_seconds")
POOLS_AND_EXECUTORS = f"group by ({POOL}) ({metric('state')} or {metric('ping_wait_seconds')})"

SHUTTING_DOWN = in_state("shutdown|stop|tidying")
QUEUED = total(gauge("queued_tasks", TASK), POOL)
OLDEST_QUEUED = gauge("oldest_queued_task_seconds")
OLDEST_RUNNING = gauge("oldest_running_task_seconds")

# Through the `metrics` facade or OTLP, a capacity that no longer applies reads 0.
CAPACITY = f"({gauge('queue_capacity_tasks')} > 0)"
QUEUE_FILL = f"{QUEUED} / {CAPACITY}"

# Clamped, since through the facade busy time moves in whole seconds.
BUSY_SHARE = f"clamp_max({rate('busy_seconds_total', POOL)} / ({gauge('max_threads')} > 0), 1)"

EXPECTS_BACKLOG = f"({gauge('expects_backlog')} > 0)"
# A release that exports no target is held to a second, as in the alerts.
WAIT_TARGET = first_of(f"{gauge('wait_target_seconds')} > 0", f"1 + 0 * {OLDEST_QUEUED}")

# Work that nobody ran. A pool that expects a backlog evicts by design.
LOST = sum_of(
    POOL,
    rate("tasks_rejected_total", POOL, 'reason!="shutdown", action=~"returned|discarded"'),
    outcomes("expired", POOL),
    f"{outcomes('evicted', POOL)} unless {EXPECTS_BACKLOG}",
)
# Tasks can expire after the last was offered, which divides by zero and is clamped.
LOST_SHARE = f"clamp_max(({LOST} > 0) / {offered(POOL)}, 1)"
FAILED_SHARE = f"(({runs(UNSUCCESSFUL, POOL)} > 0) / {runs(RAN, POOL)})"

# Periodic jobs, by the same arithmetic as the alert GlasspoolJobNotSucceeding.
PERIOD = f"({gauge('schedule_period_seconds', TASK)} > 0)"
JOB_GRACE_SECONDS = 60


def of_jobs(expr: str) -> str:
    """Only the task names that are periodic jobs."""
    return f"({expr}) and on ({TASK}) {PERIOD}"


_START = gauge("schedule_start_timestamp_seconds", TASK)
_SUCCESS = gauge("schedule_last_success_timestamp_seconds", TASK)
# As of the latest sample, since a pushed one stands for five minutes after its process has ended.
_SAMPLED_AT = worst(f"timestamp({metric('schedule_period_seconds')})", TASK)
SINCE_SUCCESS = of_jobs(f"clamp_min({_SAMPLED_AT} - {first_of(f'{_SUCCESS} > {_START}', _START)}, 0)")
_RUNNING_FOR = gauge("oldest_running_task_seconds", TASK)
_RUNS = total(gauge("tasks_finished_total", f"{TASK}, outcome", f"outcome=~{quoted(RAN)}"), TASK)
JOB_RUN_TIME = first_of(
    f"{gauge('task_run_seconds_sum', TASK)} / ({gauge('task_run_seconds_count', TASK)} > 0)",
    f"clamp_min({gauge('busy_seconds_total', TASK)} - {_RUNNING_FOR}, 0) / ({_RUNS} > 0)",
    f"clamp_max({_RUNNING_FOR}, 900) unless {_SUCCESS} > 0",
    f"0 * {PERIOD}",
)
OVERDUE = f"({SINCE_SUCCESS}) / (2 * ({PERIOD} + {JOB_RUN_TIME}) + {JOB_GRACE_SECONDS})"
STOPPED_JOBS = of_jobs(f"{gauge('schedule_active_tasks', TASK)} == 0")
LATE_JOBS = first_of(f"{OVERDUE} > 1", STOPPED_JOBS)
