"""What operators, and time, do to topics."""

import signal
import subprocess
import time

import confluent_kafka as ck
import pytest
from confluent_kafka.admin import NewPartitions

from tests.support import eventually
from tests.support.generated import events, expected_statistics
from tests.support.service import error_headers


def test_a_named_input_must_exist(service):
    assert "the input topic tikcets doesn't exist" in service(topics={"events": ["tikcets"]}).start().failure()


def test_a_model_log_that_kafka_could_trim_is_refused(service):
    service = service()
    service.create("model-log", 1, cleanup_policy="compact")
    assert "--add-config cleanup.policy=delete,retention.ms=-1" in service.start().failure()


@pytest.mark.real_kafka
def test_added_partitions_are_read_from_their_start(service, client):
    service = service(kafka={"client": client, "start": "latest"})
    service.start().ready()
    service.admin.create_partitions([NewPartitions(service.topic("events"), 8)])[service.topic("events")].result()
    service.daemons[0].wait(lambda: len(service.partitions("events")) == 8)
    service.send(sent := events(20, labeled=0), partition=7)
    service.assert_exactly_once(sent)


@pytest.mark.real_kafka
def test_reset_group_offsets_change_nothing(service, client):
    service = service(kafka={"client": client})
    daemon = service.start().ready()
    service.send(sent := events(200, labeled=0.5))
    service.assert_exactly_once(sent)
    daemon.stop()
    zeros = [ck.TopicPartition(service.topic("events"), each, 0) for each in range(6)]
    service.admin.alter_consumer_group_offsets([ck.ConsumerGroupTopicPartitions(service.name, zeros)])[
        service.name
    ].result()
    service.send(later := events(50, seed=1, labeled=0))
    service.start()
    service.assert_exactly_once(sent + later)
    assert service.statistics() == expected_statistics(sent)


def test_retention_passing_a_cursor_waits_for_a_seek(service, client):
    service = service(kafka={"client": client})
    service.create("events", 2)
    service.send(healthy := events(5, seed=1, labeled=0), partition=1)
    daemon = service.start()
    service.assert_exactly_once(healthy)
    daemon.stop()
    service.send(sent := events(30, labeled=0), partition=0)
    service.delete_records("events", 10)
    daemon = service.start()
    daemon.says("offsets 0 to 9 of")
    assert daemon.get("/-/ready")[0] == 503 and "bayesd seek" in daemon.log
    service.command("seek", service.topic("events"), "earliest")
    service.assert_exactly_once(healthy + sent[10:])


@pytest.mark.real_kafka
def test_a_recreated_topic_waits_for_a_seek(service, client):
    service = service(kafka={"client": client})
    daemon = service.start().ready()
    service.send(old := events(20, labeled=0), partition=0)
    service.assert_exactly_once(old)
    daemon.process.send_signal(signal.SIGSTOP)
    service.delete("events"), service.create("events", 2)
    service.send(new := events(50, seed=1, labeled=0), partition=0)  # longer than the old one
    daemon.process.send_signal(signal.SIGCONT)
    daemon.says("was deleted and created again")
    service.command("seek", service.topic("events"), "earliest")
    service.assert_exactly_once(old + new)


def test_seek_skips_a_backlog_and_asks_before_reading_again(service):
    service = service()
    daemon = service.start().ready()
    daemon.stop()
    service.send(skipped := events(100, labeled=0))
    assert "skips 100 offsets" in service.command("seek", service.topic("events"), "latest").stderr
    service.send(kept := events(10, seed=1, labeled=0))
    service.start()
    service.assert_exactly_once(kept)
    assert (
        "reads 110 again"
        in service.command("seek", service.topic("events"), "earliest", stdin=b"n\n", fails=True).stderr
    )
    service.command("seek", service.topic("events"), "earliest", "--yes")
    assert len(service.predictions(120)) == len(skipped) + 2 * len(kept)


@pytest.mark.parametrize("running", [False, True])
def test_lag_tools_see_no_lag_after_a_seek(service, client, running):
    service = service(kafka={"client": client})
    service.create("events", 2)
    service.send(events(30, labeled=0))
    service.sections["kafka"]["start"] = "latest"
    daemon = service.start().ready()
    eventually(lambda: service.group_offsets("events") == 30)
    if running:
        service.send(events(5, seed=1, labeled=0))
        service.predictions(5)
        service.command("seek", service.topic("events"), "earliest", "--yes")
        eventually(lambda: len(service.predictions(40)) == 40 and service.group_offsets("events") == 35)
    else:
        daemon.stop()
        service.send(events(20, seed=1, labeled=0))
        service.command("seek", service.topic("events"), "latest")
        assert service.group_offsets("events") == 50


