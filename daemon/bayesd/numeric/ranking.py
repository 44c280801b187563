"""Putting values in order: the largest few of them, or all by their groups."""

import math

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Floats, Floats2, Int32s, Ints, Ints2
from bayesd.numeric.compiled import helper, kernel


@helper
def rank_largest(values: Floats, places: Ints, sizes: Floats) -> None:
    """Fills in the places and sizes of the largest, in order. Among equals the first wins. Too few end in -1."""
    count = len(places)
    for rank in range(count):
        places[rank] = -1
        sizes[rank] = -math.inf
    for at in range(len(values)):
        rank = count
        while rank and values[at] > sizes[rank - 1]:
            rank -= 1
            if rank + 1 < count:
                places[rank + 1] = places[rank]
                sizes[rank + 1] = sizes[rank]
        if rank < count:
            places[rank] = at
            sizes[rank] = values[at]


@kernel
def largest_in_runs(values: Floats, starts: Ints, count: int) -> tuple[Ints2, Floats2]:
    """The same for each run, as [run, rank]. Run r is `values[starts[r] : starts[r + 1]]`."""
    places = np.empty((len(starts) - 1, count), np.int64)
    sizes = np.empty((len(starts) - 1, count), np.float64)
    for run in range(len(places)):
        rank_largest(values[starts[run] : starts[run + 1]], places[run], sizes[run])
    return places, sizes


@kernel
def order_by(groups: Int32s, group_count: int) -> tuple[Int32s, Int32s]:
    """A stable counting sort: the places in order of their groups, and the size of each group."""
    sizes = np.zeros(group_count, np.int32)
    for group in groups:
        sizes[uint64(group)] += 1
    next_places = np.empty(group_count, np.int32)
    total = 0
    for at, size in enumerate(sizes):
        next_places[at] = total
        total += int(size)
    order = np.empty(len(groups), np.int32)
    for place, group in enumerate(groups):
        order[uint64(next_places[uint64(group)])] = place
        next_places[uint64(group)] += 1
    return order, sizes
