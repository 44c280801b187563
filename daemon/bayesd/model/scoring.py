"""From one tenant's events to their probabilities: each scorer gives its evidence, and Naive Bayes weighs it."""

from typing import NamedTuple

import numpy as np

from bayesd.model.layout import Layout, Observed
from bayesd.model.naive_bayes import softmax, weighted_sum
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Floats, Floats2, Ints
from bayesd.statistics.protocol import Evidence


class Scores(NamedTuple):
    events: Ints  # their places among those that were observed
    evidence: Evidence
    weights: Floats  # by column
    log_odds: Floats2  # [event, class], up to a constant for each event
    probabilities: Floats2  # where the model knows nothing of an event, just how common each class is


def score(layout: Layout, tenant: TenantView, observed: Observed, events: Ints) -> Scores:
    class_count = len(tenant.classes)
    evidence = Evidence(
        values=np.zeros((len(events), len(layout.columns), class_count)),
        is_known=np.zeros(len(events), bool),
        unknown_shares=np.full((len(events), len(layout.features)), np.nan),
    )
    prior = tenant.class_weights / tenant.class_weights.sum()
    evidence.values[:, 0] = np.log(prior)
    if class_count > 1:
        for scorer, own in observed.items():
            scorer.score(tenant.prepared(scorer), own, events, evidence)

    weights = column_weights(layout, tenant)
    log_odds = weighted_sum(evidence.values, weights)
    probabilities = softmax(log_odds)
    probabilities[~evidence.is_known] = prior
    return Scores(events, evidence, weights, log_odds, probabilities)


def column_weights(layout: Layout, tenant: TenantView) -> Floats:
    weighting = layout.weightings.for_size(tenant.events)
    if not layout.weightings.are_learned:
        return weighting.initial[weighting.of_columns]
    return tenant.column_weights(weighting)
