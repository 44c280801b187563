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

>>> evidence = np.log([[[0.2, 0.8], [0.6, 0.05]]])
>>> scores = weighted_sum(evidence, np.array([1.0, 1.0]))
>>> softmax(scores).round(2).tolist()
[[0.75, 0.25]]
"""

import math

import numpy as np

from bayesd.numeric.arrays import Floats, Floats2, Floats3
from bayesd.numeric.compiled import kernel


@kernel
def weighted_sum(evidence: Floats3, weights: Floats) -> Floats2:
    """From evidence as [event, column, class] to scores as [event, class]."""
    event_count, column_count, class_count = evidence.shape
    scores = np.zeros((event_count, class_count), np.float64)
    for event in range(event_count):
        for column in range(column_count):
            weight = weights[column]
            for label in range(class_count):
                scores[event, label] += weight * evidence[event, column, label]
    return scores


@kernel
def softmax(scores: Floats2) -> Floats2:
    """From scores to probabilities. Each event's highest score is taken from all, so that none overflows."""
    event_count, class_count = scores.shape
    probabilities = np.empty((event_count, class_count), np.float64)
    for event in range(event_count):
        highest = -math.inf
        for label in range(class_count):
            highest = max(highest, scores[event, label])
        total = 0.0
        for label in range(class_count):
            probabilities[event, label] = math.exp(scores[event, label] - highest)
            total += probabilities[event, label]
        for label in range(class_count):
            probabilities[event, label] /= total
    return probabilities
