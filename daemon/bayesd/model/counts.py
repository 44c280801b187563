"""Weighted counts of keys (terms, categories, buckets and pairs) by class, for all tenants and tables in one store."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from msgspec import Struct

from bayesd.kernels import table as kernels
from bayesd.kernels.table import AHEAD, CELLS, KEYS
from bayesd.model.arrays import FADED_AWAY, Flags, Floats, Ids, Ints, grown, resized, sum_by, take_away
from bayesd.model.layout import Counting, Slot
from bayesd.model.rows import END, Keys, Rows
from bayesd.model.tenants import Placement, Tenant

MAX_CELLS = 1 << 24  # in one table of one tenant: 160 MiB of counts that aren't zero
KEPT_BY_EVICTION = 0.8
LONGEST_NAME = 100
BYTES_OF = np.array([14, 16])  # a key and a cell, on average. The memory cap goes by these, so that replicas agree.
MOST_GARBAGE = np.array([1.5, 4])  # rows and cells in use, for each that holds a count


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
    ends: Ints  # of each tenant's keys
    keys: Ints
    places: Ints
    sizes: Ints
    classes: Ints
    values: Floats
    named: Ints  # positions in `keys` that `spellings` spells out
    spellings: bytes


class CountStore:
    """Reading and merging cost only the keys that they touch, and a key only the classes that it came with."""

    def __init__(self) -> None:
        self.places: dict[Slot, int] = {}
        self.tables: list[Table] = []
        self.scales = np.ones(1)  # by tenant. True counts are stored ones times this, so that fading touches no row.
        # The last table of each stays zero, and answers for those that aren't held.
        self.evictions, self.overall = np.zeros(1, np.int64), np.zeros((1, 2), np.int64)  # [table, keys | cells]
        self._sizes = np.zeros((1, 1, 2), np.int64)  # the same by tenant
        self._totals, self._events = np.zeros((1, 1)), np.zeros((1, 1))  # [class row, table]
        self._rows = Rows()

    def add_counts(self, keys: Keys, counts: Floats, factors: Floats | float = 1.0) -> None:
        """Adds the keys' counts, times their tenants' factors, to [key, class]."""
        self._rows.gather(keys, self.scales.take(keys.tenants) * factors, counts)

    def holds(self, keys: Keys) -> Flags:
        return self._rows.find(keys) > 0

    def has_name(self, keys: Keys) -> Flags:
        named: Flags = self._rows.rows["named"][self._rows.find(keys)]
        return named

    def names(self, keys: Keys) -> list[str | None]:
        rows = self._rows.find(keys).astype(np.int64)
        named = self._rows.rows["named"][rows]
        found = iter(self._rows.spellings(rows[named]).split(bytes([END])))
        return [next(found).decode(errors="replace") if each else None for each in named.tolist()]

    def vocabulary(self, tenants: Ints, slot: Slot) -> Keys:
        rows, ends = self._rows.of_tenants(tenants)
        every = Keys(tenants, ends, self._rows.rows["key"][rows])
        return every.chosen((self._rows.rows["table"][rows] == self.places.get(slot, -1)).nonzero()[0])

    def table(self, slot: Slot) -> Table | None:
        return self.tables[self.places[slot]] if slot in self.places else None

    def totals(self, tenants: Ints, rows: Ints, slots: list[Slot]) -> Floats:
        """From class rows as [tenant, class], to [tenant, table, class]."""
        return np.maximum(self._by_table(self._totals, tenants, rows, slots), 0)

    def events(self, tenants: Ints, rows: Ints, slots: list[Slot]) -> Floats:
        return self._by_table(self._events, tenants, rows, slots)

    def distinct(self, tenants: Ints, slots: list[Slot]) -> Ints:
        return np.asarray(self._sizes[tenants[:, None], self._places_of(slots), KEYS])

    def estimated_bytes(self, tenants: Ints | None = None) -> Ints:
        estimate: Ints = (self.overall.sum(axis=0) if tenants is None else self._sizes[tenants].sum(axis=1)) @ BYTES_OF
        return estimate

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes

    def grow(self, tenants: int, classes: int) -> None:
        if tenants > (held := len(self.scales)):
            self.scales, self._sizes = grown(self.scales, tenants), grown(self._sizes, tenants)
            self.scales[held:] = 1
            self._rows.add_tenants(tenants)
        self._totals, self._events = grown(self._totals, classes), grown(self._events, classes)

    def merge(self, counts: Counts, placement: Placement, factors: Floats, scales: Floats) -> None:
        """Both arrays are by tenant. A negative factor takes back as much as is still held."""
        places, tenants = self._enter(counts.tables), placement.tenants
        rescales = factors * scales / self.scales.take(tenants)
        found = self._add(counts, places, placement, rescales)
        if counts.events.any():
            cells, events = (placement.rows, places[:, None]), counts.events * placement.by_class(np.abs(rescales))
            self._events[cells] = (take_away if factors.min() < 0 else np.add)(self._events[cells], events)
        if len(counts.named):
            self._rows.spell(found.take(counts.named), counts.spellings)

    def fade(self, tenants: Sequence[Tenant], placement: Placement, factors: Floats) -> None:
        self.scales[placement.tenants] *= factors
        for at in (self.scales.take(placement.tenants) < FADED_AWAY).nonzero()[0].tolist():
            self._rescale(tenants[at])

    def evict(self, tenants: Sequence[Tenant], numbers: Ints) -> None:
        """Brings these tenants' tables within their limits."""
        sizes, limits = self._sizes.take(numbers, axis=0)[:, :-1], [table.limit for table in self.tables]
        for at, place in zip(*((sizes[..., KEYS] > limits) | (sizes[..., CELLS] > MAX_CELLS)).nonzero()):
            rows = self._rows.of_tenants(numbers[at : at + 1])[0]
            self._drop_rarest(tenants[at], rows[self._rows.rows["table"][rows] == place], limits[place], MAX_CELLS)

    def shrink(self, tenant: Tenant) -> None:
        """Drops a fifth of all its keys."""
        rows = self._rows.of_tenants(np.array([tenant.number]))[0]
        self._drop_rarest(tenant, rows, len(rows), np.inf)

    def drop_keys(self, placement: Placement, keys: Keys) -> None:
        """`placement` has all the classes of the keys' tenants."""
        found = self._rows.find(keys).astype(np.int64)
        held = found.nonzero()[0]
        self._drop(placement, found.take(held), held.searchsorted(keys.ends))

    def drop_classes(self, tenant: Tenant, positions: list[int]) -> None:
        placement = Placement.of([tenant])
        if self._totals[placement.rows[positions]].any():
            self._drop(placement, *self._rows.of_tenants(placement.tenants), positions)
        self._totals[placement.rows[positions]] = self._events[placement.rows[positions]] = 0

    def collect_garbage(self) -> None:
        if (self._rows.used > MOST_GARBAGE * self.overall.sum(axis=0) + 10_000).any():
            self._rows.compact(self._sizes[..., KEYS].sum(axis=1))

    def frozen(self) -> Self:
        """A copy to export from, on any thread."""
        frozen = copy(self)
        frozen._rows, frozen.tables, frozen._events = self._rows.frozen(), list(self.tables), self._events.copy()
        return frozen

    def export(self, placement: Placement) -> Counts:
        counts = self._export(placement, *(found := self._rows.of_tenants(placement.tenants)))
        counts.named = self._rows.rows["named"][found[0]].nonzero()[0]
        counts.spellings = self._rows.spellings(found[0].take(counts.named))
        return counts

    def _export(self, placement: Placement, rows: Ints, ends: Ints) -> Counts:
        sizes, positions, values = self._rows.cells_of(rows)
        first_classes = (placement.widths.cumsum() - placement.widths).repeat(np.diff(ends, prepend=0))
        keys, places = self._rows.rows["key"][rows], self._rows.rows["table"][rows].astype(np.int64)
        events, classes = self._events[placement.rows, :-1].T.copy(), first_classes.repeat(sizes) + positions
        return Counts(list(self.tables), events, ends, keys, places, sizes, classes, values, rows[:0], b"")

    def _by_table(self, held: Floats, tenants: Ints, rows: Ints, slots: list[Slot]) -> Floats:
        found: Floats = held[rows[:, None], self._places_of(slots)[:, None]] * self.scales[tenants, None, None]
        return np.ascontiguousarray(found)

    def _places_of(self, slots: list[Slot]) -> Ints:
        return np.array([self.places.get(slot, -1) for slot in slots], np.int64)

    def _enter(self, tables: list[Table]) -> Ints:
        places = [self.places.setdefault(table.slot, len(self.places)) for table in tables]
        for place, table in zip(places, tables):
            if place == len(self.tables):
                self.tables.append(table)
            elif table != (held := self.tables[place]):
                self.tables[place] = Table(held.slot, table.limit, held.counting or table.counting, held.tokeniser)
        if (size := len(self.tables) + 1) > len(self.overall):
            self.overall, self.evictions = resized(self.overall, size), resized(self.evictions, size)
            self._sizes, self._totals, self._events = (
                resized(each, len(each), size) for each in (self._sizes, self._totals, self._events)
            )
        return np.array(places, np.int64)

    def _add(self, counts: Counts, places: Ints, placement: Placement, factors: Floats, signed: bool = False) -> Ids:
        rows, tenants, done = self._rows, placement.tenants, 0
        found, before = np.empty(len(counts.keys), np.int32), self._sizes.take(tenants, axis=0)
        rows.reserve(tenants, np.diff(counts.ends, prepend=0))
        cell_ends: Ints = counts.sizes.cumsum()
        members, classes = (tenants, counts.ends, factors), (placement.positions, placement.rows)
        keys, cells = (counts.keys, places.take(counts.places), cell_ends), (counts.classes, counts.values)
        while True:
            held = rows.index, rows.regions, rows.rows, rows.cells, rows.used, self._sizes, self._totals
            ahead = np.empty(AHEAD, np.int32)
            done = kernels.add(*held, *members, *classes, *keys, *cells, signed, done, ahead, found)
            if done == len(found):
                break
            rows.make_room_for_cells(2 * int(counts.sizes[done:].sum()))
        self.overall += (self._sizes.take(tenants, axis=0) - before).sum(axis=0)
        return found

    def _drop(self, placement: Placement, rows: Ints, ends: Ints, only: list[int] | None = None) -> None:
        """Takes these rows' counts from themselves, in every class or `only` in some."""
        gone = self._export(placement, rows, ends)
        if only is not None:
            gone.values *= np.isin(gone.classes, only)
        self._add(gone, np.arange(len(self.tables)), placement, np.full(len(ends), -1.0))

    def _drop_rarest(self, tenant: Tenant, rows: Ints, most_keys: int, most_cells: float) -> None:
        """The oldest go first among equals, so that every replica drops the same."""
        sizes, sums = self._sums(rows)
        order = sums.argsort(kind="stable")[::-1]
        fitting = int((sizes.take(order).cumsum() <= most_cells * KEPT_BY_EVICTION).sum())
        dropped = np.sort(rows.take(order[max(min(int(most_keys * KEPT_BY_EVICTION), fitting), 1) :]))
        self.evictions += np.bincount(self._rows.rows["table"][dropped], minlength=len(self.evictions))
        self._drop(Placement.of([tenant]), dropped, np.array([len(dropped)]))

    def _sums(self, rows: Ints) -> tuple[Ints, Floats]:
        """Each row's number of cells, and their sum."""
        sizes, _, values = self._rows.cells_of(rows)
        return sizes, sum_by(np.arange(len(rows)).repeat(sizes), values, len(rows))

    def _rescale(self, tenant: Tenant) -> None:
        """Applies a scale that has become tiny, and drops the keys that have faded away."""
        placement, scale = Placement.of([tenant]), float(self.scales[tenant.number])
        rows = self._rows.of_tenants(placement.tenants)[0]
        is_faded = self._sums(rows)[1] * scale <= FADED_AWAY
        self._drop(placement, rows[is_faded], is_faded.sum()[None])
        kernels.scale_rows(self._rows.rows, self._rows.cells, rows[~is_faded], scale)
        kept = self._export(placement, rows[~is_faded], (~is_faded).sum()[None])
        self._totals[placement.rows] = 0  # summed afresh, since rounding errors would outlive what has faded
        np.add.at(self._totals, (placement.rows.take(kept.classes), kept.places.repeat(kept.sizes)), kept.values)
        self._events[placement.rows] *= scale
        self.scales[tenant.number] = 1.0


