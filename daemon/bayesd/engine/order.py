"""A backlog that is sorted by label, as exports often are.

Scoring it in order would teach only that the newest class always wins. So trust isn't learned from its scores,
but from a sample of every class, held aside.
"""

import numpy as np

from bayesd.events.events import Events
from bayesd.model.arrays import rank_in_group
from bayesd.model.coded import Coded
from bayesd.model.model import Model

ORDER_MEMORY = 200
LEAST_MIXING = 0.1
FIRST_RETURNS = 3
HELD_ASIDE = 0.2  # of each class at most, so that the model without them is much the same
FEWEST_HELD = 15
REHEARSAL_GROWTH = 0.03
REHEARSAL_BATCH = 200


class LabelOrder:
    """Compares how often the label changes with how often it would if the events were shuffled."""

    def __init__(self) -> None:
        self._last: str | None = None
        self._changes = self._expected_changes = 0.0
        self._returns = 0
        self._met: set[str] = set()

    def is_mixed(self, model: Model, labels: Coded) -> bool:
        counts, codes = labels.counts(), labels.codes
        changes = np.count_nonzero(codes[1:] != codes[:-1]) + (labels.distinct[codes[0]] != self._last)
        self._last = labels.distinct[codes[-1]]
        if self._returns < FIRST_RETURNS:
            self._returns += changes - len(counts.keys() - self._met)
            self._met.update(counts)
        held = model.class_weights()
        per_weight = model.events / max(sum(held.values()), 1e-9)
        expected = sum(
            count * (1 - (held.get(label, 0) * per_weight + count) / (model.events + len(labels)))
            for label, count in counts.items()
        )
        keep = np.exp(-len(labels) / ORDER_MEMORY)
        self._changes = self._changes * keep + changes
        self._expected_changes = self._expected_changes * keep + expected
        has_mixed = self._returns >= FIRST_RETURNS or bool(model.trust.columns)
        return has_mixed and self._changes + 1 >= LEAST_MIXING * self._expected_changes


class HeldAside:
    """A uniform sample of each class, of the events since the stream was last mixed."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self.clear()

    def clear(self) -> None:
        self._events: Events | None = None
        self._draws = np.zeros(0)
        self.seen = self._seen_when_used = 0

    @property
    def worth(self) -> float:
        return self.seen * HELD_ASIDE

    def add(self, labeled: Events, size: int) -> Events | None:
        """Returns the sample, of about `size` events, whenever it has changed enough to be used again."""
        self.seen += len(labeled)
        events = self._events.followed_by(labeled) if self._events else labeled
        draws = np.append(self._draws, self._random.random(len(labeled)))
        names, classes = events.labels.distinct, events.labels.codes
        order = np.lexsort((draws, classes))
        rank = rank_in_group(classes[order])
        kept = np.sort(order[(rank < max(size // len(names), 1)) & (draws[order] < HELD_ASIDE)])
        self._events, self._draws = events.take(kept), draws[kept]
        grown = len(labeled) >= REHEARSAL_BATCH or self.seen >= self._seen_when_used * (1 + REHEARSAL_GROWTH)
        if len(names) < 2 or len(kept) < FEWEST_HELD or not grown:
            return None
        self._seen_when_used = self.seen
        return self._events
