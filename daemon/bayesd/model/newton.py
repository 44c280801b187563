"""The coefficient of each column of evidence: softmax regression, learned by online Newton steps.

Arrays begin with an axis of tenants, each of which has a problem of its own.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bayesd.kernels.likelihoods import softmax
from bayesd.model.arrays import TINY, Flags, Floats, Ints
from bayesd.model.calibration import Calibration, packed
from bayesd.model.cohort import Cohort, Members
from bayesd.model.layout import ColumnName

VARIANCE = 1 / 3  # of a coefficient, before any event
GROUP_VARIANCE = 0.05
MAX_NEWTON_STEPS = 10
MAX_HALVINGS = 20
NEGLIGIBLE_CHANCE = 1e-5  # of a class, for the Hessian
CONVERGED = 0.5  # a Newton decrement, in nats, under which the full step is safe and the last


class Sample(NamedTuple):
    """Events to learn from, in order of their members. Their evidence is from a model that hasn't learned them."""

    members: Ints
    evidence: Floats  # [event, column, class]
    labels: Ints
    weights: Floats


class Problem(NamedTuple):
    evidence: Floats  # [tenant, event, class, column]. Measured from the true class, its mean is the gradient.
    offsets: Floats  # [tenant, 1, class]: minus infinity for a class that isn't live
    labels: Ints  # [tenant, event]
    weights: Floats
    precision: Floats  # of what was known before
    information: Floats

    def of(self, tenants: Flags) -> "Problem":
        chosen: list[Any] = [each if tenants.all() else each[tenants] for each in self]
        return Problem(*chosen)

    def assess(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The chances of each class, and each tenant's loss."""
        tenants, events, width, columns = self.evidence.shape
        chances = _times(self.evidence.reshape(tenants, -1, columns), coefficients).reshape(tenants, events, width)
        chances += self.offsets
        softmax(chances.reshape(-1, width), chances.reshape(-1, width))
        given = chances.reshape(-1).take(np.arange(0, chances.size, width) + self.labels.reshape(-1))
        log_losses = np.vecdot(self.weights, -np.log(given + TINY).reshape(tenants, events))
        return chances, log_losses + np.vecdot(
            coefficients, _times(self.precision, coefficients) / 2 - self.information
        )

    def hessian_factors(self, chances: Floats, expected: Floats, compact: bool) -> Floats:
        """[tenant, row, column], with F.T @ F the Hessian. Compact, it has no row that is zero for every tenant."""
        if chances.shape[2] == 2:  # the two classes' rows are parallel, so one does for both
            spreads = np.sqrt(chances[..., 0] * chances[..., 1] * self.weights)
            factors: Floats = (self.evidence[:, :, 0] - self.evidence[:, :, 1]) * spreads[..., None]
            return factors
        counts = chances > NEGLIGIBLE_CHANCE
        events, classes = np.nonzero(counts.any(axis=0) | (not compact))
        spreads = np.sqrt((chances * counts)[:, events, classes] * self.weights[:, events])
        return np.asarray((self.evidence[:, events, classes] - expected[:, events]) * spreads[..., None])


@dataclass(eq=False)
class Prior:
    """What the coefficients are taken to be before any event."""

    columns: list[ColumnName]
    mean: Floats
    precision: Floats

    @classmethod
    def of(cls, columns: dict[ColumnName, float], pairs: list[int], cells: list[int], groups: list[int]) -> Self:
        """Each list has a column for each pair, cell or curve. Where many speak at once, each starts with less say."""
        covariance = np.eye(len(columns)) * VARIANCE
        covariance[groups, groups] = GROUP_VARIANCE
        for column in set(cells):
            covariance[column, column] = 1 / cells.count(column) ** 2
        if count := len(pairs):  # they are taken to be worth much the same until events show otherwise
            covariance[np.ix_(pairs, pairs)] = (1 / count + VARIANCE * np.eye(count)) / count
        return cls(list(columns), np.array(list(columns.values())), np.linalg.inv(covariance).astype(np.float64))

    def coefficients(self, cohort: Cohort) -> Floats:
        return cohort.model.calibration.coefficients(cohort.numbers, self.columns, self._best)

    def step(self, cohort: Cohort, sample: Sample, keeps: Floats) -> Calibration:
        """What the sample adds. `keeps` is, by member, the share of the earlier loss that goes on counting."""
        sizes = np.bincount(sample.members, minlength=len(cohort))
        places = sizes.nonzero()[0]
        members, keeps = Members.sized(sizes.take(places)), keeps.take(places)
        own = sample.evidence[np.arange(len(sample.labels)), :, sample.labels]
        evidence = np.subtract(sample.evidence.transpose(0, 2, 1), own[:, None], order="C")
        hessians, information = cohort.model.calibration.held(cohort.numbers.take(places), self.columns)
        problem = Problem(
            members.pad(evidence),
            np.where(cohort.live.take(places, axis=0), 0, -np.inf)[:, None],
            members.pad(sample.labels),
            members.pad(sample.weights),
            keeps[:, None, None] * hessians + self.precision,
            keeps[:, None] * information + self.precision @ self.mean,
        )
        start = np.where(keeps[:, None] > 0, self.coefficients(cohort).take(places, axis=0), self.mean)
        return Calibration(self.columns, places, keeps, *_approximate(problem, start))

    def _best(self, hessians: Floats, information: Floats) -> Floats:
        return _solve(hessians + self.precision, information + self.precision @ self.mean)


def _approximate(problem: Problem, coefficients: Floats) -> tuple[Floats, Floats]:
    """The information vectors and Hessians of the events' loss, at the coefficients that are best with them."""
    tenants, events, width, columns = problem.evidence.shape
    rows = events * (1 if width == 2 else width)
    as_factors = 2 * rows <= columns
    information = np.empty((tenants, columns))
    hessians = np.empty((tenants, rows, columns) if as_factors else (tenants, columns * (columns + 1) // 2))
    left, (chances, losses) = np.arange(tenants), problem.assess(coefficients)
    for _ in range(MAX_NEWTON_STEPS):
        expected = (chances[:, :, None] @ problem.evidence)[:, :, 0]
        factors = problem.hessian_factors(chances, expected, compact=not as_factors)
        if as_factors:  # rounded, so that they take half the room in the model log
            factors = factors.astype(np.float32).astype(np.float64)
        added = factors.transpose(0, 2, 1) @ factors
        gradients = (problem.weights[:, None] @ expected)[:, 0]
        gradients += _times(problem.precision, coefficients) - problem.information
        steps = _solve(hessian := problem.precision + added, gradients)
        is_far = np.vecdot(steps, gradients) >= CONVERGED
        if is_far.any():
            chances, losses, steps[is_far] = _descend(
                problem.of(is_far), coefficients[is_far], steps[is_far], losses[is_far]
            )
        coefficients = coefficients - steps
        information[left] = _times(hessian, coefficients) - problem.information
        hessians[left] = factors if as_factors else packed(added)
        if not is_far.any():
            break
        left, problem, coefficients = left[is_far], problem.of(is_far), coefficients[is_far]
    return information.astype(np.float32).astype(np.float64) if as_factors else information, hessians


def _descend(problem: Problem, coefficients: Floats, steps: Floats, losses: Floats) -> tuple[Floats, Floats, Floats]:
    """Halves each step until it lowers the loss."""
    for _ in range(MAX_HALVINGS):
        chances, new_losses = problem.assess(coefficients - steps)
        if not (is_worse := new_losses > losses).any():
            break
        steps[is_worse] /= 2
    return chances, new_losses, steps


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0].astype(np.float64, copy=False)
