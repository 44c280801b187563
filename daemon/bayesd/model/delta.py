"""Learning doesn't change the model. It gives deltas, which every replica merges in the same order."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add, or_
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, structs

from bayesd.calibration import Calibration
from bayesd.model.half_life import Period, fading
from bayesd.model.label_delays import Delays
from bayesd.numeric.arrays import Floats
from bayesd.settings import Span
from bayesd.statistics.catalog import Catalog
from bayesd.statistics.kinds import STATISTICS
from bayesd.statistics.protocol import Addend, Record, are_amounts

MOST_CLASSES = 20_000  # of a tenant. Replicas that race can pass `max_classes`, and a class's index has 15 bits.
MOST_PACKED_DELTAS, MOST_PACKED_EVENTS = 20, 200

if TYPE_CHECKING:
    AnyRecord = Record
else:
    AnyRecord = reduce(or_, [statistic.record_type for statistic in STATISTICS])


class Delta(Struct, array_like=True, omit_defaults=True):
    """The sums of some of a tenant's events. A tenant's whole model has this form too.

    It carries its own clocks and half-life, so merging it gives the same result on any replica at any time.
    """

    tenant: str
    classes: list[str]
    class_weights: Floats
    records: list[AnyRecord]
    events: int = 0  # by which it moves the tenant's count on
    time: float = 0.0  # of its newest event, in seconds. Its sums are faded up to that.
    held_events: float | None = 0.0  # its events, faded. None stands for as many as its weight would usually be.
    half_life: Span | None = None
    undo: bool = False  # whether its sums are taken back
    calibration: Calibration | None = None
    combined_since: int = 0  # so many of its own first events taught no pairs, cells or groups
    periods: Sequence[Period] = ()  # of a whole model, unless it has always had this half-life

    @classmethod
    def of_calibration(cls, tenant: str, calibration: Calibration, half_life: Span | None) -> "Delta":
        return cls(tenant, [], np.zeros(0), [], half_life=half_life, calibration=calibration)

    def __add__(self, later: "Delta") -> "Delta":
        return sum_deltas([self, later])

    def is_sound(self) -> bool:
        """Whether an exported one can be merged safely."""
        half_lives = [self.half_life, *(period.half_life for period in self.periods)]
        times = [self.time, *(period.time + period.halvings for period in self.periods)]
        return (
            len(set(self.classes)) == len(self.classes) <= MOST_CLASSES
            and all(self.classes)
            and are_amounts(self.class_weights, (len(self.classes),))
            and 0 <= self.events < 1 << 60
            and 0 <= (self.held_events or 0) < 1 << 60
            and not self.undo
            and all(map(math.isfinite, times))
            and all(half_life.length > 0 for half_life in half_lives if half_life)
            and all(record.is_sound(len(self.classes)) for record in self.records)
            and (not self.calibration or self.calibration.is_sound())
        )


class Update(Struct, array_like=True, omit_defaults=True):
    """All that one batch changes in the model. A whole model is stored as updates to an empty one."""

    deltas: list[Delta] = []
    room: int | None = None  # in bytes, for what can be evicted, over all tenants
    catalog: Catalog | None = None  # if the model's lacks anything that the deltas need
    delays: dict[str, Delays] = {}  # by tenant

    def __bool__(self) -> bool:
        return bool(self.deltas or self.delays)

    @property
    def events(self) -> int:
        return sum(delta.events for delta in self.deltas)

    def packed(self) -> "Update":
        """For the log. Only a trickle's update is worth it: a large one is small beside its events already."""
        if len(self.deltas) > MOST_PACKED_DELTAS or self.events > MOST_PACKED_EVENTS:
            return self
        deltas = [structs.replace(each, records=[record.packed() for record in each.records]) for each in self.deltas]
        return structs.replace(self, deltas=deltas)


def sum_deltas(deltas: Sequence[Delta]) -> Delta:
    """One delta with the effect of these in turn. They have the same tenant and half-life, and all undo or none."""
    first = deltas[0]
    classes = list(dict.fromkeys(label for delta in deltas for label in delta.classes))
    indexes = {label: index for index, label in enumerate(classes)}
    time = max(delta.time for delta in deltas)
    events = sum(delta.events for delta in deltas)
    total = Delta(first.tenant, classes, np.zeros(len(classes)), [], events, time, 0.0, first.half_life, first.undo)
    total.periods = first.periods

    addends: dict[type[Record], list[Addend]] = {}
    events_before = 0
    for delta in deltas:
        if delta.combined_since:
            total.combined_since = events_before + delta.combined_since
        events_before += delta.events
        factor, _ = fading(first.half_life, events - events_before, time - delta.time)
        own_classes = np.array([indexes[label] for label in delta.classes], np.int64)
        total.class_weights[own_classes] += delta.class_weights * factor
        if total.held_events is not None:
            total.held_events = None if delta.held_events is None else total.held_events + delta.held_events * factor
        for record in delta.records:
            addends.setdefault(type(record), []).append(Addend(record, own_classes, factor))

    total.records = [record_type.sum(own) for record_type, own in addends.items()]
    if calibrations := [delta.calibration for delta in deltas if delta.calibration]:
        total.calibration = reduce(add, calibrations)
    return total
