"""No source of work makes a commit without bound, and a replica that gets nowhere says so."""

import resource
import signal
import time
import zlib

import psutil
import pytest

from bayesd.errors import Unavailable
from bayesd.join import records
from tests.broker.launcher import Kafka
from tests.support.generated import events, expected_statistics

MEMORY_CAP = 1536 << 20  # half the limit in deploy/kubernetes. A full table and its snapshot take most of it.
TEXT = {"text": {"kind": "text"}}


def large_events(count):
    return ({"id": i, "text": " ".join(f"w{(i + j * j) % 9973}" for j in range(850))} for i in range(count))


def under_cap(daemon, done, seconds=300):
    """Waits as a container with a memory limit would."""

    def check():
        assert psutil.Process(daemon.process.pid).memory_info().rss < MEMORY_CAP
        return done()

    daemon.wait(check, seconds)


@pytest.mark.real_kafka
def test_many_large_events_whose_windows_close_together(service):
    service = service(features=TEXT, kafka={"client": "librdkafka"}, labels={"window": "1h", "default": "ok"})
    daemon = service.start().ready()
    service.send(large_events(24_000))
    under_cap(daemon, lambda: daemon.metric("pending_events") == 24_000)
    daemon.stop()
    service.sections["labels"]["window"] = "1s"
    daemon = service.start()
    under_cap(daemon, lambda: daemon.metric("model_events") == 24_000 and not daemon.metric("pending_events"))
    assert daemon.metric("recoveries_total") == 0


@pytest.mark.real_kafka
def test_many_labels_for_large_events_with_a_kill_among_them(service):
    service = service(features=TEXT, kafka={"client": "librdkafka"}, labels={"window": "1h"})
    daemon = service.start().ready()
    service.send(large_events(30_000))
    under_cap(daemon, lambda: daemon.metric("pending_events") == 30_000)
    service.send(({"id": i, "label": "ab"[i % 2]} for i in range(30_000)), "labels")
    under_cap(daemon, lambda: daemon.metric("model_events") > 5000)
    daemon.stop(signal.SIGKILL)
    daemon = service.start()
    under_cap(daemon, lambda: daemon.metric("model_events") >= 30_000)
    assert list(service.model().class_weights().values()) == [15_000, 15_000]


@pytest.mark.real_kafka
def test_many_unmatched_labels_that_expire_together(service):
    service = service(kafka={"client": "kafka-python", "session_timeout": "10s"}, labels={"window": "1h"})
    service.create("events", 24)
    daemon = service.start().ready()
    service.send(({"id": i, "label": "a"} for i in range(480_000)), "labels")
    service.pass_time(3)
    under_cap(daemon, lambda: not daemon.metric("consumer_lag_records"))
    daemon.stop()
    service.sections["labels"] = {"window": "1s"}
    daemon = service.start()
    under_cap(daemon, lambda: daemon.metric("late_labels_total", result="unmatched") == 480_000)
    assert daemon.metric("recoveries_total") == 0


@pytest.mark.slow
def test_a_produce_quota_slows_it_and_no_more(require, service_at, client):
    require("java", "mvn")
    with Kafka() as kafka:
        kafka.limit_produce_rate("bayesd", 1 << 20)
        service = service_at(
            kafka.address, kafka={"client": client, "session_timeout": "10s"}, output={"include": ["x"]}
        )
        service.create("events")
        service.send(sent := [{"id": str(i), "x": "x" * 2000} for i in range(18_000)])
        daemon, began = service.start(), time.monotonic()
        under_cap(daemon, lambda: daemon.metric("events_total") == len(sent))
        assert time.monotonic() - began > 15  # the quota held. No machine is too fast or too slow for this.
        service.assert_exactly_once(sent)


def test_commits_are_paced_to_fit_a_produce_quota(broker, in_memory):
    def throttle(written):
        seconds = written / (1 << 20)
        service.pass_time(min(seconds, 10))
        if seconds > 10:
            raise Unavailable("the transaction timed out")

    service = in_memory(kafka={"session_timeout": "10s"}, output={"include": ["x"]})
    broker.on_commit = throttle
    service.create("events")
    service.send(sent := [{"id": str(i), "x": "x" * 2000} for i in range(18_000)])
    daemon = service.start()
    daemon.wait(lambda: daemon.metric("events_total") == len(sent))
    assert daemon.metric("recoveries_total") <= 1, daemon.log
    service.assert_exactly_once(sent)


def test_commits_shrink_until_they_fit_and_aborted_ones_leave_no_trace(broker, in_memory):
    def refuse_large(written):
        if written > 150_000:
            raise Unavailable("the transaction timed out")

    broker.on_commit, service = refuse_large, in_memory(output={"include": ["note"]})
    service.create("events")
    service.send(sent := [each | {"note": "x" * 2000} for each in events(1500, labeled=0.5)])
    daemon, labeled = service.start(), sum("label" in each for each in sent)
    daemon.wait(lambda: daemon.metric("events_total") >= 1500)
    assert daemon.metric("recoveries_total") > 0
    assert [daemon.metric(name) for name in ("events_total", "labels_total", "scored_total")] == [
        1500,
        labeled,
        labeled,
    ]
    service.assert_exactly_once(sent)
    assert service.statistics() == expected_statistics(sent)


