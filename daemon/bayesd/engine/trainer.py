"""Test, then train: turns labeled events into a delta and an honest measure of the model."""

import numpy as np

from bayesd.engine.quality import Tested
from bayesd.events.events import Events
from bayesd.model.arrays import Floats
from bayesd.model.classifier import Classifier, Scores
from bayesd.model.delta import Delta
from bayesd.model.model import Model
from bayesd.model.trust import Trust

TRUST_SAMPLE = 2500  # events of one step; more would change a few weights very little
LEAST_COVERAGE = 0.9
TRUST_CELLS = 600_000
TRUST_MEMORY = 2000, 20_000  # in events: the least and the most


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
        return self._classifier.summarise(model, observed, events.labels, events.weights, events.times, undo=True)

    def rehearse(self, model: Model, learned: Events, worth: float) -> Trust | None:
        """Trust from scratch, from a sample that `model`, which is changed, has learned already.

        The sample is taken back out and scored, and stands for `worth` events in the model's own class mix.
        """
        held = model.class_weights()
        model.merge(self.undo(model, learned))
        classifier = self._classifier
        scores = classifier.score(model, classifier.observe(learned.features), len(learned))
        actual = Tested(scores.classes, scores.probabilities, learned.labels).actual
        rows = (scores.known & (actual >= 0) & (learned.weights > 0)).nonzero()[0]
        sampled = np.bincount(actual[rows], learned.weights[rows], len(scores.classes))
        shares = np.array([held[name] for name in scores.classes]) / sum(held.values())
        if np.count_nonzero(sampled) < 2 or shares[sampled > 0].sum() < LEAST_COVERAGE:
            return None
        importance = learned.weights[rows] * shares[actual[rows]] / sampled[actual[rows]]
        importance *= min(worth, TRUST_MEMORY[1])
        return model.trust.lesson(classifier.initial_trust, scores.stacked(rows), actual[rows], importance, 0.0)

    def sample_size(self, model: Model, wanted: int = TRUST_SAMPLE) -> int:
        return min(wanted, max(TRUST_CELLS // (len(self._classifier.initial_trust) * max(len(model.classes), 1)), 50))

    def _mean_weight(self) -> float:
        return self._weight_sum / self._weighed if self._weight_sum else 1.0

    def _lesson(self, model: Model, scores: Scores, tested: Tested, weights: Floats, sample: int) -> Trust | None:
        rows = (scores.known & (tested.actual >= 0) & (weights > 0)).nonzero()[0]
        if not len(rows):
            return None
        sample = self.sample_size(model, sample)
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
