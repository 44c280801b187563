"""Names, words, phrases and fragments as 64-bit keys. Stored models depend on every constant here."""

import numpy as np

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
        total += codes[at] * power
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
    return np.frombuffer(bytearray(text, "utf-32-le"), np.uint32)


def bounds_of(texts: list[str]) -> Ints:
    """Where each text begins once they are joined, and then where the last ends."""
    return np.array([0, *map(len, texts)], np.int64).cumsum()


def name_keys(names: list[str]) -> Ints:
    """The key of each whole name. That of an empty one is NO_KEY."""
    return _name_keys(code_points("".join(names)), bounds_of(names))


@kernel
def _name_keys(codes: UInt32s, bounds: Ints) -> Ints:
    keys = np.empty(len(bounds) - 1, np.int64)
    for name in range(len(keys)):
        keys[name] = name_key(codes, bounds[name], bounds[name + 1])
    return keys


@kernel
def extend_phrases(phrases: Ints, words: Ints) -> Ints:
    """The key of each phrase followed by each word."""
    keys = np.empty(len(phrases) * len(words), np.int64)
    for phrase in range(len(phrases)):
        for word in range(len(words)):
            keys[phrase * len(words) + word] = extended_phrase(phrases[phrase], words[word])
    return keys
