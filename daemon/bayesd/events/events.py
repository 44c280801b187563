"""A batch's events, by column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesd.features.base import Feature, Values
from bayesd.features.examples import Example
from bayesd.numeric.arrays import Flags, Floats, Ints, Objects
from bayesd.numeric.coded import Coded


@dataclass
class Events:
    """Valid events, by column."""

    rows: Ints  # of the messages that they came from
    ids: Objects
    tenants: Coded
    labels: Coded  # None where there is none
    weights: Floats
    times: Floats
    arrived: Floats  # in Kafka; windows and label delays run from this
    features: dict[str, Values]
    included: dict[str, Objects] = field(default_factory=dict)
    unchanged: dict[int, list[str]] = field(default_factory=dict)  # by row, features that a change event left out
    absent: set[str] = field(default_factory=set)  # configured paths that none of the batch's events had

    @classmethod
    def empty(cls) -> "Events":
        rows = np.zeros(0, np.int64)
        numbers = np.zeros(0)
        return cls(rows, np.empty(0, object), Coded([], rows), Coded([], rows), numbers, numbers, numbers, {})

    @classmethod
    def of_examples(cls, examples: Sequence[Example], features: Mapping[str, Feature]) -> "Events":
        """Their rows are their places among the examples, and they have no ids."""
        times = np.array([example.time for example in examples])
        values = {name: [example.features.get(name) for example in examples] for name in features}
        return cls(
            rows=np.arange(len(examples)),
            ids=np.empty(len(examples), object),
            tenants=Coded.of([example.tenant for example in examples]),
            labels=Coded.of([example.label for example in examples]),
            weights=np.array([example.weight for example in examples]),
            times=times,
            arrived=times,
            features={name: feature.read(values[name], {}) for name, feature in features.items()},
        )

    def as_examples(self, learned_at: Ints) -> list[Example]:
        rows = zip(*(column.tolist() for column in self.features.values()))
        features = (dict(zip(self.features, row)) for row in rows)
        columns = self.weights.tolist(), self.times.tolist(), learned_at.tolist(), self.tenants.tolist()
        return list(map(Example, self.labels.tolist(), features, *columns))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def labeled(self) -> Flags:
        return self.labels.present()

    def take(self, which: Ints) -> "Events":
        """`which` is in order and has no repeats."""
        return self if len(which) == len(self) else self.reordered(which)

    def reordered(self, which: Ints) -> "Events":
        return Events(
            self.rows.take(which),
            self.ids.take(which),
            self.tenants[which],
            self.labels[which],
            self.weights.take(which),
            self.times.take(which),
            self.arrived.take(which),
            {name: column[which] for name, column in self.features.items()},
            {name: column.take(which) for name, column in self.included.items()},
            self.unchanged,
            self.absent,
        )


class Absences:
    """The configured paths that no event has had so far."""

    def __init__(self) -> None:
        self.events = 0
        self.paths: set[str] = set()

    def see(self, events: Events) -> None:
        if len(events):
            self.paths = self.paths & events.absent if self.events else events.absent
            self.events += len(events)
