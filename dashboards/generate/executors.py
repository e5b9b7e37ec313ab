"""Panels for watched executors, such as a tokio runtime, on both Fleet and Pool."""

import queries as q
from panels import graph

_EXECUTOR = f"{q.POOL}, kind"
_LEGEND = "{{pool}} ({{kind}}) on {{instance}}"


def _of_instances(name: str) -> str:
    """Whichever pools are chosen, since an executor of the same process may be what they wait for."""
    return f'glasspool_{name}{{job=~"$job", instance=~"$instance"}}'


def _highest(name: str) -> str:
    return q.worst(f"max_over_time({_of_instances(name)}[$__interval]) or {_of_instances(name)}", _EXECUTOR)


# The gauge has the ping that is still waiting, and the histogram those that were late between two scrapes.
_ANSWERED = q.quantile(0.99, q.total(f"rate({_of_instances('ping_delay_seconds_bucket')}[$__rate_interval])", f"{_EXECUTOR}, le"))
_DELAY = q.largest_of(_EXECUTOR, _highest("ping_wait_seconds"), f"{_ANSWERED} >= 0")
_NONE = "Nothing is watched"

CONTENTS = [
    "Is tokio, or another watched executor, held up?",
    [
        graph(
            "Delay of a ping",
            {_LEGEND: q.top(_DELAY, _EXECUTOR)},
            about="How long an empty task waits to run on each watched executor: the 99th percentile, or the age of one "
            "that has not run. The ten that reached highest.",
            bad="more than a few milliseconds, which every task there waits too. A straight rising line: it takes no work.",
            unit="s",
            noValue=_NONE,
        ),
        graph(
            "Blocked tokio workers",
            {_LEGEND: q.top(_highest("blocked_workers"), _EXECUTOR)},
            about="Workers of each watched runtime that are held in a blocking call or a long computation.",
            bad="any. While other workers are free, pings are on time and only this shows it.",
            unit="short",
            noValue=_NONE,
        ),
    ],
]
