"""PromQL for the dashboards.

Every series is reduced to known labels before it is joined, so labels that a scrape adds (a pod's name, say) can
neither double a line nor break a join. Ratios are taken for one pool in one process, and only then compared.
"""

# One pool in one process, and one task name within it.
POOL = "job, instance, pool"
TASK = f"{POOL}, task"

# The age of the oldest queued task that counts the same as a full queue.
FULL_WAIT_SECONDS = 10
# A smaller backlog than this is the ordinary traffic of a queue.
BACKLOG_FLOOR = 0.05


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


def largest_of(by: str, **exprs: str) -> str:
    """For each set of labels, the largest value among the expressions that have one."""
    tagged = (f'label_replace({expr}, "signal", "{name}", "", "")' for name, expr in exprs.items())
    return worst(" or ".join(tagged), by)


def gauge(name: str, by: str = POOL, match: str = "") -> str:
    """A gauge, counted once even while the series of a restarted process overlaps its successor's."""
    return worst(metric(name, match), by)


def rate(name: str, by: str = "", match: str = "") -> str:
    return total(f"rate({metric(name, match)}[$__rate_interval])", by)


def per_minute(name: str, by: str = "", match: str = "") -> str:
    return f"60 * {rate(name, by, match)}"


def in_range(name: str, match: str = "") -> str:
    """How often something happened in the dashboard's time range."""
    return f"round({total(f'increase({metric(name, match)}[$__range])')})"


def stepped(name: str) -> str:
    """The pools whose counter rose during the last step. Unlike increase(), this marks each rise once."""
    return total(f"({metric(name)} - {metric(name)} offset $__interval) > 0", POOL)


def buckets(histogram: str, by: str = "") -> str:
    return rate(f"{histogram}_bucket", f"{by}, le" if by else "le")


def quantile(q: float, expr: str) -> str:
    return f"histogram_quantile({q}, {expr})"


def quantiles(expr: str) -> dict[str, str]:
    return {f"p{percent}": quantile(percent / 100, expr) for percent in (50, 90, 99)}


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
    """Without terminated pools, and without processes that are gone but still inside a rate's window."""
    return f"({expr}) and on ({POOL}) {in_state('running|shutdown|stop|tidying')}"


def rejected(by: str = "") -> str:
    return rate("tasks_rejected_total", by)


def offered(by: str = "") -> str:
    return f"({rate('tasks_accepted_total', by)} + {rejected(by)})"


def outcomes(names: str, by: str = "") -> str:
    return rate("tasks_finished_total", by, f"outcome=~{quoted(names)}")


SHUTTING_DOWN = in_state("shutdown|stop|tidying")
QUEUED = total(gauge("queued_tasks", TASK), POOL)
OLDEST_QUEUED = gauge("oldest_queued_task_seconds")
OLDEST_RUNNING = gauge("oldest_running_task_seconds")

# The `metrics` facade cannot remove a gauge, so there a capacity that no longer applies reads 0.
CAPACITY = f"({gauge('queue_capacity_tasks')} > 0)"
QUEUE_FILL = f"{QUEUED} / {CAPACITY}"

# Clamped, since through the facade busy time moves in whole seconds.
BUSY_SHARE = f"clamp_max({rate('busy_seconds_total', POOL)} / ({gauge('max_threads')} > 0), 1)"

# Work turned away for want of room. Eviction is how DiscardOldest does that.
_REFUSED = rate("tasks_rejected_total", POOL, 'reason!="shutdown"')
SHED_SHARE = f"clamp_max(({_REFUSED} + {outcomes('evicted', POOL)}) / ({offered(POOL)} > 0), 1)"

# One signal for each kind of queue: bounded, unbounded, and hand-off with blocking submitters.
_BACKLOG = largest_of(
    POOL,
    fill=QUEUE_FILL,
    age=f"{OLDEST_QUEUED} / {FULL_WAIT_SECONDS}",
    blocked=gauge("blocked_submitters"),
)

# A backlog outranks any use of threads: with its core threads busy, a pool queues while far below its maximum.
SATURATION = live(
    first_of(
        f"2 + ({SHED_SHARE} > 0)",
        f"1 + clamp_max({_BACKLOG} > {BACKLOG_FLOOR}, 1)",
        or_zero(BUSY_SHARE),
    )
)
SATURATION_SCALE = (
    "From 0 to 1, the share of the maximum threads that is busy. "
    f"From 1 to 2, work is queueing: 2 is a full queue, a wait of {FULL_WAIT_SECONDS} s or a blocked submitter. "
    "From 2 to 3, the share of offered work that is rejected or evicted."
)

# Periodic jobs, by the same arithmetic as the alert GlasspoolJobNotSucceeding.
PERIOD = f"({gauge('schedule_period_seconds', TASK)} > 0)"
JOB_GRACE_SECONDS = 60


def of_jobs(expr: str) -> str:
    """Only the task names that are periodic jobs."""
    return f"({expr}) and on ({TASK}) {PERIOD}"


_START = gauge("schedule_start_timestamp_seconds", TASK)
_SUCCESS = gauge("schedule_last_success_timestamp_seconds", TASK)
SINCE_SUCCESS = of_jobs(f"clamp_min(time() - {first_of(f'{_SUCCESS} > {_START}', _START)}, 0)")
JOB_RUN_TIME = first_of(
    f"{gauge('task_run_seconds_sum', TASK)} / ({gauge('task_run_seconds_count', TASK)} > 0)",
    gauge("oldest_running_task_seconds", TASK),
    f"0 * {PERIOD}",
)
OVERDUE = f"({SINCE_SUCCESS}) / (2 * ({PERIOD} + {JOB_RUN_TIME}) + {JOB_GRACE_SECONDS})"
STOPPED_JOBS = of_jobs(f"{gauge('schedule_active_tasks', TASK)} == 0")
