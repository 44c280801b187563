"""Weights, means and summed products of deviations, merged as in Chan, Golub and LeVeque (1979)."""

import math

from bayesd.kernels.compiled import (
    Floats,
    Floats2,
    Floats3,
    Floats4,
    Ids,
    Ints,
    OutFloats,
    OutFloats3,
    OutFloats4,
    helper,
    kernel,
)

WEIGHT, MEAN, SQUARES = range(3)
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
def sum_moments(numbers: Floats, bands: Ids, labels: Ints, weights: Floats, moments: OutFloats3) -> None:
    """In two passes, to [band, class, moment]. `numbers` and `bands` are [event, number], laid flat."""
    width = len(numbers) // len(labels)
    for event in range(len(labels)):
        for at in range(event * width, (event + 1) * width):
            if not math.isnan(numbers[at]):
                moments[bands[at], labels[event], WEIGHT] += weights[event]
                moments[bands[at], labels[event], MEAN] += weights[event] * numbers[at]
    for band in range(len(moments)):
        for label in range(moments.shape[1]):
            moments[band, label, MEAN] /= max(moments[band, label, WEIGHT], 1e-300)
    for event in range(len(labels)):
        for at in range(event * width, (event + 1) * width):
            if not math.isnan(numbers[at]):
                gap = numbers[at] - moments[bands[at], labels[event], MEAN]
                moments[bands[at], labels[event], SQUARES] += weights[event] * gap * gap


@kernel
def merge_moments(rows: Ints, classes: Ints, cells: Floats2, factor: float, held: OutFloats3) -> None:
    for cell in range(len(rows)):
        if cells[cell, WEIGHT]:
            weight, squares = cells[cell, WEIGHT] * factor, cells[cell, SQUARES] * factor
            _merge(held[rows[cell], classes[cell]], weight, cells[cell, MEAN], squares)


@kernel
def pool_bands(bands: Floats3, starts: Ints, ends: Ints, trimmed: bool, core: OutFloats, pooled: OutFloats3) -> None:
    """To [number, class, moment]. Trimmed, the tail bands that lie far from a class's other values are left out."""
    for number in range(len(starts)):
        for label in range(bands.shape[1]):
            total = core[WEIGHT] = core[MEAN] = core[SQUARES] = 0.0
            for band in range(starts[number], ends[number]):
                total += bands[band, label, WEIGHT]
            for last_pass in range(2):
                reached = 0.0
                for band in range(starts[number], ends[number]):
                    weight, mean = bands[band, label, WEIGHT], bands[band, label, MEAN]
                    is_core = reached + weight > TAIL_SHARE * total and reached < (1 - TAIL_SHARE) * total
                    is_near = (mean - core[MEAN]) ** 2 * core[WEIGHT] <= OUTLIER_DEVIATIONS**2 * core[SQUARES]
                    reached += weight
                    if weight and (is_core or (last_pass and (is_near or not trimmed))):
                        _merge(pooled[number, label] if last_pass else core, weight, mean, bands[band, label, SQUARES])


@kernel
def merge_comoments(given: Floats4, classes: Ints, numbers: Ints, factor: float, held: OutFloats4) -> None:
    """Both are [class, moment, i, j], over the events that have both i and j. The mean is that of i."""
    for label in range(len(given)):
        into = held[classes[label]]
        for i in range(len(numbers)):
            for j in range(i + 1):
                a, b, weight = numbers[i], numbers[j], given[label, WEIGHT, i, j] * factor
                if not weight:
                    continue
                share = _share(into[WEIGHT, a, b], weight)
                gap_a, gap_b = given[label, MEAN, i, j] - into[MEAN, a, b], given[label, MEAN, j, i] - into[MEAN, b, a]
                products = into[SQUARES, a, b] + given[label, SQUARES, i, j] * factor
                products += gap_a * gap_b * into[WEIGHT, a, b] * share
                mean_a, mean_b = into[MEAN, a, b] + gap_a * share, into[MEAN, b, a] + gap_b * share
                weight += into[WEIGHT, a, b]
                if math.isnan(share):
                    weight = mean_a = mean_b = products = 0.0
                into[WEIGHT, a, b] = into[WEIGHT, b, a] = weight
                into[SQUARES, a, b] = into[SQUARES, b, a] = products
                into[MEAN, a, b], into[MEAN, b, a] = mean_a, mean_b
