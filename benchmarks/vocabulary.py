"""The daemon's CPU for each event, with a thousand terms and with a million. Events have 40 words."""

import statistics
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace

from benchmarks import workloads
from benchmarks.harness import measure

EVENTS = 600_000
SIZES = 1000, 1_000_000
DISTRIBUTIONS = "multinomial", "complement", "bernoulli"
TEXTBOOK = {"method": "textbook"}


def cost(bench, workload, topic, saved):
    with bench.daemon(workload, topic, saved, model=TEXTBOOK) as (service, process):
        return measure(service, process, topic, EVENTS, 1.5).cpu_microseconds


def run(bench, rounds):
    texts = [workloads.Workload("", workloads.texts(size, 40, 2, 150_000, zipf=False), {}, True) for size in SIZES]
    rows = []
    for mode, share in {"predict": 0, "learn": 1}.items():
        with ExitStack() as stack:
            topics = [stack.enter_context(bench.filled(each.values(EVENTS, share))).topic("events") for each in texts]
            for distribution in DISTRIBUTIONS:
                features = {"text": {"kind": "text", "distribution": distribution}}
                sized = [replace(each, features=features) for each in texts]
                saved, costs = [bench.trained(each, model=TEXTBOOK) for each in sized], defaultdict(list)
                for size, *run_on in list(zip(SIZES, sized, topics, saved)) * rounds:
                    costs[size].append(cost(bench, *run_on))
                small, large = map(statistics.median, costs.values())
                figures = {"thousand_us": small, "million_us": large, "ratio": large / small}
                rows.append({"distribution": distribution, "mode": mode} | figures)
    return rows
