"""Format 1 kept each table apart, with keys that had no salt."""

import numpy as np
from msgspec import Struct

from bayesd.model.arrays import Floats, Ints
from bayesd.model.counts import Counts, Table
from bayesd.model.layout import Slot, salt
from bayesd.model.moments import BANDS, Moments


class OldCounts(Struct, tag="counts"):
    """Key `keys[rows[i]]` has `values[i] * scale` in class `classes[i]`."""

    keys: Ints
    rows: Ints
    classes: Ints
    values: Floats
    events: Floats
    named: Ints
    names: list[str]
    limit: int
    scale: float = 1.0


class OldMoments(Struct, tag="moments"):
    """`values` is [weight | mean | squares, band, class]."""

    bands: Ints
    values: Floats


def upgraded(tables: dict[Slot, OldCounts | OldMoments]) -> tuple[list[Counts], Moments | None]:
    counts = [_counts(slot, table) for slot, table in tables.items() if isinstance(table, OldCounts)]
    numbers = {slot: table for slot, table in tables.items() if isinstance(table, OldMoments)}
    cells = []
    for place, table in enumerate(numbers.values()):
        rows, classes = table.values[0].nonzero()
        cells.append((table.bands[rows] + place * BANDS + BANDS // 2, classes, table.values[:, rows, classes].T))
    return counts, Moments(
        list(numbers), *map(np.ascontiguousarray, map(np.concatenate, zip(*cells)))
    ) if cells else None


def _counts(slot: Slot, old: OldCounts) -> Counts:
    if len(old.rows) and not 0 <= old.rows.min() <= old.rows.max() < len(old.keys):
        raise ValueError("a cell has no key")
    order, sizes = old.rows.argsort(kind="stable"), np.bincount(old.rows, minlength=len(old.keys))
    keys, places, cells = (
        old.keys + salt(slot),
        np.zeros(len(old.keys), np.int64),
        (old.classes[order], old.values[order]),
    )
    return Counts(
        [Table(slot, old.limit)], old.events[None], keys, places, sizes, *cells, old.named, old.names, old.scale
    )
