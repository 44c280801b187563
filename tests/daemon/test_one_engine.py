"""A file, Kafka, HTTP and Python are four ways into one engine."""

import json

import pytest

from bayesd import Classifier
from tests.support.caller import Caller
from tests.support.generated import FEATURES, events, statistics
from tests.support.late import shuffled_story
from tests.support.offline import Learner, bayesd, read_model


def comparable(predictions):
    """Without the version, which counts offsets in Kafka and events elsewhere."""
    rounded = json.loads(json.dumps(predictions), parse_float=lambda digits: pytest.approx(float(digits), abs=1e-9))
    return {each["id"]: each | {"model_version": 0} for each in rounded}


@pytest.mark.parametrize("seed", range(3))
def test_all_four_give_the_same_predictions(service, folder, seed):
    sections = {
        "features": FEATURES,
        "model": {"method": ["weighted", "textbook"][seed % 2]},
        "decision": [{}, {"min_probability": 0.7}, {"costs": {"fraud": {"ok": 5}}}][seed],
        "output": {"explain": 3, "top": 2 + seed, "include": ["tags"]},
    }
    python, saved, asked = Classifier(sections), folder.path / "model", [*events(60, seed + 9, labeled=0), {"id": "x"}]
    python.learn(events(400, seed))
    python.save(saved)
    service = service(**sections)
    service.command("model", "import", saved, "--yes")
    caller = Caller(service)
    caller.daemon.ready()
    service.send(asked)
    replayed = map(json.loads, bayesd("replay", "--model", saved, folder.events(asked)).stdout.splitlines())
    expected = comparable(python.predict(asked))
    for given in (replayed, service.predictions(len(asked)), caller.post(asked)[1], [caller.post(e)[1] for e in asked]):
        assert {each["id"]: each | {"model_version": 0} for each in given} == expected


@pytest.mark.parametrize("seed", range(3))
def test_a_file_and_kafka_learn_the_same_with_late_labels(service, folder, seed):
    sections = {"features": FEATURES, "labels": {"window": "30d"}, "fields": {"time": "time"}}
    sections["model"] = {"half_life": "1h"} if seed else {}
    lines, _ = shuffled_story(300, seed)
    folder.evaluate(lines, "--save", folder.path / "model", **sections)
    expected = pytest.approx(statistics(read_model(folder.path / "model"), False), rel=1e-6, abs=1e-9)
    service = service(**sections)
    service.create("labels", 1)
    daemon = service.start().ready()
    service.send([line for line in lines if "text" not in line], "labels")
    service.send([line for line in lines if "text" in line])
    daemon.wait(lambda: daemon.metric("pending_events") == 300)
    daemon.wait(lambda: statistics(service.model(), False) == expected)


@pytest.mark.parametrize("layout", ["a partition for each label", "a topic for each label"])
@pytest.mark.parametrize("pace", ["backlog", "trickle"])
def test_the_calibration_is_learned_when_each_replica_sees_one_class(service, layout, pace):
    """Six copies of each feature make the model overconfident until it is calibrated."""
    features = {f"{name}{i}": FEATURES[name] | {"path": name} for name in ("amount", "country") for i in range(6)}
    sent, held_out = (
        [e for e in events(size, seed) if e["label"] != "review"] for size, seed in ((3000, 0), (3000, 1))
    )
    service, apart = service(features=features, topics={"training": []}), layout == "a topic for each label"
    service.create("events", 2 - apart), service.create("other", 1)
    service.sections["topics"]["events"] = [service.topic("events"), *[service.topic("other")] * apart]
    replicas = [service.start().ready() for _ in "ab"]
    replicas[0].wait(lambda: [each.metric("assigned_partitions") for each in replicas] == [1, 1])
    size = len(sent) if pace == "backlog" else 100
    for start in range(0, len(sent), size):
        for place, label in enumerate(["ok", "fraud"]):
            some = [each for each in sent[start : start + size] if each["label"] == label]
            service.send(some, "other" if apart and place else "events", partition=0 if apart else place)
        replicas[0].has_learned(min(start + size, len(sent)))
    control = Learner(features=features)
    control.feed(sent, 100)
    live = Learner(service.model(), features=features)
    assert live.model.tenant().calibration.loss and live.log_loss(held_out) < control.log_loss(held_out) + 0.01


def test_replies_keep_their_correlation_headers_and_may_include_the_key(service):
    service = service(output={"headers": ["tenant"], "include": ["$key", "$header.tenant", "$header.absent"]})
    service.start().ready()
    kept = [("kafka_correlationId", b"\x00\xff"), ("correlation-id", b"7"), ("tenant", b"acme")]
    service.send([{"text": "a"}], key=b"k", headers=[*kept, ("authorization", b"secret")])
    (message,) = service.await_messages("predictions", 1)
    assert message.headers() == kept
    assert json.loads(message.value())["event"] == {"$key": "k", "$header.tenant": "acme", "$header.absent": None}


def test_one_poll_cannot_pass_max_classes_by_events_and_labels_together():
    learner = Learner(features=FEATURES, model={"max_classes": 3}, labels={"window": "1h", "default": "ok"})
    learner.feed([{"id": i, "text": "a"} for i in range(9)])
    learner.feed([*({"text": "a", "label": f"e{i}"} for i in range(9)), *({"id": i, "label": i} for i in range(9))])
    learner.finish()
    assert set(learner.model.class_weights()) == {"e0", "e1", "ok"}
