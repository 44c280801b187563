"""Text, numbers and pairs to 64-bit keys. Stored models depend on every constant here.

Each table adds a salt of its own to its keys, so that all tables can share one index. Key 0 stands for none.
"""

import numpy as np

from bayesd.kernels.compiled import Bytes, Codes, Floats2, Ints, Ints2, OutFloats, OutInts, OutInts2, helper, kernel

BASE = 0x9E3779B97F4A7C15 - (1 << 64)
SCRAMBLE = 0xD6E8FEB86659FD93 - (1 << 64)
CODE_BITS = 21
CHARACTERS_READ = 1000  # of each text, for character n-grams: longer texts have enough words
SMALLEST_EXPONENT = 1023 - 100  # magnitudes under 2**-100 share zero's bucket
IN_WORD, UNSPACED, MARK, SPACE, EMOJI = 1, 2, 4, 8, 16
CELL_KEYS = 1 << 20
JOINER = 0x200D


@helper
def _scrambled(value: int) -> int:
    return (value ^ (value >> 32) & 0xFFFFFFFF) * SCRAMBLE


@helper
def _extended(phrase: int, word: int) -> int:
    return _scrambled(phrase * BASE + word)


@helper
def _lower(code: int) -> int:
    return code + 32 * ((code >= 65) & (code <= 90))


@kernel
def hash_names(codes: Codes, ends: Ints, keys: OutInts) -> None:
    start = 0
    for name in range(len(ends)):
        total, power = ends[name] - start, 1
        for at in range(start, ends[name]):
            total, power = total + codes[at] * power, power * BASE
        keys[name], start = _scrambled(total) if ends[name] > start else 0, ends[name]


@kernel
def find_words(codes: Codes, ends: Ints, traits: Bytes, words: OutInts2, word_ends: OutInts) -> int:
    """Runs of letters, digits and marks, each as its key, start and end. Some scripts make each letter a word."""
    count = at = 0
    for text in range(len(ends)):
        end = ends[text]
        while at < end:
            start, previous = at, traits[codes[at]]
            at += 1
            if previous & IN_WORD:
                total, power = _lower(codes[start]), BASE
                while at < end:
                    trait = traits[codes[at]]
                    if not (trait == IN_WORD and not previous & UNSPACED):
                        joined = trait & EMOJI and codes[at - 1] == JOINER
                        if not trait & IN_WORD or not (trait & MARK or joined or not (trait | previous) & UNSPACED):
                            break
                    total, power, previous = total + _lower(codes[at]) * power, power * BASE, trait
                    at += 1
                words[count, 0], words[count, 1], words[count, 2] = _scrambled(total + at - start), start, at
                count += 1
        word_ends[text] = count
    return count


@kernel
def text_keys(
    codes: Codes,
    ends: Ints,
    traits: Bytes,
    words: Ints2,
    word_ends: Ints,
    salts: Ints,
    longest_phrase: int,
    letters: OutInts,
    keys: OutInts,
    starts: OutInts,
) -> int:
    """For each text, a segment of keys for each table: words, longer phrases, then runs of 1 to 3 characters.

    A run skips spaces, since writers vary in them.
    """
    count = segment = first = start = 0
    for text in range(len(ends)):
        for length in range(1, longest_phrase + 1):
            for word in range(first, word_ends[text] - length + 1):
                key = words[word, 0]
                for step in range(1, length):
                    key = _extended(key, words[word + step, 0])
                keys[count] = key + salts[length - 1]
                count += 1
            segment += 1
            starts[segment] = count
        if len(salts) > longest_phrase:
            size, salt = 0, salts[longest_phrase]
            for at in range(start, min(ends[text], start + CHARACTERS_READ)):
                letters[size] = _lower(codes[at]) + 1
                size += not traits[codes[at]] & SPACE
            singles, doubles, triples = keys[count:], keys[count + size :], keys[count + size + max(size - 1, 0) :]
            for at in range(size):
                singles[at] = letters[at] + salt
            for at in range(size - 1):
                doubles[at] = (letters[at] << CODE_BITS | letters[at + 1]) + salt
            for at in range(size - 2):
                triples[at] = ((letters[at] << CODE_BITS | letters[at + 1]) << CODE_BITS | letters[at + 2]) + salt
            count, segment = count + size + max(size - 1, 0) + max(size - 2, 0), segment + 1
            starts[segment] = count
        first, start = word_ends[text], ends[text]
    return count


@kernel
def extend_phrases(phrases: Ints, words: Ints, salt: int, keys: OutInts) -> None:
    """The key of each phrase followed by each word."""
    for at in range(len(keys)):
        keys[at] = _extended(phrases[at // len(words)], words[at % len(words)]) + salt


@kernel
def credit_words(
    codes: Codes, ends: Ints, traits: Bytes, words: Ints2, word_ends: Ints, starts: Ints, values: OutFloats
) -> None:
    """Moves the value of each run of characters to the word that its middle is in, if any."""
    segments, first, start = (len(starts) - 1) // len(ends), 0, 0
    for text in range(len(ends)):
        runs, end = starts[(text + 1) * segments - 1], starts[(text + 1) * segments]
        size, word, letter = (end - runs + 4) // 3 if end - runs > 1 else end - runs, first, 0
        for at in range(start, min(ends[text], start + CHARACTERS_READ)):
            if not traits[codes[at]] & SPACE:
                while word < word_ends[text] and words[word, 2] <= at:
                    word += 1
                if word < word_ends[text] and words[word, 1] <= at:
                    credit = values[runs + letter] + (values[runs + size + letter] if letter < size - 1 else 0.0)
                    credit += values[runs + 2 * size + letter - 2] if 0 < letter < size - 1 else 0.0
                    values[starts[text * segments] + word - first] += credit
                letter += 1
        for at in range(runs, end):
            values[at] = 0.0
        first, start = word_ends[text], ends[text]


@kernel
def bucket_keys(numbers: Floats2, bits: Ints2, tables: Ints2, keys: OutInts2) -> None:
    """Signed buckets read off a float's own bits. A table is its column of keys, its number, its salt, and the power
    of two that is its number of buckets to each doubling."""
    for event in range(len(numbers)):
        for table in range(len(tables)):
            column, number, salt, precision = tables[table, 0], tables[table, 1], tables[table, 2], tables[table, 3]
            raw = bits[event, number]
            bucket = max(((raw & 0x7FFFFFFFFFFFFFFF) >> (52 - precision)) - (SMALLEST_EXPONENT << precision), 0)
            keys[event, column] = 0 if np.isnan(numbers[event, number]) else (-bucket if raw < 0 else bucket) + salt


@kernel
def cell_keys(members: Ints2, ends: Ints, first_column: int, bits: Ints2, keys: OutInts2) -> None:
    """The key of a cell of several features, whatever their order, or 0 if any is missing.

    A member is a column of `keys` and, for a number, its column of `bits` or else -1, what its bits are moved by, how
    many of them are dropped, and a salt. Salted cells seldom repeat, so they share a fixed number of keys.
    """
    for event in range(len(keys)):
        start = 0
        for cell in range(len(ends)):
            total, whole = 0, True
            for member in range(start, ends[cell]):
                key = keys[event, members[member, 0]]
                whole &= key != 0
                if members[member, 1] >= 0:
                    key = (bits[event, members[member, 1]] + members[member, 2]) >> members[member, 3]
                total += _scrambled((key + members[member, 4]) * BASE)
            key = (total >> 40 & CELL_KEYS - 1) + 1 if members[start, 4] else total
            keys[event, first_column + cell], start = key if whole else 0, ends[cell]
