"""From probabilities to the label that is published, or to an abstention."""

from typing import NamedTuple

import numpy as np

from bayesd.config.schema import Decision
from bayesd.engine.scored import Scored
from bayesd.model.model import Model
from bayesd.numeric.arrays import Floats2, Ints, Ints2
from bayesd.numeric.coded import Coded
from bayesd.statistics.protocol import NO_CLASS

ABSTENTIONS = ("too_few_classes", "no_known_feature", "below_min_probability")  # the first that applies is given
ANSWERED, TOO_FEW_CLASSES, NO_KNOWN_FEATURE, BELOW_MIN_PROBABILITY = range(4)
ALWAYS = 2.0  # as a merit, beside probabilities
NEVER = -1.0


class Decided(NamedTuple):
    labels: Coded  # None for an abstention
    reasons: Coded  # for an abstention, and otherwise None


def decide(scored: Scored, decision: Decision) -> Decided:
    chosen = choose(scored.probabilities, scored.classes, scored.codes, decision)
    reasons = np.zeros(len(chosen), np.int64)
    if decision.min_probability:
        chosen_probabilities = scored.probabilities[np.arange(len(chosen)), chosen]
        reasons[chosen_probabilities < decision.min_probability] = BELOW_MIN_PROBABILITY
    if not scored.is_known.all():
        has_choice = np.count_nonzero(scored.codes != NO_CLASS, axis=1) > 1
        reasons = np.where(scored.is_known, reasons, np.where(has_choice, NO_KNOWN_FEATURE, TOO_FEW_CLASSES))
    label_codes = np.where(reasons == ANSWERED, scored.codes_of(chosen[:, None])[:, 0] + 1, 0).astype(np.int64)
    return Decided(Coded.picked([None, *scored.classes], label_codes), Coded.picked([None, *ABSTENTIONS], reasons))


def choose(probabilities: Floats2, classes: list[str], codes: Ints2, decision: Decision) -> Ints:
    """Each event's class: by the threshold or the least expected cost, or else the most probable.

    The arguments are as in `Scored`.
    """
    named = [name for name in _named(decision) if name in classes]
    if not named:
        most_probable: Ints = probabilities.argmax(axis=1)
        return most_probable
    is_named = [np.broadcast_to(codes == classes.index(name), probabilities.shape) for name in named]
    named_probabilities = np.column_stack([(probabilities * is_own).sum(axis=1) for is_own in is_named])
    if decision.costs:
        # A class's merit is 1 less its expected cost. Where every mistake costs 1, that is its probability.
        extra_costs = cost_matrix(named, decision) - cost_matrix(named, Decision())
        named_merits = named_probabilities - named_probabilities @ extra_costs
    else:
        named_merits = np.where(named_probabilities >= decision.threshold[named[0]], ALWAYS, NEVER)
    merits = np.where(codes == NO_CLASS, -np.inf, probabilities)
    for is_own, own_merits in zip(is_named, named_merits.T):
        merits = np.where(is_own, own_merits[:, None], merits)
    best: Ints = merits.argmax(axis=1)
    return best


def cost_matrix(classes: list[str], decision: Decision) -> Floats2:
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
    unknown = [name for name in _named(decision) if not any(name in tenant.class_indexes for tenant in tenants)]
    if unknown and model.classes > 1:
        names = ", ".join(map(repr, sorted(unknown)))
        return f"decision names {names}, but the model has no such class. Check the spelling."
    return None


def _named(decision: Decision) -> list[str]:
    costed = (name for row in decision.costs.values() for name in row)
    return list(dict.fromkeys([*decision.threshold, *decision.costs, *costed]))
