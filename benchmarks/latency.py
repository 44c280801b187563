"""From producing an event to reading its prediction, committed, at a steady rate."""

import time

import confluent_kafka as ck
import numpy as np

from benchmarks import workloads
from benchmarks.harness import PARTITIONS

WARM_UP_SECONDS = 2


def latencies(source, service, workload, rate, seconds, labeled_share=0):
    """In milliseconds. Each event's key is the time when it was sent."""
    producer, topic = source.producer(linger_ms=0, socket_nagle_disable=True), source.topic("events")
    consumer = ck.Consumer({"bootstrap.servers": source.address, "group.id": "bench", "socket.nagle.disable": True})
    consumer.assign([ck.TopicPartition(service.topic("predictions"), each, 0) for each in range(PARTITIONS)])
    total = int(rate * (seconds + WARM_UP_SECONDS))
    values, sent, found = list(workload.values(total, labeled_share)), 0, []
    asked = sum(b'"label":' not in value for value in values)
    start = time.monotonic()
    while len(found) < asked:
        while sent < min((time.monotonic() - start) * rate, total):
            producer.produce(topic, values[sent], repr(time.monotonic()))
            sent += 1
        producer.poll(0)
        if (first := consumer.poll(0.001)) is not None:
            found += [(float(each.key()), time.monotonic()) for each in (first, *consumer.consume(1000, 0))]
        assert time.monotonic() < start + seconds + 60, "predictions are missing"
    consumer.close()
    return np.array([1000 * (read - at) for at, read in found if at > start + WARM_UP_SECONDS])


def run(bench, rounds, seconds):
    workload, rows = workloads.load("text", bench.data), []
    saved = bench.trained(workload)
    for client in ("librdkafka", "kafka-python"):
        for rate in (2, 200, 5000):
            found = {"bare": [], "bayesd": []}
            for contender in list(found) * rounds:
                with bench.filled([]) as source:
                    topic = source.topic("events")
                    with (
                        bench.peer("bare", client, workload, topic)
                        if contender == "bare"
                        else bench.daemon(workload, topic, saved, kafka={"client": client})
                    ) as (service, _):
                        for daemon in service.daemons:
                            daemon.ready()
                        found[contender].append(
                            np.percentile(latencies(source, service, workload, rate, seconds), [50, 99])
                        )
            (bare_p50, bare_p99), (p50, p99) = (np.median(each, axis=0).tolist() for each in found.values())
            rows.append(
                {"client": client, "rate": rate, "p50_ms": p50, "p99_ms": p99, "bare_p50_ms": bare_p50}
                | {"bare_p99_ms": bare_p99}
            )
    return rows
