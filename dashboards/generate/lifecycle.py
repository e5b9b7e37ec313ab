"""What has happened to the pools, their workers and their tasks?"""

import queries as q
from layout import SETTINGS_CHANGED, dashboard
from panels import POOL_LEGEND, graph, stat, thresholds, timeline

# Pools that share a name can be in different states. The first state here that any of them is in is shown.
STATES = {"tidying": (4, "purple"), "stop": (3, "red"), "shutdown": (2, "orange"), "running": (0, "green"), "terminated": (1, "#808080")}


def events(title: str, counter: str, label: str, **text) -> dict:
    return graph(title, {f"{{{{{label}}}}}": q.per_minute(counter, label)}, unit="cpm", stack=True, **text)


HEADLINES = [
    stat(
        "Shutting down",
        q.count(q.SHUTTING_DOWN),
        about="Pools that have been shut down and have not yet terminated.",
        bad="above zero for longer than a deploy takes.",
        colors=thresholds("text", orange=1),
    ),
    stat(
        "Threads that failed to start",
        q.in_range("worker_start_failures_total", 'reason="spawn"'),
        about="Threads that the operating system or the thread factory refused in the time range.",
        bad="any: the process is at a limit on threads or memory.",
        colors=thresholds("text", red=1),
    ),
    stat(
        "Workers lost to panics",
        q.in_range("worker_exits_total", 'reason="panic"'),
        about="Workers ended by a panic in an `execute` task in the time range. The pool replaces them.",
        bad="any. No handle receives these panics, so they are easy to miss.",
        colors=thresholds("text", red=1),
    ),
    stat(
        "Changes of settings",
        q.in_range("reconfigurations_total"),
        about="Reconfigurations in the time range. Each is marked on the graphs.",
        bad="one just before the trouble began, or a stream of them from a controller that does not settle.",
    ),
]

STATE = timeline(
    "State",
    POOL_LEGEND,
    q.top(q.first_of(*(f"0 * {q.in_state(state)} + {number}" for state, (number, _) in STATES.items())), q.POOL),
    mappings=[{"type": "value", "options": {str(n): {"text": state, "color": color} for state, (n, color) in STATES.items()}}],
    about="The run states of ten pools, by preference those that were shut down. A gap means that the process was not scraped.",
    bad="a long stretch of shutdown or stop (a task will not end) or of tidying (the terminated hook will not).",
)

WORKERS = [
    graph(
        "Workers",
        {"{{name}}": q.short_names(q.top(q.total(q.gauge("threads"), "pool"), "pool"))},
        about="Worker threads alive in the ten largest pools, over the selected instances.",
        bad="a sawtooth: the keep-alive is shorter than the gap between bursts.",
        unit="short",
    ),
    events(
        "Worker starts",
        "worker_starts_total",
        "reason",
        about="Workers started, by reason.",
        bad="replacement, which follows panics; or constant overflow, which means that the core size is too small.",
    ),
    events(
        "Worker exits",
        "worker_exits_total",
        "reason",
        about="Workers that ended, by reason.",
        bad="any panic; or idle exits matched by starts, which is churn.",
    ),
]

REFUSALS = [
    events(
        "Worker start failures",
        "worker_start_failures_total",
        "reason",
        about="Starts that did not happen. The reasons limit (at the maximum) and shutdown are routine.",
        bad="any spawn: a thread could not be created.",
    ),
    events(
        "Idle timeouts",
        "worker_idle_timeouts_total",
        "action",
        about="Workers that reached their keep-alive, and whether they retired or were kept.",
        bad="many retirements under steady load. Lengthen the keep-alive.",
    ),
]

FAILURE = "pool, task, outcome"
TASKS = [
    graph(
        "Outcomes",
        {"{{outcome}}": q.rate("tasks_finished_total", "outcome")},
        about="How accepted tasks ended. Cancelled, evicted, expired and drained tasks never ran.",
        bad="a growing share of anything but succeeded.",
        unit="ops",
        stack=True,
    ),
    graph(
        "Failures and panics by task",
        {"{{task}} in {{name}} {{outcome}}": q.short_names(q.top(q.runs("failed|panicked", FAILURE), FAILURE))},
        about="Tasks that reported a failure or panicked, on a worker or on a caller's thread. Recent messages are on the service's /pools page.",
        bad="any panic, or failures that begin with a deploy.",
        unit="ops",
    ),
]

LISTENERS = [
    events(
        "Callback panics",
        "callback_panics_total",
        "pool",
        about="Panics that the pool caught in observers, hooks and other callbacks.",
        bad="any. The pool carries on, but the callback did not do its job.",
    ),
    events(
        "Events dropped",
        "events_dropped_total",
        "pool",
        about="Events that did not fit a subscriber's buffer. Metrics are not affected.",
        bad="any, if the subscriber needs every event. Read faster, or subscribe with more capacity.",
    ),
]

DASHBOARD = dashboard(
    "lifecycle",
    "Lifecycle",
    "Run states, the comings and goings of workers, and how tasks end.",
    [HEADLINES, [STATE], "Workers", WORKERS, REFUSALS, "Tasks", TASKS, "Listeners", LISTENERS],
    annotations=(SETTINGS_CHANGED,),
)
