"""The moments of each number, by class and band: as a record, and in a tenant's store."""

from typing import Self

import numpy as np

from bayesd.numeric.arrays import Floats2, Floats3, Ints
from bayesd.statistics.gaussian.bands import BANDS, CLASSES, merge_bands, pool_bands, readdressed
from bayesd.statistics.protocol import Addend, Record, Store, are_amounts, are_ids, are_indexes, enter_ids, places_of
from bayesd.statistics.welford import MEAN, SQUARES, WEIGHT

LARGEST_MEAN = 1e31


class MomentRecord(Record, tag="moments"):
    table_ids: Ints  # an address counts numbers by their place in this list
    addresses: Ints
    moments: Floats2  # [address, weight | mean | squares]

    @classmethod
    def sum(cls, addends: list[Addend]) -> Self:
        store = MomentStore()
        for record, classes, factor in addends:
            store.merge(record, classes, factor)
        return cls(store.table_ids, store.addresses, store.moments)

    def is_sound(self, class_count: int) -> bool:
        size = self.addresses.size
        return (
            are_ids(self.table_ids)
            and are_indexes(self.addresses, size, len(self.table_ids) * CLASSES * BANDS)
            and are_indexes(self.addresses // BANDS % CLASSES, size, class_count)
            and are_amounts(np.abs(self.moments), (size, 3))
            and are_amounts(self.moments[:, [WEIGHT, SQUARES]], (size, 2))
            and are_amounts(np.abs(self.moments[:, MEAN]), (size,), LARGEST_MEAN)
        )


class MomentStore(Store):
    """Its addresses are sorted. Every change makes new arrays, so exports and overlays can share them."""

    def __init__(self) -> None:
        self.table_ids: Ints = np.zeros(0, np.int64)
        self.addresses: Ints = np.zeros(0, np.int64)
        self.moments: Floats2 = np.zeros((0, 3))

    def pooled(self, table_ids: Ints, class_count: int, drops_outliers: bool) -> Floats3:
        """The moments of these numbers, as [number, class, moment]."""
        number_count = len(self.table_ids) + 1  # the last stays empty, for those that aren't held
        pooled = pool_bands(self.addresses, self.moments, number_count, class_count, drops_outliers)
        return pooled.take(places_of(table_ids, self.table_ids), axis=0)

    def merge(self, record: MomentRecord, classes: Ints, factor: float) -> None:
        self.table_ids, numbers = enter_ids(self.table_ids, record.table_ids)
        addresses = readdressed(record.addresses, numbers, classes)
        order = addresses.argsort(kind="stable")
        self.addresses, self.moments = merge_bands(
            self.addresses, self.moments, addresses, record.moments, order, factor
        )

    def fade(self, factor: float) -> None:
        self.moments = self.moments * [factor, 1, factor]

    def renumber(self, classes: Ints) -> None:
        addresses = readdressed(self.addresses, np.arange(len(self.table_ids)), classes)
        self.addresses = addresses[addresses >= 0]
        self.moments = self.moments[addresses >= 0]

    def export(self) -> MomentRecord:
        return MomentRecord(self.table_ids, self.addresses, self.moments)

    def table_sizes(self) -> dict[int, int]:
        numbers = np.unique(self.addresses // (CLASSES * BANDS))
        return dict.fromkeys(self.table_ids[numbers].tolist(), 0)

    @property
    def nbytes(self) -> int:
        return self.table_ids.nbytes + self.addresses.nbytes + self.moments.nbytes
