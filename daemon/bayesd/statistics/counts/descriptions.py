"""For `model inspect`: each class's commonest values and most telling terms."""

from collections.abc import Callable, Iterator

import numpy as np

from bayesd.numeric.arrays import TINY, Floats, Floats2, Ints
from bayesd.statistics.counts.store import CountStore
from bayesd.statistics.counts.view import dense_counts

TERMS_DESCRIBED, VALUES_DESCRIBED = 10, 8
COUNTS_AT_ONCE = 1_000_000
LEAST_EVENTS = 3  # that a term must have come in, if any of its class's terms have

# From counts as [key, class] and the class totals, to the merit that keys are ranked by and the figure that is shown.
Measure = Callable[[Floats2, Floats], tuple[Floats2, Floats2]]


def blocks_of_counts(store: CountStore, table_id: int, class_count: int) -> Iterator[tuple[Ints, Floats2]]:
    """A whole table, some keys at a time, with their counts as [key, class]."""
    keys = store.keys(table_id)
    size = COUNTS_AT_ONCE // max(class_count, 1)
    for start in range(0, len(keys), size):
        block = keys[start : start + size]
        yield block, dense_counts(store.view(), block, class_count)


def commonest_values(store: CountStore, table_id: int, class_count: int, count: int) -> list[dict[str, float]]:
    """With their shares of the class."""
    return _leading(store, table_id, class_count, count, lambda counts, totals: (counts, counts / (totals + TINY)))


def telling_terms(store: CountStore, table_id: int, class_count: int) -> list[dict[str, float]]:
    """With their log odds against the other classes."""
    return _leading(store, table_id, class_count, TERMS_DESCRIBED, _how_telling)


def _leading(
    store: CountStore, table_id: int, class_count: int, count: int, measure: Measure
) -> list[dict[str, float]]:
    names = store.names(table_id)
    totals = store.totals(np.array([table_id]), class_count)[0]
    candidates: list[list[tuple[float, str, float]]] = [[] for _ in range(class_count)]
    for keys, counts in blocks_of_counts(store, table_id, class_count):
        merits, figures = measure(counts, totals)
        best_by_class = (-merits).argsort(axis=0, kind="stable")[:count].T
        for label, best in enumerate(best_by_class):
            for at in best[merits[best, label] > 0]:
                candidates[label].append((merits[at, label], names.get(keys[at], "?"), float(figures[at, label])))
    return [{name: figure for _, name, figure in sorted(own, reverse=True)[:count]} for own in candidates]


def _how_telling(counts: Floats2, totals: Floats) -> tuple[Floats2, Floats2]:
    """A term must be strong to outrank a common word, and common to outrank an accident."""
    shares = totals / (totals.sum() + TINY)
    overall = counts.sum(axis=1, keepdims=True)
    lift_here = (counts + 1) / (overall * shares + 1)
    lift_elsewhere = (overall - counts + 1) / (overall * (1 - shares) + 1)
    log_odds = np.log(lift_here / lift_elsewhere)
    merits = np.maximum(log_odds, 0) ** 2 * np.sqrt(counts)
    return np.where(counts >= LEAST_EVENTS, merits, 1e-6 * merits), log_odds
