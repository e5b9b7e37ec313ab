"""Grafana panels.

Grafana's published schema admits only objects as the matcher and the value of a field override. So overrides match
with `byNames`, and a width, a unit, a link or a mapping is set for the whole panel and taken off the fields that
should not have it.
"""

from collections.abc import Sequence
from string import ascii_uppercase

from queries import broken_names, short_names

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
POOL_LEGEND = "{{name}} on {{instance}}"
JOB_LEGEND = "{{task}} in " + POOL_LEGEND
USUAL = "usual (no finding)"

# Series with these names have the same colour on every dashboard.
COLORS = {
    "green": ["succeeded", "finished", "p50"],
    "blue": ["offered", "threads", "queued", "busy"],
    "yellow": ["time shedding", "peak", "interrupted", "held"],
    "orange": ["p99", "active", "CPU", "failed"],
    "red": ["shed", "rejected", "maximum", "capacity", "panicked", "panic", "spawn"],
    "purple": ["too late", "core", "evicted", "oldest queued", "oldest running"],
    "light-blue": ["expired", "chosen"],
    "text": ["target", USUAL],
}
LIMITS = ["core", "maximum", "capacity", "target", USUAL]

_TOOLTIP = {"mode": "multi", "sort": "desc"}
_LAST = {"calcs": ["lastNotNull"], "values": False}
_NO_LEGEND = {"showLegend": False, "displayMode": "list", "placement": "bottom", "calcs": []}


def thresholds(base: str = "green", **steps: float) -> dict:
    """`thresholds(orange=1, red=5)` is green below 1."""
    rest = [{"color": color, "value": value} for color, value in steps.items()]
    return {"mode": "absolute", "steps": [{"color": base, "value": None}, *rest]}


NEUTRAL = thresholds("text")


def _properties(properties: dict) -> list[dict]:
    """A property of None takes the panel's default off the field."""
    return [{"id": key} if value is None else {"id": key, "value": value} for key, value in properties.items()]


def override(names: Sequence[str], properties: dict) -> dict:
    matcher = {"id": "byNames", "options": {"mode": "include", "names": list(names)}}
    return {"matcher": matcher, "properties": _properties(properties)}


_HIDE_EMPTY = [
    {
        "matcher": {"id": "byValue", "options": {"reducer": reducer, "op": "gte", "value": 0}},
        "properties": _properties({"custom.hideFrom": {"legend": True, "tooltip": True, "viz": True}}),
    }
    for reducer in ("allIsZero", "allIsNull")
]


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
            "expr": short_names(expr) if POOL_LEGEND in legend else expr,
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
        "colorMode": "background_solid" if "mappings" in field else "value",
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


def graph(
    title: str,
    queries: dict[str, str],
    *,
    about: str,
    bad: str,
    unit: str,
    stack: bool = False,
    name_zeros: bool = False,
    **field,
) -> dict:
    """The legend has the highest series first, and leaves out those that stay at zero unless `name_zeros` is set."""
    legend = {"showLegend": True, "displayMode": "table", "placement": "bottom", "calcs": ["lastNotNull", "max"]}
    legend |= {"sortBy": "Max", "sortDesc": True}
    if not any("{{" in name for name in queries):
        # A few short names fit on one line, where a table would scroll.
        legend |= {"displayMode": "list", "calcs": ["max"]}
    style = {
        # In a stack, the line of a series that falls to zero would be drawn over the top of the one below.
        "lineWidth": 0 if stack else 2,
        "fillOpacity": 70 if stack else 0,
        "showPoints": "never" if stack else "auto",
        "stacking": {"mode": "normal" if stack else "none", "group": "A"},
    }
    field = {"unit": unit, "min": 0, "color": {"mode": "palette-classic"}, "custom": style, **field}
    named_by_label = "{{outcome}}" in queries or "{{reason}}" in queries
    names = {USUAL, *queries}
    overrides = [
        override(present, {"color": {"mode": "fixed", "fixedColor": color}})
        for color, colored in COLORS.items()
        if (present := [name for name in colored if named_by_label or name in names])
    ]
    overrides.append(override([name for name in LIMITS if name in names], {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}))
    overrides += [] if name_zeros else _HIDE_EMPTY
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


def timeline(title: str, legend: str, expr: str, *, about: str, bad: str, mappings: list[dict], **field) -> dict:
    """`mappings` gives each value of `expr` its name and colour."""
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
        "mappings": mappings,
        "custom": {"fillOpacity": 80, "lineWidth": 0},
        **field,
    }
    return _panel("state-timeline", title, about, bad, {legend: expr}, options=options, field=field)


def table(
    title: str,
    columns: dict[str, str],
    labels: dict[str, str],
    *,
    about: str,
    bad: str,
    order: Sequence[str],
    wide: Sequence[str],
    links: list[dict],
    linked: Sequence[str],
    unit: str = "none",
    width: int = 130,
    mappings: Sequence[dict] = (),
    mapped: Sequence[str] = (),
    overrides: Sequence[dict] = (),
) -> dict:
    """A row for each set of labels, sorted by the first of `columns`.

    `columns` maps headings to PromQL and `labels` maps headings to labels. The other lists are of headings. Columns in
    `wide` share what the rest leave, and wrap, so the table fits the screen and no name is cut.
    """
    values = [f"Value #{ref}" for ref in ascii_uppercase] if len(columns) > 1 else ["Value"]
    sources = dict(zip(columns, values)) | labels
    first = next(iter(columns))
    if "name" in labels.values():
        columns = {**columns, first: broken_names(columns[first])}
    options = {
        "frameIndex": 0,
        "showHeader": True,
        "cellHeight": "sm",
        "sortBy": [{"displayName": first, "desc": True}],
    }
    overrides = [
        # Links read these two.
        override(["job", "pool"], {"custom.hideFrom": {"viz": True}}),
        override(wide, {"custom.width": None}),
        override([heading for heading in order if heading not in linked], {"links": None}),
        override([heading for heading in order if heading not in mapped], {"mappings": None}),
        *overrides,
    ]
    style = {"align": "left", "inspect": False, "width": width, "minWidth": 120, "wrapText": True}
    field = _judged(unit, NEUTRAL, {"noValue": "-", "custom": style, "links": links, "mappings": list(mappings)})
    panel = _panel(
        "table", title, about, bad, columns, options=options, field=field, overrides=overrides, instant=True, form="table"
    )
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {name: position for position, name in enumerate([*map(sources.get, order), "job", "pool"])},
        "renameByName": {source: heading for heading, source in sources.items()},
    }
    return {**panel, "transformations": [{"id": "merge", "options": {}}, {"id": "organize", "options": arrangement}]}


def filled(heading: str, colors: dict = NEUTRAL) -> dict:
    """Colours a column's cells, by its mappings or else by `colors`."""
    return override([heading], {"thresholds": colors, "custom.cellOptions": {"type": "color-background", "mode": "basic"}})


def sized(panel: dict, *, width: int | None = None, height: int | None = None) -> dict:
    """Asks the grid for a size, in its own units."""
    return {**panel, "gridPos": {key: value for key, value in (("w", width), ("h", height)) if value}}
