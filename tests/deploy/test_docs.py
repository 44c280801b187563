"""The docs are held to the code."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from bayesd.clock import Clock
from bayesd.config.load import parse_config
from bayesd.config.schema import Config
from bayesd.events.messages import REASONS
from bayesd.features import AnyFeature
from bayesd.service.monitoring.status import Status
from bayesd.service.service import Service
from tests.broker.launcher import free_port
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def first_column(page, heading):
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return {name for cell in re.findall(r"^\| (`.*?) \|", section, re.M) for name in re.findall(r"`(.*?)`", cell)}


def keys(section, prefix=""):
    for name, field in section.model_fields.items():
        options = (
            field.annotation,
            *(inner for each in get_args(field.annotation) for inner in (each, *get_args(each))),
        )
        nested = [each for each in options if isinstance(each, type) and issubclass(each, BaseModel)]
        yield from keys(nested[0], f"{prefix}{name}.") if nested and name != "features" else [prefix + name]


def test_every_config_key_is_in_the_reference():
    assert first_column("config.md", "Keys") == {*keys(Config), "kafka.tls"}
    assert first_column("config.md", "Features") == {
        key for kind in get_args(get_args(AnyFeature)[0]) for key in keys(kind)
    }


def test_every_metric_and_dead_letter_reason_is_in_the_reference():
    families = Service(
        parse_config("name: a\nfeatures: {x: {kind: text}}"), None, Status(Clock()), Clock()
    ).metrics.registry.collect()
    names = {each.name + "_total" * (each.type == "counter") for each in families if each.name.startswith("bayesd_")}
    assert {f"bayesd_{name}" for name in first_column("operations.md", "Metrics")} == names
    assert first_column("events.md", "Dead letters") == set(REASONS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_configs_are_valid(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or re.search(f"^#+ {anchor.replace('-', ' ')}$", target.read_text(), re.M | re.I), anchor
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S):
        parse_config(block)


def test_the_tutorial(require, kafka, tmp_path):
    require("kcat", "curl")
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S))
    listen = f"127.0.0.1:{free_port()}"  # in case a daemon of the reader's own has the default port
    script = script.replace("127.0.0.1:9464", listen).replace("'labels:", f'\'http: {{listen: "{listen}"}}\nlabels:')
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"KAFKA_BOOTSTRAP_SERVERS": kafka.address, "PATH": path}
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(["bash", "-ec", script], **options) as shell:
        try:
            output = shell.communicate(timeout=120)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0
    assert '"id":"t1","label":"delivery"' in output and '"id":"t2","label":"billing"' in output
    assert "3001 events learned" in output
