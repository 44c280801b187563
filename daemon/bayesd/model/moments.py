"""Each number's weight, mean and squared deviations by class.

They are kept apart for each power of two. Pooled, the bands give the plain moments. Apart, they let scoring
leave an outlier out, and let a correction take one back without cancelling the other values' digits.
"""

from copy import copy

import numpy as np
from msgspec import Struct

from bayesd.kernels import moments as kernels
from bayesd.model.arrays import Floats, Ints, resized
from bayesd.model.layout import Slot

BANDS = 1 << 12  # of one number; its smallest band is half of this below its middle


class Moments(Struct, array_like=True):
    """Cell i is of the number `slots[bands[i] // BANDS]` and of `classes[i]`."""

    slots: list[Slot]
    bands: Ints
    classes: Ints
    values: Floats  # [cell, weight | mean | squares]


class MomentStore:
    def __init__(self) -> None:
        self.places: dict[Slot, int] = {}
        self._bands = np.zeros(0, np.int64)  # in order
        self._values = np.zeros((0, 0, 3))  # [band, class, moment]

    def pooled(self, slots: list[Slot], trimmed: bool) -> Floats:
        """[number, class, moment]. Trimmed, the tail bands that lie far from a class's other values are left out."""
        firsts = np.array([self.places.get(slot, -1) for slot in slots]) * BANDS
        starts, ends = self._bands.searchsorted(firsts), self._bands.searchsorted(firsts + BANDS)
        pooled = np.zeros((len(slots), *self._values.shape[1:]))
        kernels.pool_bands(self._values, starts, ends, trimmed, np.empty(3), pooled)
        return pooled

    def learned(self) -> list[Slot]:
        held = set((self._bands // BANDS).tolist())
        return [slot for slot, place in self.places.items() if place in held]

    @property
    def nbytes(self) -> int:
        return self._values.nbytes

    def merge(self, moments: Moments, positions: Ints, factor: float) -> None:
        places = np.array([self.places.setdefault(slot, len(self.places)) for slot in moments.slots], np.int64)
        bands = places.take(moments.bands // BANDS) * BANDS + moments.bands % BANDS
        rows = self._bands.searchsorted(bands)
        if not len(self._bands) or (self._bands.take(rows, mode="clip") != bands).any():
            old_bands, old_values, self._bands = self._bands, self._values, np.union1d(self._bands, bands)
            self._values = np.zeros((len(self._bands), *old_values.shape[1:]))
            self._values[self._bands.searchsorted(old_bands)] = old_values
            rows = self._bands.searchsorted(bands)
        kernels.merge_moments(rows, positions.take(moments.classes), moments.values, factor, self._values)

    def fade(self, factor: float) -> None:
        self._values[..., ::2] *= factor

    def widen(self, width: int) -> None:
        self._values = resized(self._values, len(self._values), width)

    def export(self) -> Moments:
        rows, classes = self._values[..., 0].nonzero()
        return Moments(list(self.places), self._bands[rows], classes.copy(), self._values[rows, classes])

    def fork(self) -> "MomentStore":
        forked = copy(self)
        forked.places, forked._values = dict(self.places), self._values.copy()
        return forked
