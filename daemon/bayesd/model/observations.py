"""A batch's values for one table, in the form that both scoring and learning read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesd.model.arrays import Flags, Floats, Ints, factorize, sum_by
from bayesd.model.counts import Counting, Counts, CountTable
from bayesd.model.moments import Moments

LONGEST_NAME = 100
MOST_TERMS = 1000  # that one event counts for, once capped
FULL_REPEATS = 10  # of one term; further ones count by their logarithm

Speller = Callable[[Ints], list[str]]


class Labeled(NamedTuple):
    """Each event's class, as a position below `width`, and its weight."""

    labels: Ints
    weights: Floats
    width: int


@dataclass
class Numbers:
    values: Floats  # zero where missing
    present: Flags

    def summarise(self, events: Labeled) -> Moments:
        return Moments.of(self.values, events.labels, events.weights * self.present, events.width)


@dataclass
class Bag:
    """Occurrences of keys in events: event `rows[i]` holds `keys[ids[i]]`."""

    keys: Ints
    ids: Ints
    rows: Ints
    present: Flags
    limit: int
    spell: Speller | None = None  # the text of the keys at some positions
    amounts: Floats | None = None  # of each occurrence, where it isn't 1
    counting: Counting = "occurrences"

    @cached_property
    def matrix(self) -> Any:
        """Sparse [event, key] counts."""
        amounts = np.ones(len(self.ids)) if self.amounts is None else self.amounts
        return sparse.coo_array((amounts, (self.rows, self.ids)), shape=(len(self.present), len(self.keys)))

    @cached_property
    def merged(self) -> Any:
        """The same by key, with each event's repeats summed."""
        return self.matrix.tocsc()

    @cached_property
    def presence(self) -> Any:
        """Sparse [event, key] ones."""
        merged = self.merged
        return sparse.csc_array((np.ones(merged.nnz), merged.indices, merged.indptr), shape=merged.shape)

    def with_only(self, kept: Flags) -> "Bag":
        """The other keys' occurrences stay, all under one of those keys."""
        kept = kept.copy()
        kept[stand_in := int(kept.argmin())] = True
        places = kept.cumsum() - 1
        ids = np.where(kept, places, places[stand_in]).take(self.ids)
        return Bag(self.keys[kept], ids, self.rows, self.present, self.limit, amounts=self.amounts)

    def pick(self, by_key: Floats) -> Floats:
        """[class, key] to [class, event], for a bag with at most one key in each event."""
        picked = by_key.take(self.ids, axis=-1)
        if len(self.ids) == len(self.present):
            return picked
        spread = np.zeros((*by_key.shape[:-1], len(self.present)))
        spread[..., self.rows] = picked
        return spread

    def summarise(self, events: Labeled, table: CountTable) -> Counts:
        """`table` is the one to be merged into: names that it has aren't sent again."""
        # A table goes on counting as it began, whatever the method is now.
        counting = table.counting or self.counting
        rows, ids, amounts = self.rows, self.ids, 1.0 if self.amounts is None else self.amounts
        if counting != "occurrences":
            rows, ids = self.merged.indices, np.arange(len(self.keys)).repeat(np.diff(self.merged.indptr))
            amounts = capped(rows, self.merged.data) if counting == "capped" else 1.0
        amounts = amounts * events.weights.take(rows)
        cells, positions = factorize(ids * events.width + events.labels.take(rows))
        key_rows, classes = np.divmod(cells, events.width)
        values = sum_by(positions, amounts, len(cells))
        having = sum_by(events.labels, events.weights * self.present, events.width)
        named, names = np.zeros(0, np.int64), []
        if self.spell and len(named := table.lacks_name(self.keys).nonzero()[0]):
            names = [name[:LONGEST_NAME] for name in self.spell(named)]
        return Counts(self.keys, key_rows, classes, values, having, named, names, self.limit, counting=counting)


def capped(rows: Ints, counts: Floats) -> Floats:
    """So that no one event outweighs many."""
    counts = counts * (MOST_TERMS / np.maximum(np.bincount(rows, counts), MOST_TERMS)).take(rows)
    return np.asarray(np.minimum(counts, FULL_REPEATS * (1 + np.log(np.maximum(counts / FULL_REPEATS, 1)))))
