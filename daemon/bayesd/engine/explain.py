"""Splits a prediction's log odds against the runner-up into the prior, the strongest reasons and the rest."""

from typing import Any

import numpy as np

from bayesd.engine.decision import first_largest
from bayesd.kernels.likelihoods import largest
from bayesd.model.arrays import Floats, Ints
from bayesd.model.scorer import Scores
from bayesd.model.scorers.base import Credits

NEGLIGIBLE = 1e-12


def explain(scores: Scores, chosen: Ints, count: int) -> list[dict[str, Any] | None]:
    size, weighing = len(chosen), scores.weighing
    if not scores.known.any():
        return [None] * size
    events, others = np.arange(size), scores.log_odds.copy()
    others[events, chosen] = -np.inf
    rivals = first_largest(others)
    margins = scores.log_odds[events, chosen] - scores.log_odds[events, rivals]
    members, log_prior = scores.members.of, weighing.log_prior
    priors = weighing.coefficients[members, 0] * (log_prior[members, chosen] - log_prior[members, rivals])
    by_term = [credits for each in scores.evidence if (credits := each.credits(weighing.coefficients, chosen, rivals))]

    owners = [owner for owner in dict.fromkeys(weighing.owners[1:]) if all(owner != each.feature for each in by_term)]
    by_owner = _by_owner(scores, owners, chosen, rivals)
    # Each source's strongest for each event, and then the strongest of those.
    sources = [
        (by_owner.reshape(-1), np.arange(size + 1) * len(owners)),
        *((each.values, each.starts) for each in by_term),
    ]
    spots = [_strongest(values, starts, count) for values, starts in sources]
    values = np.hstack([np.append(each[0], 0).take(at) for each, at in zip(sources, spots)]).reshape(-1)
    best = _strongest(values, np.arange(size + 1) * count * len(sources), count)
    best = best[best >= 0]
    rows = best // (count * len(sources))
    source = best // count % len(sources)
    spot = np.hstack(spots).reshape(-1)[best]

    reasons = np.empty(len(best), object)
    for number, credits in enumerate([None, *by_term]):
        own = (source == number).nonzero()[0]
        reasons[own] = _reasons(credits, owners, spot[own], values[best[own]])
    bounds, listed = rows.searchsorted(np.arange(size + 1)).tolist(), reasons.tolist()
    remainders = margins - priors - np.bincount(rows, values[best], size)
    figures = zip(
        scores.codes(chosen).tolist(),
        scores.codes(rivals).tolist(),
        margins.tolist(),
        priors.tolist(),
        remainders.tolist(),
        scores.known.tolist(),
    )
    return [
        {
            "for": scores.cohort.labels[winner],
            "against": scores.cohort.labels[rival],
            "margin": margin,
            "prior": prior,
            "reasons": listed[bounds[row] : bounds[row + 1]],
            "remainder": remainder,
        }
        if known
        else None
        for row, (winner, rival, margin, prior, remainder, known) in enumerate(figures)
    ]


def _by_owner(scores: Scores, owners: list[str], chosen: Ints, rivals: Ints) -> Floats:
    """[event, owner]: the margin that each feature, pair or group gives."""
    if not owners:
        return np.zeros((len(chosen), 0))
    events, places = np.arange(len(chosen)), {owner: place for place, owner in enumerate(owners)}
    targets = np.array([places.get(owner, len(owners)) for owner in scores.weighing.owners])
    summed = scores.summed(events, scores.weighing.coefficients, targets, len(owners) + 1)[:, :-1]
    return np.ascontiguousarray(summed[events, :, chosen] - summed[events, :, rivals])


def _strongest(values: Floats, starts: Ints, count: int) -> Ints:
    """[segment, rank]: places in `values`, or -1."""
    places, strengths = np.empty((len(starts) - 1, count), np.int64), np.empty((len(starts) - 1, count))
    largest(np.abs(values), starts, places, strengths)
    return np.where(strengths > NEGLIGIBLE, places + starts[:-1, None], -1)


def _reasons(credits: Credits | None, owners: list[str], spots: Ints, values: Floats) -> list[dict[str, Any]]:
    if credits:
        terms = zip(credits.spell(spots), values.tolist())
        return [{"feature": credits.feature, "term": term, "log_odds": value} for term, value in terms]
    return [
        {"feature": owners[spot % len(owners)], "log_odds": value}
        for spot, value in zip(spots.tolist(), values.tolist())
    ]
