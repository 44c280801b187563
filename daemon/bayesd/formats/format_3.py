"""Deltas and erasures as format 3 stored them, and their upgrade.

One delta held many tenants. Its arrays had the first tenant's classes, then the second's, and so on.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from bayesd import calibration as today
from bayesd.calibration.loss import Loss
from bayesd.features.examples import SOLE_TENANT, Example
from bayesd.formats.codec import Damaged
from bayesd.model import delta as current
from bayesd.model import erasure
from bayesd.model.half_life import Period
from bayesd.model.label_delays import Delays
from bayesd.numeric.arrays import Array, Floats, Floats2, Ints
from bayesd.settings import Span
from bayesd.statistics import catalog
from bayesd.statistics.catalog import Catalog, TableName
from bayesd.statistics.columns import column_id
from bayesd.statistics.counts.hash_table import SparseCounts
from bayesd.statistics.counts.specs import WORD_TRIPLES, WORDS, Counting
from bayesd.statistics.counts.spellings import END_OF_NAME
from bayesd.statistics.counts.store import CountRecord
from bayesd.statistics.covariance.record import CovarianceRecord, Points, Summed
from bayesd.statistics.gaussian.bands import BANDS, CLASSES
from bayesd.statistics.gaussian.store import MomentRecord
from bayesd.text.terms import Term

ColumnName = tuple[str, str]


class Table(Struct, array_like=True, frozen=True):
    name: TableName
    limit: int
    counting: Counting | None = None  # format 1 doesn't say
    tokeniser: int = 1

    def upgraded(self) -> catalog.Table:
        began_with: dict[str, str | int] = {"counting": self.counting} if self.counting else {}
        if self.name.part == WORDS:
            began_with["tokeniser"] = self.tokeniser
        if self.name.part == WORD_TRIPLES:
            began_with["keys"] = "hashed"
        return catalog.Table(self.name, self.limit, began_with)


class Counts(Struct, array_like=True):
    """Key i is in `tables[places[i]]`, and has the next `sizes[i]` classes and values."""

    tables: list[Table]
    events: Floats2  # [table, class]
    ends: Ints  # of each tenant's keys
    keys: Ints
    places: Ints
    sizes: Ints
    classes: Ints
    values: Floats
    named: Ints
    spellings: bytes

    def upgraded(self, owners: "Owners", scales: list[float]) -> dict[int, CountRecord]:
        """By tenant."""
        table_ids = np.array([table.name.id for table in self.tables], np.int64)
        has_bernoulli = any(table.name.basis.endswith("(presence)") for table in self.tables)
        spellings = np.frombuffer(self.spellings, np.uint8)
        key_bounds = np.append(0, self.ends)
        entry_bounds = np.append(0, self.sizes.cumsum())[key_bounds]
        name_bounds = self.named.searchsorted(key_bounds)
        byte_bounds = np.append(0, (spellings == END_OF_NAME).nonzero()[0] + 1)[name_bounds]
        records = {}
        for tenant, (start, end) in enumerate(pairwise(key_bounds.tolist())):
            entries = slice(*entry_bounds[tenant : tenant + 2])
            counts = SparseCounts(
                self.keys[start:end],
                self.places[start:end].astype(np.int16),
                self.sizes[start:end].astype(np.int16),
                (self.classes[entries] - owners.bounds[tenant]).astype(np.int16),
                self.values[entries],
                self.named[slice(*name_bounds[tenant : tenant + 2])] - start,
                spellings[slice(*byte_bounds[tenant : tenant + 2])].copy(),
            )
            event_weights = self.events[:, owners.classes_of(tenant)].copy() if has_bernoulli else None
            records[tenant] = CountRecord(table_ids, counts, event_weights, scales[tenant])
        return records


class Moments(Struct, array_like=True):
    """Entry i is of the number `numbers[bands[i] // BANDS]` and of `classes[i]`."""

    numbers: list[TableName]
    bands: Ints
    classes: Ints
    values: Floats2

    def upgraded(self, owners: "Owners") -> dict[int, MomentRecord]:
        table_ids = np.array([name.id for name in self.numbers], np.int64)
        records = {}
        for tenant, entries, classes in owners.divide(self.classes):
            numbers, bands = np.divmod(self.bands[entries], BANDS)
            addresses = (numbers * CLASSES + classes) * BANDS + bands
            records[tenant] = MomentRecord(table_ids, addresses, self.values[entries])
        return records


class Comoments(Struct, array_like=True):
    scale: str
    numbers: list[str]
    classes: Ints
    sums: Array | None = None
    points: Array | None = None  # [event, weight and then the numbers], with a class for each event

    def upgraded(self, owners: "Owners") -> dict[int, Summed | Points]:
        table_ids = np.array([TableName(name, "number", "moments").id for name in self.numbers], np.int64)
        parts: dict[int, Summed | Points] = {}
        for tenant, entries, classes in owners.divide(self.classes):
            if self.sums is not None:
                parts[tenant] = Summed(self.scale, table_ids, classes, self.sums[entries])
            elif self.points is not None:
                own = self.points[entries]
                parts[tenant] = Points(self.scale, table_ids, classes, own[:, 0].copy(), own[:, 1:].copy())
        return parts


class Calibration(Struct, array_like=True):
    columns: list[ColumnName]
    tenants: Ints
    keeps: Floats
    information: Floats2  # [tenant, column]
    hessians: Array

    def upgraded(self) -> dict[int, today.Calibration]:
        ids = np.array([column_id(*name) for name in self.columns], np.int64)
        by_tenant = zip(self.tenants.tolist(), self.keeps.tolist(), self.information, self.hessians, strict=True)
        return {
            tenant: today.Calibration(Loss(ids, min(keep, 1.0), information.copy(), hessian.copy()))
            for tenant, keep, information, hessian in by_tenant
        }


class Reserve(Struct, array_like=True):
    examples: list[Example]
    per_class: list[int]  # by tenant


class Tenant(Struct, array_like=True):
    name: str
    classes: list[str]  # an empty name keeps a free place
    events: int = 0
    time: float = 0.0
    pairs_since: int = 0
    sample_weight: float | None = None  # summed over the events, with no fading, where that isn't 1 each
    scale: float = 1.0  # of its counts
    periods: Sequence[Period] = ()


class Delta(Struct, array_like=True):
    tenants: list[Tenant]
    class_weights: Floats
    half_life: Span | None = None
    counts: list[Counts] = []
    calibrations: list[Calibration] = []
    room: int | None = None
    moments: Moments | None = None
    comoments: list[Comoments] = []
    undo: bool = False
    delays: Delays | None = None
    reserve: Reserve | None = None


class Erasure(Struct, array_like=True):
    tenant: int | None
    label: int | None
    term: int | None  # its key as a category or a counted term
    words: list[int]  # the same for each of its words, which all went
    until: float
    generation: int = 0
    join_ends: list[tuple[str, int, int]] = []
    containing: list[int] = []  # the keys of the categories and counted terms that it is a part of

    def upgraded(self) -> erasure.Erasure:
        term = None if self.term is None else Term([self.term, *self.containing], [[word] for word in self.words])
        return erasure.Erasure(self.tenant, self.label, term, self.until, self.generation)


class Owners:
    """Which tenant each of a delta's classes belongs to."""

    def __init__(self, tenants: list[Tenant]) -> None:
        self.bounds = np.array([0, *(len(tenant.classes) for tenant in tenants)]).cumsum()

    def classes_of(self, tenant: int) -> slice:
        return slice(*self.bounds[tenant : tenant + 2])

    def divide(self, classes: Ints) -> list[tuple[int, Ints, Ints]]:
        """For each tenant that has any of these classes: their places in the array, and its own indexes for them."""
        tenants = self.bounds.searchsorted(classes, "right") - 1
        order = tenants.argsort(kind="stable")
        distinct, starts = np.unique(tenants[order], return_index=True)
        by_tenant = zip(distinct.tolist(), np.split(order, starts[1:]))
        return [(tenant, places, classes[places] - self.bounds[tenant]) for tenant, places in by_tenant]


