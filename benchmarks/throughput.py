"""Events a second through a backlog, for every contender in turn, round after round."""

import statistics
import sys
from collections import defaultdict
from functools import cache, partial

import orjson

from bayesd import Classifier
from benchmarks import workloads
from benchmarks.harness import Rate, measure
from benchmarks.peers import PEERS, STRONG_PEERS, peer_arguments

BACKLOG_BYTES = 400 << 20
MOST_EVENTS = 1_500_000
TEXTBOOK = {"method": "textbook"}
TABLE_PEERS = "scikit-learn", "river", "lightgbm"
TEXT_PEERS = "scikit-learn", "river", "vowpal-wabbit", "fasttext", "vowpal-wabbit n-grams", "scikit-learn n-grams"


def accuracy(contender, workload, models):
    """On the rows that weren't taught."""
    held_out = workload.rows[len(workload.taught) :]
    if contender in models:
        said = Classifier.load(models[contender]).predict(held_out)
    elif contender in TABLE_PEERS + TEXT_PEERS:
        peer = PEERS[contender](*peer_arguments(workload))
        peer.fit(list(workloads.messages(workload.taught, len(workload.taught), 1)))
        said = map(orjson.loads, peer.handle(list(workloads.messages(held_out, len(held_out), 0))))
    else:
        return None
    return statistics.fmean(each["label"] == row["label"] for each, row in zip(said, held_out, strict=True))


def contenders(bench, workload, topic, predicts, models):
    weighted = models["bayesd"]
    daemon = partial(bench.daemon, workload, topic)
    made = {
        "bayesd": partial(daemon, weighted),
        "bayesd textbook": partial(daemon, models["bayesd textbook"], model=TEXTBOOK),
        "bayesd kafka-python": partial(daemon, weighted, kafka={"client": "kafka-python"}),
    }
    for name in TEXT_PEERS if workload.is_text else TABLE_PEERS:
        if predicts or not PEERS[name].is_fitted_once:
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
        models = {"bayesd": bench.trained(workload), "bayesd textbook": bench.trained(workload, model=TEXTBOOK)}
        accuracy_of = cache(partial(accuracy, workload=workload, models=models))
        for mode, share in {"90/10": 0.1}.items() if name == "mix" else {"predict": 0, "learn": 1}.items():
            rates = defaultdict(list)
            with bench.filled(workload.values(total, share)) as source:
                topic = source.topic("events")
                starters = contenders(bench, workload, topic, mode == "predict", models)
                for contender in [each for each in starters if not only or each in only] * rounds:
                    with starters[contender]() as (service, process):
                        rates[contender].append(measure(service, process, topic, total, seconds))
                    print(f"{name} {mode}, {contender}: {rates[contender][-1][0]:,.0f}/s", file=sys.stderr)
            medians = {contender: Rate(*map(statistics.median, zip(*each))) for contender, each in rates.items()}
            strong = max((medians[peer][0] for peer in STRONG_PEERS if peer in medians), default=None)
            plain = medians["scikit-learn"][0] if "scikit-learn" in medians else None
            rows += [
                {"workload": name + " (generated)" * workload.generated, "mode": mode, "contender": contender}
                | rate._asdict()
                | {"accuracy": accuracy_of(contender), "times_fastest_strong_peer": strong and rate[0] / strong}
                | {"times_scikit_learn": plain and rate[0] / plain}
                for contender, rate in medians.items()
            ]
    return rows
