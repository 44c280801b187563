"""The keys of an event's choices, and their evidence."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one
from numpy.typing import NDArray

from bayesd.numeric.arrays import Flags, Floats, Floats2, Ints, Ints2
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.floats import bits_of
from bayesd.numeric.numbering import FIRST_ROOM, grown, new_numbering, write_numbers
from bayesd.statistics.buckets import bucket_of
from bayesd.statistics.counts.bags import Bag
from bayesd.statistics.counts.combinations import Members, write_combination_keys
from bayesd.statistics.counts.ratios import NO_PARENT, Ratios, key_logs
from bayesd.statistics.protocol import Evidence, add_evidence
from bayesd.text.keys import NO_KEY, name_keys

# What a choice's key is made from.
NAME, BUCKET, HOUR_OF_DAY, DAY_OF_WEEK, COMBINATION = range(5)
HOURS = [f"{hour:02}:00" for hour in range(24)]
WEEKDAYS = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"]  # from 1 January 1970
TIME_KEYS = name_keys(HOURS + WEEKDAYS)
TIME_NAMES = dict(zip(TIME_KEYS.tolist(), HOURS + WEEKDAYS))

EVENTS_AT_ONCE = 56  # so that their keys stay in the CPU's cache

CHOICE = np.dtype(
    [
        ("table_id", "i8"),
        ("source", "i4"),
        ("place", "i4"),  # among an event's names or numbers
        ("precision", "i4"),  # of a bucket
        ("table", "i4"),
        ("column", "i4"),
        ("feature", "i4"),
        ("first_parent", "i4"),  # an earlier choice, or NO_PARENT
        ("second_parent", "i4"),
    ]
)
Choices = Annotated[NDArray[Any], 1, CHOICE]


class ChoiceLayout(NamedTuple):
    choices: Choices  # the single tables', then the pairs', then the cells'
    single_count: int
    members: Members


@helper
def _time_name(source: int, seconds: float) -> int:
    """A time's hour or weekday, as a place in TIME_KEYS."""
    return int(seconds // 3600 % 24) if source == HOUR_OF_DAY else 24 + int(seconds // 86400 % 7)


@helper
def _single_key(choice: Any, numbers: Floats, names: Ints) -> Any:
    if choice.source == NAME:
        key = names[uint64(choice.place)]
        return NO_KEY if key == NO_KEY else key + choice.table_id
    number = numbers[uint64(choice.place)]
    if math.isnan(number):
        return NO_KEY
    if choice.source == BUCKET:
        return bucket_of(bits_of(number), choice.precision) + choice.table_id
    return TIME_KEYS[_time_name(choice.source, number)] + choice.table_id


@helper
def _write_single_keys(
    layout: ChoiceLayout, numbers: Floats2, names: Ints2, events: Ints, their_numbers: Floats2, keys: Ints2
) -> None:
    """It fills in a column of `keys` and of `their_numbers` for each of the events."""
    for column, event in enumerate(events):
        for place in range(len(their_numbers)):
            their_numbers[place, column] = numbers[event, place]
        for choice in range(layout.single_count):
            keys[choice, column] = _single_key(layout.choices[choice], numbers[event], names[event])


@kernel
def bag_of_choices(layout: ChoiceLayout, numbers: Floats2, names: Ints2, events: Ints) -> Bag:
    """Each event has one segment, with an item for each choice. `names` are their keys."""
    width = len(layout.choices)
    at_once = min(len(events), EVENTS_AT_ONCE)
    keys = np.empty((width, at_once), np.int64)
    terms = np.empty((layout.single_count, at_once), np.int64)
    some_numbers = np.empty((numbers.shape[1], at_once), np.float64)
    items = np.empty(len(events) * width, np.int32)
    numbering = new_numbering(min(len(items), FIRST_ROOM))
    count = 0
    for first in range(0, len(events), EVENTS_AT_ONCE):
        some = events[first : first + EVENTS_AT_ONCE]
        _write_single_keys(layout, numbers, names, some, some_numbers, keys)
        write_combination_keys(layout.members, some_numbers, len(some), terms, keys)
        if count + width * len(some) > len(numbering.keys):
            numbering = grown(numbering, count, count + width * len(some))
        for place in range(len(some)):
            count = write_numbers(numbering, count, keys[:, place], items, (first + place) * width)

    origins = numbering.firsts[:count]
    tables = np.empty(count, np.int16)
    for key, origin in enumerate(origins):
        tables[key] = layout.choices[np.uint32(origin) % np.uint32(width)].table
    starts = np.arange(len(events) + 1) * width
    return Bag(int(np.int64(1)), starts, items, np.empty(0, np.float64), numbering.keys[:count], tables, origins)


@helper
def _find_parents(bag: Bag, choices: Choices, parents: Ints2) -> None:
    """A key has the same parents wherever it comes, so they are read where it first came."""
    for key, origin in enumerate(bag.origins):
        index = np.int64(np.uint32(origin) % np.uint32(len(choices)))
        first = choices[index].first_parent
        second = choices[index].second_parent
        parents[key, 0] = NO_PARENT if first == NO_PARENT else bag.numbers[origin - index + first]
        parents[key, 1] = NO_PARENT if second == NO_PARENT else bag.numbers[origin - index + second]


@helper
def _note_familiarity(bag: Bag, is_seen: Flags, layout: ChoiceLayout, evidence: Evidence, event: int) -> None:
    for index in range(layout.single_count):
        choice = layout.choices[index]
        key = uint64(bag.numbers[bag.starts[event] + index])
        if choice.source != BUCKET and bag.keys[key] != NO_KEY:
            evidence.is_known[event] |= is_seen[key]
            if choice.source == NAME:
                evidence.unknown_shares[event, choice.feature] = 0.0 if is_seen[key] else 1.0


@helper
def _add_gaps(bag: Bag, logs: Floats2, choices: Choices, evidence: Evidence, event: int) -> None:
    """With two classes, only the gap between them matters. A group's sum stays in a register while it can."""
    keys = bag.numbers[bag.starts[event] : bag.starts[event + 1]]
    group = 0
    total = 0.0
    for index in range(len(keys)):
        column = uint64(choices[index].column)
        if evidence.groups[column] != group:
            evidence.sums[event, uint64(group), 1] += total
            group = evidence.groups[column]
            total = 0.0
        key = uint64(keys[index])
        total += evidence.factors[column] * (logs[key, 1] - logs[key, 0])
    evidence.sums[event, group, 1] += total


@kernel
def score_choices(
    ratios: Ratios, layout: ChoiceLayout, numbers: Floats2, names: Ints2, events: Ints, evidence: Evidence
) -> None:
    """A key goes to the column of its choice in this event. Two cells can have the same key."""
    bag = bag_of_choices(layout, numbers, names, events)
    parents = np.empty((len(bag.keys), 2), np.int64)
    _find_parents(bag, layout.choices, parents)
    is_seen = np.empty(len(bag.keys), np.bool_)
    logs = key_logs(ratios, bag.keys, bag.tables, parents, is_seen)
    for event in range(len(events)):
        _note_familiarity(bag, is_seen, layout, evidence, event)
        if logs.shape[1] == 2:
            _add_gaps(bag, logs, layout.choices, evidence, event)
            continue
        for index in range(len(layout.choices)):
            key = bag.numbers[bag.starts[event] + index]
            add_evidence(evidence, event, layout.choices[index].column, logs[key], 1.0)
