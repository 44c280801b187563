"""Log densities of numbers under each class."""

import math

from bayesd.kernels.compiled import Flags2, Floats2, Floats3, Floats4, Ints, OutFloats, OutFloats2, OutFloats3, kernel

NO_CURVE, STUDENT, GAUSSIAN, POISSON = range(4)
CENTRE, SLOPE, CONSTANT = range(3)
DEGREES_OF_FREEDOM = 4
VARIANCE_FLOOR = 1e-9  # of the number's own variance
TINY = 1e-300
LEAST_PIVOT = 1e-6
SWEEPS = 8


@kernel
def fit_curves(moments: Floats3, wanted: Ints, smoothing: float, shapes: OutFloats, curves: OutFloats3) -> None:
    """From [member and number, class, moment] to the same by parameter. A number that doesn't vary gets no curve."""
    for number in range(len(moments)):
        total = centre = spread = 0.0
        for label in range(moments.shape[1]):
            total += moments[number, label, 0]
            centre += moments[number, label, 0] * moments[number, label, 1]
        centre /= max(total, TINY)
        for label in range(moments.shape[1]):
            spread += moments[number, label, 2] + moments[number, label, 0] * (moments[number, label, 1] - centre) ** 2
        shape = wanted[number % len(wanted)]
        # With a weight of one or less there is no sample variance; what spread there is stands in.
        overall = spread / (total - 1 if shape == GAUSSIAN and total > 1 + 1e-9 else total + TINY)
        varies = overall >= max((1e-12 * centre) ** 2, 1e-100)
        shapes[number] = shape if total and (varies or shape == POISSON) else NO_CURVE
        for label in range(moments.shape[1]):
            weight, mean, squares = moments[number, label, 0], moments[number, label, 1], moments[number, label, 2]
            if not weight:  # a class that never had the number is like all the others, so that it decides nothing
                weight, mean, squares = total, centre, spread
            if shape == POISSON:
                rate = (weight * mean + smoothing * centre) / (weight + smoothing + TINY)
                slope, constant = math.log(rate + TINY), -rate
            elif shape == GAUSSIAN:
                variance = max(squares / (weight - 1 if weight > 1 + 1e-9 else weight + TINY), VARIANCE_FLOOR * overall)
                slope, constant = -0.5 / variance, -0.5 * math.log(variance)
            else:  # with one imagined event of the pooled variance in every class
                variance = (squares + overall) * (weight + 2) / (weight + 1) ** 2
                slope, constant = 1 / (DEGREES_OF_FREEDOM * variance), -0.5 * math.log(variance)
            curves[number, label, CENTRE], curves[number, label, SLOPE] = mean, slope
            curves[number, label, CONSTANT] = constant


@kernel
def add_curves(
    numbers: Floats2,
    members: Ints,
    live: Flags2,
    shapes: Floats2,
    curves: Floats4,
    strongest: float,
    factors: Floats2,
    targets: Ints,
    events: Ints,
    logs: OutFloats,
    out: OutFloats3,
) -> None:
    """Adds to `out[event, the number's target]`, with no class more than `strongest` behind the best."""
    for place in range(len(events)):
        member = members[events[place]]
        for number in range(shapes.shape[1]):
            value, shape, best = numbers[events[place], number], shapes[member, number], -math.inf
            if shape == NO_CURVE or math.isnan(value):
                continue
            for label in range(len(logs)):
                centre, slope = curves[member, number, label, CENTRE], curves[member, number, label, SLOPE]
                term = value * slope if shape == POISSON else (value - centre) ** 2 * slope
                if shape == STUDENT:
                    term = -(DEGREES_OF_FREEDOM + 1) / 2 * math.log(1 + term)
                logs[label] = term + curves[member, number, label, CONSTANT]
                best = max(best, logs[label] if live[member, label] else best)
            for label in range(len(logs)):
                out[place, targets[number], label] += factors[member, number] * max(
                    min(logs[label] - best, 0.0), -strongest
                )


@kernel
def whiten(covariances: OutFloats3, whiteners: OutFloats3, log_scales: OutFloats) -> None:
    """Inverts each matrix's Cholesky factor, which takes its place.

    Covariances that come from different events, as with missing values, may not fit together. A number that they
    leave no variance to is taken as independent.
    """
    size = covariances.shape[1]
    for at in range(len(covariances)):
        factor, inverse = covariances[at], whiteners[at]
        for i in range(size):
            left = factor[i, i]
            for j in range(i):
                for k in range(j):
                    factor[i, j] -= factor[i, k] * factor[j, k]
                factor[i, j] /= factor[j, j]
                left -= factor[i, j] ** 2
            if not left > LEAST_PIVOT * factor[i, i]:
                left = max(factor[i, i], LEAST_PIVOT)
                for j in range(i):
                    factor[i, j] = 0.0
            factor[i, i] = math.sqrt(left)
            log_scales[at] += math.log(factor[i, i])
            inverse[i, i] = 1 / factor[i, i]
            for k in range(i):
                for j in range(k + 1):
                    inverse[i, j] -= factor[i, k] / factor[i, i] * inverse[k, j]


@kernel
def fill_missing(precisions: Floats3, members: Ints, missing: OutFloats, points: OutFloats2) -> None:
    """Each NaN becomes what the event's other numbers lead one to expect, by Gauss-Seidel. The points are centred."""
    for event in range(len(points)):
        point, precision, sweeps = points[event], precisions[members[event]], 0
        for i in range(len(point)):
            missing[i] = math.isnan(point[i])
            if missing[i]:
                point[i], sweeps = 0.0, SWEEPS
        for _ in range(sweeps):
            for i in range(len(point)):
                if missing[i]:
                    pull = 0.0
                    for j in range(len(point)):
                        pull += precision[i, j] * point[j]
                    point[i] -= pull / precision[i, i]


@kernel
def student_scores(
    whitened: Floats3,
    members: Ints,
    live: Flags2,
    centres: Floats3,
    log_scales: Floats2,
    freedom: float,
    strongest: float,
    vote: float,
    scores: OutFloats2,
    votes: OutFloats2,
) -> None:
    """From [event, class or just one, number] to [event, class], with no class far behind the best.

    The last of a member's centres stands for all its further classes.
    """
    size = centres.shape[2]
    for event in range(len(whitened)):
        member, best, score = members[event], -math.inf, 0.0
        for label in range(scores.shape[1]):
            if label < centres.shape[1]:
                point = whitened[event, min(label, whitened.shape[1] - 1)]
                centre = centres[member, label]
                distance = 0.0
                for i in range(size):
                    distance += (point[i] - centre[i]) ** 2
                score = -(freedom + size) / 2 * math.log(1 + distance / freedom) - log_scales[member, label]
            scores[event, label] = score
            best = max(best, score if live[member, label] else best)
        total = TINY
        for label in range(scores.shape[1]):
            scores[event, label] = score = max(min(scores[event, label] - best, 0.0), -strongest)
            votes[event, label] = math.exp(score) if live[member, label] and score > -strongest else 0.0
            total += votes[event, label]
        for label in range(scores.shape[1]):
            votes[event, label] *= vote / total
