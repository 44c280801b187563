"""Resident memory through a backlog of ten million events with ever-new words, categories and ids."""

import time
from contextlib import closing

from benchmarks.harness import Bench, resident_mib
from tests.broker.launcher import Kafka
from tests.support.proxy import Proxies

EVENTS = 10_000_000
SLOW_EVENTS = 300_000
FEATURES = {"text": {"kind": "text"}, "user": {"kind": "category"}}


def ever_new(count):
    for i in range(count):
        label = b',"label":"c%d"' % (i % 2) if i % 4 < 2 else b""
        yield b'{"id":"e%d","text":"hello t%x u%x","user":"u%d"%b}' % (i, i * 7919, i, i, label)


def by_tenth(bench, count, **kafka):
    with bench.filled(ever_new(count)) as source:
        topics = {"events": [source.topic("events")]}
        with bench.service(features=FEATURES, topics=topics, kafka=kafka) as service:
            daemon, peaks = service.start(), [0.0] * 10
            while (done := daemon.metric("events_total")) < count:
                assert daemon.process.poll() is None, daemon.log
                peaks[int(10 * done / count)] = max(peaks[int(10 * done / count)], resident_mib(daemon.process))
                time.sleep(0.2)
    return {f"MiB, tenth {i}": peak for i, peak in enumerate(peaks, 1)}


def run(bench):
    rows = [{"case": f"{EVENTS:,} events, librdkafka"} | by_tenth(bench, EVENTS)]
    with closing(Proxies()) as proxies, Kafka(listeners={"SLOW": "PLAINTEXT"}, advertise=proxies.before) as kafka:
        proxies.delay = 0.03
        for client in ("librdkafka", "kafka-python"):
            found = by_tenth(
                Bench(kafka.address, bench.folder, None),
                SLOW_EVENTS,
                client=client,
                bootstrap_servers=proxies.addresses,
            )
            rows.append({"case": f"{SLOW_EVENTS:,} events, slow broker, {client}"} | found)
    return rows
