"""What each tenant's calibration has learned: the loss `w @ hessian @ w / 2 - information @ w` of coefficients w.

Each batch's log loss is replaced by its quadratic approximation at the best coefficients. Quadratics add, so
replicas that learn at once never overshoot, and a column that is left out later is simply held at zero.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from bayesd.model.arrays import Flags, Floats, Ints, grown, resized
from bayesd.model.layout import ColumnName

Solver = Callable[[Floats, Floats], Floats]  # from Hessians and information vectors to coefficients


class Calibration(Struct, array_like=True):
    """What some of a delta's tenants add to their loss, and the share of their earlier loss that they keep."""

    columns: list[ColumnName]
    tenants: Ints  # places among the delta's
    keeps: Floats
    information: Floats  # [tenant, column]
    # [tenant, upper triangle]; or, as is smaller for a few events, factors [tenant, row, column] with F.T @ F
    hessians: Floats


class Solved(NamedTuple):
    solver: Solver
    coefficients: Floats
    is_fresh: Flags


class CalibrationStore:
    def __init__(self) -> None:
        self.columns: list[ColumnName] = []
        self._keeps = np.zeros(0)  # by tenant, as the others are
        self._hessians, self._information = np.zeros((0, 0, 0)), np.zeros((0, 0))
        self._is_learned = np.zeros(0, bool)
        self._solved: Solved | None = None
        self.grow(1)

    @property
    def bytes_per_tenant(self) -> int:
        return 8 * len(self.columns) * (len(self.columns) + 2)

    def held(self, tenants: Ints, columns: list[ColumnName]) -> tuple[Floats, Floats]:
        """The Hessians and information vectors for just these columns."""
        hessians, information = self._hessians.take(tenants, axis=0), self._information.take(tenants, axis=0)
        if columns == self.columns:
            return hessians, information
        position, size = {name: i for i, name in enumerate(self.columns)}, len(self.columns) + 1
        at = np.array([position.get(name, -1) for name in columns])  # -1 reads the padding
        hessians, information = resized(hessians, len(tenants), size, size), resized(information, len(tenants), size)
        return hessians[:, at[:, None], at], information[:, at]

    def coefficients(self, tenants: Ints, columns: list[ColumnName], solver: Solver) -> Floats:
        """A tenant's are solved for again only once it has changed."""
        solved, size = self._solved, len(self._keeps)
        if not solved or solved.solver != solver or len(solved.is_fresh) < size:
            solved = self._solved = Solved(solver, np.zeros((size, len(columns))), np.zeros(size, bool))
        if len(stale := tenants[~solved.is_fresh.take(tenants)]):
            solved.coefficients[stale] = solver(*self.held(stale, columns))
            solved.is_fresh[stale] = True
        return solved.coefficients.take(tenants, axis=0)

    def grow(self, tenants: int) -> None:
        if tenants > (held := len(self._keeps)):
            self._keeps, self._hessians, self._information, self._is_learned = (
                grown(each, tenants) for each in (self._keeps, self._hessians, self._information, self._is_learned)
            )
            self._keeps[held:] = 1

    def merge(self, calibration: Calibration, numbers: Ints) -> None:
        """`numbers` has all the delta's tenants."""
        tenants, keeps, size = numbers.take(calibration.tenants), calibration.keeps, len(calibration.columns)
        given, at = calibration.hessians, self._enter(calibration.columns)
        added = given.transpose(0, 2, 1) @ given if given.ndim == 3 else given.take(_triangle(size)[1], axis=1)
        hessians = self._hessians[tenants] * keeps[:, None, None]
        information = self._information[tenants] * keeps[:, None]
        if at is None:
            hessians += added
            information += calibration.information
        else:
            hessians[:, at[:, None], at] += added
            information[:, at] += calibration.information
        self._hessians[tenants], self._information[tenants], self._is_learned[tenants] = hessians, information, True
        self._keeps[tenants] *= keeps
        if self._solved:
            self._solved.is_fresh[tenants[tenants < len(self._solved.is_fresh)]] = False

    def drop(self, tenant: int) -> None:
        self._hessians[tenant] = self._information[tenant] = 0

    def export(self, numbers: Ints) -> list[Calibration]:
        if not len(places := self._is_learned.take(numbers).nonzero()[0]):
            return []
        tenants = numbers.take(places)
        hessians, information = self.held(tenants, self.columns)
        return [Calibration(self.columns, places, self._keeps[tenants], information, packed(hessians))]

    def _enter(self, columns: list[ColumnName]) -> Ints | None:
        """Their places, unless they are just the store's."""
        if columns != self.columns:
            self.columns = list(dict.fromkeys(self.columns + columns))
            self._hessians = resized(self._hessians, len(self._keeps), len(self.columns), len(self.columns))
            self._information = resized(self._information, len(self._keeps), len(self.columns))
        if columns == self.columns:
            return None
        position = {name: i for i, name in enumerate(self.columns)}
        return np.array([position[name] for name in columns], np.int64)


def packed(hessians: Floats) -> Floats:
    size = hessians.shape[1]
    return hessians.reshape(len(hessians), size * size).take(_triangle(size)[0], axis=1)


@cache
def _triangle(size: int) -> tuple[Ints, Ints]:
    """Where a square's upper triangle is, and where in that triangle each of the square's entries is."""
    rows, columns = np.triu_indices(size)
    places = np.empty((size, size), np.int64)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows * size + columns, places
