"""Checks a model that comes from a file, before any replica merges it. The kernels trust what they are given."""

import math
from collections.abc import Sized

import numpy as np

from bayesd.model.arrays import Column
from bayesd.model.codec import Damaged
from bayesd.model.comoments import Comoments
from bayesd.model.counts import Counts
from bayesd.model.delta import Delta
from bayesd.model.forgetting import Period
from bayesd.model.moments import BANDS, Moments
from bayesd.model.tokens import TOKENISER

LARGEST_STATISTIC = 1e150


def checked(delta: Delta) -> Delta:
    width = len(delta.classes)
    _require(len(set(delta.classes)) == width and _amounts(delta.class_totals, (width,)), "class weights")
    _require(delta.events >= 0 and math.isfinite(delta.time) and not delta.undo, "clock")
    _require(not delta.delays and not delta.reserve and 0 <= (delta.sample_weight or 0) < LARGEST_STATISTIC, "totals")
    for period in [*delta.periods, Period(0, 0, 0, delta.half_life)]:
        known = math.isfinite(period.time + period.halvings)
        _require(known and (not period.half_life or period.half_life.length > 0), "half-life")
    _require(all(_sound_counts(each, width) for each in delta.counts), "counts")
    _require(not delta.moments or _sound_moments(delta.moments, width), "moments")
    _require(all(_sound_comoments(each, width) for each in delta.comoments), "co-moments")
    if calibration := delta.calibration:
        size, factor = len(set(calibration.columns)), calibration.factor
        _require(size == len(calibration.columns) and 0 <= calibration.keep <= 1, "calibration")
        _require(_amounts(np.abs(calibration.information), (size,), 1e30), "calibration")
        _require(_amounts(np.abs(factor), (*factor.shape[:1], size), 1e15), "calibration")
    return delta


def _sound_counts(counts: Counts, width: int) -> bool:
    keys, cells = counts.keys.size, counts.values.size
    return (
        counts.keys.dtype == np.int64
        and counts.keys.ndim == 1
        and _positions(counts.places, keys, counts.tables)
        and _positions(counts.sizes, keys, range(width + 1))
        and counts.sizes.sum() == cells
        and _positions(counts.classes, cells, range(width))
        and _amounts(counts.values, (cells,))
        and _amounts(counts.events, (len(counts.tables), width))
        and _positions(counts.named, len(counts.names), counts.keys)
        and all(table.limit > 0 and table.tokeniser in (1, TOKENISER) for table in counts.tables)
        and 1e-20 < counts.scale <= 1
    )


def _sound_moments(moments: Moments, width: int) -> bool:
    cells = moments.bands.size
    return (
        _positions(moments.bands, cells, range(len(moments.slots) * BANDS))
        and _positions(moments.classes, cells, range(width))
        and _amounts(np.abs(moments.values), (cells, 3))
        and bool((moments.values[:, ::2] >= 0).all() and (np.abs(moments.values[:, 1]) < 1e31).all())
    )


def _sound_comoments(comoments: Comoments, width: int) -> bool:
    classes, size, sums = comoments.classes.size, len(set(comoments.numbers)), comoments.sums
    return (
        size == len(comoments.numbers)
        and comoments.points is None
        and sums is not None
        and _positions(comoments.classes, classes, range(width))
        and _amounts(np.abs(sums), (classes, 3, size, size), 1e100)
        and bool((sums[:, 0] >= 0).all() and (np.abs(sums[:, 1]) < 1e31).all())
    )


def _require(sound: bool, what: str) -> None:
    if not sound:
        raise Damaged(f"impossible {what}")


def _amounts(array: Column, shape: tuple[int, ...], largest: float = LARGEST_STATISTIC) -> bool:
    return array.dtype == np.float64 and array.shape == shape and bool(((array >= 0) & (array < largest)).all())


def _positions(array: Column, size: int, among: Sized) -> bool:
    return array.dtype == np.int64 and array.shape == (size,) and bool(((array >= 0) & (array < len(among))).all())
