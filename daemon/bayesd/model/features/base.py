from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesd.model.arrays import TINY, Column, Floats, Ints
from bayesd.model.counts import CountTable
from bayesd.model.delta import Slot
from bayesd.model.model import Model
from bayesd.model.moments import MomentTable
from bayesd.model.observations import Bag, Numbers, Speller
from bayesd.model.settings import ModelSettings, Section
from bayesd.model.values import Misfits

LEAST_SMOOTHING = 1e-3

Values = Any  # one feature's column for a batch: an array, or `Coded`, as its kind reads it


@dataclass
class Learned:
    """What a model holds about one feature."""

    model: Model
    feature: str
    basis: str
    settings: ModelSettings

    @property
    def width(self) -> int:
        return len(self.model.classes)

    def slot(self, table: str) -> Slot:
        return self.feature, self.basis, table

    def counts(self, table: str) -> CountTable:
        return self.model.counts.get(self.slot(table)) or CountTable()

    def moments(self, table: str) -> MomentTable:
        return self.model.moments.get(self.slot(table)) or MomentTable()

    def lift(self, table: str, counts: Floats, pseudo_count: float, usual: Floats | float = 1.0) -> Floats:
        """How much more often each key came with each class than if it told nothing, as [class, key].

        Unseen keys, and classes that never had the feature, come out at exactly 1.
        """
        totals = self.counts(table).totals(self.width)
        expected = (totals / max(totals.sum(), TINY))[:, None] * counts.sum(axis=0) * usual
        pseudo_count *= max(self.settings.smoothing, LEAST_SMOOTHING)
        lift: Floats = (counts + pseudo_count) / (expected + pseudo_count)
        return lift

    def laplace(self, counts: Floats, totals: Floats, distinct: int) -> Floats:
        """The textbook estimate of log P(key | class), as [class, key]; zero for unseen keys."""
        smoothing = max(self.settings.smoothing, TINY)
        logs: Floats = np.log(counts + smoothing)
        logs -= np.log(totals + smoothing * max(distinct, 1))[:, None]
        return logs


class Credits(NamedTuple):
    """Log odds by term: event `rows[i]` owes `values[i]` to the term that `spell` gives for i."""

    rows: Ints
    values: Floats
    spell: Speller


@dataclass
class Observed:
    tables: dict[str, Bag | Numbers]

    def bag(self, table: str) -> Bag:
        bag = self.tables[table]
        assert isinstance(bag, Bag)
        return bag


@dataclass
class Evidence:
    columns: list[Floats]  # log-likelihoods as [class, event], up to a constant for each event
    known: Column  # by event, whether the model knows anything of its value
    unknown_share: Floats  # by event; NaN where the feature is missing
    # Splits the weighted columns' margin between two classes among terms: (weights, winner, runner-up).
    by_term: Callable[[Floats, Ints, Ints], list[Credits]] | None = None


class Feature(Section):
    path: str | None = None

    @property
    @abstractmethod
    def basis(self) -> str:
        """What is counted. Statistics of one basis can't be continued under another."""

    @abstractmethod
    def read(self, values: Sequence[Any], misfits: Misfits) -> Values:
        """Decoded JSON values to a column, which holds NaN or None where the feature is missing."""

    @abstractmethod
    def observe(self, column: Values, settings: ModelSettings) -> Observed: ...

    @abstractmethod
    def sources(self, settings: ModelSettings) -> dict[str, float]:
        """The columns of evidence that `score` gives, with the trust that each starts from."""

    @abstractmethod
    def score(self, observed: Observed, learned: Learned) -> Evidence: ...

    @abstractmethod
    def describe(self, learned: Learned) -> list[dict[str, float]]:
        """For each class, the figures that show its distribution."""

    @abstractmethod
    def gauge(self, column: Values) -> Floats:
        """One number for each event whose distribution moves when the feature's does; NaN where missing."""
