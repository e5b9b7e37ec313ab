"""Each alert fires on its incidents and on no others, whichever exporter gave the series."""

import re
import unittest
from typing import NamedTuple

from series import DASHBOARDS, MINUTES, ONSET, Executor, Exporter, Pool, age, expect, promtool, then

RULES = DASHBOARDS / "prometheus" / "alerts.yml"
FIRING = 'ALERTS{alertstate="firing"}'


class Case(NamedTuple):
    name: str
    pool: Pool
    # Every alert that ever fires, with the minutes after the onset by which it must.
    fires: dict[str, float] = {}
    # Whether they have all cleared by the end.
    clears: bool = False


def stopped(code: str, until: int = MINUTES) -> Pool:
    pool = Pool().finished("succeeded", then(600, 0, until)).finding(code, holds=then(None, 1, until))
    return pool.gauge("oldest_running_task_seconds", then(0.1, age, until), task="t")


def backlog(pool: Pool) -> Pool:
    return pool.gauge("expects_backlog", 1)


def jammed(pool: Pool) -> Pool:
    return pool.queue(then(2, 95), then(0.01, 8)).waits(then(0.01, 8))


def unmonitored() -> Pool:
    pool = Pool().finished("succeeded", then(600, 0)).queue(then(2, 4), then(0.01, age))
    return pool.gauge("oldest_running_task_seconds", then(0.1, age), task="t")


def once(minute: int, count: int = 1):
    return lambda now: count * (now == minute)


def born_with_one(minute: int) -> int | None:
    return 1 if minute > ONSET else None


def new_pool_that_cannot_spawn() -> Pool:
    return Pool().gauge("worker_start_failures_total", born_with_one, reason="spawn")


def minutely(until: int = MINUTES, **rest) -> Pool:
    """A job that succeeds every minute, until it does not."""
    return Pool().job(60, lambda m: 60 * min(m, until), runs=lambda m: int(m <= until), **rest)


def calendar(succeeds_at: list[int]) -> Pool:
    """Due at minutes 1, 2, 3, 20, 21 and 22. The period is half the time to the second run after the last success."""
    due = [1, 2, 3, 20, 21, 22, 40, 41]

    def last(minute: int) -> int:
        return max([0, *(m for m in succeeds_at if m <= minute)])

    def period(minute: int) -> float:
        return 30 * ([m for m in due if m > last(minute)][1] - last(minute))

    return Pool().job(period, lambda m: 60 * last(m) or None, runs=lambda m: int(m in succeeds_at))


def new_culprit_each_minute() -> Pool:
    pool = Pool()
    for task, turn in (("t", 0), ("u", 1)):
        pool.finding("stalled", task, then(None, lambda m: 1 if m % 2 == turn else None))
    return pool


