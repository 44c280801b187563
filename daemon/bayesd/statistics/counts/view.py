"""How a store's counts are read: those of a base table, plus the changes that an overlay has made to them."""

from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import ROUNDING, Floats2, Int32s, Ints
from bayesd.numeric.compiled import kernel
from bayesd.statistics.counts.hash_table import HashTable, find_rows, prefetch_entries
from bayesd.statistics.protocol import NO_CLASS


class Layer(NamedTuple):
    table: HashTable
    scale: float  # a true count is the stored one times this, so that fading touches no key
    classes: Ints  # for each of its classes, the index that it has now, or NO_CLASS


View = list[Layer]


def dense_counts(view: View, keys: Ints, class_count: int) -> Floats2:
    """[key, class]."""
    counts = np.zeros((len(keys), class_count))
    for layer in view:
        _add_rows(layer.table, find_rows(layer.table, keys), layer.scale, layer.classes, counts)
    return counts


@kernel
def _add_rows(table: HashTable, rows: Int32s, scale: float, classes: Ints, counts: Floats2) -> None:
    """What nearly cancels becomes zero."""
    for at in range(len(rows)):
        prefetch_entries(table, rows, at)
        row = table.rows[uint64(rows[at])]
        for place in range(row.first, row.first + row.size):
            entry = table.entries[uint64(place)]
            label = classes[uint64(entry.label)]
            if label != NO_CLASS:
                before = counts[at, uint64(label)]
                after = before + entry.count * scale
                counts[at, uint64(label)] = after if after > ROUNDING * before else 0.0
