"""All of a tenant's tables of counts: as a record, in a store, and in an overlay on a store.

Reading and merging cost only the keys that they touch. Whatever drops keys builds the hash table afresh.
"""

from copy import copy, deepcopy
from operator import gt
from typing import Self

import numpy as np
from msgspec import structs

from bayesd.numeric.arrays import FADED_AWAY, Bytes, Flags, Floats2, Ints, counting, padded, take_away
from bayesd.statistics.catalog import Catalog
from bayesd.statistics.counts import hash_table, packing
from bayesd.statistics.counts.erasure import Removal
from bayesd.statistics.counts.hash_table import ROWS, SparseCounts, Totals, Transfer
from bayesd.statistics.counts.spellings import END_OF_NAME
from bayesd.statistics.counts.view import NO_CHANGES, Layer, View
from bayesd.statistics.protocol import (
    NO_CLASS,
    Addend,
    Found,
    Record,
    Store,
    are_amounts,
    are_ids,
    are_indexes,
    enter_ids,
    places_of,
)
from bayesd.text.terms import Term

MOST_ENTRIES = 1 << 24  # in one table: 160 MiB of counts that aren't zero
MOST_KEYS, MOST_TABLES = 170_000_000, 30_000  # that a hash table can number
KEPT_BY_EVICTION = 0.8
KEY_BYTES, ENTRY_BYTES = 28, 12  # on average, with the room to grow
# A table is built afresh once it has taken this many rows, or entries, for each that holds a count.
MOST_ROWS_USED, MOST_ENTRIES_USED, WASTE_IGNORED = 1.5, 4, 1000


class CountRecord(Record, tag="counts", omit_defaults=True):
    table_ids: Ints
    counts: SparseCounts
    event_weights: Floats2 | None = None  # [table, class]: of the events that had the feature. Bernoulli needs it.
    scale: float = 1.0  # of both, in an export, so that a restored store is the same bit for bit
    packed_keys: Bytes | None = None  # in place of those in `counts`

    @classmethod
    def sum(cls, addends: list[Addend]) -> Self:
        store = CountStore()
        for record, classes, factor in addends:
            store.merge(record, classes, factor)
        total = store.export()
        return cls(total.table_ids, total.counts, total.event_weights, total.scale)

    def packed(self) -> Self:
        if self.packed_keys is not None or not (found := packing.pack(self.counts, self.table_ids)):
            return self
        return structs.replace(self, packed_keys=found[0], counts=found[1])

    def unpacked_counts(self) -> SparseCounts:
        return (
            self.counts if self.packed_keys is None else packing.unpack(self.packed_keys, self.counts, self.table_ids)
        )

    def is_sound(self, class_count: int) -> bool:
        keys, tables, sizes, classes, values, named, spellings = self.counts
        table_count = self.table_ids.size
        weights = np.zeros((table_count, 0)) if self.event_weights is None else self.event_weights
        return (
            self.packed_keys is None
            and are_ids(self.table_ids)
            and table_count < MOST_TABLES
            and keys.dtype == np.int64
            and keys.shape == (min(keys.size, MOST_KEYS),)
            and are_indexes(tables, keys.size, table_count, np.int16)
            and are_indexes(sizes, keys.size, class_count + 1, np.int16)
            and are_indexes(classes, int(sizes.sum()), class_count, np.int16)
            and are_amounts(values, classes.shape)
            and are_indexes(spellings, spellings.size, 256, np.uint8)
            and are_indexes(named, int(np.count_nonzero(spellings == END_OF_NAME)), keys.size)
            and are_amounts(weights, (table_count, min(weights.shape[-1], class_count)))
            and 1e-20 < self.scale <= 1
        )


