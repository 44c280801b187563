from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from bayesd.model.arrays import TINY, Floats
from bayesd.model.coded import Coded
from bayesd.model.features.base import Evidence, Feature, Learned, Observed
from bayesd.model.hashing import hash_strings
from bayesd.model.observations import Bag
from bayesd.model.settings import ModelSettings
from bayesd.model.values import Misfits, read_coded, read_names

PSEUDO_COUNT = 0.25
VALUES_DESCRIBED = 8


class Choice(Feature):
    """One name in each event."""

    @property
    def limit(self) -> int:
        return 2

    def observe(self, column: Coded, settings: ModelSettings) -> Observed:
        return Observed({"values": self._bag(column)})

    def sources(self, settings: ModelSettings) -> dict[str, float]:
        return {"values": 1.0}

    def score(self, observed: Observed, learned: Learned) -> Evidence:
        bag, table = observed.bag("values"), learned.counts("values")
        counts = table.lookup(bag.keys, learned.width)
        seen = np.asarray(counts.any(axis=0))
        if learned.settings.weighted:
            logs = np.log(learned.lift("values", counts, PSEUDO_COUNT))
        else:
            logs = learned.laplace(counts, table.totals(learned.width), table.distinct) * seen
        known = bag.pick(seen.astype(np.float64))
        return Evidence([bag.pick(logs)], known > 0, np.where(bag.present, 1 - known, np.nan))

    def describe(self, learned: Learned) -> list[dict[str, float]]:
        table = learned.counts("values")
        keys = table.vocabulary()
        shares = table.lookup(keys, learned.width) / (table.totals(learned.width)[:, None] + TINY)
        names = table.names(keys)
        return [
            {names[at] or "?": float(row[at]) for at in (-row).argsort()[:VALUES_DESCRIBED] if row[at]}
            for row in shares
        ]

    def gauge(self, column: Coded) -> Floats:
        bag = self._bag(column)
        return np.where(bag.present, bag.pick(bag.keys.astype(np.float64)), np.nan)

    def _bag(self, column: Coded) -> Bag:
        names, ids = column.distinct, column.codes
        if not all(names):  # None and "" are missing
            real = np.array(list(map(bool, names)))
            names, ids = list(filter(None, names)), np.where(real, real.cumsum() - 1, -1).take(ids)
        present = ids >= 0
        rows = present.nonzero()[0]
        keys, first, places = np.unique(hash_strings(names), return_index=True, return_inverse=True)
        return Bag(keys, places.take(ids[rows]), rows, present, self.limit, lambda at: [names[i] for i in first[at]])


class Category(Choice):
    kind: Literal["category"]
    max_terms: int = Field(default=100_000, ge=2)

    @property
    def basis(self) -> str:
        return "category"

    @property
    def limit(self) -> int:
        return self.max_terms

    def read(self, values: Sequence[Any], misfits: Misfits) -> Coded:
        return read_coded(values, read_names, misfits)
