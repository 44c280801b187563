import numpy as np

from bayesd.config.schema import Decision
from bayesd.model.arrays import Ints, Objects, objects
from bayesd.model.classifier import Scores

TOO_FEW_CLASSES = "too_few_classes"
NO_KNOWN_FEATURE = "no_known_feature"
BELOW_MIN_PROBABILITY = "below_min_probability"
ABSTENTIONS = (TOO_FEW_CLASSES, NO_KNOWN_FEATURE, BELOW_MIN_PROBABILITY)


def choose(classes: list[str], probabilities: np.ndarray, decision: Decision) -> Ints:
    """Each event's class, by the threshold or the least expected cost, or else the most probable."""
    if decision.costs:
        return np.asarray((cost_matrix(classes, decision).T @ probabilities).argmin(axis=0))
    merits = probabilities
    for name, threshold in decision.threshold.items():
        if name in classes:
            merits = probabilities.copy()
            merits[classes.index(name)] = np.where(probabilities[classes.index(name)] >= threshold, 2, -1)
    return np.asarray(merits.argmax(axis=0))


def cost_matrix(classes: list[str], decision: Decision) -> np.ndarray:
    """[actual, predicted]. A mistake that the config doesn't price costs 1."""
    costs = 1 - np.eye(len(classes))
    for actual, row in decision.costs.items():
        for predicted, cost in row.items():
            if actual in classes and predicted in classes:
                costs[classes.index(actual), classes.index(predicted)] = cost
    return costs


def decide(scores: Scores, decision: Decision) -> tuple[Ints, Objects, Objects]:
    """Each event's chosen class, its label or None, and the reason for a None."""
    size = len(scores.known)
    reasons = np.empty(size, object)
    if len(scores.classes) < 2:
        reasons[:] = TOO_FEW_CLASSES
        return np.zeros(size, np.int64), np.empty(size, object), reasons
    chosen = choose(scores.classes, scores.probabilities, decision)
    if decision.min_probability:
        reasons[scores.probabilities[chosen, np.arange(size)] < decision.min_probability] = BELOW_MIN_PROBABILITY
    reasons[~scores.known] = NO_KNOWN_FEATURE
    labels = objects(scores.classes).take(chosen)
    labels[reasons.astype(bool)] = None
    return chosen, labels, reasons
