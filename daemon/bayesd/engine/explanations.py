"""Splits a prediction's log odds against the runner-up into the prior, the strongest reasons and the rest.

margin = Σ over columns of: weight × (evidence for the winner − evidence for the rival)
"""

from typing import Any

import numpy as np

from bayesd.engine.scored import Explanations
from bayesd.model.layout import Layout, Observed
from bayesd.model.scoring import Scores
from bayesd.model.tenant import TenantView
from bayesd.numeric.arrays import Floats2, Ints
from bayesd.numeric.ranking import largest_in_runs
from bayesd.statistics.protocol import Contest, Credits

NEGLIGIBLE = 1e-12  # in log odds

Reason = dict[str, Any]


def explain(
    layout: Layout, tenant: TenantView, observed: Observed, scores: Scores, winners: Ints, count: int
) -> Explanations:
    """With the `count` strongest reasons. An event that the model knows nothing of has no explanation."""
    if not scores.evidence.is_known.any():
        return [None] * len(winners)
    events = np.arange(len(winners))
    others = scores.log_odds.copy()
    others[events, winners] = -np.inf
    rivals = others.argmax(axis=1)
    margins = scores.log_odds[events, winners] - scores.log_odds[events, rivals]
    evidence = scores.evidence.values
    by_column = (evidence[events, :, winners] - evidence[events, :, rivals]) * scores.weights

    contest = Contest(scores.events, winners, rivals, scores.weights)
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
    return [each if is_known else None for each, is_known in zip(explanations, scores.evidence.is_known)]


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