class CountStore(Store):
    allows_negative = False

    def __init__(self) -> None:
        self.table_ids: Ints = np.zeros(0, np.int64)
        self._scale = 1.0  # a true count is the stored one times this
        self._table = hash_table.empty_table()
        self._totals = Totals(np.zeros((0, 0)), np.zeros((0, 2), np.int64))
        self._event_weights: Floats2 = np.zeros((0, 0))

    def view(self) -> View:
        return View(Layer.of(self._table, self._scale, counting(self._class_count)), NO_CHANGES)

    def totals(self, table_ids: Ints, class_count: int) -> Floats2:
        """The sum of each table's counts, as [table, class]."""
        return self._by_table(self._totals.counts, table_ids, class_count)

    def event_weights(self, table_ids: Ints, class_count: int) -> Floats2:
        return self._by_table(self._event_weights, table_ids, class_count)

    def key_counts(self, table_ids: Ints) -> Ints:
        return np.append(self._totals.sizes[:, ROWS], 0)[places_of(table_ids, self.table_ids)]

    def keys(self, table_id: int) -> Ints:
        keys: Ints = self._table.rows["key"][self._rows_of(table_id)]
        return keys

    def names(self, table_id: int) -> dict[int, str]:
        return hash_table.names_of(hash_table.copy_rows(self._table, self._rows_of(table_id)))

    def holds(self, keys: Ints) -> Flags:
        return hash_table.find_rows(self._table, keys) > 0

    def has_names(self, keys: Ints) -> Flags:
        return hash_table.have_names(self._table, keys)

    def merge(self, record: CountRecord, classes: Ints, factor: float) -> None:
        if not len(self.table_ids):
            self._scale = record.scale
        self.table_ids, tables = enter_ids(self.table_ids, record.table_ids)
        self._make_room(class_count=max(self._class_count, max(classes.tolist(), default=0) + 1))
        factor *= record.scale / self._scale
        transfer = Transfer(tables, classes, factor, self.allows_negative)
        self._table = hash_table.add_counts(self._table, self._totals, record.unpacked_counts(), transfer)
        if record.event_weights is not None:
            self._merge_event_weights(record.event_weights, transfer)

    def fade(self, factor: float) -> None:
        self._scale *= factor
        if self._scale < FADED_AWAY:
            rows = self._rows()
            has_faded = np.abs(hash_table.row_totals(self._table, rows)) * self._scale <= FADED_AWAY
            self._rebuild(rows[~has_faded], factor=self._scale)
            self._scale = 1.0

    def renumber(self, classes: Ints) -> None:
        self._rebuild(self._rows(), classes)

    def export(self) -> CountRecord:
        return self._export(self._rows())

    def overlay(self) -> "CountOverlay":
        return CountOverlay(self)

    def table_sizes(self) -> dict[int, int]:
        sizes = zip(self.table_ids.tolist(), self._totals.sizes[:, ROWS].tolist())
        return {table_id: size for table_id, size in sizes if size}

    @property
    def nbytes(self) -> int:
        slots, rows, entries, _, used = self._table
        rows_used, entries_used, names_used = used.tolist()
        in_use = rows_used * rows.itemsize + entries_used * entries.itemsize + names_used
        return self.fixed_bytes + slots.nbytes + int(in_use)

    @property
    def fixed_bytes(self) -> int:
        return self._totals.counts.nbytes + self._totals.sizes.nbytes + self._event_weights.nbytes

    @property
    def evictable_bytes(self) -> int:
        keys, entries = self._totals.sizes.T.tolist()
        return int(sum(keys) * KEY_BYTES + sum(entries) * ENTRY_BYTES)

    def keep_to_limits(self, catalog: Catalog) -> dict[int, int]:
        keys, entries = self._totals.sizes.T.tolist()
        limits = catalog.limits(self.table_ids.tobytes(), MOST_KEYS)
        if any(map(gt, keys, limits)) or max(entries, default=0) > MOST_ENTRIES:
            tables = zip(self.table_ids.tolist(), keys, entries, limits)
            full = [(table_id, limit) for table_id, size, held, limit in tables if size > limit or held > MOST_ENTRIES]
            dropped = [self._rarest(self._rows_of(table_id), limit, MOST_ENTRIES) for table_id, limit in full]
            return self._evict(np.concatenate(dropped))
        rows_used, entries_used, _ = self._table.used.tolist()
        has_spare_rows = rows_used > MOST_ROWS_USED * sum(keys) + WASTE_IGNORED
        if has_spare_rows or entries_used > MOST_ENTRIES_USED * sum(entries) + WASTE_IGNORED:
            self._rebuild(self._rows())
        return {}

    def shrink(self) -> dict[int, int]:
        rows = self._rows()
        return self._evict(self._rarest(rows, len(rows), np.inf))

    def find(self, term: Term, catalog: Catalog) -> list[Found]:
        return Removal(self, self._class_count, term, catalog).found

    def erase(self, term: Term, catalog: Catalog) -> None:
        removal = Removal(self, self._class_count, term, catalog)
        if not removal.found:
            return
        for table_id, counts in removal.lessened:
            self.merge(CountRecord(np.array([table_id]), counts), np.arange(self._class_count), -1.0)
        rows = self._rows()
        self._rebuild(rows[~np.isin(self._table.rows["key"][rows], np.concatenate(removal.dropped))])

    @property
    def _class_count(self) -> int:
        return int(self._totals.counts.shape[1])

    def _make_room(self, class_count: int) -> None:
        table_count = len(self.table_ids)
        if self._totals.counts.shape != (table_count, class_count):
            counts, sizes = self._totals
            self._totals = Totals(padded(counts, table_count, class_count), padded(sizes, table_count))

    def _merge_event_weights(self, weights: Floats2, transfer: Transfer) -> None:
        self._event_weights = padded(self._event_weights, *self._totals.counts.shape)
        classes = transfer.classes[: weights.shape[1]]
        places = transfer.tables[:, None], classes[classes != NO_CLASS]
        change = weights[:, classes != NO_CLASS] * transfer.factor
        if transfer.factor < 0 and not self.allows_negative:
            self._event_weights[places] = take_away(self._event_weights[places], -change)
        else:
            self._event_weights[places] += change

    def _by_table(self, held: Floats2, table_ids: Ints, class_count: int) -> Floats2:
        if held.shape == (len(table_ids), class_count) and table_ids.tobytes() == self.table_ids.tobytes():
            return held * self._scale
        every = padded(held, len(self.table_ids) + 1, class_count)  # the last stays empty, for those that aren't held
        return every.take(places_of(table_ids, self.table_ids), axis=0) * self._scale

    def _rows(self) -> Ints:
        """Those that hold a count, the oldest first."""
        rows: Ints = self._table.rows["size"][: self._table.used[ROWS]].nonzero()[0]
        return rows

    def _rows_of(self, table_id: int) -> Ints:
        rows = self._rows()
        own: Ints = rows[self.table_ids[self._table.rows["table"][rows]] == table_id]
        return own

    def _export(self, rows: Ints) -> CountRecord:
        weights = padded(self._event_weights, *self._totals.counts.shape).copy() if self._event_weights.size else None
        return CountRecord(self.table_ids, hash_table.copy_rows(self._table, rows), weights, self._scale)

    def _rarest(self, rows: Ints, most_keys: int, most_entries: float) -> Ints:
        """Those to drop, to be well within both limits. Among equals the oldest go, on every replica alike."""
        commonest_first = rows[hash_table.row_totals(self._table, rows).argsort(kind="stable")[::-1]]
        entries_so_far = self._table.rows["size"][commonest_first].cumsum(dtype=np.int64)
        fitting = int(np.count_nonzero(entries_so_far <= most_entries * KEPT_BY_EVICTION))
        kept = max(min(int(most_keys * KEPT_BY_EVICTION), fitting), 1)
        return commonest_first[kept:]

    def _evict(self, dropped: Ints) -> dict[int, int]:
        by_table = np.bincount(self._table.rows["table"][dropped])
        self._table.rows["size"][dropped] = 0
        self._rebuild(self._rows())
        return dict(zip(self.table_ids.tolist(), by_table.tolist()))

    def _rebuild(self, rows: Ints, classes: Ints | None = None, factor: float = 1.0) -> None:
        """Keeps only these rows, with their classes renumbered and their stored counts multiplied."""
        record = self._export(rows)
        classes = np.arange(self._class_count) if classes is None else classes[: self._class_count]
        self._table = hash_table.empty_table()
        self._totals = Totals(np.zeros((0, 0)), np.zeros((0, 2), np.int64))
        self._event_weights = np.zeros((0, 0))
        self._make_room(class_count=int(classes.max(initial=NO_CLASS)) + 1)
        transfer = Transfer(np.arange(len(self.table_ids)), classes, factor, self.allows_negative)
        self._table = hash_table.add_counts(self._table, self._totals, record.counts, transfer)
        if record.event_weights is not None:
            self._merge_event_weights(record.event_weights, transfer)


