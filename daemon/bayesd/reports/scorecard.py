"""Quality figures over a whole backtest."""

from typing import Any

import numpy as np

from bayesd.config.schema import Decision
from bayesd.engine.decision import cost_matrix
from bayesd.engine.quality import Tested, calibration
from bayesd.model.arrays import Column, Flags, Floats, Ints
from bayesd.reports.roc import Roc

KEPT_PROBABILITIES = 20_000_000  # past this many, ROC figures come from an even sample of the events
CURVE_POINTS = 60


class Scorecard:
    def __init__(self) -> None:
        self._classes: dict[str, int] = {}
        self._outcomes: list[tuple[Column, ...]] = []
        self._sample: list[tuple[Ints, Floats, Ints]] = []
        self._steps = self._kept = 0
        self._stride = 1

    def __len__(self) -> int:
        return sum(len(outcome[0]) for outcome in self._outcomes)

    def add(self, tested: Tested) -> None:
        places, actual = (
            np.array([self._classes.setdefault(name, len(self._classes)) for name in names], np.int64)
            for names in (tested.classes, tested.labels.distinct)
        )
        actual = actual.take(tested.labels.codes)
        self._outcomes.append((actual, np.append(places, -1)[tested.predicted], tested.confidence, tested.losses))
        if self._steps % self._stride == 0:
            self._sample.append((places, tested.probabilities, actual))
            self._kept += len(actual) * len(self._classes)
        self._steps += 1
        if self._kept > KEPT_PROBABILITIES:
            self._sample, self._kept, self._stride = self._sample[::2], self._kept // 2, self._stride * 2

    def latest(self, events: int) -> dict[str, float]:
        actual, predicted, _, losses = (np.concatenate(parts)[-events:] for parts in zip(*self._outcomes))
        return {"accuracy": float((actual == predicted).mean()), "log_loss": float(losses.mean())}

    def figures(self, decision: Decision) -> dict[str, Any]:
        names, width = list(self._classes), len(self._classes)
        actual, predicted, confidence, losses = map(np.concatenate, zip(*self._outcomes))
        correct, support = actual == predicted, np.bincount(actual, minlength=width)
        answered = predicted >= 0
        confusion = np.bincount((actual * width + predicted)[answered], minlength=width**2).reshape(width, width)
        probabilities, sampled = self._probabilities()
        curves = {name: Roc(probabilities[i], sampled == i) for i, name in enumerate(names)}
        areas = [curve.area for curve in curves.values() if curve.area is not None]
        figures: dict[str, Any] = {
            "events": len(actual),
            "accuracy": float(correct.mean()),
            "majority_accuracy": float(support.max() / len(actual)),
            "log_loss": float(losses.mean()),
            "roc_auc": float(np.mean(areas)) if areas else None,
            "classes": {
                name: {
                    "events": int(support[i]),
                    "precision": float(confusion[i, i] / max(confusion[:, i].sum(), 1)),
                    "recall": float(confusion[i, i] / max(support[i], 1)),
                    "roc_auc": curves[name].area,
                }
                for i, name in sorted(enumerate(names), key=lambda entry: (-support[entry[0]], entry[1]))
            },
            "confusion": {
                name: {names[j]: int(row[j]) for j in row.nonzero()[0]} for name, row in zip(names, confusion)
            },
            "learning_curve": _learning_curve(correct, losses),
        }
        positive = next((name for name in decision.threshold if name in names), None)
        positive = positive or (names[int(support.argmin())] if width == 2 else None)
        chances, outcomes = confidence, correct
        if positive and width == 2:
            chances, outcomes = probabilities[names.index(positive)], sampled == names.index(positive)
        figures |= _reliability(chances, outcomes)
        measured = {name: curve.area for name, curve in curves.items() if curve.area is not None}
        shown = positive if positive in measured else min(measured, key=measured.__getitem__, default=None)
        figures |= {"positive_class": positive, "roc_class": shown, "roc": curves[shown].outline() if shown else []}
        figures["operating_points"] = []
        if positive and (curve := curves[positive]).area is not None:
            costs = None
            if decision.costs and width == 2:
                costs = cost_matrix([positive, *(name for name in names if name != positive)], decision)
            figures["operating_points"] = curve.operating_points(positive, costs)
        return figures

    def _probabilities(self) -> tuple[Floats, Ints]:
        actual = np.concatenate([labels for _, _, labels in self._sample])
        probabilities, start = np.zeros((len(self._classes), len(actual))), 0
        for places, part, labels in self._sample:
            probabilities[places, start : start + len(labels)] = part
            start += len(labels)
        return probabilities, actual


def _learning_curve(correct: Flags, losses: Floats) -> list[dict[str, float]]:
    stretches = np.array_split(np.arange(len(correct)), int(np.clip(len(correct) // 100, 1, CURVE_POINTS)))
    return [
        {"events": int(at[-1]) + 1, "accuracy": float(correct[at].mean()), "log_loss": float(losses[at].mean())}
        for at in stretches
    ]


def _reliability(chances: Floats, outcomes: Flags) -> dict[str, Any]:
    def error(start: int) -> float:
        events, promised, happened = calibration(chances[start:], outcomes[start:])
        return float(np.abs(promised - happened).sum() / events.sum())

    return {
        "calibration_error": error(0),
        "calibration_error_second_half": error(len(chances) // 2),
        "reliability": [
            {"events": int(events), "predicted": promised / events, "observed": happened / events}
            for events, promised, happened in calibration(chances, outcomes).T.tolist()
            if events
        ],
    }
