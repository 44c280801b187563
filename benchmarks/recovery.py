"""Start-up and snapshots with a million terms in 20 classes, and the cost of tailing other replicas."""

import time

from benchmarks import workloads
from benchmarks.harness import cpu_seconds, fill
from benchmarks.latency import latencies

TEXTBOOK = {"method": "textbook"}
TAILED_EVENTS = 600_000


def seconds_to_ready(service):
    began, daemon = time.monotonic(), service.start()
    return daemon.ready(), time.monotonic() - began


def large_model(bench, client, workload):
    with bench.service(features=workload.features, model=TEXTBOOK, kafka={"client": client}) as service:
        service.create("events", 4)
        daemon, empty = seconds_to_ready(service)
        fill(service, workload.values(len(workload.rows), 1), "training")
        daemon.has_learned(len(workload.rows))
        found = {"terms": daemon.metric("model_terms"), "ready when empty, s": empty}
        daemon.stop()
        daemon, found["ready, s"] = seconds_to_ready(service)
        backup = service.command("model", "export").stdout
    # Here the first snapshot falls due a quarter of the history after the start, in steady traffic.
    with bench.service(
        features=workload.features, model=TEXTBOOK | {"history": "40s"}, kafka={"client": client}
    ) as service:
        service.create("events", 4)
        service.command("model", "import", "--yes", stdin=backup)
        daemon, began = service.start().ready(), time.time()
        found["longest wait for a prediction, across a snapshot, ms"] = float(
            latencies(service, service, workload, 100, 20).max()
        )
        assert began + 2 < daemon.metric("last_snapshot_timestamp_seconds"), "the snapshot missed the timing"
    return found


def tailing(bench, name, learners):
    """A replica that owns no partition does nothing but tail the log."""
    workload = workloads.load(name, bench.data)
    with bench.service(features=workload.features, topics={"training": []}) as service:
        service.create("events", learners)
        replicas = [service.start().ready() for _ in range(learners + 1)]
        time.sleep(3)
        before = [cpu_seconds(each.process) for each in replicas]
        fill(service, workload.values(TAILED_EVENTS, 1))
        for each in replicas:
            each.wait(lambda each=each: time.sleep(0.5) or each.metric("model_events") == TAILED_EVENTS, 300)
        tail, *others = sorted(cpu_seconds(each.process) - start for each, start in zip(replicas, before))
    label = f"{name}, {learners} learning"
    return {
        f"{label}: µs to learn": 1e6 * sum(others) / TAILED_EVENTS,
        f"{label}: µs to tail": 1e6 * tail / TAILED_EVENTS,
    }


def run(bench):
    workload = workloads.Workload("", workloads.texts(1_000_000, 40, 20, 250_000, zipf=False), workloads.TEXT, True)
    found = {
        f"{client}: {what}": value
        for client in ("kafka-python", "librdkafka")
        for what, value in large_model(bench, client, workload).items()
    }
    for name in ("mixed", "text"):
        for learners in (1, 3):
            found |= tailing(bench, name, learners)
    return [{"measure": what, "value": value} for what, value in found.items()]
