"""Chooses the events that the calibration learns from. Each is scored by a model that doesn't hold it.

As a rule those are the labeled events themselves, just before they are learned. But a long run of one label, as in a
sorted export or a topic keyed by label, would teach only that its class always wins. Such a run instead puts a sample
of its events in the model's reserve, which all replicas share, and the calibration is fitted afresh on all classes.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayesd.engine.learner import Draft, Learner, examples_of
from bayesd.events.events import Events
from bayesd.model.arrays import TINY, Floats, Ints, rank_in_group
from bayesd.model.calibration import Calibration
from bayesd.model.coded import Coded
from bayesd.model.delta import Example, Reserve
from bayesd.model.model import Model
from bayesd.model.scorer import Scorer, Scores

SAMPLE_EVENTS = 2500  # for one step; more would change a few coefficients very little
SAMPLE_CELLS = 2_000_000  # the same, times columns and classes
RESERVE_BYTES = 1 << 20
SHORTEST_MEMORY, LONGEST_MEMORY = 2000, 20_000  # in events
RARE_MEMORY = 1000  # events outside the commonest class, for which the memory is made longer
HELD_OUT = 0.2  # of the model at most, so that it is much the same without them
RESERVED = 0.6  # of a class at most
FEWEST_HELD = 15
LEAST_COVERAGE = 0.9  # of the model's weight, by the classes in the reserve
RUN_SHARE = 0.1  # of its class
RUN_SURPRISE = 16  # nats: one chance in nine million
REFIT_GROWTH, REFIT_BATCH = 1.03, 200


class Run(NamedTuple):
    """The last label that a replica learned, and how many times in a row."""

    label: str | None = None
    length: int = 0


def follow_runs(model: Model, run: Run, labels: Coded) -> tuple[Run, bool]:
    """The last run, and whether any holds much of its class and is too long to be chance."""
    starts = np.append(0, np.diff(labels.codes).nonzero()[0] + 1)
    classes, lengths = labels.codes[starts], np.diff(starts, append=len(labels))
    lengths[0] += run.length * (labels.distinct[classes[0]] == run.label)
    held = model.class_weights()
    per_weight = model.events / max(sum(held.values()), TINY)
    sizes = np.array([held.get(label, 0) for label in labels.distinct]) * per_weight + np.bincount(labels.codes)
    shares = (sizes / (model.events + len(labels)))[classes]
    surprising = (lengths * -np.log(shares) > RUN_SURPRISE) | (shares > 1 - 1e-9)
    is_sorted = (surprising & (lengths >= RUN_SHARE * sizes[classes])).any()
    return Run(labels.distinct[classes[-1]], int(lengths[-1])), bool(is_sorted)


class Calibrator:
    def __init__(self, scorer: Scorer, learner: Learner) -> None:
        self._scorer, self._learner = scorer, learner

    def step(self, model: Model, events: Events, scores: Scores) -> Calibration | None:
        """From scores that `model` gave before it learned these events."""
        rows, actual = _usable(events, scores)
        if not len(rows):
            return None
        kept, stands_for = _thinned(actual, self._sample_size(model), model.events)
        weights = events.weights[rows[kept]] * stands_for
        return self._online(model, scores, rows[kept], actual[kept], weights)

    def revisit(self, draft: Draft, learned: Sequence[Example]) -> None:
        """Steps on events whose labels are final now, and which the model has learned already."""
        model = draft.model()
        labels = Coded.of([each.label for each in learned]).codes
        kept, stands_for = _thinned(labels, self._sample_size(model), model.events)
        for part in _parts(model, [learned[at].label for at in kept.tolist()]):
            model = draft.model()
            events, scores = self._held_out(model, [learned[at] for at in kept[part].tolist()])
            rows, actual = _usable(events, scores)
            if len(rows):
                delta, weights = self._learner.amendment(), (events.weights * stands_for[part])[rows]
                delta.calibration = self._online(model, scores, rows, actual, weights)
                draft.add(delta)

    def refit(self, draft: Draft, labeled: Events) -> None:
        """For events of a long run, which the draft has just learned."""
        model, before = draft.model(), draft.events - len(labeled)
        if reserve := self._reserve(model, labeled):
            delta = self._learner.amendment()
            delta.reserve = reserve
            draft.add(delta)
        grown = int(math.log(before + 1, REFIT_GROWTH)) < int(math.log(draft.events + 1, REFIT_GROWTH))
        if grown or len(labeled) >= REFIT_BATCH:
            self._fit_reserve(draft)

    def _reserve(self, model: Model, labeled: Events) -> Reserve | None:
        """As in reservoir sampling, the more events a class has, the fewer are taken."""
        per_class = max(self._sample_size(model) // max(len(model.classes), 2), 1)
        rates = np.minimum(per_class / _class_sizes(model, labeled.labels), RESERVED)[labeled.labels.codes]
        rows = (np.random.default_rng(model.events).random(len(labeled)) < rates).nonzero()[0]
        if not len(rows):
            return None
        examples = examples_of(labeled.take(rows), model.events - len(labeled) + rows + 1)
        size = sum(len(str(each.features)) for each in examples) / len(examples)
        per_class = max(min(per_class, int(RESERVE_BYTES / size) // max(len(model.classes), 2)), 1)
        return Reserve(examples[:: -(-len(examples) // (per_class * len(labeled.labels.distinct)))], per_class)

    def _fit_reserve(self, draft: Draft) -> None:
        model = draft.model()
        held = model.class_weights()
        examples = list(chain.from_iterable(model.reserve.get(label, ()) for label in held))
        covered = [weight for label, weight in held.items() if label in model.reserve]
        if len(covered) < 2 or len(examples) < FEWEST_HELD or sum(covered) < LEAST_COVERAGE * sum(held.values()):
            return
        parts, keep = _parts(model, [each.label for each in examples]), 0.0
        for part in parts:
            events, scores = self._held_out(model := draft.model(), [examples[at] for at in part.tolist()])
            rows, actual = _usable(events, scores)
            sampled = np.bincount(actual, events.weights[rows], len(scores.classes))
            if np.count_nonzero(sampled) < 2:
                continue
            # Each class counts for its share of the model, however many examples it has.
            shares = np.array([held[name] for name in scores.classes]) / sum(held.values())
            weights = events.weights[rows] * shares[actual] / sampled[actual]
            weights *= min(model.events * HELD_OUT, LONGEST_MEMORY / len(parts))
            delta = self._learner.amendment()
            delta.calibration = self._scorer.prior.step(model.calibration, scores.columns(rows), actual, weights, keep)
            draft.add(delta)
            keep = 1.0

    def _held_out(self, model: Model, learned: Sequence[Example]) -> tuple[Events, Scores]:
        without, events = model.fork(), self._learner.events_of(learned)
        without.advance(self._learner.undo(model, learned), model.version)
        return events, self._scorer.score(
            without, self._scorer.observe(model, events.features, len(events)), len(events)
        )

    def _online(self, model: Model, scores: Scores, rows: Ints, actual: Ints, weights: Floats) -> Calibration:
        # Old scores came from a younger model, so they fade as the model grows or forgets.
        longest = max(LONGEST_MEMORY, RARE_MEMORY / max(1 - scores.prior.max(), 1e-4))
        memory = min(model.events, float(np.clip(10 * model.events_held(), SHORTEST_MEMORY, longest)))
        weights = weights / model.mean_sample_weight()
        # A large batch counts as no more than its sample does, so that it can't push out all that came before.
        weights *= (most := max(SAMPLE_EVENTS, memory / 8)) / max(float(weights.sum()), most)
        keep = memory / (memory + max(float(weights.sum()), len(rows)))
        return self._scorer.prior.step(model.calibration, scores.columns(rows), actual, weights, keep)

    def _sample_size(self, model: Model) -> int:
        cells = len(self._scorer.prior.columns) * max(len(model.classes), 1)
        return min(SAMPLE_EVENTS, max(SAMPLE_CELLS // cells, 50))


def _class_sizes(model: Model, labels: Coded) -> Floats:
    """How many events the model holds of each distinct label, and at least one."""
    held = model.class_weights()
    sizes: Floats = np.array([held.get(label, 0) for label in labels.distinct]) / model.mean_sample_weight()
    return np.maximum(sizes, 1)


def _parts(model: Model, labels: list[str]) -> list[Ints]:
    """Splits learned events so that no part is much of any class."""
    coded = Coded.of(labels)
    parts = math.ceil(min((np.bincount(coded.codes) / _class_sizes(model, coded)).max(), 1) / HELD_OUT)
    order = coded.codes.argsort(kind="stable")
    return [order[start::parts] for start in range(min(parts, len(order)))]


def _usable(events: Events, scores: Scores) -> tuple[Ints, Ints]:
    """The events that the model had evidence for and whose class it knew, and those classes."""
    actual = events.labels.positions(scores.classes)
    rows = (scores.known & (actual >= 0) & (events.weights > 0)).nonzero()[0]
    return rows, actual[rows]


def _thinned(classes: Ints, size: int, seed: int) -> tuple[Ints, Floats]:
    """About `size` events, with common classes thinned first, and how many events each stands for."""
    if len(classes) <= size:
        return np.arange(len(classes)), np.ones(len(classes))
    counts = np.bincount(classes)
    ordered = np.sort(counts[counts > 0])
    room = (size - np.append(0, ordered.cumsum()[:-1])) / np.arange(len(ordered), 0, -1)
    quota = max(int(room[(ordered > room).argmax()]), 1)
    order = np.lexsort((np.random.default_rng(seed).random(len(classes)), classes))
    kept = np.sort(order[rank_in_group(classes[order]) < quota])
    return kept, np.maximum(counts / quota, 1)[classes[kept]]
