from dataclasses import dataclass
from functools import cached_property

from bayesd.model.arrays import Column, Flags, Floats, Ints, Objects


@dataclass
class Events:
    """Valid events, by column."""

    rows: Ints  # of the messages that they came from
    ids: Objects
    labels: Objects  # None where there is none
    weights: Floats
    times: Floats
    features: dict[str, Column]
    included: dict[str, Objects]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def labeled(self) -> Flags:
        return self.labels.astype(bool)

    def take(self, which: Ints) -> "Events":
        """`which` is in order and has no repeats."""
        if len(which) == len(self):
            return self
        return Events(
            *(column.take(which) for column in (self.rows, self.ids, self.labels, self.weights, self.times)),
            {name: column.take(which) for name, column in self.features.items()},
            {name: column.take(which) for name, column in self.included.items()},
        )
