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
from bayesd.statistics.counts.specs import Rule
from bayesd.statistics.counts.view import View, dense_counts

RULES = {rule: number for number, rule in enumerate(get_args(Rule))}
LIFT = RULES["lift"]
MULTINOMIAL = RULES["multinomial"]
COMPLEMENT = RULES["complement"]
NO_PARENT = -1
NO_PARENTS = np.zeros((0, 2), np.int64)


class Smoothing(NamedTuple):
    rule: int
    pseudo_counts: Floats  # by table
    totals: Floats2  # N, as [table, class]
    vocabularies: Floats  # by table


class Ratios(NamedTuple):
    """All that the evidence of some tables' keys is worked out from."""

    view: View
    smoothing: Smoothing

    @property
    def class_count(self) -> int:
        return int(self.smoothing.totals.shape[1])

    def logs(self, keys: Ints, tables: Int16s, parents: Ints2 = NO_PARENTS) -> tuple[Floats2, Flags]:
        """Each key's evidence as [key, class], and whether the model has seen it. Parents are earlier keys' places."""
        ratios = dense_counts(self.view, keys, self.class_count)
        is_seen = _counts_to_ratios(self.smoothing, tables, parents, ratios)
        return np.log(ratios, out=ratios), is_seen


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


@kernel
def _counts_to_ratios(smoothing: Smoothing, tables: Int16s, parents: Ints2, counts: Floats2) -> Flags:
    """Overwrites the counts. Returns which keys had any."""
    key_count, class_count = counts.shape
    is_seen = np.empty(key_count, np.bool_)
    totals = np.empty(class_count, np.float64)
    for key in range(key_count):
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
    return is_seen
