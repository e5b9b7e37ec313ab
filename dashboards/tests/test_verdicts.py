"""The dashboards rank each kind of trouble by its harm, and name its cause."""

import sys
import unittest

from series import DASHBOARDS, Executor, Exporter, Pool, age, expect, filled, promtool, then
from test_alerts import backlog, jammed, minutely, new_pool_that_cannot_spawn, stopped, unmonitored

sys.path.insert(0, str(DASHBOARDS / "generate"))
import queries
import verdict
from findings import Harm

NOW = 15


def slowed() -> Pool:
    return jammed(Pool()).finding("saturated_blocked", "u").finding("tasks_slowed").gauge("suggested_threads", then(None, 9))


# The pool, and then its harm, cause, task and suggested size.
CASES = {
    "healthy": (minutely(), Harm.OK, "healthy", "-", "-"),
    "recovered": (stopped("stalled", until=8).gauge("suggested_threads", then(None, 9, 8)), Harm.OK, "healthy", "-", "-"),
    "a batch": (backlog(jammed(Pool())).finished("evicted", 60), Harm.OK, "healthy", "-", "-"),
    "deadlocked": (stopped("self_deadlock").finding("stalled").queue(4, age), Harm.STOPPED, "self_deadlock", "t", "-"),
    "stalled": (stopped("stalled").finding("saturated_blocked").rejected(600), Harm.STOPPED, "stalled", "t", "-"),
    "all failing": (Pool().finished("succeeded", 0).finished("failed", 9).finding("tasks_failing"), Harm.ALL_FAILING, "tasks_failing", "t", "-"),
    "stalled, with no monitor": (unmonitored(), Harm.STOPPED, "undiagnosed", "-", "-"),
    "a batch of long tasks": (backlog(unmonitored()), Harm.OK, "healthy", "-", "-"),
    "all failing, with no monitor": (Pool().finished("succeeded", 0).finished("failed", 9), Harm.ALL_FAILING, "undiagnosed", "-", "-"),
    "one failure in an idle pool": (Pool().finished("succeeded", 0).finished("failed", lambda m: int(m == 14)), Harm.OK, "healthy", "-", "-"),
    "slowed and rejecting": (slowed().rejected(60), Harm.LOSING_WORK, "tasks_slowed", "t", "9"),
    "a burst just now": (Pool().rejected(then(0, 60, 14)).finding("bursts", holds=then(None, 1, 14)), Harm.LOSING_WORK, "bursts", "t", "-"),
    "expiring, with no monitor": (Pool().finished("expired", 60), Harm.LOSING_WORK, "undiagnosed", "-", "-"),
    "a failing job": (minutely(5).finding("schedule_failing", "j"), Harm.FAILING, "schedule_failing", "j", "-"),
    "a hung job, with no monitor": (minutely(5, running_for=then(0, age)), Harm.FAILING, "undiagnosed", "-", "-"),
    "slowed": (slowed(), Harm.DELAYED, "tasks_slowed", "t", "9"),
    "held back": (jammed(Pool()).finding("held_back"), Harm.DELAYED, "held_back", "t", "-"),
    "a stuck task": (Pool().finding("stuck_task"), Harm.DEGRADED, "stuck_task", "t", "-"),
    "a healthy runtime": (Executor(), Harm.OK, "healthy", "-", "-"),
    "one worker blocked": (Executor().finding("runtime_blocked", ""), Harm.DELAYED, "runtime_blocked", "-", "-"),
    "every worker blocked": (Executor(then(0, age)).finding("runtime_blocked", ""), Harm.STOPPED, "runtime_blocked", "-", "-"),
    "a stalled executor": (Executor(8, "executor").finding("executor_stalled", ""), Harm.STOPPED, "executor_stalled", "-", "-"),
    "a code from a later release": (Pool().finding("new_code", ""), Harm.DEGRADED, "new_code", "-", "-"),
}  # fmt: skip


class Verdicts(unittest.TestCase):
    def test_harm_and_cause(self):
        cause = filled(f"group by (code, task, size) ({verdict.with_task_and_size(verdict.FIRST_CAUSE)})")
        tests = [
            {
                "name": f"{name}, through {exporter.value}",
                "input_series": pool.input_series(exporter),
                "promql_expr_test": [
                    expect(filled(f'count_values("harm", floor({verdict.HARM}))'), NOW, f'{{harm="{harm}"}}'),
                    expect(cause, NOW, f'{{code="{code}", task="{task}", size="{size}"}}'),
                ],
            }
            for name, (pool, harm, code, task, size) in CASES.items()
            for exporter in (Exporter.RENDER, Exporter.NO_HISTOGRAMS, Exporter.OTLP)
        ]
        promtool(tests, [])

    def test_a_process_that_stopped_pushing_has_no_late_job_and_soon_leaves_the_table(self):
        series = Pool().job(10, lambda m: 60 * m, runs=6).ends(NOW).input_series(Exporter.OTLP)
        harm = filled(f'count_values("harm", floor({verdict.HARM}))')
        checks = [expect(harm, NOW + 2, f'{{harm="{Harm.OK}"}}'), expect(harm, NOW + 3), expect(filled(queries.LATE_JOBS), NOW + 4)]
        promtool([{"name": "a deploy", "input_series": series, "promql_expr_test": checks}], [])

    def test_a_count_includes_a_first_sample(self):
        count = filled(queries.in_range("worker_start_failures_total", 'reason="spawn"'))
        series = new_pool_that_cannot_spawn().input_series(Exporter.RENDER)
        checks = [expect(count, NOW, "{}"), expect(f"{count} > 0", 25)]
        promtool([{"name": "in_range", "input_series": series, "promql_expr_test": checks}], [])
