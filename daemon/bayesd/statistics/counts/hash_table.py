"""A hash table from a key to its counts, which takes memory only for the classes that the key came with.

    slots ─► rows ─► entries      a slot leads to a key's row, and the row to its run of (class, count) entries
                └──► names        and to its spelling, if people read it

Rows are in the order that their keys came. A row's entries have room up to the next power of two, and move to the end
when they outgrow it. Nothing is freed here: the store builds a new table when there is too much waste.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one
from numpy.typing import NDArray

from bayesd.numeric.arrays import ROUNDING, Bytes, Flags, Floats, Floats2, Int16s, Ints, Ints2, UInt32s, padded
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.numbering import GOLDEN_RATIO, hash_slot, next_slot
from bayesd.statistics.protocol import NO_CLASS

ROW = np.dtype([("key", "i8"), ("first", "i4"), ("name", "i4"), ("size", "i2"), ("table", "i2")])
ENTRY = np.dtype([("count", "f8"), ("label", "i2")])
Rows = Annotated[NDArray[Any], 1, ROW]
Entries = Annotated[NDArray[Any], 1, ENTRY]

ROWS, ENTRIES, NAMES = range(3)
NO_ROW = NO_NAME = 0  # the first row and the first byte of the names are never used
END_OF_NAME = 0xFF  # UTF-8 never has this byte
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
    done = 0
    while True:
        done, rows_needed, entries_needed = _add_until_full(table, totals, counts, transfer, done)
        if done == len(counts.keys):
            break
        table = _with_room(table, rows_needed, entries_needed)
    if len(counts.named):
        table = table._replace(names=_grown(table.names, table.used[NAMES] + len(counts.spellings)))
        _add_names(table, counts)
    return table


def _with_room(table: HashTable, rows: int, entries: int) -> HashTable:
    larger = table._replace(rows=_grown(table.rows, rows), entries=_grown(table.entries, entries))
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
def _find_slot(table: HashTable, key: int) -> int:
    """The slot that leads to the key's row, or else the free one where it belongs."""
    slot = hash_slot(key, len(table.slots))
    while table.slots[uint64(slot)]:
        held = table.slots[uint64(slot)]
        if held >> ROW_BITS == _mark(key) and table.rows[uint64(held & ROW_MASK)].key == key:
            break
        slot = next_slot(slot, len(table.slots))
    return slot


@helper
def find_row(table: HashTable, key: int) -> int:
    """NO_ROW if the key has no counts."""
    row: int = table.slots[uint64(_find_slot(table, key))] & ROW_MASK
    return row if table.rows[uint64(row)].size else NO_ROW


@helper
def _room_for(size: int) -> int:
    room = min(size, 1)
    while room < size:
        room *= 2
    return room


@kernel
def _fill_slots(table: HashTable) -> None:
    for row in range(1, table.used[ROWS]):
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
    table.rows[row].key = key
    table.rows[row].table = table_index
    return row


@helper
def _copy_entry(entries: Entries, source: int, target: int) -> None:
    entries[target].label = entries[source].label
    entries[target].count = entries[source].count


@helper
def _append_entry(table: HashTable, row_index: int, label: int, count: float) -> None:
    row = table.rows[row_index]
    if row.size == _room_for(row.size):
        for offset in range(row.size):
            _copy_entry(table.entries, row.first + offset, table.used[ENTRIES] + offset)
        row.first = table.used[ENTRIES]
        table.used[ENTRIES] += _room_for(row.size + 1)
    table.entries[row.first + row.size].label = label
    table.entries[row.first + row.size].count = count
    row.size += 1


@helper
def _add_to_entry(table: HashTable, row_index: int, offset: int, count: float, allows_negative: bool) -> float:
    """Returns what was really added. An entry that is used up is left at zero."""
    entry = table.entries[table.rows[row_index].first + offset]
    if not allows_negative and entry.count + count <= ROUNDING * entry.count:
        count = -entry.count
    entry.count += count
    return count


@helper
def _drop_zeros(table: HashTable, row_index: int, offsets: Ints) -> None:
    """Also sets the offsets of the row's classes back to -1."""
    row = table.rows[row_index]
    kept = 0
    for at in range(row.first, row.first + row.size):
        offsets[table.entries[at].label] = -1
        if table.entries[at].count:
            _copy_entry(table.entries, at, row.first + kept)
            kept += 1
    row.size = kept


