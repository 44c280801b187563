"""What late labels cost: throughput beside the same daemon without them, memory, and taking over."""

import signal
import time
from functools import partial

from benchmarks import workloads
from benchmarks.harness import fill, resident_mib

PENDING = 5_000_000
EVENTS = {"librdkafka": PENDING, "kafka-python": 500_000}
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


def run(bench):
    workload, rows = workloads.load("mixed", bench.data), []
    saved = bench.trained(workload)
    for client, count in EVENTS.items():
        with bench.filled(workload.values(count, 0)) as source:
            start = partial(bench.daemon, workload, source.topic("events"), saved, kafka={"client": client})
            with start() as (service, _):
                (daemon,) = service.daemons
                off, _ = timed(daemon, min(count, 2_000_000), partial(daemon.metric, "events_total"))
            with start(labels={"window": "1d"}) as (service, _):
                (daemon,) = service.daemons
                on, peak = timed(daemon, count, partial(daemon.metric, "pending_events"))
                fill(service, (b'{"id":"e%d","label":"late"}' % (i * 7919 % count) for i in range(LABELS)), "labels")
                labels, _ = timed(daemon, LABELS, partial(daemon.metric, "late_labels_total", result="matched"))
                daemon.stop(signal.SIGKILL)
                began, heir = time.monotonic(), service.start()
                heir.wait(lambda heir=heir, count=count: heir.metric("pending_events") == count, 1800)
                rows.append(
                    {"client": client, "pending": count, "join_off": off, "join_on": on, "ratio": on / off}
                    | {"labels_per_second": labels, "peak_mib": max(peak, resident_mib(heir.process))}
                    | {"takeover_seconds": time.monotonic() - began}
                )
    return rows
