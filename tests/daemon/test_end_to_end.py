import json
import signal
import time
from contextlib import closing

import pytest

from tests.broker.launcher import Kafka, free_port
from tests.support import eventually
from tests.support.generated import CLASSES, events, expected_statistics
from tests.support.offline import as_bytes
from tests.support.proxy import Proxies
from tests.support.service import error_headers


def test_learns_then_predicts(service_anywhere, client):
    service = service_anywhere(kafka={"client": client}, output={"include": ["country"]})
    daemon = service.start().ready()
    taught, asked = events(1500), events(300, seed=1)
    service.send(taught)
    daemon.has_learned(1500)
    service.send([{key: each[key] for key in each if key != "label"} for each in asked])

    by_id = {each["id"]: each for each in service.predictions(300)}
    assert sum(by_id[each["id"]]["label"] == each["label"] for each in asked) > 240
    first = by_id[asked[0]["id"]]
    assert first["event"] == {"country": asked[0]["country"]}
    assert set(first["probabilities"]) == set(CLASSES)
    assert first["model_version"] == daemon.metric("model_version") > 0
    assert service.statistics() == expected_statistics(taught)
    daemon.wait(lambda: daemon.metric("events_total", outcome="predicted") == 300)
    assert daemon.metric("labels_total") == daemon.metric("scored_total") == 1500
    assert daemon.metric("recent_accuracy_ratio") > 0.8
    daemon.stop(signal.SIGINT)


def test_bad_events_become_dead_letters_and_change_nothing(service_anywhere, client):
    service = service_anywhere(kafka={"client": client})
    daemon = service.start().ready()
    good, an_hour_ago = events(20), int(time.time() - 3600) * 1000
    bad = {
        b"secret, not JSON": "not_json",
        b"": "not_json",
        b"[1, 2]": "not_object",
        as_bytes(good[0] | {"amount": "secret"}): "wrong_type",
        as_bytes(good[0] | {"amount": 1e200}): "out_of_range",
        as_bytes(good[0] | {"text": "x" * 1_000_001}): "too_large",
        b'{"extra": ' + b"[" * 5000 + b"]" * 5000 + b"}": "too_deep",
        b"\0\0\0\0\x07\x02a": "schema_registry",
    }
    service.send([*good[:10], *bad, None, *good[10:]], key=b"k", headers={"own": b"1"}, timestamp=an_hour_ago)

    letters = service.await_messages("dead-letters", len(bad))
    assert {letter.value(): error_headers(letter)["exception.class.name"] for letter in letters} == bad
    assert {(each.key(), error_headers(each)["own"], each.timestamp()[1]) for each in letters} == {
        (b"k", "1", an_hour_ago)
    }
    assert sorted(int(error_headers(letter)["offset"]) for letter in letters) == list(range(10, 18))
    daemon.has_learned(20)
    assert service.statistics() == expected_statistics(good)
    assert daemon.metric("events_total", outcome="tombstone") == 1
    assert daemon.metric("dead_letters_total", reason="not_json") == 2
    daemon.says("dead letters of the kind too_deep")
    assert "secret" not in daemon.log and daemon.log.count("of the kind not_json") == 1


def test_a_prediction_keeps_the_key_and_trace_headers(service_anywhere, client):
    service = service_anywhere(kafka={"client": client})
    service.start().ready()
    headers = [("traceparent", b"00-ab-cd-01"), ("authorization", b"secret")]
    service.send([{"text": "hello"}], key=b"account-7", headers=headers, partition=2)
    (message,) = service.await_messages("predictions", 1)
    assert (message.key(), message.headers()) == (b"account-7", headers[:1])
    expected = {"id": f"{service.name}.events:2:0", "label": None, "reason": "too_few_classes", "probabilities": {}}
    assert json.loads(message.value()) == expected | {"model_version": 0}


@pytest.mark.real_kafka
def test_every_codec_gets_one_prediction(service, client):
    service = service(kafka={"client": client})
    service.start().ready()
    sent = []
    for codec in ("none", "gzip", "snappy", "lz4", "zstd"):
        sent += (some := events(200, labeled=0, prefix=codec))
        service.send(some, producer=service.producer(compression_type=codec))
    service.assert_exactly_once(sent)


@pytest.mark.real_kafka
def test_aborted_input_is_neither_learned_nor_predicted(service, client):
    service = service(kafka={"client": client})
    daemon = service.start().ready()
    producer = service.producer(transactional_id=f"upstream-{service.name}")
    producer.init_transactions()
    kept = events(100, seed=1, labeled=0.5)
    for some, end in ((events(100, labeled=0.5), producer.abort_transaction), (kept, producer.commit_transaction)):
        producer.begin_transaction()
        service.send(some, producer=producer)
        end()
    service.assert_exactly_once(kept)
    daemon.has_learned(sum("label" in each for each in kept))
    assert service.statistics() == expected_statistics(kept)
    time.sleep(2.5)
    daemon.wait(lambda: daemon.metric("consumer_lag_records") == 0)  # the markers count as read


def test_the_training_backlog_is_learned_before_the_first_prediction(service, client):
    service = service(kafka={"client": client})
    service.create("training", 2), service.create("events")
    service.send(events(50, seed=1, labeled=0))
    service.send([*events(20_000), {"text": "no label"}], "training")
    first, _ = service.start(), service.start()
    predictions = service.predictions(50)
    first.has_learned(20_000)
    assert {each["model_version"] for each in predictions} == {first.metric("model_version")}
    assert error_headers(service.read("dead-letters")[0])["exception.class.name"] == "missing_field"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.real_kafka
