"""A batch's values for one table, in the form that both scoring and learning read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesd.model.arrays import Flags, Floats, Ints, factorize, sum_by
from bayesd.model.counts import Counts, CountTable
from bayesd.model.moments import Moments

LONGEST_NAME = 100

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
    once: bool = False  # learn a key once per event, however often it occurs

    @cached_property
    def matrix(self) -> Any:
        """Sparse [event, key] counts."""
        amounts = np.ones(len(self.ids)) if self.amounts is None else self.amounts
        return sparse.coo_array((amounts, (self.rows, self.ids)), shape=(len(self.present), len(self.keys)))

    @cached_property
    def presence(self) -> Any:
        """Sparse [event, key] ones."""
        places = self.rows.astype(np.int32), self.ids.astype(np.int32)
        flags = sparse.coo_array((np.ones(len(self.ids), bool), places), shape=(len(self.present), len(self.keys)))
        matrix = flags.tocsc()  # a counting sort, which merges repeats
        matrix.data = np.ones(matrix.nnz)
        return matrix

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
        if self.once:
            rows, ids = self.presence.indices, np.arange(len(self.keys)).repeat(np.diff(self.presence.indptr))
        else:
            rows, ids = self.rows, self.ids
        amounts = events.weights.take(rows)
        if self.amounts is not None and not self.once:
            amounts *= self.amounts
        cells, positions = factorize(ids * events.width + events.labels.take(rows))
        key_rows, classes = np.divmod(cells, events.width)
        values = sum_by(positions, amounts, len(cells))
        having = sum_by(events.labels, events.weights * self.present, events.width)
        named, names = np.zeros(0, np.int64), []
        if self.spell and len(named := table.lacks_name(self.keys).nonzero()[0]):
            names = [name[:LONGEST_NAME] for name in self.spell(named)]
        return Counts(self.keys, key_rows, classes, values, having, named, names, self.limit)
