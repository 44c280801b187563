from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesd.model.arrays import Flags, Floats, Ints, Objects
from bayesd.model.coded import Coded, concatenate
from bayesd.model.features.base import Values


@dataclass
class Events:
    """Valid events, by column."""

    rows: Ints  # of the messages that they came from
    ids: Objects
    labels: Coded  # None where there is none
    weights: Floats
    times: Floats
    features: dict[str, Values]
    included: dict[str, Objects]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def labeled(self) -> Flags:
        return self.labels.present()

    def take(self, which: Ints) -> "Events":
        """`which` is in order and has no repeats."""
        if len(which) == len(self):
            return self
        return Events(
            self.rows.take(which),
            self.ids.take(which),
            self.labels[which],
            self.weights.take(which),
            self.times.take(which),
            {name: column[which] for name, column in self.features.items()},
            {name: column.take(which) for name, column in self.included.items()},
        )

    def followed_by(self, later: "Events") -> "Events":
        """For learning: the included fields are dropped."""
        return Events(
            np.append(self.rows, later.rows),
            np.append(self.ids, later.ids),
            concatenate([self.labels, later.labels]),
            np.append(self.weights, later.weights),
            np.append(self.times, later.times),
            {name: concatenate([column, later.features[name]]) for name, column in self.features.items()},
            {},
        )
