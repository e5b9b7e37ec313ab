"""How bad a pool's state is, and what each finding is called."""

from enum import IntEnum
from typing import NamedTuple


class Harm(IntEnum):
    """A pool's score is one of these plus a fraction, which orders the pools of one level."""

    OK = 0
    DEGRADED = 1
    DELAYED = 2
    FAILING = 3
    LOSING_WORK = 4
    ALL_FAILING = 5
    STOPPED = 6

    @property
    def words(self) -> str:
        return "OK" if self is Harm.OK else self.name.replace("_", " ").capitalize()

    @property
    def color(self) -> str:
        return ["green", "yellow", "orange", "red", "red", "dark-red", "dark-red"][self]


class Cause(NamedTuple):
    code: str
    words: str
    # The least harm that it does. Lost work raises a pool's score whatever the cause.
    harm: Harm


# Of the findings that hold together, the first here is shown as the cause. So symptoms come last.
FINDINGS = [
    Cause("executor_stalled", "A watched executor takes no work", Harm.STOPPED),
    Cause("runtime_blocked", "A tokio worker is blocked", Harm.DELAYED),
    Cause("pool_deadlock", "Deadlock between pools", Harm.STOPPED),
    Cause("self_deadlock", "Deadlock: tasks wait for their own pool", Harm.STOPPED),
    Cause("spawn_failing", "Threads will not start", Harm.FAILING),
    Cause("shutdown_held", "Shutdown is held up", Harm.DEGRADED),
    Cause("stalled", "Stalled: nothing finishes", Harm.STOPPED),
    Cause("contended", "Workers take turns at one lock or resource", Harm.DELAYED),
    Cause("cpu_starved", "Starved of CPU", Harm.DELAYED),
    Cause("tasks_slowed", "Tasks have slowed", Harm.DELAYED),
    Cause("load_surged", "Load has surged", Harm.DELAYED),
    Cause("bursts", "Bursts overflow the queue", Harm.DELAYED),
    Cause("schedule_failing", "A periodic job keeps failing", Harm.FAILING),
    Cause("tasks_failing", "Tasks are failing", Harm.FAILING),
    Cause("work_abandoned", "Tasks run for callers who have left", Harm.DEGRADED),
    Cause("held_back", "Tasks wait behind a limit or a key", Harm.DELAYED),
    Cause("callers_held", "Submitters are held up", Harm.DELAYED),
    Cause("thread_churn", "Threads keep retiring and restarting", Harm.DEGRADED),
    Cause("stuck_task", "A task is stuck", Harm.DEGRADED),
    Cause("never_grows", "The pool never grows to its maximum", Harm.DELAYED),
    Cause("saturated_cpu", "Saturated: tasks are computing", Harm.DELAYED),
    Cause("saturated_blocked", "Saturated: tasks are waiting", Harm.DELAYED),
    Cause("saturated", "Saturated", Harm.DELAYED),
]
UNKNOWN = Cause("unknown", "A finding newer than this dashboard", Harm.DEGRADED)
UNDIAGNOSED = Cause("undiagnosed", "No cause reported", Harm.DEGRADED)
HEALTHY = Cause("healthy", "Nothing wrong", Harm.OK)
CAUSES = [*FINDINGS, UNKNOWN, UNDIAGNOSED, HEALTHY]

# PromQL has only numbers, so each cause has one, larger for an earlier cause. It is also the id of the cause's panel
# on the Runbook dashboard. They start above every harm, since the columns of a table share their value mappings.
NUMBER = {cause.code: 100 + position for position, cause in enumerate(reversed(CAUSES))}

HARM_MAPPINGS = [
    {"type": "range", "options": {"from": int(harm), "to": harm + 0.999, "result": {"text": harm.words, "color": harm.color}}}
    for harm in Harm
]
CAUSE_MAPPINGS = [
    {"type": "value", "options": {str(NUMBER[c.code]): {"text": c.words, "color": c.harm.color} for c in CAUSES}}
]
