"""Each number's weight, mean and squared deviations by class.

They are kept apart for each power of two. Pooled, the bands give the plain moments. Apart, they let scoring
leave an outlier out, and let a correction take one back without cancelling the other values' digits.
"""

import numpy as np
from msgspec import Struct

from bayesd.kernels import moments as kernels
from bayesd.kernels.moments import BAND, BANDS
from bayesd.model.arrays import Floats, Ints, grown, resized
from bayesd.model.layout import Slot


class Moments(Struct, array_like=True):
    """Cell i is of the number `slots[bands[i] // BANDS]` and of `classes[i]`."""

    slots: list[Slot]
    bands: Ints
    classes: Ints
    values: Floats  # [cell, weight | mean | squares]


class MomentStore:
    def __init__(self) -> None:
        self.places: dict[Slot, int] = {}
        self._heads = np.zeros((1, 1), np.int32)  # [class row, number]. The last number stays empty.
        self._links, self._values, self._used = np.zeros((1, 2), np.int32), np.zeros((1, 3)), 1  # by node

    def pooled(self, rows: Ints, slots: list[Slot], trimmed: bool) -> Floats:
        """[tenant, number, class, moment]. Trimmed, the tail bands far from a class's other values are left out."""
        heads = self._heads[rows[:, None], np.array([self.places.get(slot, -1) for slot in slots])[:, None]]
        pooled = np.zeros((*heads.shape, 3))
        kernels.pool_bands(heads.ravel(), self._links, self._values, trimmed, np.empty(3), pooled.reshape(-1, 3))
        return pooled

    def learned(self) -> list[Slot]:
        return [slot for slot, is_held in zip(self.places, self._heads.max(axis=0)) if is_held]

    @property
    def nbytes(self) -> int:
        return self._heads.nbytes + self._links[: self._used].nbytes + self._values[: self._used].nbytes

    def grow(self, classes: int) -> None:
        self._heads = grown(self._heads, classes)

    def merge(self, moments: Moments, rows: Ints, factors: Floats) -> None:
        """Both arrays are by the delta's classes."""
        places = np.array([self.places.setdefault(slot, len(self.places)) for slot in moments.slots], np.int64)
        bands = places.take(moments.bands // BANDS) * BANDS + moments.bands % BANDS
        room = self._used + len(moments.bands)
        self._heads = resized(self._heads, len(self._heads), len(self.places) + 1)
        self._links, self._values = grown(self._links, room), grown(self._values, room)
        given = rows.take(moments.classes), bands, moments.values, factors.take(moments.classes)
        self._used = kernels.merge_moments(self._heads, self._links, self._values, self._used, *given)

    def fade(self, rows: Ints, factors: Floats) -> None:
        if self.places:
            nodes, classes, _ = self._nodes(rows)
            self._values[nodes, ::2] *= factors.take(classes)[:, None]

    def drop(self, rows: Ints) -> None:
        self._values[self._nodes(rows)[0]] = 0

    def export(self, rows: Ints) -> Moments | None:
        if not self.places:
            return None
        nodes, classes, numbers = self._nodes(rows)
        held = self._values[nodes, 0] > 0
        bands = numbers * BANDS + self._links[nodes, BAND]
        return Moments(list(self.places), bands[held], classes[held], self._values[nodes[held]])

    def _nodes(self, rows: Ints) -> tuple[Ints, Ints, Ints]:
        """With each one's place in `rows`, and its number."""
        heads, nowhere = self._heads.take(rows, axis=0), np.empty(0, np.int64)
        nodes, lists = np.empty((2, kernels.list_nodes(heads, self._links, nowhere, nowhere)), np.int64)
        kernels.list_nodes(heads, self._links, nodes, lists)
        return nodes, lists // heads.shape[1], lists % heads.shape[1]
