"""Labeled events to deltas, and back."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from bayesd.events.events import Events
from bayesd.model.arrays import Ints
from bayesd.model.coded import Coded
from bayesd.model.delta import Delta, Example
from bayesd.model.model import Model
from bayesd.model.scorer import Observed, Scorer


class Learner:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._scorer_apart = Scorer(scorer.features, scorer.settings, together=False)

    def learn(self, model: Model, events: Events, observed: Observed | None = None) -> Delta:
        observed = observed or self._scorer.observe(model, events.features, len(events))
        return self._scorer.summarise(model, observed, events.labels, events.weights, events.times)

    def undo(self, model: Model, examples: Sequence[Example]) -> list[Delta]:
        """Takes back what is left of learned events. The calibration that they taught stays."""
        deltas = []
        for scorer, is_apart in ((self._scorer, False), (self._scorer_apart, True)):
            if some := [each for each in examples if (each.learned_at <= model.apart) == is_apart]:
                events = self.events_of(some)
                shares, time = model.remaining(np.array([each.learned_at for each in some]), events.times)
                observed, times = scorer.observe(model, events.features, len(events)), np.full(len(events), time)
                deltas.append(
                    scorer.summarise(model, observed, events.labels, events.weights * shares, times, undo=True)
                )
        return deltas

    def amendment(self) -> Delta:
        """A delta with no events, to carry a change to the calibration or the label delays."""
        return Delta([], np.zeros(0), 0, 0.0, self._scorer.settings.half_life)

    def events_of(self, examples: Sequence[Example]) -> Events:
        size = len(examples)
        features = {
            name: feature.read([each.features.get(name) for each in examples], {})
            for name, feature in self._scorer.features.items()
        }
        labels = Coded.of([each.label for each in examples])
        weights, times = np.array([each.weight for each in examples]), np.array([each.time for each in examples])
        return Events(np.arange(size), np.empty(size, object), labels, weights, times, times, features)


def examples_of(events: Events, learned_at: Ints) -> list[Example]:
    rows = zip(*(column.tolist() for column in events.features.values()))
    features = (dict(zip(events.features, row)) for row in rows)
    columns = events.weights.tolist(), events.times.tolist(), learned_at.tolist()
    return list(map(Example, events.labels.tolist(), features, *columns))


class Draft:
    """A model with one batch's deltas so far. They are merged into a fork, and only when it is asked for."""

    def __init__(self, model: Model) -> None:
        self.events = model.events
        self._deltas: list[Delta] = []
        self._model = model
        self._merged = 0

    def add(self, *deltas: Delta) -> None:
        self._deltas += deltas
        self.events += sum(delta.events for delta in deltas)

    def model(self) -> Model:
        for delta in self._deltas[self._merged :]:
            if not self._merged:
                self._model = self._model.fork()
            self._model.merge(delta)
            self._merged += 1
        return self._model

    def deltas(self) -> list[Delta]:
        """Consecutive steps of learning become one delta, in which each key stands once."""
        deltas = []
        for learns, group in groupby(self._deltas, lambda delta: delta.events > 0):
            steps = list(group)
            deltas += [Model(steps).to_delta()] if learns and len(steps) > 1 else steps
        return deltas
