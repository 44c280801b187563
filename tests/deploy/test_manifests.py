import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT
from tests.support.offline import bayesd

DEPLOY = ROOT / "deploy"


def run(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"install {command[0]}")
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("path", ["compose/bayesd.yaml", "kubernetes/base/config.yaml"])
def test_the_configs_are_valid(path, monkeypatch):
    monkeypatch.setenv("API_TOKEN_FILE", str(DEPLOY / "compose" / "token"))
    assert "is valid" in bayesd("check", "-c", DEPLOY / path).stdout


def test_compose_publishes_on_loopback_only():
    services = yaml.safe_load((DEPLOY / "compose" / "compose.yaml").read_text())["services"].values()
    assert {port.partition(":")[0] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}


def test_kustomize_builds_with_every_component(tmp_path):
    top = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes") / "kustomization.yaml"
    top.write_text(top.read_text().replace("# components", "components").replace("#   -", "  -"))
    built = {each["kind"]: each for each in yaml.safe_load_all(run("kubectl", "kustomize", top.parent))}
    assert {"Deployment", "PodDisruptionBudget", "ServiceMonitor", "ScaledObject"} <= built.keys()
    assert "replicas" not in built["Deployment"]["spec"]


def test_the_systemd_unit_verifies(tmp_path):
    unit = (DEPLOY / "systemd" / "bayesd@.service").read_text()
    (tmp_path / "bayesd@spam.service").write_text(unit.replace("/opt/bayesd/bin", str(Path(sys.executable).parent)))
    assert run("systemd-analyze", "verify", tmp_path / "bayesd@spam.service") == ""


def test_the_daemon_speaks_to_systemd(service_at):
    service = service_at("127.0.0.1:1")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{service.name}")
        systemd.settimeout(30)
        service.start(env=os.environ | {"NOTIFY_SOCKET": f"@{service.name}"})
        assert systemd.recv(999) == b"READY=1"
        assert b"WATCHDOG=1" in [systemd.recv(999) for _ in range(5)]
