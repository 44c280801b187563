"""The coefficient of each column of evidence: softmax regression, learned by online Newton steps.

Each batch's log loss is replaced by its quadratic approximation at the best coefficients. Quadratics add, so
replicas that learn at once never overshoot, and a column that is left out later is simply held at zero.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec import Struct, field

from bayesd.kernels.likelihoods import softmax
from bayesd.model.arrays import TINY, Floats, Ints
from bayesd.model.layout import ColumnName

VARIANCE = 1 / 3  # of a coefficient, before any event
GROUP_VARIANCE = 0.05
MAX_NEWTON_STEPS = 10
MAX_HALVINGS = 20
NEGLIGIBLE_CHANCE = 1e-5  # of a class, for the Hessian
CONVERGED = 0.5  # a Newton decrement, in nats, under which the full step is safe and the last


class Calibration(Struct):
    """The loss `|factor @ w|² / 2 - information @ w` of coefficients w, and the share of earlier loss that it keeps.

    The Hessian is stored as a factor, `factor.T @ factor`, because that has only a row or two for a single event.
    """

    columns: list[ColumnName]
    factor: Floats = field(name="root")
    information: Floats = field(name="pull")
    keep: float

    @classmethod
    def empty(cls) -> Self:
        return cls([], np.zeros((0, 0)), np.zeros(0), 1.0)

    def then(self, later: "Calibration") -> "Calibration":
        columns = list(dict.fromkeys(self.columns + later.columns))
        (factor, information), (later_factor, later_information) = self.over(columns), later.over(columns)
        stacked = _shortened(np.concatenate([factor * np.sqrt(later.keep), later_factor]))
        return Calibration(columns, stacked, information * later.keep + later_information, self.keep * later.keep)

    def over(self, columns: list[ColumnName]) -> tuple[Floats, Floats]:
        """The Hessian's factor and the information vector for just these columns."""
        if columns == self.columns:
            return self.factor, self.information
        position = {name: i for i, name in enumerate(self.columns)}
        at = [position.get(name, -1) for name in columns]  # -1 reads the padding
        return np.pad(self.factor, ((0, 0), (0, 1)))[:, at], np.append(self.information, 0)[at]


@dataclass
class Prior:
    """What the coefficients are taken to be before any event."""

    columns: list[ColumnName]
    mean: Floats
    precision: Floats
    _solved: tuple[Calibration, Floats] | None = None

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

    def solve(self, calibration: Calibration) -> Floats:
        solved = self._solved
        if not solved or solved[0] is not calibration:
            solved = self._solved = calibration, _solve(*self._posterior(calibration, 1.0))
        return solved[1]

    def step(self, held: Calibration, evidence: Floats, labels: Ints, weights: Floats, keep: float) -> Calibration:
        """What events add, given their evidence [event, column, class] from a model that hasn't learned them."""
        precision, information = self._posterior(held, keep)
        events, (size, count, width) = np.arange(len(labels)), evidence.shape
        # Measured from the true class, a column's expected value is its gradient.
        evidence = np.subtract(evidence.transpose(0, 2, 1), evidence[events, :, labels][:, None], order="C")
        flat = evidence.reshape(-1, count)

        def assess(coefficients: Floats) -> tuple[Floats, float]:
            chances = (flat @ coefficients).reshape(size, width)
            softmax(chances, chances)
            log_loss = weights @ -np.log(chances[events, labels] + TINY)
            return chances, float(log_loss + coefficients @ (precision @ coefficients / 2 - information))

        coefficients = self.solve(held) if keep else self.mean
        chances, loss = assess(coefficients)
        for _ in range(MAX_NEWTON_STEPS):
            expected = (chances[:, None] @ evidence)[:, 0]
            factor = _hessian_factor(evidence, expected, chances, weights)
            hessian = precision + factor.T @ factor
            gradient = weights @ expected + precision @ coefficients - information
            step = _solve(hessian, gradient)
            if step @ gradient < CONVERGED:
                coefficients = coefficients - step
                break
            for _ in range(MAX_HALVINGS):
                chances, new_loss = assess(coefficients - step)
                if new_loss <= loss:
                    break
                step = step / 2
            coefficients, loss = coefficients - step, new_loss
        return Calibration(self.columns, factor, hessian @ coefficients - information, keep)

    def _posterior(self, calibration: Calibration, keep: float) -> tuple[Floats, Floats]:
        factor, information = calibration.over(self.columns)
        return keep * (factor.T @ factor) + self.precision, keep * information + self.precision @ self.mean


def _solve(matrix: Floats, vector: Floats) -> Floats:
    return np.linalg.solve(matrix, vector).astype(np.float64, copy=False)


def _hessian_factor(evidence: Floats, expected: Floats, chances: Floats, sample_weights: Floats) -> Floats:
    if chances.shape[1] == 2:  # the two classes' rows are parallel, so one does for both
        rows = (evidence[:, 0] - evidence[:, 1]) * np.sqrt(chances[:, 0] * chances[:, 1] * sample_weights)[:, None]
    else:
        events, classes = (chances > NEGLIGIBLE_CHANCE).nonzero()
        spread = np.sqrt(chances[events, classes] * sample_weights[events])
        rows = (evidence[events, classes] - expected[events]) * spread[:, None]
    return _shortened(rows)


def _shortened(factor: Floats) -> Floats:
    """A factor of the same Hessian with no more rows than columns."""
    if len(factor) <= factor.shape[1]:
        return factor
    hessian = factor.T @ factor
    hessian[np.diag_indices_from(hessian)] += 1e-12 * (hessian.diagonal() + 1)  # columns may repeat
    return np.linalg.cholesky(hessian).T.astype(np.float64, copy=False)
