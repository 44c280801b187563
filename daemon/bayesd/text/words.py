"""Splits a whole batch of texts into words, with no Python object for each word."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numba import uint64  # as an index, it spares the check for a negative one

from bayesd.numeric.arrays import Bytes, Flags, Int32s, Ints, UInt32s
from bayesd.numeric.compiled import helper, kernel
from bayesd.text.characters import EMOJI, GAP, IN_WORD, MARK, TOKENISER, UNSPACED, traits_of
from bayesd.text.cleaning import clean, is_plain
from bayesd.text.keys import BASE, bounds_of, code_points, scrambled

JOINER = 0x200D


class Characters(NamedTuple):
    """Cleaned texts, joined. Text t is `codes[bounds[t] : bounds[t + 1]]`."""

    codes: UInt32s
    bounds: Ints
    traits: Bytes  # by code point


class Words(NamedTuple):
    """The words of some of those texts, in order. `texts[t]` has those from `bounds[t]` up to `bounds[t + 1]`."""

    texts: Ints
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


class Texts(Struct):
    joined: str
    characters: Characters

    def split(self, chosen: Ints) -> SplitTexts:
        return SplitTexts(self.joined, self.characters, find_words(self.characters, chosen))


def clean_texts(texts: list[str], tokeniser: int) -> Texts:
    joined = "".join(texts)
    if not is_plain(joined):
        texts = [text if is_plain(text) else clean(text, tokeniser) for text in texts]
        joined = "".join(texts)
    joined = joined.encode().lower().decode()  # cleaning has folded all but ASCII
    codes = code_points(joined)
    return Texts(joined, Characters(codes, bounds_of(texts), traits_of(codes, tokeniser, joined.isascii())))


def split_texts(texts: list[str], tokeniser: int = TOKENISER) -> SplitTexts:
    return clean_texts(texts, tokeniser).split(np.arange(len(texts)))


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
def find_words(characters: Characters, texts: Ints) -> Words:
    """A word is a run of letters, digits and marks. Some scripts make each letter a word."""
    codes, text_bounds, traits = characters
    most_words = 0
    for text in texts:
        most_words += text_bounds[text + 1] - text_bounds[text]
    bounds = np.zeros(len(texts) + 1, np.int64)
    keys = np.empty(most_words, np.int64)
    starts = np.empty(most_words, np.int32)
    ends = np.empty(most_words, np.int32)
    follows_gap = np.empty(most_words, np.bool_)
    count = 0
    for place, text in enumerate(texts):
        at = text_bounds[text]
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
        bounds[place + 1] = count
    return Words(texts, bounds, keys[:count], starts[:count], ends[:count], follows_gap[:count])
