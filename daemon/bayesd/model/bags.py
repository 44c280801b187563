"""A batch's keys, in the form that both scoring and learning read."""

from dataclasses import dataclass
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
            return np.bincount(self.labels, self.weights, self.width)[None].repeat(having.shape[1], axis=0)
        return np.array([np.bincount(self.labels, self.weights * flags, self.width) for flags in having.T])


class Cells(NamedTuple):
    """Each key's number of cells, and then the cells in that order."""

    sizes: Ints
    classes: Ints
    values: Floats


@dataclass
class Bag:
    """Entry i is `amounts[i]` of `keys[ids[i]]`. Each event has the same number of segments, which begin at `starts`."""

    keys: Ints
    firsts: Ints  # where each first occurs
    ids: Ids
    starts: Ints
    amounts: Floats

    @classmethod
    def of(cls, occurrences: Ints, starts: Ints) -> Self:
        ids, room = np.empty(len(occurrences), np.int32), min(1 << len(occurrences).bit_length(), FIRST_ROOM)
        keys, firsts, done, count = np.empty(room, np.int64), np.empty(room, np.int64), 0, 0
        while True:
            index = np.zeros(4 * len(keys), np.int32)
            done, count = kernels.number_keys(occurrences, done, count, index, keys, ids, firsts)
            if done == len(occurrences):
                return cls(keys[:count], firsts[:count], ids, starts, ONES)
            keys, firsts = np.resize(keys, 4 * count), np.resize(firsts, 4 * count)

    def merged(self, amounts: Floats = ONES) -> tuple["Bag", Ids]:
        """With each key once in each segment, and the entry that each occurrence went to."""
        entries, starts, last = self.ids.copy(), self.starts.copy(), np.full(len(self.keys), -1, np.int32)
        ids, summed = np.empty(len(entries), np.int32), np.empty(len(entries) + 1)
        count = kernels.merge_repeats(amounts, starts, entries, last, ids, summed)
        return Bag(self.keys, self.firsts, ids[:count], starts, summed[:count]), entries

    def counted(self, ways: Ints) -> Floats:
        counted = np.empty(len(self.ids))
        kernels.count_as(self.starts, self.amounts, ways, counted)
        return counted

    def sum_flagged(self, flags: Flags, amounts: Floats) -> Floats:
        """By segment."""
        sums = np.empty(len(self.starts) - 1)
        kernels.sum_flagged(self.starts, self.ids, amounts, flags, sums)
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
