"""Cuts a batch, so that its working memory is bounded and a young model learns from it as it would from a trickle.

part    events whose features are read at once: as many as fit in PART_BYTES, in order of their tenants
step    events of one tenant in a part, which are scored by the same model and then learned together
block   events of a step whose evidence is held at once: as many as fit in BLOCK_BYTES
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from bayesd.events.events import Events
from bayesd.model.half_life import halvings
from bayesd.model.layout import Layout, Observed
from bayesd.model.model import Model
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Flags, Floats, Ints, counting
from bayesd.numeric.coded import Coded
from bayesd.numeric.compiled import kernel
from bayesd.settings import Span
from bayesd.statistics.protocol import Scorer

PART_BYTES = 64 << 20
BLOCK_BYTES = 16 << 20
CLASS_BYTES = 24  # for each class of an event, while its probabilities are gathered
FEW_CLASSES = 16  # tenants with up to this many can share a part
STEP_SHARE = 0.25  # of what the model holds, so that a step's scores come from much the same model
SHORTEST_STEP = 8
NEVER_ASKED = -1


class Part(Struct):
    events: Events
    observed: Observed
    by_tenant: list[tuple[str, Ints]]  # each tenant's name, and the places of its events


def split(
    events: Events, layout: Layout, model: Model, scorers: list[Scorer[Any, Any]] | None = None
) -> Iterator[Part]:
    """Each tenant's events stay in order. They are read by the layout's scorers, unless others are given."""
    count = len(events.rows)
    parts = _within_memory(events, layout, model) if count > 1 else [events] * count
    for some in parts:
        observed = {scorer: scorer.observe(some.features) for scorer in scorers or layout.scorers}
        yield Part(some, observed, _by_tenant(some.tenants))


def _by_tenant(tenants: Coded) -> list[tuple[str, Ints]]:
    places = counting(len(tenants.codes))
    if len(tenants.distinct) == 1:
        return [(tenants.distinct[0], places)]
    starts = np.diff(tenants.codes, prepend=-1).nonzero()[0]
    bounds = pairwise([*starts.tolist(), len(places)])
    return [(name, places[start:end]) for name, (start, end) in zip(tenants[starts].tolist(), bounds)]


def _within_memory(events: Events, layout: Layout, model: Model) -> Iterator[Events]:
    # A part's probabilities are padded to its widest tenant, so tenants with about as many classes go together.
    class_counts = np.array([len(model.tenant(name).classes) for name in events.tenants.distinct])
    class_counts += _label_counts(events)
    magnitudes = np.ceil(np.log2(np.maximum(class_counts, FEW_CLASSES))).astype(np.int64)[events.tenants.codes]
    sizes = CLASS_BYTES * 2**magnitudes + sum(scorer.working_bytes(events.features) for scorer in layout.scorers)
    if len(class_counts) == 1 and sizes.sum() <= PART_BYTES:
        yield events
        return
    order = np.lexsort((events.tenants.codes, magnitudes))
    is_full = np.diff(sizes[order].cumsum() // PART_BYTES) > 0
    is_wider = np.diff(magnitudes[order]) > 0
    for places in np.split(order, (is_full | is_wider).nonzero()[0] + 1):
        yield events.reordered(places)


def _label_counts(events: Events) -> Ints | int:
    """By tenant, how many classes these events could add."""
    label_count = len(events.labels.distinct)
    if len(events.tenants.distinct) == 1 or label_count <= 2:
        return label_count
    pairs = np.unique(events.tenants.codes * label_count + events.labels.codes)
    return np.bincount(pairs // label_count)


def blocks(events: Ints, layout: Layout, tenant: TenantView) -> list[Ints]:
    size = max(BLOCK_BYTES // (8 * len(layout.columns) * max(len(tenant.classes), 1)), 1)
    return [events] if len(events) <= size else [events[start : start + size] for start in range(0, len(events), size)]


def steps(events: Events, places: Ints, labeled_count: int, tenant: TenantView, half_life: Span | None) -> list[Ints]:
    """Cuts the places of one tenant's events."""
    if labeled_count == len(places) <= SHORTEST_STEP:
        return [places]
    is_labeled = events.labeled[places]
    asked_at = _asked_at(events.ids[places].tolist(), is_labeled)
    kept_shares = 0.5 ** _halvings(events.times[places], is_labeled, tenant.time, half_life)
    starts = _step_starts(is_labeled, asked_at, kept_shares, tenant.held_events).nonzero()[0].tolist()
    return [places[start:end] for start, end in pairwise([*starts, len(places)])]


def _asked_at(ids: list[str], is_labeled: Flags) -> Ints:
    """For each labeled event, the last unlabeled one before it that has its id."""
    asked_at = np.full(len(ids), NEVER_ASKED)
    if is_labeled.all() or len(set(ids)) == len(ids):
        return asked_at
    asked: dict[str, int] = {}
    for place, (event_id, has_label) in enumerate(zip(ids, is_labeled.tolist())):
        if has_label:
            asked_at[place] = asked.pop(event_id, NEVER_ASKED)
        else:
            asked[event_id] = place
    return asked_at


def _halvings(times: Floats, is_labeled: Flags, clock: float, half_life: Span | None) -> Floats:
    """How often each labeled event halves a model whose clock stands at `clock`."""
    if not half_life or half_life.unit == "events":
        return np.full(len(times), halvings(half_life, events=1, seconds=0))
    clocks = np.maximum.accumulate(np.append(clock, np.where(is_labeled, times, clock)))
    return np.diff(clocks) / half_life.length


@kernel
def _step_starts(is_labeled: Flags, asked_at: Ints, kept_shares: Floats, held_events: float) -> Flags:
    """A labeled event begins a step if the last is full, or predicts its id: no prediction may see its own label."""
    is_start = np.zeros(len(is_labeled), np.bool_)
    start = room = 0
    for event in range(len(is_labeled)):
        if event == 0 or (is_labeled[event] and (room == 0 or asked_at[event] >= start)):
            is_start[event] = True
            start = event
            room = max(int(held_events * STEP_SHARE), SHORTEST_STEP)
        if is_labeled[event]:
            held_events = held_events * kept_shares[event] + 1
            room -= 1
    return is_start
