"""A bag holds a batch's keys, in the form that both scoring and learning read. This also sums one into counts."""

from typing import NamedTuple, get_args

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Floats, Int16s, Int32s, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.numbering import hash_slot, next_slot, number_keys
from bayesd.statistics.counts.hash_table import SparseCounts
from bayesd.statistics.counts.specs import Counting
from bayesd.statistics.protocol import Labeled
from bayesd.text.keys import NO_KEY

COUNTINGS = {counting: number for number, counting in enumerate(get_args(Counting))}
OCCURRENCES, CAPPED, PRESENCE = COUNTINGS["occurrences"], COUNTINGS["capped"], COUNTINGS["presence"]
MOST_TERMS, MOST_REPEATS = 300.0, 10.0  # that a capped or scaled event counts for, in all and of one term
LONGEST_NAME = 100  # that is stored of a term or a category
NO_AMOUNTS = np.zeros(0)
NO_NAMES = np.zeros(0, np.int64), np.zeros(0, np.uint8)


class Bag(NamedTuple):
    """Every event has the same number of segments, and segment s has the keys from `starts[s]` to `starts[s + 1]`."""

    segments_per_event: int
    starts: Ints
    keys: Ints
    amounts: Floats  # how often each came. It may be empty if only presence is counted.


@kernel
def merge_repeats(segments_per_event: int, starts: Ints, keys: Ints, amounts: Floats) -> tuple[Bag, Int32s]:
    """A bag with each key once in a segment, and where in that segment each first stood. It overwrites `keys`.

    With no amounts, each key counts for 1.
    """
    longest = 0
    for segment in range(len(starts) - 1):
        longest = max(longest, starts[segment + 1] - starts[segment])
    slots = np.zeros(8 * min(longest, 512) + 2 * longest + 1, np.int32)  # a merged key's place, plus one
    merged_starts = np.zeros(len(starts), np.int64)
    sums = np.empty(len(keys), np.float64)
    first_places = np.empty(len(keys), np.int32)
    count = 0
    for segment in range(len(starts) - 1):
        first = count  # slots that lead to earlier segments count as free
        for at in range(starts[segment], starts[segment + 1]):
            key = keys[uint64(at)]
            if key == NO_KEY:
                continue
            slot = hash_slot(key, len(slots))
            while slots[uint64(slot)] > first and keys[uint64(slots[uint64(slot)] - 1)] != key:
                slot = next_slot(slot, len(slots))
            amount = amounts[uint64(at)] if len(amounts) else 1.0
            if slots[uint64(slot)] > first:
                sums[uint64(slots[uint64(slot)] - 1)] += amount
            else:
                keys[uint64(count)] = key
                sums[uint64(count)] = amount
                first_places[uint64(count)] = at - starts[segment]
                count += 1
                slots[uint64(slot)] = count
        merged_starts[segment + 1] = count
    return Bag(segments_per_event, merged_starts, keys[:count], sums[:count]), first_places[:count]


@helper
def counted(bag: Bag, at: int, counting: int) -> float:
    """What the key at this place counts for, before its segment is scaled. Capping cuts a term's repeats."""
    if counting == PRESENCE:
        return 1.0
    amount: float = bag.amounts[uint64(at)]
    return min(amount, MOST_REPEATS) if counting == CAPPED else amount


@helper
def segment_scale(bag: Bag, segment: int, counting: int) -> float:
    """What a capped or scaled segment is multiplied by, so that no one event outweighs many."""
    if counting in (OCCURRENCES, PRESENCE):
        return 1.0
    total = largest = 0.0
    for at in range(bag.starts[segment], bag.starts[segment + 1]):
        total += counted(bag, at, counting)
        largest = max(largest, counted(bag, at, counting))
    return min(1.0, MOST_TERMS / total, MOST_REPEATS / largest)


class Segments(NamedTuple):
    """For each of an event's segments."""

    tables: Int16s
    countings: Ints


def count_bag(bag: Bag, segments: Segments, labeled: Labeled) -> tuple[SparseCounts, Ints]:
    """The counts of some events, which are in order, with no names. Also where in the bag each key was first met."""
    start = bag.starts[labeled.events[0] * bag.segments_per_event]
    end = bag.starts[(labeled.events[-1] + 1) * bag.segments_per_event]
    numbers, firsts = number_keys(bag.keys[start:end])
    by_class = labeled.classes.astype(np.int16).argsort(kind="stable")  # short numbers sort faster
    sizes, tables, classes, values = _sum_by_key(bag, segments, labeled, by_class, numbers, len(firsts))
    places = firsts + start
    if not sizes.all():  # NO_KEY, and the keys of unlabeled events that lie between
        held = sizes.nonzero()[0]
        places, tables, sizes = places[held], tables[held], sizes[held]
    return SparseCounts(bag.keys[places], tables, sizes, classes, values, *NO_NAMES), places


@kernel
def _sum_by_key(
    bag: Bag, segments: Segments, labeled: Labeled, by_class: Ints, numbers: Int32s, key_count: int
) -> tuple[Int16s, Int16s, Int16s, Floats]:
    """Each key's number of classes and its table, and then its classes and their counts.

    Events are taken class by class, so a key's entry is complete once its class has changed.
    """
    per_event = bag.segments_per_event
    first = bag.starts[labeled.events[0] * per_event]  # where `numbers` begins
    sizes = np.zeros(key_count, np.int16)
    tables = np.empty(key_count, np.int16)
    last_classes = np.full(key_count, -1, np.int16)
    for place in by_class:
        label = labeled.classes[place]
        for part in range(per_event):
            segment = labeled.events[place] * per_event + part
            for at in range(bag.starts[segment], bag.starts[segment + 1]):
                key = uint64(numbers[uint64(at - first)])
                sizes[key] += last_classes[key] != label and bag.keys[uint64(at)] != NO_KEY
                last_classes[key] = label
                tables[key] = segments.tables[part]

    entries = np.empty(key_count, np.int32)  # each key's current one
    entry_count = 0
    for number in range(key_count):
        entries[number] = entry_count - 1
        entry_count += sizes[number]
        last_classes[number] = -1

    classes = np.empty(entry_count, np.int16)
    values = np.zeros(entry_count, np.float64)
    for place in by_class:
        label = labeled.classes[place]
        for part, counting in enumerate(segments.countings):
            segment = labeled.events[place] * per_event + part
            weight = labeled.weights[place] * segment_scale(bag, segment, counting)
            for at in range(bag.starts[segment], bag.starts[segment + 1]):
                key = uint64(numbers[uint64(at - first)])
                if sizes[key]:
                    entries[key] += last_classes[key] != label
                    last_classes[key] = label
                    classes[uint64(entries[key])] = label
                    values[uint64(entries[key])] += weight * counted(bag, at, counting)
    return sizes, tables, classes, values
