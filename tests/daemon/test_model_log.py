"""Snapshots, trimming, rollback, and a log that has been harmed."""

import json
import time

import confluent_kafka as ck
import pytest

from bayesd.formats import codec
from bayesd.modellog import chunks
from bayesd.modellog.ledger import Ledger
from bayesd.modellog.records import Commit, Range, Seek
from bayesd.transport.base import Partition
from tests.support import eventually
from tests.support.generated import FEATURES, events, expected_statistics, statistics
from tests.support.offline import Folder


def teach(service, daemon, some):
    target = daemon.metric("model_events") + len(some)
    service.send(some)
    daemon.has_learned(target)
    return some


def log_start(service):
    reader = ck.Consumer({"bootstrap.servers": service.address, "group.id": "reader"})
    start, _ = reader.get_watermark_offsets(ck.TopicPartition(service.topic("model-log"), 0))
    reader.close()
    return start


@pytest.mark.real_kafka
def test_trimming_keeps_the_model_whole(service, client):
    service = service(kafka={"client": client}, model={"history": "1s"})
    daemon, sent = service.start().ready(), []
    while not log_start(service):
        sent += teach(service, daemon, events(200, seed=len(sent)))
        time.sleep(0.5)
    daemon.stop()
    assert sum(message.key() == chunks.SNAPSHOT for message in service.read("model-log")) >= 2
    assert service.statistics() == expected_statistics(sent)
    assert "isn't in the model log" in service.command("model", "export", "--version", 0, fails=True).stderr
    sent += teach(service, service.start().ready(), events(10, seed=1))
    assert service.statistics() == expected_statistics(sent)


def test_torn_and_corrupt_snapshots_and_stray_messages_are_passed_over(service):
    service = service()
    service.create("model-log", 1, retention_ms=-1, max_message_bytes=3000)  # every record takes several chunks
    daemon = service.start().ready()
    sent = teach(service, daemon, events(500))
    daemon.stop()
    garbage = chunks.cut(b"not a snapshot", 5, covers=2, resume=2)[1]
    service.send([*garbage, *garbage[:2], garbage[0][:-1] + b"x"], "model-log", key=chunks.SNAPSHOT)
    service.send(garbage[:1], "model-log", key=chunks.RECORD)  # a writer died halfway
    service.send([b"typed into the wrong topic"], "model-log")
    daemon = service.start().ready()
    sent += teach(service, daemon, events(10, seed=1))
    assert "trying an earlier one" in daemon.log
    assert service.statistics() == expected_statistics(sent)


def newer_format(service):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "FORMAT", 99)
        service.send(chunks.cut(b"from the future", 100)[1], "model-log", key=chunks.RECORD)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (newer_format, "has format 99"),
        (lambda service: service.send([b"x" * 99], "model-log", key=chunks.RECORD), "is damaged at offset"),
        (lambda service: service.delete_records("model-log", 3), "no snapshot stands for what came before"),
        (lambda service: service.delete("model-log"), "is gone or empty"),
    ],
)
def test_a_log_that_cannot_be_made_whole_stops_the_daemon(service, harm, message):
    service = service()
    daemon = service.start().ready()
    teach(service, daemon, events(50))
    daemon.stop()
    harm(service)
    assert message in service.start().failure()


def test_a_lost_log_stops_a_running_daemon_and_a_backup_brings_it_back(service):
    service = service()
    daemon = service.start().ready()
    sent = teach(service, daemon, events(50))
    backup = service.command("model", "export").stdout
    service.delete("model-log")
    assert "was deleted while in use" in daemon.failure()
    assert "is gone or empty" in service.command("seek", service.topic("events"), "latest", fails=True).stderr
    service.command("model", "import", "--yes", stdin=backup)
    sent += teach(service, service.start().ready(), events(10, seed=1))
    assert service.statistics() == expected_statistics(sent)


def test_rollback_while_replicas_run(service, client, tmp_path):
    service = service(kafka={"client": client}, model={"history": "8s"})
    first, second = service.start().ready(), service.start().ready()
    good = teach(service, first, events(300))
    version = int(first.metric("model_version"))
    teach(service, first, [each | {"label": "wrong"} for each in events(300, seed=1)])
    first.wait(lambda: first.metric("last_snapshot_timestamp_seconds"))
    service.command("model", "export", tmp_path / "good", "--version", version)

    declined = service.command("model", "import", tmp_path / "good", stdin=b"n\n", fails=True).stderr
    assert "(600 events in 4 classes)" in declined and first.metric("model_classes") == 4
    service.command("model", "import", tmp_path / "good", stdin=b"y\n")
    second.wait(lambda: second.metric("model_classes") == 3)
    good += teach(service, second, events(50, seed=2))
    assert service.statistics() == expected_statistics(good)
    assert json.loads(service.command("model", "inspect", "--json").stdout)["version"] == second.metric("model_version")


