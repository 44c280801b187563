"""The whole model: its tenants, and what they share."""

import heapq
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import add, sub

from bayesd.features.examples import SOLE_TENANT
from bayesd.model.delta import Delta, Update
from bayesd.model.erasure import Erasure, Erasures
from bayesd.model.label_delays import Delays
from bayesd.model.lineage import Lineage
from bayesd.model.tenant import Size, Tenant
from bayesd.statistics.catalog import Catalog, TableName, digest

UPDATE_BYTES = 50 << 20  # of tenants, in one update of an export
SHRUNK_SHARE = 0.995  # of the room for what can be evicted


class Model:
    """All that has been learned. It changes only by updates and erasures, and it depends on no config.

    One thread changes it. Any other holds `lock` while it reads, and so sees one whole version.
    """

    def __init__(self, updates: Iterable[Update] = (), version: int = 0) -> None:
        self.lock = threading.Lock()
        self.version = version
        self.generation = 0  # it counts the imports and erasures
        self.imported_at = 0  # the generation that the last import began
        self.lineage = Lineage()
        self.erasures = Erasures()
        self.catalog = Catalog()
        self.tenants: dict[str, Tenant] = {}
        self.delays: dict[str, Delays] = {}  # by tenant
        self.evictions = Counter[int]()  # by the table's id
        # Over all tenants:
        self.events = 0
        self.classes = 0
        self.size = Size()
        for update in updates:
            self.apply(update, version)

    def tenant(self, name: str = SOLE_TENANT) -> Tenant:
        """An empty one, if the model has no such tenant."""
        return self.tenants.get(name) or Tenant(name)

    def class_weights(self, name: str = SOLE_TENANT) -> dict[str, float]:
        return self.tenant(name).weights_by_class()

    def delays_of(self, name: str) -> Delays | None:
        """Format 3 had one measure for all tenants. Each that is in the model goes on from that."""
        if name in self.delays or name not in self.tenants:
            return self.delays.get(name)
        return self.delays.get(SOLE_TENANT)

    @property
    def has_tenants(self) -> bool:
        return bool(self.tenants) and SOLE_TENANT not in self.tenants

    def table_sizes(self) -> dict[TableName, int]:
        """How many keys all tenants have, for each of the features' tables that holds anything."""
        sizes = Counter[int]()
        for tenant in list(self.tenants.values()):
            sizes.update(tenant.table_sizes())
        tables = self.catalog.by_id.items()
        return {table.name: sizes[each] for each, table in tables if each in sizes and table.name.feature}

    def learned_features(self) -> set[str]:
        return {name.feature for name in self.table_sizes()}

    def apply(self, update: Update, version: int) -> None:
        with self.lock:
            self.version = version
            if update.catalog:
                self.catalog += update.catalog
            for name, delays in update.delays.items():
                earlier = self.delays_of(name)
                self.delays[name] = earlier + delays if earlier else delays
            for delta in update.deltas:
                self._merge(delta)
            if update.room is not None and self.size.evictable > update.room:
                self._shrink(update.room * SHRUNK_SHARE)

    def erase(self, erasure: Erasure, tenants: Iterable[Tenant], version: int) -> None:
        """From those of these tenants that it reaches."""
        with self.lock:
            self.version = version
            for tenant in [each for each in tenants if erasure.reaches(each.name)]:
                self._take_out(tenant)
                if erasure.term:
                    tenant.erase_term(erasure.term, self.catalog)
                    self._put_back(tenant)
                elif erasure.label is not None:
                    for label in [each for each in tenant.classes if digest(each) == erasure.label]:
                        tenant.erase_class(label)
                    self._put_back(tenant)
                else:
                    del self.tenants[tenant.name]
                    self.delays.pop(tenant.name, None)

    def export(self) -> Iterator[Update]:
        """The model as updates to an empty one, a few tenants in each. Later changes don't touch them."""
        update = Update(catalog=self.catalog)
        size = 0
        for tenant in self.tenants.values():
            if size > UPDATE_BYTES:
                yield update
                update = Update()
                size = 0
            update.deltas.append(tenant.export())
            size += tenant.size.total
        yield update

    def _merge(self, delta: Delta) -> None:
        tenant = self.tenants[delta.tenant] = self.tenant(delta.tenant)
        self._take_out(tenant)
        tenant.merge(delta)
        if delta.classes:
            tenant.keep_to_limits(self.catalog, self.evictions)
        self._put_back(tenant)

    def _shrink(self, room: float) -> None:
        """Always the largest tenant loses keys, so a noisy one can't push out a quiet one."""
        largest_first = [(-tenant.size.evictable, tenant.name) for tenant in self.tenants.values()]
        heapq.heapify(largest_first)
        while largest_first and self.size.evictable > room:
            tenant = self.tenants[heapq.heappop(largest_first)[1]]
            before = tenant.size.evictable
            self._take_out(tenant)
            tenant.shrink(self.evictions)
            self._put_back(tenant)
            if tenant.size.evictable < before:
                heapq.heappush(largest_first, (-tenant.size.evictable, tenant.name))

    def _take_out(self, tenant: Tenant) -> None:
        """Out of the totals, while it changes."""
        self.events -= tenant.events
        self.classes -= len(tenant.classes)
        self.size = Size(*map(sub, self.size, tenant.size))

    def _put_back(self, tenant: Tenant) -> None:
        """One that has no class left gives up its place instead."""
        if not tenant.classes and tenant.name != SOLE_TENANT:
            del self.tenants[tenant.name]
            return
        tenant.size = tenant.measure()
        tenant.changed_at = self.version
        self.events += tenant.events
        self.classes += len(tenant.classes)
        self.size = Size(*map(add, self.size, tenant.size))
