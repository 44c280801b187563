"""A hash table from a key to its counts, which takes memory only for the classes that the key came with.

    slots ─► rows ─► entries      a slot leads to a key's row, and the row to its run of (class, count) entries
                └──► names        and to its spelling, if people read it

Rows are in the order that their keys came. A row's entries have room up to the next power of two, and move to the end
when they outgrow it. Nothing is freed here: the store builds a new table when there is too much waste.
"""

from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one
from numpy.typing import NDArray

from bayesd.numeric.arrays import ROUNDING, Bytes, Flags, Floats, Floats2, Int16s, Int32s, Ints, Ints2, UInt32s, padded
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.numbering import GOLDEN_RATIO, hash_slot, next_slot
from bayesd.numeric.prefetch import AHEAD, prefetch
from bayesd.statistics.counts.spellings import END_OF_NAME, copy_name, name_length
from bayesd.statistics.protocol import NO_CLASS

ROW = np.dtype([("key", "i8"), ("first", "i4"), ("name", "i4"), ("size", "i2"), ("table", "i2")])
ENTRY = np.dtype([("count", "f8"), ("label", "i2")])
Rows = Annotated[NDArray[Any], 1, ROW]
Entries = Annotated[NDArray[Any], 1, ENTRY]

ROWS, ENTRIES, NAMES = range(3)
NO_ROW = NO_NAME = 0  # the first row and the first byte of the names are never used
ROW_BITS = 28  # of a slot. The other four are of the key's hash, which spares most looks at the wrong row.
ROW_MASK = (1 << ROW_BITS) - 1
SLOTS_PER_ROW = 1.4
LARGE = 1 << 16  # a larger array grows in larger steps, since room that is never written takes no memory


class HashTable(NamedTuple):
    slots: UInt32s
    rows: Rows
    entries: Entries
    names: Bytes
    used: Ints  # how much of the rows, the entries and the names


class Readable(Protocol):
    """As much of a hash table as finding a key's counts takes."""

    @property
    def slots(self) -> UInt32s: ...
    @property
    def rows(self) -> Rows: ...
    @property
    def entries(self) -> Entries: ...


class SparseCounts(NamedTuple):
    """Counts in the form that travels. Key k is of `tables[k]`, and has the next `sizes[k]` classes and values."""

    keys: Ints
    tables: Int16s
    sizes: Int16s
    classes: Int16s
    values: Floats
    named: Ints  # the places in `keys` of those that are spelled out
    spellings: Bytes  # of those, each followed by END_OF_NAME


class Transfer(NamedTuple):
    """How sparse counts go into a hash table."""

    tables: Ints  # for each of their tables, its index here
    classes: Ints  # the same for classes, or NO_CLASS
    factor: float
    allows_negative: bool  # otherwise a count stops at zero


class Totals(NamedTuple):
    counts: Floats2  # [table, class]
    sizes: Ints2  # [table, ROWS | ENTRIES]: how many hold a count


def empty_table() -> HashTable:
    used = np.array([1, 0, 1])
    return HashTable(np.zeros(1, np.uint32), np.zeros(1, ROW), np.zeros(0, ENTRY), np.zeros(1, np.uint8), used)


def add_counts(table: HashTable, totals: Totals, counts: SparseCounts, transfer: Transfer) -> HashTable:
    """Returns the table, which has new arrays if it had to grow."""
    rows, needed = _rows_and_room(table, counts)
    table = _with_room(table, *needed)
    done = 0
    while True:
        done, entries_needed = _add_until_full(table, totals, counts, transfer, rows, done)
        if done == len(rows):
            break
        table = table._replace(entries=_grown(table.entries, entries_needed))
    if len(counts.named):
        _add_names(table, counts, rows)
    return table


def _with_room(table: HashTable, rows: int, entries: int, names: int) -> HashTable:
    if rows <= len(table.rows) and entries <= len(table.entries) and names <= len(table.names):
        return table
    arrays = _grown(table.rows, rows), _grown(table.entries, entries), _grown(table.names, names)
    larger = HashTable(table.slots, *arrays, table.used)
    if larger.rows is not table.rows:
        larger = larger._replace(slots=np.zeros(int(len(larger.rows) * SLOTS_PER_ROW) + 1, np.uint32))
        _fill_slots(larger)
    return larger


def _grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    if size <= len(array):
        return array
    growth = 1.5 if len(array) > LARGE else 1.2
    return padded(array, max(size, int(len(array) * growth)))


@helper
def _mark(key: int) -> int:
    return (key * GOLDEN_RATIO >> ROW_BITS) & 15


