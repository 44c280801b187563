import numpy as np

from bayesd.config.schema import Decision
from bayesd.kernels.likelihoods import largest
from bayesd.model.arrays import TINY, Floats, Ints
from bayesd.model.coded import Coded
from bayesd.model.model import Model
from bayesd.model.scorer import Scores

ABSTENTIONS = ("too_few_classes", "no_known_feature", "below_min_probability")  # the first that applies is given
ANSWERED, TOO_FEW_CLASSES, NO_KNOWN_FEATURE, BELOW_MIN_PROBABILITY = range(4)


def choose(scores: Scores, decision: Decision) -> Ints:
    """Each event's class, by the threshold or the least expected cost, or else the most probable."""
    cohort, merits = scores.cohort, scores.probabilities
    if named := [name for name in _named(decision) if name in cohort.labels]:
        places = np.array([cohort.labels.index(name) for name in named])
        has = cohort.codes[:, None] == places[:, None]  # [member, named class, class]
        members, events = scores.members.of, np.arange(len(merits))[:, None]
        positions, is_held = has.argmax(axis=2)[members], has.any(axis=2)[members]
        chances, merits = merits[events, positions] * is_held, merits - ~scores.members.spread(cohort.live) / TINY
        if decision.costs:  # without any, a class's expected cost is 1 less its probability
            changed = chances - chances @ (cost_matrix(named, decision) - 1 + np.eye(len(named)))
        else:
            changed = np.where(chances >= decision.threshold[named[0]], 2.0, -1.0)
        merits[is_held.nonzero()[0], positions[is_held]] = changed[is_held]
    return first_largest(merits)


def first_largest(values: Floats) -> Ints:
    """By row. It is several times as fast as `argmax` on short rows."""
    return _largest(values, 1)[0][:, 0]


def cost_matrix(classes: list[str], decision: Decision) -> Floats:
    """[actual, predicted]. A mistake that the config doesn't price costs 1."""
    costs = 1 - np.eye(len(classes))
    for actual, row in decision.costs.items():
        for predicted, cost in row.items():
            if actual in classes and predicted in classes:
                costs[classes.index(actual), classes.index(predicted)] = cost
    return costs


def unknown_classes(decision: Decision, model: Model) -> str | None:
    """A warning, if a threshold or a cost can have no effect."""
    tenants = model.tenants.values()
    unknown = [name for name in _named(decision) if not any(name in tenant.positions for tenant in tenants)]
    if unknown and model.classes > 1:
        names = ", ".join(map(repr, sorted(unknown)))
        return f"decision names {names}, but the model has no such class. Check the spelling."
    return None


def decide(scores: Scores, decision: Decision) -> tuple[Ints, Coded, Coded]:
    """Each event's chosen class, its label or None, and the reason for a None."""
    chosen = choose(scores, decision)
    codes, reasons = scores.codes(chosen) + 1, np.zeros(len(chosen), np.int64)
    if decision.min_probability:
        reasons[scores.probabilities[np.arange(len(chosen)), chosen] < decision.min_probability] = BELOW_MIN_PROBABILITY
    if not scores.known.all():
        has_choice = scores.weighing.has_choice.take(scores.members.of[~scores.known])
        reasons[~scores.known] = np.where(has_choice, NO_KNOWN_FEATURE, TOO_FEW_CLASSES)
    codes[reasons != ANSWERED] = 0
    return chosen, Coded.picked([None, *scores.cohort.labels], codes), Coded.picked([None, *ABSTENTIONS], reasons)


def rank(scores: Scores, top: int) -> tuple[Ints, Floats]:
    """Each event's `top` classes, as places in the cohort's labels or -1, and their probabilities: [event, rank]."""
    merits = scores.probabilities
    if scores.weighing.offsets is not None:
        merits = merits + scores.members.spread(scores.weighing.offsets)
    positions, chances = _largest(merits, min(top, int(scores.cohort.widths.max())))
    return scores.codes(positions), chances


def _largest(values: Floats, top: int) -> tuple[Ints, Floats]:
    size, width = values.shape
    places, sizes = np.empty((size, top), np.int64), np.empty((size, top))
    if top:
        largest(values.reshape(-1), np.arange(0, values.size + 1, width), places, sizes)
    return places, sizes


def _named(decision: Decision) -> list[str]:
    costed = (name for row in decision.costs.values() for name in row)
    return list(dict.fromkeys([*decision.threshold, *decision.costs, *costed]))
