"""Splits a prediction's log odds against the runner-up into the prior, the strongest reasons and the rest.

margin = Σ over columns of: weight × (evidence for the winner − evidence for the rival)
"""

import math
from typing import Any

import numpy as np

from bayesd.engine.scored import Explanations
from bayesd.model import scoring
from bayesd.model.layout import Layout, Observed
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Floats, Floats2, Floats3, Ints
from bayesd.numeric.compiled import kernel
from bayesd.numeric.ranking import largest_in_runs
from bayesd.statistics.protocol import Contest, Credits

NEGLIGIBLE = 1e-12  # in log odds

Reason = dict[str, Any]


def explain(
    layout: Layout, tenant: TenantView, observed: Observed, events: Ints, winners: Ints, count: int
) -> Explanations:
    """With the `count` strongest reasons. An event that the model knows nothing of has no explanation."""
    grouping = scoring.by_column(layout, tenant)
    weights = grouping.group_factors
    evidence = scoring.score(layout, tenant, observed, events, grouping).evidence
    if not evidence.is_known.any():
        return [None] * len(winners)
    by_column, rivals, margins = _against_runner_up(evidence.sums, weights, winners)

    contest = Contest(events, winners, rivals, weights)
    by_term = [scorer.credit_terms(tenant.prepared(scorer), own, contest) for scorer, own in observed.items()]
    credits = [each for each in by_term if each]
    candidates = [_term_reasons(each, count) for each in credits]
    candidates.append(_owner_reasons(layout, by_column, {each.feature for each in credits}, count))

    explanations: Explanations = []
    for winner, rival, margin, prior, *own in zip(
        winners, rivals, margins.tolist(), by_column[:, 0].tolist(), *candidates
    ):
        reasons = sorted((reason for some in own for reason in some), key=lambda reason: -abs(reason["log_odds"]))
        del reasons[count:]
        remainder = margin - prior - sum(reason["log_odds"] for reason in reasons)
        contestants = {"for": tenant.classes[winner], "against": tenant.classes[rival]}
        explanations.append(
            contestants | {"margin": margin, "prior": prior, "reasons": reasons, "remainder": remainder}
        )
    return [each if is_known else None for each, is_known in zip(explanations, evidence.is_known)]


@kernel
def _against_runner_up(evidence: Floats3, weights: Floats, winners: Ints) -> tuple[Floats2, Ints, Floats]:
    """From evidence as [event, column, class]: what each column adds to the margin, the rival, and that margin."""
    event_count, column_count, class_count = evidence.shape
    by_column = np.empty((event_count, column_count), np.float64)
    rivals = np.empty(event_count, np.int64)
    margins = np.empty(event_count, np.float64)
    for event, winner in enumerate(winners):
        margins[event] = math.inf
        for label in range(class_count):
            margin = 0.0
            for column in range(column_count):
                margin += weights[column] * (evidence[event, column, winner] - evidence[event, column, label])
            if label != winner and margin < margins[event]:
                rivals[event] = label
                margins[event] = margin
        for column in range(column_count):
            gap = evidence[event, column, winner] - evidence[event, column, rivals[event]]
            by_column[event, column] = weights[column] * gap
    return by_column, rivals, margins


def _term_reasons(credits: Credits, count: int) -> list[list[Reason]]:
    places, sizes = _strongest(credits.log_odds, credits.starts, count)
    terms = zip(credits.spell(places), credits.log_odds[places].tolist())
    return _by_event([{"feature": credits.feature, "term": term, "log_odds": value} for term, value in terms], sizes)


def _owner_reasons(layout: Layout, by_column: Floats2, left_out: set[str], count: int) -> list[list[Reason]]:
    """For each feature, pair or group, but for those whose terms are given one by one."""
    owners = {title: columns for title, columns in layout.columns_by_title.items() if title not in left_out}
    by_owner = np.zeros((len(by_column), len(owners)))
    for place, columns in enumerate(owners.values()):
        for column in columns:
            by_owner[:, place] += by_column[:, column]
    log_odds = by_owner.reshape(-1)
    places, sizes = _strongest(log_odds, np.arange(len(by_column) + 1) * len(owners), count)
    titles = list(owners)
    found = zip(places.tolist(), log_odds[places].tolist())
    return _by_event([{"feature": titles[place % len(titles)], "log_odds": value} for place, value in found], sizes)


def _strongest(log_odds: Floats2, starts: Ints, count: int) -> tuple[Ints, Ints]:
    """The places of each event's strongest in turn, and how many each event has."""
    places, strengths = largest_in_runs(np.abs(log_odds), starts, count)
    is_strong = strengths > NEGLIGIBLE
    return (places + starts[:-1, None])[is_strong], is_strong.sum(axis=1)


def _by_event(reasons: list[Reason], sizes: Ints) -> list[list[Reason]]:
    ends = sizes.cumsum().tolist()
    return [reasons[start:end] for start, end in zip([0, *ends], ends)]
