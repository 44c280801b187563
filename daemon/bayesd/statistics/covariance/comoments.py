"""Welford's co-moments for every pair in a group of numbers.

They are held as [weight | mean | products, i, j]. Each pair is summed over the events that have both numbers, so a
missing value needs no stand-in. The mean at [i, j] is that of i, over the events that have j too.
"""

import math

from bayesd.numeric.arrays import Floats, Floats2, Floats4, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.welford import MEAN, SQUARES, WEIGHT, Comoments, merge_comoments

NO_SLOT = -1


@helper
def _merge_pair(held: Floats4, slot: int, i: int, j: int, added: Comoments) -> None:
    weight = held[slot, WEIGHT, i, j]
    before = Comoments(weight, held[slot, MEAN, i, j], held[slot, MEAN, j, i], held[slot, SQUARES, i, j])
    after = merge_comoments(before, added)
    held[slot, WEIGHT, i, j] = held[slot, WEIGHT, j, i] = after.weight
    held[slot, SQUARES, i, j] = held[slot, SQUARES, j, i] = after.products
    held[slot, MEAN, i, j] = after.mean_x
    held[slot, MEAN, j, i] = after.mean_y


@kernel
def merge_sums(held: Floats4, sums: Floats4, slots: Ints, numbers: Ints, factor: float) -> None:
    """Merges `sums[s]` times the factor into `held[slots[s]]`, with its number i as `numbers[i]`."""
    for at, slot in enumerate(slots):
        if slot == NO_SLOT:
            continue
        for i in range(len(numbers)):
            for j in range(i + 1):
                weight = sums[at, WEIGHT, i, j] * factor
                products = sums[at, SQUARES, i, j] * factor
                if weight:
                    added = Comoments(weight, sums[at, MEAN, i, j], sums[at, MEAN, j, i], products)
                    _merge_pair(held, slot, numbers[i], numbers[j], added)


@kernel
def merge_points(held: Floats4, points: Floats2, weights: Floats, slots: Ints, numbers: Ints) -> None:
    """The same for single events, as [event, number]."""
    for event, slot in enumerate(slots):
        if slot == NO_SLOT or not weights[event]:
            continue
        for i in range(len(numbers)):
            for j in range(i + 1):
                if not math.isnan(points[event, i] + points[event, j]):
                    added = Comoments(weights[event], points[event, i], points[event, j], 0.0)
                    _merge_pair(held, slot, numbers[i], numbers[j], added)
