"""64-bit keys for stretches of text. Stored models depend on every constant here."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bayesd.model.arrays import Ints

BASE = 0x9E3779B97F4A7C15
SCRAMBLE = np.uint64(0xD6E8FEB86659FD93)
HALF = np.uint64(32)

Codes = NDArray[np.uint32]
Words = NDArray[np.uint64]


def code_points(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def hash_spans(codes: Codes, starts: Ints, ends: Ints) -> Ints:
    """Hashes each `codes[start:end]` as a polynomial, from one running sum over the whole text."""
    bits = max(len(codes).bit_length(), 16)
    powers, inverse_powers = _powers(bits + bits % 2)  # even, so that few sizes are cached
    running = np.zeros(len(codes) + 1, np.uint64)
    np.multiply(codes, powers[: len(codes)], out=running[1:])
    running.cumsum(out=running)
    sums = running.take(ends)
    sums -= running.take(starts)
    sums *= inverse_powers.take(starts)
    sums += (ends - starts).view(np.uint64)  # tells trailing NULs apart
    return _scrambled(sums)


def hash_strings(strings: list[str]) -> Ints:
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    ends = lengths.cumsum()
    return hash_spans(code_points("".join(strings)), ends - lengths, ends)


def hash_pairs(first: Ints, second: Ints) -> Ints:
    return _scrambled(first.view(np.uint64) * np.uint64(BASE) + second.view(np.uint64))


def _scrambled(sums: Words) -> Ints:
    sums ^= sums >> HALF
    sums *= SCRAMBLE
    return sums.view(np.int64)


@lru_cache(maxsize=3)
def _powers(bits: int) -> tuple[Words, Words]:
    """BASE and its inverse, modulo 2**64, to the powers 1 to 2**bits."""
    forward, backward = (np.full(1 << bits, base, np.uint64).cumprod() for base in (BASE, pow(BASE, -1, 1 << 64)))
    return forward, backward
