"""A pool's series, minute by minute, as each exporter would give them, and promtool to run queries over them."""

import json
import math
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from enum import Enum
from pathlib import Path

DASHBOARDS = Path(__file__).resolve().parent.parent
MINUTES = 30
# The minute of the last healthy scrape. Scrapes are a minute apart, the longest interval that the rules support.
ONSET = 5
BOUNDS = ["0.1", "0.25", "0.5", "1", "2.5", "5", "10", "25", "50", "+Inf"]

# A number, or a function of the minute. None is a series that is not on the page.
Value = float | None | Callable[[int], float | None]


class Exporter(Enum):
    RENDER = "render"
    BUCKETS = "Publisher with buckets"
    SUMMARIES = "Publisher with summaries"
    NO_HISTOGRAMS = "Publisher without histograms"
    OTLP = "OpenTelemetry, with no instance id"


def at(value: Value, minute: int) -> float | None:
    return value(minute) if callable(value) else value


def then(before: Value, after: Value, until: int = MINUTES) -> Value:
    """`after` from just past the onset to the minute `until`, and otherwise `before`."""
    return lambda minute: at(after if ONSET < minute <= until else before, minute)


def age(minute: int) -> float:
    """Of something that began at the onset."""
    return 60 * (minute - ONSET)


class Pool:
    """Healthy until its series are replaced: the task `t` runs 600 times a minute, and waits 10 ms."""

    def __init__(self) -> None:
        self._series: dict[tuple, list[float | None]] = {}
        self._waits: Value = 0.01
        self._last_minute = MINUTES
        self.gauge("state", 1, state="running").gauge("threads", 4).gauge("max_threads", 4).gauge("expects_backlog", 0)
        self.gauge("queue_capacity_tasks", 100).gauge("held_tasks", 0).gauge("wait_target_seconds", 0.25)
        self.queue(2, 0.01).gauge("oldest_running_task_seconds", 0.1, task="t")
        self.counter("tasks_accepted_total", 600, task="t").counter("busy_seconds_total", 60.5, task="t")
        self.finished("succeeded", 600).finished("panicked", 0).rejected(0)
        self.counter("worker_start_failures_total", 0, reason="spawn").counter("worker_start_failures_total", 50, reason="limit")

    def gauge(self, name: str, value: Value, **labels: str) -> "Pool":
        self._series[name, *sorted(labels.items())] = [at(value, minute) for minute in range(MINUTES + 1)]
        return self

    def counter(self, name: str, per_minute: Value, **labels: str) -> "Pool":
        gains = [at(per_minute, minute) for minute in range(MINUTES + 1)]
        return self.gauge(name, lambda m: None if gains[m] is None else sum(filter(None, gains[1 : m + 1])), **labels)

    def finished(self, outcome: str, per_minute: Value, task: str = "t") -> "Pool":
        return self.counter("tasks_finished_total", per_minute, task=task, outcome=outcome)

    def rejected(self, per_minute: Value, reason: str = "saturated", action: str = "returned") -> "Pool":
        return self.counter("tasks_rejected_total", per_minute, task="t", reason=reason, action=action)

    def queue(self, depth: Value, oldest: Value = 0.01) -> "Pool":
        return self.gauge("queued_tasks", depth, task="t").gauge("oldest_queued_task_seconds", oldest)

    def waits(self, seconds: Value) -> "Pool":
        self._waits = seconds
        return self

    def ends(self, minute: int) -> "Pool":
        """The process ends after that minute's sample."""
        self._last_minute = minute
        return self

    def finding(self, code: str, task: str = "t", holds: Value = then(None, 1)) -> "Pool":
        self.counter("finding_seconds_total", lambda minute: 60 * (at(holds, minute) or 0), code=code)
        return self.gauge("finding_active", holds, code=code, task=task)

    def job(self, period: Value, last_success: Value, *, runs: Value, running_for: Value = 0, run_time: float = 1) -> "Pool":
        """The periodic job `j`, first due at time 0, with `runs` successes a minute."""
        self.gauge("schedule_period_seconds", period, task="j").gauge("schedule_active_tasks", 1, task="j")
        self.gauge("schedule_start_timestamp_seconds", 0, task="j")
        self.gauge("schedule_last_success_timestamp_seconds", last_success, task="j")
        self.gauge("oldest_running_task_seconds", running_for, task="j").finished("succeeded", runs, "j")

        def done(minute: int) -> float:
            return sum(at(runs, earlier) for earlier in range(1, minute + 1))

        self.gauge("task_run_seconds_count", done, task="j").gauge("task_run_seconds_sum", lambda m: run_time * done(m), task="j")
        return self.gauge("busy_seconds_total", lambda m: run_time * done(m) + at(running_for, m), task="j")

    def input_series(self, exporter: Exporter) -> list[dict]:
        for bound in BOUNDS if self._waits else []:
            self.counter("task_wait_seconds_bucket", lambda m: 600 * (at(self._waits, m) <= float(bound)), le=bound)
        self.gauge("task_wait_seconds", self._waits, quantile="0.99")
        return [
            {"series": _selector(name, labels, exporter), "values": _text(name, values[: self._last_minute + 1], exporter)}
            for (name, *labels), values in self._series.items()
            if _exported(name, exporter)
        ]


