"""Grafana panels.

Grafana's published schema admits only objects as the matcher and the value of a field override. So overrides match
with `byNames`, and a panel has one unit.
"""

from collections.abc import Sequence
from string import ascii_uppercase

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
POOL_LEGEND = "{{pool}} on {{instance}}"
JOB_LEGEND = "{{task}} in " + POOL_LEGEND

# Series with these names have the same colour on every dashboard.
COLORS = {
    "green": ["succeeded", "finished", "p50"],
    "blue": ["offered", "threads", "queued", "busy"],
    "yellow": ["p90", "peak", "interrupted"],
    "orange": ["p99", "active", "CPU", "failed"],
    "red": ["rejected", "maximum", "capacity", "panicked", "panic", "spawn"],
    "purple": ["core", "evicted"],
    "light-blue": ["expired"],
}
LIMITS = ["core", "maximum", "capacity"]

_TOOLTIP = {"mode": "multi", "sort": "desc"}
_LAST = {"calcs": ["lastNotNull"], "values": False}
_NO_LEGEND = {"showLegend": False, "displayMode": "list", "placement": "bottom", "calcs": []}


def thresholds(base: str = "green", **steps: float) -> dict:
    """`thresholds(orange=1, red=5)` is green below 1."""
    rest = [{"color": color, "value": value} for color, value in steps.items()]
    return {"mode": "absolute", "steps": [{"color": base, "value": None}, *rest]}


NEUTRAL = thresholds("text")

# Field settings that show the saturation score as a word.
_LEVELS = [("OK", "green", 0, 0.8), ("Busy", "yellow", 0.8, 1), ("Queueing", "orange", 1, 2), ("Rejecting", "red", 2, 3)]
SATURATION_COLORS = thresholds(**{color: start for _, color, start, _ in _LEVELS[1:]})
SATURATION_FIELD = {
    "max": 3,
    "mappings": [
        {"type": "range", "options": {"from": start, "to": end, "result": {"text": text, "color": color}}}
        for text, color, start, end in _LEVELS
    ],
}


