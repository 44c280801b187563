"""Scores each number by itself, under a curve for each class."""

import math

import numpy as np

from bayesd.numeric.arrays import Floats2, Ints, side_by_side
from bayesd.numeric.numbering import number_keys
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.gaussian import curves
from bayesd.statistics.gaussian.bands import addresses_of_values, sum_values
from bayesd.statistics.gaussian.curves import Curves
from bayesd.statistics.gaussian.specs import CurveSpec
from bayesd.statistics.gaussian.store import MomentRecord, MomentStore
from bayesd.statistics.protocol import Classes, Evidence, FeatureColumns, Labeled, Scorer
from bayesd.statistics.welford import WEIGHT

STRONGEST_EVIDENCE = 5.0  # in nats, from one curve of the weighted method: its tails are a guess
SHAPES = {None: curves.NO_CURVE, "student": curves.STUDENT, "gaussian": curves.GAUSSIAN, "poisson": curves.POISSON}
WORKING_BYTES = 32  # for each number of an event
STORED_BYTES = 256  # for each number of a class, if its values span eight bands


class CurveScorer(Scorer[Floats2, Curves]):
    record_type = MomentRecord

    def __init__(self, specs: list[CurveSpec], builder: LayoutBuilder) -> None:
        self.bytes_per_class = STORED_BYTES * len(specs)
        self._specs = specs
        self._settings = builder.settings
        self._features = [spec.table.name.feature for spec in specs]
        self._table_ids = np.array([spec.table.name.id for spec in specs])
        self._shapes = np.array([SHAPES[spec.curve] for spec in specs])
        self._columns = np.array([_add_column(spec, builder) for spec in specs])
        self._logarithms = [number for number, spec in enumerate(specs) if spec.of_logarithm]
        self._counts = [number for number, spec in enumerate(specs) if spec.curve == "poisson"]

    def observe(self, columns: FeatureColumns, event_count: int) -> Floats2:
        """[event, number]. A value that its distribution can't have is missing."""
        values = side_by_side(columns, self._features, event_count)
        for number in self._logarithms:
            column = values[:, number]
            values[:, number] = np.log(np.where(column > 0, column, np.nan))
        for number in self._counts:
            values[values[:, number] < 0, number] = np.nan
        return values

    def working_bytes(self, columns: FeatureColumns) -> int:
        return WORKING_BYTES * len(self._specs)

    def prepare(self, store: MomentStore, classes: Classes) -> Curves:
        moments = store.pooled(self._table_ids, len(classes.weights), drops_outliers=self._settings.weighted)
        return curves.fit_curves(moments, self._shapes, self._settings.smoothing)

    def score(self, prepared: Curves, observed: Floats2, events: Ints, evidence: Evidence) -> None:
        strongest = STRONGEST_EVIDENCE if self._settings.weighted else math.inf
        curves.score_curves(prepared, observed, events, self._columns, strongest, evidence)

    def summarise(self, observed: Floats2, labeled: Labeled, store: MomentStore) -> MomentRecord | None:
        addresses = addresses_of_values(observed, observed.view(np.int64), labeled)
        targets, firsts = number_keys(addresses)
        moments = sum_values(observed, labeled, targets, len(firsts))
        held = moments[:, WEIGHT].nonzero()[0]
        return MomentRecord(self._table_ids, addresses[firsts[held]], moments[held]) if len(held) else None

    def describe(self, store: MomentStore, classes: Classes) -> dict[str, list[dict[str, float]]]:
        moments = store.pooled(self._table_ids, len(classes.weights), drops_outliers=False).tolist()
        return {
            spec.table.name.feature: [_figures(spec, *own) for own in by_class]
            for spec, by_class in zip(self._specs, moments)
        }


def _add_column(spec: CurveSpec, builder: LayoutBuilder) -> int:
    if not spec.curve:
        return 0  # nothing is written to it
    return builder.add_for_feature(spec.table.name.feature, "curve", spec.initial_weight, spec.family)


def _figures(spec: CurveSpec, weight: float, mean: float, squares: float) -> dict[str, float]:
    if not weight:
        return {}
    suffix = " of log" if spec.of_logarithm else ""
    return {f"mean{suffix}": mean, f"deviation{suffix}": math.sqrt(squares / max(weight - 1, 1))}
