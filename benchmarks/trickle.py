"""What a quiet service costs: CPU, latency and model log at a steady rate, half of it labeled, and CPU at rest."""

import time
from itertools import product

import numpy as np

from benchmarks import workloads
from benchmarks.harness import PARTITIONS, cpu_seconds
from benchmarks.latency import WARM_UP_SECONDS, latencies

RATES = 20, 200
CLIENTS = "librdkafka", "kafka-python"
HISTORY = 3000
IDLE_PARTITIONS = 240


def measure(bench, workload, client, rate, seconds, release):
    with bench.filled([], PARTITIONS if rate else IDLE_PARTITIONS) as source:
        sections = {"features": workload.features, "topics": {"events": [source.topic("events")]}}
        with bench.service(**sections, kafka={"client": client}) as service:
            service.create("predictions", PARTITIONS)
            daemon = service.start(env=release).ready()
            if rate:
                source.send(workloads.messages(workload.taught, HISTORY, 1))
                daemon.has_learned(HISTORY)
            time.sleep(1 if rate else 3)
            logged_before = len(service.read("model-log"))
            began, cpu_before = time.monotonic(), cpu_seconds(daemon.process)
            waits = latencies(source, service, workload, rate, seconds, 0.5) if rate else time.sleep(seconds)
            found = {"cpu_percent": 100 * (cpu_seconds(daemon.process) - cpu_before) / (time.monotonic() - began)}
            logged = sum(len(each.key()) + len(each.value()) for each in service.read("model-log")[logged_before:])
    if not rate:
        return found | {"p99_ms": None, "log_over_input": None}
    sent = sum(map(len, workload.values(int(rate * (seconds + WARM_UP_SECONDS)), 0.5)))
    return found | {"p99_ms": float(np.percentile(waits, 99)), "log_over_input": logged / sent}


def run(bench, seconds, baseline):
    rows = []
    cases = [*product(("text", "mixed"), CLIENTS, RATES), *product(["text"], CLIENTS, [0])]
    loaded = {name: workloads.load(name, bench.data) for name in ("text", "mixed")}
    for name, client, rate in cases:
        row = {"workload": name, "client": client, "rate": rate}
        row |= measure(bench, loaded[name], client, rate, seconds, None)
        if baseline:
            found = measure(bench, loaded[name], client, rate, seconds, baseline)
            row |= {f"baseline_{what}": value for what, value in found.items()}
        rows.append(row)
    return rows
