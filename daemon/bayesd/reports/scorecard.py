"""Quality figures over a whole backtest. `decided` is of the published label, and the rest of the probabilities."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesd.config.schema import Decision
from bayesd.engine.decision import cost_matrix
from bayesd.engine.quality import Tested, calibration
from bayesd.numeric.arrays import Array, Flags, Floats, Ints
from bayesd.numeric.coded import Coder
from bayesd.reports.thresholds import Thresholds

KEPT_PROBABILITIES = 20_000_000  # past this many, curves come from an even sample of the events
CURVE_POINTS = 60
RARE_SHARE = 0.1
MIN_PROBABILITIES = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MOST_GROUPS = 1000


class Outcomes(NamedTuple):
    """By event. Classes are positions, and -1 is none."""

    actual: Ints
    predicted: Ints
    decided: Ints
    confidence: Floats
    losses: Floats
    groups: Ints
    tenants: Ints


class Scorecard:
    def __init__(self) -> None:
        self._classes: dict[str, int] = {}
        self._groups = Coder()
        self._tenants = Coder()
        self._parts: list[Outcomes] = []
        self._sample: list[tuple[int, Ints, Tested]] = []  # the first event, and the places of the classes
        self._events = self._sampled = 0
        self._stride = 1

    def __len__(self) -> int:
        return self._events

    def add(self, tested: Tested, groups: Sequence[str | None] | None = None) -> None:
        places, actual, decided = map(self._places, (tested.classes, tested.labels.distinct, tested.decided.distinct))
        if len(self._parts) % self._stride == 0:
            self._sample.append((self._events, places, tested))
            self._sampled += len(tested.labels)
        actual = actual.take(tested.labels.codes)
        decided = decided.take(tested.decided.codes)
        predicted = np.append(places, -1)[tested.predicted]
        codes = self._groups.code(groups) if groups else 0 * actual
        tenants = self._tenants.code(tested.tenants.distinct).take(tested.tenants.codes)
        self._parts.append(Outcomes(actual, predicted, decided, tested.confidence, tested.losses, codes, tenants))
        self._events += len(actual)
        while self._sampled * len(self._classes) > KEPT_PROBABILITIES and len(self._sample) > 1:
            self._sample = self._sample[::2]
            self._stride = self._stride * 2
            self._sampled = sum(len(each.labels) for _, _, each in self._sample)

    def latest(self, events: int, positive: str | None) -> dict[str, Any]:
        return self._summaries([np.arange(self._events)[-events:]], positive)[0]

    def by_group(self, positive: str | None) -> list[dict[str, Any]]:
        """The largest first."""
        codes = self._outcomes().groups
        names = self._groups.distinct()
        sizes = np.bincount(codes)
        rows = np.split(codes.argsort(kind="stable"), sizes.cumsum())
        largest = (-sizes).argsort()[:MOST_GROUPS]
        summaries = self._summaries([rows[code] for code in largest], positive)
        return [{"value": names[code]} | summary for code, summary in zip(largest.tolist(), summaries)]

    def figures(self, decision: Decision) -> dict[str, Any]:
        names = list(self._classes)
        outcomes = self._outcomes()
        actual = outcomes.actual
        correct = outcomes.actual == outcomes.predicted
        support = np.bincount(actual, minlength=len(names))
        probabilities, rows = self._probabilities()
        curves = {
            name: _curve(probabilities[i], actual[rows] == i, outcomes.tenants[rows]) for i, name in enumerate(names)
        }
        measured = {name: curve for name, curve in curves.items() if curve.roc_auc is not None}
        positive = next((name for name in decision.threshold if name in names), None)
        positive = positive or (names[int(support.argmin())] if len(names) == 2 else None)
        shown = positive if positive in measured else min(measured, key=lambda n: curves[n].roc_auc or 0, default=None)
        chances = outcomes.confidence
        happened = correct
        if positive and len(names) == 2:
            chances = probabilities[names.index(positive)]
            happened = actual[rows] == names.index(positive)
        precisions = [curve.average_precision for name, curve in measured.items() if positive in (name, None)]
        is_rare = positive in measured and support[self._classes[positive]] < RARE_SHARE * len(actual)
        figures: dict[str, Any] = {
            "events": len(actual),
            "accuracy": float(correct.mean()),
            "majority_accuracy": _majority_accuracy(actual, outcomes.tenants),
            "log_loss": float(outcomes.losses.mean()),
            "roc_auc": _mean([curve.roc_auc for curve in measured.values()]),
            "average_precision": _mean(precisions),
            **_by_class(names, actual, outcomes.predicted),
            "decided": _decided(actual, outcomes.decided) | _by_class(names, actual, outcomes.decided),
            "coverage_curve": _coverage_curve(outcomes.confidence, correct),
            "learning_curve": _learning_curve(actual == outcomes.decided, outcomes.losses),
            **_reliability(chances, happened),
            "positive_class": positive,
            "rare_class": bool(is_rare),
            "roc_class": shown,
            "roc": curves[shown].roc() if shown else [],
            "precision_recall": curves[shown].precision_recall() if shown else [],
            "operating_points": [],
            "review": [],
        }
        for name, each in figures["classes"].items():
            each |= {"roc_auc": curves[name].roc_auc, "average_precision": curves[name].average_precision}
        if positive and positive in measured:
            order = [positive, *(name for name in names if name != positive)]
            costs = cost_matrix(order, decision) if decision.costs and len(names) == 2 else None
            figures["operating_points"] = curves[positive].operating_points(positive, costs)
            figures["review"] = curves[positive].review_table(positive)
        return figures

    def _summaries(self, selections: list[Ints], positive: str | None) -> list[dict[str, Any]]:
        outcomes = self._outcomes()
        place = self._classes.get(positive or "")
        summaries = []
        chances = np.full(self._events, np.nan)
        if place is not None:
            probabilities, sampled = self._probabilities()
            chances[sampled] = probabilities[place]
        for rows in selections:
            actual = outcomes.actual[rows]
            decided = outcomes.decided[rows]
            known = ~np.isnan(chances[rows])
            curve = Thresholds(chances[rows][known], actual[known] == place) if known.any() else None
            classes = _by_class(list(self._classes), actual, decided)["classes"]
            present = {name: each for name, each in classes.items() if each["events"]}
            summaries.append(
                {
                    "events": len(rows),
                    "accuracy": float((actual == outcomes.predicted[rows]).mean()),
                    "log_loss": float(outcomes.losses[rows].mean()),
                    "average_precision": curve and curve.average_precision,
                    "decided": _decided(actual, decided) | {"classes": present},
                }
            )
        return summaries

    def _places(self, names: Sequence[str | None]) -> Ints:
        return np.array(
            [self._classes.setdefault(name, len(self._classes)) if name else -1 for name in names], np.int64
        )

    def _outcomes(self) -> Outcomes:
        columns: list[Array] = list(map(np.concatenate, zip(*self._parts)))
        return Outcomes(*columns)

    def _probabilities(self) -> tuple[Floats, Ints]:
        """[class, sampled event], and which events those are."""
        rows = np.concatenate([first + np.arange(len(tested.labels)) for first, _, tested in self._sample])
        probabilities = np.zeros((len(self._classes) + 1, len(rows)))  # the last row is for positions of no class
        start = 0
        for _, places, tested in self._sample:
            events = start + np.arange(len(tested.labels))
            probabilities[:, events] = tested.rest
            probabilities[np.append(places, -1)[tested.codes], events[:, None]] = tested.probabilities
            start += len(events)
        return probabilities[:-1], rows


def _curve(chances: Floats, is_actual: Flags, tenants: Ints) -> Thresholds:
    """Among the events of the tenants that have the class. Telling it from other tenants' events takes no skill."""
    own = np.isin(tenants, tenants[is_actual]) | ~is_actual.any()
    return Thresholds(chances[own], is_actual[own])


