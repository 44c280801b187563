"""From a group's co-moments to the covariances that it is scored under.

The numbers are first standardised, to a mean of 0 and a variance of 1 over all classes. The shared covariance is
that within classes, as in linear discriminant analysis. Each class also has its own, as in the quadratic kind.
While events are few, a class's is shrunk toward the shared one, and the shared one toward independence.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesd.numeric.arrays import TINY, Floats, Floats2, Floats3, Floats4, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.welford import MEAN, SQUARES, WEIGHT

RIDGE = 1e-4  # added to each variance
PRIOR_EVENTS = 0.15  # for each number: the strength of the shrinkage
LEAST_PIVOT = 1e-6


class Ellipses(NamedTuple):
    """A multivariate curve for each slot, and a last one for the classes that have no slot.

    A whitener W turns standardised numbers into independent ones: z[j] = Σ x[i] W[i, j], over i up to j.
    """

    whiteners: Floats3  # [slot, i, j], or just one that all share
    centres: Floats2  # [slot, number], whitened
    log_scales: Floats  # by slot: half the logarithm of the covariance's determinant


class Fit(NamedTuple):
    means: Floats
    inverse_deviations: Floats  # zero for a number that doesn't vary, which is then left out
    precision: Floats2  # the inverse of the covariance over all classes
    shared: Ellipses
    own: Ellipses
    slots: Ints  # each class's place among the ellipses


def fit_group(sums: Floats4, slots: Ints, mean_event_weight: float) -> Fit:
    """`sums` is [slot, moment, i, j], and `slots` is by class."""
    means, inverse_deviations, precision, shared, own, places = _fit(sums, slots, mean_event_weight)
    return Fit(means, inverse_deviations, precision, Ellipses(*shared), Ellipses(*own), places)


@kernel
def _standardise(sums: Floats4) -> tuple[Floats, Floats, Floats2]:
    """Each number's mean and inverse deviation over all classes, and each slot's standardised mean."""
    slot_count, _, size, _ = sums.shape
    means = np.zeros(size, np.float64)
    inverse_deviations = np.zeros(size, np.float64)
    class_gaps = np.zeros((slot_count + 1, size), np.float64)
    for i in range(size):
        total = TINY
        for slot in range(slot_count):
            total += sums[slot, WEIGHT, i, i]
            means[i] += sums[slot, WEIGHT, i, i] * sums[slot, MEAN, i, i]
        means[i] /= total
        squares = 0.0
        for slot in range(slot_count):
            if sums[slot, WEIGHT, i, i] > 0:
                class_gaps[slot, i] = sums[slot, MEAN, i, i] - means[i]
                squares += sums[slot, SQUARES, i, i] + sums[slot, WEIGHT, i, i] * class_gaps[slot, i] ** 2
        if squares / total > max((1e-12 * means[i]) ** 2, 1e-100):
            inverse_deviations[i] = 1 / math.sqrt(squares / total)
        for slot in range(slot_count):
            class_gaps[slot, i] *= inverse_deviations[i]
    return means, inverse_deviations, class_gaps


@helper
def _pooled(sums: Floats4, moment: int, i: int, j: int) -> float:
    total = 0.0
    for slot in range(len(sums)):
        total += sums[slot, moment, i, j]
    return total


@kernel
def _covariances(sums: Floats4, inverse_deviations: Floats, class_gaps: Floats2, mean_event_weight: float) -> Floats3:
    """The covariance over all classes, then the shared one, then each slot's, and then that of a class with none."""
    slot_count, _, size, _ = sums.shape
    totals = np.empty(size, np.float64)
    largest_total = 0.0
    varying = 0
    for i in range(size):
        totals[i] = _pooled(sums, WEIGHT, i, i) + TINY
        largest_total = max(largest_total, totals[i])
        varying += inverse_deviations[i] > 0
    prior_weight = PRIOR_EVENTS * (varying + 1) * mean_event_weight
    shrinkage = prior_weight / (prior_weight + largest_total)

    covariances = np.empty((slot_count + 3, size, size), np.float64)
    for i in range(size):
        for j in range(i + 1):
            to_standard = inverse_deviations[i] * inverse_deviations[j]
            identity = 1.0 if i == j else 0.0
            within = _pooled(sums, SQUARES, i, j) / (_pooled(sums, WEIGHT, i, j) + TINY) * to_standard
            shared = (1 - shrinkage) * within + (shrinkage + RIDGE) * identity
            between = 0.0
            for slot in range(slot_count):
                share = math.sqrt(sums[slot, WEIGHT, i, i] / totals[i] * sums[slot, WEIGHT, j, j] / totals[j])
                between += share * class_gaps[slot, i] * class_gaps[slot, j]
                products = sums[slot, SQUARES, i, j] * to_standard + prior_weight * shared
                covariances[2 + slot, i, j] = products / (sums[slot, WEIGHT, i, j] + prior_weight) + RIDGE * identity
            covariances[0, i, j] = shared + between
            covariances[1, i, j] = shared
            covariances[2 + slot_count, i, j] = shared + RIDGE * identity
            if not to_standard:  # the number is left out, so it must be alike in every class
                for matrix in range(len(covariances)):
                    covariances[matrix, i, j] = identity
    return covariances


