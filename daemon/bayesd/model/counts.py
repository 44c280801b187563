"""Weighted counts of keys (terms, categories, buckets and pairs) by class, for all tables in one store."""

from collections.abc import Callable
from copy import copy

import numpy as np
from msgspec import Struct

from bayesd.kernels import table as kernels
from bayesd.kernels.table import CELLS, COUNT, KEY, KEYS, SIZE, TABLE
from bayesd.model.arrays import FADED_AWAY, Flags, Floats, Ids, Ints, Objects, objects, resized, take_away
from bayesd.model.layout import Counting, Slot

MAX_CELLS = 1 << 24  # in one table: 256 MiB of counts that aren't zero
KEPT_BY_EVICTION = 0.8
BYTES_PER_NAME = 64
LONGEST_NAME = 100


class Table(Struct, array_like=True, frozen=True, omit_defaults=True, gc=False):
    slot: Slot
    limit: int
    # A table goes on as it began, whatever the config or the release is now. Format 1 doesn't say how it counted.
    counting: Counting | None = None
    tokeniser: int = 1


class Counts(Struct, array_like=True):
    """The form that travels. Key i is in `tables[places[i]]`, and has the next `sizes[i]` classes and values."""

    tables: list[Table]
    events: Floats  # [table, class]: the weight of the events that had its feature
    keys: Ints
    places: Ints
    sizes: Ints
    classes: Ints
    values: Floats
    named: Ints  # positions in `keys` that `names` spells out
    names: list[str]
    scale: float = 1.0  # of the values and events


