from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from bayesd.model.arrays import TINY, Column, Floats, factorize, widen
from bayesd.model.features.base import Evidence, Feature, Learned, Observed
from bayesd.model.moments import Spread, buckets
from bayesd.model.observations import Bag, Numbers
from bayesd.model.settings import ModelSettings
from bayesd.model.values import Misfits, read_numbers

VARIANCE_FLOOR = 1e-9  # of the feature's own variance
LEAST_VARIANCE = 1e-100
DEGREES_OF_FREEDOM = 4
STRONGEST_EVIDENCE = 5.0  # in nats, from one curve: its tails are a guess
COARSE_BITS, FINE_BITS = 1, 6  # 2 and 64 buckets to each power of two
ALL_BUCKETS = 1 << 15
PSEUDO_COUNT = 2.0


class Number(Feature):
    kind: Literal["number"]
    distribution: Literal["auto", "gaussian", "lognormal", "poisson", "histogram"] = "auto"

    @property
    def basis(self) -> str:
        return {"lognormal": "number (logarithm)", "poisson": "number (count)"}.get(self.distribution, "number")

    def read(self, values: Sequence[Any], misfits: Misfits) -> Column:
        return read_numbers(values, misfits)

    def sources(self, settings: ModelSettings) -> dict[str, float]:
        if self.distribution == "histogram":
            return {"coarse": 1.0, "fine": 0.5} if settings.weighted else {"coarse": 1.0}
        if self.distribution == "auto" and settings.weighted:
            return {"curve": 0.5, "coarse": 0.5, "fine": 0.5}
        return {"curve": 1.0}

    def observe(self, column: Column, settings: ModelSettings) -> Observed:
        if self.distribution == "lognormal":
            column = np.log(np.where(column > 0, column, np.nan))
        present = column >= 0 if self.distribution == "poisson" else column == column
        values = column if present.all() else np.where(present, column, 0.0)
        observed = Observed({"moments": Numbers(values, present)})
        if "coarse" in (sources := self.sources(settings)):
            rows = present.nonzero()[0]
            fine, ids = factorize(buckets(values.take(rows), FINE_BITS))
            coarse, parents = factorize(np.sign(fine) * (np.abs(fine) >> (FINE_BITS - COARSE_BITS)))
            observed.tables["coarse"] = Bag(coarse, parents.take(ids), rows, present, ALL_BUCKETS)
            if "fine" in sources:
                observed.tables["fine"] = Bag(fine, ids, rows, present, ALL_BUCKETS)
        return observed

    def score(self, observed: Observed, learned: Learned) -> Evidence:
        numbers = observed.tables["moments"]
        assert isinstance(numbers, Numbers)
        table = learned.moments("moments")
        spread = table.trimmed if learned.settings.weighted else table.whole
        known = numbers.present & spread.weight.any()
        columns = []
        if self.distribution != "histogram":
            columns.append(self._curve(numbers.values, spread, learned))
            if not known.all():
                columns[0] *= known
        if "coarse" in observed.tables:
            columns += _histogram(observed, learned)
        return Evidence(columns, known, np.full(len(known), np.nan))

    def _curve(self, values: Floats, spread: Spread, learned: Learned) -> Floats:
        spread = Spread(*(widen(moment, learned.width) for moment in spread))
        pooled = spread.pooled()
        # A class that never had the feature is taken to be like all the others, so that it decides nothing.
        absent = spread.weight == 0
        if absent.any():
            spread = Spread(*(np.where(absent, overall, own) for own, overall in zip(spread, pooled)))
        if self.distribution == "poisson":
            logs = _poisson(values, spread, pooled, learned.settings.smoothing)
        else:
            logs = (_student if learned.settings.weighted else _gaussian)(values, spread, pooled)
        if learned.settings.weighted:
            logs -= logs.max(axis=0)
            np.maximum(logs, -STRONGEST_EVIDENCE, out=logs)
        return logs

    def describe(self, learned: Learned) -> list[dict[str, float]]:
        of = " of log" if self.distribution == "lognormal" else ""
        moments = (widen(moment, learned.width).tolist() for moment in learned.moments("moments").whole)
        return [
            {f"mean{of}": mean, f"deviation{of}": (squares / max(weight - 1, 1)) ** 0.5} if weight else {}
            for weight, mean, squares in zip(*moments)
        ]

    def gauge(self, column: Column) -> Floats:
        return column


def _variance(spread: Spread) -> Floats:
    # With a weight of one or less there is no sample variance; what spread there is stands in.
    return spread.squares / np.where(spread.weight > 1 + 1e-9, spread.weight - 1, spread.weight + TINY)


def _least_variance(pooled: Spread) -> float:
    """Under this, differences between classes are rounding."""
    return max((1e-12 * float(pooled.mean)) ** 2, LEAST_VARIANCE)


def _gaussian(values: Floats, spread: Spread, pooled: Spread) -> Floats:
    overall = float(_variance(pooled))
    if overall < _least_variance(pooled):
        return np.zeros((len(spread.mean), len(values)))
    variance = np.maximum(_variance(spread), VARIANCE_FLOOR * overall)[:, None]
    logs = values - spread.mean[:, None]
    logs *= logs
    logs *= -0.5 / variance
    logs -= 0.5 * np.log(variance)
    return logs


def _student(values: Floats, spread: Spread, pooled: Spread) -> Floats:
    """Heavy tails, and one imagined event of the pooled variance in every class."""
    overall = float(pooled.squares / (pooled.weight + TINY))
    if overall < _least_variance(pooled):
        return np.zeros((len(spread.mean), len(values)))
    variance = ((spread.squares + overall) * (spread.weight + 2) / (spread.weight + 1) ** 2)[:, None]
    logs = values - spread.mean[:, None]
    logs *= logs
    logs *= 1 / (DEGREES_OF_FREEDOM * variance)
    logs += 1
    np.log(logs, out=logs)
    logs *= -(DEGREES_OF_FREEDOM + 1) / 2
    logs -= 0.5 * np.log(variance)
    return logs


def _poisson(values: Floats, spread: Spread, pooled: Spread, smoothing: float) -> Floats:
    total = spread.weight * spread.mean + smoothing * pooled.mean
    rate = (total / (spread.weight + smoothing + TINY))[:, None]
    logs: Floats = values * np.log(rate + TINY) - rate
    return logs


def _histogram(observed: Observed, learned: Learned) -> list[Floats]:
    """What the coarse bucket tells, then what the fine one adds to that."""
    coarse, table = observed.bag("coarse"), learned.counts("coarse")
    counts = table.lookup(coarse.keys, learned.width)
    if not learned.settings.weighted:
        return [coarse.pick(learned.laplace(counts, table.totals(learned.width), table.distinct) * counts.any(axis=0))]
    fine = observed.bag("fine")
    parents = np.empty(len(fine.keys), np.int64)
    parents[fine.ids] = coarse.ids
    lift = learned.lift("coarse", counts, PSEUDO_COUNT)
    fine_counts = learned.counts("fine").lookup(fine.keys, learned.width)
    extra = learned.lift("fine", fine_counts, PSEUDO_COUNT, lift.take(parents, axis=1))
    return [coarse.pick(np.log(lift)), fine.pick(np.log(extra))]
