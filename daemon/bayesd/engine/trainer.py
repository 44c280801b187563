"""Test, then train: turns labeled events into a delta and an honest measure of the model."""

from collections import Counter

import numpy as np

from bayesd.engine.quality import Tested
from bayesd.events.events import Events
from bayesd.model.arrays import Floats, Objects
from bayesd.model.classifier import Classifier, Scores
from bayesd.model.delta import Delta
from bayesd.model.model import Model
from bayesd.model.trust import Trust

TRUST_SAMPLE = 2500  # events of one step; more would change a few weights very little
TRUST_CELLS = 2_000_000
TRUST_MEMORY = 2000, 20_000  # in events: the least and the most
ORDER_MEMORY = 200
LEAST_MIXING = 0.1
FIRST_RETURNS = 3


class LabelOrder:
    """Tells a stream that is sorted by label, whose scores would teach only that the newest class wins."""

    def __init__(self) -> None:
        self._last: str | None = None
        self._changes = self._expected_changes = 0.0
        self._returns = 0
        self._met: set[str] = set()

    def is_mixed(self, model: Model, labels: Objects) -> bool:
        counts = Counter(labels.tolist())
        changes = np.count_nonzero(labels[1:] != labels[:-1]) + (labels[0] != self._last)
        self._last = labels[-1]
        if self._returns < FIRST_RETURNS:
            self._returns += changes - len(counts.keys() - self._met)
            self._met.update(counts)
        held = model.class_weights()
        per_weight = model.events / max(sum(held.values()), 1e-9)
        expected = sum(
            count * (1 - (held.get(label, 0) * per_weight + count) / (model.events + len(labels)))
            for label, count in counts.items()
        )
        keep = np.exp(-len(labels) / ORDER_MEMORY)
        self._changes = self._changes * keep + changes
        self._expected_changes = self._expected_changes * keep + expected
        has_mixed = self._returns >= FIRST_RETURNS or bool(model.trust.columns)
        return has_mixed and self._changes + 1 >= LEAST_MIXING * self._expected_changes


class Trainer:
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._weight_sum = 0.0
        self._weighed = 0

    def events_held(self, model: Model) -> float:
        """How many events the model rests on, after forgetting."""
        return min(float(model.weights.sum()) / self._mean_weight(), model.events)

    def test_then_train(
        self, model: Model, events: Events, teach_trust: bool, sample: int = TRUST_SAMPLE
    ) -> tuple[Scores, Tested, Delta]:
        classifier = self._classifier
        observed = classifier.observe(events.features)
        scores = classifier.score(model, observed, len(events))
        tested = Tested(scores.classes, scores.probabilities, events.labels)
        delta = classifier.summarise(model, observed, events.labels, events.weights, events.times)
        self._weight_sum += float(events.weights.sum())
        self._weighed += len(events)
        if teach_trust and classifier.settings.weighted:
            delta.trust = self._lesson(model, scores, tested, events.weights, sample)
        return scores, tested, delta

    def undo(self, model: Model, events: Events) -> Delta:
        """Takes learned events back. The trust that they taught stays."""
        observed = self._classifier.observe(events.features)
        return self._classifier.summarise(
            model, observed, events.labels, events.weights, events.times, undo=True
        )

    def _mean_weight(self) -> float:
        return self._weight_sum / self._weighed if self._weight_sum else 1.0

    def _lesson(
        self, model: Model, scores: Scores, tested: Tested, weights: Floats, sample: int
    ) -> Trust | None:
        rows = (scores.known & (tested.actual >= 0) & (weights > 0)).nonzero()[0]
        if not len(rows):
            return None
        sample = min(sample, max(TRUST_CELLS // (len(scores.weights) * len(scores.classes)), 50))
        if len(rows) > sample:
            rows = rows[np.random.default_rng(model.events).choice(len(rows), sample, replace=False)]
        # Old scores came from a younger model, so they fade as the model grows or forgets.
        memory = min(model.events, float(np.clip(10 * self.events_held(model), *TRUST_MEMORY)))
        return model.trust.lesson(
            self._classifier.initial_trust,
            scores.stacked(rows),
            tested.actual[rows],
            weights[rows] / self._mean_weight(),
            keep=memory / (memory + len(rows)),
        )