def test_a_warm_start_from_a_backtest(service, tmp_path):
    service = service()
    Folder(tmp_path).evaluate(events(500), "--save", tmp_path / "model", features=FEATURES)
    service.command("model", "import", tmp_path / "model", "--yes")
    service.start().ready()
    service.send(events(1, seed=1, labeled=0))
    assert service.predictions(1)[0]["label"] and service.statistics() == expected_statistics(events(500))


def test_labels_that_are_sent_again_after_a_rollback_are_learned_once(service, tmp_path):
    service = service(labels={"window": "1h"})
    daemon, kept, undone = service.start().ready(), events(30), events(20, seed=1)
    service.send(kept + [each | {"label": None} for each in undone])
    daemon.wait(lambda: daemon.metric("pending_events") == 50)
    daemon.has_learned(30)
    version = int(daemon.metric("model_version"))
    service.send([{"id": each["id"], "label": each["label"]} for each in undone], "labels")
    daemon.has_learned(50)
    service.command("model", "export", tmp_path / "good", "--version", version)
    service.command("model", "import", tmp_path / "good", "--yes")
    daemon.wait(lambda: daemon.metric("model_events") == 30)
    service.send([{"id": each["id"], "label": each["label"]} for each in kept + undone], "labels")
    daemon.wait(lambda: daemon.metric("late_labels_total") == 70)
    assert service.statistics() == expected_statistics(kept + undone)


def test_a_new_service_that_imports_an_export_does_not_learn_its_events_again(service, tmp_path):
    first = service()
    daemon = first.start().ready()
    first.send(sent := events(100))
    daemon.has_learned(100)
    daemon.stop()
    (tmp_path / "export").write_bytes(first.command("model", "export").stdout)
    first.send(later := events(10, seed=1))
    second = service(topics={"events": first.topic("events")})
    second.command("model", "import", tmp_path / "export", "--yes")
    second.start().ready().has_learned(110)
    assert second.statistics() == expected_statistics(sent + later)


def test_a_rolling_config_change_keeps_the_model(service):
    service = service(model={"method": "textbook"})
    old = service.start().ready()
    sent = teach(service, old, events(300))
    service.sections |= {
        "model": {"smoothing": 0.5},
        "features": FEATURES | {"who": {"kind": "category", "path": "id"}},
    }
    new = service.start().ready()
    sent += teach(service, new, events(300, seed=1))
    found = statistics(service.model())
    assert {key: value for key, value in found.items() if key[0] != "who"} == expected_statistics(sent)
    assert 0 < sum(key[0] == "who" for key in found) < 300
    eventually(lambda: old.metric("model_version") == new.metric("model_version"))

    service.sections["features"] = FEATURES | {"amount": {"kind": "category"}}
    assert "features.amount: the model learned it as number" in service.start().failure()


@pytest.mark.parametrize(
    ("records", "cursor", "accepted"),
    [
        ([(10, 20), (10, 25), (20, 30)], 30, [True, False, True]),
        ([50, (10, 20), (50, 60), (20, 30)], 60, [True, True, True, False]),
        ([15, (10, 20), (20, 30)], 30, [True, True, True]),
        ([0, (10, 20), (20, 30)], 0, [True, True, True]),
        ([(10, 20), 15], 20, [True, True]),
    ],
    ids=[
        "a duplicate",
        "a seek races a commit",
        "the commit overtakes the seek",
        "a rewind races two commits",
        "a seek comes late",
    ],
)
def test_the_ledger(records, cursor, accepted):
    ledger = Ledger()
    ledger.apply(0, Seek("t", "id", [10], first=True))
    made = [
        Seek("t", "id", [each], False, rewind=not each) if isinstance(each, int) else Commit([Range("t", 0, *each)], [])
        for each in records
    ]
    assert [ledger.apply(offset, record) for offset, record in enumerate(made, 1)] == accepted
    assert ledger.cursor(Partition("t", 0)).offset == cursor
