"""The log density of a number under each class's curve, up to a constant.

Gaussian:   −(x − mean)² / (2 variance) − log(variance) / 2
Student-t:  −(ν + 1) / 2 × log(1 + (x − mean)² / (ν variance)) − log(variance) / 2
Poisson:    x log(rate) − rate
"""

import math
from typing import NamedTuple

import numpy as np

from bayesd.numeric.arrays import TINY, Flags, Floats2, Floats3, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.protocol import Evidence, add_evidence
from bayesd.statistics.welford import MEAN, SQUARES, WEIGHT, Moments, merge

NO_CURVE, STUDENT, GAUSSIAN, POISSON = range(4)
DEGREES_OF_FREEDOM = 4  # ν
VARIANCE_FLOOR = 1e-9  # of the number's variance over all classes


class CurveLayout(NamedTuple):
    places: Ints  # by number, among an event's values
    columns: Ints
    strongest: float  # in nats, how far behind the best a curve may put a class


class Curves(NamedTuple):
    """By number, and then by class."""

    shapes: Ints  # NO_CURVE for a number that doesn't vary
    is_learned: Flags
    means: Floats2
    slopes: Floats2  # what (x − mean)², or for Poisson x, is multiplied by
    constants: Floats2


@helper
def _sample_variance(moments: Moments) -> float:
    """With a weight of one or less there is none, and what spread there is stands in."""
    return moments.squares / (moments.weight - 1 if moments.weight > 1 + 1e-9 else moments.weight + TINY)


@helper
def _slope_and_constant(shape: int, own: Moments, overall: Moments, smoothing: float) -> tuple[float, float]:
    if shape == POISSON:
        rate = (own.weight * own.mean + smoothing * overall.mean) / (own.weight + smoothing + TINY)
        return math.log(rate + TINY), -rate
    if shape == GAUSSIAN:
        variance = max(_sample_variance(own), VARIANCE_FLOOR * _sample_variance(overall))
        return -0.5 / variance, -0.5 * math.log(variance)
    # Each class has one more event with the overall variance, and is widened since its mean is uncertain.
    squares = own.squares + overall.squares / (overall.weight + TINY)
    variance = squares * (own.weight + 2) / (own.weight + 1) ** 2
    return 1 / (DEGREES_OF_FREEDOM * variance), -0.5 * math.log(variance)


@helper
def _moments_of(moments: Floats3, number: int, label: int) -> Moments:
    return Moments(moments[number, label, WEIGHT], moments[number, label, MEAN], moments[number, label, SQUARES])


@kernel
def fit_curves(moments: Floats3, shapes: Ints, smoothing: float) -> Curves:
    """From moments as [number, class, moment], and the shape that each number should have."""
    number_count, class_count, _ = moments.shape
    fitted_shapes = np.empty(number_count, np.int64)
    is_learned = np.empty(number_count, np.bool_)
    means = np.empty((number_count, class_count), np.float64)
    slopes = np.empty((number_count, class_count), np.float64)
    constants = np.empty((number_count, class_count), np.float64)
    for number, shape in enumerate(shapes):
        overall = Moments(0.0, 0.0, 0.0)
        for label in range(class_count):
            overall = merge(overall, _moments_of(moments, number, label))
        variance = overall.squares / (overall.weight + TINY)
        varies = variance >= max((1e-12 * overall.mean) ** 2, 1e-100)
        is_learned[number] = overall.weight > 0
        fitted_shapes[number] = shape if is_learned[number] and (varies or shape == POISSON) else NO_CURVE
        for label in range(class_count):
            own = _moments_of(moments, number, label)
            if not own.weight:  # a class that never had the number is like all the others, so it decides nothing
                own = overall
            means[number, label] = own.mean
            slopes[number, label], constants[number, label] = _slope_and_constant(shape, own, overall, smoothing)
    return Curves(fitted_shapes, is_learned, means, slopes, constants)


@helper
def _log_density(shape: int, value: float, mean: float, slope: float, constant: float) -> float:
    if shape == POISSON:
        return value * slope + constant
    distance = (value - mean) ** 2 * slope
    if shape == GAUSSIAN:
        return distance + constant
    return -(DEGREES_OF_FREEDOM + 1) / 2 * math.log(1 + distance) + constant


@kernel
def score_curves(curves: Curves, layout: CurveLayout, values: Floats2, events: Ints, evidence: Evidence) -> None:
    """Each number's column gets its log densities less the best."""
    shapes, is_learned, means, slopes, constants = curves
    scores = np.empty(means.shape[1], np.float64)
    for row, event in enumerate(events):
        for number, place in enumerate(layout.places):
            value = values[event, place]
            if math.isnan(value):
                continue
            evidence.is_known[row] |= is_learned[number]
            if shapes[number] == NO_CURVE:
                continue
            best = -math.inf
            for label in range(len(scores)):
                mean = means[number, label]
                scores[label] = _log_density(
                    shapes[number], value, mean, slopes[number, label], constants[number, label]
                )
                best = max(best, scores[label])
            for label in range(len(scores)):
                scores[label] = max(scores[label] - best, -layout.strongest)
            add_evidence(evidence, row, layout.columns[number], scores, 1.0)