NO_SUCCESS = then(600, 0)
CASES = [
    Case("healthy", minutely()),
    Case("idle", Pool().finished("succeeded", 0).counter("tasks_accepted_total", 0, task="t").queue(0, 0)),
    # Stopped
    Case("stalled, then freed", stopped("stalled", until=10), {"Stalled": 2}, clears=True),
    Case("stalled while expecting a backlog", backlog(stopped("stalled", until=10)), {"Stalled": 2}),
    Case("stalled for one scrape", stopped("stalled", until=ONSET + 1)),
    Case("stalled with a changing culprit", new_culprit_each_minute(), {"Stalled": 2}),
    Case("deadlocked, then freed", stopped("self_deadlock", until=10), {"Deadlocked": 2}, clears=True),
    Case("deadlocked and so stalled", stopped("pool_deadlock").finding("stalled"), {"Deadlocked": 2, "TaskStuck": 7}),
    Case("deadlocked for one scrape", stopped("self_deadlock", until=ONSET + 1)),
    Case("stalled with no monitor", unmonitored(), {"Stalled": 2, "TaskStuck": 7, "SlowWait": 11}),
    Case("long tasks that the monitor calls saturation", unmonitored().finding("saturated_cpu"), {"TaskStuck": 7, "SlowWait": 11}),
    Case("a batch of long tasks", backlog(unmonitored()), {"TaskStuck": 7}),
    # Failing
    Case("all fail, then recover", Pool().finished("succeeded", then(600, 0, 12)).finished("failed", then(0, 600, 12)), {"AllTasksFailing": 2.5}, clears=True),
    Case("all fail from a name's first use", Pool().finished("succeeded", NO_SUCCESS).finished("failed", then(None, 2), "new"), {"AllTasksFailing": 2.5}),
    Case("all fail, seldom", Pool().finished("succeeded", 0).finished("failed", then(0, lambda m: int(m % 3 == 0))), {"AllTasksFailing": 13}),
    Case("all fail on their callers", Pool().finished("succeeded", NO_SUCCESS).counter("caller_runs_total", then(0, 9), task="t", outcome="failed"), {"AllTasksFailing": 2.5}),
    Case("only callers succeed", Pool().finished("succeeded", 0).finished("failed", 9).counter("caller_runs_total", 9, task="t", outcome="succeeded")),
    Case("one failed batch in an idle pool", Pool().finished("succeeded", 0).finished("failed", once(8, 50))),
    Case("one name fails", Pool().finished("failed", then(0, 60), "u").finding("tasks_failing", "u"), {"FindingPersists": 11}),
    Case("a finding that passes", Pool().finding("contended", holds=then(None, 1, until=9))),
    Case("a panic", Pool().finished("panicked", once(ONSET + 1)), {"TasksPanicking": 1}, clears=True),
    Case("a panic in a first sample", Pool().gauge("tasks_finished_total", born_with_one, task="new", outcome="panicked"), {"TasksPanicking": 1}, clears=True),
    Case("a panic on a caller, in a first sample", Pool().gauge("caller_runs_total", born_with_one, task="t", outcome="panicked"), {"TasksPanicking": 1}, clears=True),
    Case("a panic just after a restart", Pool().gauge("tasks_finished_total", then(3, 1), task="t", outcome="panicked"), {"TasksPanicking": 1}, clears=True),
    Case("panics from before Prometheus looked", Pool().gauge("tasks_finished_total", then(3, 0), task="t", outcome="panicked")),
    Case("a refused thread", Pool().counter("worker_start_failures_total", once(ONSET + 1), reason="spawn"), {"ThreadsFailingToStart": 1}, clears=True),
    Case("a refused thread in a first sample", new_pool_that_cannot_spawn(), {"ThreadsFailingToStart": 1}, clears=True),
    Case("a start hook that hangs", Pool().finding("spawn_failing", "", then(None, 1, until=9)), {"ThreadsFailingToStart": 1}, clears=True),
    # Losing work
    Case("rejecting, then not", Pool().rejected(then(0, 60, 15)), {"RejectingTasks": 6}, clears=True),
    Case("rejecting while expecting a backlog", backlog(Pool().rejected(then(0, 60))), {"RejectingTasks": 6}),
    Case("one burst of rejections", Pool().rejected(once(8, 500))),
    Case("refused by a limit", Pool().rejected(then(0, 60), "limited"), {"LimitRejecting": 6}),
    Case("a limit's overflow runs on callers", Pool().rejected(then(0, 60), "limited", "caller_ran")),
    Case("callers run the overflow", Pool().rejected(then(0, 60), action="caller_ran"), {"Overflowing": 11}),
    Case("callers run the overflow by design", backlog(Pool().rejected(60, action="caller_ran"))),
    Case("evicting", Pool().finished("evicted", then(0, 60)), {"DroppingQueuedTasks": 6}),
    Case("evicting by design", backlog(Pool().finished("evicted", 60))),
    Case("expiring while expecting a backlog", backlog(Pool().finished("expired", then(0, 60))), {"DroppingQueuedTasks": 6}),
    Case("shedding a little", Pool().rejected(then(0, 3, 15), "overloaded"), {"SheddingLoad": 6}, clears=True),
    Case("shedding much", Pool().rejected(then(0, 600), "overloaded"), {"SheddingLoad": 6, "RejectingTasks": 6}),
    Case("shedding through one spike", Pool().rejected(once(8, 500), "overloaded")),
    Case("too late for their deadlines", Pool().rejected(then(0, 60), "deadline"), {"RejectingTasks": 6}),
    # Watched executors
    Case("a healthy runtime", Executor()),
    Case("a hung executor, then freed", Executor(then(0, age, 10), "executor").finding("executor_stalled", "", then(None, 1, 10)), {"ExecutorStalled": 2}, clears=True),
    Case("a full blocking pool that still moves", Executor(then(0, 8), "tokio_blocking").finding("executor_stalled", ""), {"FindingPersists": 11}),
    Case("every worker blocked", Executor(then(0, age)).finding("runtime_blocked", ""), {"ExecutorStalled": 2, "RuntimeBlocked": 8}),
    Case("blocks between scrapes", Executor().counter("finding_seconds_total", then(0, 15, 20), code="runtime_blocked"), {"RuntimeBlocked": 10}, clears=True),
    Case("one block of a minute", Executor(once(8, 59)).counter("finding_seconds_total", once(8, 59), code="runtime_blocked")),
    # Waiting
    Case("a full queue", jammed(Pool()), {"QueueFilling": 4, "SlowWait": 11}),
    Case("a full queue by design", backlog(jammed(Pool()))),
    Case("a queue on course to fill", Pool().queue(then(2, lambda m: min(8 * (m - ONSET), 79))), {"QueueFilling": 9}),
    Case("a queue that steps to half full", Pool().queue(then(0, 50))),
    Case("a queue that steps up and wobbles", Pool().queue(then(0, lambda m: 60 + m % 3))),
    Case("a queue made unbounded", Pool().queue(then(2, 500)).gauge("queue_capacity_tasks", then(100, None))),
    Case("waits within a long target", Pool().gauge("wait_target_seconds", 30).waits(26).queue(2, 26)),
    Case("waits past a short target", Pool().gauge("wait_target_seconds", 0.05).queue(2, then(0.01, 0.2)), {"SlowWait": 11}),
    Case("held behind a limit", jammed(Pool()).gauge("held_tasks", then(0, 94)).finding("held_back"), {"TasksHeldBack": 11}),
    Case("held behind a key, with no monitor", jammed(Pool()).gauge("held_tasks", then(0, 95)), {"TasksHeldBack": 11}),
    Case("held by design", backlog(jammed(Pool())).gauge("held_tasks", then(0, 95))),
    Case("saturated, with a few held", jammed(Pool()).gauge("held_tasks", 1), {"QueueFilling": 4, "SlowWait": 11}),
    # Jobs
    Case("a job that stops succeeding", minutely(ONSET), {"JobNotSucceeding": 6}),
    Case("a hung job", minutely(ONSET, running_for=then(0, lambda m: age(m) - 59.5)), {"JobNotSucceeding": 6, "TaskStuck": 8}),
    Case("a job with long runs", Pool().job(10, lambda m: 240 * (m // 4) or None, runs=lambda m: int(m % 4 == 0), running_for=lambda m: 60 * (m % 4), run_time=230)),
    Case("a job stopped by a panic", Pool().job(86400, 1, runs=0).gauge("schedule_active_tasks", then(1, 0), task="j"), {"JobNotSucceeding": 3}),
    Case("a cancelled job", minutely(ONSET).gauge("schedule_period_seconds", then(60, None), task="j").gauge("schedule_active_tasks", then(1, 0), task="j")),
    Case("a calendar job across its long gap", calendar([1, 2, 3, 20, 21, 22])),
    Case("a calendar job that misses one run", calendar([1, 2, 20, 21, 22])),
    Case("a calendar job that misses two runs", calendar([1, 2, 3]), {"JobNotSucceeding": 20}),
    # Shutdown
    Case("a shutdown that does not end", Pool().gauge("state", then(0, 1), state="shutdown"), {"ShutdownStuck": 11}),
    Case("a shutdown that ends", Pool().gauge("state", then(0, 1, until=12), state="shutdown")),
    # A process that ends
    Case("a deploy", Pool().job(10, lambda m: 60 * m, runs=6).ends(ONSET)),
    Case("ended in a brief stall", stopped("stalled").ends(ONSET + 1)),
    Case("ended in a brief deadlock", stopped("self_deadlock").ends(ONSET + 1)),
    Case("ended in a long stall", stopped("stalled").ends(9), {"Stalled": 2}, clears=True),
    Case("ended beside a long task", Pool().queue(2, 1).gauge("oldest_running_task_seconds", 100, task="t").ends(ONSET)),
    Case("ended with a full queue", jammed(Pool()).ends(ONSET + 1)),
    Case("ended after slow waits", Pool().queue(2, then(0.01, 8)).ends(ONSET + 8)),
    Case("ended while holding tasks", jammed(Pool()).gauge("held_tasks", then(0, 95)).ends(ONSET + 8)),
    Case("ended in a slow shutdown", Pool().gauge("state", then(0, 1), state="shutdown").ends(ONSET + 8)),
    Case("ended as a job stopped", Pool().job(86400, 1, runs=0).gauge("schedule_active_tasks", then(1, 0), task="j").ends(ONSET + 1)),
]  # fmt: skip

# Without a histogram, waits that are over by each scrape cannot be seen.
BRIEF_WAITS = Case("slow starts between scrapes", Pool().waits(then(0.01, 0.4)), {"SlowWait": 11})


def test_of(case: Case, exporter: Exporter) -> dict:
    names = {name: f'{{alertname="Glasspool{name}"}}' for name in case.fires}
    checks = [
        expect(f"group by (alertname) (max_over_time({FIRING}[1h]))", MINUTES, *names.values()),
        expect(f"group(max_over_time({FIRING}[1h]))", ONSET),
        *(expect(f'count({FIRING} and on (alertname) ALERTS{names[name]})', ONSET + by, "{}") for name, by in case.fires.items()),
        *([expect(FIRING, MINUTES)] if case.clears else []),
    ]
    return {"name": case.name, "input_series": case.pool.input_series(exporter), "promql_expr_test": checks}


def text_of(pool: Pool, alert: str, minute: int, labels: dict, summary: str, description: str, anchor: str) -> dict:
    fired = {
        "exp_labels": {"job": "shop", "instance": "a", "pool": "p", "severity": "critical", **labels},
        "exp_annotations": {"summary": summary, "description": description, "runbook": f"docs/runbook.md#{anchor}"},
    }
    check = {"alertname": f"Glasspool{alert}", "eval_time": f"{minute}m", "exp_alerts": [fired]}
    return {"name": description, "input_series": pool.input_series(Exporter.BUCKETS), "alert_rule_test": [check]}


class Alerts(unittest.TestCase):
    def test_each_case_through_each_exporter(self):
        for exporter in Exporter:
            cases = CASES if exporter is Exporter.NO_HISTOGRAMS else [*CASES, BRIEF_WAITS]
            with self.subTest(exporter.value):
                promtool([test_of(case, exporter) for case in cases], [RULES])

    def test_every_alert_has_a_case_and_an_entry_in_the_runbook(self):
        alerts = set(re.findall(r"- alert: Glasspool(\w+)", RULES.read_text()))
        self.assertEqual({name for case in CASES for name in case.fires}, alerts)
        runbook = (DASHBOARDS.parent / "docs" / "runbook.md").read_text(encoding="utf-8")
        self.assertEqual(set(re.findall(r"^### Glasspool(\w+)", runbook, re.MULTILINE)), alerts)

    def test_a_page_names_the_cause_and_the_task(self):
        stalled = "p on a has stalled: its workers are busy, and nothing finishes. Look at the task t."
        blamed = {"code": "stalled", "task": "t"}
        slowed = Pool().rejected(200).finding("tasks_slowed").finding("saturated", "").finding("bursts", holds=then(None, 1, 6))
        tests = [
            text_of(stopped("stalled"), "Stalled", 8, blamed, "A pool has stalled.", stalled, "stalled"),
            text_of(unmonitored(), "Stalled", 8, blamed, "A pool has stalled.", stalled, "stalled"),
            text_of(
                stopped("self_deadlock"), "Deadlocked", 8, {"code": "self_deadlock", "task": "t"}, "A pool is deadlocked.",
                "p on a is deadlocked (self_deadlock): its workers wait for their own pool. Look at the task t.", "self_deadlock",
            ),
            text_of(
                Pool().finished("succeeded", NO_SUCCESS).finished("failed", then(0, 9)).finished("panicked", then(0, 2), "u"),
                "AllTasksFailing", 8, {}, "Every task of a pool fails.",
                "No task succeeds in p on a. Runs of t end as failed. Runs of u end as panicked.", "glasspoolalltasksfailing",
            ),
            text_of(
                slowed, "RejectingTasks", 12, {}, "A pool keeps rejecting work.",
                "p on a rejects 25% of its tasks. Found: saturated. Found: tasks_slowed (t).", "glasspoolrejectingtasks",
            ),
        ]  # fmt: skip
        promtool(tests, [RULES])

    def test_a_page_names_the_job_if_there_is_no_instance(self):
        said = "p on shop rejects 25% of its tasks."
        test = text_of(Pool(), "RejectingTasks", 12, {}, "A pool keeps rejecting work.", said, "glasspoolrejectingtasks")
        test["input_series"] = Pool().rejected(200).input_series(Exporter.OTLP)
        del test["alert_rule_test"][0]["exp_alerts"][0]["exp_labels"]["instance"]
        promtool([test], [RULES])
