"""How kernels read a store's counts: those of a base table, plus the changes that an overlay has made to them."""

from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import ROUNDING, Floats, Floats2, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.counts.hash_table import ROWS, HashTable, find_row
from bayesd.statistics.protocol import NO_CLASS


class View(NamedTuple):
    """A true count is the stored one times its table's scale, so that fading touches no key."""

    base: HashTable
    base_scale: float
    base_classes: Ints  # for each class of the base, its index here or NO_CLASS
    changes: HashTable  # empty, unless the store is an overlay
    changes_scale: float


@helper
def read_counts(view: View, key: int, counts: Floats) -> float:
    """Fills in the key's count for each class, and returns their sum."""
    for label in range(len(counts)):
        counts[label] = 0.0
    row = view.base.rows[uint64(find_row(view.base, key))]
    for at in range(row.first, row.first + row.size):
        entry = view.base.entries[uint64(at)]
        label = view.base_classes[uint64(entry.label)]
        if label != NO_CLASS:
            counts[uint64(label)] = entry.count * view.base_scale
    if view.changes.used[ROWS] > 1:
        row = view.changes.rows[uint64(find_row(view.changes, key))]
        for at in range(row.first, row.first + row.size):
            entry = view.changes.entries[uint64(at)]
            before = counts[uint64(entry.label)]
            after = before + entry.count * view.changes_scale
            counts[uint64(entry.label)] = after if after > ROUNDING * before else 0.0
    total = 0.0
    for label in range(len(counts)):
        total += counts[label]
    return total


@kernel
def dense_counts(view: View, keys: Ints, class_count: int) -> Floats2:
    """[key, class]."""
    counts = np.empty((len(keys), class_count), np.float64)
    for at, key in enumerate(keys):
        read_counts(view, key, counts[at])
    return counts
