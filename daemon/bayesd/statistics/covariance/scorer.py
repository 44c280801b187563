"""Scores a group of numbers together, under one covariance and under each class's own."""

from typing import NamedTuple

import numpy as np

from bayesd.numeric.arrays import Floats2, Ints
from bayesd.numeric.compiled import unchecked
from bayesd.statistics.catalog import TableName
from bayesd.statistics.columns import Column, LayoutBuilder, joint_name
from bayesd.statistics.covariance.densities import NO_COLUMN, GroupLayout, points_of, score_group
from bayesd.statistics.covariance.fitting import Fit, fit_group
from bayesd.statistics.covariance.record import CovarianceRecord, Points
from bayesd.statistics.covariance.store import CovarianceStore
from bayesd.statistics.feature_values import FeatureValues
from bayesd.statistics.protocol import Classes, Evidence, Labeled, Scorer

WEIGHT_VARIANCE = 0.05
WORKING_BYTES = 16  # for each number of an event


_score_group = unchecked(score_group)


class Scale(NamedTuple):
    name: str
    bend: float  # where it turns from straight to logarithmic


SCALES = Scale("values", 30.0), Scale("logarithms", 0.01)  # the second sees ratios. Stored models depend on both.


class Group(NamedTuple):
    numbers: list[TableName]
    founders: list[str]  # the features that it began with. Its columns are named after them.
    votes: bool


class GroupScorer(Scorer[Floats2, Fit]):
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

        self._layout = GroupLayout(
            places=np.array([builder.places.numbers[name] for name in self._features]),
            bend=scale.bend,
            shared=add_column("shared"),
            own=add_column("by class"),
            shared_vote=add_column("shared, as a vote") if group.votes else NO_COLUMN,
            own_vote=add_column("by class, as a vote") if group.votes else NO_COLUMN,
        )

    def observe(self, features: FeatureValues) -> Floats2:
        return features.numbers

    def working_bytes(self, features: FeatureValues) -> int:
        return WORKING_BYTES * len(self._features)

    def prepare(self, store: CovarianceStore, classes: Classes) -> Fit:
        sums = store.sums(self._scale.name, self._table_ids)
        return fit_group(sums, store.slots(len(classes.weights)), classes.mean_event_weight)

    def score(self, prepared: Fit, observed: Floats2, events: Ints, evidence: Evidence) -> None:
        _score_group(prepared, self._layout, observed, events, evidence)

    def summarise(self, observed: Floats2, labeled: Labeled, store: CovarianceStore) -> CovarianceRecord | None:
        points, has_any = points_of(self._layout, observed, labeled.events)
        if not has_any:
            return None
        return CovarianceRecord.of(Points(self._scale.name, self._table_ids, labeled.classes, labeled.weights, points))
