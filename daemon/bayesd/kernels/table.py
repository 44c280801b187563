"""Sparse rows of counts, found by tenant and key.

Each tenant has its own region of an open-addressing index, so no key can reach another tenant's row. A slot holds a
row's number and four bits of its hash. Row 0 is empty, and answers for unknown keys.

Most keys come with one class, whose `label` and `count` are in the row itself. With more classes, `label` is minus
their number and `count` is where their cells begin. A row's cells have room up to the next power of two.
"""

from typing import Annotated, Any

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one
from numpy.typing import NDArray

from bayesd.kernels.compiled import (
    Codes,
    Floats,
    Ids,
    Ints,
    Ints2,
    OutCodes,
    OutFloats,
    OutFloats2,
    OutIds,
    OutIds2,
    OutInts,
    OutInts2,
    OutInts3,
    helper,
    kernel,
    records,
)

ROW = np.dtype([("key", "i8"), ("count", "f8"), ("table", "u2"), ("label", "i2"), ("named", "?")])
CELL = np.dtype([("count", "f8"), ("label", "i2")])
Rows = Annotated[NDArray[Any], records(ROW)]
CellPool = Annotated[NDArray[Any], records(CELL)]

EMPTY = -1  # as a row's label
START, SIZE, TAKEN = range(3)  # of a region
KEYS, CELLS = range(2)
ROW_BITS = 28
ROW_MASK = (1 << ROW_BITS) - 1
MIX = 0x9E3779B97F4A7C15 - (1 << 64)
AHEAD = 128  # keys whose memory is fetched together
ROUNDING = 1e-10  # what is left of a sum after its own terms are subtracted, relative to the sum


@helper
def _home(key: int, size: int) -> int:
    return (key * MIX >> 32 & 0xFFFFFFFF) * size >> 32


@helper
def _mark(key: int) -> int:
    return key * MIX >> ROW_BITS & 15


@helper
def _marked_slot(region: Codes, slot: int, key: int) -> int:
    """The next that is free or has the key's mark."""
    while region[uint64(slot)] and region[uint64(slot)] >> ROW_BITS != _mark(key):
        slot = slot + 1 if slot + 1 < len(region) else 0
    return slot


@helper
def _slot(region: Codes, rows: Rows, key: int) -> int:
    slot = _marked_slot(region, _home(key, len(region)), key)
    while region[slot] and rows[region[slot] & ROW_MASK].key != key:
        slot = _marked_slot(region, slot + 1 if slot + 1 < len(region) else 0, key)
    return slot


@helper
def _size(label: int) -> int:
    return 1 if label >= 0 else 0 if label == EMPTY else -label


@helper
def _room(size: int) -> int:
    room = 1
    while room < size:
        room *= 2
    return room


@helper
def _find(region: Codes, rows: Rows, keys: Ints, found: OutIds) -> None:
    """In short loops, so that the waits for memory overlap."""
    for at in range(len(keys)):
        found[at] = region[uint64(_home(keys[at], len(region)))]
    for at in range(len(keys)):
        found[at] = region[uint64(_marked_slot(region, _home(keys[at], len(region)), keys[at]))] & ROW_MASK
    for at in range(len(keys)):
        row = rows[uint64(found[at])]
        found[at] *= 1 - 2 * ((row.key != keys[at]) | (row.label == EMPTY))
    for at in range(len(keys)):
        if found[at] < 0:  # an emptied row, or another key with the same mark
            number = region[_slot(region, rows, keys[at])] & ROW_MASK
            found[at] = number if rows[number].label != EMPTY else 0


@helper
def _fetch_cells(rows: Rows, cells: CellPool, found: Ids, scratch: OutIds) -> None:
    for at in range(len(found)):
        row = rows[uint64(found[at])]
        scratch[at] = cells[uint64(row.count * (row.label < EMPTY))].label


@kernel
def find(index: Codes, regions: Ints2, rows: Rows, tenants: Ints, ends: Ints, keys: Ints, found: OutIds) -> None:
    """The keys before `ends[0]` are of `tenants[0]`, and so on."""
    for member in range(len(tenants)):
        region = index[regions[tenants[member], START] :][: regions[tenants[member], SIZE]]
        for first in range(ends[member - 1] if member else 0, ends[member], AHEAD):
            _find(region, rows, keys[first : min(first + AHEAD, ends[member])], found[first:])


@kernel
def gather(
    index: Codes,
    regions: Ints2,
    rows: Rows,
    cells: CellPool,
    tenants: Ints,
    ends: Ints,
    keys: Ints,
    scales: Floats,
    scratch: OutIds2,
    counts: OutFloats2,
) -> None:
    """Adds to dense counts, as [key, class]. What nearly cancels becomes zero."""
    for member in range(len(tenants)):
        region = index[regions[tenants[member], START] :][: regions[tenants[member], SIZE]]
        for first in range(ends[member - 1] if member else 0, ends[member], AHEAD):
            found = scratch[0, : min(AHEAD, ends[member] - first)]
            _find(region, rows, keys[first : first + len(found)], found)
            _fetch_cells(rows, cells, found, scratch[1])
            for at in range(len(found)):
                row, into = rows[uint64(found[at])], counts[uint64(first + at)]
                for cell in range(_size(row.label)):
                    label, count = row.label, row.count
                    if label < 0:
                        held = cells[uint64(int(row.count) + cell)]
                        label, count = held.label, held.count
                    total = into[uint64(label)] + count * scales[member]
                    into[uint64(label)] = total if total > ROUNDING * into[uint64(label)] else 0.0


