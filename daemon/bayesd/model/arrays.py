"""Array types and helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Ids = NDArray[np.int32]
Flags = NDArray[np.bool_]
Objects = NDArray[np.object_]
Column = NDArray[Any]

# Stands in for zero under a logarithm or a division, so that scores stay finite.
TINY = 1e-300
# What is left of a sum after its own terms are subtracted, relative to the sum.
ROUNDING = 1e-10
FADED_AWAY = 2.0**-40


def objects(values: Any) -> Objects:
    """A one-dimensional array of Python objects, even when they are lists."""
    return np.fromiter(values, object, len(values))


def rank_in_group(sorted_groups: Ints) -> Ints:
    """How many entries of its own group come before each."""
    return np.arange(len(sorted_groups)) - sorted_groups.searchsorted(sorted_groups)


def sum_by(groups: Column, values: Column, size: int) -> Floats:
    return np.bincount(groups, values, size).astype(np.float64, copy=False)


def resized(array: NDArray[Any], *sizes: int) -> NDArray[Any]:
    """With its first axes padded to these sizes."""
    if array.shape[: len(sizes)] == sizes:
        return array
    padded = (np.empty if array.dtype == object else np.zeros)((*sizes, *array.shape[len(sizes) :]), array.dtype)
    if array.dtype.names:  # numpy would copy records a field at a time
        padded.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    else:
        padded[tuple(map(slice, array.shape))] = array
    return padded


def grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    """With room for at least this many along its first axis. Room that is never written takes no memory."""
    return array if size <= len(array) else resized(array, max(size, 2 * len(array)))


def runs(starts: Ints, sizes: Ints) -> Ints:
    """Each start, and the places that follow it, up to its size."""
    places: Ints = np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)
    return places


def take_away(held: Floats, amount: Floats) -> Floats:
    """Subtraction that stops at zero, and lands on it exactly."""
    left = held - amount
    return np.where(left > ROUNDING * held, left, 0.0)