@pytest.mark.real_kafka
def test_an_open_transaction_upstream_is_named(service, client):
    service = service(kafka={"client": client})
    daemon, producer = service.start().ready(), service.producer(transactional_id=service.name)
    producer.init_transactions(30), producer.begin_transaction()
    service.send(held := events(5, labeled=0), producer=producer, partition=2)
    service.send(behind := events(5, seed=1, labeled=0), partition=2)
    daemon.says(f"held back by an open transaction, from offset 0 of {service.topic('events')}[2]")
    assert daemon.metric("held_back_partitions") == 1 and daemon.metric("consumer_lag_records") == 10
    assert b"has an open transaction, from offset 0" in service.command("check", "--connect").stdout
    producer.commit_transaction(30)
    service.assert_exactly_once(held + behind)
    daemon.wait(lambda: not daemon.metric("held_back_partitions") and not daemon.metric("consumer_lag_records"))


def test_outputs_over_their_topics_limits(service, client):
    service = service(kafka={"client": client}, output={"include": ["note"]})
    service.create("events", 1, max_message_bytes=9_000_000)
    service.create("predictions", 1, max_message_bytes=5000, cleanup_policy="compact")
    service.create("dead-letters", 1, max_message_bytes=20_000, message_timestamp_before_max_ms=100_000)
    small = events(300, labeled=0)
    service.send(
        [{"id": "wordy", "note": "x" * 6000}, b"x" * 5_000_000, *small], timestamp=int(time.time() - 600) * 1000
    )
    service.start()
    service.assert_exactly_once(small)
    huge, wordy = sorted(service.read("dead-letters"), key=lambda letter: letter.value())
    assert error_headers(huge)["bayesd.truncated_from"] == "5000000"
    assert b"wordy" in wordy.value() and "max.message.bytes" in error_headers(wordy)["exception.message"]


@pytest.mark.parametrize(("where", "expected"), [("$key", "k1"), ("$header.ce_id", "h1")])
def test_ids_from_outside_the_value(service, where, expected):
    service = service(fields={"id": where}, labels={"window": "1h"})
    daemon = service.start().ready()
    service.send([{"text": "a"}], key=b"k1", headers={"ce_id": b"h1"})
    service.send([{"label": "x"}], "labels", key=b"k1", headers={"ce_id": b"h1"})
    assert service.predictions(1)[0]["id"] == expected
    daemon.has_learned(1)


@pytest.mark.real_kafka
def test_a_header_name_that_isnt_utf8(service, require):
    require("kcat")
    service = service()
    service.create("events")
    produce = ["kcat", "-P", "-b", service.address, "-t", service.topic("events"), "-H", b"secret\xff=1"]
    subprocess.run(produce, input=b'{"id": "odd"}', check=True)
    daemon = service.start()
    daemon.says("Set kafka.client: librdkafka")
    daemon.stop()
    assert "secret" not in daemon.log
    service.sections["kafka"]["client"] = "librdkafka"
    service.start()
    service.assert_exactly_once([{"id": "odd"}])


@pytest.mark.parametrize("where", ["id", "$header.ce_id"])
@pytest.mark.real_kafka
def test_librdkafka_reads_on_through_header_names_that_arent_utf8(service, require, where):
    require("kcat")
    service = service(kafka={"client": "librdkafka"}, fields={"id": where})
    service.create("events", 1)
    produce = ["kcat", "-P", "-b", service.address, "-t", service.topic("events"), "-H", b"\xff=1", "-H", "a=2"]
    subprocess.run(produce, input=b'{"id": "odd"}\nnot json\n' * 100, check=True)
    service.send([{"id": "sound"}], headers={"ce_id": b"sound"})
    subprocess.run(produce, input=b'{"id": "odd"}', check=True)
    service.start()
    assert [each["id"] for each in service.predictions(102)].count("sound") == 1
    assert [letter.value() for letter in service.await_messages("dead-letters", 100)] == [b"not json"] * 100