def upgraded(deltas: list[Delta]) -> current.Update:
    """A commit's deltas, or one of a whole model's."""
    update = current.Update(catalog=Catalog())
    for delta in deltas:
        try:
            update.deltas += _by_tenant(delta)
        except (IndexError, KeyError, ValueError, TypeError) as error:
            raise Damaged(f"impossible sums ({error})") from None
        update.catalog = (update.catalog or Catalog()) + _catalog_of(delta)
        update.room = update.room if delta.room is None else delta.room
        if delta.delays:
            update.delays.setdefault(SOLE_TENANT, delta.delays)
    return update


def _catalog_of(delta: Delta) -> Catalog:
    """Features were combined in the order of the config, which the calibration's columns have."""
    tables = [table.upgraded() for counts in delta.counts for table in counts.tables]
    tables += map(catalog.Table, delta.moments.numbers if delta.moments else [])
    owners = [owner for calibration in delta.calibrations for owner, _ in calibration.columns]
    return Catalog(tables, [], list(dict.fromkeys(owners)))


def _by_tenant(delta: Delta) -> list[current.Delta]:
    owners = Owners(delta.tenants)
    deltas = [_without_sums(delta, tenant, owners.classes_of(at)) for at, tenant in enumerate(delta.tenants)]
    for counts in delta.counts:
        for tenant, record in counts.upgraded(owners, [tenant.scale for tenant in delta.tenants]).items():
            deltas[tenant].records.append(record)
    if delta.moments:
        for tenant, moments in delta.moments.upgraded(owners).items():
            deltas[tenant].records.append(moments)
    groups: dict[int, list[Summed | Points]] = {}
    for comoments in delta.comoments:
        for tenant, part in comoments.upgraded(owners).items():
            groups.setdefault(tenant, []).append(part)
    for tenant, parts in groups.items():
        deltas[tenant].records.append(CovarianceRecord(parts))

    changes = [change for calibration in delta.calibrations for change in calibration.upgraded().items()]
    if delta.reserve:
        places = {tenant.name: place for place, tenant in enumerate(delta.tenants)}
        for example in delta.reserve.examples:
            size = delta.reserve.per_class[places[example.tenant]]
            changes.append((places[example.tenant], today.Calibration(None, 0, {example.label: [example]}, size)))
    for tenant, change in changes:
        deltas[tenant].calibration = (deltas[tenant].calibration or today.Calibration()) + change
    return deltas


def _without_sums(delta: Delta, tenant: Tenant, classes: slice) -> current.Delta:
    # A free place has no weight, so it won't become a class. It only needs a name of its own.
    labels = [label or f"\0{place}" for place, label in enumerate(tenant.classes)]
    weights = delta.class_weights[classes].copy()
    held_events = None
    if tenant.events:
        mean_weight = tenant.sample_weight / tenant.events if tenant.sample_weight else 1.0
        held_events = min(float(weights.sum()) / mean_weight, tenant.events)
    return current.Delta(
        tenant.name,
        labels,
        weights,
        [],
        tenant.events,
        tenant.time,
        held_events,
        delta.half_life,
        delta.undo,
        combined_since=tenant.pairs_since,
        periods=tenant.periods,
    )
