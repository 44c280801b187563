from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesd.kernels import likelihoods
from bayesd.model.arrays import Flags, Floats, Ids, Ints
from bayesd.model.bags import Labeled
from bayesd.model.delta import Delta
from bayesd.model.features.base import Values
from bayesd.model.layout import Rule
from bayesd.model.model import Model

MOST_COUNTS = 1 << 25  # keys times classes, in one look-up
RULES: dict[Rule, int] = {
    "lift": likelihoods.LIFT,
    "multinomial": likelihoods.LAPLACE,
    "complement": likelihoods.COMPLEMENT,
    "bernoulli": likelihoods.BERNOULLI,
}

Speller = Callable[[Ints], list[str]]


class Credits(NamedTuple):
    """A feature's log odds by term. Event i's are from `starts[i]` on, and `spell` gives the terms at some places."""

    feature: str
    starts: Ints
    values: Floats
    spell: Speller


class Evidence:
    """Log-likelihoods by class, up to a constant for each event. It no longer reads the model."""

    known: Flags | bool = False  # by event, whether the model knows anything of its values

    def add_to(self, out: Floats, events: Ints, coefficients: Floats, targets: Ints) -> None:
        """Adds each of its columns, times its coefficient, to `out[event, the column's target, class]`."""
        raise NotImplementedError

    def unknown_shares(self, first: int) -> dict[str, Floats]:
        """By feature, for the events from `first` on; NaN where it is missing."""
        return {}

    def credits(self, coefficients: Floats, winners: Ints, rivals: Ints) -> Credits | None:
        return None


class FeatureScorer(Protocol):
    def observe(self, model: Model, columns: Mapping[str, Values], numbers: Floats) -> Any:
        """`numbers` is [event, number]."""

    def score(self, model: Model, observed: Any) -> Evidence: ...

    def summarise(self, model: Model, observed: Any, events: Labeled, delta: Delta) -> None:
        """Adds its statistics to the delta."""


class Tables(NamedTuple):
    """What the ratios of some tables' keys are worked out from."""

    rules: Ints
    pseudo_counts: Floats
    totals: Floats
    vocabularies: Floats


class KeyLogs(NamedTuple):
    rows: Ids  # for each of a bag's keys; row 0 is zeros, for those that the model hasn't seen
    logs: Floats  # [row, class]
    tables: Ints  # by row
    seen: Flags  # by key

    def weighed(self, plain: Floats, decisive: Floats) -> Floats:
        weighed = np.empty(self.logs.shape)
        likelihoods.weigh(self.logs, self.tables, plain, decisive, weighed)
        return weighed


def key_logs(model: Model, keys: Ints, places: Ints, tables: Tables, parents: Ints | None = None) -> KeyLogs:
    """Works out each distinct key's logs once. `parents` lists earlier keys for each, up to a -1."""
    held, counts_of = model.counts.look_up(keys)
    held = np.concatenate(([0], held[: MOST_COUNTS // len(model.classes)])) if len(keys) else held
    counts = counts_of(held) if len(keys) else np.zeros((1, len(model.classes)))
    counts[0] = 0
    rows = np.zeros(len(keys) + 1, np.int32)
    rows[held[1:]] = np.arange(1, len(held))
    seen = (counts @ np.ones(counts.shape[1]) > 0).take(rows[:-1])
    of_rows = places.take(held) if len(keys) else np.zeros(1, np.int64)
    parent_rows = np.zeros((len(counts), 0), np.int64) if parents is None else rows.take(parents[held]).astype(np.int64)
    likelihoods.to_ratios(of_rows, parent_rows, *tables, counts, np.empty(counts.shape[1]))
    return KeyLogs(rows, np.log(counts, out=counts), of_rows, seen)
