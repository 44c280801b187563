import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from bayesd.model.arrays import FADED_AWAY, Floats, Ints, grown, sum_by, take_away
from bayesd.model.calibration import CalibrationStore
from bayesd.model.cohort import Cohort
from bayesd.model.comoments import ComomentStore
from bayesd.model.counts import KEPT_BY_EVICTION, CountOverlay, CountStore
from bayesd.model.delays import Delays
from bayesd.model.delta import Delta, Reserve
from bayesd.model.erasure import Erasure
from bayesd.model.layout import Slot, digest
from bayesd.model.moments import MomentStore
from bayesd.model.rows import Keys
from bayesd.model.tenants import NOBODY, SOLE_TENANT, Example, Placement, Tenant, TenantDelta

MOST_CLASSES = 20_000  # of a tenant. Replicas that race can pass `max_classes`, and a position has 15 bits.
TENANT_BYTES, CLASS_BYTES = 800, 100  # of Python objects
EXPORT_BYTES = 50 << 20  # of tenants, in one delta
SHRUNK_SHARE = 0.995  # of the room for counts


class Model:
    """All that has been learned, for every tenant. It changes by merging deltas, and depends on no config.

    One thread advances it. Any other holds `lock` while it reads, and so sees one whole version.
    """

    def __init__(self, deltas: Iterable[Delta] = (), version: int = 0, generation: int = 0) -> None:
        self.lock = threading.Lock()
        self.version = version
        self.generation = self.imported_at = generation  # it counts the imports and erasures
        self.erasures: list[Erasure] = []
        self.tenants: dict[str, Tenant] = {}
        self.events = 0
        self.class_totals = np.zeros(1)  # by class row
        self.counts, self.moments, self.comoments = CountStore(), MomentStore(), ComomentStore()
        self.calibration = CalibrationStore()
        self.delays: Delays | None = None
        self._is_named = np.zeros(1, bool)  # by class row: whether a class has it, or it is free
        self._last_tenant = self._last_row = 0
        self._cohort: Cohort | None = None
        for delta in deltas:
            self.merge(delta)

    def tenant(self, name: str = SOLE_TENANT) -> Tenant:
        return self.tenants.get(name, NOBODY)

    def cohort(self, names: list[str]) -> Cohort:
        """The last is kept, with what has been derived from it."""
        cohort = self._cohort
        if cohort is None or cohort.names != names:
            cohort = self._cohort = Cohort(self, names)
        return cohort

    def class_weights(self, name: str = SOLE_TENANT) -> dict[str, float]:
        tenant = self.tenant(name)
        weights = zip(tenant.classes, self.class_totals[tenant.rows].tolist())
        return {label: weight for label, weight in weights if weight > FADED_AWAY}

    def sizes(self, names: list[str]) -> tuple[Ints, Floats]:
        """How many events each of these tenants has learned, and the weight that is left of them."""
        tenants = list(map(self.tenant, names))
        _, widths, _, rows = Placement.of(tenants)
        weights = sum_by(np.arange(len(names)).repeat(widths), self.class_totals.take(rows), len(names))
        return np.array([tenant.events for tenant in tenants], np.int64), weights

    def events_held(self, names: list[str]) -> Floats:
        """How many events each of these tenants' models rests on, after forgetting."""
        events, weights = self.sizes(names)
        return np.minimum(weights / [self.tenant(name).mean_sample_weight for name in names], events)

    def slots(self) -> list[Slot]:
        """The features' tables that hold anything."""
        return [slot for slot in (*self.counts.places, *self.moments.learned()) if slot[0]]

    @property
    def has_tenants(self) -> bool:
        return bool(self.tenants) and SOLE_TENANT not in self.tenants

    @property
    def classes(self) -> int:
        """How many all its tenants have."""
        return int(np.count_nonzero(self._is_named))

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes + self.bytes_beside_counts()

    def bytes_beside_counts(self) -> int:
        """What no eviction can free."""
        tables = 16 * len(self.counts.tables)
        tenants = len(self.tenants) * (TENANT_BYTES + tables + self.calibration.bytes_per_tenant)
        return tenants + self.classes * (CLASS_BYTES + tables) + self.moments.nbytes + self.comoments.nbytes

    def advance(self, deltas: Iterable[Delta], version: int) -> None:
        with self.lock:
            for delta in deltas:
                self.merge(delta)
            self.version = version

    def merge(self, delta: Delta) -> None:
        self._cohort = None
        if delta.delays:
            self.delays = self.delays.then(delta.delays) if self.delays else delta.delays
        if not delta.tenants:
            return
        tenants = [self.tenants.get(part.name) or self._add_tenant(part) for part in delta.tenants]
        placement = self._place(tenants, delta.tenants)
        scales = np.array([part.scale for part in delta.tenants])
        is_new = np.array([not tenant.events for tenant in tenants])
        halvings = np.array([tenant.move_on(part, delta.half_life) for tenant, part in zip(tenants, delta.tenants)])
        self.events += delta.events
        faded = self._fade(tenants, halvings * ~is_new) if delta.half_life else placement
        self.counts.scales[placement.tenants[is_new]] = scales[is_new]  # so a restored model is the same bit for bit
        factors = 0.5 ** np.maximum(-halvings, 0)
        self._merge_statistics(delta, placement, factors * (factors >= FADED_AWAY), scales)
        for calibration in delta.calibrations:
            self.calibration.merge(calibration, placement.tenants)
        if delta.reserve:
            self._add_to_reserves(tenants, delta.reserve)
        self._tidy(tenants, placement, faded, delta.room)

    def tenants_of(self, erasure: Erasure) -> list[Tenant]:
        return [each for each in self.tenants.values() if erasure.tenant in (None, digest(each.name))]

    def erase(self, tenants: list[Tenant], erasure: Erasure, related: Mapping[int, Ints], version: int) -> None:
        """`related` has, by the tenant's digest, more keys that go with the terms."""
        with self.lock:
            self._cohort, self.version = None, version
            if erasure.term is not None:
                self._erase_term(tenants, erasure, related)
            for tenant in tenants if erasure.term is None else ():
                if gone := [at for label, at in tenant.positions.items() if erasure.label in (None, digest(label))]:
                    self._retire(tenant, gone)
                if erasure.label is None:
                    self.calibration.drop(tenant.number)
                    self.events -= self.tenants.pop(tenant.name).events
            self.counts.collect_garbage()

    def freeze(self) -> Callable[[], Iterator[Delta]]:
        """The model as it is now, a few tenants to each delta. What it returns is slow, and safe on another thread."""
        counts, tenants, delays = self.counts.frozen(), list(self.tenants.values()), self.delays
        sizes = self.counts.estimated_bytes(Placement.of(tenants).tenants) + self.calibration.bytes_per_tenant
        starts = np.unique(sizes.cumsum() // EXPORT_BYTES, return_index=True)[1].tolist()
        parts = [self._all_but_counts(tenants[start:end]) for start, end in zip(starts, [*starts[1:], len(tenants)])]

        def convert() -> Iterator[Delta]:
            while parts:
                delta, placement = parts.pop(0)
                delta.counts = [counts.export(placement)]
                yield delta
            if delays:
                yield Delta([], np.zeros(0), delays=delays)

        return convert

    def export(self, names: Iterable[str] | None = None) -> Delta:
        """All its tenants or some, in one delta."""
        delta, placement = self._all_but_counts(list(map(self.tenant, self.tenants if names is None else names)))
        delta.counts = [self.counts.export(placement)] if delta.tenants else []
        return delta

    def _all_but_counts(self, tenants: Sequence[Tenant]) -> tuple[Delta, Placement]:
        placement, half_life = Placement.of(tenants), tenants[0].periods[-1].half_life if tenants else None
        scales = self.counts.scales.take(placement.tenants).tolist()
        delta = Delta(
            [tenant.as_delta(scale, half_life) for tenant, scale in zip(tenants, scales)],
            self.class_totals.take(placement.rows),
            half_life,
            calibrations=self.calibration.export(placement.tenants),
            moments=self.moments.export(placement.rows),
            comoments=self.comoments.export(placement.rows),
        )
        return delta, placement

    def _add_tenant(self, part: TenantDelta) -> Tenant:
        self._last_tenant += 1
        tenant = self.tenants[part.name] = Tenant(part.name, self._last_tenant)
        return tenant

    def _place(self, tenants: list[Tenant], parts: list[TenantDelta]) -> Placement:
        positions, rows = [], []
        for tenant, part in zip(tenants, parts):
            for label in part.classes:
                position = tenant.positions.get(label)
                positions.append(position := self._add_class(tenant, label) if position is None else position)
                rows.append(tenant.rows[position])
        self.class_totals, self._is_named = (
            grown(each, self._last_row + 1) for each in (self.class_totals, self._is_named)
        )
        self.counts.grow(self._last_tenant + 1, self._last_row + 1)
        self.calibration.grow(self._last_tenant + 1)
        self.moments.grow(self._last_row + 1)
        self.comoments.grow(self._last_row + 1)
        self._is_named[rows] = True
        numbers, widths = [tenant.number for tenant in tenants], [len(part.classes) for part in parts]
        return Placement(*(np.array(each, np.int64) for each in (numbers, widths, positions, rows)))

    def _add_class(self, tenant: Tenant, label: str) -> int:
        """It takes the position of one that has faded away or been withdrawn, if there is one."""
        if tenant.free:
            position, *tenant.free = tenant.free
            tenant.classes[position] = label
        else:
            position, self._last_row = len(tenant.rows), self._last_row + 1
            tenant.classes.append(label)
            tenant.rows.append(self._last_row)
        if label:
            tenant.positions[label] = position
        return position

    def _fade(self, tenants: list[Tenant], halvings: Floats) -> Placement:
        """Returns all their classes."""
        placement, factors = Placement.of(tenants), 0.5 ** np.maximum(halvings, 0)
        by_class = placement.by_class(factors)
        self.class_totals[placement.rows] *= by_class
        self.counts.fade(tenants, placement, factors)
        self.moments.fade(placement.rows, by_class)
        self.comoments.fade(placement.rows, by_class)
        return placement

    def _merge_statistics(self, delta: Delta, placement: Placement, factors: Floats, scales: Floats) -> None:
        rows, change = placement.rows, take_away if delta.undo else np.add
        self.class_totals[rows] = change(self.class_totals[rows], delta.class_totals * placement.by_class(factors))
        factors = -factors if delta.undo else factors
        for counts in delta.counts:
            self.counts.merge(counts, placement, factors, scales)
        if delta.moments:
            self.moments.merge(delta.moments, rows, placement.by_class(factors))
        if delta.comoments:
            self.comoments.merge(delta.comoments, placement, placement.by_class(factors))

    def _add_to_reserves(self, tenants: list[Tenant], reserve: Reserve) -> None:
        """The lists are replaced, since a fork shares them."""
        per_class = {tenant.name: size for tenant, size in zip(tenants, reserve.per_class)}
        added: dict[tuple[str, str], list[Example]] = {}
        for example in reserve.examples:
            added.setdefault((example.tenant, example.label), []).append(example)
        for (name, label), examples in added.items():
            held = self.tenants[name].reserve
            held[label] = [*held.get(label, ()), *examples][-per_class[name] :]

    def _tidy(self, tenants: list[Tenant], merged: Placement, changed: Placement, room: int | None) -> None:
        """Frees the classes that are gone, and keeps to the caps."""
        is_gone = (self.class_totals.take(changed.rows) <= FADED_AWAY) & self._is_named.take(changed.rows)
        owners = changed.widths.cumsum().searchsorted(is_gone.nonzero()[0], "right")
        for tenant in [tenants[at] for at in dict.fromkeys(owners.tolist())]:
            is_gone = (self.class_totals[tenant.rows] <= FADED_AWAY) & self._is_named[tenant.rows]
            self._retire(tenant, is_gone.nonzero()[0].tolist())
        for tenant in tenants if merged.positions.max(initial=0) >= MOST_CLASSES else ():
            self._retire(tenant, [at for at in tenant.positions.values() if at >= MOST_CLASSES])
        self.counts.evict(tenants, merged.tenants)
        if room is not None and self.counts.estimated_bytes() > room:
            self._shrink(room * SHRUNK_SHARE)
        self.counts.collect_garbage()

    def _retire(self, tenant: Tenant, positions: list[int]) -> None:
        rows = np.array(tenant.rows, np.int64)[positions]
        self.counts.drop_classes(tenant, positions)
        self.moments.drop(rows)
        self.comoments.drop(rows)
        self.class_totals[rows], self._is_named[rows] = 0, False
        tenant.free = sorted([*tenant.free, *positions])
        for position in positions:
            label, tenant.classes[position] = tenant.classes[position], ""
            tenant.positions.pop(label, None)
            tenant.reserve.pop(label, None)

    def _shrink(self, room: float) -> None:
        """Only the largest tenants lose keys, so a noisy one can't push out a quiet one."""
        tenants, held = sorted(self.tenants.values(), key=lambda tenant: tenant.name), np.inf
        numbers = Placement.of(tenants).tenants
        while room < (estimate := float(self.counts.estimated_bytes())) < held:
            sizes, held = self.counts.estimated_bytes(numbers), estimate
            for at in (-sizes).argsort(kind="stable")[: np.count_nonzero(sizes > KEPT_BY_EVICTION * sizes.max())]:
                if self.counts.estimated_bytes() > room:
                    self.counts.shrink(tenants[at])

    def _erase_term(self, tenants: list[Tenant], erasure: Erasure, related: Mapping[int, Ints]) -> None:
        nothing, placement = np.zeros(0, np.int64), Placement.of(tenants)
        own = np.concatenate([nothing, *map(erasure.keys_in, self.counts.places)])
        keys = [np.union1d(own, related[name]) if (name := digest(each.name)) in related else own for each in tenants]
        ends = np.cumsum(list(map(len, keys)), dtype=np.int64)
        self.counts.drop_keys(placement, Keys(placement.tenants, ends, np.concatenate([nothing, *keys])))
        for tenant in tenants:
            tenant.reserve = {}


class Fork(Model):
    """A model to merge into and score on, at no cost in its base's vocabulary and with no effect on it.

    It has only the tenants that it has adopted, or been given deltas for.
    """

    def __init__(self, base: Model, names: Iterable[str] = ()) -> None:
        super().__init__((), base.version, base.generation)
        self._base, self._overlay, self.delays = base, CountOverlay(base.counts), base.delays
        self.counts = self._overlay
        self.adopt(names)

    def adopt(self, names: Iterable[str]) -> None:
        if tenants := [each for name in names if name not in self.tenants and (each := self._base.tenants.get(name))]:
            delta, placement = self._base._all_but_counts(tenants)
            super().merge(delta)
            self._overlay.adopt(placement, Placement.of([self.tenants[each.name] for each in tenants]))
            for tenant in filter(lambda each: each.reserve, tenants):
                self.tenants[tenant.name].reserve = dict(tenant.reserve)

    def cohort(self, names: list[str]) -> Cohort:
        """None is kept: the cycle would hold the fork's arrays until the garbage collector ran."""
        return Cohort(self, names)

    def merge(self, delta: Delta) -> None:
        self.adopt(tenant.name for tenant in delta.tenants)
        super().merge(delta)

    def freeze(self) -> Callable[[], Iterator[Delta]]:
        raise TypeError("a fork holds only its changes, so it can't be exported")

    def export(self, names: Iterable[str] | None = None) -> Delta:
        raise TypeError("a fork holds only its changes, so it can't be exported")

    def _tidy(self, tenants: list[Tenant], merged: Placement, changed: Placement, room: int | None) -> None:
        """Its classes keep the positions that they have in the base."""
