from collections.abc import Collection

import numpy as np

from bayesd.config.schema import Decision
from bayesd.kernels.likelihoods import largest
from bayesd.model.arrays import Floats, Ints
from bayesd.model.coded import Coded
from bayesd.model.scorer import Scores

ABSTENTIONS = ("too_few_classes", "no_known_feature", "below_min_probability")  # the first that applies is given
ANSWERED, TOO_FEW_CLASSES, NO_KNOWN_FEATURE, BELOW_MIN_PROBABILITY = range(4)


def choose(classes: list[str], probabilities: Floats, decision: Decision) -> Ints:
    """Each event's class, by the threshold or the least expected cost, or else the most probable."""
    if decision.costs:
        return np.asarray((cost_matrix(classes, decision).T @ probabilities).argmin(axis=0))
    merits = probabilities
    for name, threshold in decision.threshold.items():
        if name in classes:
            merits = probabilities.copy()
            merits[classes.index(name)] = np.where(probabilities[classes.index(name)] >= threshold, 2, -1)
    return np.asarray(merits.argmax(axis=0))


def cost_matrix(classes: list[str], decision: Decision) -> Floats:
    """[actual, predicted]. A mistake that the config doesn't price costs 1."""
    costs = 1 - np.eye(len(classes))
    for actual, row in decision.costs.items():
        for predicted, cost in row.items():
            if actual in classes and predicted in classes:
                costs[classes.index(actual), classes.index(predicted)] = cost
    return costs


def unknown_classes(decision: Decision, classes: Collection[str]) -> str | None:
    """A warning, if a threshold or a cost can have no effect."""
    named = {*decision.threshold, *decision.costs, *(name for row in decision.costs.values() for name in row)}
    if unknown := sorted(named.difference(classes)):
        return f"decision names {', '.join(map(repr, unknown))}, but the model has no such class. Check the spelling."
    return None


def decide(scores: Scores, decision: Decision) -> tuple[Ints, Coded, Coded]:
    """Each event's chosen class, its label or None, and the reason for a None."""
    events = np.arange(len(scores.known))
    if len(scores.classes) < 2:
        chosen, reasons = np.zeros_like(events), np.full_like(events, TOO_FEW_CLASSES)
    else:
        chosen, reasons = choose(scores.classes, scores.probabilities, decision), np.full_like(events, ANSWERED)
        if decision.min_probability:
            reasons[scores.probabilities[chosen, events] < decision.min_probability] = BELOW_MIN_PROBABILITY
        reasons[~scores.known] = NO_KNOWN_FEATURE
    labels = np.where(reasons == ANSWERED, chosen + 1, 0)
    return chosen, Coded.picked([None, *scores.classes], labels), Coded.picked([None, *ABSTENTIONS], reasons)


def rank(probabilities: Floats, top: int) -> tuple[Ints, Floats]:
    """From [event, class], each event's `top` classes and their probabilities as [event, rank]."""
    size, width = probabilities.shape
    ranking, chances = np.empty((size, min(top, width)), np.int64), np.empty((size, min(top, width)))
    largest(probabilities.reshape(-1), np.arange(size + 1) * width, ranking, chances)
    return ranking, chances
