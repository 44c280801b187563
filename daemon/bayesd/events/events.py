"""A batch's events, by column."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from bayesd.features.examples import Example
from bayesd.features.reading import FeatureReader
from bayesd.numeric.arrays import Flags, Floats, Ints, Objects, objects
from bayesd.numeric.coded import Coded
from bayesd.statistics.feature_values import FeatureValues, Places, Spellings


class Events(Struct, dict=True):
    """Valid events, by column."""

    rows: Ints  # of the messages that they came from
    ids: Objects
    tenants: Coded
    labels: Coded  # None where there is none
    weights: Floats
    times: Floats
    arrived: Floats  # in Kafka; windows and label delays run from this
    features: FeatureValues
    included: dict[str, Objects] = {}
    unchanged: dict[int, list[str]] = {}  # by row, features that a change event left out
    absent: set[str] = set()  # configured paths that none of the batch's events had

    @classmethod
    def of_examples(cls, examples: Sequence[Example], reader: FeatureReader) -> "Events":
        """Their rows are their places among the examples, and they have no ids. The reader's columns are in order."""
        times = np.array([example.time for example in examples])
        cells = objects([value for example in examples for value in map(example.features.get, reader.features)])
        return cls(
            rows=np.arange(len(examples)),
            ids=np.empty(len(examples), object),
            tenants=Coded.of([example.tenant for example in examples]),
            labels=Coded.of([example.label for example in examples]),
            weights=np.array([example.weight for example in examples]),
            times=times,
            arrived=times,
            features=reader.read(cells.reshape(len(examples), -1), {}, are_kept=True),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Events"], first_rows: Sequence[int]) -> "Events":
        """Each part's rows count from its own first."""
        moved = list(zip(parts, first_rows))
        return cls(
            np.concatenate([part.rows + first for part, first in moved]),
            np.concatenate([part.ids for part in parts]),
            Coded.concatenate([part.tenants for part in parts]),
            Coded.concatenate([part.labels for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.arrived for part in parts]),
            FeatureValues.concatenate([part.features for part in parts]),
            {path: np.concatenate([part.included[path] for part in parts]) for path in parts[0].included},
            {row + first: names for part, first in moved for row, names in part.unchanged.items()},
            set.intersection(*(part.absent for part in parts)),
        )

    def as_examples(self, learned_at: Ints) -> list[Example]:
        by_feature = self.features.lists()
        features = (dict(zip(by_feature, row)) for row in zip(*by_feature.values()))
        columns = self.weights.tolist(), self.times.tolist(), learned_at.tolist(), self.tenants.tolist()
        return list(map(Example, self.labels.tolist(), features, *columns))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def labeled(self) -> Flags:
        return self.labels.present()

    def take(self, which: Ints) -> "Events":
        """`which` is in order and has no repeats."""
        return self if len(which) == len(self.rows) else self.reordered(which)

    def reordered(self, which: Ints) -> "Events":
        return Events(
            self.rows.take(which),
            self.ids.take(which),
            self.tenants[which],
            self.labels[which],
            self.weights.take(which),
            self.times.take(which),
            self.arrived.take(which),
            self.features.take(which),
            {name: column.take(which) for name, column in self.included.items()},
            self.unchanged,
            self.absent,
        )


def _no_events() -> Events:
    rows = np.zeros(0, np.int64)
    numbers = np.zeros(0)
    features = FeatureValues(Places({}, {}, {}), numbers[:, None], rows[:, None], objects([])[:, None], Spellings([]))
    return Events(rows, objects([]), Coded([], rows), Coded([], rows), numbers, numbers, numbers, features)


NO_EVENTS = _no_events()


class Absences:
    """The configured paths that no event has had so far."""

    def __init__(self) -> None:
        self.events = 0
        self.paths: set[str] = set()

    def see(self, events: Events) -> None:
        if len(events):
            self.paths = self.paths & events.absent if self.events else events.absent
            self.events += len(events)