@helper
def _find_slot(table: Readable, key: int) -> int:
    """The slot that leads to the key's row, or else the free one where it belongs."""
    slot = hash_slot(key, len(table.slots))
    while table.slots[uint64(slot)]:
        held = table.slots[uint64(slot)]
        if held >> ROW_BITS == _mark(key) and table.rows[uint64(held & ROW_MASK)].key == key:
            break
        slot = next_slot(slot, len(table.slots))
    return slot


@helper
def find_row(table: Readable, key: int) -> int:
    """NO_ROW if the key has no counts."""
    row: int = table.slots[uint64(_find_slot(table, key))] & ROW_MASK
    return row if table.rows[uint64(row)].size else NO_ROW


@helper
def look_up(table: Readable, keys: Ints, rows: Int32s) -> None:
    """Fills in each key's row."""
    for at in range(len(keys)):
        if at + 2 * AHEAD < len(keys):
            prefetch(table.slots, hash_slot(keys[uint64(at + 2 * AHEAD)], len(table.slots)))
            nearer = hash_slot(keys[uint64(at + AHEAD)], len(table.slots))
            prefetch(table.rows, table.slots[uint64(nearer)] & ROW_MASK)
        rows[at] = find_row(table, keys[at])


@kernel
def find_rows(table: HashTable, keys: Ints) -> Int32s:
    rows = np.empty(len(keys), np.int32)
    look_up(table, keys, rows)
    return rows


@helper
def prefetch_entries(table: Readable, rows: Int32s, at: int) -> None:
    """For a loop over these rows that has reached `at`."""
    if at + 2 * AHEAD < len(rows):
        prefetch(table.rows, rows[uint64(at + 2 * AHEAD)])
        prefetch(table.entries, table.rows[uint64(rows[uint64(at + AHEAD)])].first)


@helper
def _room_for(size: int) -> int:
    room = min(size, 1)
    while room < size:
        room *= 2
    return room


@kernel
def _rows_and_room(table: HashTable, counts: SparseCounts) -> tuple[Int32s, tuple[int, int, int]]:
    """Each key's row, and the rows, entries and names that will be in use once those with none have one."""
    rows = np.empty(len(counts.keys), np.int32)
    look_up(table, counts.keys, rows)
    row_count = table.used[ROWS]
    entry_count = table.used[ENTRIES]
    for at in range(len(rows)):
        if rows[at] == NO_ROW:
            row_count += 1
            entry_count += _room_for(counts.sizes[at])
    return rows, (row_count, entry_count, table.used[NAMES] + len(counts.spellings))


@kernel
def have_names(table: HashTable, keys: Ints) -> Flags:
    are_named = np.empty(len(keys), np.bool_)
    for at, key in enumerate(keys):
        are_named[at] = table.rows[find_row(table, key)].name != NO_NAME
    return are_named


@kernel
def _fill_slots(table: HashTable) -> None:
    for row in range(1, table.used[ROWS]):
        if row + AHEAD < table.used[ROWS]:
            prefetch(table.slots, hash_slot(table.rows[row + AHEAD].key, len(table.slots)))
        if table.rows[row].size:
            key = table.rows[row].key
            slot = hash_slot(key, len(table.slots))
            while table.slots[uint64(slot)]:
                slot = next_slot(slot, len(table.slots))
            table.slots[uint64(slot)] = row | _mark(key) << ROW_BITS


@helper
def _new_row(table: HashTable, key: int, table_index: int) -> int:
    """A key that was emptied gets a new row too, as it would in a replica that has dropped the old one."""
    row: int = table.used[ROWS]
    table.used[ROWS] += 1
    table.slots[uint64(_find_slot(table, key))] = row | _mark(key) << ROW_BITS
    table.rows[uint64(row)].key = key
    table.rows[uint64(row)].table = table_index
    return row


@helper
def _set_entry(entries: Entries, at: int, label: int, count: float) -> None:
    entries[uint64(at)].label = label
    entries[uint64(at)].count = count


@helper
def _spread_out(table: HashTable, row_index: int, by_class: Floats, classes: Ints) -> int:
    """Puts a row's counts in their classes' places, and lists those classes. Returns how many they are."""
    row = table.rows[uint64(row_index)]
    for offset in range(row.size):
        entry = table.entries[uint64(row.first + offset)]
        classes[offset] = entry.label
        by_class[uint64(entry.label)] = entry.count
    return row.size  # type: ignore[no-any-return]


@helper
def _gather_in(table: HashTable, row_index: int, by_class: Floats, classes: Ints) -> None:
    """The reverse of `_spread_out`, which also clears the counts. The row moves if it has outgrown its room."""
    row = table.rows[uint64(row_index)]
    if len(classes) > _room_for(row.size):
        row.first = table.used[ENTRIES]
        table.used[ENTRIES] += _room_for(len(classes))
    size = 0
    for label in classes:
        if by_class[uint64(label)]:
            _set_entry(table.entries, row.first + size, label, by_class[uint64(label)])
            by_class[uint64(label)] = 0.0
            size += 1
    row.size = size


