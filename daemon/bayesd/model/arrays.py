"""Array types and helpers. Scores are laid out [class, event], so that numpy's inner loops are long."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Objects = NDArray[np.object_]
Column = NDArray[Any]

# Stands in for zero under a logarithm or a division, so that scores stay finite.
TINY = 1e-300
# What is left of a sum after its own terms are subtracted, relative to the sum.
ROUNDING = 1e-11
GOLDEN_RATIO = 0x9E3779B97F4A7C15


def objects(values: Any) -> Objects:
    """A one-dimensional array of Python objects, even when they are lists."""
    return np.fromiter(values, object, len(values))


def factorize(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct codes in order, and each code's position among them."""
    if len(codes) > 1:
        low = int(codes.min())
        span = int(codes.max()) - low + 1
        if span <= 4096 + 8 * len(codes):
            shifted = codes - low
            seen = np.zeros(span, bool)
            seen[shifted] = True
            distinct = seen.nonzero()[0]
            position = np.empty(span, np.int64)
            position[distinct] = np.arange(len(distinct))
            return distinct + low, position.take(shifted)
        return _factorize_by_hash(codes) if len(codes) > 2000 else np.unique(codes, return_inverse=True)
    return codes, np.zeros(len(codes), np.int64)


def _factorize_by_hash(codes: Ints) -> tuple[Ints, Ints]:
    """One code wins each slot of a table. Only the winners, and the few codes that lost, need sorting."""
    bits = min(len(codes).bit_length(), 21)
    mixed = codes.view(np.uint64) * np.uint64(GOLDEN_RATIO)
    mixed >>= np.uint64(64 - bits)
    slots, table, taken = mixed.view(np.int64), np.empty(1 << bits, np.int64), np.zeros(1 << bits, bool)
    table[slots], taken[slots] = codes, True
    used, lost = taken.nonzero()[0], (table.take(slots) != codes).nonzero()[0]
    distinct, ranks = np.unique(np.append(table.take(used), codes.take(lost)), return_inverse=True)
    table[used] = ranks[: len(used)]
    positions = table.take(slots)
    positions[lost] = ranks[len(used) :]
    return distinct, positions


def rank_in_group(sorted_groups: Ints) -> Ints:
    """How many entries of its own group come before each."""
    return np.arange(len(sorted_groups)) - sorted_groups.searchsorted(sorted_groups)


def sum_by(groups: Column, values: Floats, size: int) -> Floats:
    return np.bincount(groups, values, size).astype(np.float64, copy=False)


def widen(values: Floats, width: int) -> Floats:
    """Pads the last axis with zeros, for classes that came after `values` was made."""
    if values.shape[-1] == width:
        return values
    wide = np.zeros((*values.shape[:-1], width))
    wide[..., : values.shape[-1]] = values
    return wide


def take_away(held: Floats, amount: Floats) -> Floats:
    """Subtraction that stops at zero, and lands on it exactly."""
    left = held - amount
    return np.where(left > ROUNDING * held, left, 0.0)


def softmax(scores: Floats) -> Floats:
    odds: Floats = scores - scores.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds
