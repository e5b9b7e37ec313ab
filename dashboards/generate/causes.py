"""The table of causes, which heads both Fleet and Pool."""

import verdict
from layout import runbook_link
from panels import table

RUNBOOK_LINKS = [runbook_link("__data.fields.Cause.numeric")]


def causes_table(title: str, columns: dict[str, str], labels: dict[str, str], **rest) -> dict:
    """`columns` has Cause. The task, the suggested size and the link to the runbook are added."""
    return table(
        title,
        columns,
        {"Task": "task", "Threads to try": "size", "Runbook": "code", "Instance": "instance", **labels},
        bad="any cause but Nothing wrong. Threads to try has a number only where more threads would cure it.",
        width=145,
        mappings=verdict.MAPPINGS,
        mapped=list(columns),
        **rest,
    )
