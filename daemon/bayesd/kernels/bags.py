"""A batch's keys, numbered. Segment s of the batch holds the entries from `starts[s]` up to `starts[s + 1]`.

Each event has the same number of segments. An entry is a key's number and, unless `amounts` is empty, its amount.
The events are in order of their tenants, which are the batch's members, and no two members share a number.
"""

import math

from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.kernels.compiled import (
    Flags,
    Floats,
    Floats2,
    Ids,
    Ids2,
    Ints,
    OutFloats,
    OutFloats2,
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
    keys: Ints, ends: Ints, done: int, index: OutIds, distinct: OutInts, ids: OutIds, firsts: OutIds, key_ends: OutInts
) -> int:
    """Numbers the keys from `done` on as they are met, until a member's fill a quarter of `index`. Says how far it got.

    `index` is zeros, and has a power of two of them. An earlier member's slots count as free.
    """
    mask = len(index) - 1
    for member in range(len(ends)):
        first, start = (key_ends[member - 1], ends[member - 1]) if member else (0, 0)
        if ends[member] < done:
            continue
        count = max(key_ends[member], first)
        for number in range(first, count):
            slot = (distinct[number] * MIX >> 32) & mask
            while index[slot] > first:
                slot = (slot + 1) & mask
            index[slot] = number + 1
        for at in range(max(start, done), ends[member]):
            key = keys[uint64(at)]
            slot = (key * MIX >> 32) & mask
            while index[uint64(slot)] > first and distinct[uint64(index[uint64(slot)] - 1)] != key:
                slot = (slot + 1) & mask
            if index[uint64(slot)] <= first:
                if 4 * (count - first) == len(index):
                    key_ends[member] = count
                    return at
                distinct[uint64(count)], firsts[uint64(count)], index[uint64(slot)] = key, at, count + 1
                count += 1
            ids[uint64(at)] = index[uint64(slot)] - 1
        key_ends[member] = count
    return len(keys)


@kernel
def place_keys(firsts: Ids, starts: Ints, segments: int, places: OutInts) -> None:
    """Which of an event's segments each key was first met in."""
    segment = place = 0
    for key in range(len(firsts)):
        while starts[segment + 1] <= firsts[key]:
            segment, place = segment + 1, place + 1 if place + 1 < segments else 0
        places[key] = place


@kernel
def merge_repeats(
    starts: Ints, amounts: Floats, last: OutIds, entries: OutIds, new_starts: OutInts, ids: OutIds, sums: OutFloats
) -> int:
    """Leaves one entry for each key of a segment. `entries` comes with the old entries' keys, and gets their places."""
    count = 0
    for segment in range(len(starts) - 1):
        first = count
        for at in range(starts[segment], starts[segment + 1]):
            key = uint64(entries[uint64(at)])
            is_new = last[key] < first  # with no branch, which would often be guessed wrong
            entry = count if is_new else last[key]
            ids[uint64(count)], sums[uint64(count)] = key, 0.0
            sums[uint64(entry)] += _amount(amounts, at)
            last[key] = entries[uint64(at)] = entry
            count += is_new
        new_starts[segment + 1] = count
    return count


@kernel
def count_as(starts: Ints, amounts: Floats, ways: Ints, counted: OutFloats) -> None:
    """`ways` has one for each of an event's segments. Capped or scaled, no one event outweighs many.

    Capping cuts a term's repeats. Scaling keeps the terms' proportions.
    """
    for segment in range(len(starts) - 1):
        way, start, end = ways[segment % len(ways)], starts[segment], starts[segment + 1]
        own, out = amounts[start:end], counted[start:end]
        if way == PRESENCE:
            for at in range(end - start):  # from zero, which lets the compiler use vectors
                out[at] = 1.0
            continue
        total = largest = 0.0
        for at in range(end - start):
            out[at] = min(own[at], MOST_REPEATS if way == CAPPED else math.inf)
            total, largest = total + out[at], max(largest, out[at])
        if way != OCCURRENCES and (total > MOST_TERMS or largest > MOST_REPEATS):
            for at in range(end - start):
                out[at] *= min(MOST_TERMS / total, MOST_REPEATS / largest)


