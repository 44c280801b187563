"""bayesd as `init` sets it up, beside the best of several River set-ups, on each public data set."""

import json
import math
import re
from collections import Counter

import click
import numpy as np
import yaml
from river import compose, linear_model, naive_bayes, optim, preprocessing, tree

from bayesd.storage import read_model
from benchmarks import workloads
from benchmarks.peers import WORD, River, split
from tests.support import eventually
from tests.support.offline import Folder, Learner, bayesd

SETS = ("sms_spam", "banking77", "nsmc", "adult", "mushroom", "spambase", "elec2")
HALF_LIVES = {"elec2": 50}


class Plain:
    """A River model, behind the same three calls as its Naive Bayes in peers.py."""

    def __init__(self, model, read, classes=None):
        self._model, self.read, self._classes = model, read, classes

    def score(self, x):
        probabilities = self._model.predict_proba_one(x)
        return {self._classes[k]: p for k, p in probabilities.items()} if self._classes else probabilities

    def learn(self, x, label):
        self._model.learn_one(x, label == self._classes[1] if self._classes else label)


def river_set_ups(features, classes):
    numbers, categories = split(features)
    made = {f"Naive Bayes, alpha {alpha}": River(features, classes, 0, alpha) for alpha in (1, 0.1)}
    if "text" in features:
        words = lambda event: Counter(re.findall(WORD, event["text"].lower()))  # noqa: E731
        if len(classes) > 2:
            return made | {"softmax": Plain(linear_model.SoftmaxRegression(optim.SGD(0.3)), words)}
        for name, read in {"words": words, "characters": _characters}.items():
            made[f"logistic, {name}"] = Plain(linear_model.LogisticRegression(optim.AdaGrad(0.1)), read, classes)
        return made | {"Naive Bayes, characters": Plain(naive_bayes.MultinomialNB(), _characters)}
    present = lambda event: {name: event[name] for name in features if event[name] is not None}  # noqa: E731

    def one_hot(event):
        return {name: event[name] for name in numbers} | {f"{n}={event[n]}": 1 for n in categories}

    scale = compose.Select(*numbers) | preprocessing.StandardScaler()
    logistic = scale + compose.Discard(*numbers) | linear_model.LogisticRegression()
    made["scaled logistic"] = Plain(logistic, one_hot, classes)
    return made | {"Hoeffding tree": Plain(tree.HoeffdingTreeClassifier(nominal_attributes=categories), present)}


def _characters(event):
    text = f" {' '.join(event['text'].lower().split())} "
    return Counter(text[i : i + n] for n in (1, 2, 3) for i in range(len(text) - n + 1))


def prequential(peer, rows):
    right, loss = 0, 0.0
    for row in rows:
        probabilities = peer.score(x := peer.read(row))
        right += bool(probabilities) and max(probabilities, key=probabilities.get) == row["label"]
        loss -= math.log(max(probabilities.get(row["label"], 0), 1e-15))
        peer.learn(x, row["label"])
    return right / len(rows), loss / len(rows)


def held_out_accuracies(bench, name, rows, features):
    """On the last fifth, after learning the rest: from a file, by two replicas, and sorted by label."""
    taught, held_out = rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 :]
    asked = [{key: value for key, value in row.items() if key != "label"} for row in held_out]
    textbook = Learner(features=features, model={"method": "textbook"})
    textbook.feed(taught)
    Folder(bench.folder).evaluate(taught, "--save", bench.folder / name, features=features)
    from_file = Learner(read_model(bench.folder / name).open(name), features=features)
    found = {"held_out_textbook": textbook.accuracy(held_out), "from_file": from_file.accuracy(held_out)}
    for how, backlog in {
        "two_replicas": taught,
        "sorted_backlog": sorted(taught, key=lambda row: row["label"]),
    }.items():
        with bench.service(features=features, kafka={"client": "kafka-python", "session_timeout": "3s"}) as service:
            service.create("training", 4)
            replicas = [service.start().ready() for _ in "ab"]
            eventually(lambda replicas=replicas: all(each.metric("assigned_partitions") == 5 for each in replicas))
            producer = service.producer(transactional_id=service.name)  # so that it all appears at once
            producer.init_transactions(), producer.begin_transaction()
            service.send(backlog, "training", producer)
            producer.commit_transaction()
            for replica in replicas:
                replica.has_learned(len(taught))
            service.send(asked)
            said = {each["id"]: each["label"] for each in service.predictions(len(asked))}
            found[how] = float(np.mean([said[row["id"]] == row["label"] for row in held_out]))
    return found


def run(bench):
    if not bench.data:
        raise click.UsageError("this suite needs --data")
    results = []
    for name in SETS:
        file, rows = bench.data / f"{name}.jsonl.gz", workloads.read_set(bench.data, name)
        text = bayesd("init", file).stdout + f"model: {{half_life: {HALF_LIVES.get(name)}}}" * (name in HALF_LIVES)
        ours = json.loads(
            bayesd("evaluate", "-c", Folder(bench.folder).write("init.yaml", text), file, "--json").stdout
        )
        set_ups = river_set_ups(workloads.features_of(rows), sorted({row["label"] for row in rows}))
        theirs = {how: prequential(peer, rows) for how, peer in set_ups.items()}
        results.append(
            {"set": name, "accuracy": ours["accuracy"], "log_loss": ours["log_loss"]}
            | {"calibration_error": ours["calibration_error_second_half"], "lag": ours["lag"]}
            | {"river_accuracy": max(each[0] for each in theirs.values())}
            | {"river_log_loss": min(each[1] for each in theirs.values())}
            | ({} if name in HALF_LIVES else held_out_accuracies(bench, name, rows, yaml.safe_load(text)["features"]))
        )
    return results
