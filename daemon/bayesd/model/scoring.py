"""From one tenant's events to their probabilities: each scorer gives its evidence, and Naive Bayes weighs it."""

import numpy as np
from msgspec import Struct

from bayesd.model.layout import Layout, Observed
from bayesd.model.naive_bayes import posterior
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Floats, Floats2, Ints, counting, filled, ones, zeros
from bayesd.numeric.compiled import unchecked
from bayesd.statistics.protocol import Evidence

_posterior = unchecked(posterior)


class Grouping(Struct):
    """How the columns' evidence is summed. A column's weight is its factor times its group's."""

    groups: Ints  # by column
    column_factors: Floats
    group_factors: Floats


class Scores(Struct):
    events: Ints  # their places among those that were observed
    evidence: Evidence
    probabilities: Floats2  # where the model knows nothing of an event, just how common each class is


def score(layout: Layout, tenant: TenantView, observed: Observed, events: Ints, grouping: Grouping) -> Scores:
    event_count = len(events)
    class_count = len(tenant.classes)
    group_factors = grouping.group_factors
    sums = np.zeros((event_count, len(group_factors), class_count))
    unknown_shares = filled((event_count, len(layout.features)), np.nan)
    is_known = np.zeros(event_count, np.bool_)
    evidence = Evidence(sums, grouping.groups, grouping.column_factors, is_known, unknown_shares)
    if class_count > 1:
        for scorer, own in observed.items():
            scorer.score(tenant.prepared(scorer), own, events, evidence)
    return Scores(events, evidence, _posterior(evidence, tenant.class_weights, group_factors))


def all_together(layout: Layout, tenant: TenantView) -> Grouping:
    """All that a prediction needs."""
    weights = column_weights(layout, tenant)
    return Grouping(zeros(len(weights)), weights, ones(1))


def by_weight(layout: Layout, tenant: TenantView) -> Grouping:
    """For the calibration, which learns the weights."""
    weighting = layout.weightings.for_size(tenant.events)
    return Grouping(weighting.of_columns, ones(len(layout.columns)), tenant.best_weights(weighting).by_weight)


def by_column(layout: Layout, tenant: TenantView) -> Grouping:
    """For explanations."""
    weights = column_weights(layout, tenant)
    return Grouping(counting(len(weights)), ones(len(weights)), weights)


def column_weights(layout: Layout, tenant: TenantView) -> Floats:
    return tenant.best_weights(layout.weightings.for_size(tenant.events)).by_column
