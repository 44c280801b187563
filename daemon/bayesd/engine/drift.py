"""Notices when the newest events are unlike those before them.

Every signal is one number for each event. The newest WINDOW values are compared with the REFERENCE values
before them by a G-test, on bins cut at the reference's deciles.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from bayesd.engine.batch import Result, Scored
from bayesd.engine.decision import first_largest
from bayesd.model.arrays import Floats, Ints
from bayesd.model.coded import Coded, concatenate
from bayesd.model.features.base import Feature, Values
from bayesd.model.features.category import name_numbers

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
        """Of a large batch only the end is read, so that the cost doesn't grow with the rate."""
        if result.scored:
            places, order = _newest([scored.events.rows for scored in result.scored])
            self._events.add([_columns(scored, at) for scored, at in zip(result.scored, places) if len(at)], order)
        if result.tested:
            places, order = _newest([tested.rows for tested in result.tested])
            self._errors.add([{"errors": 1.0 - tested.correct[at]} for tested, at in zip(result.tested, places)], order)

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
        self._orders: list[Ints] = []
        self._size = 0

    def add(self, parts: list[dict[Any, Values]], order: Ints) -> None:
        """`order` is that of the parts' events, taken together."""
        self._parts += parts
        self._orders.append(order + self._size)
        self._size += len(order)
        if self._size >= TEST_EVERY:
            parts, order = self._parts, np.concatenate(self._orders)
            self._parts, self._orders, self._size = [], [], 0
            self._test({name: concatenate([part[name] for part in parts])[order] for name in parts[0]})


def _newest(rows: list[Ints]) -> tuple[list[Ints], Ints]:
    """The places in each part of a batch's last events, and the order of those events."""
    every = np.concatenate(rows)
    first = np.partition(every, -WINDOW)[-WINDOW] if len(every) > WINDOW else 0
    return [(own >= first).nonzero()[0] for own in rows], every[every >= first].argsort(kind="stable")


def _columns(scored: Scored, at: Ints) -> dict[Any, Values]:
    (events, scores), nothing = scored, np.full(len(at), np.nan)
    cohort, members, predicted = scores.cohort, scores.members.of[at], nothing
    if (is_settled := ((cohort.events >= SETTLED_MODEL) & (cohort.widths > 1))[members]).any():
        codes = cohort.codes[members, first_largest(scores.probabilities[at])]
        predicted = name_numbers(Coded.picked([None, *cohort.labels], (codes + 1) * is_settled))
    columns: dict[Any, Values] = {"predicted": predicted}
    unknown = {name: shares for each in scores.evidence for name, shares in each.unknown_shares(at).items()}
    for name, column in events.features.items():
        columns["value", name] = column if len(at) == len(events) else column[at]
        columns["unknown", name] = unknown.get(name, nothing)
    return columns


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
