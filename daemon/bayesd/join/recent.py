"""Finds the newest events whose labels are final, on which the calibration is refitted after many corrections."""

import math
from collections.abc import Container
from typing import NamedTuple

from bayesd.features.examples import Example
from bayesd.join.lessons import example_of, own_state
from bayesd.join.records import join_id, unpack_pending
from bayesd.join.store import JoinStore
from bayesd.join.work import Work
from bayesd.numeric.arrays import Ints

RECENT_EVENTS = 40_000  # that a repair of the calibration chooses from
REPAIR_BYTES = 8 << 20


class RecentLabels(NamedTuple):
    """A tenant's newest events whose labels are final, in the partitions that this driver owns."""

    stores: list[JoinStore]
    ids: list[str]
    labels: list[str]
    stands_for: float  # events, over all partitions


class RecentEvents:
    def __init__(self, work: Work) -> None:
        self._work = work

    def labels(self, tenant: str, classes: Container[str]) -> RecentLabels:
        found = RecentLabels([], [], [], 0.0)
        stores = self._work.join.stores.values()
        for store in stores:
            before = store.unsettled.first_place(tenant)
            for event_id, label in store.recent_labels(join_id(tenant, ""), before, RECENT_EVENTS // len(stores)):
                if label and label in classes:
                    found.stores.append(store)
                    found.ids.append(event_id)
                    found.labels.append(label)
        return found._replace(stands_for=len(found.ids) * self._work.join.partitions / len(stores))

    def examples_of(self, recent: RecentLabels, chosen: Ints) -> list[Example]:
        """Those of the chosen that the model holds. Fewer are taken if they are large."""
        examples = []
        largest = max((store.extent.largest for store in set(recent.stores)), default=1)
        chosen = chosen[:: math.ceil(len(chosen) * min(largest, REPAIR_BYTES // 200) / REPAIR_BYTES) or 1]
        for store in self._work.join.stores.values():
            ids = [recent.ids[place] for place in chosen.tolist() if recent.stores[place] is store]
            states = store.labels(ids)
            for event in store.events(ids).values():
                pending = unpack_pending(event.pending)
                if held := self._work.lessons.held(states.get(event.id) or own_state(event), pending.tenant):
                    examples.append(example_of(event, pending, held))
        return examples
