"""A group of numbers together, under multivariate Student-t curves: with one covariance, and with each class's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesd.kernels import densities
from bayesd.model.arrays import TINY, Floats, Ints
from bayesd.model.bags import Labeled
from bayesd.model.comoments import Comoments
from bayesd.model.delta import Delta
from bayesd.model.dependence import Group
from bayesd.model.features.base import Values
from bayesd.model.model import Model
from bayesd.model.scorers.base import Evidence

DEGREES_OF_FREEDOM = 4.0
STRONGEST_EVIDENCE = 15.0  # in nats
RIDGE = 1e-4  # of each number's variance
IMAGINED = 0.3  # events for each number, that lean a covariance to a simpler one


class Shape(NamedTuple):
    centre: Floats
    inverse_scale: Floats
    precision: Floats  # of all the classes together
    whiteners: Floats  # [number, the shared one and then each class's, side by side]
    shared_centres: Floats  # [class, number], whitened
    own_centres: Floats
    log_scales: Floats


class JointScorer:
    def __init__(self, group: Group) -> None:
        self._group = group

    def observe(self, model: Model, columns: Mapping[str, Values], numbers: Floats) -> Floats:
        return self._group.scale.apply(numbers.take(self._group.places, axis=1))

    def score(self, model: Model, observed: Floats) -> Evidence:
        shape, width, size = model.derived(self._shape), len(model.classes), observed.shape[1]
        points = (observed - shape.centre) * shape.inverse_scale
        densities.fill_missing(shape.precision, np.empty(size), points)
        classes, scores = len(shape.own_centres), np.empty((2, len(points), len(shape.own_centres)))
        shared, own = (points @ part for part in (shape.whiteners[:, :size], shape.whiteners[:, size:]))
        fixed = DEGREES_OF_FREEDOM, STRONGEST_EVIDENCE
        densities.student_scores(shared[:, None], shape.shared_centres, np.zeros(classes), *fixed, scores[0])
        densities.student_scores(own.reshape(-1, classes, size), shape.own_centres, shape.log_scales, *fixed, scores[1])
        scores *= (observed == observed).any(axis=1)[:, None]
        # The last is for the classes that have no co-moments.
        return JointEvidence(scores.take(np.minimum(np.arange(width), classes - 1), axis=2), self._group.column)

    def summarise(self, model: Model, observed: Floats, events: Labeled, delta: Delta) -> None:
        if not np.isnan(observed).all():
            delta.comoments.append(Comoments.of(self._group.scale.name, self._group.numbers, observed, events))

    def _shape(self, model: Model) -> Shape:
        sums = model.comoments.sums(self._group.scale.name, self._group.numbers, len(model.classes))
        if len(sums) < len(model.classes):
            sums = np.concatenate([sums, 0 * sums[:1]])
        sums = sums / np.array([model.mean_sample_weight(), 1, model.mean_sample_weight()])[:, None, None]
        weights, means, products = sums[:, 0], sums[:, 1].diagonal(0, 1, 2), sums[:, 2]
        size, counts = len(self._group.numbers), weights.diagonal(0, 1, 2)
        total = counts.sum(axis=0) + TINY
        centre = (counts * means).sum(axis=0) / total
        gaps = np.where(counts > 0, means - centre, 0)
        shares = np.sqrt(counts / total)
        between, within = (shares * gaps).T @ (shares * gaps), products.sum(axis=0) / (weights.sum(axis=0) + TINY)
        variances = (between + within).diagonal()
        varies = variances > np.maximum((1e-12 * centre) ** 2, 1e-100)
        inverse_scale = varies / np.sqrt(np.where(varies, variances, 1))
        standardise, gaps, identity = np.outer(inverse_scale, inverse_scale), gaps * inverse_scale, np.eye(size)
        # The shared covariance leans to independence while events are few, and each class's leans to the shared one.
        imagined = IMAGINED * (size + 1)
        leaning = imagined / (imagined + float(total.max()))
        shared = (1 - leaning) * within * standardise + (leaning + RIDGE) * identity
        own = (products * standardise + imagined * shared) / (weights + imagined) + RIDGE * identity
        covariances = np.concatenate([[shared + between * standardise, shared], own])
        whiteners, log_scales = np.zeros(covariances.shape), np.zeros(len(covariances))
        densities.whiten(covariances, whiteners, log_scales)
        side_by_side = np.ascontiguousarray(whiteners[1:].reshape(-1, size).T)
        centres = gaps @ whiteners[1].T, np.einsum("kij,kj->ki", whiteners[2:], gaps)
        return Shape(centre, inverse_scale, whiteners[0].T @ whiteners[0], side_by_side, *centres, log_scales[2:])


@dataclass
class JointEvidence(Evidence):
    scores: Floats  # [shared | own, event, class]
    column: int

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        for column, scores in enumerate(self.scores, self.column):
            out[:, targets[column]] += coefficients[column] * scores.take(events, axis=0)
