"""Sparse rows of counts, found by key in an open-addressing index.

A row is its key, where its cells begin, how many it has, and its table. A cell is a class and its count. A row's cells
lie together, with room up to the next power of two. Row 0 is empty, and answers for unknown keys.
"""

from bayesd.kernels.compiled import (
    Floats,
    Floats2,
    Ids,
    Ints,
    Ints2,
    OutFloats,
    OutFloats2,
    OutIds,
    OutInts,
    OutInts2,
    helper,
    kernel,
)

KEY, START, SIZE, TABLE = range(4)
CLASS, COUNT = range(2)
KEYS, CELLS = range(2)
MIX = 0x9E3779B97F4A7C15 - (1 << 64)
AHEAD = 128  # keys whose memory is fetched together
ROUNDING = 1e-10  # what is left of a sum after its own terms are subtracted, relative to the sum


@helper
def _slot(index: Ids, rows: Ints2, key: int) -> int:
    mask = len(index) - 1
    slot = (key * MIX >> 32) & mask
    while index[slot] and rows[index[slot], KEY] != key:
        slot = (slot + 1) & mask
    return slot


@helper
def _room(size: int) -> int:
    room = min(size, 1)
    while room < size:
        room *= 2
    return room


@helper
def _fetch_ahead(index: Ids, rows: Ints2, cells: Floats2, keys: Ints, scratch: OutIds) -> None:
    """Reads what these keys will need, in loops with no branch, so that the waits for memory overlap."""
    for at in range(len(keys)):
        scratch[at] = index[(keys[at] * MIX >> 32) & (len(index) - 1)]
    for at in range(len(keys)):
        scratch[at] = rows[scratch[at], START]
    for at in range(len(keys)):
        scratch[at] = cells[scratch[at], CLASS]


@kernel
def find(index: Ids, rows: Ints2, keys: Ints, found: OutIds) -> None:
    for at in range(len(keys)):  # with no branch, so that the waits for memory overlap
        found[at] = index[(keys[at] * MIX >> 32) & (len(index) - 1)]
    for at in range(len(keys)):
        row = found[at] if rows[found[at], KEY] == keys[at] else index[_slot(index, rows, keys[at])]
        found[at] = row if rows[row, SIZE] else 0


@kernel
def gather(rows: Ints2, cells: Floats2, found: Ids, scale: float, counts: OutFloats2) -> None:
    """Adds to dense counts, as [key, class]. What nearly cancels becomes zero."""
    for at in range(len(found)):
        start = rows[found[at], START]
        for cell in range(start, start + rows[found[at], SIZE]):
            label = int(cells[cell, CLASS])
            total = counts[at, label] + cells[cell, COUNT] * scale
            counts[at, label] = total if total > ROUNDING * counts[at, label] else 0.0


@kernel
def reindex(rows: Ints2, count: int, index: OutIds) -> None:
    for row in range(1, count):
        if rows[row, SIZE]:
            index[_slot(index, rows, rows[row, KEY])] = row


@kernel
def add(
    index: OutIds,
    rows: OutInts2,
    cells: OutFloats2,
    used: OutInts,
    sizes: OutInts2,
    totals: OutFloats2,
    keys: Ints,
    tables: Ints,
    ends: Ints,
    classes: Ints,
    values: Floats,
    signed: bool,
    done: int,
    found: OutIds,
) -> int:
    """Merges the keys from `done` on, until the cells run out. Says how far it got.

    `used` is how many rows and cells are taken, and `sizes` the keys and cells of each table. Unless `signed`, a count
    stops at zero. A key that had been emptied gets a new row, as it would in a copy that had dropped it.
    """
    for at in range(done, len(keys)):
        if at % AHEAD == 0:
            _fetch_ahead(index, rows, cells, keys[at : at + AHEAD], found[at:])
        first, table, slot = ends[at - 1] if at else 0, tables[at], _slot(index, rows, keys[at])
        row = index[slot] if rows[index[slot], SIZE] else 0
        start, size = rows[row, START], rows[row, SIZE]
        if used[CELLS] + 4 * (size + ends[at] - first) > len(cells):
            return at
        before = size
        for given in range(first, ends[at]):
            label, value, cell = classes[given], values[given], start
            while cell < start + size and cells[cell, CLASS] != label:
                cell += 1
            if cell < start + size:
                held = cells[cell, COUNT]
                kept = signed or held + value > ROUNDING * held
                cells[cell, COUNT] = held + value
                totals[table, label] += value if kept else -held
                if not kept:
                    size -= 1
                    cells[cell, CLASS], cells[cell, COUNT] = cells[start + size, CLASS], cells[start + size, COUNT]
            elif value > 0 or (signed and value < 0):
                if size == _room(size):
                    for moved in range(size):
                        cells[used[CELLS] + moved, CLASS] = cells[start + moved, CLASS]
                        cells[used[CELLS] + moved, COUNT] = cells[start + moved, COUNT]
                    start = used[CELLS]
                    used[CELLS] += _room(size + 1)
                cells[start + size, CLASS], cells[start + size, COUNT] = label, value
                totals[table, label] += value
                size += 1
        if size and not row:
            row = index[slot] = used[KEYS]
            rows[row, KEY], rows[row, TABLE] = keys[at], table
            used[KEYS] += 1
        if row:
            rows[row, START], rows[row, SIZE] = start, size
            sizes[table, KEYS] += (size > 0) - (before > 0)
            sizes[table, CELLS] += size - before
        found[at] = row
    return len(keys)


@kernel
def copy_cells(rows: Ints2, cells: Floats2, chosen: Ints, classes: OutInts, values: OutFloats) -> None:
    count = 0
    for row in chosen:
        for cell in range(rows[row, START], rows[row, START] + rows[row, SIZE]):
            classes[count], values[count] = int(cells[cell, CLASS]), cells[cell, COUNT]
            count += 1
