"""PromQL for the verdict on a pool: how bad it is, why, and which task is to blame."""

import queries as q
from findings import CAUSE_MAPPINGS, FINDINGS, HARM_MAPPINGS, HEALTHY, NUMBER, UNDIAGNOSED, UNKNOWN, Cause, Harm

FINDING = f"{q.POOL}, code, task"
MAPPINGS = HARM_MAPPINGS + CAUSE_MAPPINGS

_ACTIVE = "finding_active"
# Through the `metrics` facade or OTLP, a finding that has ended reads 0.
ACTIVE = f"({q.gauge(_ACTIVE, FINDING)} > 0)"


def active_within(window: str, at: str = "") -> str:
    return f"({q.worst(f'max_over_time({q.metric(_ACTIVE)}[{window}]{at})', FINDING)} > 0)"


def _with_harm(harm: Harm) -> str:
    codes = "|".join(finding.code for finding in FINDINGS if finding.harm is harm)
    return f"({q.gauge(_ACTIVE, match=f'code=~{q.quoted(codes)}')} > 0)"


def _level(harm: Harm, pools: str) -> str:
    return f"{harm} * group by ({q.POOL}) ({pools})"


_OVER_TARGET = f"({q.OLDEST_QUEUED} > {q.WAIT_TARGET} or {q.gauge('blocked_submitters')} > 0) unless {q.EXPECTS_BACKLOG}"


def _gained(name: str, outcomes: str, window: str) -> str:
    series = q.metric(name, f"outcome=~{q.quoted(outcomes)}")
    return q.total(f"increase({series}[{window}])", q.POOL)


# These two need no finding, like the alerts GlasspoolStalled and GlasspoolAllTasksFailing.
_NOTHING_FINISHES = (
    f"({q.OLDEST_RUNNING} > 90 and {q.OLDEST_QUEUED} > {q.WAIT_TARGET}"
    f" unless on ({q.POOL}) ({ACTIVE} or {q.EXPECTS_BACKLOG} or {q.gauge('held_tasks')} >= {q.QUEUED}"
    f" or {_gained('tasks_finished_total', q.RAN, '2m')} > 0))"
)
# One failed run of a rare task is not a pool in which everything fails.
_FAILS_OFTEN = f"{_gained('tasks_finished_total', q.UNSUCCESSFUL, '$__rate_interval')} >= 3"
_ALL_FAILING = f"({q.FAILED_SHARE} == 1 and ({_FAILS_OFTEN} or {_with_harm(Harm.FAILING)}))"

_OLDEST_WAIT = q.first_of(q.OLDEST_QUEUED, q.PING_WAIT)

# Only the first that applies counts. The levels that come from rates and ages hold for a pool with no monitor too.
HARM = q.live(
    q.first_of(
        _level(Harm.STOPPED, f"{_with_harm(Harm.STOPPED)} or {_NOTHING_FINISHES} or {q.PING_WAIT} > 60"),
        _level(Harm.ALL_FAILING, _ALL_FAILING),
        f"{Harm.LOSING_WORK} + 0.99 * {q.LOST_SHARE}",
        _level(Harm.FAILING, f"{_with_harm(Harm.FAILING)} or {q.LATE_JOBS}"),
        f"{_level(Harm.DELAYED, f'{_with_harm(Harm.DELAYED)} or {_OVER_TARGET}')}"
        f" + 0.99 * {_OLDEST_WAIT} / ({_OLDEST_WAIT} + 10)",
        _level(Harm.DEGRADED, ACTIVE),
        f"0.99 * {q.BUSY_SHARE}",
        f"0 * {q.POOLS_AND_EXECUTORS}",
    )
)
HARM_SCALE = (
    "Worst first: Stopped (stalled or deadlocked), All failing, Losing work (rejected, evicted or expired), Failing, "
    "Delayed (waits past the pool's target), Degraded (any other finding), OK."
)

_NUMBERS = " or ".join(q.labelled(f"vector({NUMBER[finding.code]})", "code", finding.code) for finding in FINDINGS)


def numbered(findings: str) -> str:
    """Gives each finding, whose value must be 1, the number of its cause."""
    return q.first_of(f"{findings} * on (code) group_left () ({_NUMBERS})", f"{NUMBER[UNKNOWN.code]} * {findings}")


def _in_place_of_a_finding(cause: Cause, pools: str) -> str:
    return q.labelled(f"{NUMBER[cause.code]} * group by ({q.POOL}) ({pools})", "code", cause.code)


# Lost work is a rate, and outlasts its finding by the rate's window. So the finding is kept for as long.
_EXPLAINING = f"({ACTIVE} or on ({q.POOL}) ({active_within('$__rate_interval')} and on ({q.POOL}) {q.LOST} > 0))"
_HARMED = f"{q.LOST} > 0 or ({_OVER_TARGET}) or {q.LATE_JOBS} or {_ALL_FAILING}"

_TROUBLE = q.live(f"{numbered(_EXPLAINING)} or on ({q.POOL}) {_in_place_of_a_finding(UNDIAGNOSED, _HARMED)}")
_HEALTHY = q.live(_in_place_of_a_finding(HEALTHY, q.POOLS_AND_EXECUTORS))

# One series for each pool.
FIRST_CAUSE = f"topk by ({q.POOL}) (1, {_TROUBLE}) or on ({q.POOL}) ({_HEALTHY})"
# Every finding. Healthy instances show only if all are, so that none is read as the verdict on the pool.
EVERY_CAUSE = f"({_TROUBLE}) or on () ({_HEALTHY})"


def with_task_and_size(causes: str) -> str:
    """Adds the suggested size as the label `size`. Both get a dash if absent, or a table could lack their columns."""
    sizes = f'count_values by ({q.POOL}) ("size", {q.gauge("suggested_threads")} > 0)'
    none = q.labelled(q.POOLS_AND_EXECUTORS, "size", "-")
    sized = f"({causes}) * on ({q.POOL}) group_left (size) ({sizes} or on ({q.POOL}) {none})"
    return f'label_replace({sized}, "task", "-", "task", "")'


# The findings of each step. One that came and went between scrapes is only in the counter, which has no task.
_BETWEEN_SCRAPES = f"group by ({q.POOL}, code) ({q.stepped('finding_seconds_total', f'{q.POOL}, code')})"
PAST_FINDINGS = numbered(
    f"({ACTIVE} or {active_within('$__interval')}"
    f" or ({_BETWEEN_SCRAPES} unless on ({q.POOL}, code) {active_within('$__rate_interval')}))"
)
PAST_CAUSE = q.first_of(
    q.worst(PAST_FINDINGS, q.POOL),
    f"{NUMBER[UNDIAGNOSED.code]} * group by ({q.POOL}) (({_OVER_TARGET}) or {q.LOST} > 0"
    f" unless on ({q.POOL}) {active_within('$__rate_interval')})",
    f"{NUMBER[HEALTHY.code]} * {q.POOLS_AND_EXECUTORS}",
)
