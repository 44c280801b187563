"""Scores each number by itself, under a curve for each class."""

import math

import numpy as np

from bayesd.numeric.arrays import Floats2, Ints
from bayesd.numeric.compiled import unchecked
from bayesd.statistics.columns import LayoutBuilder
from bayesd.statistics.feature_values import FeatureValues
from bayesd.statistics.gaussian import curves
from bayesd.statistics.gaussian.bands import sum_values
from bayesd.statistics.gaussian.curves import CurveLayout, Curves
from bayesd.statistics.gaussian.specs import CurveSpec
from bayesd.statistics.gaussian.store import MomentRecord, MomentStore
from bayesd.statistics.protocol import Classes, Evidence, Labeled, Scorer

STRONGEST_EVIDENCE = 5.0  # in nats, from one curve of the weighted method: its tails are a guess
SHAPES = {None: curves.NO_CURVE, "student": curves.STUDENT, "gaussian": curves.GAUSSIAN, "poisson": curves.POISSON}
WORKING_BYTES = 12  # for each number of an event
STORED_BYTES = 256  # for each number of a class, if its values span eight bands


_score_curves = unchecked(curves.score_curves)


class CurveScorer(Scorer[Floats2, Curves]):
    record_type = MomentRecord

    def __init__(self, specs: list[CurveSpec], builder: LayoutBuilder) -> None:
        self.bytes_per_class = STORED_BYTES * len(specs)
        self._specs = specs
        self._settings = builder.settings
        self._table_ids = np.array([spec.table.name.id for spec in specs])
        self._shapes = np.array([SHAPES[spec.curve] for spec in specs])
        places = np.array([builder.places.numbers[spec.table.name.feature] for spec in specs])
        columns = np.array([_add_column(spec, builder) for spec in specs])
        self._layout = CurveLayout(places, columns, STRONGEST_EVIDENCE if builder.settings.weighted else math.inf)
        self._logarithms = [place for place, spec in zip(places, specs) if spec.of_logarithm]
        self._counts = [place for place, spec in zip(places, specs) if spec.curve == "poisson"]

    def observe(self, features: FeatureValues) -> Floats2:
        """[event, place]. A value that its distribution can't have is missing."""
        if not self._logarithms and not self._counts:
            return features.numbers
        values = features.numbers.copy()
        for place in self._logarithms:
            column = values[:, place]
            values[:, place] = np.log(np.where(column > 0, column, np.nan))
        for place in self._counts:
            values[values[:, place] < 0, place] = np.nan
        return values

    def working_bytes(self, features: FeatureValues) -> int:
        return WORKING_BYTES * len(self._specs)

    def prepare(self, store: MomentStore, classes: Classes) -> Curves:
        moments = store.pooled(self._table_ids, len(classes.weights), drops_outliers=self._settings.weighted)
        return curves.fit_curves(moments, self._shapes, self._settings.smoothing)

    def score(self, prepared: Curves, observed: Floats2, events: Ints, evidence: Evidence) -> None:
        _score_curves(prepared, self._layout, observed, events, evidence)

    def summarise(self, observed: Floats2, labeled: Labeled, store: MomentStore) -> MomentRecord | None:
        addresses, moments = sum_values(observed, self._layout.places, labeled)
        return MomentRecord(self._table_ids, addresses, moments) if len(addresses) else None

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
