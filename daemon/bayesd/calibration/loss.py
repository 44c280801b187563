"""The log loss of some scored events, as a function of the weights w, approximated by a quadratic:

    loss(w) = w · hessian · w / 2 − information · w

Quadratics add, so replicas that learn at the same time never overshoot, and old events can fade.
"""

from functools import cache

import numpy as np
from msgspec import Struct

from bayesd.numeric.arrays import Array, Floats, Floats2, Ints, padded
from bayesd.statistics.protocol import are_amounts, are_ids, enter_ids

LARGEST_ENTRY = 1e30
FORGOTTEN = 1e-9  # a curvature under which a weight that is no longer learned is dropped


class Loss(Struct, array_like=True):
    weight_ids: Ints
    keep: float  # the share of any earlier loss that goes on counting beside this one
    information: Floats
    # Its upper triangle. Or, as is smaller for a few events, a matrix F whose Fᵀ F it is.
    packed_hessian: Array

    def __add__(self, later: "Loss") -> "Loss":
        keep = self.keep * later.keep
        if self.weight_ids.tobytes() == later.weight_ids.tobytes():
            hessian = self._triangle() * later.keep + later._triangle()
            return Loss(self.weight_ids, keep, self.information * later.keep + later.information, hessian)

        weight_ids, places = enter_ids(self.weight_ids, later.weight_ids)
        size = len(weight_ids)
        hessian = padded(self.hessian() * later.keep, size, size)
        hessian[np.ix_(places, places)] += later.hessian()
        information = padded(self.information * later.keep, size)
        information[places] += later.information
        kept = np.union1d(places, (hessian.diagonal() > FORGOTTEN).nonzero()[0])
        return Loss(weight_ids[kept], keep, information[kept], triangle_of(hessian[np.ix_(kept, kept)]))

    def hessian(self) -> Floats2:
        if self.packed_hessian.ndim == 2:
            square: Floats2 = self.packed_hessian.T @ self.packed_hessian
            return square
        return self.packed_hessian.take(_triangle_places(len(self.weight_ids)))

    @property
    def nbytes(self) -> int:
        return self.weight_ids.nbytes + self.information.nbytes + self.packed_hessian.nbytes

    def is_sound(self) -> bool:
        size = self.weight_ids.size
        shape: tuple[int, ...]
        if self.packed_hessian.ndim == 2:
            shape = (len(self.packed_hessian), size)
            largest = LARGEST_ENTRY**0.5
        else:
            shape = (size * (size + 1) // 2,)
            largest = LARGEST_ENTRY
        return (
            are_ids(self.weight_ids)
            and 0 <= self.keep <= 1
            and are_amounts(np.abs(self.information), (size,), LARGEST_ENTRY)
            and are_amounts(np.abs(self.packed_hessian), shape, largest)
        )

    def _triangle(self) -> Floats:
        return triangle_of(self.hessian()) if self.packed_hessian.ndim == 2 else self.packed_hessian


def solve(hessian: Floats2, information: Floats) -> Floats:
    """Where such a quadratic is least."""
    return np.linalg.solve(hessian, information).astype(np.float64, copy=False)


def triangle_of(square: Floats2) -> Floats:
    return square.take(_upper_places(len(square)))


@cache
def _upper_places(size: int) -> Ints:
    rows, columns = np.triu_indices(size)
    return rows * size + columns


@cache
def _triangle_places(size: int) -> Array:
    """For each entry of a symmetric square, its place in the upper triangle."""
    rows, columns = np.triu_indices(size)
    places = np.empty((size, size), np.int64)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places
