"""Notices when the newest events are unlike those before them.

Every signal is one number for each event. The newest WINDOW values are compared with the REFERENCE values
before them by a G-test, on bins cut at the reference's deciles.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from statistics import NormalDist

import numpy as np

from bayesd.engine.batch import Result
from bayesd.engine.quality import Tested
from bayesd.engine.scored import Scored
from bayesd.features.base import Feature
from bayesd.features.category import name_numbers
from bayesd.numeric.arrays import Floats, Ints, Objects, objects
from bayesd.statistics.feature_values import FeatureValues
from bayesd.text.keys import name_keys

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
        self._unseen: list[Result] = []
        self._unseen_events = 0

    def see(self, result: Result) -> None:
        """A trickle's results are gathered until they are worth a test."""
        if result.scored or result.tested:
            self._unseen.append(Result(scored=result.scored, tested=result.tested))
            scored_count = sum(len(scored.events) for scored in result.scored)
            self._unseen_events += max(scored_count, sum(len(tested.rows) for tested in result.tested))
        if self._unseen_events >= TEST_EVERY:
            self._test_events([result.scored for result in self._unseen if result.scored])
            self._test_errors([result.tested for result in self._unseen if result.tested])
            self._unseen = []
            self._unseen_events = 0

    def _test_events(self, batches: list[list[Scored]]) -> None:
        if not batches:
            return
        places, order = _newest([[scored.events.rows for scored in batch] for batch in batches])
        parts = list(zip(chain.from_iterable(batches), places))
        features = FeatureValues.concatenate([scored.events.features.take(own) for scored, own in parts]).take(order)
        unknown_shares = np.concatenate([scored.unknown_shares[own] for scored, own in parts])[order]
        predicted = np.concatenate([_most_probable(scored, own) for scored, own in parts])[order]
        self.signals["predictions", ""].extend(name_numbers(name_keys(predicted.tolist())))
        for name, unknown in zip(batches[0][0].features, unknown_shares.T):
            values = self._features[name].gauge(features.column(name))
            self.signals["distribution", name].extend(values)
            self.signals["missing", name].extend(np.isnan(values).astype(float))
            self.signals["unknown", name].extend(unknown)

    def _test_errors(self, batches: list[list[Tested]]) -> None:
        if batches:
            places, order = _newest([[tested.rows for tested in batch] for batch in batches])
            correct = np.concatenate([tested.correct[own] for tested, own in zip(chain.from_iterable(batches), places)])
            self.signals["error_rate", ""].extend(1.0 - correct[order])


def _newest(batches: list[list[Ints]]) -> tuple[list[Ints], Ints]:
    """From the rows of each batch's parts: the places in each part that are read, and the order of those events.

    Of a large batch only the end is read, so that the cost doesn't grow with the rate.
    """
    places: list[Ints] = []
    order = []
    count = 0
    for rows in batches:
        every = np.concatenate(rows)
        first = np.partition(every, -WINDOW)[-WINDOW] if len(every) > WINDOW else 0
        places += [(own >= first).nonzero()[0] for own in rows]
        order.append(count + every[every >= first].argsort(kind="stable"))
        count += len(order[-1])
    return places, np.concatenate(order)


def _most_probable(scored: Scored, places: Ints) -> Objects:
    """The class of the events at these places. It is empty where the model was young, or knew nothing of one."""
    is_settled = (scored.is_known & (scored.model_events >= SETTLED_MODEL))[places]
    indexes = scored.probabilities[places].argmax(axis=1)
    codes = scored.codes[np.minimum(places, len(scored.codes) - 1), indexes]
    return objects([*scored.classes, ""])[np.where(is_settled, codes, -1)]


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
