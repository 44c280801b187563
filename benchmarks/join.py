"""What late labels cost: throughput beside the same daemon without them, memory, and taking over."""

import signal
import time
from functools import partial

import orjson

from benchmarks import workloads
from benchmarks.harness import fill, resident_mib

PENDING, FEWER_PENDING = 1_000_000, 500_000
HISTORY = 20_000
LABELS = 300_000


def timed(daemon, done, progress):
    """Events a second from the first commit to the last, and the most memory held."""
    peak = [0]

    def finished():
        peak[0] = max(peak[0], resident_mib(daemon.process))
        time.sleep(0.15)
        return progress() >= done

    first = daemon.wait(progress)
    start = time.monotonic()
    daemon.wait(finished, 1800)
    return (done - first) / (time.monotonic() - start), peak[0]


def late_labels(workload, count):
    """The true labels of events from all over the window."""
    for number in range(LABELS):
        event = HISTORY + number * 7919 % (count - HISTORY)  # the history has the first ids too
        yield orjson.dumps({"id": f"e{event}", "label": workload.stream[event % len(workload.stream)]["label"]})


def run(bench, baseline):
    workload, rows = workloads.load("mixed", bench.data), []
    cases = [("librdkafka", PENDING, None), ("kafka-python", FEWER_PENDING, None)]
    if baseline:
        cases.append(("librdkafka", PENDING, baseline))
    for client, count, release in cases:
        with bench.filled(workload.values(count, 0)) as source:
            source.create("training")
            fill(source, workload.values(HISTORY, 1), "training")
            topics = {"events": [source.topic("events")], "training": [source.topic("training")]}
            start = partial(bench.daemon, workload, None, release=release, topics=topics, kafka={"client": client})
            with start() as (service, _):
                (daemon,) = service.daemons
                off, _ = timed(daemon, count, partial(daemon.metric, "events_total", outcome="predicted"))
            with start(labels={"window": "1d"}) as (service, _):
                (daemon,) = service.daemons
                on, peak = timed(daemon, count, partial(daemon.metric, "pending_events"))
                fill(service, late_labels(workload, count), "labels")
                labels, _ = timed(daemon, LABELS, partial(daemon.metric, "late_labels_total", result="matched"))
                daemon.stop(signal.SIGKILL)
                began, heir = time.monotonic(), service.start(env=release)
                heir.wait(lambda heir=heir, count=count: heir.metric("pending_events") >= count, 1800)
                rows.append(
                    {
                        "release": "baseline" if release else "this",
                        "client": client,
                        "pending": count,
                        "join_off": off,
                        "join_on": on,
                        "ratio": on / off,
                    }
                    | {"labels_per_second": labels, "peak_mib": max(peak, resident_mib(heir.process))}
                    | {"takeover_seconds": time.monotonic() - began}
                )
    return rows
