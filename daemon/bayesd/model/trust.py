"""How far to trust each column of evidence: softmax regression, learned by online Newton steps.

Each batch's log loss is replaced by its quadratic approximation at the best weights. Quadratics add, so
replicas that learn at once never overshoot, and a column that is left out later is simply held at zero.
"""

from typing import Self

import numpy as np
from msgspec import Struct

from bayesd.model.arrays import TINY, Floats, Ints, softmax

PRIOR_PRECISION = 3.0
MAX_NEWTON_STEPS = 10
MAX_HALVINGS = 20
CONVERGED = 0.5  # a Newton decrement, in nats, under which the full step is safe and the last

ColumnName = tuple[str, str]  # feature, source of evidence


class Trust(Struct):
    """The loss `|root @ w|² / 2 - pull @ w`, and the share of all earlier loss that it keeps.

    The curvature is stored as its root because that has only a row or two for a single event.
    """

    columns: list[ColumnName]
    root: Floats
    pull: Floats
    keep: float

    @classmethod
    def empty(cls) -> Self:
        return cls([], np.zeros((0, 0)), np.zeros(0), 1.0)

    def then(self, later: "Trust") -> "Trust":
        columns = list(dict.fromkeys(self.columns + later.columns))
        (root, pull), (later_root, later_pull) = self.over(columns), later.over(columns)
        stacked = np.concatenate([root * np.sqrt(later.keep), later_root])
        return Trust(columns, _shortened(stacked), pull * later.keep + later_pull, self.keep * later.keep)

    def weights(self, initial: dict[ColumnName, float]) -> Floats:
        return _solve(*self._posterior(initial, 1.0))

    def lesson(
        self, initial: dict[ColumnName, float], evidence: Floats, labels: Ints, importance: Floats, keep: float
    ) -> "Trust":
        """What events teach, given their evidence [column, class, event] from before they were learned."""
        precision, pull = self._posterior(initial, keep)
        events = np.arange(len(labels))
        # Measured from the true class, a column's expected value is its gradient.
        evidence = evidence - evidence[:, labels, events][:, None]
        flat = evidence.reshape(len(evidence), -1)

        def assess(weights: Floats) -> tuple[Floats, float]:
            chances = softmax((weights @ flat).reshape(evidence.shape[1:]))
            surprise = -np.log(chances[labels, events] + TINY)
            return chances, float(importance @ surprise + weights @ (precision @ weights / 2 - pull))

        weights = _solve(precision, pull)
        chances, loss = assess(weights)
        for _ in range(MAX_NEWTON_STEPS):
            expected = np.einsum("dkn,kn->dn", evidence, chances)
            root = _curvature_root(evidence, expected, chances, importance)
            curvature = precision + root.T @ root
            gradient = expected @ importance + precision @ weights - pull
            step = _solve(curvature, gradient)
            if step @ gradient < CONVERGED:
                weights = weights - step
                break
            for _ in range(MAX_HALVINGS):
                chances, new_loss = assess(weights - step)
                if new_loss <= loss:
                    break
                step = step / 2
            weights, loss = weights - step, new_loss
        return Trust(list(initial), root, curvature @ weights - pull, keep)

    def _posterior(self, initial: dict[ColumnName, float], keep: float) -> tuple[Floats, Floats]:
        root, pull = self.over(list(initial))
        precision = keep * (root.T @ root) + PRIOR_PRECISION * np.eye(len(initial))
        return precision, keep * pull + PRIOR_PRECISION * np.array(list(initial.values()))

    def over(self, columns: list[ColumnName]) -> tuple[Floats, Floats]:
        """The root and the pull for just these columns."""
        if columns == self.columns:
            return self.root, self.pull
        position = {name: i for i, name in enumerate(self.columns)}
        at = [position.get(name, -1) for name in columns]  # -1 reads the padding
        return np.pad(self.root, ((0, 0), (0, 1)))[:, at], np.append(self.pull, 0)[at]


def _solve(matrix: Floats, vector: Floats) -> Floats:
    return np.linalg.solve(matrix, vector).astype(np.float64, copy=False)


def _curvature_root(evidence: Floats, expected: Floats, chances: Floats, importance: Floats) -> Floats:
    if len(chances) == 2:  # the two classes' rows are parallel, so one does for both
        rows = (evidence[:, 0] - evidence[:, 1]) * np.sqrt(chances[0] * chances[1] * importance)
    else:
        rows = ((evidence - expected[:, None]) * np.sqrt(chances * importance)).reshape(len(evidence), -1)
    return _shortened(rows.T)


def _shortened(root: Floats) -> Floats:
    """A root of the same curvature with no more rows than columns."""
    if len(root) <= root.shape[1]:
        return root
    curvature = root.T @ root
    curvature[np.diag_indices_from(curvature)] += 1e-12 * (curvature.diagonal() + 1)  # columns may repeat
    return np.linalg.cholesky(curvature).T.astype(np.float64, copy=False)
