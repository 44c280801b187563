"""What people write without bayesd. Each turns a batch of messages into the same predictions that it publishes.

Each scores labeled events before it learns them, and none keeps its model anywhere durable.
"""

import math
import re
from collections import Counter, defaultdict
from itertools import chain, count
from operator import itemgetter

import numpy as np
import orjson

TOP = 10
WORD = r"\w+"


def prediction(event, probabilities):
    """`probabilities` has the most probable first."""
    return orjson.dumps({"id": event["id"], "label": next(iter(probabilities), None), "probabilities": probabilities})


def split(features):
    numbers = [name for name, feature in features.items() if feature["kind"] == "number"]
    return numbers, [name for name, feature in features.items() if feature["kind"] == "category"]


class Bare:
    """No model: the limit that the client and the broker set."""

    batch = 20_000

    def __init__(self, features, classes, bits):
        listed = {name: 1 / (3 + i) for i, name in enumerate(classes[:TOP])}
        self._reply = prediction({"id": "e1000000"}, listed)

    def handle(self, values):
        return [self._reply] * len(values)


class EventByEvent:
    batch = 2000

    def handle(self, values):
        replies = []
        for event in map(orjson.loads, values):
            x = self.read(event)
            probabilities = self.score(x)
            if "label" in event:
                self.learn(x, event["label"])
            else:
                replies.append(
                    prediction(event, dict(sorted(probabilities.items(), key=itemgetter(1), reverse=True)[:TOP]))
                )
        return replies


class River(EventByEvent):
    batch = 500

    def __init__(self, features, classes, bits, smoothing=1):
        from river import naive_bayes

        self._numbers, self._categories = split(features)
        self._words = re.compile(WORD).findall if "text" in features else None
        self._models = naive_bayes.GaussianNB(), naive_bayes.MultinomialNB(alpha=smoothing)

    def read(self, event):
        if self._words:
            return {}, Counter(self._words(event["text"].lower()))
        present = {f"{name}={event[name]}": 1 for name in self._categories if event[name] is not None}
        return {name: event[name] for name in self._numbers}, present

    def score(self, x):
        gaussian, multinomial = self._models
        if not x[0] or not x[1]:
            return gaussian.predict_proba_one(x[0]) if x[0] else multinomial.predict_proba_one(x[1])
        first, second = gaussian.joint_log_likelihood(x[0]), multinomial.joint_log_likelihood(x[1])
        logs = {name: first[name] + second[name] - math.log(gaussian.p_class(name)) for name in first}
        odds = {name: math.exp(value - max(logs.values())) for name, value in logs.items()}
        return {name: value / sum(odds.values()) for name, value in odds.items()}

    def learn(self, x, label):
        for model, part in zip(self._models, x):
            if part:
                model.learn_one(part, label)


class VowpalWabbit(EventByEvent):
    def __init__(self, features, classes, bits):
        from vowpalwabbit import Workspace

        self._classes, self._binary = classes, len(classes) == 2
        reduction = "--link logistic" if self._binary else f"--oaa {len(classes)} --probabilities"
        self._model = Workspace(f"--quiet --loss_function logistic -b {bits + 2} {reduction}")
        self._targets = dict(zip(classes, ["-1", "1"] if self._binary else map(str, range(1, len(classes) + 1))))

    def handle(self, values):
        replies = []
        for event in map(orjson.loads, values):
            line = " | " + event["text"].lower().replace(":", " ").replace("|", " ").replace("\n", " ")
            if "label" in event:
                self._model.learn(self._targets[event["label"]] + line)  # it scores as part of learning
            else:
                p = self._model.predict(line)
                ranked = sorted(zip(self._classes, (1 - p, p) if self._binary else p), key=itemgetter(1), reverse=True)
                replies.append(prediction(event, dict(ranked[:TOP])))
        return replies


class ScikitLearn:
    batch = 20_000

    has_ngrams = False

    def __init__(self, features, classes, bits):
        import sklearn
        from sklearn import naive_bayes
        from sklearn.feature_extraction.text import HashingVectorizer

        sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
        self._classes, self._parts, self._fitted = np.array(classes, object), [], False
        self._positions = {name: i for i, name in enumerate(classes)}
        numbers, categories = split(features)
        if "text" in features:
            words = HashingVectorizer(n_features=1 << bits, token_pattern=WORD, alternate_sign=False, norm=None)
            if self.has_ngrams:
                runs = HashingVectorizer(
                    analyzer="char", ngram_range=(1, 3), alternate_sign=False, norm=None, n_features=1 << bits
                )
                words.ngram_range = 1, 2
                self._parts.append(
                    (naive_bayes.MultinomialNB(), lambda events: runs.transform(e["text"][:1000] for e in events))
                )
            self._parts.append(
                (naive_bayes.MultinomialNB(), lambda events: words.transform(map(itemgetter("text"), events)))
            )
        if numbers:
            self._parts.append((naive_bayes.GaussianNB(), lambda events: _matrix(events, numbers, float)))
        if categories:
            codes = defaultdict(count().__next__)
            model = naive_bayes.CategoricalNB(min_categories=256)
            self._parts.append((model, lambda events: _matrix(events, categories, int, codes.__getitem__)))

    def handle(self, values):
        events = list(map(orjson.loads, values))
        if labeled := [event for event in events if "label" in event]:
            inputs = [read(labeled) for _, read in self._parts]
            if self._fitted:
                self._score(inputs)
            labels = np.array([self._positions[event["label"]] for event in labeled])
            for (model, _), x in zip(self._parts, inputs):
                model.partial_fit(x, labels, np.arange(len(self._classes)))
            self._fitted = True
        if not (asked := [event for event in events if "label" not in event]):
            return []
        probabilities = self._score([read(asked) for _, read in self._parts])
        order = (-probabilities).argsort(axis=1)[:, :TOP]
        listed = map(zip, self._classes[order].tolist(), np.take_along_axis(probabilities, order, 1).tolist())
        return list(map(prediction, asked, map(dict, listed)))

    def _score(self, inputs):
        logs = sum(model.predict_joint_log_proba(x) for (model, _), x in zip(self._parts, inputs))
        if len(inputs) > 1:
            logs -= self._parts[-1][0].class_log_prior_
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


class ScikitLearnNgrams(ScikitLearn):
    """With the word pairs and runs of characters that bayesd reads by default."""

    batch = 5000
    has_ngrams = True


def _matrix(events, names, kind, convert=None):
    cells = chain.from_iterable(map(itemgetter(*names), events))
    return np.fromiter(map(convert, cells) if convert else cells, kind, len(events) * len(names)).reshape(
        len(events), -1
    )


PEERS = {"bare": Bare, "river": River, "scikit-learn": ScikitLearn, "vowpal-wabbit": VowpalWabbit}
PEERS["scikit-learn n-grams"] = ScikitLearnNgrams
