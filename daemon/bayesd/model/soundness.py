"""Checks a model that comes from a file, before any replica merges it."""

import math

import numpy as np

from bayesd.model.arrays import Column
from bayesd.model.codec import Damaged
from bayesd.model.counts import Counts
from bayesd.model.delta import Delta
from bayesd.model.forgetting import Period

LARGEST_STATISTIC = 1e150


def checked(delta: Delta) -> Delta:
    """Refuses a delta from outside that would fail, or give NaN, once every replica had to merge it."""
    width = len(delta.classes)
    _require(len(set(delta.classes)) == width and _amounts(delta.class_totals, (width,)), "class weights")
    _require(delta.events >= 0 and math.isfinite(delta.time) and not delta.undo, "clock")
    _require(not delta.delays and not delta.reserve and 0 <= (delta.sample_weight or 0) < LARGEST_STATISTIC, "totals")
    for period in [*delta.periods, Period(0, 0, 0, delta.half_life)]:
        known = math.isfinite(period.time + period.halvings)
        _require(known and (not period.half_life or period.half_life.length > 0), "half-life")
    for (feature, _, _), table in delta.tables.items():
        if isinstance(table, Counts):
            cells, keys = table.values.size, table.keys.size
            sound = (
                _keys(table.keys)
                and _amounts(table.values, (cells,))
                and _amounts(table.events, (width,))
                and _positions(table.rows, cells, keys)
                and _positions(table.classes, cells, width)
                and _positions(table.named, len(table.names), keys)
                and table.limit > 0
                and 1e-20 < table.scale <= 1
            )
        else:
            sound = (
                _keys(table.bands)
                and _amounts(np.abs(table.values), (3, len(table.bands), width))
                and bool((table.values[::2] >= 0).all() and (np.abs(table.values[1]) < 1e31).all())
            )
        _require(sound, f"statistics of {feature!r}")
    if calibration := delta.calibration:
        size, factor = len(set(calibration.columns)), calibration.factor
        _require(size == len(calibration.columns) and 0 <= calibration.keep <= 1, "calibration")
        _require(_amounts(np.abs(calibration.information), (size,), 1e30), "calibration")
        _require(_amounts(np.abs(factor), (*factor.shape[:1], size), 1e15), "calibration")
    return delta


def _require(sound: bool, what: str) -> None:
    if not sound:
        raise Damaged(f"impossible {what}")


def _amounts(array: Column, shape: tuple[int, ...], largest: float = LARGEST_STATISTIC) -> bool:
    return array.dtype == np.float64 and array.shape == shape and bool(((array >= 0) & (array < largest)).all())


def _positions(array: Column, size: int, bound: int) -> bool:
    return array.dtype == np.int64 and array.shape == (size,) and bool(((array >= 0) & (array < bound)).all())


def _keys(array: Column) -> bool:
    return array.dtype == np.int64 and array.ndim == 1 and bool(np.diff(np.sort(array)).all())
