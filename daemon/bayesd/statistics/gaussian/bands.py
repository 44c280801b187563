"""Moments are kept apart for each power of two that a number falls in, which is called its band.

Pooled, the bands give the plain moments. Apart, they let scoring leave an outlier out, and let a correction take
one back without cancelling the other values' digits. An address says whose moments they are: it is
(number × CLASSES + class) × BANDS + band, so that sorting brings the bands of a number and a class together, in order.
"""

import math

import numpy as np

from bayesd.numeric.arrays import Floats2, Floats3, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.floats import bits_of
from bayesd.numeric.numbering import number_keys
from bayesd.statistics.buckets import bucket_of
from bayesd.statistics.protocol import NO_CLASS, Labeled
from bayesd.statistics.welford import MEAN, SQUARES, WEIGHT, Moments, merge, update

CLASSES = 1 << 15
BANDS = 1 << 12  # zero's is in the middle
NO_ADDRESS = -1
PAST_ALL = 1 << 62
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
def sum_values(values: Floats2, places: Ints, labeled: Labeled) -> tuple[Ints, Floats2]:
    """The addresses and moments of the labeled events' numbers. Number n is `values[event, places[n]]`."""
    addresses = np.empty(len(labeled.events) * len(places), np.int64)
    for row, event in enumerate(labeled.events):
        for number, place in enumerate(places):
            band = bucket_of(bits_of(values[event, place]), 0) + BANDS // 2
            addresses[row * len(places) + number] = address_of(number, labeled.classes[row], band)
    targets, firsts = number_keys(addresses)

    moments = np.zeros((len(firsts), 3), np.float64)
    for row, event in enumerate(labeled.events):
        for number, place in enumerate(places):
            target = targets[row * len(places) + number]
            if not math.isnan(values[event, place]):
                _write(moments, target, update(_read(moments, target), values[event, place], labeled.weights[row]))

    count = 0
    for target, first in enumerate(firsts):
        if moments[target, WEIGHT]:
            addresses[count] = addresses[first]
            _write(moments, count, _read(moments, target))
            count += 1
    return addresses[:count].copy(), moments[:count]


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
def merge_bands(
    held_addresses: Ints, held: Floats2, addresses: Ints, moments: Floats2, order: Ints, factor: float
) -> tuple[Ints, Floats2]:
    """The held moments, which are sorted, with the others merged in times the factor. `order` sorts those."""
    merged_addresses = np.empty(len(held) + len(order), np.int64)
    merged = np.empty((len(merged_addresses), 3), np.float64)
    count = next_held = rank = 0
    while next_held < len(held) or rank < len(order):
        held_address = held_addresses[next_held] if next_held < len(held) else PAST_ALL
        address = min(held_address, addresses[order[rank]] if rank < len(order) else PAST_ALL)
        total = Moments(0.0, 0.0, 0.0)
        if held_address == address:
            total = _read(held, next_held)
            next_held += 1
        while rank < len(order) and addresses[order[rank]] == address:
            weight, mean, squares = _read(moments, order[rank])
            total = merge(total, Moments(weight * factor, mean, squares * factor))
            rank += 1
        if total.weight > 0 and address != NO_ADDRESS:
            merged_addresses[count] = address
            _write(merged, count, total)
            count += 1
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
