"""Signs that a backtest's figures are too good to be true, or show nothing."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesd.features.values import read_floats
from bayesd.numeric.coded import Coded

SORTED_CHANGES = 0.2  # of those that chance would give
FEWEST_EVENTS, FEWEST_RARE = 30, 8
USEFUL_AUC = 0.65
LEAK_MISTAKES = 0.02  # of those made by always answering the commonest class
MOST_RANGES = 4  # of a number, for each class


def is_sorted(labels: Sequence[str]) -> bool:
    """Whether the label changes far less often than it would if the events were shuffled."""
    codes = Coded.of(labels).codes
    expected = len(codes) - (np.bincount(codes) ** 2).sum() / max(len(codes), 1)
    changes = np.count_nonzero(np.diff(codes))
    return bool(changes <= SORTED_CHANGES * expected and expected - changes > 3 * math.sqrt(expected))


def uselessness(figures: dict[str, Any]) -> list[str]:
    """A warning, unless it is clearly better than always the commonest class, or at least ranks a rare one well."""
    majority = figures["majority_accuracy"]
    noise = math.sqrt(majority * (1 - majority) / figures["events"])
    if figures["events"] < FEWEST_EVENTS or figures["accuracy"] > majority + noise:
        return []
    if (figures.get("roc_auc") or 0) >= USEFUL_AUC:
        return []
    return ["the model does no better than always answering the most common class. Its features may say nothing."]


def leak_warning(path: str) -> str:
    return f"{path!r} alone gives the label away. If it is known only afterwards, take it out of the features."


def gives_away(values: Sequence[Any], labels: Sequence[str], is_number: bool) -> bool:
    """Whether this one column, or its being missing, tells nearly every label."""
    totals = Counter(labels)
    rare = len(labels) - max(totals.values(), default=0)
    if len(labels) < FEWEST_EVENTS or rare < FEWEST_RARE:
        return False
    keys = _ranges(values, labels, len(totals)) if is_number else list(map(repr, values))
    by_key: dict[Any, Counter[str]] = defaultdict(Counter)
    for key, label in zip(keys, labels):
        by_key[key][label] += 1
    # A value that is met once proves nothing, so all of those share one answer.
    once = Counter(label for counts in by_key.values() if counts.total() == 1 for label in counts)
    groups = [once, *(counts for counts in by_key.values() if counts.total() > 1)]
    return sum(counts.total() - max(counts.values(), default=0) for counts in groups) <= LEAK_MISTAKES * rare


def _ranges(values: Sequence[Any], labels: Sequence[str], classes: int) -> list[int]:
    """Numbers cut where the label changes along them: at the ends of the few longest runs."""
    numbers = np.nan_to_num(read_floats(values, {}), nan=-np.inf)
    order = numbers.argsort(kind="stable")
    starts = np.append(0, np.diff(Coded.of(labels).codes[order]).nonzero()[0] + 1)
    ends = np.append(starts[1:], len(order))
    longest = (starts - ends).argsort()[: MOST_RANGES * classes]
    edges = np.unique([numbers[order[starts[longest]]], np.nextafter(numbers[order[ends[longest] - 1]], np.inf)])
    ranges: list[int] = edges.searchsorted(numbers, "right").tolist()
    return ranges