class Executor(Pool):
    """A watched executor, whose pings have waited that long. It has none of a pool's own series."""

    def __init__(self, ping_wait: Value = 0.0002, kind: str = "tokio") -> None:
        super().__init__()
        self._series.clear()
        self._waits = None
        self.gauge("ping_wait_seconds", ping_wait, kind=kind)


def _selector(name: str, labels: list[tuple[str, str]], exporter: Exporter) -> str:
    pairs = [("job", "shop"), ("instance", "" if exporter is Exporter.OTLP else "a"), ("pool", "p"), *labels]
    return f"glasspool_{name}{{{', '.join(f'{key}={json.dumps(value)}' for key, value in pairs if value)}}}"


def _exported(name: str, exporter: Exporter) -> bool:
    if name.endswith("_bucket"):
        return exporter in (Exporter.RENDER, Exporter.BUCKETS, Exporter.OTLP)
    if name == "task_wait_seconds":
        return exporter is Exporter.SUMMARIES
    return not (name.startswith("task_run_seconds") and exporter is Exporter.NO_HISTOGRAMS)


def _text(name: str, values: list[float | None], exporter: Exporter) -> str:
    facade, seen, words = exporter not in (Exporter.RENDER, Exporter.OTLP), False, []
    for value in values:
        if value is None:
            words.append("_" if not seen else "stale" if exporter is Exporter.RENDER else "0")
        else:
            seen = True
            words.append(str(math.floor(value) if facade and name.endswith("_seconds_total") else value))
    # Prometheus marks the series of a target that has gone. It cannot know that a process has stopped pushing.
    return " ".join(words if exporter is Exporter.OTLP or len(values) > MINUTES else [*words, "stale"])


def filled(expr: str, step: int = 60) -> str:
    """A dashboard's query, with everything selected and steps of that many seconds."""
    spans = {"__interval": f"{step}s", "__rate_interval": f"{4 * step}s", "__range": "15m"}
    variables = json.loads((DASHBOARDS / "grafana" / "fleet.json").read_text(encoding="utf-8"))["templating"]["list"]
    values = {variable["name"]: variable["allValue"] for variable in variables if "allValue" in variable} | spans
    return re.sub(r"\$([a-z_]+)", lambda variable: values.get(variable[1], ".+"), expr)


def expect(expr: str, minute: float, *samples: str) -> dict:
    """At that minute, `expr` gives 1 for exactly these sets of labels."""
    found = [{"labels": labels, "value": 1} for labels in samples]
    return {"expr": expr, "eval_time": f"{round(60 * minute)}s", "exp_samples": found}


def promtool(tests: list[dict], rule_files: list[Path]) -> None:
    """Runs the tests, and raises with promtool's report if any fails."""
    for test in tests:
        test["interval"] = "1m"
        # promtool names a failed expression, but not its test.
        for check in test.get("promql_expr_test", []):
            check["expr"] = f"{check['expr']} # {test['name']}"
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        json.dump({"rule_files": list(map(str, rule_files)), "evaluation_interval": "30s", "tests": tests}, file)
        file.flush()
        # Left alone, it spends a third of its time collecting garbage.
        env = os.environ | {"GOGC": "1000", "GOMAXPROCS": "1"}
        run = subprocess.run(["promtool", "test", "rules", file.name], env=env, capture_output=True, text=True)
    if run.returncode:
        raise AssertionError(run.stdout + run.stderr)
