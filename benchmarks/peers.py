"""What people write without bayesd. Each turns a batch of messages into the same predictions that it publishes.

The online ones score labeled events before they learn them. None keeps its model anywhere durable.
"""

import math
import re
import tempfile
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


def peer_arguments(workload):
    """Its features, its classes, and the bits of a hashed vocabulary."""
    return workload.features, sorted({row["label"] for row in workload.rows}), 20 if workload.name == "million" else 16


def ranked_predictions(events, classes, probabilities):
    order = (-probabilities).argsort(axis=1)[:, :TOP]
    listed = map(zip, classes[order].tolist(), np.take_along_axis(probabilities, order, 1).tolist())
    return list(map(prediction, events, map(dict, listed)))


class Peer:
    batch = 20_000
    is_fitted_once = False  # in which case it only predicts

    def fit(self, values):
        for start in range(0, len(values), self.batch):
            self.handle(values[start : start + self.batch])


class Bare(Peer):
    """No model: the limit that the client and the broker set."""

    def __init__(self, features, classes, bits):
        listed = {name: 1 / (3 + i) for i, name in enumerate(classes[:TOP])}
        self._reply = prediction({"id": "e1000000"}, listed)

    def handle(self, values):
        return [self._reply] * len(values)


class EventByEvent(Peer):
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
    options = ""

    def __init__(self, features, classes, bits):
        from vowpalwabbit import Workspace

        self._classes, self._binary = classes, len(classes) == 2
        reduction = "--link logistic" if self._binary else f"--oaa {len(classes)} --probabilities"
        self._model = Workspace(f"--quiet --loss_function logistic -b {bits + 2} {reduction} {self.options}")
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


class VowpalWabbitNgrams(VowpalWabbit):
    options = "--ngram 2 --affix +3,-3 --learning_rate 1"


class FastText(Peer):
    """With the settings that its tutorial arrives at."""

    is_fitted_once = True

    def __init__(self, features, classes, bits):
        self._classes = {f"__label__{number}": name for number, name in enumerate(classes)}

    def fit(self, values):
        import fasttext

        marks = {name: mark for mark, name in self._classes.items()}
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(f"{marks[event['label']]} {self._line(event)}\n" for event in map(orjson.loads, values))
            file.flush()
            settings = {"lr": 0.5, "epoch": 25, "wordNgrams": 2, "bucket": 200_000, "dim": 50}
            self._model = fasttext.train_supervised(file.name, thread=1, verbose=0, **settings)

    def handle(self, values):
        events = list(map(orjson.loads, values))
        said = zip(*self._model.predict(list(map(self._line, events)), k=TOP))
        listed = (dict(zip(map(self._classes.get, marks), chances.tolist())) for marks, chances in said)
        return list(map(prediction, events, listed))

    def _line(self, event):
        return event["text"].lower().replace("\n", " ")


class LightGbm(Peer):
    """With its default settings, on one thread as the others are."""

    is_fitted_once = True

    def __init__(self, features, classes, bits):
        self._numbers, self._categories = split(features)
        self._classes = np.array(classes, object)
        self._codes = defaultdict(count().__next__)

    def fit(self, values):
        import lightgbm

        events = list(map(orjson.loads, values))
        labels = [self._classes.tolist().index(event["label"]) for event in events]
        categories = list(range(len(self._numbers), len(self._numbers + self._categories)))
        taught = lightgbm.Dataset(self._matrix(events), labels, categorical_feature=categories)
        self._model = lightgbm.train({"objective": "binary", "num_threads": 1, "verbose": -1}, taught)

    def handle(self, values):
        events = list(map(orjson.loads, values))
        second = self._model.predict(self._matrix(events), num_threads=1)
        return ranked_predictions(events, self._classes, np.column_stack([1 - second, second]))

    def score_one(self, event):
        row = [event[name] for name in self._numbers] + [self._codes[event[name]] for name in self._categories]
        (second,) = self._model.predict(np.array([row], float), num_threads=1)
        return dict(zip(self._classes, (1 - second, second)))

    def _matrix(self, events):
        parts = [_matrix(events, self._numbers, float)]
        if self._categories:
            parts.append(_matrix(events, self._categories, float, self._codes.__getitem__))
        return np.hstack(parts)


class ScikitLearn(Peer):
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
        return ranked_predictions(asked, self._classes, self._score([read(asked) for _, read in self._parts]))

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


PLAIN_PEERS = {"scikit-learn": ScikitLearn, "river": River, "vowpal-wabbit": VowpalWabbit}
STRONG_PEERS = {
    "lightgbm": LightGbm,
    "fasttext": FastText,
    "vowpal-wabbit n-grams": VowpalWabbitNgrams,
    "scikit-learn n-grams": ScikitLearnNgrams,
}
PEERS = {"bare": Bare} | PLAIN_PEERS | STRONG_PEERS
