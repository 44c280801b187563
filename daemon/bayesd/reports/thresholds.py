"""What each threshold on one class's probability would catch and cost: ROC, precision and recall."""

import json
from typing import Any

import numpy as np

from bayesd.numeric.arrays import Flags, Floats

OUTLINE_POINTS = 200
REVIEW_SHARES = (0.001, 0.01, 0.05)


class Thresholds:
    """What every threshold on one class's probability would have caught."""

    def __init__(self, chances: Floats, positive: Flags) -> None:
        order = (-chances).argsort()
        chances = chances[order]
        positive = positive[order]
        last_of_tie = np.append(np.diff(chances).nonzero()[0], len(chances) - 1)
        self._thresholds = chances[last_of_tie]
        self._hits = positive.cumsum()[last_of_tie]
        self._false_alarms = last_of_tie + 1 - self._hits
        self._positives = int(self._hits[-1])
        self._negatives = int(self._false_alarms[-1])
        self._precisions = self._hits / (last_of_tie + 1)
        self.roc_auc = self.average_precision = None
        if self._positives and self._negatives:
            self.roc_auc = float(np.trapezoid(*self._curve()[::-1]))
            self.average_precision = float(np.diff(self._hits, prepend=0) @ self._precisions / self._positives)

    def roc(self) -> list[list[float]]:
        """Pairs of false and true positive rates, evenly spaced along the curve."""
        curve = self._curve()
        at = np.unique(curve.sum(axis=0).searchsorted(np.linspace(0, 2, OUTLINE_POINTS)))
        points: list[list[float]] = curve.take(at, axis=1, mode="clip").T.tolist()
        return points

    def precision_recall(self) -> list[list[float]]:
        """Pairs of recall and precision."""
        at = np.unique(self._hits.searchsorted(np.linspace(1, self._positives, OUTLINE_POINTS)))
        points: list[list[float]] = np.array([self._hits[at] / self._positives, self._precisions[at]]).T.tolist()
        return points

    def review_table(self, name: str) -> list[dict[str, Any]]:
        """What looking at only the highest-scoring events would have caught."""
        flagged = self._hits + self._false_alarms
        lasts = flagged.searchsorted(np.array(REVIEW_SHARES) * flagged[-1], "right") - 1  # a tie is never split
        return [
            {"share": share, "reviewed": int(flagged[at]), "caught": int(self._hits[at])} | self._point(name, at)
            for share, at in zip(REVIEW_SHARES, lasts.tolist())
            if at >= 0
        ]

    def operating_points(self, name: str, costs: Floats | None) -> list[dict[str, Any]]:
        """`costs` is [actual, predicted], with this class first."""
        hits = self._hits
        false_alarms = self._false_alarms
        merits = {
            "youden": hits / self._positives - false_alarms / self._negatives,
            "f1": 2 * hits / (hits + false_alarms + self._positives),
        }
        if costs is not None:
            outcomes = [hits, self._positives - hits, false_alarms, self._negatives - false_alarms]
            merits["costs"] = costs.ravel() @ np.array(outcomes) / (self._positives + self._negatives)
        points = []
        for goal, merit in merits.items():
            best = int(merit.argmin() if goal == "costs" else merit.argmax())
            points.append({"goal": goal, "value": float(merit[best])} | self._point(name, best))
        return points

    def _point(self, name: str, at: int) -> dict[str, Any]:
        threshold = self._short_threshold(at)
        return {
            "threshold": threshold,
            "precision": float(self._precisions[at]),
            "recall": float(self._hits[at] / self._positives),
            "config": f"decision: {{threshold: {json.dumps({name: threshold}, ensure_ascii=False)}}}",
        }

    def _curve(self) -> Floats:
        return np.array(
            [np.append(0, self._false_alarms / self._negatives), np.append(0, self._hits / self._positives)]
        )

    def _short_threshold(self, at: int) -> float:
        """The fewest digits that flag the same events."""
        highest, too_low = np.append(self._thresholds, -1e-300)[at : at + 2].tolist()
        shortened = (float(f"{(highest + too_low) / 2:.{digits}g}") for digits in range(2, 18))
        return max(next((value for value in shortened if too_low < value <= highest), float(highest)), 0.0)