@kernel
def _add_until_full(
    table: HashTable, totals: Totals, counts: SparseCounts, transfer: Transfer, done: int
) -> tuple[int, int, int]:
    """Adds the keys from `done` on. Returns how far it got, and how many rows and entries it needs to go on."""
    offsets = np.full(totals.counts.shape[1], -1, np.int64)  # by class, its entry's place in the current row
    end = 0
    for at, key in enumerate(counts.keys):
        start = end
        end += counts.sizes[at]
        if at < done:
            continue
        row = find_row(table, key)
        size_before = table.rows[row].size
        entries_needed = table.used[ENTRIES] + 4 * (size_before + end - start)  # for all the moves that it may take
        if table.used[ROWS] == len(table.rows) or entries_needed > len(table.entries):
            # An empty table is sure to need room for all. In another, many of the keys may be held already.
            keys_left = len(counts.keys) - at if table.used[ROWS] == 1 else (len(counts.keys) - at) // 4 + 1
            rows_needed = table.used[ROWS] + keys_left * (table.used[ROWS] == len(table.rows))
            return at, rows_needed, entries_needed + keys_left * (entries_needed > len(table.entries))

        table_index = transfer.tables[counts.tables[at]]
        for offset in range(size_before):
            offsets[table.entries[table.rows[row].first + offset].label] = offset
        for given in range(start, end):
            label = transfer.classes[counts.classes[given]]
            count = counts.values[given] * transfer.factor
            if label == NO_CLASS:
                continue
            if offsets[label] >= 0:
                totals.counts[table_index, label] += _add_to_entry(
                    table, row, offsets[label], count, transfer.allows_negative
                )
            elif count > 0 or (count < 0 and transfer.allows_negative):
                row = row or _new_row(table, key, table_index)
                offsets[label] = table.rows[row].size
                _append_entry(table, row, label, count)
                totals.counts[table_index, label] += count
        _drop_zeros(table, row, offsets)
        totals.sizes[table_index, ROWS] += (table.rows[row].size > 0) - (size_before > 0)
        totals.sizes[table_index, ENTRIES] += table.rows[row].size - size_before
    return len(counts.keys), 0, 0


@helper
def _copy_name(source: Bytes, start: int, target: Bytes, at: int) -> int:
    """Returns its length, with its end."""
    length = _name_length(source, start)
    for offset in range(length):
        target[at + offset] = source[start + offset]
    return length


@helper
def _name_length(names: Bytes, start: int) -> int:
    length = 1
    while names[start + length - 1] != END_OF_NAME:
        length += 1
    return length


@kernel
def _add_names(table: HashTable, counts: SparseCounts) -> None:
    start = 0
    for at in counts.named:
        row = find_row(table, counts.keys[at])
        if row != NO_ROW and table.rows[row].name == NO_NAME:
            table.rows[row].name = table.used[NAMES]
            table.used[NAMES] += _copy_name(counts.spellings, start, table.names, table.used[NAMES])
        start += _name_length(counts.spellings, start)


@kernel
def find_keys(table: HashTable, keys: Ints) -> tuple[Flags, Flags]:
    """Which of the keys have counts, and which have a name too."""
    is_held = np.empty(len(keys), np.bool_)
    is_named = np.empty(len(keys), np.bool_)
    for at, key in enumerate(keys):
        row = find_row(table, key)
        is_held[at] = row != NO_ROW
        is_named[at] = table.rows[row].name != NO_NAME
    return is_held, is_named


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
            spelled += _copy_name(table.names, row.name, spellings, spelled)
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


def to_spellings(names: list[str]) -> Bytes:
    ended = bytearray([END_OF_NAME]).join([*map(str.encode, names), b""])
    return np.frombuffer(ended, np.uint8)


def names_of(counts: SparseCounts) -> dict[int, str]:
    """By key, of those that are spelled out."""
    spellings = counts.spellings.tobytes().split(bytes([END_OF_NAME]))
    return {key: name.decode(errors="replace") for key, name in zip(counts.keys[counts.named].tolist(), spellings)}
