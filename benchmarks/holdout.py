"""The last fifth of each set, after one pass over the rest, beside peers that see how features depend on each other."""

import math
import random
import re

import click
import numpy as np
import pandas as pd
import yaml
from river import forest
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from vowpalwabbit import Workspace

from bayesd import Classifier
from benchmarks import workloads
from benchmarks.peers import split
from tests.support.offline import Folder, bayesd
from tests.support.orders import orders

TABLES = ("adult", "spambase", "satimage", "magic", "letter", "vehicle", "german")
TEXTS = ("sms_spam", "banking77", "nsmc")
RARE_SHARE = 0.01
RARE_DRAWS = 5


def boosting(features, taught, asked, classes):
    frame = pd.DataFrame(taught + asked)[list(features)].astype(dict.fromkeys(split(features)[1], "category"))
    model = HistGradientBoostingClassifier(random_state=0).fit(frame[: len(taught)], [row["label"] for row in taught])
    return model.predict_proba(frame[len(taught) :])


def random_forest(features, taught, asked, classes):
    model = forest.ARFClassifier(nominal_attributes=split(features)[1], seed=0)
    present = lambda row: {name: row[name] for name in features if row[name] is not None}  # noqa: E731
    for row in taught:
        model.learn_one(present(row), row["label"])
    return [[said.get(name, 0) for name in classes] for said in map(model.predict_proba_one, map(present, asked))]


def vowpal_wabbit(features, taught, asked, classes):
    numbers, categories = split(features)
    scales = {name: (np.mean(column := [row[name] for row in taught]), np.std(column) or 1) for name in numbers}
    model = Workspace(f"--quiet --loss_function logistic --oaa {len(classes)} --probabilities -q ff -b 22")

    def line(row):
        values = [f"{name}:{(row[name] - mean) / deviation}" for name, (mean, deviation) in scales.items()]
        return " |f " + " ".join([*values, *(re.sub(r"[\s:|]", "_", f"{name}={row[name]}") for name in categories)])

    for row in taught:
        model.learn(f"{classes.index(row['label']) + 1}{line(row)}")
    return [model.predict(line(row)) for row in asked]


def linear_svm(features, taught, asked, classes):
    """It gives no probabilities."""
    grams = TfidfVectorizer(ngram_range=(1, 2)), TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5))
    model = make_pipeline(make_union(*grams), LinearSVC())
    model.fit([row["text"] for row in taught], [row["label"] for row in taught])
    return model.predict([row["text"] for row in asked])[:, None] == np.array(classes)


def thinned(rows, rare, seed):
    """Four fifths of the common class with 1% of the rare one, and all the rest."""
    shuffled = random.Random(seed).sample(rows, len(rows))
    common = [row for row in shuffled if row["label"] != rare]
    positives = [row for row in shuffled if row["label"] == rare]
    common_count = len(common) * 4 // 5
    rare_count = round(common_count * RARE_SHARE / (1 - RARE_SHARE))
    taught = common[:common_count] + positives[:rare_count]
    random.Random(seed).shuffle(taught)
    return taught, common[common_count:] + positives[rare_count:]


def compare_when_rare(folder, name, rows):
    """One split has too few positives to say much. So every spare one is asked, weighted to be 1% in all."""
    labels = [row["label"] for row in rows]
    classes = sorted(set(labels))
    rare = min(classes, key=labels.count)
    features = yaml.safe_load(bayesd("init", folder.events(rows)).stdout)["features"]
    precisions = {"bayesd": [], "boosting": []}
    for seed in range(RARE_DRAWS):
        taught, asked = thinned(rows, rare, seed)
        classifier = Classifier({"features": features})
        classifier.learn(taught)
        chances = {
            "bayesd": [each["probabilities"][rare] for each in classifier.predict(asked)],
            "boosting": boosting(features, taught, asked, classes)[:, classes.index(rare)],
        }
        is_rare = np.array([row["label"] == rare for row in asked])
        weights = np.where(is_rare, RARE_SHARE / is_rare.sum(), (1 - RARE_SHARE) / (~is_rare).sum())
        for model, given in chances.items():
            precisions[model].append(metrics.average_precision_score(is_rare, given, sample_weight=weights))
    for model, found in precisions.items():
        figures = {"accuracy": None, "log_loss": None, "average_precision": float(np.mean(found))}
        yield {"set": f"{name}, 1%", "model": model} | figures


def compare(folder, name, rows, peers):
    file, labels = folder.events(rows), [row["label"] for row in rows]
    features = yaml.safe_load(bayesd("init", file).stdout)["features"]
    ours, classes = folder.evaluate(rows, "--holdout", 0.2, features=features), sorted(set(labels))
    taught, asked = rows[: -ours["events"]], rows[-ours["events"] :]
    yield {"set": name, "model": "bayesd"} | {key: ours[key] for key in ("accuracy", "log_loss", "average_precision")}
    actual, rare = (
        np.array([classes.index(row["label"]) for row in asked]),
        classes.index(min(classes, key=labels.count)),
    )
    for peer in peers:
        given = np.array(peer(features, taught, asked, classes))
        losses = [-math.log(max(row[place], 1e-15)) for row, place in zip(given, actual)]
        has_chances, found = given.dtype != bool, {"accuracy": float((given.argmax(axis=1) == actual).mean())}
        found["log_loss"] = float(np.mean(losses)) if has_chances else None
        is_ranked = has_chances and len(classes) == 2
        found["average_precision"] = (
            metrics.average_precision_score(actual == rare, given[:, rare]) if is_ranked else None
        )
        yield {"set": name, "model": peer.__name__.replace("_", " ")} | found


def run(bench, only):
    if not bench.data:
        raise click.UsageError("this suite needs --data")
    sets = {name: workloads.read_set(bench.data, name) for name in TABLES + TEXTS}
    jobs = [(name, sets[name], [boosting, random_forest, vowpal_wabbit]) for name in TABLES]
    jobs += [(name, sets[name], [linear_svm]) for name in TEXTS]
    folder = Folder(bench.folder)
    results = []
    for name, rows, peers in jobs:
        results += compare(folder, name, rows, [peer for peer in peers if not only or peer.__name__ in only])
    for name, rows in {"adult": sets["adult"], "magic": sets["magic"], "orders": orders(50_000, 0.05)}.items():
        results += compare_when_rare(folder, name, rows)
    return results
