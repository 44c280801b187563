"""Checks a model that comes from a file, before any replica merges it. The kernels trust what they are given."""

import math
from collections.abc import Iterable, Iterator, Sized

import numpy as np

from bayesd.kernels.moments import BANDS
from bayesd.model.arrays import Column, Ints
from bayesd.model.calibration import Calibration
from bayesd.model.codec import Damaged
from bayesd.model.comoments import Comoments
from bayesd.model.counts import Counts
from bayesd.model.delta import Delta
from bayesd.model.forgetting import Period
from bayesd.model.model import MOST_CLASSES
from bayesd.model.moments import Moments
from bayesd.model.rows import END
from bayesd.model.tenants import TenantDelta
from bayesd.model.tokens import TOKENISER

LARGEST_STATISTIC = 1e150
MOST_KEYS, MOST_TABLES = 170_000_000, 60_000  # that the store can number


def checked(deltas: Iterable[Delta]) -> Iterator[Delta]:
    names: set[str] = set()
    slots, keys = set(), 0
    for delta in deltas:
        _check(delta)
        slots |= {table.slot for counts in delta.counts for table in counts.tables}
        keys, before = keys + sum(counts.keys.size for counts in delta.counts), len(names)
        names.update(tenant.name for tenant in delta.tenants)
        _require(len(names) == before + len(delta.tenants) and keys < MOST_KEYS and len(slots) < MOST_TABLES, "size")
        yield delta


def _check(delta: Delta) -> None:
    owners = np.arange(len(delta.tenants)).repeat([len(tenant.classes) for tenant in delta.tenants])
    width = len(owners)
    _require(all(map(_sound_tenant, delta.tenants)) and _amounts(delta.class_totals, (width,)), "class weights")
    _require(not (delta.undo or delta.delays or delta.reserve) and delta.room is None, "changes")
    for period in [Period(0, 0, 0, delta.half_life), *(each for tenant in delta.tenants for each in tenant.periods)]:
        known = math.isfinite(period.time + period.halvings)
        _require(known and (not period.half_life or period.half_life.length > 0), "half-life")
    _require(all(_sound_counts(each, width) and _apart(each, owners, delta.tenants) for each in delta.counts), "counts")
    _require(not delta.moments or _sound_moments(delta.moments, width), "moments")
    _require(all(_sound_comoments(each, width) for each in delta.comoments), "co-moments")
    _require(all(_sound_calibration(each, delta.tenants) for each in delta.calibrations), "calibration")


def _sound_tenant(tenant: TenantDelta) -> bool:
    labels = list(filter(None, tenant.classes))
    return (
        len(set(labels)) == len(labels)
        and len(tenant.classes) <= MOST_CLASSES
        and 0 <= tenant.events < 1 << 60
        and math.isfinite(tenant.time)
        and 0 <= (tenant.sample_weight or 0) < LARGEST_STATISTIC
        and (tenant.events > 0 or not tenant.sample_weight)
        and 1e-20 < tenant.scale <= 1
    )


def _sound_calibration(calibration: Calibration, tenants: Sized) -> bool:
    count, size, hessians = calibration.keeps.size, len(set(calibration.columns)), calibration.hessians
    shape = (count, *hessians.shape[1:2], size) if hessians.ndim == 3 else (count, size * (size + 1) // 2)
    return (
        size == len(calibration.columns)
        and _positions(calibration.tenants, count, tenants)
        and _amounts(calibration.keeps, (count,), 1 + 1e-9)
        and _amounts(np.abs(calibration.information), (count, size), 1e30)
        and _amounts(np.abs(hessians), shape, 1e15 if hessians.ndim == 3 else 1e30)
    )


def _apart(counts: Counts, owners: Ints, tenants: Sized) -> bool:
    """Whether each tenant's keys have only its own classes."""
    if not _positions(counts.ends, len(tenants), range(counts.keys.size + 1)):
        return False
    lengths = np.diff(counts.ends, prepend=0)
    if lengths.min(initial=0) < 0 or lengths.sum() != counts.keys.size:
        return False
    return bool((np.arange(len(tenants)).repeat(lengths).repeat(counts.sizes) == owners.take(counts.classes)).all())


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
        and _positions(counts.named, counts.spellings.count(END), counts.keys)
        and counts.spellings[-1:] in (b"", bytes([END]))
        and all(table.limit > 0 and table.tokeniser in (1, TOKENISER) for table in counts.tables)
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
