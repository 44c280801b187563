"""Splits a whole batch of texts into words, word n-grams and character n-grams, with no loop over words."""

import unicodedata
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesd.model.arrays import Flags, Ints
from bayesd.model.hashing import Codes, code_points, hash_pairs, hash_spans

CHARACTERS_READ = 1000  # of each text, for character n-grams: longer texts have enough words
CODE_BITS = 21
CODES_AT_ONCE = 50_000  # so that the arrays of a stretch of text stay in the CPU's cache

IN_WORD, UNSPACED, MARK, SPACE, UNCLASSIFIED = 1, 2, 4, 8, 128
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
JOINERS = "\u200c\u200d"  # inside Persian and Indic words

# Filled in as characters are met: classifying all of Unicode would take a second at start-up.
_traits_by_code = np.full(0x110000, UNCLASSIFIED, np.uint8)


class Tokens(NamedTuple):
    """Token i is `keys[i]`, from `starts[i]` to `ends[i]` of the joined text, in event `rows[i]`."""

    keys: Ints
    rows: Ints
    starts: Ints
    ends: Ints


class Texts:
    def __init__(self, texts: list[str]) -> None:
        folded = [text if text.isascii() else unicodedata.normalize("NFKC", text).casefold() for text in texts]
        # ASCII is folded all at once. Its bytes mean the same wherever they are in UTF-8.
        self._joined = "\n".join(["", *folded, ""]).encode().lower().decode()
        lengths = np.fromiter(map(len, folded), np.int64, len(folded))
        self._bounds = np.append(0, (lengths + 1).cumsum())

    @cached_property
    def words(self) -> Tokens:
        """Runs of letters, digits and marks. In scripts without spaces each letter is a word."""
        bounds = self._bounds
        cuts = bounds[bounds.searchsorted(np.arange(CODES_AT_ONCE, bounds[-1], CODES_AT_ONCE))].tolist()
        found = [_words(self._joined[first : last + 1], first) for first, last in pairwise([0, *cuts, bounds[-1]])]
        keys, starts, ends = found[0] if len(found) == 1 else map(np.concatenate, zip(*found))
        return Tokens(keys, self._rows_at(starts), starts, ends)

    def phrases(self, length: int) -> Tokens:
        """Runs of `length` words."""
        keys, rows, starts, ends = self.words
        if length == 1:
            return self.words
        first = (rows[length - 1 :] == rows[: 1 - length]).nonzero()[0]
        joined = keys.take(first)
        for step in range(1, length):
            joined = hash_pairs(joined, keys.take(first + step))
        return Tokens(joined, rows.take(first), starts.take(first), ends.take(first + length - 1))

    def characters(self) -> Tokens:
        """Runs of one to three characters, packed into their keys. Spaces are skipped: writers vary in them."""
        codes = code_points(self._joined)
        at = (_traits(codes) & SPACE == 0).nonzero()[0]
        rows = self._rows_at(at)
        if np.diff(self._bounds).max(initial=0) > CHARACTERS_READ:
            early = at - self._bounds.take(rows) <= CHARACTERS_READ
            at, rows = at[early], rows[early]
        single = codes.take(at).astype(np.int64) + 1
        double = single[:-1] << CODE_BITS | single[1:]
        triple = double[:-1] << CODE_BITS | single[2:]
        two, three = rows[:-1] == rows[1:], rows[:-2] == rows[2:]
        keys = np.concatenate([single, double[two], triple[three]])
        middles = np.concatenate([at, at[:-1][two], at[1:-1][three]])  # an explanation credits the word there
        return Tokens(keys, np.concatenate([rows, rows[:-1][two], rows[:-2][three]]), middles, middles)

    def spell(self, tokens: Tokens, which: Ints) -> list[str]:
        spans = zip(tokens.starts.take(which).tolist(), tokens.ends.take(which).tolist())
        return [self._joined[start:end] for start, end in spans]

    def _rows_at(self, positions: Ints) -> Ints:
        return np.arange(len(self._bounds) - 1).repeat(np.diff(positions.searchsorted(self._bounds)))


def word_sized(character_keys: Ints) -> Flags:
    """The n-grams long enough to show that a text is familiar: three letters, or two Hangul or CJK ones."""
    wide_letter = (character_keys & (1 << CODE_BITS) - 1) > 0x3000
    return (character_keys >> 2 * CODE_BITS > 0) | ((character_keys >> CODE_BITS > 0) & wide_letter)


def _words(text: str, offset: int) -> tuple[Ints, Ints, Ints]:
    """The keys, starts and ends of the words in a stretch that begins and ends with a line break."""
    codes = code_points(text)
    traits = _traits(codes)
    inside = (traits & IN_WORD).view(bool)
    continues = inside[1:] & inside[:-1]
    if (unspaced := traits & UNSPACED).any():
        continues &= ((unspaced[1:] | unspaced[:-1]) == 0) | (traits[1:] & MARK > 0)
    starts = (inside[1:] > continues).nonzero()[0] + 1
    ends = (inside[:-1] > continues).nonzero()[0] + 1
    return hash_spans(codes, starts, ends), starts + offset, ends + offset


def _traits(codes: Codes) -> NDArray[np.uint8]:
    traits = _traits_by_code.take(codes)
    if traits.max() < UNCLASSIFIED:
        return traits
    for code in np.unique(codes[traits == UNCLASSIFIED]).tolist():
        _traits_by_code[code] = _classify(chr(code))
    return _traits_by_code.take(codes)


def _classify(character: str) -> int:
    category, name = unicodedata.category(character)[0], unicodedata.name(character, "")
    if character.isspace():
        return SPACE
    if character in JOINERS:
        return IN_WORD | MARK
    if (category not in "LMN" and character != "_") or name.startswith("VARIATION SELECTOR"):
        return 0
    return IN_WORD | MARK * (category == "M") | UNSPACED * (category != "N" and name.startswith(UNSPACED_SCRIPTS))
