"""The half-life: how much of an event is left, even if the half-life has been changed since it was learned."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from msgspec import Struct

from bayesd.model.arrays import Floats, Ints
from bayesd.model.settings import Span

MOST_PERIODS = 32


class Period(Struct, array_like=True, frozen=True):
    """From when the model had these events and this time, it faded by this half-life."""

    events: int
    time: float
    halvings: float  # in all earlier periods
    half_life: Span | None

    def halvings_at(self, events: int, time: float) -> float:
        return self.halvings + halvings(self.half_life, events - self.events, time - self.time)


def halvings(half_life: Span | None, events: float, seconds: float) -> float:
    if not half_life:
        return 0.0
    return (seconds if half_life.unit == "seconds" else events) / half_life.length


def remaining(half_life: Span | None, events: Ints, seconds: Floats) -> Floats:
    """The share left of events that are so many labeled events, and so many seconds, old."""
    if not half_life:
        return np.ones(len(events))
    return 0.5 ** ((seconds if half_life.unit == "seconds" else events) / half_life.length)


def continued(periods: Sequence[Period], events: int, time: float, half_life: Span | None) -> Sequence[Period]:
    """With a new period, if the half-life differs from the last one's."""
    last = periods[-1]
    if half_life == last.half_life:
        return periods
    if not events:
        return [Period(0, 0.0, 0.0, half_life)]
    periods = [*periods, Period(events, time, last.halvings_at(events, time), half_life)]
    if len(periods) > MOST_PERIODS:  # replicas take turns during a rolling restart
        del periods[min(range(1, MOST_PERIODS), key=lambda i: periods[i + 1].events - periods[i].events)]
    return periods


def remaining_since(periods: Sequence[Period], learned_at: Ints, times: Floats, events: Ints, now: Floats) -> Floats:
    """Of events that were their model's `learned_at`th, the share left when it has reached `events` and `now`."""
    last, shares = periods[-1], np.ones(len(times))
    places = np.maximum(np.searchsorted([period.events for period in periods], learned_at) - 1, 0)
    since_last = remaining(last.half_life, events - last.events, np.maximum(now - last.time, 0))
    for place, (period, end) in enumerate(zip_longest(periods, periods[1:])):
        at = places == place
        until = (end.events, end.time) if end else (events[at], now[at])
        ages = np.maximum(until[0] - learned_at[at], 0), np.maximum(until[1] - times[at], 0)
        later = since_last[at] * 0.5 ** (last.halvings - end.halvings) if end else 1
        shares[at] = remaining(period.half_life, *ages) * later
    return shares