def test_a_restart_mid_stream_loses_and_repeats_nothing(service, client, how):
    service = service(kafka={"client": client})
    service.create("events")
    sent = events(80_000, labeled=0.5)
    service.send(sent)
    labeled = sum("label" in each for each in sent)
    daemon = service.start()
    daemon.has_learned(1)
    daemon.stop(how)
    assert len(service.read("predictions")) < len(sent) - labeled
    service.start().has_learned(labeled)
    service.assert_exactly_once(sent)
    assert service.statistics() == expected_statistics(sent)


@pytest.mark.real_kafka
def test_replicas_come_and_go_in_a_backlog(service, client):
    """Here a replica always holds a second batch, polled ahead, when its partitions move."""
    service = service(kafka={"client": client})
    service.create("events")
    sent = events(150_000, labeled=0.5)
    service.send(sent)
    first = service.start()
    first.has_learned(1)
    second = service.start()
    second.wait(lambda: second.metric("assigned_partitions"))
    second.stop()
    first.has_learned(sum("label" in each for each in sent))
    service.assert_exactly_once(sent)
    assert service.statistics() == expected_statistics(sent)
    assert first.metric("recoveries_total") == 0, first.log


def test_idle_replicas_come_and_go_with_no_reconnection(service, client):
    service = service(kafka={"client": client})
    first = service.start().ready()
    everything = first.metric("assigned_partitions")
    for _ in range(3):
        service.start().ready().stop()
        first.wait(lambda: first.metric("assigned_partitions") == everything)
    assert not [daemon.log for daemon in service.daemons if "will retry" in daemon.log]


def test_drift_and_a_misspelled_class_reach_the_log(service):
    service = service(decision={"threshold": {"Fraud": 0.3}})
    daemon = service.start().ready()
    service.send(events(2000))
    daemon.says("decision names 'Fraud'")
    assert b"warning: decision names 'Fraud'" in service.command("check", "--connect").stdout
    for seed in range(1, 10):
        service.send(events(300, seed) if seed < 7 else [each | {"amount": None} for each in events(300, seed)])
        daemon.has_learned(2000 + 300 * seed)
    daemon.says("drift in missing of amount")


def test_start_latest_means_the_first_runs_latest(service):
    service = service(kafka={"start": "latest"})
    service.create("events")
    service.send(events(10, labeled=0))
    service.start().ready().stop()
    service.send(later := events(10, seed=1, labeled=0))
    service.start()
    service.assert_exactly_once(later)


def test_start_at_a_time(service):
    service = service(kafka={"start": "2024-01-01T00:00:00Z"})
    service.create("events", retention_ms=-1)
    service.send(events(10, labeled=0), timestamp=1_704_067_199_000)
    service.send(later := events(10, seed=1, labeled=0), timestamp=1_704_067_200_000)
    service.start()
    service.assert_exactly_once(later)


def test_an_idle_daemon_writes_nothing(service, client):
    service = service(kafka={"client": client})
    daemon = service.start().ready()
    service.send(events(10))
    daemon.has_learned(10)
    written, recoveries = len(service.read("model-log")), daemon.metric("recoveries_total")
    service.pass_time(3)
    assert len(service.read("model-log")) == written
    assert daemon.metric("recoveries_total") == recoveries


def test_with_the_broker_down_it_waits_and_says_so(service_at):
    daemon = service_at(f"127.0.0.1:{free_port()}").start("--log-format", "json")
    daemon.says("nothing accepts connections")
    assert [daemon.get(path)[0] for path in ("/-/healthy", "/-/ready", "/metrics", "/")] == [200, 503, 200, 404]
    assert json.loads(daemon.log.splitlines()[-1])["level"] == "warning"
    daemon.stop()


def test_series_stay_bounded_and_labels_stay_text(service):
    service = service(model={"max_classes": 300})
    daemon = service.start().ready()
    service.send([{"text": "a", "label": f'x"}} 1\nevil{i}'} for i in range(500)])
    daemon.wait(lambda: daemon.metric("dead_letters_total", reason="too_many_classes") == 200)
    page = daemon.get("/metrics")[1]
    assert page.count("\nbayesd_labels_total") == 101 and "\nevil" not in page
    assert daemon.metric("labels_total") == 300


def test_sighup_reloads_decisions_and_an_invalid_config_changes_nothing(service):
    service = service()
    daemon = service.start().ready()
    service.send(events(500))
    daemon.has_learned(500)
    for threshold, outcome in ((0, "reloaded"), (7, "changed nothing")):
        service.sections |= {"decision": {"threshold": {"review": threshold}}, "output": {"top": 1}}
        daemon.write_config()
        daemon.process.send_signal(signal.SIGHUP)
        daemon.says(outcome)
    eventually(lambda: daemon.metric("config_last_reload_successful") == 0)
    service.send(events(20, labeled=0))
    assert {(each["label"], len(each["probabilities"])) for each in service.predictions(20)} == {("review", 1)}


@pytest.mark.slow
def test_batches_grow_under_a_backlog_even_when_the_broker_is_slow(require, service_at):
    require("java", "mvn")
    with closing(Proxies()) as proxies, Kafka(listeners={"SLOW": "PLAINTEXT"}, advertise=proxies.before) as kafka:
        service = service_at(kafka.address, kafka={"bootstrap_servers": proxies.addresses, "session_timeout": "10s"})
        daemon = service.start().ready()
        proxies.delay = 0.06
        service.send(events(5000, labeled=0))
        daemon.wait(lambda: daemon.metric("events_total") == 5000)
        assert daemon.metric("batch_duration_seconds_count") < 15