class CountStore:
    """Reading and merging cost only the keys that they touch, and a key only the classes that it came with."""

    def __init__(self) -> None:
        self.places: dict[Slot, int] = {}
        self.tables: list[Table] = []
        self.evictions = np.zeros(1, np.int64)
        # By table. The last row of each stays zero, and answers for tables that aren't held.
        self._sizes = np.zeros((1, 2), np.int64)
        self._totals, self._events = np.zeros((1, 0)), np.zeros((1, 0))
        self._scale = 1.0  # true counts are stored ones times this, so that fading touches no row
        self._clear()

    def look_up(self, keys: Ints) -> tuple[Ints, Callable[[Ints], Floats]]:
        """The positions of the keys that are held, and a way to get some keys' counts as [key, class]."""
        found = self._find(keys)
        return found.nonzero()[0], lambda at: self._gather(found.take(at), self._zeros(len(at)))

    def table(self, slot: Slot) -> Table | None:
        return self.tables[self.places[slot]] if slot in self.places else None

    def totals(self, slots: list[Slot]) -> Floats:
        return np.maximum(self._totals[self._places_of(slots)], 0) * self._scale

    def events(self, slots: list[Slot]) -> Floats:
        return self._events[self._places_of(slots)] * self._scale

    def distinct(self, slots: list[Slot]) -> Ints:
        return self._sizes[self._places_of(slots), KEYS]

    def vocabulary(self, slot: Slot) -> Ints:
        keys: Ints = self._rows[self._live_rows(self.places.get(slot, -1)), KEY]
        return keys

    def names(self, keys: Ints) -> Objects:
        return self._names.take(self._find(keys))

    def has_name(self, keys: Ints) -> Flags:
        return self._named.take(self._find(keys))

    @property
    def nbytes(self) -> int:
        arrays = self._index, self._rows[: self._used[KEYS]], self._cells[: self._used[CELLS]], self._totals
        return sum(array.nbytes for array in arrays) + BYTES_PER_NAME * int(np.count_nonzero(self._named))

    def merge(self, counts: Counts, positions: Ints, factor: float) -> None:
        """Its class i is this store's class `positions[i]`. A negative factor takes back as much as is still held."""
        if not self.tables:
            self._scale = counts.scale  # a restored store then matches its original bit for bit
        places, rescale = self._enter(counts.tables), factor * counts.scale / self._scale
        found = self._add(counts, places, positions.take(counts.classes), counts.values * rescale)
        cells = places[:, None], positions
        events = counts.events * abs(rescale)
        self._events[cells] = self._events[cells] + events if factor > 0 else take_away(self._events[cells], events)
        if factor < 0:
            self._forget_names(found[self._rows[found, SIZE] == 0])
        elif counts.names:
            self._take_names(counts, found)
        self._tidy(places)

    def fade(self, factor: float) -> None:
        self._scale *= factor
        if self._scale < FADED_AWAY:
            self._cells[: self._used[CELLS], COUNT] *= self._scale
            self._events *= self._scale
            self._totals *= self._scale
            self._scale = 1.0
            self._drop_faded()

    def widen(self, width: int) -> None:
        self._totals, self._events = (resized(each, len(each), width) for each in (self._totals, self._events))

    def freeze(self) -> Callable[[], Counts]:
        """The store as it is now. The slow conversion that it returns is safe to run on another thread."""
        frozen, (rows, cells) = copy(self), self._used
        frozen._rows, frozen._cells, frozen._used = (
            self._rows[:rows].copy(),
            self._cells[:cells].copy(),
            self._used.copy(),
        )
        frozen._names, frozen._named = self._names[:rows].copy(), self._named[:rows].copy()
        frozen.tables, frozen._events = list(self.tables), self._events.copy()
        return lambda: frozen._export(frozen._live_rows())

    def _clear(self) -> None:
        self._index, self._rows, self._cells = np.zeros(2, np.int32), np.zeros((1, 4), np.int64), np.zeros((1, 2))
        self._names, self._named = np.empty(1, object), np.zeros(1, bool)
        self._used = np.array([1, 0])

    def _find(self, keys: Ints) -> Ids:
        found = np.empty(len(keys), np.int32)
        kernels.find(self._index, self._rows, keys, found)
        return found

    def _zeros(self, keys: int) -> Floats:
        return np.zeros((keys, self._totals.shape[1]))

    def _gather(self, found: Ids, counts: Floats) -> Floats:
        kernels.gather(self._rows, self._cells, found, self._scale, counts)
        return counts

    def _places_of(self, slots: list[Slot]) -> list[int]:
        return [self.places.get(slot, -1) for slot in slots]

    def _live_rows(self, place: int | None = None) -> Ints:
        rows = self._rows[: self._used[KEYS]]
        return (rows[:, SIZE] > 0 if place is None else (rows[:, SIZE] > 0) & (rows[:, TABLE] == place)).nonzero()[0]

    def _enter(self, tables: list[Table]) -> Ints:
        places = [self.places.setdefault(table.slot, len(self.places)) for table in tables]
        for place, table in zip(places, tables):
            if place == len(self.tables):
                self.tables.append(table)
            elif table != (held := self.tables[place]):
                self.tables[place] = Table(held.slot, table.limit, held.counting or table.counting, held.tokeniser)
        if (size := len(self.tables) + 1) > len(self._sizes):
            self._sizes, self._totals, self._events, self.evictions = (
                resized(each, size) for each in (self._sizes, self._totals, self._events, self.evictions)
            )
        return np.array(places, np.int64)

    def _add(self, counts: Counts, places: Ints, classes: Ints, values: Floats, signed: bool = False) -> Ids:
        self._reserve_rows(int(self._used[KEYS]) + len(counts.keys))
        given = counts.keys, places.take(counts.places), counts.sizes.cumsum(), classes, values, signed
        found, done = np.empty(len(counts.keys), np.int32), 0
        while True:
            held = self._index, self._rows, self._cells, self._used, self._sizes, self._totals
            if (done := kernels.add(*held, *given, done, found)) == len(found):
                return found
            self._cells = resized(self._cells, len(self._cells) * 3 // 2 + 2 * int(counts.sizes[done:].sum()))

    def _reserve_rows(self, count: int) -> None:
        if count > len(self._rows):
            size = max(count, len(self._rows) * 3 // 2)
            self._rows, self._names, self._named = (
                resized(each, size) for each in (self._rows, self._names, self._named)
            )
        if 2 * count > len(self._index):
            self._index = np.zeros(1 << (3 * count).bit_length(), np.int32)
            kernels.reindex(self._rows, int(self._used[KEYS]), self._index)

    def _export(self, rows: Ints) -> Counts:
        keys, places = self._rows[rows, KEY], self._rows[rows, TABLE]
        sizes, classes, values = self._cells_of(rows)
        named = self._named.take(rows).nonzero()[0]
        names = self._names.take(rows.take(named)).tolist()
        return Counts(self.tables, self._events[:-1], keys, places, sizes, classes, values, named, names, self._scale)

    def _tidy(self, places: Ints) -> None:
        for place, (keys, cells) in zip(places.tolist(), self._sizes[places].tolist()):
            if keys > self.tables[place].limit or cells > MAX_CELLS:
                self._evict(place)
        if (self._used > (2, 5) * self._sizes.sum(axis=0) + 10_000).any():
            self._rebuild(self._live_rows())

    def _evict(self, place: int) -> None:
        """Drops the rarest keys, the oldest first among equals, so that every replica drops the same."""
        rows = self._live_rows(place)
        rows = rows[self._sums(rows).argsort(kind="stable")[::-1]]
        fits = self._rows[rows, SIZE].cumsum() <= MAX_CELLS * KEPT_BY_EVICTION
        dropped = np.sort(rows[max(min(int(self.tables[place].limit * KEPT_BY_EVICTION), int(fits.sum())), 1) :])
        gone = self._export(dropped)
        self._totals[place] -= np.bincount(gone.classes, gone.values, self._totals.shape[1])
        self._sizes[place] -= len(dropped), len(gone.values)
        self.evictions[place] += len(dropped)
        self._rows[dropped, SIZE] = 0
        self._forget_names(dropped)

    def _cells_of(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """How many each row has, and then their classes and values."""
        sizes = self._rows[rows, SIZE]
        classes, values = np.empty(sizes.sum(), np.int64), np.empty(sizes.sum())
        kernels.copy_cells(self._rows, self._cells, rows, classes, values)
        return sizes, classes, values

    def _sums(self, rows: Ints) -> Floats:
        sizes, _, values = self._cells_of(rows)
        return np.bincount(np.arange(len(rows)).repeat(sizes), values, len(rows)).astype(np.float64)

    def _drop_faded(self) -> None:
        rows = self._live_rows()
        self._rebuild(rows[self._sums(rows) > FADED_AWAY], resum=True)

    def _rebuild(self, rows: Ints, resum: bool = False) -> None:
        kept, totals = self._export(rows), self._totals.copy()
        self._clear()
        self._sizes[:], self._totals[:] = 0, 0
        self._take_names(kept, self._add(kept, np.arange(len(self.tables)), kept.classes, kept.values))
        self._totals = self._totals if resum else totals

    def _take_names(self, counts: Counts, rows: Ids) -> None:
        named = rows.take(counts.named)
        self._names[named], self._named[named] = objects(counts.names), True
        self._forget_names(0)

    def _forget_names(self, rows: Ints | Ids | int) -> None:
        self._names[rows], self._named[rows] = None, False


class CountOverlay(CountStore):
    """Reads as a base store with what is added and taken back here. The base is left as it is.

    It evicts nothing, and `distinct` goes on counting the keys that are emptied.
    """

    def __init__(self, base: CountStore) -> None:
        self._base, self._base_factor, self._scale = base, 1.0, 1.0
        self.places, self.tables, self.evictions = dict(base.places), list(base.tables), base.evictions
        self._totals, self._events, self._sizes = (
            base._totals * base._scale,
            base._events * base._scale,
            base._sizes.copy(),
        )
        self._clear()

    def look_up(self, keys: Ints) -> tuple[Ints, Callable[[Ints], Floats]]:
        (held, of_base), found = self._base.look_up(keys), self._find(keys)
        is_held = found > 0
        is_held[held] = True

        def counts(at: Ints) -> Floats:
            below = resized(of_base(at), len(at), self._totals.shape[1])
            below *= self._base_factor
            return self._gather(found.take(at), below)

        return is_held.nonzero()[0], counts

    def vocabulary(self, slot: Slot) -> Ints:
        return np.union1d(super().vocabulary(slot), self._base.vocabulary(slot))

    def has_name(self, keys: Ints) -> Flags:
        return super().has_name(keys) | self._base.has_name(keys)

    def fade(self, factor: float) -> None:
        self._base_factor *= factor
        super().fade(factor)

    def _add(self, counts: Counts, places: Ints, classes: Ints, values: Floats, signed: bool = False) -> Ids:
        is_new = np.ones(len(counts.keys), bool)
        is_new[self.look_up(counts.keys)[0]] = False
        sizes, found = self._sizes.copy(), super()._add(counts, places, classes, values, signed=True)
        sizes[:, KEYS] += np.bincount(places.take(counts.places[is_new]), minlength=len(sizes))
        self._sizes = sizes
        return found

    def _tidy(self, places: Ints) -> None:
        pass

    def _drop_faded(self) -> None:
        pass
