"""A batch's keys, in the form that both scoring and learning read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesd.kernels import bags as kernels
from bayesd.model.arrays import Flags, Floats, Ids, Ints

FIRST_ROOM = 1 << 14
ONES = np.zeros(0)  # as amounts, means that each is 1


class Labeled(NamedTuple):
    """Each event's class, as a position below `width`, and its weight."""

    labels: Ints
    weights: Floats
    width: int

    def totals(self, having: Flags) -> Floats:
        """From [event, table], the weight of the events that have each, as [table, class]."""
        if having.all():
            by_class = np.bincount(self.labels, self.weights, self.width).astype(np.float64)
            return by_class[None].repeat(having.shape[1], axis=0)
        return np.array([np.bincount(self.labels, self.weights * flags, self.width) for flags in having.T])


class Cells(NamedTuple):
    """Each key's number of cells, and then the cells in that order."""

    sizes: Ints
    classes: Ints
    values: Floats


@dataclass
class Bag:
    """Entry i is `amounts[i]` of `keys[ids[i]]`. All events have as many segments, which begin at `starts`."""

    keys: Ints
    firsts: Ints  # where each first occurs
    ids: Ids
    starts: Ints
    amounts: Floats

    @classmethod
    def of(cls, occurrences: Ints, starts: Ints, amounts: Floats = ONES) -> Self:
        ids, room = np.empty(len(occurrences), np.int32), min(1 << len(occurrences).bit_length(), FIRST_ROOM)
        keys, firsts, done, count = np.empty(room, np.int64), np.empty(room, np.int64), 0, 0
        while True:
            index = np.zeros(4 * len(keys), np.int32)
            done, count = kernels.number_keys(occurrences, done, count, index, keys, ids, firsts)
            if done == len(occurrences):
                return cls(keys[:count], firsts[:count], ids, starts, amounts)
            keys, firsts = np.resize(keys, 4 * count), np.resize(firsts, 4 * count)

    @cached_property
    def leaders(self) -> Ids:
        """For each entry, the first in its segment with the same key."""
        leaders = np.empty(len(self.ids), np.int32)
        kernels.find_leaders(self.starts, self.ids, np.full(len(self.keys), -1, np.int32), leaders)
        return leaders

    def counted(self, ways: Ints) -> Floats:
        """The amounts, with a way of counting for each of an event's segments."""
        if not ways.any():
            return self.amounts
        counted = np.empty(len(self.ids))
        kernels.count_as(self.starts, self.leaders, self.amounts, ways, counted)
        return counted

    def sum_flagged(self, flags: Flags, amounts: Floats, first_segment: int = 0) -> Floats:
        sums = np.empty(len(self.starts) - 1 - first_segment)
        kernels.sum_flagged(self.starts[first_segment:], self.ids, amounts, flags, sums)
        return sums

    def cells(self, events: Labeled, amounts: Floats) -> Cells:
        room, last = min(len(self.ids), len(self.keys) * events.width), np.full(len(self.keys), -1)
        keys, classes, values = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
        by_class = events.labels.astype(np.int16).argsort(kind="stable")
        given = self.starts, self.ids, amounts, by_class, events.labels, events.weights
        keys = keys[: kernels.sum_cells(*given, last, keys, classes, values)]
        sizes, order = np.bincount(keys, minlength=len(self.keys)), np.empty(len(keys), np.int64)
        kernels.order_by_key(keys, sizes.cumsum() - sizes, order)
        return Cells(sizes, classes.take(order).astype(np.int64), values.take(order))