@kernel
def _whiten(covariances: Floats3) -> tuple[Floats3, Floats]:
    """Each covariance's whitener and log scale, by Cholesky's method. Its lower triangle becomes the factor.

    Covariances that come from different events, as with missing values, may not fit together. A number that they
    leave no variance to is taken as independent.
    """
    count, size, _ = covariances.shape
    whiteners = np.zeros((count, size, size), np.float64)
    log_scales = np.zeros(count, np.float64)
    for matrix in range(count):
        factor = covariances[matrix]
        whitener = whiteners[matrix]
        for i in range(size):
            variance_left = factor[i, i]
            for j in range(i):
                for k in range(j):
                    factor[i, j] -= factor[i, k] * factor[j, k]
                factor[i, j] /= factor[j, j]
                variance_left -= factor[i, j] ** 2
            if not variance_left > LEAST_PIVOT * factor[i, i]:
                variance_left = max(factor[i, i], LEAST_PIVOT)
                for j in range(i):
                    factor[i, j] = 0.0
            factor[i, i] = math.sqrt(variance_left)
            log_scales[matrix] += math.log(factor[i, i])

            whitener[i, i] = 1 / factor[i, i]
            for j in range(i):
                total = 0.0
                for k in range(j, i):
                    total += factor[i, k] * whitener[j, k]
                whitener[j, i] = -total / factor[i, i]
    return whiteners, log_scales


@kernel
def _whitened(points: Floats2, whiteners: Floats3) -> Floats2:
    """Each slot's point, by its own whitener or by the one that all share."""
    slot_count, size = points.shape
    whitened = np.zeros((slot_count, size), np.float64)
    for slot in range(slot_count):
        whitener = whiteners[min(slot, len(whiteners) - 1)]
        for i in range(size):
            for j in range(i, size):
                whitened[slot, j] += points[slot, i] * whitener[i, j]
    return whitened


@kernel
def _slots_or_last(slots: Ints, last: int) -> Ints:
    places = np.empty(len(slots), np.int64)
    for label, slot in enumerate(slots):
        places[label] = slot if 0 <= slot <= last else last
    return places


@kernel
def _fit(sums: Floats4, slots: Ints, mean_event_weight: float) -> tuple[Any, ...]:
    """The parts of a `Fit`. Plain tuples are far quicker to hand back to Python."""
    means, inverse_deviations, class_gaps = _standardise(sums)
    whiteners, log_scales = _whiten(_covariances(sums, inverse_deviations, class_gaps, mean_event_weight))
    size = len(means)
    precision = np.zeros((size, size), np.float64)
    for i in range(size):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, size):
                total += whiteners[0, i, k] * whiteners[0, j, k]
            precision[i, j] = precision[j, i] = total
    shared = whiteners[1:2], _whitened(class_gaps, whiteners[1:2]), np.zeros(len(class_gaps), np.float64)
    own = whiteners[2:], _whitened(class_gaps, whiteners[2:]), log_scales[2:]
    return means, inverse_deviations, precision, shared, own, _slots_or_last(slots, len(sums))
