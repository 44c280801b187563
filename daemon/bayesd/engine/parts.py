"""Cuts events into parts that are scored at once: those of tenants that have about as many classes, and events."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bayesd.events.events import Events
from bayesd.model.arrays import Ints, runs
from bayesd.model.cohort import Members
from bayesd.model.model import Model
from bayesd.model.scorer import Observed, Scorer

SCORES_AT_ONCE = 500_000  # events times classes
EVIDENCE_AT_ONCE = 12_000_000  # the same, times columns
EVENTS_OF_MANY_TENANTS = 1500  # they share no keys, so a larger part would only overflow the CPU's cache
STATE_AT_ONCE = 2_000_000  # tenants times the size of their state


def most_events(scorer: Scorer, width: int) -> int:
    """That may be scored at once, among this many classes."""
    return max(min(SCORES_AT_ONCE, EVIDENCE_AT_ONCE // len(scorer.prior.columns)) // max(width, 2), 1)


def observe_in_parts(scorer: Scorer, model: Model, events: Events) -> Iterator[tuple[Events, Observed]]:
    """Each tenant's events stay in order."""
    for names, sizes, places in _parts(scorer, model, events):
        part = events if places is None else events.reordered(places)
        yield part, scorer.observe(model.cohort(names), Members.sized(sizes), part.features)


def _parts(scorer: Scorer, model: Model, events: Events) -> Iterator[tuple[list[str], Ints, Ints | None]]:
    """Each part's tenants, how many events each has, and those events' places unless they are all, in order."""
    names, codes = events.tenants.distinct, events.tenants.codes
    if len(names) == 1 and 0 < len(codes) <= most_events(scorer, len(model.tenant(names[0]).rows)):
        yield names, np.array([len(codes)]), None
        return
    sizes, widths = np.bincount(codes), np.array([len(model.tenant(name).rows) for name in names], np.int64)
    by_tenant, starts = codes.argsort(kind="stable"), sizes.cumsum() - sizes
    kinds = _magnitude(widths, 2) * 100 + _magnitude(sizes, 4)
    order = kinds.argsort(kind="stable")
    for alike in np.split(order, np.diff(kinds[order]).nonzero()[0] + 1) if len(codes) else ():
        width, longest = int(widths[alike].max()), int(sizes[alike].max())
        most = most_events(scorer, width)
        count = min(
            EVENTS_OF_MANY_TENANTS * len(alike) // sizes[alike].sum(),
            most // longest,
            STATE_AT_ONCE // scorer.state_size(width),
        )
        for some in np.array_split(alike, -(-len(alike) // max(count, 1))):
            places = by_tenant.take(runs(starts[some], sizes[some]))
            own = [names[at] for at in some.tolist()]
            if len(some) > 1:
                yield own, sizes[some], places
            for start, end in pairwise([*range(0, len(places), most), len(places)]) if len(some) == 1 else ():
                yield own, np.array([end - start]), places[start:end]


def _magnitude(counts: Ints, base: int) -> Ints:
    """Four or fewer are alike."""
    return np.asarray(np.ceil(np.log2(np.maximum(counts, 4)) / np.log2(base)), np.int64)
