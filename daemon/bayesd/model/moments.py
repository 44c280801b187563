"""Weight, mean and squared deviations by class, merged as in Chan, Golub and LeVeque (1979).

They are kept apart for each power of two. Pooled, the bands give the plain moments. Apart, they let scoring
leave an outlier out, and let a correction take one back without cancelling the other values' digits.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from bayesd.model.arrays import TINY, Flags, Floats, Ints, factorize, sum_by, take_away, widen

SMALLEST_EXPONENT = 1023 - 100  # magnitudes under 2**-100 share zero's bucket
TAIL_SHARE = 0.1
OUTLIER_DEVIATIONS = 10


def buckets(values: Floats, mantissa_bits: int) -> Ints:
    """Signed, ordered bucket numbers, 2**mantissa_bits to each power of two, read off the float's own bits."""
    codes = np.abs(values).view(np.int64)
    codes >>= 52 - mantissa_bits
    codes -= SMALLEST_EXPONENT << mantissa_bits
    np.maximum(codes, 0, out=codes)
    codes *= values.view(np.int64) >> 63 | 1
    return codes


class Spread(NamedTuple):
    weight: Floats
    mean: Floats
    squares: Floats

    def pooled(self, included: Flags | bool = True) -> "Spread":
        """Merges along the first axis."""
        weights = self.weight * included
        weight = weights.sum(axis=0)
        mean = (weights * self.mean).sum(axis=0) / np.maximum(weight, TINY)
        return Spread(weight, mean, (self.squares * included + weights * (self.mean - mean) ** 2).sum(axis=0))


class Moments(Struct, tag="moments"):
    """`values` is [weight | mean | squares, band, class]."""

    bands: Ints
    values: Floats

    @classmethod
    def of(cls, numbers: Floats, labels: Ints, weights: Floats, width: int) -> Self:
        bands, rows = factorize(buckets(numbers, 0))
        cells, size = rows * width + labels, len(bands) * width
        weight = sum_by(cells, weights, size)
        mean = sum_by(cells, weights * numbers, size) / np.maximum(weight, TINY)
        squares = sum_by(cells, weights * (numbers - mean.take(cells)) ** 2, size)
        return cls(bands, np.array([weight, mean, squares]).reshape(3, len(bands), width))


class MomentTable:
    def __init__(self) -> None:
        self._bands = np.zeros(0, np.int64)
        self._values = np.zeros((3, 0, 0))

    @cached_property
    def whole(self) -> Spread:
        """By class."""
        return Spread(*self._values).pooled()

    @cached_property
    def trimmed(self) -> Spread:
        """By class, without the tail bands that lie far from the class's other values."""
        bands = Spread(*self._values)
        reached = bands.weight.cumsum(axis=0)
        total = bands.weight.sum(axis=0)
        core = (reached > TAIL_SHARE * total) & (reached - bands.weight < (1 - TAIL_SHARE) * total)
        weight, mean, squares = bands.pooled(core)
        near = (bands.mean - mean) ** 2 * weight <= OUTLIER_DEVIATIONS**2 * squares
        return bands.pooled(core | near)

    @property
    def nbytes(self) -> int:
        return self._values.nbytes

    def add(self, moments: Moments, positions: Ints, width: int, factor: float) -> None:
        cells = self._cells(moments.bands, positions, width)
        weight, mean, squares = self._values[cells]
        extra = moments.values[0] * factor
        total = weight + extra
        share, gap = extra / np.maximum(total, TINY), moments.values[1] - mean
        squares += moments.values[2] * factor + gap**2 * weight * share
        self._values[cells] = total, mean + gap * share, squares

    def remove(self, moments: Moments, positions: Ints, width: int, factor: float) -> None:
        cells = self._cells(moments.bands, positions, width)
        weight, mean, squares = self._values[cells]
        gone = moments.values[0] * factor
        left = take_away(weight, gone)
        gap, ratio = moments.values[1] - mean, np.divide(gone, left, out=np.zeros_like(left), where=left > 0)
        squares = take_away(squares, moments.values[2] * factor + gap**2 * weight * ratio)
        self._values[cells] = np.array([left, mean - gap * ratio, squares]) * (left > 0)

    def fade(self, factor: float) -> None:
        self._values[::2] *= factor
        self._forget_derived()

    def widen(self, width: int) -> None:
        self._values = widen(self._values, width)
        self._forget_derived()

    def freeze(self) -> Callable[[], Moments]:
        moments = Moments(self._bands, self._values.copy())
        return lambda: moments

    def fork(self) -> "MomentTable":
        copy = MomentTable()
        copy._bands, copy._values = self._bands, self._values.copy()
        return copy

    def _cells(self, bands: Ints, positions: Ints, width: int) -> tuple[slice, Ints, Ints]:
        """Makes room for a change to these bands and classes, and returns their index."""
        self.widen(width)
        rows = self._bands.searchsorted(bands)
        if not len(self._bands) or (self._bands.take(rows, mode="clip") != bands).any():
            old_bands, old_values = self._bands, self._values
            self._bands = np.union1d(old_bands, bands)
            self._values = np.zeros((3, len(self._bands), width))
            self._values[:, self._bands.searchsorted(old_bands)] = old_values
            rows = self._bands.searchsorted(bands)
        return slice(None), rows[:, None], positions

    def _forget_derived(self) -> None:
        self.__dict__.pop("whole", None)
        self.__dict__.pop("trimmed", None)
