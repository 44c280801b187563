"""Numbers distinct keys, as `numpy.unique` would, but by hashing and in the order that they are met."""

from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Int32s, Ints
from bayesd.numeric.compiled import helper, kernel
from bayesd.numeric.prefetch import AHEAD, prefetch

GOLDEN_RATIO = 0x9E3779B97F4A7C15 - (1 << 64)  # times 2**64. Multiplying by it mixes a key's bits.
FIRST_ROOM = 1 << 14  # a table starts small, so that it stays in the CPU's cache when few keys are distinct
SLOTS_PER_KEY = 4
GROWTH = 2
CACHED_KEYS = 1 << 16  # a table of more no longer fits in the CPU's cache


class Numbering(NamedTuple):
    """A hash table with room for `len(keys)` distinct keys. Its user keeps the count of those that it has."""

    slots: Int32s  # a key's number plus one, or zero if free
    keys: Ints  # by number
    firsts: Int32s  # by number, the place where the key was first met


@helper
def hash_slot(key: int, slot_count: int) -> int:
    """Where a key's search begins in a hash table: from 0 up to `slot_count`."""
    mixed = (key * GOLDEN_RATIO >> 32) & 0xFFFFFFFF
    return mixed * slot_count >> 32


@helper
def next_slot(slot: int, slot_count: int) -> int:
    return slot + 1 if slot + 1 < slot_count else 0


@kernel
def new_numbering(room: int) -> Numbering:
    return Numbering(np.zeros(SLOTS_PER_KEY * room + 1, np.int32), np.empty(room, np.int64), np.empty(room, np.int32))


@kernel
def grown(numbering: Numbering, count: int, needed: int) -> Numbering:
    """With its `count` keys, and room for `needed` in all."""
    larger = new_numbering(max(needed, GROWTH * count))
    slots = larger.slots
    for number in range(count):
        if number + AHEAD < count:
            prefetch(slots, hash_slot(numbering.keys[number + AHEAD], len(slots)))
        slot = hash_slot(numbering.keys[number], len(slots))
        while slots[slot]:
            slot = next_slot(slot, len(slots))
        slots[slot] = number + 1
        larger.keys[number] = numbering.keys[number]
        larger.firsts[number] = numbering.firsts[number]
    return larger


@helper
def write_numbers(numbering: Numbering, count: int, keys: Ints, numbers: Int32s, start: int) -> int:
    """Writes each key's number, from `numbers[start]` on. There must be room for all. Returns the new count."""
    slots, distinct, firsts = numbering
    if count > CACHED_KEYS:
        for key in keys:
            prefetch(slots, hash_slot(key, len(slots)))
        for key in keys:
            prefetch(distinct, slots[uint64(hash_slot(key, len(slots)))] - 1)
    for at in range(len(keys)):
        key = keys[at]
        slot = hash_slot(key, len(slots))
        held = slots[uint64(slot)]
        while held and distinct[uint64(held - 1)] != key:
            slot = next_slot(slot, len(slots))
            held = slots[uint64(slot)]
        if not held:
            distinct[uint64(count)] = key
            firsts[uint64(count)] = start + at
            count += 1
            held = slots[uint64(slot)] = count
        numbers[uint64(start + at)] = held - 1
    return count


@kernel
def number_keys(keys: Ints) -> tuple[Int32s, Int32s]:
    """Each key's number, and for each number the place where its key was first met."""
    numbers = np.empty(len(keys), np.int32)
    numbering = new_numbering(min(len(keys), FIRST_ROOM))
    count = 0
    for start in range(0, len(keys), 256):
        some = keys[start : start + 256]
        if count + len(some) > len(numbering.keys):
            numbering = grown(numbering, count, count + len(some))
        count = write_numbers(numbering, count, some, numbers, start)
    return numbers, numbering.firsts[:count]
