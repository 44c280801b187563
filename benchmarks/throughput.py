"""Events a second through a backlog, for every contender in turn, round after round."""

import statistics
import sys
from collections import defaultdict
from functools import partial

from benchmarks import workloads
from benchmarks.harness import Rate, measure

BACKLOG_BYTES = 400 << 20
MOST_EVENTS = 1_500_000
TEXTBOOK = {"method": "textbook"}
PEERS = ("river", "scikit-learn", "vowpal-wabbit")


def contenders(bench, workload, topic, predicts):
    textbook, weighted = bench.trained(workload, model=TEXTBOOK), bench.trained(workload)
    daemon = partial(bench.daemon, workload, topic)
    made = {
        "bayesd": partial(daemon, weighted),
        "bayesd textbook": partial(daemon, textbook, model=TEXTBOOK),
        "bayesd kafka-python": partial(daemon, weighted, kafka={"client": "kafka-python"}),
    }
    if workload.is_text:
        made["scikit-learn n-grams"] = partial(bench.peer, "scikit-learn n-grams", "librdkafka", workload, topic)
    for name in PEERS[: 2 + workload.is_text]:
        made[name] = partial(bench.peer, name, "librdkafka", workload, topic)
    if predicts and workload.name in ("numbers", "text"):
        made["bayesd at_least_once"] = partial(daemon, weighted, kafka={"guarantee": "at_least_once"})
        made["bare"] = partial(bench.peer, "bare", "librdkafka", workload, topic)
        made["bare kafka-python"] = partial(bench.peer, "bare", "kafka-python", workload, topic)
    return made


def run(bench, names, rounds, seconds, only):
    rows = []
    for name in names:
        workload = workloads.load(name, bench.data)
        total = min(BACKLOG_BYTES * 100 // sum(map(len, workload.values(100, 1))), MOST_EVENTS)
        for mode, share in {"90/10": 0.1}.items() if name == "mix" else {"predict": 0, "learn": 1}.items():
            rates = defaultdict(list)
            with bench.filled(workload.values(total, share)) as source:
                topic = source.topic("events")
                starters = contenders(bench, workload, topic, mode == "predict")
                for contender in [each for each in starters if not only or each in only] * rounds:
                    with starters[contender]() as (service, process):
                        rates[contender].append(measure(service, process, topic, total, seconds))
                    print(f"{name} {mode}, {contender}: {rates[contender][-1][0]:,.0f}/s", file=sys.stderr)
            medians = {contender: Rate(*map(statistics.median, zip(*each))) for contender, each in rates.items()}
            fastest_peer = max((medians[peer][0] for peer in PEERS if peer in medians), default=None)
            rows += [
                {"workload": name + " (generated)" * workload.generated, "mode": mode, "contender": contender}
                | rate._asdict()
                | {"times_fastest_peer": fastest_peer and rate[0] / fastest_peer}
                for contender, rate in medians.items()
            ]
    return rows
