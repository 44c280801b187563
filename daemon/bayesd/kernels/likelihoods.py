"""Counts to likelihood ratios, and scores to probabilities and ranks."""

import math

from bayesd.kernels.compiled import (
    Floats,
    Floats2,
    Floats3,
    Ids,
    Ids2,
    Ints,
    Ints2,
    OutFlags,
    OutFloats,
    OutFloats2,
    OutIds2,
    OutInts,
    OutInts2,
    kernel,
)

LIFT, LAPLACE, COMPLEMENT, BERNOULLI = range(4)
TINY = 1e-300


@kernel
def to_ratios(
    ends: Ints,
    tables: Ints,
    parents: Ids2,
    rules: Ints,
    pseudo_counts: Floats2,
    totals: Floats3,
    overalls: Floats2,
    vocabularies: Floats2,
    counts: OutFloats2,
    seen: OutFlags,
    usual: OutFloats,
) -> None:
    """Turns each key's counts by class into what its logarithm is taken of. A key with no counts gets ones.

    A lift is how much more often a key came with a class than expected. A key's two parents, where they aren't -1,
    are earlier keys that it refines, and what they say is expected already.
    """
    width = counts.shape[1]
    for member in range(len(ends)):
        for key in range(ends[member - 1] if member else 0, ends[member]):
            table, own, count = tables[key], counts[key], 0.0
            rule, extra, overall = rules[table], pseudo_counts[member, table], overalls[member, table]
            for label in range(width):
                count += own[label]
            seen[key] = count > 0
            if not count:
                for label in range(width):
                    own[label] = 1.0
            elif rule == LIFT:
                for label in range(width):
                    usual[label] = totals[member, table, label]
                if len(parents) and parents[key, 0] >= 0:
                    for label in range(width):
                        usual[label] *= counts[parents[key, 0], label]
                    if parents[key, 1] >= 0:
                        overall = 0.0
                        for label in range(width):
                            usual[label] *= counts[parents[key, 1], label]
                            overall += usual[label]
                share = count / max(overall, TINY)
                for label in range(width):
                    own[label] = (own[label] + extra) / (usual[label] * share + extra)
            else:
                for label in range(width):
                    total, spread = totals[member, table, label], extra * vocabularies[member, table]
                    if rule == LAPLACE:
                        ratio = (own[label] + extra) / (total + spread)
                    elif rule == COMPLEMENT:
                        ratio = (max(overall - total, 0.0) + spread) / (max(count - own[label], 0.0) + extra)
                    else:
                        ratio = (own[label] + extra) / (max(total - own[label], 0.0) + extra)
                    own[label] = min(max(ratio, TINY), 1 / TINY)


@kernel
def find_parents(ids: Ids, firsts: Ids, of_tables: Ints2, tables: OutInts, parents: OutIds2) -> None:
    """Where each event has one key of each table: each key's table, and the keys of that table's parents."""
    start = 0
    for key in range(len(firsts)):
        while firsts[key] >= start + len(of_tables):
            start += len(of_tables)
        table = tables[key] = firsts[key] - start
        for parent in range(2):
            parents[key, parent] = ids[start + of_tables[table, parent]] if of_tables[table, parent] >= 0 else -1


@kernel
def weigh(
    ends: Ints, tables: Ints, logs: Floats2, widths: Ints, plain: Floats2, decisive: Floats2, weighed: OutFloats2
) -> None:
    """Each key's logs times its table's `plain`, plus its `decisive` times how far they part the member's classes."""
    for member in range(len(ends)):
        share = 1 / max(widths[member], 1)
        for key in range(ends[member - 1] if member else 0, ends[member]):
            factor, total, squares = plain[member, tables[key]], 0.0, 0.0
            if decisive[member, tables[key]]:
                for label in range(logs.shape[1]):
                    total, squares = total + logs[key, label], squares + logs[key, label] ** 2
                factor += decisive[member, tables[key]] * math.sqrt(max(squares * share - (total * share) ** 2, 0.0))
            for label in range(logs.shape[1]):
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