class CountOverlay(CountStore):
    """Reads as some of a base store's tenants, with what is added and taken back here. The base is left as it is.

    It evicts nothing, and `distinct` goes on counting the keys that are emptied.
    """

    def __init__(self, base: CountStore) -> None:
        super().__init__()
        self._base, self._in_base, self._base_factors = base, np.zeros(1, np.int64), np.ones(1)  # by tenant
        self._enter(base.tables)

    def adopt(self, theirs: Placement, ours: Placement) -> None:
        """Tenants of the base, which have just been given numbers and rows here."""
        base, size = self._base, len(self._base.tables)
        self._in_base[ours.tenants], self._base_factors[ours.tenants], self.scales[ours.tenants] = theirs.tenants, 1, 1
        scales = theirs.by_class(base.scales[theirs.tenants])[:, None]
        self._totals[ours.rows, :size] = base._totals[theirs.rows, :size] * scales
        self._events[ours.rows, :size] = base._events[theirs.rows, :size] * scales
        self._sizes[ours.tenants, :size] = base._sizes[theirs.tenants, :size]

    def add_counts(self, keys: Keys, counts: Floats, factors: Floats | float = 1.0) -> None:
        self._base.add_counts(self._of_base(keys), counts, factors * self._base_factors.take(keys.tenants))
        super().add_counts(keys, counts, factors)

    def holds(self, keys: Keys) -> Flags:
        return super().holds(keys) | self._base.holds(self._of_base(keys))

    def has_name(self, keys: Keys) -> Flags:
        return super().has_name(keys) | self._base.has_name(self._of_base(keys))

    def vocabulary(self, tenants: Ints, slot: Slot) -> Keys:
        below, own = self._base.vocabulary(self._in_base.take(tenants), slot), super().vocabulary(tenants, slot)
        own = own.chosen((~self._base.holds(self._of_base(own))).nonzero()[0])
        places = below.ends.repeat(np.diff(own.ends, prepend=0))
        return Keys(tenants, below.ends + own.ends, np.insert(below.values, places, own.values))

    def grow(self, tenants: int, classes: int) -> None:
        super().grow(tenants, classes)
        self._in_base, self._base_factors = grown(self._in_base, tenants), grown(self._base_factors, tenants)

    def fade(self, tenants: Sequence[Tenant], placement: Placement, factors: Floats) -> None:
        self._base_factors[placement.tenants] *= factors
        super().fade(tenants, placement, factors)

    def _of_base(self, keys: Keys) -> Keys:
        return keys._replace(tenants=self._in_base.take(keys.tenants))

    def _add(self, counts: Counts, places: Ints, placement: Placement, factors: Floats, signed: bool = False) -> Ids:
        tenants, sizes = placement.tenants, self._sizes.take(placement.tenants, axis=0)
        new = (~self.holds(Keys(tenants, counts.ends, counts.keys))).nonzero()[0]
        found = super()._add(counts, places, placement, factors, signed=True)
        cells = counts.ends.searchsorted(new, "right") * sizes.shape[1] + places.take(counts.places.take(new))
        sizes[..., KEYS] += np.bincount(cells, minlength=sizes[..., KEYS].size).reshape(len(sizes), -1)
        self._sizes[tenants] = sizes
        return found

    def _rescale(self, tenant: Tenant) -> None:
        scale, rows = float(self.scales[tenant.number]), self._rows.of_tenants(np.array([tenant.number]))[0]
        kernels.scale_rows(self._rows.rows, self._rows.cells, rows, scale)
        self._totals[tenant.rows] *= scale
        self._events[tenant.rows] *= scale
        self.scales[tenant.number] = 1.0
