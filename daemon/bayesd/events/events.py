from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesd.model.arrays import Column, Flags, Floats, Ints, Objects, encode_names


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

    @cached_property
    def classes(self) -> tuple[list[str], Ints]:
        """Of labeled events: the distinct labels, and each event's position among them."""
        return encode_names(self.labels)

    def label_counts(self) -> dict[str, int]:
        if not self.labeled.any():
            return {}
        names, positions = self.classes
        return {name: count for name, count in zip(names, np.bincount(positions).tolist()) if name}

    def take(self, which: Ints) -> "Events":
        """`which` is in order and has no repeats."""
        if len(which) == len(self):
            return self
        return Events(
            self.rows.take(which),
            self.ids.take(which),
            self.labels.take(which),
            self.weights.take(which),
            self.times.take(which),
            {name: column.take(which) for name, column in self.features.items()},
            {name: column.take(which) for name, column in self.included.items()},
        )

    def followed_by(self, later: "Events") -> "Events":
        """For learning: the included fields are dropped."""
        return Events(
            np.append(self.rows, later.rows),
            np.append(self.ids, later.ids),
            np.append(self.labels, later.labels),
            np.append(self.weights, later.weights),
            np.append(self.times, later.times),
            {name: np.append(column, later.features[name]) for name, column in self.features.items()},
            {},
        )
