"""Many events in one message."""

import json
import signal

import pytest

from tests.support.generated import events, expected_statistics
from tests.support.service import error_headers

FORMS = {"array": json.dumps, "lines": lambda some: "\n".join(map(json.dumps, some)) + "\n"}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_gets_its_own_id_prediction_or_dead_letter(service, client, form):
    service = service(kafka={"client": client})
    daemon = service.start().ready()
    some = [
        {"text": "w1", "label": "ok"},
        {"text": "w2"},
        {"amount": "lots"},
        {"id": "own", "text": "w3"},
        {"text": "w4"},
    ]
    service.send([form(some).encode(), b"[]", json.dumps({"id": "indented", "x": [{}]}, indent=1).encode()], key="k")

    ids = [each["id"] for each in service.predictions(4)]
    assert [each.rpartition(":")[2] for each in ids] == ["1", "own", "4", "indented"]
    assert {each.key() for each in service.read("predictions")} == {b"k"}
    (letter,) = service.await_messages("dead-letters", 1)
    assert (json.loads(letter.value()), dict(letter.headers())["bayesd.position"]) == (some[2], b"2")
    assert error_headers(letter)["offset"] == "0"
    daemon.has_learned(1)


def test_late_labels_and_ids_from_the_key(service):
    service = service(fields={"id": "$key"}, labels={"window": "1h"})
    daemon = service.start().ready()
    service.send([json.dumps([{"text": "w1"}, {"text": "w2"}]).encode()], key="k")
    assert [each["id"] for each in service.predictions(2)] == ["k:0", "k:1"]
    service.send([json.dumps([{"id": "k:0", "label": "ok"}, {"id": "k:1", "label": "fraud"}]).encode()], "labels")
    daemon.has_learned(2)
    assert service.model().class_weights() == {"ok": 1, "fraud": 1}


@pytest.mark.real_kafka
def test_each_is_learned_and_predicted_once_through_crashes(service, client):
    service = service(kafka={"client": client})
    daemon = service.start().ready()
    sent = events(24_000, labeled=0.5)
    taught = [each for each in sent if "label" in each]
    for start in range(0, len(sent), 8000):
        service.send([json.dumps(sent[at : at + 50]).encode() for at in range(start, start + 8000, 50)])
        if start < 16_000:
            daemon.stop(signal.SIGKILL)
            daemon = service.start().ready()
    daemon.has_learned(len(taught))
    said = service.predictions(len(sent) - len(taught))
    assert sorted(each["id"] for each in said) == sorted(each["id"] for each in sent if "label" not in each)
    assert service.statistics() == expected_statistics(taught)
