"""The log density of a group of numbers under multivariate Student-t curves, up to a constant.

    −(ν + d) / 2 × log(1 + distance² / ν) − log scale

d is how many numbers vary, and the distance from the class's centre is Mahalanobis's.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesd.numeric.arrays import TINY, Flags, Floats, Floats2, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.covariance.fitting import Ellipses, Fit
from bayesd.statistics.protocol import Evidence, add_evidence

DEGREES_OF_FREEDOM = 4.0  # ν
STRONGEST_EVIDENCE = 15.0  # in nats
VOTE = 3.0  # in nats, that a curve shares among the classes that it finds likely
SWEEPS = 8
NO_COLUMN = -1


class GroupLayout(NamedTuple):
    places: Ints  # of its numbers, among an event's
    bend: float  # of its scale
    # Its columns:
    shared: int
    own: int
    shared_vote: int  # or NO_COLUMN
    own_vote: int


@helper
def _rescaled(value: float, bend: float) -> float:
    """Straight up to about `bend` and logarithmic beyond, so that no outlier swamps a covariance."""
    return math.copysign(math.log1p(abs(value) / bend), value)


@kernel
def points_of(layout: GroupLayout, values: Floats2, events: Ints) -> tuple[Floats2, bool]:
    """The group's numbers on its scale, as [event, number], and whether any is present."""
    points = np.empty((len(events), len(layout.places)), np.float64)
    has_any = False
    for row, event in enumerate(events):
        for number, place in enumerate(layout.places):
            points[row, number] = _rescaled(values[event, place], layout.bend)
            has_any |= not math.isnan(values[event, place])
    return points, has_any


@helper
def _fill_missing(point: Floats, is_missing: Flags, precision: Floats2) -> None:
    """Each missing number becomes what the others lead one to expect, by Gauss-Seidel's method."""
    for _ in range(SWEEPS):
        for i in range(len(point)):
            if is_missing[i]:
                pull = 0.0
                for j in range(len(point)):
                    pull += precision[i, j] * point[j]
                point[i] -= pull / precision[i, i]


@helper
def _log_densities(point: Floats, ellipses: Ellipses, varying: int, whitened: Floats, by_slot: Floats) -> None:
    whiteners, centres, log_scales = ellipses
    for slot in range(len(centres)):
        if slot < len(whiteners):
            for j in range(len(point)):
                whitened[j] = 0.0
            for i in range(len(point)):
                value = point[i]
                for j in range(len(point)):
                    whitened[j] += value * whiteners[slot, i, j]
        distance = 0.0
        for j in range(len(point)):
            distance += (whitened[j] - centres[slot, j]) ** 2
        exponent = -(DEGREES_OF_FREEDOM + varying) / 2
        by_slot[slot] = exponent * math.log(1 + distance / DEGREES_OF_FREEDOM) - log_scales[slot]


@helper
def _add_columns(
    by_slot: Floats, slots: Ints, scores: Floats, evidence: Evidence, event: int, column: int, vote_column: int
) -> None:
    """The column gets the log densities less the best. The vote is their softmax. `scores` is room to work in."""
    best = -math.inf
    for slot in slots:
        best = max(best, by_slot[slot])
    for label, slot in enumerate(slots):
        scores[label] = max(by_slot[slot] - best, -STRONGEST_EVIDENCE)
    add_evidence(evidence, event, column, scores, 1.0)
    if vote_column == NO_COLUMN:
        return
    total = TINY
    for label in range(len(slots)):
        scores[label] = math.exp(scores[label]) if scores[label] > -STRONGEST_EVIDENCE else 0.0
        total += scores[label]
    add_evidence(evidence, event, vote_column, scores, VOTE / total)


@kernel
def score_group(fit: Fit, layout: GroupLayout, values: Floats2, events: Ints, evidence: Evidence) -> None:
    size = len(fit.means)
    point = np.empty(size, np.float64)
    is_missing = np.empty(size, np.bool_)
    whitened = np.empty(size, np.float64)
    by_slot = np.empty(len(fit.own.centres), np.float64)
    scores = np.empty(len(fit.slots), np.float64)
    for row, event in enumerate(events):
        varying = missing = 0
        for i, place in enumerate(layout.places):
            value = _rescaled(values[event, place], layout.bend)
            varies = fit.inverse_deviations[i] > 0
            is_missing[i] = math.isnan(value)
            point[i] = 0.0 if is_missing[i] else (value - fit.means[i]) * fit.inverse_deviations[i]
            varying += varies
            missing += varies and is_missing[i]
        if missing == varying:
            continue
        if missing:
            _fill_missing(point, is_missing, fit.precision)
        _log_densities(point, fit.shared, varying, whitened, by_slot)
        _add_columns(by_slot, fit.slots, scores, evidence, row, layout.shared, layout.shared_vote)
        _log_densities(point, fit.own, varying, whitened, by_slot)
        _add_columns(by_slot, fit.slots, scores, evidence, row, layout.own, layout.own_vote)
