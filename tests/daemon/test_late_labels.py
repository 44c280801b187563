import signal
import time

from tests.support.generated import events, expected_statistics, statistics
from tests.support.late import shuffled_story
from tests.support.offline import as_bytes
from tests.support.service import error_headers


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
    assert statistics(model) == expected_statistics(final, lambda each: 0.5 ** ((model.time - each["time"]) / 3600))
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
    assert dict(zip((model := service.model()).classes, model.weights)) == {"fraud": 15_000, "ok": 5000}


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
