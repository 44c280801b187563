"""Moments are kept apart for each power of two that a number falls in, which is called its band.

Pooled, the bands give the plain moments. Apart, they let scoring leave an outlier out, and let a correction take
one back without cancelling the other values' digits. An address says whose moments they are: it is
(number × CLASSES + class) × BANDS + band, so that sorting brings the bands of a number and a class together, in order.
"""

import math

import numpy as np

from bayesd.numeric.arrays import Floats, Floats2, Floats3, Int32s, Ints, Ints2
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.buckets import bucket_of
from bayesd.statistics.protocol import NO_CLASS, Labeled
from bayesd.statistics.welford import MEAN, SQUARES, WEIGHT, Moments, merge, update

CLASSES = 1 << 15
BANDS = 1 << 12  # zero's is in the middle
NO_ADDRESS = -1
TAIL_SHARE = 0.1  # of a class's weight, at each end
OUTLIER_DEVIATIONS = 10


@helper
def address_of(number: int, class_index: int, band: int) -> int:
    return (number * CLASSES + class_index) * BANDS + band


@helper
def _read(moments: Floats2, at: int) -> Moments:
    return Moments(moments[at, WEIGHT], moments[at, MEAN], moments[at, SQUARES])


@helper
def _write(moments: Floats2, at: int, value: Moments) -> None:
    moments[at, WEIGHT] = value.weight
    moments[at, MEAN] = value.mean
    moments[at, SQUARES] = value.squares


@kernel
def addresses_of_values(values: Floats2, bits: Ints2, labeled: Labeled) -> Ints:
    """For each number of each labeled event in turn. `bits` is the values' own memory, read as whole numbers."""
    number_count = values.shape[1]
    addresses = np.empty(len(labeled.events) * number_count, np.int64)
    for place, event in enumerate(labeled.events):
        for number in range(number_count):
            band = bucket_of(bits[event, number], 0) + BANDS // 2
            address = address_of(number, labeled.classes[place], band)
            addresses[place * number_count + number] = NO_ADDRESS if math.isnan(values[event, number]) else address
    return addresses


@kernel
def sum_values(values: Floats2, labeled: Labeled, targets: Int32s, target_count: int) -> Floats2:
    """Updates each value's target with it. The targets are in the same order as the addresses."""
    moments = np.zeros((target_count, 3), np.float64)
    number_count = values.shape[1]
    for place, event in enumerate(labeled.events):
        for number in range(number_count):
            target = targets[place * number_count + number]
            if not math.isnan(values[event, number]):
                _write(moments, target, update(_read(moments, target), values[event, number], labeled.weights[place]))
    return moments


@kernel
def readdressed(addresses: Ints, numbers: Ints, classes: Ints) -> Ints:
    """With each number n as `numbers[n]`, and each class c as `classes[c]`."""
    moved = np.empty(len(addresses), np.int64)
    for at, address in enumerate(addresses):
        number = numbers[address // (CLASSES * BANDS)]
        class_index = classes[address // BANDS % CLASSES]
        moved[at] = NO_ADDRESS if class_index == NO_CLASS else address_of(number, class_index, address % BANDS)
    return moved


@kernel
def merge_bands(addresses: Ints, moments: Floats2, factors: Floats, order: Ints) -> tuple[Ints, Floats2]:
    """Merges the moments that have the same address, each times its factor. `order` sorts the addresses."""
    merged_addresses = np.empty(len(order), np.int64)
    merged = np.empty((len(order), 3), np.float64)
    total = Moments(0.0, 0.0, 0.0)
    count = 0
    for rank, at in enumerate(order):
        weight, mean, squares = _read(moments, at)
        total = merge(total, Moments(weight * factors[at], mean, squares * factors[at]))
        if rank + 1 < len(order) and addresses[order[rank + 1]] == addresses[at]:
            continue
        if total.weight > 0 and addresses[at] != NO_ADDRESS:
            merged_addresses[count] = addresses[at]
            _write(merged, count, total)
            count += 1
        total = Moments(0.0, 0.0, 0.0)
    return merged_addresses[:count], merged[:count]


@helper
def _pool(moments: Floats2, start: int, end: int, drops_outliers: bool) -> Moments:
    """Merges the bands from `start` up to `end`. An outlier is a band in a tail, far from those between the tails."""
    total = 0.0
    for at in range(start, end):
        total += moments[at, WEIGHT]

    core = Moments(0.0, 0.0, 0.0)
    core_start = core_end = start
    below = 0.0
    for at in range(start, end):
        if below + moments[at, WEIGHT] <= TAIL_SHARE * total:
            core_start = at + 1
        elif below < (1 - TAIL_SHARE) * total:
            core = merge(core, _read(moments, at))
            core_end = at + 1
        below += moments[at, WEIGHT]

    pooled = Moments(0.0, 0.0, 0.0)
    for at in range(start, end):
        is_near = (moments[at, MEAN] - core.mean) ** 2 * core.weight <= OUTLIER_DEVIATIONS**2 * core.squares
        if core_start <= at < core_end or is_near or not drops_outliers:
            pooled = merge(pooled, _read(moments, at))
    return pooled


@kernel
def pool_bands(addresses: Ints, moments: Floats2, number_count: int, class_count: int, drops_outliers: bool) -> Floats3:
    """The moments of each number in each class, as [number, class, moment]. The addresses are sorted."""
    pooled = np.zeros((number_count, class_count, 3), np.float64)
    start = 0
    for end in range(1, len(addresses) + 1):
        owner = addresses[start] // BANDS
        if end == len(addresses) or addresses[end] // BANDS != owner:
            _write(pooled[owner // CLASSES], owner % CLASSES, _pool(moments, start, end, drops_outliers))
            start = end
    return pooled
