"""Each number by itself, under a curve for each class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesd.kernels import densities, keys, moments
from bayesd.model.arrays import Flags, Floats, Ints
from bayesd.model.bags import Bag, Labeled
from bayesd.model.delta import Delta
from bayesd.model.features.base import Values
from bayesd.model.layout import NumberSpec
from bayesd.model.model import Model
from bayesd.model.moments import BANDS, Moments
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
    shapes: Floats
    parameters: Floats
    learned: Flags


class CurveScorer:
    def __init__(self, specs: list[NumberSpec], settings: ModelSettings) -> None:
        self._slots, self._smoothing = [spec.slot for spec in specs], settings.smoothing
        self._shapes, self._columns = (
            np.array([SHAPES[spec.curve] for spec in specs]),
            np.array([spec.column for spec in specs]),
        )
        self._robust = settings.weighted
        self._bands = np.array([(place, place, place * BANDS + BANDS // 2, 0) for place in range(len(specs))])

    def observe(self, model: Model, columns: Mapping[str, Values], numbers: Floats) -> Floats:
        return numbers

    def score(self, model: Model, observed: Floats) -> Evidence:
        curves = model.derived(self._curves)
        evidence = CurveEvidence(observed, curves, self._columns, STRONGEST_EVIDENCE if self._robust else np.inf)
        evidence.known = (observed == observed) @ curves.learned
        return evidence

    def summarise(self, model: Model, observed: Floats, events: Labeled, delta: Delta) -> None:
        bands = np.empty(observed.shape, np.int64)
        keys.bucket_keys(observed, observed.view(np.int64), self._bands, bands)
        bag = Bag.of(bands.reshape(-1), bands[0])
        sums = np.zeros((len(bag.keys), events.width, 3))
        moments.sum_moments(observed.reshape(-1), bag.ids, events.labels, events.weights, sums)
        rows, classes = sums[..., 0].nonzero()
        if len(rows):
            delta.moments = Moments(self._slots, bag.keys.take(rows), classes.copy(), sums[rows, classes])

    def _curves(self, model: Model) -> Curves:
        pooled = model.moments.pooled(self._slots, trimmed=self._robust)
        curves = Curves(np.empty(len(pooled)), np.empty(pooled.shape), np.asarray(pooled[..., 0].any(axis=1)))
        densities.fit_curves(pooled, self._shapes, self._smoothing, curves.shapes, curves.parameters)
        return curves


@dataclass
class CurveEvidence(Evidence):
    numbers: Floats
    curves: Curves
    columns: Ints
    strongest: float

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        own = coefficients.take(self.columns), targets.take(self.columns)
        curves = self.curves.shapes, self.curves.parameters, self.strongest
        densities.add_curves(self.numbers, *curves, *own, events, np.empty(out.shape[2]), out)
