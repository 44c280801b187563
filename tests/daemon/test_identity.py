"""A model log is one service's, is made durable, and is never taken for a new one when it is lost."""

import signal
from pathlib import Path

import pytest

from tests.broker.launcher import Kafka
from tests.support import eventually
from tests.support.generated import FEATURES, events, expected_statistics

FORMAT_1 = Path(__file__).parents[1] / "formats" / "format-1.model"


def lose_everything(service, daemon):
    daemon.stop()
    service.delete("model-log")
    service.expire_group()


def test_a_lost_log_is_noticed_and_a_backup_learns_each_event_once_with_no_group_offsets(service):
    service = service()
    daemon = service.start().ready()
    service.send(sent := events(100))
    daemon.has_learned(100)
    backup = service.command("model", "export").stdout
    service.send(later := events(50, seed=1))
    daemon.has_learned(150)
    lose_everything(service, daemon)
    assert "shows that this service has run before" in service.start().failure()
    service.command("model", "import", "--yes", stdin=backup)
    service.send(last := events(1, seed=2))
    service.start().has_learned(151)
    assert service.statistics() == expected_statistics(sent + later + last)


def test_a_backup_that_does_not_say_how_far_it_got_must_be_told(service):
    service = service()
    daemon = service.start().ready()
    service.send(events(100))
    daemon.has_learned(100)
    lose_everything(service, daemon)
    assert "--resume" in service.command("model", "import", FORMAT_1, "--yes", fails=True).stderr
    assert "is gone or empty" in service.start().failure()
    service.command("model", "import", FORMAT_1, "--yes", "--resume", "latest")
    service.send(events(1, seed=1))
    service.start().has_learned(81)
    assert service.model().events == 81


@pytest.mark.parametrize("difference", ["topics", "features", "label"])
def test_an_unrelated_service_of_the_same_name_exits(service, difference):
    service = service()
    service.create("other")
    first = service.start().ready()
    service.send(sent := events(50))
    first.has_learned(50)
    service.sections |= {
        "topics": {"topics": {"events": [service.topic("other")]}},
        "features": {"features": {"subject": {"kind": "text"}}},
        "label": {"fields": {"label": "team"}, "topics": {"predictions": service.topic("other")}},
    }[difference]
    assert "belongs to another service" in service.start().failure()
    assert "belongs to another service" in service.command("check", "--connect", fails=True).stderr
    assert first.metric("recoveries_total") == 0 and service.statistics() == expected_statistics(sent)
    first.stop()
    service.command("model", "adopt", "--yes")
    assert service.start().ready().metric("model_events") == 50


def test_of_two_unrelated_services_that_start_at_once_one_exits(service):
    service = service()
    first = service.start()
    service.sections = service.sections | {"features": {"subject": {"kind": "text"}}}
    second = service.start()
    (loser,) = eventually(lambda: [each for each in (first, second) if each.process.poll() is not None])
    assert "belongs to another service" in loser.failure()
    (first if loser is second else second).ready()


def test_a_renamed_feature_and_an_added_topic_are_the_same_service(service):
    service = service(features={"text": FEATURES["text"]})
    service.create("other")
    service.start().ready()
    service.sections["features"] = {"words": {"kind": "text", "path": "text", "distribution": "bernoulli"}}
    service.sections["topics"] = {"events": [service.topic("other"), service.topic("events")]}
    assert "another service" not in service.start().ready().log


def test_internal_topics_get_small_segments_even_if_made_beforehand(service):
    service = service(labels={"window": "1h"})
    service.create("model-log", 1, retention_ms=-1)
    service.start().ready()
    eventually(lambda: {service.settings(role).get("segment.bytes") for role in ("model-log", "join")} == {"67108864"})


@pytest.mark.slow
def test_a_broker_that_is_down_at_the_first_start_leaves_no_weaker_topic(require, service_at):
    require("java", "mvn")
    with Kafka(3) as kafka:
        earlier = service_at(kafka.address)
        earlier.create("model-log", 1, replicas=3, retention_ms=-1, min_insync_replicas=1)
        earlier.start().ready().stop()
        assert earlier.settings("model-log")["min.insync.replicas"] == "2"
        kafka.kill(2, signal.SIGTERM)
        service = service_at(kafka.address, labels={"window": "1h"})
        service.start().ready()
        for role in ("model-log", "join"):
            partitions = service.admin.list_topics(timeout=30).topics[service.topic(role)].partitions.values()
            assert {len(each.replicas) for each in partitions} == {3}
            assert service.settings(role)["min.insync.replicas"] == "2"
