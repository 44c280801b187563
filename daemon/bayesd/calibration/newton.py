"""Fits the weights to a sample by Newton's method. It is a softmax regression with one weight for all classes.

    loss(w) = Σ over events of: sample weight × log Σ over classes of exp(gap · w)

A gap is a class's evidence less that of the event's true class. What was known before enters as a Gaussian prior.
"""

from typing import NamedTuple

import numpy as np

from bayesd.calibration.loss import Loss, solve, triangle_of
from bayesd.calibration.weighting import Weighting
from bayesd.numeric.arrays import Floats, Floats2, Floats3

MOST_STEPS = 10
MOST_HALVINGS = 20
LARGEST_HALF = 60_000  # that 16 bits hold
NEGLIGIBLE_PROBABILITY = 1e-5  # of a class, for the Hessian
CONVERGED = 0.5  # a Newton decrement, in nats, under which the full step is safe and the last


class Problem(NamedTuple):
    gaps: Floats3  # [event, class, weight]
    offsets: Floats2  # [event, class]: minus infinity for a class that the event's model didn't have
    sample_weights: Floats
    precision: Floats2  # these two are of what was known before
    information: Floats

    def assess(self, weights: Floats) -> tuple[Floats2, float]:
        """Each class's probability under these weights, and the whole loss."""
        scores = (self.gaps.reshape(-1, len(weights)) @ weights).reshape(self.offsets.shape) + self.offsets
        highest = scores.max(axis=1, keepdims=True)
        odds = np.exp(scores - highest)
        totals = odds.sum(axis=1, keepdims=True)
        log_loss = self.sample_weights @ (highest + np.log(totals))[:, 0]
        prior_loss = weights @ (self.precision @ weights / 2 - self.information)
        return odds / totals, float(log_loss + prior_loss)

    def hessian_factor(self, probabilities: Floats2, expected_gaps: Floats2) -> Floats2:
        """F, such that Fᵀ F is the sample's Hessian: the covariance of the gaps, summed over the events."""
        if probabilities.shape[1] == 2:  # the two classes' rows are parallel, so one does for both
            spreads = np.sqrt(probabilities[:, 0] * probabilities[:, 1] * self.sample_weights)
            deviations = self.gaps[:, 0] - self.gaps[:, 1]
        else:
            events, classes = np.nonzero(probabilities > NEGLIGIBLE_PROBABILITY)
            spreads = np.sqrt(probabilities[events, classes] * self.sample_weights[events])
            deviations = self.gaps[events, classes] - expected_gaps[events]
        deviations *= spreads[:, None]
        return deviations


class Sample(NamedTuple):
    """Events that were scored by a model that hadn't learned them."""

    gaps: Floats3
    sample_weights: Floats


def fit(samples: list[Sample], weighting: Weighting, earlier: Loss | None, keep: float) -> Loss:
    """The samples' loss, approximated at the weights that are best for it and for `keep` of the earlier loss."""
    hessian, information = weighting.restated(earlier)
    precision = keep * hessian + weighting.precision
    information = keep * information + weighting.precision @ weighting.initial
    problem = Problem(*_side_by_side(samples), precision, information)

    weights = solve(precision, information)
    probabilities, loss = problem.assess(weights)
    for _ in range(MOST_STEPS):
        expected_gaps = (probabilities[:, None] @ problem.gaps)[:, 0]
        factor = problem.hessian_factor(probabilities, expected_gaps)
        is_small = len(factor) <= len(weights)
        if is_small:
            factor = _rounded_factor(factor)
        sample_hessian = factor.T @ factor if is_small else _rounded_hessian(factor.T @ factor)
        gradient = problem.sample_weights @ expected_gaps + precision @ weights - information
        step = solve(precision + sample_hessian, gradient)
        if step @ gradient < CONVERGED:
            weights = weights - step
            break
        weights, probabilities, loss = _descend(problem, weights, step, loss)

    # With this information, the best weights for the sum of the quadratics are those just found.
    sample_information = (precision + sample_hessian) @ weights - information
    return Loss(weighting.ids, keep, sample_information, factor if is_small else triangle_of(sample_hessian))


def _rounded_factor(factor: Floats2) -> Floats2:
    """It is logged as it is, and in 16 bits it takes a quarter of the room."""
    fits = np.abs(factor).max(initial=0) < LARGEST_HALF
    return factor.astype(np.float16 if fits else np.float32).astype(np.float64)


def _rounded_hessian(hessian: Floats2) -> Floats2:
    """To 32 bits. Its diagonal is first raised by more than rounding can take from any eigenvalue."""
    hessian.flat[:: len(hessian) + 1] *= 1 + len(hessian) * 2.0**-23
    return hessian.astype(np.float32).astype(np.float64)


def _descend(problem: Problem, weights: Floats, step: Floats, loss: float) -> tuple[Floats, Floats2, float]:
    """Halves the step until it lowers the loss. Returns the new weights, and what `assess` says of them."""
    for _ in range(MOST_HALVINGS):
        moved = weights - step
        probabilities, new_loss = problem.assess(moved)
        if new_loss <= loss:
            break
        step = step / 2
    return moved, probabilities, new_loss


def _side_by_side(samples: list[Sample]) -> tuple[Floats3, Floats2, Floats]:
    """All their gaps, offsets and sample weights. The model may have gained classes between them."""
    if len(samples) == 1:
        return samples[0].gaps, np.zeros(samples[0].gaps.shape[:2]), samples[0].sample_weights
    sample_weights = np.concatenate([sample.sample_weights for sample in samples])
    class_count = max(sample.gaps.shape[1] for sample in samples)
    gaps = np.zeros((len(sample_weights), class_count, samples[0].gaps.shape[2]))
    offsets = np.zeros(gaps.shape[:2])
    start = 0
    for sample in samples:
        event_count, own_classes, _ = sample.gaps.shape
        gaps[start : start + event_count, :own_classes] = sample.gaps
        offsets[start : start + event_count, own_classes:] = -np.inf
        start += event_count
    return gaps, offsets, sample_weights