@kernel
def move_regions(
    index: Codes, regions: Ints2, rows: Rows, tenants: Ints, moved: OutInts2, scratch: OutInts, into: OutCodes
) -> None:
    """Each tenant's region, to where `moved` says. One whose size changes is hashed again, without its empty rows."""
    for member in range(len(tenants)):
        start, size = regions[tenants[member], START], regions[tenants[member], SIZE]
        old, new = index[start : start + size], into[moved[member, START] : moved[member, START] + moved[member, SIZE]]
        if len(new) == size:
            for at in range(size):
                new[at] = old[at]
            continue
        moved[member, TAKEN] = 0
        for first in range(0, size, AHEAD):
            some = old[first : first + AHEAD]
            for at in range(len(some)):
                row = rows[uint64(some[at] & ROW_MASK)]
                scratch[at] = (_home(row.key, len(new)) + 1) * (row.label != EMPTY) - 1
            for at in range(len(some)):
                slot = scratch[at]
                if slot >= 0:
                    while new[uint64(slot)]:
                        slot = slot + 1 if slot + 1 < len(new) else 0
                    new[uint64(slot)] = some[at]
                    moved[member, TAKEN] += 1


@kernel
def add(
    index: OutCodes,
    regions: OutInts2,
    rows: Rows,
    cells: CellPool,
    used: OutInts,
    sizes: OutInts3,
    totals: OutFloats2,
    tenants: Ints,
    ends: Ints,
    factors: Floats,
    positions: Ints,
    class_rows: Ints,
    keys: Ints,
    tables: Ints,
    cell_ends: Ints,
    classes: Ints,
    values: Floats,
    signed: bool,
    done: int,
    scratch: OutIds,
    found: OutIds,
) -> int:
    """Merges the keys from `done` on, until the cells run out. Says how far it got.

    `used` is how many rows and cells are taken, `sizes` is [tenant, table, keys | cells] and `totals` is [class row,
    table]. Unless `signed`, a count stops at zero. A key that had been emptied gets a new row, as it would in a copy
    that had dropped it.
    """
    for member in range(len(tenants)):
        tenant = tenants[member]
        region = index[regions[tenant, START] :][: regions[tenant, SIZE]]
        begin = max(ends[member - 1] if member else 0, done)
        for at in range(begin, ends[member]):
            if (at - begin) % AHEAD == 0:
                end = min(at + AHEAD, ends[member])
                _find(region, rows, keys[at:end], found[at:end])
                _fetch_cells(rows, cells, found[at:end], scratch)
            first, table, number, slot = cell_ends[at - 1] if at else 0, tables[at], found[at], 0
            if not number or rows[number].label == EMPTY:  # an earlier key may be the same
                slot = _slot(region, rows, keys[at])
                number = region[slot] & ROW_MASK if rows[region[slot] & ROW_MASK].label != EMPTY else 0
            start, size = int(rows[number].count), _size(rows[number].label)
            if used[CELLS] + 4 * (size + cell_ends[at] - first) > len(cells):
                return at
            before = size
            if size < 2:  # cell 0 is kept for working on such a row
                start, cells[0].label, cells[0].count = 0, rows[number].label, rows[number].count
            for given in range(first, cell_ends[at]):
                label, value, cell = positions[classes[given]], values[given] * factors[member], start
                while cell < start + size and cells[cell].label != label:
                    cell += 1
                if cell < start + size:
                    held = cells[cell].count
                    cells[cell].count = held + value
                    if not signed and held + value <= ROUNDING * held:
                        size, value = size - 1, -held
                        cells[cell].label, cells[cell].count = cells[start + size].label, cells[start + size].count
                elif value > 0 or (signed and value < 0):
                    if size == _room(size):
                        for moved in range(size):
                            cells[used[CELLS] + moved].label = cells[start + moved].label
                            cells[used[CELLS] + moved].count = cells[start + moved].count
                        start = used[CELLS]
                        used[CELLS] += _room(size + 1)
                    cells[start + size].label, cells[start + size].count = label, value
                    size += 1
                else:
                    continue
                totals[class_rows[classes[given]], table] += value
            if size and not number:
                number = used[KEYS]
                used[KEYS] += 1
                regions[tenant, TAKEN] += not region[slot]
                region[slot] = number | _mark(keys[at]) << ROW_BITS
                rows[number].key, rows[number].table = keys[at], table
            if number:
                rows[number].label = cells[start].label if size == 1 else -size if size else EMPTY
                rows[number].count = cells[start].count if size == 1 else start
                sizes[tenant, table, KEYS] += (size > 0) - (before > 0)
                sizes[tenant, table, CELLS] += size - before
            found[at] = number if size else 0
    return len(keys)


@kernel
def copy_cells(rows: Rows, cells: CellPool, chosen: Ints, labels: OutInts, values: OutFloats) -> None:
    count = 0
    for number in chosen:
        row = rows[number]
        for cell in range(_size(row.label)):
            labels[count], values[count] = row.label, row.count
            if row.label < 0:
                labels[count], values[count] = cells[int(row.count) + cell].label, cells[int(row.count) + cell].count
            count += 1


@kernel
def scale_rows(rows: Rows, cells: CellPool, chosen: Ints, factor: float) -> None:
    for number in chosen:
        if rows[number].label >= 0:
            rows[number].count *= factor
        else:
            for cell in range(_size(rows[number].label)):
                cells[int(rows[number].count) + cell].count *= factor
