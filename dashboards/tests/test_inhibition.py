"""A real Alertmanager, on loopback, leaves one alert standing for each incident."""

import json
import re
import subprocess
import tempfile
import time
import unittest
import urllib.request

from series import DASHBOARDS

SYMPTOMS = ["RejectingTasks", "SheddingLoad", "DroppingQueuedTasks", "QueueFilling", "SlowWait", "FindingPersists"]
# For each pool, the alerts that must stand and those that must be inhibited. A task follows a slash.
INCIDENTS = {
    "deadlock": (["Deadlocked/t"], [*SYMPTOMS, "TaskStuck/t", "JobNotSucceeding/j", "ShutdownStuck"]),
    "stall after a panic": (["Stalled/t", "TasksPanicking/t"], [*SYMPTOMS, "LimitRejecting/t"]),
    "stall that times out": (["Stalled/t"], ["AllTasksFailing"]),
    "all fail": (["AllTasksFailing"], [*SYMPTOMS, "TasksPanicking/t", "JobNotSucceeding/t"]),
    "overload": (SYMPTOMS[:1], SYMPTOMS[1:]),
    "shedding a little": (["SheddingLoad"], ["DroppingQueuedTasks", "SlowWait"]),
    "a hung runtime": (["ExecutorStalled"], ["RuntimeBlocked", "FindingPersists"]),
    "expiry": (["DroppingQueuedTasks"], ["QueueFilling", "SlowWait"]),
    "backlog": (["QueueFilling"], ["SlowWait"]),
    "hung job": (["JobNotSucceeding/j", "TaskStuck/other"], ["TaskStuck/j"]),
    "a bystander": (["SlowWait"], []),
}


def labels_of(pool: str, alert: str) -> dict:
    name, _, task = alert.partition("/")
    return {"alertname": f"Glasspool{name}", "job": "shop", "instance": "a", "pool": pool} | ({"task": task} if task else {})


def soon(what: str, attempt):
    deadline = time.monotonic() + 60
    while not (found := attempt()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting until {what}")
        time.sleep(0.1)
    return found


class Inhibition(unittest.TestCase):
    def start(self) -> str:
        folder = self.enterContext(tempfile.TemporaryDirectory())
        log = self.enterContext(open(f"{folder}/log", "a+"))
        options = [f"--config.file={DASHBOARDS}/prometheus/alertmanager.yml", f"--storage.path={folder}"]
        private = ["--web.listen-address=127.0.0.1:0", "--cluster.listen-address="]
        server = self.enterContext(subprocess.Popen(["prometheus-alertmanager", *options, *private], stderr=log))
        self.addCleanup(server.kill)

        def address():
            log.seek(0)
            return re.search(r'"Listening on" address=(\S+)', log.read())

        return f"http://{soon('Alertmanager listens', address)[1]}/api/v2/alerts"

    def test_one_incident_is_one_page(self):
        url = self.start()
        sent = [{"labels": labels_of(pool, alert)} for pool, both in INCIDENTS.items() for alerts in both for alert in alerts]
        urllib.request.urlopen(urllib.request.Request(url, json.dumps(sent).encode(), {"Content-Type": "application/json"})).close()
        wanted = [labels_of(pool, alert) for pool, (standing, _) in INCIDENTS.items() for alert in standing]

        def standing() -> list[dict]:
            with urllib.request.urlopen(f"{url}?inhibited=false") as answer:
                return [alert["labels"] for alert in json.load(answer)]

        # The inhibitor learns of alerts a moment after they are stored.
        soon("the symptoms are inhibited", lambda: len(standing()) <= len(wanted))
        self.assertCountEqual(standing(), wanted)
