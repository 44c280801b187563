"""From probabilities to the label that is published, or to an abstention."""

import math
from typing import NamedTuple

import numpy as np

from bayesd.config.schema import Decision
from bayesd.events.encode import ANSWERED, BELOW_MIN_PROBABILITY, NO_KNOWN_FEATURE, TOO_FEW_CLASSES
from bayesd.model.model import Model
from bayesd.numeric.arrays import Flags, Floats, Floats2, Ints, Ints2
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.ranking import rank_largest
from bayesd.statistics.protocol import NO_CLASS

ALWAYS = 2.0  # as a merit, beside probabilities
NEVER = -1.0
NO_THRESHOLD = -1.0


class Rule(NamedTuple):
    """The config's `decision`, for one list of classes."""

    named: Ints  # the classes that it names, as places in that list, or NO_CLASS
    extra_costs: Floats2  # [actual, predicted] among those: what a mistake costs beyond the usual 1
    threshold: float  # of the first, or NO_THRESHOLD
    min_probability: float


class Decider:
    def __init__(self, decision: Decision) -> None:
        self._named = _named(decision)
        extra_costs = cost_matrix(self._named, decision) - cost_matrix(self._named, Decision())
        threshold = next(iter(decision.threshold.values()), NO_THRESHOLD)
        self._rule = Rule(np.zeros(0, np.int64), extra_costs, float(threshold), float(decision.min_probability or 0))

    def rule(self, classes: list[str]) -> Rule:
        if not self._named:
            return self._rule
        named = np.array([classes.index(name) if name in classes else NO_CLASS for name in self._named])
        return Rule(named, *self._rule[1:])


@helper
def _merit(rule: Rule, probabilities: Floats, codes: Ints, index: int) -> float:
    """1 less the class's expected cost. Where every mistake costs 1, that is its probability."""
    merit: float = probabilities[index]
    for predicted in range(len(rule.named)):
        if rule.named[predicted] != codes[index]:
            continue
        if rule.threshold != NO_THRESHOLD:
            return ALWAYS if merit >= rule.threshold else NEVER
        for other in range(len(codes)):
            for actual in range(len(rule.named)):
                if rule.named[actual] == codes[other]:
                    merit -= probabilities[other] * rule.extra_costs[actual, predicted]
    return merit


@helper
def _choose(rule: Rule, probabilities: Floats, codes: Ints) -> int:
    """The class with the most merit."""
    best = 0
    most_merit = -math.inf
    for index in range(len(codes)):
        merit = _merit(rule, probabilities, codes, index)
        if merit > most_merit:
            best = index
            most_merit = merit
    return best


@kernel
def choose(rule: Rule, probabilities: Floats2) -> Ints:
    """For events of one tenant, whether or not they end in an abstention."""
    codes = np.arange(probabilities.shape[1])
    chosen = np.empty(len(probabilities), np.int64)
    for event in range(len(chosen)):
        chosen[event] = _choose(rule, probabilities[event], codes)
    return chosen


@kernel
def decide(
    rule: Rule, probabilities: Floats2, codes: Ints2, is_known: Flags, top: int, no_label: int
) -> tuple[Ints, Ints, Ints2, Floats2]:
    """Each event's label, its outcome, and its `top` most probable classes with their probabilities.

    It takes the columns of `Scored` and gives those of `Predictions`, where `no_label` stands for None.
    """
    event_count, width = probabilities.shape
    labels = np.empty(event_count, np.int64)
    outcomes = np.empty(event_count, np.int64)
    ranking = np.empty((event_count, min(top, width)), np.int64)
    chances = np.empty((event_count, min(top, width)), np.float64)
    for event in range(event_count):
        own_codes = codes[min(event, len(codes) - 1)]
        class_count = width
        while class_count and own_codes[class_count - 1] == NO_CLASS:
            class_count -= 1
        own = probabilities[event, :class_count]
        chosen = _choose(rule, own, own_codes[:class_count])
        if not is_known[event]:
            outcomes[event] = NO_KNOWN_FEATURE if class_count > 1 else TOO_FEW_CLASSES
        else:
            outcomes[event] = BELOW_MIN_PROBABILITY if own[chosen] < rule.min_probability else ANSWERED
        labels[event] = own_codes[chosen] if outcomes[event] == ANSWERED else no_label

        rank_largest(own, ranking[event], chances[event])
        for rank in range(ranking.shape[1]):
            ranking[event, rank] = own_codes[ranking[event, rank]] if rank < class_count else no_label
    return labels, outcomes, ranking, chances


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
