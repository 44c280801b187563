"""From a key's counts to its evidence for each class: the logarithm of one of these ratios.

With n the key's count in the class, N the class's total in the table, and a the pseudo-count:

    lift         (n + a) / (expected + a), where expected is the key's whole count, shared among classes as N is
    multinomial  (n + a) / (N + a × vocabulary)
    complement   the inverse of that, over all the other classes (Rennie and others, 2003)
    bernoulli    (n + a) / (N − n + a), where N is the weight of the events that had the feature

A key that the model has never seen says nothing. A key may have *parents*, such as the two values of a pair. What they
say is expected already, so N is multiplied by their lifts, and the key tells only the rest.
"""

from typing import NamedTuple, get_args

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import TINY, Flags, Floats, Floats2, Int16s, Ints, Ints2
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.floats import take_logarithms
from bayesd.statistics.counts.specs import Rule
from bayesd.statistics.counts.view import View, dense_counts

RULES = {rule: number for number, rule in enumerate(get_args(Rule))}
LIFT = RULES["lift"]
MULTINOMIAL = RULES["multinomial"]
COMPLEMENT = RULES["complement"]
NO_PARENT = -1


class Smoothing(NamedTuple):
    rule: int
    pseudo_counts: Floats  # by table
    totals: Floats2  # N, as [table, class]
    vocabularies: Floats  # by table


class Ratios(NamedTuple):
    """All that the evidence of some tables' keys is worked out from."""

    layers: View
    smoothing: Smoothing


@helper
def _ratio(
    rule: int, count: float, key_total: float, total: float, table_total: float, pseudo_count: float, vocabulary: float
) -> float:
    """Under any rule but lift."""
    if rule == MULTINOMIAL:
        ratio = (count + pseudo_count) / (total + pseudo_count * vocabulary)
    elif rule == COMPLEMENT:
        others_total = max(table_total - total, 0.0)
        others_count = max(key_total - count, 0.0)
        ratio = (others_total + pseudo_count * vocabulary) / (others_count + pseudo_count)
    else:
        ratio = (count + pseudo_count) / (max(total - count, 0.0) + pseudo_count)
    return min(max(ratio, TINY), 1 / TINY)


@helper
def _counts_to_ratios(
    smoothing: Smoothing,
    tables: Int16s,
    parents: Ints2,
    counts: Floats2,
    is_seen: Flags,
    totals: Floats,
    class_count: int,
) -> None:
    """Overwrites the counts. `totals` is room to work in."""
    for key in range(len(counts)):
        table = uint64(tables[key])
        key_total = 0.0
        for label in range(class_count):
            key_total += counts[key, label]
        is_seen[key] = key_total > 0
        if not key_total:
            for label in range(class_count):
                counts[key, label] = 1.0
            continue

        first_parent = parents[key, 0] if len(parents) else NO_PARENT
        second_parent = parents[key, 1] if len(parents) else NO_PARENT
        table_total = 0.0
        for label in range(class_count):
            total = smoothing.totals[table, label]
            if first_parent != NO_PARENT:
                total *= counts[uint64(first_parent), label]
            if second_parent != NO_PARENT:
                total *= counts[uint64(second_parent), label]
            totals[label] = total
            # One parent's lifts average 1 over N already. The product of two needn't.
            table_total += smoothing.totals[table, label] if second_parent == NO_PARENT else total

        pseudo_count = smoothing.pseudo_counts[table]
        if smoothing.rule == LIFT:
            share = key_total / max(table_total, TINY)
            for label in range(class_count):
                counts[key, label] = (counts[key, label] + pseudo_count) / (totals[label] * share + pseudo_count)
        else:
            vocabulary = smoothing.vocabularies[table]
            for label in range(class_count):
                count = counts[key, label]
                counts[key, label] = _ratio(
                    smoothing.rule, count, key_total, totals[label], table_total, pseudo_count, vocabulary
                )


@kernel
def key_logs(ratios: Ratios, keys: Ints, tables: Int16s, parents: Ints2, is_seen: Flags) -> Floats2:
    """Each key's evidence as [key, class]. It fills in which the model has seen. Parents are earlier keys' places."""
    class_count = ratios.smoothing.totals.shape[1]
    logs = dense_counts(ratios.layers, keys, class_count)
    totals = np.empty(class_count, np.float64)
    if class_count == 2:  # as a constant, it lets the compiler unroll the loops over classes
        _counts_to_ratios(ratios.smoothing, tables, parents, logs, is_seen, totals, 2)
    else:
        _counts_to_ratios(ratios.smoothing, tables, parents, logs, is_seen, totals, class_count)
    take_logarithms(logs.reshape(logs.size))
    return logs
