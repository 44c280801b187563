"""Weighted counts of keys (terms, categories, buckets) by class."""

from collections.abc import Callable, Hashable
from itertools import compress
from typing import Literal
from weakref import WeakSet

import numpy as np
from msgspec import Struct, structs

from bayesd.model.arrays import Column, Flags, Floats, Ints, objects, sum_by, take_away, widen
from bayesd.model.keyindex import KeyIndex

MAX_CELLS = 1 << 25  # 256 MiB of counts in one table, however many classes there are
KEPT_BY_EVICTION = 0.8
FADED_AWAY = 2.0**-40
BYTES_PER_KEY = 34
BYTES_PER_NAME = 64

# What a key that occurs several times in an event adds: all of that, no more than a cap, or 1.
Counting = Literal["occurrences", "capped", "presence"]


class Counts(Struct, tag="counts", omit_defaults=True):
    """The sparse form, which travels: key `keys[rows[i]]` has `values[i] * scale` in class `classes[i]`."""

    keys: Ints
    rows: Column
    classes: Column
    values: Floats
    events: Floats  # by class, the weight of the events that had this feature
    named: Column  # positions in `keys` that `names` spells out
    names: list[str]
    limit: int
    scale: float = 1.0
    counting: Counting | None = None  # format 1 doesn't say


def _commonest(counts: Counts, size: int) -> Counts:
    """Cuts counts that would overflow a table by themselves."""
    kept = np.zeros(len(counts.keys), bool)
    kept[sum_by(counts.rows, counts.values, len(kept)).argsort(kind="stable")[-size:]] = True
    places, cells, named = kept.cumsum() - 1, kept[counts.rows], kept[counts.named]
    return structs.replace(
        counts,
        keys=counts.keys[kept],
        rows=places[counts.rows[cells]],
        classes=counts.classes[cells],
        values=counts.values[cells],
        named=places[counts.named[named]],
        names=list(compress(counts.names, named)),
    )


class _Frozen:
    def __init__(self, values: Floats) -> None:
        self.values = values
        self.overwritten: list[tuple[Ints, Ints, Floats]] = []

    def restore(self) -> Floats:
        copy = self.values.copy()
        self.values = copy  # which ends the noting; a change that got into the copy was noted before it was made
        for rows, classes, values in self.overwritten[::-1]:
            copy[rows, classes] = values
        return copy


