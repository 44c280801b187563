"""A group of numbers together, under multivariate Student-t curves: with one covariance, and with each class's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesd.kernels import densities
from bayesd.model.arrays import TINY, Floats, Ints
from bayesd.model.bags import Labeled
from bayesd.model.cohort import Cohort, Members
from bayesd.model.comoments import MOST_CLASSES, Comoments
from bayesd.model.delta import Delta
from bayesd.model.dependence import CURVES, Group
from bayesd.model.features.base import Values
from bayesd.model.scorers.base import Evidence

DEGREES_OF_FREEDOM = 4.0
STRONGEST_EVIDENCE = 15.0  # in nats
VOTE = 3.0  # in nats, that a curve shares among the classes
RIDGE = 1e-4  # of each number's variance
IMAGINED = 0.15  # events for each number, that lean a covariance to a simpler one


class Shapes(NamedTuple):
    """Each is by member."""

    centres: Floats
    inverse_scales: Floats
    precisions: Floats  # of all the classes together
    shared_whiteners: Floats
    own_whiteners: Floats  # each class's, side by side
    shared_centres: Floats  # by class, whitened
    own_centres: Floats
    log_scales: Floats


class JointScorer:
    def __init__(self, group: Group) -> None:
        self._group = group

    def observe(self, cohort: Cohort, members: Members, columns: Mapping[str, Values], numbers: Floats) -> Floats:
        return self._group.scale.apply(numbers.take(self._group.places, axis=1))

    def score(self, cohort: Cohort, members: Members, observed: Floats) -> Evidence:
        shapes, size = cohort.derived(self._shapes), observed.shape[1]
        points = (observed - members.spread(shapes.centres)) * members.spread(shapes.inverse_scales)
        densities.fill_missing(shapes.precisions, members.of, np.empty(size), points)
        padded, scores = members.pad(points), np.empty((len(CURVES), len(points), cohort.width))
        for whiteners, centres, log_scales, out in (
            (shapes.shared_whiteners, shapes.shared_centres, 0 * shapes.log_scales, scores[::2]),
            (shapes.own_whiteners, shapes.own_centres, shapes.log_scales, scores[1::2]),
        ):
            whitened = members.unpad(padded @ whiteners).reshape(len(points), -1, size)
            curves = centres, log_scales, DEGREES_OF_FREEDOM, STRONGEST_EVIDENCE, VOTE
            densities.student_scores(whitened, members.of, cohort.live, *curves, out[0], out[1])
        if (is_missing := observed != observed).any():
            scores[:, is_missing.all(axis=1)] = 0
        return JointEvidence(scores, members.of, self._group.columns)

    def summarise(self, cohort: Cohort, observed: Floats, events: Labeled, delta: Delta) -> None:
        if not np.isnan(observed).all():
            delta.comoments.append(Comoments.of(self._group.scale.name, self._group.numbers, observed, events))

    def _shapes(self, cohort: Cohort) -> Shapes:
        """One class past those that have co-moments stands for all the rest."""
        rows, size = (cohort.rows * cohort.live)[:, : MOST_CLASSES + 1], len(self._group.numbers)
        sums = cohort.model.comoments.sums(self._group.scale.name, self._group.numbers, rows)
        sums[:, :, ::2] /= cohort.mean_sample_weights[:, None, None, None, None]
        weights, means, products = sums[:, :, 0], sums[:, :, 1].diagonal(0, 2, 3), sums[:, :, 2]
        counts = weights.diagonal(0, 2, 3)
        totals = counts.sum(axis=1, keepdims=True) + TINY
        centres = (counts * means).sum(axis=1, keepdims=True) / totals
        gaps = np.where(counts > 0, means - centres, 0)
        spreads = np.sqrt(counts / totals) * gaps
        between, within = spreads.mT @ spreads, products.sum(axis=1) / (weights.sum(axis=1) + TINY)
        variances = (between + within).diagonal(0, 1, 2)[:, None]
        varies = variances > np.maximum((1e-12 * centres) ** 2, 1e-100)
        inverse_scales = varies / np.sqrt(np.where(varies, variances, 1))
        standardise, gaps, identity = inverse_scales.mT * inverse_scales, gaps * inverse_scales, np.eye(size)
        # The shared covariance leans to independence while events are few, and each class's leans to the shared one.
        imagined = IMAGINED * (size + 1)
        leaning = imagined / (imagined + totals.max(axis=2, keepdims=True))
        shared = (1 - leaning) * within * standardise + (leaning + RIDGE) * identity
        own = (products * standardise[:, None] + imagined * shared[:, None]) / (weights + imagined) + RIDGE * identity
        covariances = np.concatenate([(shared + between * standardise)[:, None], shared[:, None], own], axis=1)
        whiteners, log_scales = np.zeros(covariances.shape), np.zeros(covariances.shape[:2])
        densities.whiten(covariances.reshape(-1, size, size), whiteners.reshape(-1, size, size), log_scales.reshape(-1))
        return Shapes(
            centres[:, 0],
            inverse_scales[:, 0],
            whiteners[:, 0].mT @ whiteners[:, 0],
            whiteners[:, 1].mT.copy(),
            whiteners[:, 2:].reshape(len(cohort), -1, size).mT.copy(),
            gaps @ whiteners[:, 1].mT,
            np.ascontiguousarray((whiteners[:, 2:] @ gaps[..., None])[..., 0]),
            log_scales[:, 2:].copy(),
        )


@dataclass
class JointEvidence(Evidence):
    scores: Floats  # [curve, event, class]
    members: Ints
    columns: list[int]

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        members = self.members.take(events) if len(coefficients) > 1 else 0
        for column, scores in zip(self.columns, self.scores):
            out[:, targets[column]] += coefficients[members, column, None] * scores.take(events, axis=0)