class CountOverlay(CountStore):
    """Holds only its changes, and reads as those plus its base. `key_counts` goes on counting keys that it empties."""

    allows_negative = True

    def __init__(self, base: CountStore) -> None:
        super().__init__()
        self._base = base
        self._base_classes = np.arange(base._class_count)  # for each of the base's, its index here or NO_CLASS
        self._base_factor = 1.0  # by which the base has faded since

    def view(self) -> View:
        base = self._base.view().base
        faded = Layer(base.slots, base.rows, base.entries, base.scale * self._base_factor, self._base_classes)
        return View(faded, super().view().base)

    def overlay(self) -> "CountOverlay":
        """On the same base, with a copy of these changes, so that a view never has more than two layers."""
        other = copy(self)
        other._table, other._totals, other._event_weights = deepcopy((self._table, self._totals, self._event_weights))
        return other

    def totals(self, table_ids: Ints, class_count: int) -> Floats2:
        of_base = self._base.totals(table_ids, len(self._base_classes))
        return self._plus_base(super().totals(table_ids, class_count), of_base)

    def event_weights(self, table_ids: Ints, class_count: int) -> Floats2:
        of_base = self._base.event_weights(table_ids, len(self._base_classes))
        return self._plus_base(super().event_weights(table_ids, class_count), of_base)

    def key_counts(self, table_ids: Ints) -> Ints:
        new = [len(self._new_keys(table_id)) for table_id in table_ids.tolist()]
        return self._base.key_counts(table_ids) + np.array(new, np.int64)

    def keys(self, table_id: int) -> Ints:
        return np.concatenate([self._base.keys(table_id), self._new_keys(table_id)])

    def holds(self, keys: Ints) -> Flags:
        return super().holds(keys) | self._base.holds(keys)

    def has_names(self, keys: Ints) -> Flags:
        return super().has_names(keys) | self._base.has_names(keys)

    def fade(self, factor: float) -> None:
        self._base_factor *= factor
        super().fade(factor)

    def renumber(self, classes: Ints) -> None:
        self._base_classes = np.append(classes, NO_CLASS)[self._base_classes]
        super().renumber(classes)

    def _new_keys(self, table_id: int) -> Ints:
        own = super().keys(table_id)
        return own[~self._base.holds(own)]

    def _plus_base(self, own: Floats2, of_base: Floats2) -> Floats2:
        is_kept = self._base_classes != NO_CLASS
        own[:, self._base_classes[is_kept]] += of_base[:, is_kept] * self._base_factor
        return own
