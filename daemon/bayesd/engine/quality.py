from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from bayesd.engine.decision import first_largest
from bayesd.model.arrays import Flags, Floats, Ints, Objects, objects
from bayesd.model.coded import Coded
from bayesd.model.model import Model

LEAST_PROBABILITY = 1e-15  # what a class that the model hadn't met is charged: 34.5 nats
CALIBRATION_BINS = 10


class Published(NamedTuple):
    """A prediction as it was published, beside the label that came later."""

    tenant: str
    id: str
    label: str
    decided: str | None
    probabilities: dict[str, float]


@dataclass
class Tested:
    """Probabilities that were given before the labels were known, beside those labels."""

    classes: list[str]
    codes: Ints  # [event or just one, position]: places in `classes`, or -1
    probabilities: Floats  # [event, position]
    rest: Floats | float  # by event, the probability of each class that has no position
    actual: Ints  # each label's position, or -1
    labels: Coded
    decided: Coded  # the published label, or None for an abstention
    tenants: Coded
    ids: Objects
    rows: Ints  # which give their order in the batch

    @classmethod
    def from_published(cls, predictions: list[Published], model: Model) -> Self:
        """The classes that a tenant has and a prediction didn't list share what its listed ones left."""
        tenants, ids, labels, decided, published = zip(*predictions)
        names, sizes = Coded.of(list(chain.from_iterable(published))), np.array(list(map(len, published)), np.int64)
        known = [model.tenant(name).positions for name in tenants]
        is_listed = (
            np.arange((longest := int(sizes.max())) + 1) < sizes[:, None]
        )  # with a place for a label that wasn't listed
        codes, probabilities = np.full(is_listed.shape, -1), np.zeros(is_listed.shape)
        codes[is_listed], probabilities[is_listed] = names.codes, list(chain.from_iterable(map(dict.values, published)))
        unlisted = np.array([len(held) - sum(map(held.__contains__, listed)) for held, listed in zip(known, published)])
        rest = np.maximum(1 - probabilities.sum(axis=1), 0) * (sizes > 0) / np.maximum(unlisted, 1)
        probabilities[:, -1] = rest
        actual = [
            list(listed).index(label) if label in listed else longest if label in held else -1
            for label, listed, held in zip(labels, published, known)
        ]
        about = Coded.of(labels), Coded.of(decided), Coded.of(tenants), objects(ids), np.arange(len(ids))
        return cls(names.distinct, codes, probabilities, rest, np.array(actual), *about)

    @cached_property
    def confidence(self) -> Floats:
        return self.probabilities[np.arange(len(self.actual)), self._most_probable]

    @cached_property
    def predicted(self) -> Ints:
        """The most probable class, as a place in `classes`, or -1 where none was given."""
        codes = np.broadcast_to(self.codes, self.probabilities.shape)
        return codes[np.arange(len(self.actual)), self._most_probable]

    @cached_property
    def _most_probable(self) -> Ints:
        return first_largest(self.probabilities)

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
        given = self.probabilities[np.arange(len(self.actual)), self.actual] * (self.actual >= 0)
        return np.abs(np.log(np.maximum(given, LEAST_PROBABILITY)))


def calibration(chances: Floats, outcomes: Flags) -> Floats:
    """[events | sum of chances | times it happened, bin], in bins of equal width."""
    bins = np.minimum((chances * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    return np.array([np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, chances, outcomes)], float)
