"""How a store's counts are read: those of a base table, plus the changes that an overlay has made to them."""

from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import ROUNDING, Floats2, Int32s, Ints, UInt32s
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.counts.hash_table import Entries, HashTable, Rows, empty_table, look_up, prefetch_entries
from bayesd.statistics.protocol import NO_CLASS


class Layer(NamedTuple):
    """The parts of a hash table that scoring reads."""

    slots: UInt32s
    rows: Rows
    entries: Entries
    scale: float  # a true count is the stored one times this, so that fading touches no key
    classes: Ints  # for each of its classes, the index that it has now, or NO_CLASS

    @classmethod
    def of(cls, table: HashTable, scale: float, classes: Ints) -> "Layer":
        return cls(table.slots, table.rows, table.entries, scale, classes)


class View(NamedTuple):
    base: Layer
    changes: Layer


NO_CHANGES = Layer.of(empty_table(), 1.0, np.zeros(0, np.int64))


@helper
def _add_rows(layer: Layer, rows: Int32s, counts: Floats2) -> None:
    """What nearly cancels becomes zero."""
    for at in range(len(rows)):
        prefetch_entries(layer, rows, at)
        row = layer.rows[uint64(rows[at])]
        for place in range(row.first, row.first + row.size):
            entry = layer.entries[uint64(place)]
            label = layer.classes[uint64(entry.label)]
            if label != NO_CLASS:
                before = counts[at, uint64(label)]
                after = before + entry.count * layer.scale
                counts[at, uint64(label)] = after if after > ROUNDING * before else 0.0


@kernel
def dense_counts(layers: View, keys: Ints, class_count: int) -> Floats2:
    """[key, class]."""
    counts = np.zeros((len(keys), class_count), np.float64)
    rows = np.empty(len(keys), np.int32)
    for layer in layers:
        if len(layer.entries):
            look_up(layer, keys, rows)
            _add_rows(layer, rows, counts)
    return counts
