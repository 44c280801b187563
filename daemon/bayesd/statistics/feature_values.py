"""The features of some events. Like ones share a matrix, so that a wide table takes no more calls than a narrow one."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from bayesd.numeric.arrays import Array, Floats2, Ints, Ints2, Objects, objects
from bayesd.numeric.numbering import number_keys
from bayesd.text.keys import Names


class Places(NamedTuple):
    """By feature, its place in the matrix that holds it."""

    numbers: dict[str, int]
    names: dict[str, int]
    others: dict[str, int]


class Spellings(Struct, dict=True):
    """A batch's names, which are spelled out only if they are asked for."""

    parts: list[Names]

    @cached_property
    def by_key(self) -> dict[int, str]:
        text = "".join(part.text for part in self.parts)
        keys = np.concatenate([part.keys for part in self.parts])
        lengths = np.concatenate([part.lengths for part in self.parts])
        _, firsts = number_keys(keys)
        spans = zip(keys[firsts].tolist(), lengths.cumsum()[firsts].tolist(), lengths[firsts].tolist())
        return {key: text[end - length : end] for key, end, length in spans}


class FeatureValues(Struct):
    """Each matrix is [event, place]. A missing number is NaN, a missing name is NO_KEY, and anything else is None."""

    places: Places
    numbers: Floats2  # and times
    name_keys: Ints2  # of categories and booleans
    others: Objects  # texts and counts
    spellings: Spellings

    def take(self, events: Ints) -> "FeatureValues":
        return FeatureValues(
            self.places,
            self.numbers.take(events, 0),
            self.name_keys.take(events, 0),
            self.others.take(events, 0),
            self.spellings,
        )

    def column(self, feature: str) -> Array:
        if feature in self.places.numbers:
            return self.numbers[:, self.places.numbers[feature]]
        if feature in self.places.names:
            return self.name_keys[:, self.places.names[feature]]
        return self.others[:, self.places.others[feature]]

    def lists(self) -> dict[str, list[Any]]:
        """Each feature's values, with its names spelled out."""
        numbers, firsts = number_keys(self.name_keys.ravel())
        distinct = [self.spellings.by_key[key] or None for key in self.name_keys.take(firsts).tolist()]
        names = objects(distinct).take(numbers).reshape(self.name_keys.shape)
        by_place = self.numbers.T.tolist() + names.T.tolist() + self.others.T.tolist()
        return dict(zip([*self.places.numbers, *self.places.names, *self.places.others], by_place))

    @classmethod
    def concatenate(cls, parts: Sequence["FeatureValues"]) -> "FeatureValues":
        return cls(
            parts[0].places,
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.name_keys for part in parts]),
            np.concatenate([part.others for part in parts]),
            Spellings([names for part in parts for names in part.spellings.parts]),
        )
