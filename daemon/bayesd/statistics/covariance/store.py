"""One tenant's co-moments. Each class that has them takes a square of the numbers, so only the first 100 do."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from bayesd.numeric.arrays import Floats4, Ints, padded
from bayesd.statistics.covariance.comoments import NO_SLOT, merge_points, merge_sums
from bayesd.statistics.covariance.record import CovarianceRecord, Points, Summed, faded
from bayesd.statistics.protocol import NO_CLASS, Store, enter_ids, places_of

MOST_CLASSES = 100


@dataclass
class HeldGroup:
    scale: str
    table_ids: Ints
    sums: Floats4  # [slot, weight | mean | products, i, j]


class CovarianceStore(Store):
    def __init__(self) -> None:
        self._groups: list[HeldGroup] = []
        # By class. One that found no room keeps NO_SLOT, since its earlier events couldn't be taken back.
        self._slots: dict[int, int] = {}
        self._slot_count = 0

    def sums(self, scale: str, table_ids: Ints) -> Floats4:
        """The co-moments of these numbers, as [slot, moment, i, j]."""
        group = self._find(scale, table_ids)
        if not group:
            return np.zeros((0, 3, len(table_ids), len(table_ids)))
        if group.table_ids.tobytes() == table_ids.tobytes():
            return group.sums
        size = len(group.table_ids) + 1  # the last stays empty, for the numbers that aren't held
        places = places_of(table_ids, group.table_ids)
        return padded(group.sums, len(group.sums), 3, size, size).take(places, axis=2).take(places, axis=3)

    def slots(self, class_count: int) -> Ints:
        """Each class's slot, or NO_SLOT."""
        return np.array([self._slots.get(each, NO_SLOT) for each in range(class_count)], np.int64)

    def merge(self, record: CovarianceRecord, classes: Ints, factor: float) -> None:
        indexes = classes.tolist()
        for own in record.left_out:
            self._slots[indexes[own]] = NO_SLOT
        met = set().union(*[part.classes.tolist() for part in record.parts])
        slots = np.array(
            [self._take_slot(index) if own in met else NO_SLOT for own, index in enumerate(indexes)], np.int64
        )
        # Groups are matched first, so that those of an export stay apart however much they overlap.
        found = [self._find(part.scale, part.table_ids) for part in record.parts]
        for part, group in zip(record.parts, found):
            self._merge_part(part, group or self._add_group(part), slots[part.classes], factor)

    def fade(self, factor: float) -> None:
        for group in self._groups:
            group.sums = faded(group.sums, factor)

    def renumber(self, classes: Ints) -> None:
        renumbered = {int(classes[own]): slot for own, slot in self._slots.items() if classes[own] != NO_CLASS}
        kept = sorted(slot for slot in renumbered.values() if slot != NO_SLOT)
        new_slots = {slot: place for place, slot in enumerate(kept)}
        for group in self._groups:
            group.sums = padded(group.sums, self._slot_count)[kept]
        self._slots = {own: new_slots.get(slot, NO_SLOT) for own, slot in renumbered.items()}
        self._slot_count = len(kept)

    def export(self) -> CovarianceRecord:
        by_slot = {slot: own for own, slot in self._slots.items()}
        classes = np.array([by_slot[slot] for slot in range(self._slot_count)], np.int64)
        parts: list[Summed | Points] = [
            Summed(group.scale, group.table_ids, classes[: len(group.sums)], group.sums.copy())
            for group in self._groups
        ]
        return CovarianceRecord(parts, [own for own, slot in self._slots.items() if slot == NO_SLOT])

    def overlay(self) -> Store:
        overlay = copy(self)
        overlay._groups = [replace(group, sums=group.sums.copy()) for group in self._groups]
        overlay._slots = dict(self._slots)
        return overlay

    def table_sizes(self) -> dict[int, int]:
        return {}

    @property
    def nbytes(self) -> int:
        return sum(group.sums.nbytes for group in self._groups)

    def _take_slot(self, class_index: int) -> int:
        if class_index == NO_CLASS:
            return NO_SLOT
        if class_index not in self._slots:
            has_room = self._slot_count < MOST_CLASSES
            self._slots[class_index] = self._slot_count if has_room else NO_SLOT
            self._slot_count += has_room
        return self._slots[class_index]

    def _merge_part(self, part: Summed | Points, group: HeldGroup, slots: Ints, factor: float) -> None:
        group.table_ids, numbers = enter_ids(group.table_ids, part.table_ids)
        size = len(group.table_ids)
        group.sums = padded(group.sums, self._slot_count, 3, size, size)
        if isinstance(part, Points):
            merge_points(group.sums, part.points, part.weights * factor, slots, numbers)
        else:
            merge_sums(group.sums, part.sums, slots, numbers, factor)

    def _add_group(self, part: Summed | Points) -> HeldGroup:
        """Unless an earlier part of the same record has added it."""
        if group := self._find_same(part.scale, part.table_ids):
            return group
        size = len(part.table_ids)
        self._groups.append(HeldGroup(part.scale, part.table_ids, np.zeros((0, 3, size, size))))
        return self._groups[-1]

    def _find(self, scale: str, table_ids: Ints) -> HeldGroup | None:
        """The group that has the most of these numbers, since a config may have gained or lost some."""
        if group := self._find_same(scale, table_ids):
            return group
        wanted = set(table_ids.tolist())
        best = None
        most_shared = 0
        for group in self._groups:
            shared = len(wanted.intersection(group.table_ids.tolist()))
            if group.scale == scale and shared > most_shared:
                best = group
                most_shared = shared
        return best

    def _find_same(self, scale: str, table_ids: Ints) -> HeldGroup | None:
        for group in self._groups:
            if group.scale == scale and group.table_ids.tobytes() == table_ids.tobytes():
                return group
        return None
