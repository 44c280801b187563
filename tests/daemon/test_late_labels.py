import signal
import time
from operator import itemgetter

import pytest
import yaml

from bayesd.service import pacing
from tests.support import ROOT, fraud
from tests.support.generated import FEATURES, events, expected_statistics, statistics
from tests.support.late import shuffled_story
from tests.support.offline import as_bytes
from tests.support.service import error_headers


@pytest.mark.real_kafka
def test_a_shuffled_story_with_kills_and_a_second_replica(service, client):
    service = service(
        kafka={"client": client}, labels={"window": "1h"}, fields={"time": "time"}, model={"half_life": "1h"}
    )
    service.create("events", 3), service.create("labels", 5)
    lines, final = shuffled_story(6000, seed=1)
    # Events have no key or Java's hashing; labels have librdkafka's, which keeps each id's labels in order.
    java, rdkafka = service.producer(partitioner="murmur2"), service.producer(partitioner="consistent")
    daemon, parts = service.start().ready(), 6
    for part in range(parts):
        for line in lines[part * len(lines) // parts : (part + 1) * len(lines) // parts]:
            if "text" in line:
                java.produce(service.topic("events"), as_bytes(line), line["id"] if line["verified"] else None)
            else:
                rdkafka.produce(service.topic("labels"), as_bytes(line), line["id"])
        assert not java.flush(30) and not rdkafka.flush(30)
        time.sleep(0.1 * part)
        if part in (1, 4):
            daemon.stop(signal.SIGKILL)
            daemon = service.start().ready()
        if part == 2:
            second = service.start().ready()

    service.assert_exactly_once([line for line in lines if "text" in line])
    daemon.wait(lambda: daemon.metric("pending_events") + second.metric("pending_events") == 6000)
    time.sleep(2.5)  # the lag is measured every two seconds
    daemon.wait(lambda: daemon.metric("consumer_lag_records") + second.metric("consumer_lag_records") == 0)
    model = service.model()
    assert statistics(model) == expected_statistics(
        final, lambda each: 0.5 ** ((model.tenant().time - each["time"]) / 3600)
    )
    assert not service.read("dead-letters")


def test_windows_close_with_the_default_and_stray_labels_become_dead_letters(service_anywhere):
    service = service_anywhere(labels={"window": "3s", "default": "ok"})
    daemon = service.start().ready()
    sent = events(100, labeled=0)
    service.send(sent)
    service.send(
        [*({"id": each["id"], "label": "fraud"} for each in sent[:10]), {"id": "nobody", "label": "fraud"}], "labels"
    )
    daemon.has_learned(100)
    (letter,) = service.await_messages("dead-letters", 1)
    assert b"nobody" in letter.value() and error_headers(letter)["exception.class.name"] == "unmatched_label"
    assert service.statistics() == expected_statistics(
        [e | {"label": "fraud" if e in sent[:10] else "ok"} for e in sent]
    )
    daemon.wait(lambda: daemon.metric("pending_events") == 0)
    assert [daemon.metric("late_labels_total", result=each) for each in ("matched", "unmatched")] == [10, 1]
    assert daemon.metric("join_events_total", result="defaulted") == 90
    assert daemon.metric("label_delay_seconds_count") == 10 and daemon.metric("scored_total") == 100


def test_a_backlog_older_than_the_window_still_meets_its_labels(service, client):
    service = service(kafka={"client": client}, labels={"window": "1m", "default": "ok"})
    service.create("events"), service.create("labels", 1)
    sent, long_ago = events(20_000, labeled=0), int(time.time() - 7200) * 1000
    service.send(sent, timestamp=long_ago)
    service.send(
        [{"id": each["id"], "label": "fraud"} for each in sent[::-1][:15_000]], "labels", timestamp=long_ago + 30_000
    )
    service.start().has_learned(20_000)
    assert service.model().class_weights() == {"fraud": 15_000, "ok": 5000}


def test_a_matched_label_that_outlives_its_event_is_not_taken_for_a_stray(service):
    service = service(labels={"window": "1h"})
    daemon = service.start().ready()
    (event,) = events(1, labeled=0)
    service.send([event], timestamp=int(time.time() - 3600 + 4) * 1000)
    service.send([{"id": event["id"], "label": "fraud"}], "labels")
    daemon.has_learned(1)
    daemon.wait(lambda: daemon.metric("pending_events") == 0)
    daemon.stop()
    service.sections["labels"] = {"window": "1s"}
    daemon = service.start().ready()
    service.send([{"id": "stray", "label": "fraud"}], "labels")
    daemon.wait(lambda: daemon.metric("late_labels_total", result="unmatched"))
    assert [b"stray" in letter.value() for letter in service.read("dead-letters")] == [True]


def test_a_correction_after_an_import_takes_nothing_from_the_imported_model(service, tmp_path):
    service = service(labels={"window": "1h"})
    daemon = service.start().ready()
    service.send(old := events(50))
    daemon.has_learned(50)
    service.command("model", "export", tmp_path / "model")
    service.send(new := events(1, seed=1))
    daemon.has_learned(51)
    service.command("model", "import", tmp_path / "model", "--yes")
    service.send([{"id": new[0]["id"], "label": "other"}], "labels")
    daemon.wait(lambda: daemon.metric("late_labels_total", result="corrected"))
    assert service.statistics() == expected_statistics([*old, new[0] | {"label": "other"}])


def assert_a_rewind_doubles(service, daemon, frauds, defaults):
    for times in (1, 2):
        daemon.wait(lambda times=times: daemon.metric("join_events_total", result="defaulted") >= defaults * times)
        daemon.wait(lambda: not daemon.metric("pending_events"))
        assert service.model().class_weights() == {"fraud": frauds * times, "ok": defaults * times}
        if times == 1:
            service.command("seek", service.topic("events"), "earliest", "--yes")


def test_seeking_backwards_never_turns_a_labeled_event_into_the_default(service):
    service = service(labels={"window": "2s", "default": "ok"})
    daemon = service.start().ready()
    service.send(sent := events(100, labeled=0))
    service.send([{"id": each["id"], "label": "fraud"} for each in sent[:30]], "labels")
    assert_a_rewind_doubles(service, daemon, frauds=30, defaults=70)
    service.send([{"id": "x", "label": "fraud"}], "labels", partition=0)
    service.delete_records("labels", 1)
    assert "has dropped labels" in service.command("seek", service.topic("events"), "earliest", fails=True).stderr


def test_a_rewind_that_takes_many_batches_closes_no_window_early(in_memory, monkeypatch):
    monkeypatch.setattr(pacing, "MOST_EVENTS", 100)
    service, began = in_memory(labels={"window": "1h", "default": "ok"}), time.time() - 20 * fraud.DAY
    service.create("events", 1), service.create("labels", 1)
    for number in range(600):
        service.send([{"id": number, "country": "KR"}], timestamp=int((began + number * 600) * 1000))
        if number % 2:
            service.send(
                [{"id": number, "label": "fraud"}], "labels", timestamp=int((began + number * 600 + 60) * 1000)
            )
    assert_a_rewind_doubles(service, service.start().ready(), frauds=300, defaults=300)


def test_defaults_keep_pace_with_labels_through_restarts(service):
    """A backlog of 50 days, of which the last three still wait for their labels."""
    service = service(features=fraud.FEATURES, labels={"window": "30d", "default": "ok"})
    service.create("events", 1, retention_ms=-1), service.create("labels", 1, retention_ms=-1)
    labeled = fraud.payments(50, 40, 0.25, seed=1, start=time.time() - 50 * fraud.DAY)
    lines, expected = fraud.with_late_labels(labeled, fraud.DELAYS["fixed"]), [e["label"] for e in labeled[: 47 * 40]]
    service.send_timed(lines)
    for _ in range(2):
        daemon = service.start().ready()
        daemon.has_learned(len(expected) - 5)
        daemon.wait(lambda daemon=daemon: daemon.metric("pending_events") <= 31 * 40 + 1000)
        service.pass_time(3)
        daemon.stop()
        found = service.statistics()
        assert [found["class", name] for name in ("fraud", "ok")] == pytest.approx(
            [expected.count(name) for name in ("fraud", "ok")], abs=5
        )


def test_each_tenants_events_settle_at_its_own_pace_and_only_once(service):
    """After 20 days, a shop whose labels take an hour has defaults for more days than one whose labels take six."""
    service = service(features=fraud.FEATURES, fields={"tenant": "shop"}, labels={"window": "30d", "default": "ok"})
    service.create("events", 1, retention_ms=-1), service.create("labels", 1, retention_ms=-1)
    labeled = fraud.payments(20, 40, 0.25, seed=1, start=time.time() - 20 * fraud.DAY)
    delays = {"quick": 3600, "slow": 6 * fraud.DAY}
    lines = [
        (at, line | {"shop": shop})
        for shop, delay in delays.items()
        for at, line in fraud.with_late_labels(labeled, lambda draw, delay=delay: delay)
    ]
    service.send_timed(sorted(lines, key=itemgetter(0)))
    scored = []
    for _ in range(2):
        daemon = service.start().ready()
        daemon.has_learned(33 * 40)
        daemon.wait(lambda daemon=daemon: sum(scored) + daemon.metric("scored_total") > 31 * 40)
        service.pass_time(3)
        scored.append(daemon.metric("scored_total"))
        daemon.stop()
    learned = {shop: sum(service.model().class_weights(shop).values()) for shop in delays}
    assert learned == pytest.approx({"quick": 20 * 40, "slow": 14 * 40}, abs=12)
    assert scored[1] <= 2


def test_a_change_event_is_known_by_its_key_and_keeps_a_column_that_it_leaves_out(service):
    sections = yaml.safe_load((ROOT / "config" / "envelopes" / "debezium.yaml").read_text())
    del sections["name"]
    service = service(**sections | {"features": FEATURES})
    (row,), key = events(1, labeled=0), b'{"schema": {}, "payload": {"order_no": 7}}'
    del row["id"]
    toasted = row | {"text": "__debezium_unavailable_value"}
    for count, after in enumerate([row, toasted | {"label": "ok"}, toasted | {"label": "fraud"}]):
        daemon = service.start().ready()
        service.send([{"payload": {"op": "u", "after": after}}], key=key)
        daemon.wait(
            lambda daemon=daemon, count=count: daemon.metric("join_events_total" if count else "pending_events")
        )
        daemon.stop()
    assert service.predictions(1)[0]["id"] == "7"
    assert service.statistics() == expected_statistics([row | {"label": "fraud"}])


def test_a_label_may_name_its_event_under_another_key(service):
    service = service(labels={"window": "1h"}, fields={"label_id": "data.ticket"})
    daemon = service.start().ready()
    service.send([{"id": "t1", "text": "a"}])
    service.send([{"id": "its own", "data": {"ticket": "t1"}, "label": "x"}], "labels")
    daemon.wait(lambda: daemon.metric("late_labels_total", result="matched") == 1)


def test_labels_whose_ids_match_no_event_show_at_once(service):
    service = service(labels={"window": "30d"})
    daemon = service.start().ready()
    service.send([{"id": f"pay-{i}", "text": "w1"} for i in range(61)])
    service.send([{"id": f"PAY-{i}", "label": "fraud"} for i in range(61)], "labels")
    daemon.wait(lambda: daemon.metric("waiting_labels") == 61)
    service.send([{"id": f"PAY-{i}", "text": "w1"} for i in range(61)])
    daemon.has_learned(61)
    daemon.wait(lambda: daemon.metric("waiting_labels") == 0)
