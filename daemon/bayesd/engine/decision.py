import numpy as np

from bayesd.config.schema import Decision
from bayesd.model.arrays import Floats, Ints
from bayesd.model.classifier import Scores
from bayesd.model.coded import Coded

ABSTENTIONS = ("too_few_classes", "no_known_feature", "below_min_probability")  # the first that applies is given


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


def decide(scores: Scores, decision: Decision) -> tuple[Ints, Coded, Coded]:
    """Each event's chosen class, its label or None, and the reason for a None."""
    events = np.arange(len(scores.known))
    too_few = np.full(len(events), len(scores.classes) < 2)
    chosen, unsure = np.zeros_like(events), too_few
    if len(scores.classes) > 1:
        chosen = choose(scores.classes, scores.probabilities, decision)
        if decision.min_probability:
            unsure = scores.probabilities[chosen, events] < decision.min_probability
    reasons = np.where(too_few, 1, np.where(scores.known, 3 * unsure, 2))
    labels = np.where(reasons, 0, chosen + 1)
    return chosen, Coded.picked([None, *scores.classes], labels), Coded.picked([None, *ABSTENTIONS], reasons)


def rank(probabilities: Floats, top: int) -> tuple[Ints, Floats]:
    """Each event's `top` classes and their probabilities, as [event, rank], the most probable first."""
    classes, events = map(np.arange, probabilities.shape)
    # numpy sorts much faster than it argsorts, so each class's number takes the place of its probability's last bits.
    last_bits = (1 << len(classes).bit_length()) - 1
    keys = np.bitwise_or(probabilities.T.view(np.int64), last_bits, order="C")
    np.subtract(classes, keys, out=keys)
    keys.sort(axis=1)
    ranking = keys[:, :top] + last_bits & last_bits
    # Two that differ only in those bits are tied, and are listed alike.
    return ranking, np.minimum.accumulate(probabilities[ranking.T, events]).T
