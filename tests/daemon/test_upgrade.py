"""Earlier releases, run from this repository's history, hand their topics over to this code."""

import io
import os
import subprocess
import tarfile

import pytest

from tests.support import ROOT
from tests.support.generated import events, expected_statistics

RELEASES = {"0.1.0": "15af7fc", "0.3.0": "d3be0fb"}


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """The environment in which `python -m bayesd` runs it."""
    commit = RELEASES[request.param]
    archive = subprocess.run(["git", "archive", commit, "daemon"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that has the commit {commit}")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return os.environ | {"PYTHONPATH": str(folder / "daemon")}


def without_labels(some):
    return [{key: value for key, value in each.items() if key != "label"} for each in some]


@pytest.mark.real_kafka
@pytest.mark.parametrize("rolling", [False, True])
def test_pending_labels_survive_an_upgrade(service, release, rolling):
    service = service(labels={"window": "1h"})
    old, taught, waiting = service.start(env=release).ready(), events(2000), events(300, seed=1)
    service.send(taught)
    service.send(
        [{"id": each["id"], "label": "wrong"} for each in waiting[:50]] + [{"id": "early", "label": "ok"}], "labels"
    )
    old.has_learned(2000)
    service.send(without_labels(waiting))
    old.has_learned(2050)
    service.send(asked := without_labels(events(50, seed=2)))
    before = {each["id"]: each["probabilities"] for each in service.predictions(350)}
    if not rolling:
        old.stop()
    before_upgrade = len(old.log)  # 0.1.0 can log a traceback when it is scraped as it learns its first events
    new = service.start().ready()
    service.send(again := [each | {"id": f"again {each['id']}"} for each in asked])
    if rolling:  # the old one goes on until the new one has written something
        assert "has format 4" in old.failure(since=before_upgrade)
    after = {each["id"]: each["probabilities"] for each in service.predictions(400)}
    for each in asked:
        assert after[f"again {each['id']}"] == pytest.approx(before[each["id"]], abs=1e-6)
    early = events(1, seed=3)[0] | {"id": "early", "label": "ok"}
    service.send(without_labels([early]))
    service.send([{"id": each["id"], "label": each["label"]} for each in waiting], "labels")
    new.has_learned(2351)
    assert service.statistics() == expected_statistics([*taught, *waiting, early])
    service.assert_exactly_once(without_labels([*waiting, *asked, *again, early]))
