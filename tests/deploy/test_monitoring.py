"""The alerts and the dashboard, against a real Prometheus that scrapes two live replicas."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from tests.broker.launcher import free_port
from tests.support import ROOT, eventually
from tests.support.caller import Caller

DEPLOY = ROOT / "deploy"
RULES = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())["panels"]
VARIABLES = {"$job": "bayesd", "$instance": ".+", "$__rate_interval": "20s"}


def test_each_alert_has_a_unit_test_and_a_runbook_entry(require):
    require("promtool")
    subprocess.run(["promtool", "test", "rules", DEPLOY / "prometheus" / "alerts_test.yaml"], check=True)
    for rule in RULES:
        assert f"alertname: {rule['alert']}" in (DEPLOY / "prometheus" / "alerts_test.yaml").read_text()
        assert f"### {rule['alert']}\n" in (ROOT / "docs" / "operations.md").read_text()


def query(port, expression):
    for variable, value in VARIABLES.items():
        expression = expression.replace(variable, value)
    try:
        with urlopen(f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': expression})}") as response:
            return [each for each in json.load(response)["data"]["result"] if each["value"][1] != "NaN"]
    except OSError:
        return None


@pytest.mark.real_kafka
def test_every_query_finds_data(require, service, tmp_path):
    require("prometheus", "promtool")
    sections = yaml.safe_load((DEPLOY / "compose" / "bayesd.yaml").read_text())
    service, port = service(**sections | {"kafka": {}}), free_port()
    callers = [Caller(service), Caller(service)]
    replicas = [caller.daemon.ready() for caller in callers]
    scraping = {"job_name": "bayesd", "static_configs": [{"targets": [f"127.0.0.1:{r.port}" for r in replicas]}]}
    (tmp_path / "prometheus.yaml").write_text(
        yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": [scraping]})
    )
    with ExitStack() as running:
        for command in (
            [
                "prometheus",
                "--config.file=prometheus.yaml",
                "--storage.tsdb.path=data",
                f"--web.listen-address=127.0.0.1:{port}",
            ],
            [sys.executable, "-m", "bayesd", "demo", "--keep-running", "--bootstrap-servers", service.address],
        ):
            running.callback(running.enter_context(subprocess.Popen(command, cwd=tmp_path)).terminate)
        queries = [target["expr"] for panel in PANELS for target in panel.get("targets", [])]

        def empty():
            callers[0].post({"text": "my parcel is late"})
            return [expression for expression in queries if not query(port, expression)]

        eventually(lambda: not empty(), 90, empty)
        assert query(port, "sum(bayesd_ready) == 2")
        for rule in RULES:
            assert query(port, rule["expr"]) is not None
            assert not [name for name in re.findall(r"bayesd_\w+", rule["expr"]) if not query(port, name)]
    subprocess.run(["promtool", "check", "metrics"], input=replicas[0].get("/metrics")[1], text=True, check=True)
