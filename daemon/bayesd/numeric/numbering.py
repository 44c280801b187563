"""Numbers the distinct keys of an array, as `numpy.unique` would, but by hashing and in the order that they are met."""

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Int32s, Ints, padded
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.prefetch import AHEAD, prefetch

GOLDEN_RATIO = 0x9E3779B97F4A7C15 - (1 << 64)  # times 2**64. Multiplying by it mixes a key's bits.
FIRST_SLOTS = 1 << 16
SLOTS_PER_KEY = 4
CACHED_KEYS = 1 << 16  # a table of more no longer fits in the CPU's cache


@helper
def hash_slot(key: int, slot_count: int) -> int:
    """Where a key's search begins in a hash table: from 0 up to `slot_count`."""
    mixed = (key * GOLDEN_RATIO >> 32) & 0xFFFFFFFF
    return mixed * slot_count >> 32


@helper
def next_slot(slot: int, slot_count: int) -> int:
    return slot + 1 if slot + 1 < slot_count else 0


def number_keys(keys: Ints) -> tuple[Int32s, Int32s]:
    """Each key's number, and for each number the place where its key was first met."""
    numbers = np.empty(len(keys), np.int32)
    firsts = np.empty(len(keys), np.int32)
    # The table starts small, so that it stays in the CPU's cache when few keys are distinct.
    slot_count = min(SLOTS_PER_KEY * (len(keys) + 1), FIRST_SLOTS)
    distinct = np.empty(slot_count // SLOTS_PER_KEY, np.int64)
    done = count = 0
    while True:
        done, count = _number_until_full(keys, done, count, distinct, numbers, firsts)
        if done == len(keys):
            return numbers, firsts[:count]
        distinct = padded(distinct, min(4 * len(distinct), len(keys)))


@kernel
def _number_until_full(
    keys: Ints, done: int, count: int, distinct: Ints, numbers: Int32s, firsts: Int32s
) -> tuple[int, int]:
    """Goes on from key `done`, with `count` distinct keys known. Returns both as they stand when it stops."""
    slots = np.zeros(SLOTS_PER_KEY * len(distinct), np.int32)  # a key's number plus one, or zero if free
    for number in range(count):
        if number + AHEAD < count:
            prefetch(slots, hash_slot(distinct[number + AHEAD], len(slots)))
        slot = hash_slot(distinct[number], len(slots))
        while slots[slot]:
            slot = next_slot(slot, len(slots))
        slots[slot] = number + 1
    for at in range(done, len(keys)):
        if count > CACHED_KEYS and at + 2 * AHEAD < len(keys):
            prefetch(slots, hash_slot(keys[uint64(at + 2 * AHEAD)], len(slots)))
            prefetch(distinct, slots[uint64(hash_slot(keys[uint64(at + AHEAD)], len(slots)))] - 1)
        key = keys[uint64(at)]
        slot = hash_slot(key, len(slots))
        while slots[uint64(slot)] and distinct[uint64(slots[uint64(slot)] - 1)] != key:
            slot = next_slot(slot, len(slots))
        if not slots[uint64(slot)]:
            if count == len(distinct):
                return at, count
            distinct[count] = key
            firsts[count] = at
            count += 1
            slots[slot] = count
        numbers[uint64(at)] = slots[uint64(slot)] - 1
    return len(keys), count
