"""Array types and helpers. Each type gives its number of dimensions and its element, which `compiled.kernel` reads."""

from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

Floats = Annotated[NDArray[np.float64], 1, np.float64]
Floats2 = Annotated[NDArray[np.float64], 2, np.float64]
Floats3 = Annotated[NDArray[np.float64], 3, np.float64]
Floats4 = Annotated[NDArray[np.float64], 4, np.float64]
Ints = Annotated[NDArray[np.int64], 1, np.int64]
Ints2 = Annotated[NDArray[np.int64], 2, np.int64]
Int32s = Annotated[NDArray[np.int32], 1, np.int32]
Int16s = Annotated[NDArray[np.int16], 1, np.int16]
UInt32s = Annotated[NDArray[np.uint32], 1, np.uint32]
Bytes = Annotated[NDArray[np.uint8], 1, np.uint8]
Flags = Annotated[NDArray[np.bool_], 1, np.bool_]
Objects = NDArray[np.object_]
Array = NDArray[Any]

TINY = 1e-300  # stands in for zero under a logarithm or a division, so that scores stay finite
ROUNDING = 1e-10  # what is left of a sum after its own terms are subtracted, relative to the sum
FADED_AWAY = 2.0**-40  # a weight that counts as none
SHARED_SIZES = 32


def objects(values: Any) -> Objects:
    """A one-dimensional array of Python objects, even when they are lists."""
    return np.fromiter(values, object, len(values))


def filled(shape: int | tuple[int, ...], value: float) -> Floats:
    """What `np.full` gives, in a third of its time for a small array."""
    array = np.empty(shape)
    array.fill(value)
    return array


# Making an array takes as long as scoring a few words, so the next four share theirs. Never write into one.


@lru_cache(SHARED_SIZES)
def counting(size: int) -> Ints:
    return np.arange(size)


@lru_cache(SHARED_SIZES)
def zeros(size: int) -> Ints:
    return np.zeros(size, np.int64)


@lru_cache(SHARED_SIZES)
def ones(size: int) -> Floats:
    return np.ones(size)


@lru_cache(SHARED_SIZES)
def no_columns(rows: int, dtype: type) -> Array:
    return np.empty((rows, 0), dtype)


def sum_by(groups: Array, values: Array, group_count: int) -> Floats:
    """The sum of the values in each group."""
    return np.bincount(groups, values, group_count).astype(np.float64, copy=False)


def rank_in_group(groups: Ints) -> Ints:
    """How many entries of its own group come before each."""
    order = groups.argsort(kind="stable")
    in_order = groups[order]
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - in_order.searchsorted(in_order)
    return ranks


def padded(array: Array, *sizes: int) -> Array:
    """The array with zeros added, so that its first axes have these sizes."""
    if array.shape[: len(sizes)] == sizes:
        return array
    larger = np.zeros((*sizes, *array.shape[len(sizes) :]), array.dtype)
    if array.dtype.names:  # numpy would copy records a field at a time
        larger.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    else:
        larger[tuple(map(slice, array.shape))] = array
    return larger


def take_away(held: Floats, amount: Floats) -> Floats:
    """Subtraction that stops at zero, and lands on it exactly."""
    left = held - amount
    return np.where(left > ROUNDING * held, left, 0.0)
