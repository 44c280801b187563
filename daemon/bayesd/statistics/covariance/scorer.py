"""Scores a group of numbers together, under one covariance and under each class's own."""

from typing import NamedTuple

import numpy as np

from bayesd.numeric.arrays import Floats2, Ints, side_by_side
from bayesd.statistics.catalog import TableName
from bayesd.statistics.columns import Column, LayoutBuilder, joint_name
from bayesd.statistics.covariance.densities import NO_COLUMN, GroupColumns, score_group
from bayesd.statistics.covariance.fitting import Fit, fit_group, slots_or_last
from bayesd.statistics.covariance.record import CovarianceRecord, Points
from bayesd.statistics.covariance.store import CovarianceStore
from bayesd.statistics.protocol import Classes, Evidence, FeatureColumns, Labeled, Scorer

WEIGHT_VARIANCE = 0.05
WORKING_BYTES = 32  # for each number of an event


class Scale(NamedTuple):
    """Straight up to about `bend` and logarithmic beyond, so that no outlier swamps a covariance."""

    name: str
    bend: float

    def apply(self, values: Floats2) -> Floats2:
        return np.copysign(np.log1p(np.abs(values) / self.bend), values)


SCALES = Scale("values", 30.0), Scale("logarithms", 0.01)  # the second sees ratios. Stored models depend on both.


class Group(NamedTuple):
    numbers: list[TableName]
    founders: list[str]  # the features that it began with. Its columns are named after them.
    votes: bool


class Prepared(NamedTuple):
    fit: Fit
    slots: Ints  # by class


class GroupScorer(Scorer[Floats2, Prepared]):
    record_type = CovarianceRecord

    def __init__(self, group: Group, scale: Scale, builder: LayoutBuilder) -> None:
        self.bytes_per_class = 3 * 8 * len(group.numbers) ** 2
        self._scale = scale
        self._features = [name.feature for name in group.numbers]
        self._table_ids = np.array([name.id for name in group.numbers])
        owner = joint_name(group.founders, "numbers")
        shown_as = joint_name(self._features, "numbers")

        def add_column(curve: str) -> int:
            source = f"{scale.name}, {curve}"
            column = Column(owner, source, variance=WEIGHT_VARIANCE, family=source, shown_as=shown_as)
            return builder.add(column, group.founders)

        self._columns = GroupColumns(
            shared=add_column("shared"),
            own=add_column("by class"),
            shared_vote=add_column("shared, as a vote") if group.votes else NO_COLUMN,
            own_vote=add_column("by class, as a vote") if group.votes else NO_COLUMN,
        )

    def observe(self, columns: FeatureColumns, event_count: int) -> Floats2:
        return self._scale.apply(side_by_side(columns, self._features, event_count))

    def working_bytes(self, columns: FeatureColumns) -> int:
        return WORKING_BYTES * len(self._features)

    def prepare(self, store: CovarianceStore, classes: Classes) -> Prepared:
        fit = fit_group(store.sums(self._scale.name, self._table_ids), classes.mean_event_weight)
        return Prepared(fit, slots_or_last(store.slots(len(classes.weights)), fit))

    def score(self, prepared: Prepared, observed: Floats2, events: Ints, evidence: Evidence) -> None:
        score_group(prepared.fit, prepared.slots, observed, events, self._columns, evidence.values)

    def summarise(self, observed: Floats2, labeled: Labeled, store: CovarianceStore) -> CovarianceRecord | None:
        points = observed.take(labeled.events, axis=0)
        if np.isnan(points).all():
            return None
        return CovarianceRecord.of(Points(self._scale.name, self._table_ids, labeled.classes, labeled.weights, points))
