"""Notices when the newest events are unlike those before them.

Every signal is one number for each event. The newest WINDOW values are compared with the REFERENCE values
before them by a G-test, on bins cut at the reference's deciles.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from bayesd.engine.batch import Result
from bayesd.events.events import Events
from bayesd.model.arrays import Floats
from bayesd.model.coded import Coded, concatenate
from bayesd.model.features.base import Feature, Values
from bayesd.model.features.category import name_numbers
from bayesd.model.scorer import Scores

WINDOW = 500
REFERENCE = 5000
TEST_EVERY = 250
FALSE_ALARM = 1e-10  # for each test of each signal
SETTLED_MODEL = 2000  # events learned; until then the model's own predictions are still moving
DECILES = np.linspace(0, 1, 11)[1:-1]

SignalName = tuple[str, str]  # what is watched, and of which feature


@dataclass
class Signal:
    rises_only: bool
    drifting: bool = False
    alarms: int = 0
    values: Floats = field(default_factory=lambda: np.zeros(0))

    def extend(self, values: Floats) -> None:
        values = values[values == values]
        if not len(values):
            return
        self.values = np.concatenate([self.values, values])[-WINDOW - REFERENCE :]
        if len(self.values) >= 2 * WINDOW:
            before, recent = self.values[:-WINDOW], self.values[-WINDOW:]
            drifting = (not self.rises_only or recent.mean() > before.mean()) and _differ(before, recent)
            self.alarms += drifting and not self.drifting
            self.drifting = drifting


class DriftMonitor:
    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = features
        self.signals: dict[SignalName, Signal] = {("error_rate", ""): Signal(True), ("predictions", ""): Signal(False)}
        for name in self._features:
            self.signals |= {(kind, name): Signal(kind == "unknown") for kind in ("distribution", "missing", "unknown")}
        self._errors = _Buffer(lambda columns: self.signals["error_rate", ""].extend(columns["errors"]))
        self._events = _Buffer(self._test_events)

    def see(self, result: Result) -> None:
        for scored in result.scored:
            self._see_events(*scored)
        for tested in result.tested:
            self._errors.add({"errors": 1.0 - tested.correct[-WINDOW:]})

    def _see_events(self, events: Events, scores: Scores, events_learned: int) -> None:
        """Of a large batch only the end is read, so that the cost doesn't grow with the rate."""
        nothing = predicted = np.full(min(len(events), WINDOW), np.nan)
        if events_learned >= SETTLED_MODEL and len(scores.classes) > 1:
            predicted = name_numbers(Coded.picked(scores.classes, scores.by_event[-WINDOW:].argmax(axis=1)))
        columns: dict[Any, Values] = {"predicted": predicted}
        first = len(events) - len(nothing)
        unknown = {name: shares for each in scores.evidence for name, shares in each.unknown_shares(first).items()}
        for name, column in events.features.items():
            columns["value", name] = column[-WINDOW:] if len(events) > WINDOW else column
            columns["unknown", name] = unknown.get(name, nothing)
        self._events.add(columns)

    def _test_events(self, columns: dict[Any, Values]) -> None:
        self.signals["predictions", ""].extend(columns["predicted"])
        for name, feature in self._features.items():
            values = feature.gauge(columns["value", name])
            self.signals["distribution", name].extend(values)
            self.signals["missing", name].extend(np.isnan(values).astype(float))
            self.signals["unknown", name].extend(columns["unknown", name])


class _Buffer:
    """Gathers a trickle's columns until they are worth a test."""

    def __init__(self, test: Callable[[dict[Any, Values]], None]) -> None:
        self._test = test
        self._parts: list[dict[Any, Values]] = []
        self._size = 0

    def add(self, columns: dict[Any, Values]) -> None:
        self._parts.append(columns)
        self._size += len(next(iter(columns.values())))
        if self._size >= TEST_EVERY:
            parts, self._parts, self._size = self._parts, [], 0
            self._test({name: concatenate([part[name] for part in parts]) for name in columns})


def _differ(before: Floats, recent: Floats) -> bool:
    if before.min() == before.max() == recent.min() == recent.max():
        return False
    samples = np.sort(before), np.sort(recent)
    edges = np.unique(samples[0][(DECILES * len(before)).astype(int)])
    # Each edge is a bin of its own too, since a category or a flag sits exactly on one.
    cuts = np.array([edges, np.nextafter(edges, np.inf)]).T.ravel()
    counts = np.array([np.diff(sample.searchsorted(cuts), prepend=0, append=len(sample)) for sample in samples])
    counts = counts[:, counts.any(axis=0)]
    expected = counts.sum(axis=1)[:, None] * counts.sum(axis=0) / counts.sum()
    statistic = 2 * (counts * np.log(np.maximum(counts, 1) / expected)).sum()
    # Wilson and Hilferty: the cube root of a chi-squared value is nearly normal.
    freedom = max(counts.shape[1] - 1, 1)
    variance = 2 / (9 * freedom)
    return bool(np.cbrt(statistic / freedom) > NormalDist(1 - variance, variance**0.5).inv_cdf(1 - FALSE_ALARM))
