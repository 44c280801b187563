"""A bag holds the keys of some events, numbered, so that each distinct key is looked up or summed only once."""

from typing import NamedTuple, get_args

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Floats, Int16s, Int32s, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.numbering import number_keys
from bayesd.statistics.counts.hash_table import SparseCounts
from bayesd.statistics.counts.specs import Counting
from bayesd.statistics.protocol import Labeled
from bayesd.text.keys import NO_KEY

COUNTINGS = {counting: number for number, counting in enumerate(get_args(Counting))}
OCCURRENCES = COUNTINGS["occurrences"]
CAPPED = COUNTINGS["capped"]
PRESENCE = COUNTINGS["presence"]
MOST_TERMS, MOST_REPEATS = 300.0, 10.0  # that a capped or scaled event counts for, in all and of one term
LONGEST_NAME = 100  # that is stored of a term or a category
NO_AMOUNTS = np.zeros(0)
NO_NAMES = np.zeros(0, np.int64), np.zeros(0, np.uint8)


class Items(NamedTuple):
    """Every event has the same number of segments, and segment s has the items from `starts[s]` to `starts[s + 1]`."""

    segments_per_event: int
    starts: Ints
    numbers: Int32s  # each item's key, as a place in the bag's keys
    amounts: Floats  # how often it came. They may be left out where only presence is counted.


class Bag(NamedTuple):
    items: Items
    # By distinct key:
    keys: Ints
    tables: Int16s
    origins: Int32s  # where it first came among the keys that the batch gave, which is how it is spelled

    @property
    def event_count(self) -> int:
        return (len(self.items.starts) - 1) // self.items.segments_per_event

    def of_events(self, events: Ints) -> "Bag":
        """With only these events, which are in order, and only their keys."""
        if len(events) == self.event_count:
            return self
        items = _items_of(self.items, events)
        numbers, firsts = number_keys(items.numbers.astype(np.int64))
        kept = items.numbers.take(firsts)
        return Bag(
            items._replace(numbers=numbers), self.keys.take(kept), self.tables.take(kept), self.origins.take(kept)
        )

    def to_counts(self, countings: Ints, labeled: Labeled) -> tuple[SparseCounts, Int32s]:
        """The counts that its events teach, with no names, and their keys' origins. `countings` is by table."""
        by_class = labeled.classes.astype(np.int16).argsort(kind="stable")  # short numbers sort faster
        sizes, classes, values = _sum_by_key(self, countings, labeled, by_class)
        held = slice(None) if sizes.all() else sizes.nonzero()[0]
        counts = SparseCounts(self.keys[held], self.tables[held], sizes[held], classes, values, *NO_NAMES)
        return counts, self.origins[held]


def bag_of_terms(table_count: int, starts: Ints, keys: Ints, amounts: Floats = NO_AMOUNTS) -> Bag:
    """Each event has a segment for each table. With no amounts, each key counts for 1."""
    numbers, origins = number_keys(keys)
    distinct = keys.take(origins)
    items, tables = _merge_repeats(Items(table_count, starts, numbers, amounts), distinct)
    return Bag(items, distinct, tables, origins)


def bag_of_choices(tables: Int16s, keys: Ints) -> Bag:
    """Each event has one segment, with a key for each of `tables` in turn."""
    numbers, origins = number_keys(keys)
    items = Items(1, np.arange(0, len(keys) + 1, len(tables)), numbers, NO_AMOUNTS)
    return Bag(items, keys.take(origins), tables.take(origins % len(tables)), origins)


@kernel
def _merge_repeats(given: Items, keys: Ints) -> tuple[Items, Int16s]:
    """Leaves one item for each key of a segment, in place of the given ones. Also returns each key's table."""
    numbers = given.numbers
    starts = np.zeros(len(given.starts), np.int64)
    amounts = np.empty(len(numbers), np.float64)
    tables = np.empty(len(keys), np.int16)
    last_items = np.full(len(keys), -1, np.int32)
    count = 0
    for segment in range(len(starts) - 1):
        table = segment % given.segments_per_event
        for at in range(given.starts[segment], given.starts[segment + 1]):
            key = uint64(numbers[uint64(at)])
            if keys[key] == NO_KEY:
                tables[key] = 0
                continue
            # A new item is always written, and kept only if it is needed. A branch would often be guessed wrong.
            is_new = last_items[key] < starts[segment]
            item = count if is_new else last_items[key]
            numbers[uint64(count)] = key
            amounts[uint64(count)] = 0.0
            amounts[uint64(item)] += given.amounts[uint64(at)] if len(given.amounts) else 1.0
            last_items[key] = item
            tables[key] = table
            count += is_new
        starts[segment + 1] = count
    return Items(given.segments_per_event, starts, numbers[:count], amounts[:count]), tables


