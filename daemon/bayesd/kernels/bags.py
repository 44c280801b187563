"""A batch's keys, numbered. Segment s of the batch holds the entries from `starts[s]` up to `starts[s + 1]`.

Each event has the same number of segments. An entry is a key's number and, unless `amounts` is empty, its amount.
"""

import math

from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.kernels.compiled import (
    Flags,
    Floats,
    Floats2,
    Ids,
    Ints,
    OutFloats,
    OutFloats3,
    OutIds,
    OutInts,
    helper,
    kernel,
)

MIX = 0x9E3779B97F4A7C15 - (1 << 64)
MOST_TERMS, MOST_REPEATS = 300.0, 10.0  # that one event counts for, and one of its terms, once capped
OCCURRENCES, CAPPED, PRESENCE, SCALED = range(4)


@helper
def _amount(amounts: Floats, at: int) -> float:
    return float(amounts[uint64(at)]) if len(amounts) else 1.0


@kernel
def number_keys(
    keys: Ints, done: int, count: int, index: OutIds, distinct: OutInts, ids: OutIds, firsts: OutInts
) -> tuple[int, int]:
    """Numbers the keys from `done` on in the order that they are met, until `distinct` is full. Says how far it got.

    `index` is zeros, and has a power of two of them.
    """
    mask = len(index) - 1
    for number in range(count):
        slot = (distinct[number] * MIX >> 32) & mask
        while index[slot]:
            slot = (slot + 1) & mask
        index[slot] = number + 1
    for at in range(done, len(keys)):
        key = keys[uint64(at)]
        slot = (key * MIX >> 32) & mask
        held = index[uint64(slot)]
        if held and distinct[uint64(held - 1)] == key:
            ids[uint64(at)] = held - 1
            continue
        while index[slot] and distinct[index[slot] - 1] != key:
            slot = (slot + 1) & mask
        if not index[slot]:
            if count == len(distinct):
                return at, count
            distinct[count], firsts[count], index[slot] = key, at, count + 1
            count += 1
        ids[at] = index[slot] - 1
    return len(keys), count


@kernel
def find_leaders(starts: Ints, ids: Ids, last: OutIds, leaders: OutIds) -> None:
    """For each entry, the first in its segment with the same key."""
    for segment in range(len(starts) - 1):
        start = starts[segment]
        for at in range(start, starts[segment + 1]):
            key = uint64(ids[uint64(at)])
            last[key] = leaders[uint64(at)] = last[key] if last[key] >= start else at


@kernel
def count_as(starts: Ints, leaders: Ids, amounts: Floats, ways: Ints, counted: OutFloats) -> None:
    """`ways` has one for each of an event's segments. Capped or scaled, no one event outweighs many.

    Capping cuts a term's repeats. Scaling keeps the terms' proportions.
    """
    for segment in range(len(starts) - 1):
        way, start, end = ways[segment % len(ways)], starts[segment], starts[segment + 1]
        if way == PRESENCE:
            own, out = leaders[start:end], counted[start:end]
            for at in range(end - start):  # from zero, which lets the compiler use vectors
                out[at] = own[at] == start + at
            continue
        total = largest = 0.0
        for at in range(start, end):
            counted[at] = 0.0
            held = counted[leaders[at]]
            counted[leaders[at]] = min(held + _amount(amounts, at), MOST_REPEATS if way == CAPPED else math.inf)
            total, largest = total + counted[leaders[at]] - held, max(largest, counted[leaders[at]])
        if way != OCCURRENCES and (total > MOST_TERMS or largest > MOST_REPEATS):
            for at in range(start, end):
                counted[at] *= min(MOST_TERMS / total, MOST_REPEATS / largest)


@kernel
def sum_flagged(starts: Ints, ids: Ids, amounts: Floats, flags: Flags, sums: OutFloats) -> None:
    """For each segment, the amount of its flagged keys."""
    for segment in range(len(sums)):
        total = 0.0
        for at in range(starts[segment], starts[segment + 1]):
            total += flags[uint64(ids[uint64(at)])] * _amount(amounts, at)
        sums[segment] = total


@kernel
def add_evidence(
    starts: Ints,
    ids: Ids,
    amounts: Floats,
    factors: Floats2,
    logs: Floats2,
    rows: Ids,
    targets: Ints,
    events: Ints,
    out: OutFloats3,
) -> None:
    """Adds each key's row of `logs`, times its segment's factor, to `out[event, the row's target]`. Row 0 is zeros."""
    segments, width = factors.shape[1], logs.shape[1]
    for place in range(len(events)):
        for part in range(segments):
            segment, factor = events[place] * segments + part, factors[events[place], part]
            if width == 2 and out.shape[1] == 1:  # the usual case, in which the sums can stay in registers
                first, second = 0.0, 0.0
                for at in range(starts[segment], starts[segment + 1]):
                    row = uint64(rows[uint64(ids[uint64(at)])])
                    first += _amount(amounts, at) * logs[row, 0]
                    second += _amount(amounts, at) * logs[row, 1]
                out[place, 0, 0] += factor * first
                out[place, 0, 1] += factor * second
                continue
            for at in range(starts[segment], starts[segment + 1]):
                row, amount = uint64(rows[ids[at]]), factor * _amount(amounts, at)
                if row and amount:
                    own, into = logs[row], out[place, targets[row]]
                    for label in range(width):
                        into[label] += amount * own[label]


@kernel
def entry_margins(
    starts: Ints,
    ids: Ids,
    amounts: Floats,
    factors: Floats2,
    logs: Floats2,
    rows: Ids,
    winners: Ints,
    rivals: Ints,
    margins: OutFloats,
) -> None:
    """What each entry adds to its event's log odds between two classes."""
    for segment in range(len(starts) - 1):
        event, part = divmod(segment, factors.shape[1])
        for at in range(starts[segment], starts[segment + 1]):
            gap = logs[rows[ids[at]], winners[event]] - logs[rows[ids[at]], rivals[event]]
            margins[at] = gap * factors[event, part] * _amount(amounts, at)


@kernel
def sum_cells(
    starts: Ints,
    ids: Ids,
    amounts: Floats,
    by_class: Ints,
    labels: Ints,
    weights: Floats,
    last: OutInts,
    cell_keys: OutIds,
    cell_classes: OutIds,
    cell_values: OutFloats,
) -> int:
    """Sums the entries for each key and class. `by_class` lists the events in order of their labels."""
    segments, count, first, previous = (len(starts) - 1) // len(labels), 0, 0, -1
    for event in by_class:
        if labels[event] != previous:
            first, previous = count, labels[event]
        for at in range(starts[event * segments], starts[(event + 1) * segments]):
            key = uint64(ids[uint64(at)])
            if last[key] < first:
                last[key], cell_keys[count], cell_classes[count], cell_values[count] = count, key, previous, 0.0
                count += 1
            cell_values[uint64(last[key])] += weights[event] * _amount(amounts, at)
    return count


@kernel
def order_by_key(cell_keys: Ids, places: OutInts, order: OutInts) -> None:
    """A counting sort. `places` comes with where each key's cells begin."""
    for cell in range(len(cell_keys)):
        order[places[cell_keys[cell]]] = cell
        places[cell_keys[cell]] += 1
