from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesd.model.arrays import Flags, Floats, Ints, Objects, objects
from bayesd.model.coded import Coded

LEAST_PROBABILITY = 1e-15  # what a class that the model hadn't met is charged: 34.5 nats
CALIBRATION_BINS = 10


class Published(NamedTuple):
    """A prediction as it was published, beside the label that came later."""

    id: str
    label: str
    decided: str | None
    probabilities: dict[str, float]


@dataclass
class Tested:
    """Probabilities that were given before the labels were known, beside those labels."""

    classes: list[str]
    probabilities: Floats  # [class, event]
    labels: Coded
    decided: Coded  # the published label, or None for an abstention
    ids: Objects

    @classmethod
    def from_published(cls, predictions: list[Published], known: list[str]) -> Self:
        """Known classes that a prediction didn't list share what its listed ones left."""
        ids, labels, decided, published = zip(*predictions)
        classes = list(dict.fromkeys([*known, *(name for listed in published for name in listed)]))
        place = dict(zip(classes, range(len(classes))))
        sizes = np.array(list(map(len, published)), np.int64)
        events = np.arange(len(published)).repeat(sizes)
        chances = np.array([chance for listed in published for chance in listed.values()])
        left = np.maximum(1 - np.bincount(events, chances, len(published)), 0) * (sizes > 0)
        probabilities = np.tile(left / np.maximum(len(classes) - sizes, 1), (len(classes), 1))
        probabilities[[place[name] for listed in published for name in listed], events] = chances
        return cls(classes, probabilities, Coded.of(labels), Coded.of(decided), objects(ids))

    @cached_property
    def actual(self) -> Ints:
        """Each label's place in `classes`, or -1."""
        return self.labels.positions(self.classes)

    @cached_property
    def confidence(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=0, initial=0))

    @cached_property
    def predicted(self) -> Ints:
        """The most probable class, or -1 where none was given."""
        if not self.classes:
            return np.full(len(self.labels), -1)
        return np.where(self.confidence > 0, self.probabilities.argmax(axis=0), -1)

    @cached_property
    def correct(self) -> Flags:
        correct: Flags = (self.predicted == self.actual) & (self.actual >= 0)
        return correct

    @cached_property
    def decided_correctly(self) -> Flags:
        correct: Flags = self.decided.positions(self.labels.distinct) == self.labels.codes
        return correct

    @cached_property
    def losses(self) -> Floats:
        given = np.zeros(len(self.labels))
        met = (self.actual >= 0).nonzero()[0]
        given[met] = self.probabilities[self.actual[met], met]
        return np.abs(np.log(np.maximum(given, LEAST_PROBABILITY)))


def calibration(chances: Floats, outcomes: Flags) -> Floats:
    """[events | sum of chances | times it happened, bin], in bins of equal width."""
    bins = np.minimum((chances * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    return np.array([np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, chances, outcomes)], float)
