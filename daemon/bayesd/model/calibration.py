"""The coefficient of each column of evidence: softmax regression, learned by online Newton steps.

Each batch's log loss is replaced by its quadratic approximation at the best coefficients. Quadratics add, so
replicas that learn at once never overshoot, and a column that is left out later is simply held at zero.
"""

from typing import Self

import numpy as np
from msgspec import Struct, field

from bayesd.model.arrays import TINY, Floats, Ints, softmax

PRIOR_PRECISION = 3.0
MAX_NEWTON_STEPS = 10
MAX_HALVINGS = 20
CONVERGED = 0.5  # a Newton decrement, in nats, under which the full step is safe and the last

ColumnName = tuple[str, str]  # feature, source of evidence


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

    def coefficients(self, initial: dict[ColumnName, float]) -> Floats:
        return _solve(*self._posterior(initial, 1.0))

    def step(
        self, initial: dict[ColumnName, float], evidence: Floats, labels: Ints, sample_weights: Floats, keep: float
    ) -> "Calibration":
        """What events add, given their evidence [column, class, event] from a model that hasn't learned them."""
        precision, information = self._posterior(initial, keep)
        events = np.arange(len(labels))
        # Measured from the true class, a column's expected value is its gradient.
        evidence = evidence - evidence[:, labels, events][:, None]
        flat = evidence.reshape(len(evidence), -1)

        def assess(coefficients: Floats) -> tuple[Floats, float]:
            chances = softmax((coefficients @ flat).reshape(evidence.shape[1:]))
            log_loss = sample_weights @ -np.log(chances[labels, events] + TINY)
            return chances, float(log_loss + coefficients @ (precision @ coefficients / 2 - information))

        coefficients = _solve(precision, information)
        chances, loss = assess(coefficients)
        for _ in range(MAX_NEWTON_STEPS):
            expected = np.einsum("dkn,kn->dn", evidence, chances)
            factor = _hessian_factor(evidence, expected, chances, sample_weights)
            hessian = precision + factor.T @ factor
            gradient = expected @ sample_weights + precision @ coefficients - information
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
        return Calibration(list(initial), factor, hessian @ coefficients - information, keep)

    def over(self, columns: list[ColumnName]) -> tuple[Floats, Floats]:
        """The Hessian's factor and the information vector for just these columns."""
        if columns == self.columns:
            return self.factor, self.information
        position = {name: i for i, name in enumerate(self.columns)}
        at = [position.get(name, -1) for name in columns]  # -1 reads the padding
        return np.pad(self.factor, ((0, 0), (0, 1)))[:, at], np.append(self.information, 0)[at]

    def _posterior(self, initial: dict[ColumnName, float], keep: float) -> tuple[Floats, Floats]:
        factor, information = self.over(list(initial))
        precision = keep * (factor.T @ factor) + PRIOR_PRECISION * np.eye(len(initial))
        return precision, keep * information + PRIOR_PRECISION * np.array(list(initial.values()))


def _solve(matrix: Floats, vector: Floats) -> Floats:
    return np.linalg.solve(matrix, vector).astype(np.float64, copy=False)


def _hessian_factor(evidence: Floats, expected: Floats, chances: Floats, sample_weights: Floats) -> Floats:
    if len(chances) == 2:  # the two classes' rows are parallel, so one does for both
        rows = (evidence[:, 0] - evidence[:, 1]) * np.sqrt(chances[0] * chances[1] * sample_weights)
    else:
        rows = ((evidence - expected[:, None]) * np.sqrt(chances * sample_weights)).reshape(len(evidence), -1)
    return _shortened(rows.T)


def _shortened(factor: Floats) -> Floats:
    """A factor of the same Hessian with no more rows than columns."""
    if len(factor) <= factor.shape[1]:
        return factor
    hessian = factor.T @ factor
    hessian[np.diag_indices_from(hessian)] += 1e-12 * (hessian.diagonal() + 1)  # columns may repeat
    return np.linalg.cholesky(hessian).T.astype(np.float64, copy=False)
