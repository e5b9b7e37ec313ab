"""A dashboard's frame: variables, links, annotations and the grid."""

from itertools import count

from panels import DATASOURCE
from queries import stepped

TAG = "glasspool"
GRID_WIDTH = 24
HEIGHTS = {"stat": 3, "table": 10}
DEFAULT_HEIGHT = 9
RESOLUTIONS = ["2s", "5s", "15s", "30s", "1m", "2m"]
# Safe with any scrape interval up to a minute, whatever the data source is told about it.
DEFAULT_RESOLUTION = "1m"


def _link(title: str, kind: str, **rest) -> dict:
    plain = {"icon": "dashboard", "tooltip": "", "tags": [], "asDropdown": False, "targetBlank": False}
    return {"title": title, "type": kind, **plain, "includeVars": False, "keepTime": False, **rest}


def _pool_link(labels: str, instance: str = "instance") -> dict:
    """A data link to the pool under the pointer. `labels` is where Grafana keeps that pool's labels."""
    names = {"job": "job", "instance": instance, "pool": "pool"}
    chosen = [f"var-{variable}=${{{labels}.{name}:percentencode}}" for variable, name in names.items()]
    kept = ["${datasource:queryparam}", "${resolution:queryparam}", "${__url_time_range}"]
    return _link("Open this pool", "link", url=f"/d/{TAG}-pool?{'&'.join([*chosen, *kept])}")


def runbook_link(number: str) -> dict:
    """A data link to the entry of a cause. `number` is where Grafana keeps that cause's number."""
    return _link("Open the runbook", "link", url=f"/d/{TAG}-runbook?viewPanel=${{{number}}}", targetBlank=True)


# An instance's label is the address that Prometheus scrapes, which is where the page is served too.
_PAGE = "${page_scheme}://${__data.fields.Instance}${page_path:raw}#pool=${__data.fields.pool:percentencode}"
PAGE_LINKS = [_link("Open this instance's live page", "link", url=_PAGE, targetBlank=True)]
SERIES_LINKS = [_pool_link("__field.labels")]
ROW_LINKS = [_pool_link("__data.fields", instance="Instance")]


def _label_variable(name: str, within: list[str], offer_all: bool = True, metric: str = "state") -> dict:
    matchers = ", ".join(f'{outer}=~"${outer}"' for outer in within)
    # Series that are pushed may have no job or instance. One with no pool is the SDK's overflow, and stays out.
    everything = {"allValue": ".*" if name in ("job", "instance") else ".+", "current": {"text": "All", "value": "$__all"}}
    return {
        "type": "query",
        "name": name,
        "label": name.capitalize(),
        "datasource": DATASOURCE,
        "query": f"label_values(glasspool_{metric}{{{matchers}}}, {name})",
        "refresh": 2,
        "sort": 1,
        # Grafana escapes a value for =~ only if its variable can hold several.
        "multi": True,
        "includeAll": offer_all,
        **(everything if offer_all else {}),
    }


def _text_variable(name: str, label: str, default: str, description: str) -> dict:
    current = {"text": default, "value": default}
    return {"type": "textbox", "name": name, "label": label, "description": description, "query": default, "current": current}


# For a dashboard that has PAGE_LINKS.
PAGE_VARIABLES = (
    _text_variable("page_scheme", "Page scheme", "http", "For links to the instances' live pages: http or https."),
    _text_variable("page_path", "Page path", "/pools", "Where each instance serves its live page, with any prefix."),
)


def _variables(one_pool: bool) -> list[dict]:
    return [
        {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"},
        _label_variable("job", []),
        _label_variable("instance", ["job"]),
        _label_variable("pool", ["job", "instance"], offer_all=not one_pool),
        *([_label_variable("task", ["job", "instance", "pool"], metric="tasks_accepted_total")] if one_pool else []),
        {
            "type": "interval",
            "name": "resolution",
            "label": "Resolution",
            "description": "The smallest step between points. Rates span four steps. Keep it at or above the scrape interval.",
            "query": ",".join(RESOLUTIONS),
            "current": {"text": DEFAULT_RESOLUTION, "value": DEFAULT_RESOLUTION},
            "options": [{"text": r, "value": r, "selected": r == DEFAULT_RESOLUTION} for r in RESOLUTIONS],
        },
    ]


def _annotation(name: str, counter: str, color: str) -> dict:
    return {
        "name": name,
        "datasource": DATASOURCE,
        "enable": True,
        "iconColor": color,
        "expr": stepped(counter),
        "step": "$resolution",
        "titleFormat": name,
        "textFormat": "{{pool}} on {{instance}}",
    }


SETTINGS_CHANGED = _annotation("Settings changed", "reconfigurations_total", "blue")
INCIDENT_RECORDED = _annotation("Incident recorded", "incidents_total", "red")


def _grid(contents: list[str | list[dict]]) -> list[dict]:
    placed, ids, y = [], count(1), 0
    for line in contents:
        if isinstance(line, str):
            line, height = [{"type": "row", "title": line, "collapsed": False, "panels": []}], 1
        else:
            height = max(panel.get("gridPos", {}).get("h") or HEIGHTS.get(panel["type"], DEFAULT_HEIGHT) for panel in line)
        asked = [panel.get("gridPos", {}).get("w", 0) for panel in line]
        x, share = 0, (GRID_WIDTH - sum(asked)) // max(asked.count(0), 1)
        for panel, width in zip(line, asked):
            placed.append({"id": next(ids), **panel, "gridPos": {"x": x, "y": y, "w": width or share, "h": height}})
            x += width or share
        y += height
    return placed


def dashboard(
    name: str,
    title: str,
    description: str,
    contents: list[str | list[dict]],
    *,
    annotations: tuple[dict, ...] = (),
    variables: tuple[dict, ...] = (),
    one_pool: bool = False,
) -> dict:
    """In `contents`, a string is a heading and a list is a line of panels that share the width."""
    return {
        "uid": f"{TAG}-{name}",
        "title": f"{TAG} / {title}",
        "description": description,
        "tags": [TAG],
        "schemaVersion": 39,
        "editable": True,
        "graphTooltip": 1,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "30s",
        "links": [_link(TAG, "dashboards", tags=[TAG], includeVars=True, keepTime=True)],
        "templating": {"list": [*_variables(one_pool), *variables]},
        "annotations": {"list": list(annotations)},
        "panels": _grid(contents),
    }
