"""Splits a prediction's log odds against the runner-up into the prior, the strongest reasons and the rest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesd.model.arrays import Floats, Ints, rank_in_group
from bayesd.model.observations import Speller
from bayesd.model.scorer import Scores

NEGLIGIBLE = 1e-12


def explain(scores: Scores, chosen: Ints, count: int) -> list[dict[str, Any] | None]:
    size = len(chosen)
    if len(scores.classes) < 2:
        return [None] * size
    events = np.arange(size)
    others = scores.log_odds.copy()
    others[chosen, events] = -np.inf
    runner_up = others.argmax(axis=0)
    margins = scores.log_odds[chosen, events] - scores.log_odds[runner_up, events]
    priors = scores.coefficients[0] * np.log(scores.prior[chosen] / scores.prior[runner_up])

    groups = list(_contributions(scores, scores.positions[chosen], scores.positions[runner_up]))
    rows, values = (np.concatenate([group[part] for group in groups]) for part in (1, 2))
    strongest = _strongest(rows, np.abs(values), count)
    reasons: list[Any] = [None] * len(strongest)
    start = 0
    for feature, group_rows, _, spell in groups:
        places = ((strongest >= start) & (strongest < start + len(group_rows))).nonzero()[0]
        log_odds = values[strongest[places]].tolist()
        if spell:
            for place, term, value in zip(places.tolist(), spell(strongest[places] - start), log_odds):
                reasons[place] = {"feature": feature, "term": term, "log_odds": value}
        else:
            for place, value in zip(places.tolist(), log_odds):
                reasons[place] = {"feature": feature, "log_odds": value}
        start += len(group_rows)

    bounds = rows[strongest].searchsorted(np.arange(size + 1)).tolist()
    remainders = margins - priors - np.bincount(rows[strongest], values[strongest], size)
    figures = zip(chosen.tolist(), runner_up.tolist(), margins.tolist(), priors.tolist(), remainders.tolist())
    return [
        {
            "for": scores.classes[winner],
            "against": scores.classes[rival],
            "margin": margin,
            "prior": prior,
            "reasons": reasons[bounds[row] : bounds[row + 1]],
            "remainder": remainder,
        }
        if scores.known[row]
        else None
        for row, (winner, rival, margin, prior, remainder) in enumerate(figures)
    ]


def _contributions(scores: Scores, winner: Ints, runner_up: Ints) -> Iterator[tuple[str, Ints, Floats, Speller | None]]:
    events = np.arange(len(winner))
    first = 1
    for name, evidence in scores.evidence.items():
        weights = scores.coefficients[first : first + len(evidence.columns)]
        first += len(weights)
        if evidence.by_term:
            for credits in evidence.by_term(weights, winner, runner_up):
                yield name, *credits
        else:
            margins = [column[winner, events] - column[runner_up, events] for column in evidence.columns]
            yield name, events, weights @ np.array(margins), None


def _strongest(rows: Ints, strengths: Floats, count: int) -> Ints:
    """Each event's `count` strongest entries, by event and then by strength."""
    order = np.lexsort((-strengths, rows))
    return order[(rank_in_group(rows[order]) < count) & (strengths[order] > NEGLIGIBLE)]
