"""For each class of a cohort's one tenant, the figures that show a feature's distribution."""

import numpy as np

from bayesd.model.arrays import TINY, Floats
from bayesd.model.cohort import Cohort
from bayesd.model.layout import Layout, Slot

TERMS_DESCRIBED, VALUES_DESCRIBED = 10, 8
CELLS_AT_ONCE = 4_000_000
LEAST_EVENTS = 3  # that a term must have come in, if any of its class's terms have


def describe(cohort: Cohort, layout: Layout, feature: str) -> list[dict[str, float]]:
    for number in (spec for spec in layout.numbers if spec.slot[0] == feature):
        of = " of log" if number.logarithm else ""
        return [
            {f"mean{of}": mean, f"deviation{of}": (squares / max(weight - 1, 1)) ** 0.5} if weight else {}
            for weight, mean, squares in cohort.model.moments.pooled(cohort.rows, [number.slot], trimmed=False)[
                0, 0
            ].tolist()
        ]
    for terms in (spec for spec in layout.terms if spec.feature == feature):
        return _leading(cohort, terms.slots[0], TERMS_DESCRIBED, telling=True)
    slots = [spec.slot for spec in layout.choices if spec.slot[0] == feature]
    tables = [_leading(cohort, slot, VALUES_DESCRIBED // len(slots), telling=False) for slot in slots]
    return [{name: share for part in parts for name, share in part.items()} for parts in zip(*tables)]


def _leading(cohort: Cohort, slot: Slot, count: int, telling: bool) -> list[dict[str, float]]:
    """The commonest values with their shares, or the most telling terms with their log odds."""
    store = cohort.model.counts
    keys, totals = store.vocabulary(cohort.numbers, slot), store.totals(cohort.numbers, cohort.rows, [slot])[0, 0]
    found: list[list[tuple[float, str, float]]] = [[] for _ in totals]
    for first in range(0, len(keys.values), at_once := CELLS_AT_ONCE // cohort.width):
        some = keys.between(first, first + at_once)
        counts, names = np.zeros((len(some.values), cohort.width)), store.names(some)
        store.add_counts(some, counts)
        merits, figures = _telling(counts, totals) if telling else (counts, counts / (totals + TINY))
        for label, best in enumerate((-merits).argsort(axis=0, kind="stable")[:count].T):
            found[label] += ((merits[at, label], names[at] or "?", float(figures[at, label])) for at in best)
    return [{name: figure for merit, name, figure in sorted(own, reverse=True)[:count] if merit > 0} for own in found]


def _telling(counts: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """A term must be strong to outrank a common word, and common to outrank an accident."""
    shares, overall = totals / (totals.sum() + TINY), counts.sum(axis=1, keepdims=True)
    odds = np.log((counts + 1) / (overall * shares + 1) * (overall * (1 - shares) + 1) / (overall - counts + 1))
    return np.maximum(odds, 0) ** 2 * np.sqrt(counts) * np.where(counts >= LEAST_EVENTS, 1, 1e-6), odds
