"""The largest few of each row of values."""

import math

import numpy as np

from bayesd.numeric.arrays import Floats, Floats2, Ints, Ints2
from bayesd.numeric.compiled import kernel


@kernel
def largest_in_runs(values: Floats, starts: Ints, count: int) -> tuple[Ints2, Floats2]:
    """The places and sizes of the `count` largest values in each run, as [run, rank]. Among equals the first wins.

    Run r is `values[starts[r] : starts[r + 1]]`, and places count from its start. A short run ends in places of -1.
    """
    places = np.empty((len(starts) - 1, count), np.int64)
    sizes = np.empty((len(starts) - 1, count), np.float64)
    for run in range(len(places)):
        for rank in range(count):
            places[run, rank] = -1
            sizes[run, rank] = -math.inf
        for at in range(starts[run], starts[run + 1]):
            rank = count
            while rank and values[at] > sizes[run, rank - 1]:
                rank -= 1
                if rank + 1 < count:
                    places[run, rank + 1] = places[run, rank]
                    sizes[run, rank + 1] = sizes[run, rank]
            if rank < count:
                places[run, rank] = at - starts[run]
                sizes[run, rank] = values[at]
    return places, sizes


def largest_in_rows(values: Floats2, count: int) -> tuple[Ints2, Floats2]:
    """The same for the rows of a matrix."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    return largest_in_runs(values.reshape(-1), starts, count)
