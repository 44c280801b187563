"""Counts to likelihood ratios, and scores to probabilities and ranks."""

import math

from bayesd.kernels.compiled import Floats, Floats2, Ints, Ints2, OutFloats, OutFloats2, OutInts2, kernel

LIFT, LAPLACE, COMPLEMENT, BERNOULLI = range(4)
TINY = 1e-300


@kernel
def to_ratios(
    tables: Ints,
    parents: Ints2,
    rules: Ints,
    pseudo_counts: Floats,
    totals: Floats2,
    vocabularies: Floats,
    counts: OutFloats2,
    usual: OutFloats,
) -> None:
    """Turns each key's counts by class into what its logarithm is taken of. A key with no counts gets ones.

    A lift is how much more often a key came with a class than expected. A key's parents are earlier keys that it
    refines, up to a 0, and what they say is expected already.
    """
    width = counts.shape[1]
    for key in range(len(counts)):
        table, seen, overall = tables[key], 0.0, 0.0
        rule, extra = rules[table], pseudo_counts[table]
        for label in range(width):
            seen, overall = seen + counts[key, label], overall + totals[table, label]
        if not seen:
            for label in range(width):
                counts[key, label] = 1.0
        elif rule == LIFT:
            for label in range(width):
                usual[label] = totals[table, label]
            for place in range(parents.shape[1]):
                if parents[key, place]:
                    overall = 0.0 if place else overall
                    for label in range(width):
                        usual[label] *= counts[parents[key, place], label]
                        overall += usual[label] if place else 0.0
            for label in range(width):
                counts[key, label] = (counts[key, label] + extra) / (usual[label] * (seen / max(overall, TINY)) + extra)
        else:
            for label in range(width):
                count, total, spread = counts[key, label], totals[table, label], extra * vocabularies[table]
                if rule == LAPLACE:
                    ratio = (count + extra) / (total + spread)
                elif rule == COMPLEMENT:
                    ratio = (max(overall - total, 0.0) + spread) / (max(seen - count, 0.0) + extra)
                else:
                    ratio = (count + extra) / (max(total - count, 0.0) + extra)
                counts[key, label] = min(max(ratio, TINY), 1 / TINY)


@kernel
def weigh(logs: Floats2, tables: Ints, plain: Floats, decisive: Floats, weighed: OutFloats2) -> None:
    """Each key's logs times its table's `plain`, plus its `decisive` times how far they part the classes."""
    width = logs.shape[1]
    for key in range(len(logs)):
        factor = plain[tables[key]]
        if decisive[tables[key]]:
            total = squares = 0.0
            for label in range(width):
                total, squares = total + logs[key, label], squares + logs[key, label] ** 2
            factor += decisive[tables[key]] * math.sqrt(max(squares / width - (total / width) ** 2, 0.0))
        for label in range(width):
            weighed[key, label] = factor * logs[key, label]


@kernel
def softmax(scores: Floats2, probabilities: OutFloats2) -> None:
    for event in range(len(scores)):
        highest, total = -math.inf, 0.0
        for label in range(scores.shape[1]):
            highest = max(highest, scores[event, label])
        for label in range(scores.shape[1]):
            probabilities[event, label] = math.exp(scores[event, label] - highest)
            total += probabilities[event, label]
        for label in range(scores.shape[1]):
            probabilities[event, label] /= total


@kernel
def largest(values: Floats, starts: Ints, places: OutInts2, sizes: OutFloats2) -> None:
    """The places of each segment's largest values in order, the first among equals first. -1 fills a short one."""
    top = places.shape[1]
    for segment in range(len(places)):
        for rank in range(top):
            places[segment, rank], sizes[segment, rank] = -1, -math.inf
        for at in range(starts[segment], starts[segment + 1]):
            rank = top
            while rank and values[at] > sizes[segment, rank - 1]:
                rank -= 1
                if rank + 1 < top:
                    places[segment, rank + 1], sizes[segment, rank + 1] = places[segment, rank], sizes[segment, rank]
            if rank < top:
                places[segment, rank], sizes[segment, rank] = at - starts[segment], values[at]
