"""A batch is learned in steps, so that a young model learns from a large batch as it would from a trickle."""

import numpy as np

from bayesd.events.events import Events
from bayesd.kernels.steps import SHORTEST_STEP, number_steps
from bayesd.model import forgetting
from bayesd.model.arrays import Floats, Ints
from bayesd.model.model import Model
from bayesd.model.settings import Span


def in_steps(model: Model, events: Events, half_life: Span | None) -> list[Events]:
    """In a step, the labeled events are learned and then the others are predicted."""
    labeled, names, tenants = events.labeled, events.tenants.distinct, events.tenants.codes
    asked_at = _asked_at(events)
    if asked_at is None and np.count_nonzero(labeled) <= SHORTEST_STEP:
        return [events]
    held, times = model.events_held(names), [model.tenant(name).time for name in names]
    (room, last), steps = np.full((2, len(names)), -1), np.empty(len(events), np.int64)
    asked_at = np.full(len(events), -1) if asked_at is None else asked_at
    number_steps(tenants, labeled, asked_at, _halvings(events, np.array(times), half_life), held, room, last, steps)
    if not last.any():
        return [events]
    # Every tenant's last step is the batch's last, so that most tenants' deltas are never read back.
    steps += (last.max() - last).take(tenants)
    return list(map(events.take, np.split(steps.argsort(kind="stable"), np.bincount(steps).cumsum()[:-1])))


def _asked_at(events: Events) -> Ints | None:
    """For each labeled event, the last unlabeled one before it with its id, or -1. No prediction sees its own label."""
    labeled = events.labeled
    if not labeled.any() or labeled.all() or set(events.ids[labeled]).isdisjoint(events.ids[~labeled]):
        return None
    asked: dict[tuple[int, str], int] = {}
    asked_at = np.full(len(events), -1)
    for row, (event, has_label) in enumerate(
        zip(zip(events.tenants.codes.tolist(), events.ids.tolist()), labeled.tolist())
    ):
        if has_label:
            asked_at[row] = asked.pop(event, -1)
        else:
            asked[event] = row
    return asked_at


def _halvings(events: Events, times: Floats, half_life: Span | None) -> Floats:
    """How often each labeled event halves its tenant's model, whose clocks stand at `times`."""
    halvings = np.full(len(events), forgetting.halvings(half_life, 1, 0))
    if half_life and half_life.unit == "seconds":
        rows = events.labeled.nonzero()[0]
        rows = rows[events.tenants.codes[rows].argsort(kind="stable")]
        tenants = events.tenants.codes[rows]
        passed = np.maximum(events.times[rows] - times[tenants], 0) / half_life.length
        apart = tenants * (passed.max(initial=0) + 1)  # so that the running maximum begins again with each tenant
        reached = np.maximum.accumulate(passed + apart) - apart
        halvings[rows] = np.where(np.diff(tenants, prepend=-1), reached, np.diff(reached, prepend=0))
    return halvings
