"""docs/runbook.md as a dashboard, so that the links to it work wherever the dashboards are installed."""

import re
from pathlib import Path

from findings import CAUSES, NUMBER
from layout import TAG, dashboard
from panels import sized

_SOURCE = (Path(__file__).resolve().parents[2] / "docs" / "runbook.md").read_text(encoding="utf-8")
_ENTRIES = dict(re.findall(r"^### (\w+)\n\n(.*?)\n(?=\n##|\Z)", _SOURCE, re.MULTILINE | re.DOTALL))
_WORDS = {cause.code: cause.words for cause in CAUSES}
if _missing := _WORDS.keys() - _ENTRIES.keys():
    raise SystemExit(f"docs/runbook.md has no entry for {', '.join(sorted(_missing))}")
_IDS = {name.lower(): NUMBER.get(name, 200 + position) for position, name in enumerate(_ENTRIES)}


def _relink(link: re.Match) -> str:
    """Links between entries open their panels. Other documents cannot be reached from Grafana."""
    text, target = link.groups()
    return f"[{text}](/d/{TAG}-runbook?viewPanel={_IDS[target[1:]]})" if target.startswith("#") else text


def _entry(name: str) -> dict:
    # Grafana would keep the source's line breaks, which only a block of code should.
    text = re.sub(r"(?s)(```.*?```)|(?<=\S)\n *(?=[^\s|-])", lambda found: found[1] or " ", _ENTRIES[name])
    options = {"mode": "markdown", "content": re.sub(r"\[([^\]]+)\]\(([^)]+)\)", _relink, text)}
    title = f"{_WORDS[name]} ({name})" if name in _WORDS else name
    return sized({"id": _IDS[name.lower()], "type": "text", "title": title, "options": options}, height=6)


def _in_pairs(names: list[str]) -> list[list[dict]]:
    return [[_entry(name) for name in names[at : at + 2]] for at in range(0, len(names), 2)]


DASHBOARD = dashboard(
    "runbook",
    "Runbook",
    "For each finding and alert: what it means, what to do now, and what to fix.",
    [
        "Start here",
        [sized(_entry("Shell"), height=17)],
        "Findings",
        *_in_pairs(list(_WORDS)),
        "Alerts",
        *_in_pairs([name for name in _ENTRIES if name.startswith("Glasspool")]),
    ],
)
