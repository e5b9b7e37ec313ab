"""Write the Grafana dashboards to dashboards/grafana/."""

import argparse
import json
import sys
from pathlib import Path

import fleet
import lifecycle
import pool
import runbook
import scheduled

OUTPUT = Path(__file__).resolve().parent.parent / "grafana"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 dashboards/generate", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if a file is stale")
    check = parser.parse_args().check

    stale = False
    for module in (fleet, pool, lifecycle, scheduled, runbook):
        path = OUTPUT / f"{module.__name__}.json"
        text = json.dumps(module.DASHBOARD, indent=2) + "\n"
        if path.exists() and path.read_text() == text:
            continue
        if check:
            print(f"{path} is stale: run `{parser.prog}`", file=sys.stderr)
            stale = True
        else:
            OUTPUT.mkdir(exist_ok=True)
            path.write_text(text)
            print(f"wrote {path}")
    return int(stale)


if __name__ == "__main__":
    sys.exit(main())
