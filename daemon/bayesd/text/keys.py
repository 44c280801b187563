"""Names, words, phrases and fragments as 64-bit keys. Stored models depend on every constant here."""

from codecs import utf_32_le_encode
from collections.abc import Sequence, Sized
from itertools import accumulate

import numpy as np
from msgspec import Struct
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Ints, UInt32s
from bayesd.numeric.compiled import helper, kernel

NO_KEY = 0  # of a missing value
BASE = 0x9E3779B97F4A7C15 - (1 << 64)  # of the polynomial hash: the sum of character[i] × BASE^i
SCRAMBLE = 0xD6E8FEB86659FD93 - (1 << 64)
FIELD_BITS = 21  # three fields fit in a key, and any code point fits in a field
FIELD_MASK = (1 << FIELD_BITS) - 1


@helper
def scrambled(value: int) -> int:
    return (value ^ ((value >> 32) & 0xFFFFFFFF)) * SCRAMBLE


@helper
def name_key(codes: UInt32s, start: int, end: int) -> int:
    """The key of the code points from `start` up to `end`."""
    total = end - start
    power = 1
    for at in range(start, end):
        total += codes[uint64(at)] * power
        power *= BASE
    return scrambled(total)


@helper
def extended_phrase(phrase: int, word: int) -> int:
    """The key of a word or a phrase followed by another word."""
    return scrambled(phrase * BASE + word)


@helper
def fingerprint(word: int) -> int:
    """A word's field in the key of a triple. `model forget` finds a word's triples by it."""
    return (word >> (64 - FIELD_BITS)) & FIELD_MASK


def code_points(text: str) -> UInt32s:
    return np.frombuffer(bytearray(utf_32_le_encode(text)[0]), np.uint32)  # finding the codec by name takes longer


def bounds_of(texts: Sequence[Sized]) -> Ints:
    """Where each text begins once they are joined, and then where the last ends."""
    return np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)


class Names(Struct):
    """Many names, with no Python object for each."""

    text: str
    lengths: Ints
    keys: Ints  # that of an empty name is NO_KEY


def joined_names(names: list[str]) -> Names:
    text = "".join(names)
    lengths = np.fromiter(map(len, names), np.int64, len(names))
    return Names(text, lengths, _name_keys(code_points(text), lengths))


def name_keys(names: list[str]) -> Ints:
    return joined_names(names).keys


@kernel
def _name_keys(codes: UInt32s, lengths: Ints) -> Ints:
    keys = np.empty(len(lengths), np.int64)
    start = 0
    for name, length in enumerate(lengths):
        keys[name] = name_key(codes, start, start + length)
        start += length
    return keys


@kernel
def extend_phrases(phrases: Ints, words: Ints) -> Ints:
    """The key of each phrase followed by each word."""
    keys = np.empty(len(phrases) * len(words), np.int64)
    for phrase in range(len(phrases)):
        for word in range(len(words)):
            keys[phrase * len(words) + word] = extended_phrase(phrases[phrase], words[word])
    return keys
