"""Naive Bayes. If an event's features x₁ … xₙ are independent within each class, then by Bayes' rule

    log P(class | event) = log P(class) + Σ log P(xᵢ | class) + a constant

The prior and each term of that sum are *columns* of evidence, which the statistics work out. Real features aren't
independent, so each column also has a weight:

    score(class) = Σ weight[column] × evidence[column, class]
    P(class | event) = exp(score(class)) / Σ exp(score(c)) over all classes c

Under `method: textbook`, the columns are just those logarithms, and every weight is 1. Under `weighted`, the
calibration learns the weights, and the columns are variants that serve it better, such as the scaled lifts of
statistics/counts/term_evidence.py.

Manning, Raghavan and Schütze (2008), "Introduction to Information Retrieval", chapter 13.
Zaidi, Cerquides, Carman and Webb (2013), "Alleviating naive Bayes attribute independence assumption by attribute
weighting".

A fifth of all mail is spam. The word "cash" is in 60% of spam, and in 5% of the rest:

>>> cash = Evidence(
...     sums=np.log([[[0.6, 0.05]]]),
...     groups=np.array([0, 0]),
...     factors=np.array([1.0, 1.0]),
...     is_known=np.array([True]),
...     unknown_shares=np.zeros((1, 1)),
... )
>>> posterior(cash, np.array([20.0, 80.0]), np.array([1.0])).round(2).tolist()
[[0.75, 0.25]]
"""

import math

import numpy as np

from bayesd.numeric.arrays import Floats, Floats2
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.protocol import Evidence, add_evidence

PRIOR_COLUMN = 0


@helper
def _weighted_sum(sums: Floats2, weights: Floats, scores: Floats) -> None:
    """From one event's evidence as [group, class] to its scores."""
    for group in range(len(weights)):
        for label in range(len(scores)):
            scores[label] += weights[group] * sums[group, label]


@helper
def _softmax(scores: Floats) -> None:
    """In place. The highest score is taken from all, so that none overflows."""
    highest = -math.inf
    for score in scores:
        highest = max(highest, score)
    total = 0.0
    for label in range(len(scores)):
        scores[label] = math.exp(scores[label] - highest)
        total += scores[label]
    for label in range(len(scores)):
        scores[label] /= total


@kernel
def posterior(evidence: Evidence, class_weights: Floats, group_weights: Floats) -> Floats2:
    """Adds the prior to the evidence, and gives P as [event, class]. An event that is all unknown gets the prior."""
    event_count, _, class_count = evidence.sums.shape
    total_weight = 0.0
    for weight in class_weights:
        total_weight += weight
    log_prior = np.empty(class_count, np.float64)
    for label in range(class_count):
        log_prior[label] = math.log(class_weights[label] / total_weight)

    probabilities = np.zeros((event_count, class_count), np.float64)
    for event in range(event_count):
        add_evidence(evidence, event, PRIOR_COLUMN, log_prior, 1.0)
        if evidence.is_known[event]:
            _weighted_sum(evidence.sums[event], group_weights, probabilities[event])
            _softmax(probabilities[event])
        else:
            for label in range(class_count):
                probabilities[event, label] = class_weights[label] / total_weight
    return probabilities
