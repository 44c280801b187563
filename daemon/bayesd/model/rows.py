"""The memory behind the counts: the arrays of `kernels.table`, and the spellings of the keys that people read."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from bayesd.kernels import table as kernels
from bayesd.kernels.table import AHEAD, CELL, CELLS, EMPTY, KEYS, ROW, ROW_MASK, SIZE, START, TAKEN
from bayesd.model.arrays import Floats, Ids, Ints, grown, runs

END = 0xFF  # of a spelling; UTF-8 never has this byte
# The share of a region's slots that are taken. A large one is kept emptier, for speed, and a small one fuller.
FULLEST, AT_FIRST, AFTER_GROWING = 0.8, 0.72, 0.5
LARGE_REGION, LARGE_REGION_ROOM = 20_000, 2
SPARE_INDEX = 1.25


class Keys(NamedTuple):
    """Those before `ends[0]` are of the tenant numbered `tenants[0]`, and so on."""

    tenants: Ints
    ends: Ints
    values: Ints

    def chosen(self, places: Ints) -> "Keys":
        return Keys(self.tenants, places.searchsorted(self.ends), self.values.take(places))

    def between(self, start: int, end: int) -> "Keys":
        return Keys(self.tenants, self.ends.clip(start, end) - start, self.values[start:end])


def spelled(names: list[str]) -> bytes:
    return bytes([END]).join([*map(str.encode, names), b""])


class Rows:
    def __init__(self) -> None:
        self.index = np.zeros(1, np.uint32)
        self.regions = np.array([[0, 1, 0]])  # by tenant. One that has no keys shares the first slot, which stays free.
        self.rows, self.cells = np.zeros(1, ROW), np.zeros(1, CELL)
        self.rows["label"] = EMPTY
        self.used = np.array([1, 1])  # of the rows and cells
        self._slots_used = 1
        self._spellings, self._spelled_rows = bytearray(), bytearray()
        self._spans: Ints | None = None

    @property
    def nbytes(self) -> int:
        arrays = self.index[: self._slots_used], self.rows[: self.used[KEYS]], self.cells[: self.used[CELLS]]
        return sum(each.nbytes for each in arrays) + len(self._spellings) + len(self._spelled_rows)

    def add_tenants(self, count: int) -> None:
        held, self.regions = len(self.regions), grown(self.regions, count)
        self.regions[held:, SIZE] = 1

    def find(self, keys: Keys) -> Ids:
        """Each key's row, or 0."""
        found = np.empty(len(keys.values), np.int32)
        kernels.find(self.index, self.regions, self.rows, *keys, found)
        return found

    def gather(self, keys: Keys, scales: Floats, counts: Floats) -> None:
        kernels.gather(
            self.index, self.regions, self.rows, self.cells, *keys, scales, np.empty((2, AHEAD), np.int32), counts
        )

    def reserve(self, tenants: Ints, new_keys: Ints) -> None:
        self.rows = grown(self.rows, int(self.used[KEYS] + new_keys.sum()))
        _, sizes, taken = self.regions.take(tenants, axis=0).T
        if (is_full := _slots_for(taken + new_keys, FULLEST) > sizes).any():
            needed, taken = (taken + new_keys)[is_full], taken[is_full]
            self._resize(tenants[is_full], np.maximum(_slots_for(needed, AT_FIRST), _slots_for(taken, AFTER_GROWING)))

    def of_tenants(self, tenants: Ints) -> tuple[Ints, Ints]:
        """The rows that hold anything, each tenant's oldest first, and where each tenant's end."""
        starts, sizes, _ = self.regions.take(tenants, axis=0).T
        slots = self.index[starts[0] : starts[0] + sizes[0]] if len(tenants) == 1 else self.index[runs(starts, sizes)]
        taken = slots.nonzero()[0]
        owned = np.arange(len(tenants)).repeat(np.diff(taken.searchsorted(sizes.cumsum()), prepend=0))
        owned = np.sort(owned << kernels.ROW_BITS | slots.take(taken) & ROW_MASK)
        owned = owned[self.rows["label"].take(owned & ROW_MASK) != EMPTY]
        return owned & ROW_MASK, owned.searchsorted(np.arange(1, len(tenants) + 1) << kernels.ROW_BITS)

    def cells_of(self, rows: Ints) -> tuple[Ints, Ints, Floats]:
        """How many each row has, and then their classes' positions and their counts."""
        sizes = np.maximum(-self.rows["label"][rows].astype(np.int64), 1)
        labels, values = np.empty(sizes.sum(), np.int64), np.empty(sizes.sum())
        kernels.copy_cells(self.rows, self.cells, rows, labels, values)
        return sizes, labels, values

    def spell(self, rows: Ids, spellings: bytes) -> None:
        self.rows["named"][rows] = rows > 0
        self._spellings += spellings
        self._spelled_rows += rows.tobytes()
        self._spans = None

    def spellings(self, rows: Ints) -> bytes:
        """Of rows that are named."""
        text = np.frombuffer(bytes(self._spellings), np.uint8)
        if self._spans is None:
            bounds = np.append(0, (text == END).nonzero()[0] + 1)
            spelled_rows = np.frombuffer(bytes(self._spelled_rows), np.int32)
            self._spans = np.array([spelled_rows, bounds[:-1], np.diff(bounds)])[:, spelled_rows.argsort()]
        _, starts, sizes = self._spans[:, self._spans[0].searchsorted(rows)]
        return text[runs(starts, sizes)].tobytes()

    def frozen(self) -> Self:
        """A copy that can only be read."""
        frozen = copy(self)
        frozen.index, frozen.regions = self.index[: self._slots_used].copy(), self.regions.copy()
        frozen.rows = self.rows[: self.used[KEYS]].view(np.uint8).copy().view(ROW)
        frozen.cells = self.cells[: self.used[CELLS]].view(np.uint8).copy().view(CELL)
        frozen._spellings, frozen._spelled_rows = bytes(self._spellings), bytes(self._spelled_rows)  # type: ignore[assignment]
        return frozen

    def compact(self, keys: Ints) -> None:
        """Frees the memory of emptied rows, given how many keys each tenant has."""
        tenants = self.regions[:, START].nonzero()[0]
        sizes = _slots_for(keys.take(tenants), AT_FIRST)
        self._resize(tenants, sizes + (sizes == self.regions[tenants, SIZE]), afresh=True)
        kept = self.rows["label"][: self.used[KEYS]] != EMPTY
        named = (kept & self.rows["named"][: len(kept)]).nonzero()[0]
        spellings, kept[0] = self.spellings(named), True
        numbers = kept.cumsum(dtype=np.uint32) - np.uint32(1)
        self.index = self.index & ~np.uint32(ROW_MASK) | numbers.take(self.index & ROW_MASK)
        self.rows = self.rows[: len(kept)].compress(kept)
        spilled = (self.rows["label"] < EMPTY).nonzero()[0]
        rooms = 1 << np.ceil(np.log2(-self.rows["label"][spilled].astype(np.int64))).astype(np.int64)
        self.cells = self.cells.take(np.append(0, runs(self.rows["count"][spilled].astype(np.int64), rooms)))
        self.rows["count"][spilled] = 1 + rooms.cumsum() - rooms
        self.used = np.array([len(self.rows), len(self.cells)])
        self._spellings, self._spelled_rows = bytearray(), bytearray()
        self.spell(numbers.take(named).astype(np.int32), spellings)

    def _resize(self, tenants: Ints, sizes: Ints, afresh: bool = False) -> None:
        """Regions move to the end of the index. When that is full, all move to a new one, with no gaps."""
        index, start = self.index, self._slots_used
        if afresh or start + sizes.sum() > len(index):
            every = self.regions[:, SIZE] * (self.regions[:, START] > 0)
            every[tenants] = sizes
            tenants, sizes, start = every.nonzero()[0], every[every > 0], 1
            index = np.zeros(int(sizes.sum() * SPARE_INDEX) + 1, np.uint32)
        moved = np.column_stack([start + sizes.cumsum() - sizes, sizes, self.regions[tenants, TAKEN]])
        kernels.move_regions(self.index, self.regions, self.rows, tenants, moved, np.empty(AHEAD, np.int64), index)
        self.index, self.regions[tenants], self._slots_used = index, moved, start + int(sizes.sum())

    def make_room_for_cells(self, count: int) -> None:
        self.cells = grown(self.cells, len(self.cells) + count)


def _slots_for(keys: Ints, share: float) -> Ints:
    """At least one stays free."""
    slots = keys + (LARGE_REGION_ROOM - 1) * np.maximum(keys - LARGE_REGION, 0)
    return np.asarray(slots / share + 1, np.int64)
