"""From a key's counts to its evidence for each class: the logarithm of one of these ratios.

With n the key's count in the class, N the class's total in the table, and a the pseudo-count:

    lift         (n + a) / (expected + a), where expected is the key's whole count, shared among classes as N is
    multinomial  (n + a) / (N + a × vocabulary)
    complement   the inverse of that, over all the other classes (Rennie and others, 2003)
    bernoulli    (n + a) / (N − n + a), where N is the weight of the events that had the feature

A key that the model has never seen says nothing.
"""

import math
from typing import NamedTuple, get_args

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import TINY, Flags, Floats, Floats2, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.statistics.counts.specs import Rule
from bayesd.statistics.counts.view import View, read_counts

RULES = {rule: number for number, rule in enumerate(get_args(Rule))}
LIFT, MULTINOMIAL, COMPLEMENT = RULES["lift"], RULES["multinomial"], RULES["complement"]
MOST_SLOTS, MOST_LOGS = 1 << 16, 1 << 21  # of a memo


class Ratios(NamedTuple):
    """All that the ratios of some tables' keys are worked out from."""

    counts: View
    rule: int
    pseudo_counts: Floats  # by table
    totals: Floats2  # N, as [table, class]
    vocabularies: Floats  # by table


class Memo(NamedTuple):
    """The evidence of the keys that a kernel has met lately. Each key has one slot, and takes it from any other."""

    keys: Ints
    is_seen: Flags
    spreads: Floats  # the standard deviation of a key's logs, which says how well it parts the classes
    logs: Floats2  # [slot, class]


@kernel
def new_memo(lookups: int, class_count: int) -> Memo:
    slot_count = max(min(lookups, MOST_SLOTS, MOST_LOGS // class_count), 1)
    keys = np.zeros(slot_count, np.int64)
    logs = np.empty((slot_count, class_count), np.float64)
    return Memo(keys, np.empty(slot_count, np.bool_), np.empty(slot_count, np.float64), logs)


@helper
def work_out(ratios: Ratios, table: int, key: int, totals: Floats, memo: Memo, slot: int) -> None:
    """Puts the key's evidence in the memo's slot. `totals` is N by class."""
    logs = memo.logs[uint64(slot)]
    key_total = read_counts(ratios.counts, key, logs)
    memo.keys[uint64(slot)] = key
    memo.is_seen[uint64(slot)] = key_total > 0
    if not key_total:
        return

    table_total = 0.0
    for label in range(len(logs)):
        table_total += totals[label]
    pseudo_count = ratios.pseudo_counts[table]
    if ratios.rule == LIFT:
        share = key_total / max(table_total, TINY)
        for label in range(len(logs)):
            logs[label] = (logs[label] + pseudo_count) / (totals[label] * share + pseudo_count)
    else:
        smoothing = pseudo_count * ratios.vocabularies[table]
        for label in range(len(logs)):
            count = logs[label]
            if ratios.rule == MULTINOMIAL:
                ratio = (count + pseudo_count) / (totals[label] + smoothing)
            elif ratios.rule == COMPLEMENT:
                others_total = max(table_total - totals[label], 0.0)
                ratio = (others_total + smoothing) / (max(key_total - count, 0.0) + pseudo_count)
            else:
                ratio = (count + pseudo_count) / (max(totals[label] - count, 0.0) + pseudo_count)
            logs[label] = min(max(ratio, TINY), 1 / TINY)

    total = squares = 0.0
    for label in range(len(logs)):
        logs[label] = math.log(logs[label])
        total += logs[label]
        squares += logs[label] ** 2
    variance = squares / len(logs) - (total / len(logs)) ** 2
    memo.spreads[uint64(slot)] = math.sqrt(max(variance, 0.0))
