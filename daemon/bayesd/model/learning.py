"""From one tenant's labeled events to a delta: one that teaches them, or one that takes them back."""

from typing import NamedTuple

import numpy as np

from bayesd.model.delta import Delta
from bayesd.model.half_life import share_left, share_left_since
from bayesd.model.layout import Layout, Observed
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Floats, Ints, ones, sum_by
from bayesd.numeric.coded import Coded
from bayesd.statistics.protocol import Labeled


class LabeledEvents(NamedTuple):
    events: Ints  # their places among those that were observed, in order
    labels: Coded
    weights: Floats
    times: Floats


def teach(layout: Layout, tenant: TenantView, observed: Observed, labeled: LabeledEvents) -> Delta:
    count = len(labeled.events)
    newest = float(labeled.times[labeled.times.argmax()])  # for a few events, this is quicker than max()
    shares = ones(count)
    if half_life := layout.settings.half_life:
        shares = share_left(half_life, np.arange(count)[::-1], newest - labeled.times)
    delta = _summarise(layout, tenant, observed, labeled, shares)
    delta.events = count
    delta.time = newest
    delta.combined_since = 0 if layout.combines_features else count
    return delta


def take_back(
    layout: Layout, tenant: TenantView, observed: Observed, labeled: LabeledEvents, learned_at: Ints
) -> Delta:
    """Takes back what is left of events that were the tenant's `learned_at`th."""
    now = max(tenant.time, float(labeled.times.max()))
    shares = share_left_since(tenant.periods, learned_at, labeled.times, tenant.events, now)
    delta = _summarise(layout, tenant, observed, labeled, shares)
    delta.time = now
    delta.undo = True
    return delta


def _summarise(layout: Layout, tenant: TenantView, observed: Observed, given: LabeledEvents, shares: Floats) -> Delta:
    """`shares` is how much of each event the half-life has left."""
    # The classes are in the order that they were met, so that a batch numbers them as single events would.
    labels = given.labels.in_order_met()
    labeled = Labeled(given.events, labels.codes, given.weights * shares, len(labels.distinct))
    records = [scorer.summarise(own, labeled, tenant.store(scorer.record_type)) for scorer, own in observed.items()]
    return Delta(
        tenant.name,
        labels.distinct,
        sum_by(labeled.classes, labeled.weights, labeled.class_count),
        [record for record in records if record],
        held_events=float(shares.dot(given.weights > 0)),
        half_life=layout.settings.half_life,
    )
