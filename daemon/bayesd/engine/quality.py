"""Predictions beside their true labels: what the quality metrics, the drift alarms and the backtest are made from."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from msgspec import structs

from bayesd.engine.scored import Scored
from bayesd.join.lessons import Published
from bayesd.model.model import Model
from bayesd.numeric.arrays import Flags, Floats, Floats2, Ints, Ints2, Objects, objects
from bayesd.numeric.coded import Coded
from bayesd.statistics.protocol import NO_CLASS

LEAST_PROBABILITY = 1e-15  # what a class that the model hadn't met is charged: 34.5 nats
CALIBRATION_BINS = 10
RECENT = 1000  # the newest labeled events, which a service always tests


@dataclass
class Tested:
    """Probabilities that were given before the labels were known, beside those labels."""

    classes: list[str]
    codes: Ints2  # [event, or just one for all, index]: places in `classes`, or NO_CLASS
    probabilities: Floats2  # [event, index]
    rest: Floats | float  # by event, the probability of each class that has no index
    actual: Ints  # each label's index, or NO_CLASS
    labels: Coded
    decided: Coded  # the published label, or None for an abstention
    tenants: Coded
    ids: Objects
    rows: Ints  # which give their order in the batch
    stands_for: Floats  # how many events each does, where only a sample was scored

    @classmethod
    def from_scored(cls, scored: Scored, decided: Coded) -> Self:
        events = scored.events
        label_codes = events.labels.positions(scored.classes)
        is_label = (scored.codes == label_codes[:, None]) & (scored.codes != NO_CLASS)
        actual = np.where(is_label.any(axis=1), is_label.argmax(axis=1), NO_CLASS)
        about = events.labels, decided, events.tenants, events.ids, events.rows
        return cls(scored.classes, scored.codes, scored.probabilities, 0.0, actual, *about, scored.stands_for)

    @classmethod
    def from_published(cls, predictions: list[Published], model: Model) -> Self:
        """The classes that a tenant has and a prediction didn't list share what its listed ones left."""
        tenants, ids, labels, decided, published = zip(*map(structs.astuple, predictions))
        names = Coded.of(list(chain.from_iterable(published)))
        sizes = np.array(list(map(len, published)))
        unlisted_index = int(sizes.max())  # one more, for a label that wasn't listed
        is_listed = np.arange(unlisted_index + 1) < sizes[:, None]
        codes = np.full(is_listed.shape, NO_CLASS)
        codes[is_listed] = names.codes
        probabilities = np.zeros(is_listed.shape)
        probabilities[is_listed] = list(chain.from_iterable(map(dict.values, published)))

        classes_by_tenant = {name: model.tenant(name).class_indexes for name in set(tenants)}
        actual = []
        unlisted_counts = []
        for tenant, label, listed in zip(tenants, labels, published):
            known = classes_by_tenant[tenant]
            unlisted_counts.append(len(known) - sum(map(known.__contains__, listed)))
            if label in listed:
                actual.append(list(listed).index(label))
            else:
                actual.append(unlisted_index if label in known else NO_CLASS)
        left_over = np.maximum(1 - probabilities.sum(axis=1), 0) * (sizes > 0)
        rest = probabilities[:, unlisted_index] = left_over / np.maximum(unlisted_counts, 1)
        about = Coded.of(labels), Coded.of(decided), Coded.of(tenants), objects(ids), np.arange(len(ids))
        return cls(names.distinct, codes, probabilities, rest, np.array(actual), *about, np.ones(len(ids)))

    @cached_property
    def confidence(self) -> Floats:
        return self.probabilities[np.arange(len(self.actual)), self._most_probable]

    @cached_property
    def predicted(self) -> Ints:
        """The most probable class, as a place in `classes`, or NO_CLASS where none was given."""
        codes = np.broadcast_to(self.codes, self.probabilities.shape)
        return codes[np.arange(len(self.actual)), self._most_probable]

    @cached_property
    def correct(self) -> Flags:
        correct: Flags = (self._most_probable == self.actual) & (self.confidence > 0)
        return correct

    @cached_property
    def decided_correctly(self) -> Flags:
        correct: Flags = self.decided.positions(self.labels.distinct) == self.labels.codes
        return correct

    @cached_property
    def losses(self) -> Floats:
        given = self.probabilities[np.arange(len(self.actual)), self.actual]
        given[self.actual == NO_CLASS] = 0
        return np.abs(np.log(np.maximum(given, LEAST_PROBABILITY)))

    @cached_property
    def _most_probable(self) -> Ints:
        most_probable: Ints = self.probabilities.argmax(axis=1)
        return most_probable


def calibration(chances: Floats, outcomes: Flags, stands_for: Floats | float = 1.0) -> Floats2:
    """[events | sum of chances | times it happened, bin], in bins of equal width."""
    bins = np.minimum((chances * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    summed = np.ones(len(bins)), chances, outcomes
    return np.array([np.bincount(bins, each * stands_for, CALIBRATION_BINS) for each in summed])
