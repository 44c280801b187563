from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesd.model.arrays import Flags, Floats, Ints, Objects
from bayesd.model.coded import Coded
from bayesd.model.features.base import Values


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
        rows, numbers = np.zeros(0, np.int64), np.zeros(0)
        return cls(rows, np.empty(0, object), Coded([], rows), Coded([], rows), numbers, numbers, numbers, {})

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