class CountTable:
    """The dense form, which is scored from. Reading and merging cost only the keys that they touch."""

    def __init__(self) -> None:
        self.limit = 0
        self.counting: Counting | None = None
        self.distinct = 0
        self.evictions = 0
        self._index = KeyIndex()
        self._size = 1  # row 0 stays zero and answers for unknown keys
        self._keys = np.zeros(1, np.int64)
        self._names = np.empty(1, object)
        self._named = np.zeros(1, bool)  # asking the names themselves would touch each string
        self._live = np.zeros(1, bool)
        self._values = np.zeros((1, 0))
        self._totals = np.zeros(0)
        self._events = np.zeros(0)
        self._scale = 1.0  # true counts are stored ones times this, so that fading touches no row
        self._frozen: WeakSet[_Frozen] = WeakSet()
        self._derived: dict[Hashable, Floats] = {}

    def lookup(self, keys: Ints, width: int) -> Floats:
        """Counts as [class, key]."""
        stored = self._values.take(self._index.find(keys), axis=0)
        return np.multiply(widen(stored, width).T, self._scale, order="C")

    def totals(self, width: int) -> Floats:
        return widen(self._totals, width) * self._scale

    def events(self, width: int) -> Floats:
        return widen(self._events, width) * self._scale

    def vocabulary(self) -> Ints:
        return self._keys[self._live]

    def holds(self, keys: Ints) -> Flags:
        return self._live.take(self._index.find(keys))

    def names(self, keys: Ints) -> Column:
        return self._names.take(self._index.find(keys))

    def lacks_name(self, keys: Ints) -> Flags:
        return ~self._named.take(self._index.find(keys))

    def derived(self, name: Hashable, compute: Callable[[], Floats]) -> Floats:
        """Remembers a sum over the whole vocabulary until the table next changes."""
        if name not in self._derived:
            self._derived[name] = compute()
        return self._derived[name]

    @property
    def capacity(self) -> int:
        return min(self.limit, MAX_CELLS // max(len(self._totals), 1))

    @property
    def nbytes(self) -> int:
        named = self._size > 1 and self._names[1] is not None
        return self._values.nbytes + len(self._keys) * BYTES_PER_KEY + named * self._size * BYTES_PER_NAME

    def add(self, counts: Counts, positions: Ints, width: int, factor: float) -> None:
        """Merges `counts` times `factor`; its class i is this table's class `positions[i]`."""
        self.limit, self.counting = counts.limit, self.counting or counts.counting
        if self._size == 1 and not self._events.any():
            self._scale = counts.scale  # a restored table then matches its original bit for bit
        self.widen(width)
        if len(counts.keys) > MAX_CELLS // width:
            counts = _commonest(counts, MAX_CELLS // width)
        rows = self._rows_for(counts.keys)
        named = rows.take(counts.named)
        self._names[named], self._named[named] = objects(counts.names), True
        rescale = factor * counts.scale / self._scale
        cell_rows, classes, values = (rows.take(counts.rows), positions.take(counts.classes), counts.values * rescale)
        self._about_to_change(cell_rows, classes)
        np.add.at(self._values.reshape(-1), cell_rows * width + classes, values)
        self._totals += sum_by(classes, values, width)
        self._events[positions] += counts.events * rescale
        was_live = np.count_nonzero(self._live.take(rows))
        self._live[cell_rows[values > 0]] = True
        self.distinct += int(np.count_nonzero(self._live.take(rows)) - was_live)
        self._derived.clear()
        self._evict()

    def remove(self, counts: Counts, positions: Ints, width: int, factor: float) -> None:
        """The inverse of `add`, for as much as the table still holds."""
        self.widen(width)
        rows = self._index.find(counts.keys)
        rescale = factor * counts.scale / self._scale
        cells = rows.take(counts.rows), positions.take(counts.classes)
        held = self._values[cells]
        self._about_to_change(*cells)
        self._values[cells] = take_away(held, counts.values * rescale)
        self._totals = take_away(self._totals, sum_by(cells[1], held - self._values[cells], width))
        self._events[positions] = take_away(self._events[positions], counts.events * rescale)
        emptied = rows[self._live[rows] & ~self._values[rows].any(axis=1)]
        self._live[emptied] = False
        self.distinct -= len(emptied)
        self._derived.clear()

    def fade(self, factor: float) -> None:
        self._scale *= factor
        self._derived.clear()
        if self._scale < FADED_AWAY:
            self._values = self._values * self._scale
            self._events *= self._scale
            self._scale = 1.0
            self._keep(np.flatnonzero(self._values.sum(axis=1) > FADED_AWAY))

    def freeze(self) -> Callable[[], Counts]:
        """The table as it is now. The slow conversion that it returns is safe to run on another thread.

        The counts aren't copied until then: changes note what they overwrite, and the conversion puts that back.
        """
        size, events, limit, scale = self._size, self._events.copy(), self.limit, self._scale
        keys, names, frozen = self._keys[1:size].copy(), self._names[1:size].copy(), _Frozen(self._values)
        self._frozen.add(frozen)
        counting = self.counting

        def convert() -> Counts:
            values = frozen.restore()[1:size]
            rows, classes = (values != 0).nonzero()
            named = names.astype(bool).nonzero()[0]
            spelled = names[named].tolist()
            return Counts(keys, rows, classes, values[rows, classes], events, named, spelled, limit, scale, counting)

        return convert

    def _about_to_change(self, rows: Ints, classes: Ints) -> None:
        for frozen in self._frozen:
            if frozen.values is self._values:
                frozen.overwritten.append((rows, classes, self._values[rows, classes]))

    def widen(self, width: int) -> None:
        if width > len(self._totals):
            self._evict(width)  # first, so that a burst of new classes never multiplies a full table
            self._values = widen(self._values, width)
            self._totals = widen(self._totals, width)
            self._events = widen(self._events, width)

    def _rows_for(self, keys: Ints) -> Ints:
        rows = self._index.find(keys)
        if rows.all():
            return rows
        new = (rows == 0).nonzero()[0]
        rows[new] = np.arange(self._size, self._size + len(new))
        self._size += len(new)
        if self._size > len(self._keys):
            self._reserve(max(self._size, min(self._size * 3 // 2, self.capacity + len(new))))
        self._keys[rows[new]] = keys[new]
        self._index.add(keys[new], rows[new])
        return rows

    def _reserve(self, size: int) -> None:
        def grown(old: Column) -> Column:
            new = np.empty(size, object) if old.dtype == object else np.zeros((size, *old.shape[1:]), old.dtype)
            new[: len(old)] = old
            return new

        self._keys, self._names, self._named = grown(self._keys), grown(self._names), grown(self._named)
        self._live, self._values = grown(self._live), grown(self._values)

    def _evict(self, width: int = 1) -> None:
        """Drops the rarest keys, the oldest first among equals, so that every replica drops the same."""
        capacity = min(self.capacity, MAX_CELLS // width)
        if self._size - 1 > capacity:
            rarest_first = self._values[1 : self._size].sum(axis=1).argsort(kind="stable") + 1
            kept = np.sort(rarest_first[-max(int(capacity * KEPT_BY_EVICTION), 1) :])
            self.evictions += self._size - 1 - len(kept)
            self._keep(kept)

    def _keep(self, rows: Ints) -> None:
        rows = np.append(0, rows)
        self._keys, self._names, self._values = self._keys[rows], self._names[rows], self._values[rows]
        self._size, self._named = len(rows), self._named[rows]
        self._live = np.asarray(self._values.any(axis=1))
        self._totals = self._values.sum(axis=0)
        self.distinct = int(self._live.sum())
        self._index = KeyIndex()
        self._index.add(self._keys[1:], np.arange(1, self._size))
