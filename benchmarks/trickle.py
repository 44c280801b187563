"""What a quiet service costs: CPU and model log at a steady rate, half of it labeled, and CPU at rest."""

import time

from benchmarks import workloads
from benchmarks.harness import PARTITIONS, cpu_seconds

RATES = 20, 200
IDLE_PARTITIONS = 240


def cpu_percent(process, work):
    began, before = time.monotonic(), cpu_seconds(process)
    work()
    return 100 * (cpu_seconds(process) - before) / (time.monotonic() - began)


def send_steadily(source, values, rate):
    producer, start = source.producer(linger_ms=0), time.monotonic()
    for count, value in enumerate(values):
        time.sleep(max(start + count / rate - time.monotonic(), 0))
        producer.produce(source.topic("events"), value)
    assert not producer.flush(30)


def measure(bench, workload, client, rate, seconds, release):
    values = list(workload.values(int(rate * seconds), 0.5))
    with bench.filled([], PARTITIONS if rate else IDLE_PARTITIONS) as source:
        sections = {"features": workload.features, "topics": {"events": [source.topic("events")]}}
        with bench.service(**sections, kafka={"client": client}) as service:
            daemon = service.start(env=release).ready()
            source.send(workload.values(3000 * bool(rate), 1))
            daemon.has_learned(3000 * bool(rate))
            time.sleep(0 if rate else 3)
            before = len(service.read("model-log"))
            cpu = cpu_percent(
                daemon.process, lambda: send_steadily(source, values, rate) if rate else time.sleep(seconds)
            )
            logged = sum(len(each.key()) + len(each.value()) for each in service.read("model-log")[before:])
    return cpu, logged / sum(map(len, values)) if rate else None


def run(bench, seconds, baseline):
    rows = []
    for name, client, rate in [
        *((name, "librdkafka", rate) for name in ("text", "mixed") for rate in RATES),
        *(("text", "kafka-python", rate) for rate in RATES),
        *(("text", client, 0) for client in ("librdkafka", "kafka-python")),
    ]:
        workload, row = workloads.load(name, bench.data), {"workload": name, "client": client, "rate": rate}
        for prefix, release in [("", None), ("baseline_", baseline)][: 1 + bool(baseline)]:
            cpu, logged = measure(bench, workload, client, rate, seconds, release)
            row |= {f"{prefix}cpu_percent": cpu, f"{prefix}log_over_input": logged}
        rows.append(row)
    return rows
