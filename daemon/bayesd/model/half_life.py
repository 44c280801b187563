"""The half-life: how much of an event is left, even if the half-life has been changed since it was learned.

    share left = 0.5 ^ (age / half-life)

The age is in seconds of event time, or in labeled events.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from bayesd.numeric.arrays import FADED_AWAY, Floats, Ints
from bayesd.settings import Span

MOST_PERIODS = 32


class Period(Struct, array_like=True, frozen=True):
    """From when a tenant had these events and this time, it faded by this half-life."""

    events: int
    time: float
    halvings: float  # in all earlier periods
    half_life: Span | None


NEVER_FADED = (Period(0, 0.0, 0.0, None),)


def halvings(half_life: Span | None, events: float, seconds: float) -> float:
    """How many half-lives pass in so many events and seconds."""
    if not half_life:
        return 0.0
    return (seconds if half_life.unit == "seconds" else events) / half_life.length


def fading(half_life: Span | None, events: int, seconds: float) -> tuple[float, float]:
    """When sums are followed by later ones, what each is multiplied by. The later ones may be of an earlier time."""
    passed = halvings(half_life, events, seconds)
    earlier = 0.5 ** max(passed, 0)
    later = 0.5 ** max(-passed, 0)
    return earlier, later if later >= FADED_AWAY else 0.0


def share_left(half_life: Span | None, events: Ints | int, seconds: Floats) -> Floats:
    """Of events that are so many labeled events, and so many seconds, old."""
    if not half_life:
        return np.ones(len(seconds))
    ages = seconds if half_life.unit == "seconds" else np.broadcast_to(events, seconds.shape)
    return 0.5 ** (np.maximum(ages, 0) / half_life.length)


def continued(periods: Sequence[Period], events: int, time: float, half_life: Span | None) -> Sequence[Period]:
    """With a new period, if the half-life differs from the last one's."""
    last = periods[-1]
    if half_life == last.half_life:
        return periods
    if not events:
        return [Period(0, 0.0, 0.0, half_life)]
    so_far = last.halvings + halvings(last.half_life, events - last.events, time - last.time)
    periods = [*periods, Period(events, time, so_far, half_life)]
    if len(periods) > MOST_PERIODS:  # replicas take turns during a rolling restart
        lengths = [end.events - start.events for start, end in pairwise(periods)]
        del periods[lengths.index(min(lengths[1:]), 1)]
    return periods


def share_left_since(periods: Sequence[Period], learned_at: Ints, times: Floats, events: int, now: float) -> Floats:
    """Of events that were their tenant's `learned_at`th, the share left when it has reached `events` and `now`."""
    last = periods[-1]
    halvings_now = last.halvings + halvings(last.half_life, events - last.events, max(now - last.time, 0))
    ends = [*periods[1:], Period(events, now, halvings_now, None)]
    starts = [period.events for period in periods]
    learned_in = np.maximum(np.searchsorted(starts, learned_at) - 1, 0)
    shares = np.ones(len(times))
    for number, (period, end) in enumerate(zip(periods, ends)):
        own = learned_in == number
        at_its_end = share_left(period.half_life, end.events - learned_at[own], end.time - times[own])
        shares[own] = at_its_end * 0.5 ** (halvings_now - end.halvings)
    return shares