def _majority_accuracy(actual: Ints, tenants: Ints) -> float:
    """Of always answering the tenant's most common class."""
    pairs, counts = np.unique(tenants * (width := actual.max() + 1) + actual, return_counts=True)
    return float(np.maximum.reduceat(counts, np.unique(pairs // width, return_index=True)[1]).sum() / len(actual))


def _mean(values: list[Any]) -> float | None:
    return float(np.mean(values)) if values else None


def _decided(actual: Ints, decided: Ints) -> dict[str, Any]:
    answered = int((decided >= 0).sum())
    correct = int((decided == actual).sum())
    return {
        "coverage": answered / len(actual),
        "accuracy": correct / max(answered, 1),
        "overall_accuracy": correct / len(actual),
    }


def _by_class(names: list[str], actual: Ints, given: Ints) -> dict[str, Any]:
    """An abstention counts against its class's recall."""
    support = np.bincount(actual, minlength=len(names))
    said = np.bincount(given + 1, minlength=len(names) + 1)[1:]
    hits = np.bincount(actual[actual == given], minlength=len(names))
    confusion: dict[str, dict[str, int]] = {name: {} for name in names}
    for cell, count in zip(*np.unique((actual * len(names) + given)[given >= 0], return_counts=True)):
        confusion[names[cell // len(names)]][names[cell % len(names)]] = int(count)
    classes = {
        name: {
            "events": int(support[i]),
            "precision": float(hits[i] / max(said[i], 1)),
            "recall": float(hits[i] / max(support[i], 1)),
            "abstained": int(support[i]) - sum(confusion[name].values()),
        }
        for i, name in sorted(enumerate(names), key=lambda entry: (-support[entry[0]], entry[1]))
    }
    return {"classes": classes, "confusion": confusion}


def _coverage_curve(confidence: Floats, correct: Flags) -> list[dict[str, float]]:
    return [
        {"min_probability": least, "coverage": float(kept.mean()), "accuracy": float(correct[kept].mean())}
        for least in MIN_PROBABILITIES
        if (kept := confidence >= least).any()
    ]


def _learning_curve(correct: Flags, losses: Floats) -> list[dict[str, float]]:
    parts = np.array_split(np.arange(len(correct)), int(np.clip(len(correct) // 100, 1, CURVE_POINTS)))
    return [
        {"events": int(at[-1]) + 1, "accuracy": float(correct[at].mean()), "log_loss": float(losses[at].mean())}
        for at in parts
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
