"""Deltas as formats 1 and 2 stored them. Both had one tenant, and format 1 kept each table apart, with no salt."""

import numpy as np
from msgspec import Struct

from bayesd.kernels.moments import BANDS
from bayesd.model.arrays import Floats, Ints
from bayesd.model.calibration import Calibration
from bayesd.model.codec import Damaged
from bayesd.model.comoments import Comoments
from bayesd.model.counts import Counts, Table
from bayesd.model.delays import Delays
from bayesd.model.delta import Delta, Reserve
from bayesd.model.forgetting import Period
from bayesd.model.layout import ColumnName, Slot, salt
from bayesd.model.moments import Moments
from bayesd.model.rows import spelled
from bayesd.model.settings import Span
from bayesd.model.tenants import SOLE_TENANT, Example, TenantDelta


class Counts1(Struct, tag="counts"):
    """Key `keys[rows[i]]` has `values[i] * scale` in class `classes[i]`."""

    keys: Ints
    rows: Ints
    classes: Ints
    values: Floats
    events: Floats
    named: Ints
    names: list[str]
    limit: int
    scale: float = 1.0


class Moments1(Struct, tag="moments"):
    """`values` is [weight | mean | squares, band, class]."""

    bands: Ints
    values: Floats


class Counts2(Struct, array_like=True):
    tables: list[Table]
    events: Floats
    keys: Ints
    places: Ints
    sizes: Ints
    classes: Ints
    values: Floats
    named: Ints
    names: list[str]
    scale: float = 1.0

    def upgraded(self) -> Counts:
        cells = self.sizes, self.classes, self.values * self.scale
        keys = np.array([self.keys.size]), self.keys, self.places
        return Counts(self.tables, self.events * self.scale, *keys, *cells, self.named, spelled(self.names))


class Trust(Struct):
    """The calibration."""

    columns: list[ColumnName]
    root: Floats  # the Hessian's factor
    pull: Floats  # the information vector
    keep: float


class EarlierDelta(Struct):
    classes: list[str]
    weights: Floats
    events: int
    time: float
    half_life: Span | None = None
    tables: dict[Slot, Counts1 | Moments1] = {}  # format 1's
    counts: list[Counts2] = []
    moments: Moments | None = None
    comoments: list[Comoments] = []
    trust: Trust | None = None
    undo: bool = False
    sample_weight: float | None = None
    apart: int | None = None
    delays: Delays | None = None
    periods: list[Period] = []
    reserve: tuple[list[Example], int] | None = None

    def upgraded(self) -> Delta:
        apart = self.events if self.apart is None else self.apart
        tenant = TenantDelta(
            SOLE_TENANT, self.classes, self.events, self.time, apart, self.sample_weight, 1, self.periods
        )
        delta = Delta(
            [tenant], self.weights, self.half_life, comoments=self.comoments, undo=self.undo, delays=self.delays
        )
        try:
            first = [_counts(slot, table) for slot, table in self.tables.items() if isinstance(table, Counts1)]
            delta.counts = [each.upgraded() for each in first + self.counts]
            delta.moments = self.moments or self._moments()
        except (IndexError, ValueError, TypeError) as error:
            raise Damaged(str(error)) from None
        if trust := self.trust:
            only = np.zeros(1, np.int64)
            delta.calibrations = [
                Calibration(trust.columns, only, np.array([trust.keep]), trust.pull[None], trust.root[None])
            ]
        delta.reserve = self.reserve and Reserve(self.reserve[0], [self.reserve[1]])
        return delta

    def _moments(self) -> Moments | None:
        numbers, cells = {slot: table for slot, table in self.tables.items() if isinstance(table, Moments1)}, []
        for place, table in enumerate(numbers.values()):
            rows, classes = table.values[0].nonzero()
            cells.append((table.bands[rows] + place * BANDS + BANDS // 2, classes, table.values[:, rows, classes].T))
        columns = map(np.ascontiguousarray, map(np.concatenate, zip(*cells)))
        return Moments(list(numbers), *columns) if cells else None


def _counts(slot: Slot, old: Counts1) -> Counts2:
    if len(old.rows) and not 0 <= old.rows.min() <= old.rows.max() < len(old.keys):
        raise ValueError("a cell has no key")
    order, sizes = old.rows.argsort(kind="stable"), np.bincount(old.rows, minlength=len(old.keys))
    keys, cells = (old.keys + salt(slot), np.zeros(len(old.keys), np.int64)), (old.classes[order], old.values[order])
    return Counts2([Table(slot, old.limit)], old.events[None], *keys, sizes, *cells, old.named, old.names, old.scale)
