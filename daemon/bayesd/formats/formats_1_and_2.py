"""Deltas as formats 1 and 2 stored them, and their upgrade to format 3.

Both had one tenant. Format 1 kept each table apart, and didn't add the table's id to its keys.
"""

import numpy as np
from msgspec import Struct

from bayesd.features.examples import SOLE_TENANT, Example
from bayesd.formats import format_3
from bayesd.formats.codec import Damaged
from bayesd.formats.format_3 import ColumnName, Comoments, Moments, Table
from bayesd.model.half_life import Period
from bayesd.model.label_delays import Delays
from bayesd.numeric.arrays import Floats, Floats2, Floats3, Ints
from bayesd.settings import Span
from bayesd.statistics.catalog import TableName
from bayesd.statistics.counts.spellings import to_spellings
from bayesd.statistics.gaussian.bands import BANDS


class Counts2(Struct, array_like=True):
    tables: list[Table]
    events: Floats2
    keys: Ints
    places: Ints
    sizes: Ints
    classes: Ints
    values: Floats
    named: Ints
    names: list[str]
    scale: float = 1.0

    def upgraded(self) -> format_3.Counts:
        order = self.named.argsort(kind="stable")
        return format_3.Counts(
            tables=self.tables,
            events=self.events * self.scale,
            ends=np.array([self.keys.size]),
            keys=self.keys,
            places=self.places,
            sizes=self.sizes,
            classes=self.classes,
            values=self.values * self.scale,
            named=self.named[order],
            spellings=to_spellings([self.names[place] for place in order]).tobytes(),
        )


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

    def upgraded(self, name: TableName) -> Counts2:
        if len(self.rows) and not 0 <= self.rows.min() <= self.rows.max() < len(self.keys):
            raise ValueError("a count has no key")
        order = self.rows.argsort(kind="stable")
        return Counts2(
            tables=[Table(name, self.limit)],
            events=self.events[None],
            keys=self.keys + name.id,
            places=np.zeros(len(self.keys), np.int64),
            sizes=np.bincount(self.rows, minlength=len(self.keys)),
            classes=self.classes[order],
            values=self.values[order],
            named=self.named,
            names=self.names,
            scale=self.scale,
        )


class Moments1(Struct, tag="moments"):
    bands: Ints
    values: Floats3  # [weight | mean | squares, band, class]


class Trust(Struct):
    """The calibration."""

    columns: list[ColumnName]
    root: Floats2  # the Hessian's factor
    pull: Floats  # the information vector
    keep: float

    def upgraded(self) -> format_3.Calibration:
        sole_tenant = np.zeros(1, np.int64)
        return format_3.Calibration(self.columns, sole_tenant, np.array([self.keep]), self.pull[None], self.root[None])


class EarlyDelta(Struct):
    classes: list[str]
    weights: Floats
    events: int
    time: float
    half_life: Span | None = None
    tables: dict[TableName, Counts1 | Moments1] = {}  # format 1's
    counts: list[Counts2] = []
    moments: Moments | None = None
    comoments: list[Comoments] = []
    trust: Trust | None = None
    undo: bool = False
    sample_weight: float | None = None
    apart: int | None = None  # as `pairs_since`
    delays: Delays | None = None
    periods: list[Period] = []
    reserve: tuple[list[Example], int] | None = None

    def upgraded(self) -> format_3.Delta:
        pairs_since = self.events if self.apart is None else self.apart
        tenant = format_3.Tenant(
            SOLE_TENANT, self.classes, self.events, self.time, pairs_since, self.sample_weight, periods=self.periods
        )
        delta = format_3.Delta([tenant], self.weights, self.half_life, undo=self.undo, delays=self.delays)
        delta.comoments = self.comoments
        try:
            first = [table.upgraded(name) for name, table in self.tables.items() if isinstance(table, Counts1)]
            delta.counts = [counts.upgraded() for counts in first + self.counts]
            delta.moments = self.moments or self._first_moments()
        except (IndexError, ValueError, TypeError) as error:
            raise Damaged(str(error)) from None
        if self.trust:
            delta.calibrations = [self.trust.upgraded()]
        if self.reserve:
            examples, per_class = self.reserve
            delta.reserve = format_3.Reserve(examples, [per_class])
        return delta

    def _first_moments(self) -> Moments | None:
        numbers = {name: table for name, table in self.tables.items() if isinstance(table, Moments1)}
        if not numbers:
            return None
        bands = []
        classes = []
        values = []
        for number, table in enumerate(numbers.values()):
            held_bands, held_classes = table.values[0].nonzero()
            bands.append(table.bands[held_bands] + number * BANDS + BANDS // 2)
            classes.append(held_classes)
            values.append(table.values[:, held_bands, held_classes].T)
        return Moments(list(numbers), np.concatenate(bands), np.concatenate(classes), np.concatenate(values).copy("C"))