@kernel
def _add_until_full(
    table: HashTable, totals: Totals, counts: SparseCounts, transfer: Transfer, rows: Int32s, done: int
) -> tuple[int, int]:
    """Adds the keys from `done` on, and notes new ones' rows. Returns where it stopped, and the room it needs."""
    by_class = np.zeros(totals.counts.shape[1], np.float64)
    classes = np.empty(2 * len(by_class), np.int64)  # that the current row has
    end = 0
    for at in range(len(rows)):
        start = end
        end += counts.sizes[at]
        if at < done:
            continue
        prefetch_entries(table, rows, at)
        if at + AHEAD < len(rows) and rows[at + AHEAD] == NO_ROW:
            prefetch(table.slots, hash_slot(counts.keys[at + AHEAD], len(table.slots)))
        table_index = transfer.tables[counts.tables[at]]
        row = rows[at]
        if row == NO_ROW:
            row = find_row(table, counts.keys[at])  # the same key may have come earlier in this record
        size_before = table.rows[uint64(row)].size
        entries_needed = table.used[ENTRIES] + _room_for(min(size_before + end - start, len(classes)))
        if entries_needed > len(table.entries):
            return at, entries_needed

        class_count = _spread_out(table, row, by_class, classes)
        for given in range(start, end):
            label = transfer.classes[uint64(counts.classes[uint64(given)])]
            if label == NO_CLASS:
                continue
            before = by_class[uint64(label)]
            after = before + counts.values[uint64(given)] * transfer.factor
            if after <= ROUNDING * before and not transfer.allows_negative:
                after = 0.0
            if after and not before:
                classes[class_count] = label
                class_count += 1
            by_class[uint64(label)] = after
            totals.counts[table_index, label] += after - before
        if not class_count:
            continue
        if row == NO_ROW:
            row = _new_row(table, counts.keys[at], table_index)
        rows[at] = row
        _gather_in(table, row, by_class, classes[:class_count])
        size = table.rows[uint64(row)].size
        totals.sizes[table_index, ROWS] += (size > 0) - (size_before > 0)
        totals.sizes[table_index, ENTRIES] += size - size_before
    return len(rows), 0


@kernel
def _add_names(table: HashTable, counts: SparseCounts, rows: Int32s) -> None:
    start = 0
    for at in counts.named:
        row = rows[at]
        if row != NO_ROW and table.rows[row].name == NO_NAME:
            table.rows[row].name = table.used[NAMES]
            table.used[NAMES] += copy_name(counts.spellings, start, table.names, table.used[NAMES])
        start += name_length(counts.spellings, start)


@kernel
def copy_rows(table: HashTable, rows: Ints) -> SparseCounts:
    entry_count = name_count = 0
    for row_index in rows:
        entry_count += table.rows[row_index].size
        name_count += table.rows[row_index].name != NO_NAME
    keys = np.empty(len(rows), np.int64)
    tables = np.empty(len(rows), np.int16)
    sizes = np.empty(len(rows), np.int16)
    classes = np.empty(entry_count, np.int16)
    values = np.empty(entry_count, np.float64)
    named = np.empty(name_count, np.int64)
    spellings = np.empty(table.used[NAMES], np.uint8)

    entry_count = name_count = spelled = 0
    for at, row_index in enumerate(rows):
        row = table.rows[row_index]
        keys[at] = row.key
        tables[at] = row.table
        sizes[at] = row.size
        for entry in range(row.first, row.first + row.size):
            classes[entry_count] = table.entries[entry].label
            values[entry_count] = table.entries[entry].count
            entry_count += 1
        if row.name != NO_NAME:
            named[name_count] = at
            name_count += 1
            spelled += copy_name(table.names, row.name, spellings, spelled)
    return SparseCounts(keys, tables, sizes, classes, values, named, spellings[:spelled])


@kernel
def row_totals(table: HashTable, rows: Ints) -> Floats:
    """The sum of each row's counts."""
    totals = np.zeros(len(rows), np.float64)
    for at, row_index in enumerate(rows):
        row = table.rows[row_index]
        for entry in range(row.first, row.first + row.size):
            totals[at] += table.entries[entry].count
    return totals


def names_of(counts: SparseCounts) -> dict[int, str]:
    """By key, of those that are spelled out."""
    spellings = counts.spellings.tobytes().split(bytes([END_OF_NAME]))
    return {key: name.decode(errors="replace") for key, name in zip(counts.keys[counts.named].tolist(), spellings)}
