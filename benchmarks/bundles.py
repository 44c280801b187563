"""Events a second through a backlog, with one event in each message and with a hundred."""

from itertools import islice, product

from benchmarks import workloads
from benchmarks.harness import measure

BACKLOG = 1_000_000
SIZES = 1, 100


def arrays(values, size):
    while some := list(islice(values, size)):
        yield some[0] if size == 1 else b"[%b]" % b",".join(some)


def run(bench):
    workload, rows = workloads.load("text", bench.data), []
    saved = bench.trained(workload)
    for size, (mode, share) in product(SIZES, {"predict": 0, "learn": 1}.items()):
        with bench.filled(arrays(workload.values(BACKLOG, share), size)) as source:
            topic, row = source.topic("events"), {"events_in_a_message": size, "mode": mode}
            for client in ("librdkafka", "kafka-python"):
                with bench.daemon(workload, topic, saved, kafka={"client": client}) as (service, process):
                    row[client] = size * measure(service, process, topic, BACKLOG // size, 2).events_per_second
        rows.append(row)
    return rows
