"""The daemon's CPU for each event, with a thousand terms and with a million. Events have 40 words."""

from benchmarks import workloads
from benchmarks.harness import measure

EVENTS = 900_000
SIZES = 1000, 1_000_000


def run(bench):
    costs = {}
    for size in SIZES:
        rows = workloads.texts(size, 40, 2, 150_000, zipf=False)
        for mode, share in {"predict": 0, "learn": 1}.items():
            with bench.filled(workloads.Workload("", rows, {}, True).values(EVENTS, share)) as source:
                for distribution in ("multinomial", "complement", "bernoulli"):
                    features, model = ({"text": {"kind": "text", "distribution": distribution}}, {"method": "textbook"})
                    workload, topic = workloads.Workload("", rows, features, True), source.topic("events")
                    with bench.daemon(workload, topic, bench.trained(workload, model=model), model=model) as started:
                        costs.setdefault((distribution, mode), []).append(measure(*started, topic, EVENTS, 1.5)[1])
    return [
        {"distribution": distribution, "mode": mode, "thousand_us": small, "million_us": large, "ratio": large / small}
        for (distribution, mode), (small, large) in costs.items()
    ]
