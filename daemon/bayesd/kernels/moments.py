"""Weights, means and summed products of deviations, merged as in Chan, Golub and LeVeque (1979).

The bands of one number and class are a linked list, in order. Node 0 ends every list.
"""

import math

from bayesd.kernels.compiled import (
    Floats,
    Floats2,
    Floats4,
    Ids,
    Ids2,
    Ints,
    OutFloats,
    OutFloats2,
    OutFloats3,
    OutFloats4,
    OutIds2,
    OutInts,
    helper,
    kernel,
)

WEIGHT, MEAN, SQUARES = range(3)
BAND, NEXT = range(2)
BANDS = 1 << 12  # of one number; its smallest band is half of this below its middle
ROUNDING = 1e-10
TAIL_SHARE = 0.1
OUTLIER_DEVIATIONS = 10


@helper
def _share(held: float, added: float) -> float:
    """Of the merged weight that `added` has, which may be negative. NaN if nothing is left."""
    return added / (held + added) if held + added > ROUNDING * held else math.nan


@helper
def _merge(into: OutFloats, weight: float, mean: float, squares: float) -> None:
    share, gap = _share(into[WEIGHT], weight), mean - into[MEAN]
    if math.isnan(share):
        into[WEIGHT] = into[MEAN] = into[SQUARES] = 0.0
    else:
        left = into[SQUARES] + squares + gap * gap * into[WEIGHT] * share
        into[SQUARES] = left if left > ROUNDING * into[SQUARES] else 0.0
        into[WEIGHT], into[MEAN] = into[WEIGHT] + weight, into[MEAN] + gap * share


@kernel
def sum_moments(numbers: Floats2, cells: Ids2, weights: Floats, moments: OutFloats2) -> None:
    """In two passes, from [event, number] to [cell, moment]."""
    for event in range(len(numbers)):
        for at in range(numbers.shape[1]):
            if not math.isnan(numbers[event, at]):
                moments[cells[event, at], WEIGHT] += weights[event]
                moments[cells[event, at], MEAN] += weights[event] * numbers[event, at]
    for cell in range(len(moments)):
        moments[cell, MEAN] /= max(moments[cell, WEIGHT], 1e-300)
    for event in range(len(numbers)):
        for at in range(numbers.shape[1]):
            if not math.isnan(numbers[event, at]):
                gap = numbers[event, at] - moments[cells[event, at], MEAN]
                moments[cells[event, at], SQUARES] += weights[event] * gap * gap


@kernel
def merge_moments(
    heads: OutIds2,
    links: OutIds2,
    held: OutFloats2,
    used: int,
    rows: Ints,
    bands: Ints,
    cells: Floats2,
    factors: Floats,
) -> int:
    """Each cell has a class row, a band and a factor. Says how many nodes are then used."""
    for cell in range(len(rows)):
        weight = cells[cell, WEIGHT] * factors[cell]
        if not weight:
            continue
        number, band = divmod(bands[cell], BANDS)
        before, node = 0, heads[rows[cell], number]
        while node and links[node, BAND] < band:
            before, node = node, links[node, NEXT]
        if not node or links[node, BAND] > band:
            links[used, BAND], links[used, NEXT], node, used = band, node, used, used + 1
            if before:
                links[before, NEXT] = node
            else:
                heads[rows[cell], number] = node
        _merge(held[node], weight, cells[cell, MEAN], cells[cell, SQUARES] * factors[cell])
    return used


@kernel
def list_nodes(heads: Ids2, links: Ids2, nodes: OutInts, lists: OutInts) -> int:
    """Every node of these lists, with its list's place in `heads`, as far as there is room. Says how many they are."""
    count = 0
    for row in range(len(heads)):
        for number in range(heads.shape[1]):
            node = heads[row, number]
            while node:
                if count < len(nodes):
                    nodes[count], lists[count] = node, row * heads.shape[1] + number
                node, count = links[node, NEXT], count + 1
    return count


@kernel
def pool_bands(heads: Ids, links: Ids2, held: Floats2, trimmed: bool, core: OutFloats, pooled: OutFloats2) -> None:
    """Each list's moments. Trimmed, the tail bands that lie far from its other values are left out."""
    for at in range(len(heads)):
        total = core[WEIGHT] = core[MEAN] = core[SQUARES] = 0.0
        node = heads[at]
        while node:
            total, node = total + held[node, WEIGHT], links[node, NEXT]
        for last_pass in range(2):
            reached, node = 0.0, heads[at]
            while node:
                weight, mean, squares = held[node, WEIGHT], held[node, MEAN], held[node, SQUARES]
                is_core = reached + weight > TAIL_SHARE * total and reached < (1 - TAIL_SHARE) * total
                is_near = (mean - core[MEAN]) ** 2 * core[WEIGHT] <= OUTLIER_DEVIATIONS**2 * core[SQUARES]
                reached, node = reached + weight, links[node, NEXT]
                if weight and (is_core or (last_pass and (is_near or not trimmed))):
                    _merge(pooled[at] if last_pass else core, weight, mean, squares)


@helper
def _merge_pair(into: OutFloats3, a: int, b: int, weight: float, mean_a: float, mean_b: float, products: float) -> None:
    share, gap_a, gap_b = _share(into[WEIGHT, a, b], weight), mean_a - into[MEAN, a, b], mean_b - into[MEAN, b, a]
    products += into[SQUARES, a, b] + gap_a * gap_b * into[WEIGHT, a, b] * share
    mean_a, mean_b = into[MEAN, a, b] + gap_a * share, into[MEAN, b, a] + gap_b * share
    weight += into[WEIGHT, a, b]
    if math.isnan(share):
        weight = mean_a = mean_b = products = 0.0
    into[WEIGHT, a, b] = into[WEIGHT, b, a] = weight
    into[SQUARES, a, b] = into[SQUARES, b, a] = products
    into[MEAN, a, b], into[MEAN, b, a] = mean_a, mean_b


@kernel
def merge_comoments(given: Floats4, slots: Ints, numbers: Ints, factors: Floats, held: OutFloats4) -> None:
    """Both are [class, moment, i, j], over the events that have both i and j. The mean is that of i."""
    for at in range(len(given)):
        sums, into = given[at], held[slots[at]]
        for i in range(len(numbers) if slots[at] else 0):
            for j in range(i + 1):
                weight, products = sums[WEIGHT, i, j] * factors[at], sums[SQUARES, i, j] * factors[at]
                if weight:
                    _merge_pair(into, numbers[i], numbers[j], weight, sums[MEAN, i, j], sums[MEAN, j, i], products)


@kernel
def merge_points(points: Floats2, slots: Ints, numbers: Ints, factors: Floats, held: OutFloats4) -> None:
    """The same for single events, each its weight and then its numbers."""
    for at in range(len(points)):
        point, weight, into = points[at, 1:], points[at, 0] * factors[at], held[slots[at]]
        for i in range(len(numbers) if slots[at] and weight else 0):
            for j in range(i + 1):
                if not math.isnan(point[i] + point[j]):
                    _merge_pair(into, numbers[i], numbers[j], weight, point[i], point[j], 0.0)
