"""A bag holds the keys of some events, numbered, so that each distinct key is looked up or summed only once."""

from typing import NamedTuple, get_args

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Floats, Int16s, Int32s, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.ranking import order_by
from bayesd.statistics.counts.hash_table import SparseCounts
from bayesd.statistics.counts.specs import Counting
from bayesd.statistics.protocol import Labeled
from bayesd.text.keys import NO_KEY

COUNTINGS = {counting: number for number, counting in enumerate(get_args(Counting))}
OCCURRENCES = COUNTINGS["occurrences"]
CAPPED = COUNTINGS["capped"]
PRESENCE = COUNTINGS["presence"]
EACH_ITEM = len(COUNTINGS)  # the same as occurrences, and quicker where a key seldom comes twice
MOST_TERMS, MOST_REPEATS = 300.0, 10.0  # that a capped or scaled event counts for, in all and of one term
LONGEST_NAME = 100  # that is stored of a term or a category
NO_NAMES = np.zeros(0, np.int64), np.zeros(0, np.uint8)


class Bag(NamedTuple):
    """An *item* is a key where it stands in an event. Segment s has the items from `starts[s]` to `starts[s + 1]`."""

    segments_per_event: int
    starts: Ints
    # By item:
    numbers: Int32s  # its key, as a place in `keys`
    amounts: Floats  # what it counts for. With none at all, each counts for 1.
    # By distinct key:
    keys: Ints
    tables: Int16s
    origins: Int32s  # its first item, which is how it is spelled


class Terms(NamedTuple):
    """Room for the distinct keys of one segment at a time."""

    items: Int32s  # where each first came
    amounts: Floats
    last_segments: Int32s  # by key
    last_places: Int32s  # by key, in `items`


@kernel
def room_for_terms(bag: Bag) -> Terms:
    longest = 0
    for segment in range(len(bag.starts) - 1):
        longest = max(longest, bag.starts[segment + 1] - bag.starts[segment])
    last_segments = np.full(len(bag.keys), -1, np.int32)
    last_places = np.empty(len(bag.keys), np.int32)
    return Terms(np.empty(longest, np.int32), np.empty(longest, np.float64), last_segments, last_places)


@helper
def _sum_repeats(bag: Bag, segment: int, terms: Terms) -> int:
    count = 0
    for item in range(bag.starts[segment], bag.starts[segment + 1]):
        key = uint64(bag.numbers[uint64(item)])
        if terms.last_segments[key] != segment:
            terms.last_segments[key] = segment
            terms.last_places[key] = count
            terms.items[count] = item
            terms.amounts[count] = 0.0
            count += 1
        terms.amounts[uint64(terms.last_places[key])] += bag.amounts[item] if len(bag.amounts) else 1.0
    return count


@helper
def _drop_repeats(bag: Bag, segment: int, terms: Terms) -> int:
    count = 0
    for item in range(bag.starts[segment], bag.starts[segment + 1]):
        # Each item is written, and kept only if it is new. A branch would often be guessed wrong.
        key = uint64(bag.numbers[uint64(item)])
        terms.items[uint64(count)] = item
        count += terms.last_segments[key] != segment
        terms.last_segments[key] = segment
    return count


@helper
def _hold_to_limits(amounts: Floats, counting: int) -> None:
    """Capping cuts a term's repeats. Then all are scaled down alike, so that no one event outweighs many."""
    total = largest = 0.0
    for at in range(len(amounts)):
        if counting == CAPPED:
            amounts[at] = min(amounts[at], MOST_REPEATS)
        total += amounts[at]
        largest = max(largest, amounts[at])
    scale = min(1.0, MOST_TERMS / total, MOST_REPEATS / largest)
    for at in range(len(amounts)):
        amounts[at] *= scale


@helper
def read_terms(bag: Bag, segment: int, counting: int, terms: Terms) -> int:
    """Fills in the segment's distinct keys and what each counts for, and returns their number. Read each just once."""
    if counting == EACH_ITEM:
        count: int = bag.starts[segment + 1] - bag.starts[segment]
        for at in range(count):
            terms.items[at] = bag.starts[segment] + at
    elif counting == PRESENCE:
        count = _drop_repeats(bag, segment, terms)
    else:
        count = _sum_repeats(bag, segment, terms)
        if counting != OCCURRENCES:
            _hold_to_limits(terms.amounts[:count], counting)
        return count
    for at in range(count):
        terms.amounts[at] = 1.0
    return count


def to_counts(bag: Bag, countings: Ints, labeled: Labeled) -> tuple[SparseCounts, Int32s]:
    """The counts that its events teach, with no names, and their keys' origins. `countings` is by segment."""
    keys, tables, origins, sizes, classes, values = _sum_by_key(bag, countings, labeled)
    return SparseCounts(keys, tables, sizes, classes, values, *NO_NAMES), origins


@kernel
def _sum_by_key(bag: Bag, countings: Ints, labeled: Labeled) -> tuple[Ints, Int16s, Int32s, Int16s, Int16s, Floats]:
    """Each key with its table, origin and number of classes, and then each key's classes and counts in turn.

    The events are summed class by class, into one entry for each key and class. The entries are then sorted by key.
    """
    by_class, _ = order_by(labeled.classes.astype(np.int32), labeled.class_count)
    terms = room_for_terms(bag)
    most_entries = min(len(bag.numbers), len(bag.keys) * labeled.class_count)
    entry_keys = np.empty(most_entries, np.int32)
    entry_classes = np.empty(most_entries, np.int16)
    entry_counts = np.empty(most_entries, np.float64)
    last_entries = np.full(len(bag.keys), -1, np.int32)
    entry_count = first_of_class = 0
    label = -1
    for event in by_class:
        if labeled.classes[event] != label:
            label = labeled.classes[event]
            first_of_class = entry_count
        weight = labeled.weights[event]
        for table, counting in enumerate(countings):
            for at in range(read_terms(bag, event * bag.segments_per_event + table, counting, terms)):
                key = uint64(bag.numbers[uint64(terms.items[at])])
                if last_entries[key] < first_of_class:
                    if bag.keys[key] == NO_KEY:
                        continue
                    last_entries[key] = entry_count
                    entry_keys[entry_count] = key
                    entry_classes[entry_count] = label
                    entry_counts[entry_count] = 0.0
                    entry_count += 1
                entry_counts[uint64(last_entries[key])] += weight * terms.amounts[at]

    by_key, sizes = order_by(entry_keys[:entry_count], len(bag.keys))
    classes = np.empty(entry_count, np.int16)
    counts = np.empty(entry_count, np.float64)
    for place, entry in enumerate(by_key):
        classes[place] = entry_classes[uint64(entry)]
        counts[place] = entry_counts[uint64(entry)]

    keys = np.empty(len(sizes), np.int64)
    tables = np.empty(len(sizes), np.int16)
    origins = np.empty(len(sizes), np.int32)
    kept_sizes = np.empty(len(sizes), np.int16)
    kept = 0
    for number, size in enumerate(sizes):
        keys[kept] = bag.keys[number]
        tables[kept] = bag.tables[number]
        origins[kept] = bag.origins[number]
        kept_sizes[kept] = size
        kept += size > 0  # NO_KEY has no entry
    return keys[:kept], tables[:kept], origins[:kept], kept_sizes[:kept], classes, counts
