"""Splits a whole batch of texts into words, with no Python object for each word."""

from typing import NamedTuple

import numpy as np
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Bytes, Flags, Int32s, Ints, UInt32s
from bayesd.numeric.compiled import helper, kernel
from bayesd.text.characters import EMOJI, FIRST_TOKENISER, GAP, IN_WORD, MARK, TOKENISER, UNSPACED, traits_of
from bayesd.text.cleaning import clean, fold, is_plain
from bayesd.text.keys import BASE, bounds_of, code_points, scrambled

JOINER = 0x200D


class Characters(NamedTuple):
    """Cleaned texts, joined. Text t is `codes[bounds[t] : bounds[t + 1]]`."""

    codes: UInt32s
    bounds: Ints
    traits: Bytes  # by code point


class Words(NamedTuple):
    """The words of those texts, in order. Text t has those from `bounds[t]` up to `bounds[t + 1]`."""

    bounds: Ints
    keys: Ints
    starts: Int32s  # in the joined texts
    ends: Int32s
    follows_gap: Flags


class SplitTexts(NamedTuple):
    joined: str
    characters: Characters
    words: Words

    def spell(self, words: Ints) -> list[str]:
        spans = zip(self.words.starts[words].tolist(), self.words.ends[words].tolist())
        return [self.joined[start:end] for start, end in spans]


def split_texts(texts: list[str], tokeniser: int = TOKENISER) -> SplitTexts:
    joined = "".join(texts)
    if not is_plain(joined):
        texts = list(map(fold if tokeniser == FIRST_TOKENISER else clean, texts))
        joined = "".join(texts)
    joined = joined.encode().lower().decode()  # cleaning has folded all but ASCII
    codes = code_points(joined)
    characters = Characters(codes, bounds_of(texts), traits_of(codes, tokeniser, joined.isascii()))
    return SplitTexts(joined, characters, _find_words(characters))


@helper
def _continues_word(previous_code: int, previous_traits: int, traits: int) -> bool:
    if traits == previous_traits == IN_WORD:  # the usual case
        return True
    if not traits & IN_WORD:
        return False
    if not (traits | previous_traits) & UNSPACED:
        return True
    is_joined_emoji = bool(traits & EMOJI) and previous_code == JOINER
    return bool(traits & MARK) or is_joined_emoji


@kernel
def _find_words(characters: Characters) -> Words:
    """A word is a run of letters, digits and marks. Some scripts make each letter a word."""
    codes, text_bounds, traits = characters
    bounds = np.zeros(len(text_bounds), np.int64)
    keys = np.empty(len(codes), np.int64)
    starts = np.empty(len(codes), np.int32)
    ends = np.empty(len(codes), np.int32)
    follows_gap = np.empty(len(codes), np.bool_)
    count = at = 0
    for text in range(len(text_bounds) - 1):
        end = text_bounds[text + 1]
        has_gap = False
        while at < end:
            start = at
            at += 1
            if not traits[codes[start]] & IN_WORD:
                has_gap |= traits[codes[start]] == GAP
                continue
            # The key is summed as in `name_key`. A second pass over the word would take as long as the first.
            previous = codes[uint64(start)]
            total = np.int64(previous)
            power = BASE
            while at < end and _continues_word(previous, traits[previous], traits[codes[uint64(at)]]):
                previous = codes[uint64(at)]
                total += previous * power
                power *= BASE
                at += 1
            keys[count] = scrambled(int(total) + at - start)
            starts[count] = start
            ends[count] = at
            follows_gap[count] = has_gap
            has_gap = False
            count += 1
        bounds[text + 1] = count
    return Words(bounds, keys[:count], starts[:count], ends[:count], follows_gap[:count])