@kernel
def sum_flagged(starts: Ints, ids: Ids, amounts: Floats, flags: Flags, events: Ints, sums: OutFloats2) -> None:
    """For each segment of these events, the amount of its flagged keys."""
    for place in range(len(events)):
        for part in range(sums.shape[1]):
            segment, count, total = events[place] * sums.shape[1] + part, 0, 0.0
            for at in range(starts[segment], starts[segment + 1]):
                if len(amounts):
                    total += flags[uint64(ids[uint64(at)])] * amounts[uint64(at)]
                else:  # whole numbers add faster
                    count += flags[uint64(ids[uint64(at)])]
            sums[place, part] = total + count


@kernel
def add_terms(
    starts: Ints,
    ids: Ids,
    amounts: Floats,
    factors: Floats2,
    first: int,
    logs: Floats2,
    targets: Ints,
    events: Ints,
    out: OutFloats3,
) -> None:
    """Adds each key's logs, times its segment's factor, to `out[event, the segment's target]`.

    `logs` has the keys from `first` on, and may end before the last.
    """
    segments, width = factors.shape[1], logs.shape[1]
    for place in range(len(events)):
        for part in range(segments):
            segment, factor = events[place] * segments + part, factors[events[place], part]
            into, left, right = out[place, targets[part]], 0.0, 0.0
            for at in range(starts[segment], starts[segment + 1]):
                row = uint64(ids[uint64(at)] - first)
                if row >= uint64(len(logs)):
                    continue
                if width == 2:  # the usual case, in which the sums can stay in registers
                    left += _amount(amounts, at) * logs[row, 0]
                    right += _amount(amounts, at) * logs[row, 1]
                else:
                    own, amount = logs[row], factor * _amount(amounts, at)
                    for label in range(width):
                        into[label] += amount * own[label]
            into[0] += factor * left
            into[1] += factor * right


@kernel
def add_choices(ids: Ids2, logs: Floats2, targets: Ints, events: Ints, out: OutFloats3) -> None:
    """Adds the logs of each of an event's keys to `out[event, the key's target]`."""
    for place in range(len(events)):
        own = ids[events[place]]
        if logs.shape[1] == 2 and out.shape[1] == 1:
            left = right = 0.0
            for key in own:
                left, right = left + logs[uint64(key), 0], right + logs[uint64(key), 1]
            out[place, 0, 0] += left
            out[place, 0, 1] += right
            continue
        for part in range(len(own)):
            row, into = logs[uint64(own[part])], out[place, uint64(targets[part])]
            for label in range(len(row)):
                into[label] += row[label]


@kernel
def entry_margins(
    starts: Ints,
    ids: Ids,
    amounts: Floats,
    factors: Floats2,
    first: int,
    logs: Floats2,
    winners: Ints,
    rivals: Ints,
    margins: OutFloats,
) -> None:
    """What each entry adds to its event's log odds between two classes."""
    for segment in range(len(starts) - 1):
        event, part = divmod(segment, factors.shape[1])
        for at in range(starts[segment], starts[segment + 1]):
            if 0 <= ids[at] - first < len(logs):
                gap = logs[ids[at] - first, winners[event]] - logs[ids[at] - first, rivals[event]]
                margins[at] = gap * factors[event, part] * _amount(amounts, at)


@kernel
def sum_cells(
    starts: Ints,
    ids: Ids,
    amounts: Floats,
    by_class: Ints,
    labels: Ints,
    weights: Floats,
    last: OutIds,
    sizes: OutInts,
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
                sizes[key] += 1
                count += 1
            cell_values[uint64(last[key])] += weights[event] * _amount(amounts, at)
    return count


@kernel
def order_by_key(
    sizes: Ints,
    cell_keys: Ids,
    cell_classes: Ids,
    cell_values: Floats,
    places: OutIds,
    classes: OutInts,
    values: OutFloats,
) -> None:
    """A counting sort."""
    count = 0
    for key in range(len(sizes)):
        places[key], count = count, count + sizes[key]
    for cell in range(len(cell_keys)):
        place = uint64(places[uint64(cell_keys[cell])])
        classes[place], values[place] = cell_classes[cell], cell_values[cell]
        places[uint64(cell_keys[cell])] += 1
