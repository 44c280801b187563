"""A batch's keys, in the form that both scoring and learning read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesd.kernels import bags as kernels
from bayesd.model.arrays import Flags, Floats, Ids, Ints, sum_by

FIRST_SLOTS = 1 << 16
ONES = np.zeros(0)  # as amounts, means that each is 1


@dataclass
class Labeled:
    """Each event's class, as a place among the `width` that its delta has, and its weight."""

    labels: Ints
    weights: Floats
    width: int

    @cached_property
    def by_class(self) -> Ints:
        """The events, in order of their classes."""
        return self.labels.astype(np.min_scalar_type(self.width)).argsort(kind="stable")  # short numbers sort faster

    def totals(self, having: Flags | bool = True) -> Floats:
        return sum_by(self.labels, self.weights * having, self.width)


class Cells(NamedTuple):
    """Each key's number of cells, and then the cells in that order."""

    sizes: Ints
    classes: Ints
    values: Floats


@dataclass
class Bag:
    """Entry i is `amounts[i]` of `keys[ids[i]]`. All events have as many segments, which begin at `starts`."""

    keys: Ints
    key_ends: Ints  # by member
    firsts: Ids  # the occurrence at which each key was first met
    ids: Ids
    starts: Ints
    amounts: Floats

    @classmethod
    def of(cls, occurrences: Ints, ends: Ints, starts: Ints | None = None, amounts: Floats = ONES) -> Self:
        """`ends` is where each member's occurrences end. Without `starts`, each member has one segment."""
        size, done, key_ends = len(occurrences), 0, np.zeros(len(ends), np.int64)
        keys, ids, firsts = np.empty(size, np.int64), np.empty(size, np.int32), np.empty(size, np.int32)
        slots = min(8 << (size // len(ends)).bit_length(), FIRST_SLOTS)
        while (
            done := kernels.number_keys(occurrences, ends, done, np.zeros(slots, np.int32), keys, ids, firsts, key_ends)
        ) < size:
            slots *= 4
        starts = np.append(0, ends) if starts is None else starts
        return cls(keys[: key_ends[-1]], key_ends, firsts[: key_ends[-1]], ids, starts, amounts)

    def places(self, segments: int) -> Ints:
        """Which of an event's segments each key is of."""
        places = np.empty(len(self.keys), np.int64)
        kernels.place_keys(self.firsts, self.starts, segments, places)
        return places

    def merged(self) -> tuple[Self, Ids]:
        """With one entry for each key of a segment, and which of those each entry became. It uses up this bag."""
        ids, sums, starts = np.empty(len(self.ids), np.int32), np.empty(len(self.ids)), np.zeros_like(self.starts)
        last = np.full(len(self.keys), -1, np.int32)
        count = kernels.merge_repeats(self.starts, self.amounts, last, self.ids, starts, ids, sums)
        return replace(self, ids=ids[:count], starts=starts, amounts=sums[:count]), self.ids

    def counted(self, ways: Ints) -> Floats:
        """The amounts of a merged bag, with a way of counting for each of an event's segments."""
        if len(distinct := set(ways.tolist())) == 1 and distinct <= {kernels.OCCURRENCES, kernels.PRESENCE}:
            return ONES if kernels.PRESENCE in distinct else self.amounts
        counted = np.empty(len(self.ids))
        kernels.count_as(self.starts, self.amounts, ways, counted)
        return counted

    def sum_flagged(self, flags: Flags, amounts: Floats, events: Ints, segments: int) -> Floats:
        sums = np.empty((len(events), segments))
        kernels.sum_flagged(self.starts, self.ids, amounts, flags, events, sums)
        return sums

    def cells(self, events: Labeled, amounts: Floats) -> Cells:
        room, sizes, last = len(self.ids), np.zeros(len(self.keys), np.int64), np.full(len(self.keys), -1, np.int32)
        keys, classes, values = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
        given = self.starts, self.ids, amounts, events.by_class, events.labels, events.weights
        count = kernels.sum_cells(*given, last, sizes, keys, classes, values)
        cells = Cells(sizes, np.empty(count, np.int64), np.empty(count))
        kernels.order_by_key(sizes, keys[:count], classes, values, last, cells.classes, cells.values)
        return cells
