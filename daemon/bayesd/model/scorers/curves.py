"""Each number by itself, under a curve for each class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesd.kernels import densities, keys, moments
from bayesd.kernels.moments import BANDS
from bayesd.model.arrays import Flags, Floats, Ints
from bayesd.model.bags import Bag, Labeled
from bayesd.model.cohort import Cohort, Members
from bayesd.model.delta import Delta
from bayesd.model.features.base import Values
from bayesd.model.layout import NumberSpec
from bayesd.model.moments import Moments
from bayesd.model.scorers.base import Evidence
from bayesd.model.settings import ModelSettings

STRONGEST_EVIDENCE = 5.0  # in nats, from one curve: its tails are a guess
SHAPES = {
    None: densities.NO_CURVE,
    "student": densities.STUDENT,
    "gaussian": densities.GAUSSIAN,
    "poisson": densities.POISSON,
}


class Curves(NamedTuple):
    """Each is [member, number]."""

    shapes: Floats
    parameters: Floats  # by class and parameter too
    learned: Flags


class CurveScorer:
    def __init__(self, specs: list[NumberSpec], settings: ModelSettings) -> None:
        self._slots, self._smoothing = [spec.slot for spec in specs], settings.smoothing
        self._shapes = np.array([SHAPES[spec.curve] for spec in specs])
        self._columns = np.array([spec.column for spec in specs])
        self._robust = settings.weighted
        self._bands = np.array([(place, place, place * BANDS + BANDS // 2, 0) for place in range(len(specs))])

    def observe(self, cohort: Cohort, members: Members, columns: Mapping[str, Values], numbers: Floats) -> Floats:
        return numbers

    def score(self, cohort: Cohort, members: Members, observed: Floats) -> Evidence:
        curves, strongest = cohort.derived(self._curves), STRONGEST_EVIDENCE if self._robust else np.inf
        evidence = CurveEvidence(observed, members.of, cohort.live, curves, self._columns, strongest)
        evidence.known = np.vecdot(observed == observed, members.spread(curves.learned))
        return evidence

    def summarise(self, cohort: Cohort, observed: Floats, events: Labeled, delta: Delta) -> None:
        cells, span = np.empty(observed.shape, np.int64), len(self._slots) * BANDS
        keys.bucket_keys(observed, observed.view(np.int64), self._bands, cells)
        cells += events.labels[:, None] * span
        bag = Bag.of(cells.reshape(-1), np.array([cells.size]))
        sums = np.zeros((len(bag.keys), 3))
        moments.sum_moments(observed, bag.ids.reshape(cells.shape), events.weights, sums)
        if len(held := sums[:, 0].nonzero()[0]):
            classes, bands = np.divmod(bag.keys.take(held), span)
            delta.moments = Moments(self._slots, bands, classes, sums.take(held, axis=0))

    def _curves(self, cohort: Cohort) -> Curves:
        pooled = cohort.model.moments.pooled(cohort.rows * cohort.live, self._slots, trimmed=self._robust)
        curves = Curves(np.empty(pooled.shape[:2]), np.empty(pooled.shape), np.asarray(pooled[..., 0].any(axis=2)))
        by_number = -1, cohort.width, 3
        out = curves.shapes.reshape(-1), curves.parameters.reshape(by_number)
        densities.fit_curves(pooled.reshape(by_number), self._shapes, self._smoothing, *out)
        return curves


@dataclass
class CurveEvidence(Evidence):
    numbers: Floats
    members: Ints
    live: Flags
    curves: Curves
    columns: Ints
    strongest: float

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        own = coefficients.take(self.columns, axis=1), targets.take(self.columns)
        curves = self.live, self.curves.shapes, self.curves.parameters, self.strongest
        densities.add_curves(self.numbers, self.members, *curves, *own, events, np.empty(out.shape[2]), out)