@kernel
def _items_of(items: Items, events: Ints) -> Items:
    per_event = items.segments_per_event
    starts = np.zeros(len(events) * per_event + 1, np.int64)
    for segment in range(len(starts) - 1):
        source = events[segment // per_event] * per_event + segment % per_event
        starts[segment + 1] = starts[segment] + items.starts[source + 1] - items.starts[source]
    numbers = np.empty(starts[-1], np.int32)
    amounts = np.empty(starts[-1] if len(items.amounts) else 0, np.float64)
    for place, event in enumerate(events):
        shift = items.starts[event * per_event] - starts[place * per_event]
        for at in range(starts[place * per_event], starts[(place + 1) * per_event]):
            numbers[uint64(at)] = items.numbers[uint64(at + shift)]
            if len(amounts):
                amounts[uint64(at)] = items.amounts[uint64(at + shift)]
    return Items(per_event, starts, numbers, amounts)


@helper
def counted(items: Items, at: int, counting: int) -> float:
    """What an item counts for, before its segment is scaled. Capping cuts a term's repeats."""
    if counting == PRESENCE:
        return 1.0
    amount: float = items.amounts[uint64(at)]
    return min(amount, MOST_REPEATS) if counting == CAPPED else amount


@helper
def segment_scale(items: Items, segment: int, counting: int) -> float:
    """What a capped or scaled segment is multiplied by, so that no one event outweighs many."""
    if counting in (OCCURRENCES, PRESENCE):
        return 1.0
    total = largest = 0.0
    for at in range(items.starts[segment], items.starts[segment + 1]):
        total += counted(items, at, counting)
        largest = max(largest, counted(items, at, counting))
    return min(1.0, MOST_TERMS / total, MOST_REPEATS / largest)


@kernel
def _sum_by_key(bag: Bag, countings: Ints, labeled: Labeled, by_class: Ints) -> tuple[Int16s, Int16s, Floats]:
    """Each key's number of classes, and then each key's classes and counts in turn.

    The events are summed class by class, into one entry for each key and class. The entries are then sorted by key.
    """
    items = bag.items
    entry_keys = np.empty(len(items.numbers), np.int32)
    entry_classes = np.empty(len(items.numbers), np.int16)
    entry_counts = np.empty(len(items.numbers), np.float64)
    last_entries = np.full(len(bag.keys), -1, np.int32)
    entry_count = first_of_class = 0
    label = -1
    for event in by_class:
        if labeled.classes[event] != label:
            label = labeled.classes[event]
            first_of_class = entry_count
        for table, counting in enumerate(countings):
            segment = event * items.segments_per_event + table
            weight = labeled.weights[event] * segment_scale(items, segment, counting)
            for at in range(items.starts[segment], items.starts[segment + 1]):
                key = uint64(items.numbers[uint64(at)])
                if last_entries[key] < first_of_class:
                    if bag.keys[key] == NO_KEY:
                        continue
                    last_entries[key] = entry_count
                    entry_keys[entry_count] = key
                    entry_classes[entry_count] = label
                    entry_counts[entry_count] = 0.0
                    entry_count += 1
                entry_counts[uint64(last_entries[key])] += weight * counted(items, at, counting)

    sizes = np.zeros(len(bag.keys), np.int16)
    for entry in range(entry_count):
        sizes[uint64(entry_keys[entry])] += 1
    next_places = np.empty(len(sizes), np.int32)
    place = 0
    for number in range(len(sizes)):
        next_places[number] = place
        place += sizes[number]
    classes = np.empty(entry_count, np.int16)
    counts = np.empty(entry_count, np.float64)
    for entry in range(entry_count):
        key = uint64(entry_keys[entry])
        classes[uint64(next_places[key])] = entry_classes[entry]
        counts[uint64(next_places[key])] = entry_counts[entry]
        next_places[key] += 1
    return sizes, classes, counts
