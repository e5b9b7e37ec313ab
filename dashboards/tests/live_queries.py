"""Fail unless every query of every dashboard gives a number from the Prometheus at the given URL."""

import json
import math
import sys
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

from series import DASHBOARDS, filled


def fault(prometheus: str, expr: str) -> str | None:
    form = urlencode({"query": filled(expr, step=5)}).encode()
    try:
        with urlopen(f"{prometheus}/api/v1/query", form, timeout=60) as answer:
            found = json.load(answer)["data"]["result"]
    except HTTPError as error:
        return json.load(error)["error"]
    return None if any(math.isfinite(float(series["value"][1])) for series in found) else "no data"


def main(prometheus: str) -> int:
    queries = [
        (f"{path.name}, {panel['title']}, query {target['refId']}", target["expr"])
        for path in sorted((DASHBOARDS / "grafana").glob("*.json"))
        for panel in json.loads(path.read_text())["panels"]
        for target in panel.get("targets", [])
    ]
    faults = [f"{place}: {why}" for place, expr in queries if (why := fault(prometheus, expr))]
    print(*faults, f"{len(queries)} queries, {len(faults)} faults", sep="\n")
    return int(bool(faults) or not queries)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
