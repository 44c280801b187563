"""What tenants cost: throughput beside one tenant, memory for each, and starting with 100,000."""

import signal
import time

import numpy as np

from benchmarks import workloads
from benchmarks.harness import PARTITIONS, committed, fill, measure, resident_mib
from benchmarks.recovery import seconds_to_ready

FIELDS = {"tenant": "tenant"}
MANY, HISTORY, BACKLOG = 10_000, 100_000, 400_000
SIZES = ("text", 1000, 100), ("text", 100_000, 5), ("mixed", 10_000, 10)  # with tenants, and the events of each


def spread(workload, tenants, count, seed, labeled_share):
    """`count` messages of its rows, dealt at random among the tenants."""
    draw = np.random.default_rng(seed)
    dealt = zip(draw.integers(len(workload.stream), size=count).tolist(), draw.permutation(count).tolist())
    rows = [workload.stream[row] | {"tenant": f"t{turn % tenants}"} for row, turn in dealt]
    return workloads.messages(rows, count, labeled_share)


def rates(bench, workload, tenants, release):
    """Each release learns its own history, since an older one can't read a newer one's model."""
    found = {}
    with bench.service(features=workload.features, fields=FIELDS) as service:
        service.create("events", PARTITIONS)
        fill(service, spread(workload, tenants, HISTORY, 0, 1))
        daemon = service.start(env=release)
        daemon.wait(lambda: committed(service, service.topic("events")) >= HISTORY, 600)
        done = HISTORY
        for mode, share in {"predict": 0, "learn": 1}.items():
            daemon.process.send_signal(signal.SIGSTOP)  # so that a backlog builds up
            count = BACKLOG if share or tenants == 1 else BACKLOG // 2
            fill(service, spread(workload, tenants, count, 1, share))
            daemon.process.send_signal(signal.SIGCONT)
            done += count
            found[mode] = measure(service, daemon.process, service.topic("events"), done, 4).events_per_second
            if not share:
                daemon.wait(lambda done=done: committed(service, service.topic("events")) >= done, 600)
    return found


def size(bench, workload, tenants, each):
    count = tenants * each
    with bench.filled(spread(workload, tenants, count, 0, 1)) as source:
        topics = {"events": [source.topic("events")]}
        with bench.service(features=workload.features, fields=FIELDS, topics=topics) as service:
            daemon, peak = service.start().ready(), 0
            while daemon.metric("model_events") < count:
                assert daemon.process.poll() is None, daemon.log
                peak = max(peak, resident_mib(daemon.process))
                time.sleep(0.2)
            found = {"KB a tenant": daemon.metric("model_memory_bytes") / tenants / 1000, "peak MiB, learning": peak}
            daemon.stop()
            daemon, found["seconds to ready"] = seconds_to_ready(service)
            found["MiB when ready"] = resident_mib(daemon.process)
    return {f"{tenants:,} tenants of {each} {workload.name} events: {what}": value for what, value in found.items()}


def run(bench, baseline):
    loaded = {name: workloads.load(name, bench.data) for name in ("text", "mixed")}
    cases = [(name, tenants, "", None) for name in loaded for tenants in (1, MANY)]
    if baseline:
        cases.append(("mixed", MANY, "the baseline, ", baseline))
    found = {}
    for name, tenants, prefix, release in cases:
        for mode, rate in rates(bench, loaded[name], tenants, release).items():
            found[f"{prefix}{name}, {tenants:,} tenants: {mode} a second"] = rate
    for name, tenants, each in SIZES:
        found |= size(bench, loaded[name], tenants, each)
    return [{"measure": what, "value": value} for what, value in found.items()]
