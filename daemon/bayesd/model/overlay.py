import numpy as np

from bayesd.model.arrays import Column, Flags, Floats, Ints, take_away
from bayesd.model.counts import Counts, CountTable


class Overlay(CountTable):
    """Reads as a base table with what is added and removed here. The base is left as it is."""

    def __init__(self, base: CountTable) -> None:
        super().__init__()
        self._base = base
        self._base_factor = 1.0
        self._removed: CountTable | None = None
        self.distinct, self.counting = base.distinct, base.counting

    def lookup(self, keys: Ints, width: int) -> Floats:
        held = super().lookup(keys, width) + self._base.lookup(keys, width) * self._base_factor
        return take_away(held, self._removed.lookup(keys, width)) if self._removed else held

    def totals(self, width: int) -> Floats:
        held = super().totals(width) + self._base.totals(width) * self._base_factor
        return take_away(held, self._removed.totals(width)) if self._removed else held

    def events(self, width: int) -> Floats:
        held = super().events(width) + self._base.events(width) * self._base_factor
        return take_away(held, self._removed.events(width)) if self._removed else held

    def vocabulary(self) -> Ints:
        return np.union1d(super().vocabulary(), self._base.vocabulary())

    def holds(self, keys: Ints) -> Flags:
        return super().holds(keys) | self._base.holds(keys)

    def names(self, keys: Ints) -> Column:
        own = super().names(keys)
        return np.where(own.astype(bool), own, self._base.names(keys))

    def lacks_name(self, keys: Ints) -> Flags:
        return super().lacks_name(keys) & self._base.lacks_name(keys)

    def add(self, counts: Counts, positions: Ints, width: int, factor: float) -> None:
        distinct, known = self.distinct, self.holds(counts.keys).sum()
        super().add(counts, positions, width, factor)
        self.distinct = distinct + max(int(self.holds(counts.keys).sum() - known), 0)

    def remove(self, counts: Counts, positions: Ints, width: int, factor: float) -> None:
        """`distinct` goes on counting the keys that this empties."""
        self._removed = self._removed or CountTable()
        self._removed.add(counts, positions, width, factor)
        self._derived.clear()

    def fade(self, factor: float) -> None:
        if self._removed:
            self._removed.fade(factor)
        distinct = self.distinct
        super().fade(factor)
        self.distinct = distinct
        self._base_factor *= factor