def override(names: Sequence[str], properties: dict) -> dict:
    return {
        "matcher": {"id": "byNames", "options": {"mode": "include", "names": list(names)}},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def _panel(
    kind: str,
    title: str,
    about: str,
    bad: str,
    queries: dict[str, str],
    *,
    options: dict,
    field: dict,
    overrides: Sequence[dict] = (),
    instant: bool = False,
    form: str = "time_series",
) -> dict:
    """`about` says what the panel shows, and `bad` what trouble looks like. `queries` maps legends to PromQL."""
    targets = [
        {
            "refId": ref,
            "datasource": DATASOURCE,
            "expr": expr,
            "legendFormat": legend,
            "format": form,
            "instant": instant,
            "range": not instant,
            # Grafana takes a query's minimum step as the scrape interval when it works out $__rate_interval.
            "interval": "$resolution",
        }
        for ref, (legend, expr) in zip(ascii_uppercase, queries.items())
    ]
    return {
        "type": kind,
        "title": title,
        "description": f"{about}\n\n**Bad:** {bad}",
        "datasource": DATASOURCE,
        "targets": targets,
        "options": options,
        "fieldConfig": {"defaults": field, "overrides": list(overrides)},
    }


def _judged(unit: str, colors: dict, field: dict) -> dict:
    return {"unit": unit, "min": 0, "color": {"mode": "thresholds"}, "thresholds": colors, **field}


def stat(title: str, expr: str, *, about: str, bad: str, unit: str = "short", colors: dict = NEUTRAL, **field) -> dict:
    """One figure, as of the end of the time range."""
    options = {
        "reduceOptions": _LAST,
        "colorMode": "value" if colors is NEUTRAL else "background",
        "graphMode": "none",
        "justifyMode": "center",
        "textMode": "value",
        "orientation": "auto",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    field = _judged(unit, colors, field)
    return _panel("stat", title, about, bad, {title: expr}, options=options, field=field, instant=True)


def ranking(title: str, legend: str, expr: str, *, about: str, bad: str, unit: str, colors: dict, **field) -> dict:
    """Bars for the ten largest values, largest first."""
    options = {
        "reduceOptions": _LAST,
        "orientation": "horizontal",
        "displayMode": "basic",
        "valueMode": "color",
        "namePlacement": "left",
        "showUnfilled": True,
        "sizing": "manual",
        "minVizWidth": 8,
        "minVizHeight": 16,
        "maxVizHeight": 40,
        "legend": _NO_LEGEND,
    }
    field = _judged(unit, colors, field)
    queries = {legend: f"sort_desc(topk(10, {expr}))"}
    return _panel("bargauge", title, about, bad, queries, options=options, field=field, instant=True)


def graph(title: str, queries: dict[str, str], *, about: str, bad: str, unit: str, stack: bool = False, **field) -> dict:
    legend = {"showLegend": True, "displayMode": "table", "placement": "bottom", "calcs": ["lastNotNull", "max"]}
    style = {
        "lineWidth": 1 if stack else 2,
        "fillOpacity": 50 if stack else 0,
        "showPoints": "auto",
        "stacking": {"mode": "normal" if stack else "none", "group": "A"},
    }
    field = {"unit": unit, "min": 0, "color": {"mode": "palette-classic"}, "custom": style, **field}
    named_by_label = "{{outcome}}" in queries or "{{reason}}" in queries
    overrides = [
        override(present, {"color": {"mode": "fixed", "fixedColor": color}})
        for color, names in COLORS.items()
        if (present := [name for name in names if named_by_label or name in queries])
    ]
    if limits := [name for name in LIMITS if name in queries]:
        overrides.append(override(limits, {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}))
    options = {"legend": legend, "tooltip": _TOOLTIP}
    return _panel("timeseries", title, about, bad, queries, options=options, field=field, overrides=overrides)


def heatmap(title: str, buckets: str, *, about: str, bad: str) -> dict:
    options = {
        "calculate": False,
        "color": {"mode": "scheme", "scheme": "Oranges", "fill": "orange", "exponent": 0.5, "steps": 64, "reverse": False},
        "cellGap": 1,
        "cellValues": {"unit": "ops"},
        "filterValues": {"le": 1e-9},
        "rowsFrame": {"layout": "le"},
        "yAxis": {"unit": "s", "axisPlacement": "left"},
        "showValue": "never",
        "legend": {"show": True},
        "tooltip": {"mode": "single", "yHistogram": True},
        "exemplars": {"color": "purple"},
    }
    panel = _panel("heatmap", title, about, bad, {"{{le}}": buckets}, options=options, field={}, form="heatmap")
    return {**panel, "maxDataPoints": 150}


def timeline(title: str, legend: str, expr: str, states: dict[str, str], *, about: str, bad: str) -> dict:
    """`states` maps names to colours; `expr` gives a state's position in it."""
    names = {str(i): {"text": text, "color": color, "index": i} for i, (text, color) in enumerate(states.items())}
    options = {
        "showValue": "auto",
        "rowHeight": 0.8,
        "mergeValues": True,
        "alignValue": "left",
        "perPage": 20,
        "legend": _NO_LEGEND,
        "tooltip": {"mode": "single", "sort": "none"},
    }
    field = {
        "color": {"mode": "fixed", "fixedColor": "text"},
        "mappings": [{"type": "value", "options": names}],
        "custom": {"fillOpacity": 80, "lineWidth": 0},
    }
    return _panel("state-timeline", title, about, bad, {legend: expr}, options=options, field=field)


def table(
    title: str,
    labels: Sequence[str],
    columns: dict[str, str],
    *,
    about: str,
    bad: str,
    unit: str,
    colors: dict[str, dict],
    **field,
) -> dict:
    """A row for each set of labels, sorted by the first column. `colors` gives some columns thresholds."""
    headings = {f"Value #{ref}": heading for ref, heading in zip(ascii_uppercase, columns)}
    options = {
        "frameIndex": 0,
        "showHeader": True,
        "cellHeight": "sm",
        "sortBy": [{"displayName": next(iter(columns)), "desc": True}],
    }
    overrides = [
        override([heading], {"thresholds": steps, "custom.cellOptions": {"type": "color-background", "mode": "basic"}})
        for heading, steps in colors.items()
    ]
    field = _judged(unit, NEUTRAL, {"noValue": "-", "custom": {"align": "auto", "inspect": False}, **field})
    panel = _panel(
        "table", title, about, bad, columns, options=options, field=field, overrides=overrides, instant=True, form="table"
    )
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {name: i for i, name in enumerate([*labels, *headings])},
        "renameByName": headings,
    }
    return {**panel, "transformations": [{"id": "merge", "options": {}}, {"id": "organize", "options": arrangement}]}