def test_a_replica_whose_commits_fail_says_so_and_shows_nothing_of_them(broker, in_memory):
    def refuse(_written):
        raise Unavailable("the transaction timed out")

    service = in_memory()
    daemon = service.start().ready()
    for seed in range(6):
        service.send(events(500, seed))
        daemon.has_learned(500 * (seed + 1))
    before, broker.on_commit = service.command("model", "export").stdout, refuse
    service.send([each | {"amount": None, "label": "odd"} for each in events(400, seed=9)])
    daemon.wait(lambda: daemon.metric("failed_commits") >= 6)
    assert "commits failed: the transaction timed out" in daemon.get("/-/ready")[1]
    assert daemon.get("/-/healthy")[0] == 200
    service.pass_time(130)
    daemon.wait(lambda: daemon.get("/-/healthy")[0] == 503)
    assert daemon.metric("drift_alarms_total") == 0 and daemon.metric("scored_total") == 3000
    assert service.command("model", "export").stdout == before
    broker.on_commit = lambda _: None
    daemon.has_learned(3400)
    assert [daemon.ready().get("/-/healthy")[0], daemon.metric("failed_commits")] == [200, 0]


def test_labels_that_were_put_off_survive_a_restart(broker, in_memory):
    service = in_memory(features=TEXT, model={"method": "textbook"}, labels={"window": "1h"})
    service.create("events", 1)
    daemon = service.start().ready()
    service.send(large_events(3000))
    daemon.wait(lambda: daemon.metric("pending_events") == 3000)
    broker.on_commit = lambda _: daemon.metric("model_events") and daemon.process.kill()
    service.send([{"id": i, "label": label} for label in "ab" for i in range(3000)], "labels")
    daemon.process.wait()
    broker.on_commit = lambda _: None
    assert 0 < service.model().events < 6000
    service.start().has_learned(6000)
    assert service.model().class_weights() == {"b": 3000}


def written_at_a_trickle(count):
    now = time.time()
    pending = [records.pack(records.KeptEvent(now, 1, now, {"text": "a"}, {}))]
    return (
        records.encode_record(records.EventBundle(now, 0, 0, [str(i)], [None], pending, [now], [0]))
        for i in range(count)
    )


def test_a_prediction_is_committed_before_the_join_is_rebuilt(broker, in_memory):
    service = in_memory(features=TEXT, labels={"window": "1h"})
    service.create("events", 1)
    daemon, count = service.start().ready(), 60_000
    service.send(written_at_a_trickle(count), "join")
    daemon.wait(lambda: daemon.metric("pending_events") == count)
    daemon.stop()
    service.send([{"id": "asked", "text": "a"}])
    held_until_predicted = []

    def note(_written):
        """The replica waits for this, so nothing changes between the two readings."""
        if not service.daemons[-1].metric("events_total", outcome="predicted"):
            held_until_predicted.append(service.daemons[-1].metric("pending_events"))

    broker.on_commit = note
    daemon = service.start()
    daemon.wait(lambda: daemon.metric("events_total", outcome="predicted"))
    assert held_until_predicted[-1] < count


@pytest.mark.real_kafka
def test_a_join_written_at_a_trickle_is_rebuilt(service):
    service = service(features=TEXT, kafka={"client": "librdkafka"}, labels={"window": "1h"})
    service.create("events", 1)
    daemon, count = service.start().ready(), 300_000
    service.send(written_at_a_trickle(count), "join")
    under_cap(daemon, lambda: daemon.metric("pending_events") == count)
    daemon.stop()
    service.send([{"id": "asked", "text": "a"}])
    daemon = service.start()
    under_cap(daemon, lambda: daemon.metric("events_total", outcome="predicted"))
    service.send([{"id": name, "label": "a"} for name in ("0", str(count - 1), "asked")], "labels")
    under_cap(daemon, lambda: daemon.metric("late_labels_total", result="matched") == 3)


@pytest.mark.real_kafka
def test_a_full_temporary_folder_is_named_and_nothing_is_lost(service):
    service = service(features=TEXT, labels={"window": "1h"})
    service.create("events", 64)  # so that each store's share of the cache is small
    daemon = service.start().ready()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    crowded = [name for name in map(str, range(2000)) if not zlib.crc32(name.encode()) % 64][:20]
    service.send({"id": name, "text": "." * 500_000} for name in crowded)
    assert "the temporary folder can't hold" in daemon.failure()
    daemon = service.start()
    daemon.wait(lambda: daemon.metric("pending_events") == len(crowded))


def test_a_broker_that_refuses_trimming_stops_nothing(broker, in_memory):
    broker.refuses_trimming, service = True, in_memory(labels={"window": "1s"})
    daemon = service.start().ready()
    service.send(events(10, labeled=0))
    daemon.wait(lambda: daemon.metric("pending_events") == 10)
    daemon.wait(lambda: service.pass_time(5) or "grow until they can be trimmed" in daemon.log)
    service.send(events(10, seed=1))
    daemon.has_learned(10)
    assert daemon.metric("recoveries_total") == 0 and daemon.log.count("trimmed") == 1
