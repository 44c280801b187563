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
from bayesd.engine.scored import Scored
from bayesd.features.base import Feature, Values
from bayesd.features.category import name_numbers
from bayesd.numeric.arrays import Floats, Ints
from bayesd.numeric.coded import Coded, concatenate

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
            before = self.values[:-WINDOW]
            recent = self.values[-WINDOW:]
            drifting = (not self.rises_only or recent.mean() > before.mean()) and _differ(before, recent)
            self.alarms += drifting and not self.drifting
            self.drifting = drifting


class DriftMonitor:
    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = features
        self.signals: dict[SignalName, Signal] = {
            ("error_rate", ""): Signal(rises_only=True),
            ("predictions", ""): Signal(rises_only=False),
        }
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
            parts = self._parts
            order = np.concatenate(self._orders)
            self._parts = []
            self._orders = []
            self._size = 0
            self._test({name: concatenate([part[name] for part in parts])[order] for name in parts[0]})


def _newest(rows: list[Ints]) -> tuple[list[Ints], Ints]:
    """The places in each part of a batch's last events, and the order of those events."""
    every = np.concatenate(rows)
    first = np.partition(every, -WINDOW)[-WINDOW] if len(every) > WINDOW else 0
    return [(own >= first).nonzero()[0] for own in rows], every[every >= first].argsort(kind="stable")


def _columns(scored: Scored, places: Ints) -> dict[Any, Values]:
    """What is watched of the events at these places."""
    columns: dict[Any, Values] = {"predicted": np.full(len(places), np.nan)}
    is_settled = (scored.model_events[places] >= SETTLED_MODEL) & scored.is_known[places]
    if is_settled.any():
        codes = np.broadcast_to(scored.codes, scored.probabilities.shape)
        most_probable = codes[places, scored.probabilities[places].argmax(axis=1)].astype(np.int64)
        columns["predicted"] = name_numbers(Coded.picked([None, *scored.classes], (most_probable + 1) * is_settled))
    for name, unknown_shares in zip(scored.features, scored.unknown_shares[places].T):
        values = scored.events.features[name]
        columns["value", name] = values if len(places) == len(values) else values[places]
        columns["unknown", name] = unknown_shares
    return columns


def _differ(before: Floats, recent: Floats) -> bool:
    """The G-test: G = 2 Σ observed × log(observed / expected), over both samples' bins."""
    if before.min() == before.max() == recent.min() == recent.max():
        return False
    counts = _binned(np.sort(before), np.sort(recent))
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = 2 * (counts * np.log(np.maximum(counts, 1) / expected)).sum()
    # Wilson and Hilferty: the cube root of a chi-squared value is nearly normal.
    freedom = max(counts.shape[1] - 1, 1)
    variance = 2 / (9 * freedom)
    critical = NormalDist(1 - variance, variance**0.5).inv_cdf(1 - FALSE_ALARM)
    return bool(np.cbrt(statistic / freedom) > critical)


def _binned(before: Floats, recent: Floats) -> Ints:
    """[sample, bin], with no empty bin. Both samples are sorted."""
    edges = np.unique(before[(DECILES * len(before)).astype(int)])
    # Each edge is a bin of its own too, since a category or a flag sits exactly on one.
    cuts = np.array([edges, np.nextafter(edges, np.inf)]).T.ravel()
    counts = np.array([np.diff(each.searchsorted(cuts), prepend=0, append=len(each)) for each in (before, recent)])
    return counts[:, counts.any(axis=0)]
