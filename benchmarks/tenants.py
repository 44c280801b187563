"""What tenants cost: throughput beside one tenant, memory for each, and starting with 100,000."""

import time
from dataclasses import replace

import numpy as np

from benchmarks import workloads
from benchmarks.harness import measure, resident_mib
from benchmarks.recovery import seconds_to_ready

FIELDS = {"tenant": "tenant"}
MANY, HISTORY, BACKLOG = 10_000, 150_000, 600_000
SIZES = (1000, 100), (100_000, 5)  # tenants, and the events of each


def spread(workload, tenants, count, seed):
    """`count` of its rows, dealt at random among the tenants."""
    draw = np.random.default_rng(seed)
    dealt = zip(draw.integers(len(workload.rows), size=count).tolist(), draw.permutation(count).tolist())
    return replace(workload, rows=[workload.rows[row] | {"tenant": f"t{turn % tenants}"} for row, turn in dealt])


def throughput(bench, workload, method):
    rates, sections = {}, {"fields": FIELDS, "model": {"method": method}}
    for tenants in (1, MANY):
        saved = bench.trained(spread(workload, tenants, HISTORY, seed=0), **sections)
        backlog = spread(workload, tenants, BACKLOG, seed=1)
        for mode, share in {"predict": 0, "learn": 1}.items():
            with bench.filled(backlog.values(BACKLOG, share)) as source:
                topic = source.topic("events")
                with bench.daemon(workload, topic, saved, **sections) as (service, process):
                    rate = measure(service, process, topic, BACKLOG, 2.5).events_per_second
            rates[f"{workload.name}, {method}, {tenants:,} tenants: {mode} a second"] = rate
    return rates


def size(bench, workload, tenants, each):
    count = tenants * each
    with bench.filled(spread(workload, tenants, count, seed=0).values(count, 1)) as source:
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
    return {f"{tenants:,} tenants of {each} texts: {what}": value for what, value in found.items()}


def run(bench):
    text, mixed = (workloads.load(name, bench.data) for name in ("text", "mixed"))
    found = {}
    for workload, method in (text, "weighted"), (text, "textbook"), (mixed, "weighted"):
        found |= throughput(bench, workload, method)
    for tenants, each in SIZES:
        found |= size(bench, text, tenants, each)
    return [{"measure": what, "value": value} for what, value in found.items()]
