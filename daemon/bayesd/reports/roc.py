import json
from typing import Any

import numpy as np

from bayesd.model.arrays import Flags, Floats

OUTLINE_POINTS = 200


class Roc:
    """What every threshold on one class's probability would have caught."""

    def __init__(self, chances: Floats, positive: Flags) -> None:
        order = (-chances).argsort()
        chances, positive = chances[order], positive[order]
        last_of_tie = np.append(np.diff(chances).nonzero()[0], len(chances) - 1)
        self._thresholds = chances[last_of_tie]
        self._hits = positive.cumsum()[last_of_tie]
        self._false_alarms = last_of_tie + 1 - self._hits
        self._positives, self._negatives = int(self._hits[-1]), int(self._false_alarms[-1])
        self.area = float(np.trapezoid(*self._curve()[::-1])) if self._positives and self._negatives else None

    def outline(self) -> list[list[float]]:
        """Pairs of false and true positive rates, evenly spaced along the curve."""
        curve = self._curve()
        at = np.unique(curve.sum(axis=0).searchsorted(np.linspace(0, 2, OUTLINE_POINTS)))
        points: list[list[float]] = curve.take(at, axis=1, mode="clip").T.tolist()
        return points

    def operating_points(self, name: str, costs: Floats | None) -> list[dict[str, Any]]:
        """`costs` is [actual, predicted], with this class first."""
        hits, false_alarms = self._hits, self._false_alarms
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
            threshold = self._short_threshold(best)
            points.append(
                {
                    "goal": goal,
                    "value": float(merit[best]),
                    "threshold": threshold,
                    "precision": float(hits[best] / (hits[best] + false_alarms[best])),
                    "recall": float(hits[best] / self._positives),
                    "config": f"decision: {{threshold: {json.dumps({name: threshold}, ensure_ascii=False)}}}",
                }
            )
        return points

    def _curve(self) -> Floats:
        return np.array(
            [np.append(0, self._false_alarms / self._negatives), np.append(0, self._hits / self._positives)]
        )

    def _short_threshold(self, at: int) -> float:
        """The fewest digits that flag the same events."""
        highest, too_low = np.append(self._thresholds, -1e-300)[at : at + 2].tolist()
        shortened = (float(f"{(highest + too_low) / 2:.{digits}g}") for digits in range(2, 18))
        return max(next((value for value in shortened if too_low < value <= highest), float(highest)), 0.0)
